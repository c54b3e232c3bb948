//! Commit order, the handover from copy to changes, and what the application may notice of us.

use oncommit_testkit::{Engine, Rig, eventually, on};

use crate::{ROWS, with_t};

on!(inserts_updates_and_deletes_arrive: every_capture, other_targets);
fn inserts_updates_and_deletes_arrive(rig: Rig) {
    let rig = with_t(rig);
    rig.sql(
        "INSERT INTO t VALUES (3, 'c'), (4, NULL); UPDATE t SET v = 'é''\"' WHERE id = 1; DELETE FROM t WHERE id = 2",
    );
    rig.sql("BEGIN; INSERT INTO t VALUES (5, 'never'); ROLLBACK");
    rig.load_equal().never_says("copied");
    rig.expect("SELECT id FROM t WHERE _updated_at <> _inserted_at", &["1"]);
    rig.load().says("up to date");
}

on!(changes_arrive_while_it_runs: every_capture, other_targets);
fn changes_arrive_while_it_runs(rig: Rig) {
    let rig = with_t(rig);
    let running = rig.follow();
    for round in 0..3 {
        rig.sql(&format!("UPDATE t SET v = 'round {round}' WHERE id = 2"));
        rig.expect_soon(ROWS, &["1,a", &format!("2,round {round}")]);
    }
    running.stop().exits(0).never_says("WARN").never_says("copied");
}

on!(hazard_1_a_slow_transaction_is_not_passed_over: servers, postgres_poll, mysql_poll);
fn hazard_1_a_slow_transaction_is_not_passed_over(rig: Rig) {
    let rig = with_t(rig);
    let mut slow = rig.connect();
    slow.run("BEGIN; INSERT INTO t VALUES (3, 'slow')");
    rig.sql("INSERT INTO t VALUES (4, 'fast')");
    rig.load();
    rig.expect(ROWS, &["1,a", "2,b", "4,fast"]);
    slow.run("COMMIT");
    rig.load_equal();
}

on!(hazard_2_the_last_commit_wins_whatever_its_id: servers);
fn hazard_2_the_last_commit_wins_whatever_its_id(rig: Rig) {
    let rig = with_t(rig);
    let mut early = rig.connect();
    early.run("BEGIN; UPDATE t SET v = 'early' WHERE id = 2");
    rig.sql("UPDATE t SET v = 'B' WHERE id = 1");
    early.run("UPDATE t SET v = 'A' WHERE id = 1; COMMIT");
    rig.load();
    rig.expect(ROWS, &["1,A", "2,early"]);
}

// MySQL lets no trigger write to its own table.
on!(hazard_3_an_earlier_trigger_may_change_the_row: postgres, sqlite_triggers);
fn hazard_3_an_earlier_trigger_may_change_the_row(rig: Rig) {
    let rig = with_t(rig);
    let update = "UPDATE t SET v = 'second' WHERE id = NEW.id;";
    rig.sql(&match rig.source.engine {
        Engine::Postgres => format!(
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {update} RETURN NULL; END $$;
             CREATE TRIGGER a_app AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()"
        ),
        _ => format!("CREATE TRIGGER a_app AFTER INSERT ON t BEGIN {update} END"),
    });
    rig.load();
    rig.sql("INSERT INTO t VALUES (3, 'first')");
    rig.load().never_says("copied");
    rig.expect(ROWS, &["1,a", "2,b", "3,second"]);
}

on!(hazard_4_rows_that_share_a_position_arrive_once: exact_captures);
fn hazard_4_rows_that_share_a_position_arrive_once(rig: Rig) {
    let rig = with_t(rig);
    let bulk = rig.pick(
        "COPY t FROM STDIN;\n3\tc\n4\td\n5\te\n\\.\n",
        "INSERT INTO t VALUES (3, 'c'), (4, 'd'), (5, 'e');",
        "INSERT INTO t VALUES (3, 'c'), (4, 'd'), (5, 'e');",
    );
    rig.source.script(bulk.as_bytes());
    drop(rig.freeze_at("Applied"));
    rig.load_equal().says("loaded 3 changes");
}

on!(hazard_5_nothing_is_acknowledged_before_it_is_durable: exact_captures, other_targets);
fn hazard_5_nothing_is_acknowledged_before_it_is_durable(rig: Rig) {
    rig.sql("CREATE TABLE keyless (v int)");
    let rig = with_t(rig);
    for (id, point) in (3..).zip(["Staged", "Sealed", "Applied", "Committed", "Acknowledged"]) {
        rig.sql(&format!("INSERT INTO t VALUES ({id}, '{point}'); INSERT INTO keyless VALUES ({id})"));
        drop(rig.freeze_at(point));
        rig.load_equal();
    }
}

on!(hazard_9_writes_during_a_copy_outrank_it: exact_captures, other_targets);
fn hazard_9_writes_during_a_copy_outrank_it(rig: Rig) {
    rig.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v varchar(50)); INSERT INTO t SELECT n, 'old' FROM {}",
        rig.numbers(1000)
    ));
    let copying = rig.freeze_at("Copied");
    rig.sql("DELETE FROM t WHERE id = 5; UPDATE t SET v = 'new' WHERE id = 6; UPDATE t SET id = 0 WHERE id = 7");
    copying.thaw();
    copying.finish().exits(0);
    rig.assert_equal();

    rig.oncommit("uninstall").exits(0);
    rig.sql("DELETE FROM t WHERE id = 8");
    drop(rig.freeze_at("Copying"));
    rig.sql("DELETE FROM t WHERE id = 9");
    rig.load_equal().says("recopied t");
}

on!(hazard_11_installing_holds_no_writer_behind_a_long_reader: postgres, mysql_triggers);
fn hazard_11_installing_holds_no_writer_behind_a_long_reader(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, v varchar(50)); CREATE TABLE free (id int PRIMARY KEY); INSERT INTO free VALUES (1)");
    let (mut long, mut writer) = (rig.connect(), rig.connect());
    writer.run(rig.pick("SET lock_timeout = '5s'", "SET lock_wait_timeout = 5", ""));
    if rig.capture == "log" {
        // Making a slot waits for every open transaction.
        rig.configure("tables = [\"free\"]");
        rig.load();
        rig.configure("");
    }
    long.run("BEGIN; INSERT INTO t VALUES (0, 'long')");
    let mut running = rig.follow();
    running.wait_for("holds a lock");
    rig.expect("SELECT id FROM free", &["1"]);
    (1..=200).for_each(|id| writer.run(&format!("INSERT INTO t VALUES ({id}, 'x')")));
    long.run("COMMIT");
    rig.expect_soon("SELECT count(*) FROM t", &["201"]);
}

on!(hazard_11_a_normal_start_takes_no_lock: servers);
fn hazard_11_a_normal_start_takes_no_lock(rig: Rig) {
    let rig = with_t(rig);
    let mut long = rig.connect();
    long.run("BEGIN; UPDATE t SET v = 'open' WHERE id = 1");
    rig.load().never_says("WARN");
    rig.oncommit("plan").exits(0).says("Nothing to install");
}

on!(hazard_12_row_level_security_is_an_error_and_not_an_empty_copy: postgres, postgres_poll);
fn hazard_12_row_level_security_is_an_error_and_not_an_empty_copy(rig: Rig) {
    let rig = with_t(rig);
    rig.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    rig.oncommit("run --once").exits(1).says("row-level security").says("BYPASSRLS");
    rig.expect(ROWS, &["1,a", "2,b"]);
}

on!(hazard_26_a_role_with_no_rights_on_our_log_can_write: postgres_triggers, mysql_triggers);
fn hazard_26_a_role_with_no_rights_on_our_log_can_write(rig: Rig) {
    let rig = with_t(rig);
    let (name, user) = (&rig.source.name, format!("{}_app", rig.source.name));
    rig.source.admin().run(&format!("CREATE USER {user}; GRANT INSERT ON t TO {user}"));
    rig.source.server().connect(&user, name).unwrap().run("INSERT INTO t VALUES (3, 'x')");
    rig.load_equal().says("loaded 1 change");
}

on!(hazard_26_triggers_follow_the_account_in_use: mysql_triggers);
fn hazard_26_triggers_follow_the_account_in_use(rig: Rig) {
    let rig = with_t(rig);
    let (name, mut admin) = (&rig.source.name, rig.source.admin());
    admin.run(&format!("CREATE USER {name}_next; GRANT ALL ON {name}.* TO {name}_next"));
    rig.configure_from(&rig.source.url_of(&format!("{name}_next"), rig.source.server().port), "");
    rig.load();
    admin.run(&format!("DROP USER {name}; INSERT INTO t VALUES (3, 'x')"));
    rig.load_equal();
}

on!(hazard_32_sqlite_is_neither_starved_nor_locked: sqlite_triggers);
fn hazard_32_sqlite_is_neither_starved_nor_locked(rig: Rig) {
    let rig = with_t(rig);
    let (running, mut writer) = (rig.follow(), rig.connect());
    writer.run("PRAGMA busy_timeout = 5000");
    writer.run(&format!("INSERT INTO t SELECT n + 10, 'bulk' FROM {}", rig.numbers(100_000)));
    eventually(true, || {
        (0..20).for_each(|_| writer.run("UPDATE t SET v = hex(randomblob(8)) WHERE id = 1"));
        writer.value("SELECT count(*) < 20000 FROM _oncommit_all_log") == "1"
    });
    // The first number says whether a reader was in the way.
    eventually("0|0|0", || writer.value("PRAGMA wal_checkpoint(TRUNCATE)"));
    running.stop().exits(0);
    rig.load();
    rig.expect("SELECT count(*) FROM t", &["100002"]);
}
