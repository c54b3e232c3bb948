//! What happens behind a capture's back is noticed and mended.

use oncommit_testkit::{Rig, on};

use crate::{ROWS, with_t};

/// One statement for each of our triggers on `t`.
fn each_trigger(rig: &Rig, statement: &str) -> String {
    let names = rig.connect().lines(rig.pick(
        "SELECT tgname FROM pg_trigger WHERE tgrelid = 't'::regclass",
        "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = database()",
        "SELECT name FROM sqlite_master WHERE type = 'trigger'",
    ));
    assert!(!names.is_empty());
    names.iter().map(|name| statement.replace("NAME", name)).collect::<Vec<_>>().join(";")
}

on!(hazard_28_a_dropped_trigger_is_mended_by_recopy: triggers);
fn hazard_28_a_dropped_trigger_is_mended_by_recopy(rig: Rig) {
    let rig = with_t(rig);
    let drop = each_trigger(&rig, rig.pick("DROP TRIGGER NAME ON t", "DROP TRIGGER NAME", "DROP TRIGGER NAME"));
    rig.sql(&format!("{drop}; DELETE FROM t WHERE id = 1"));
    rig.oncommit("status").says("t needs a copy");
    rig.load_equal().says("recopied t");

    let _running = rig.follow();
    rig.sql(&format!("{drop}; INSERT INTO t VALUES (3, 'unseen')"));
    rig.expect_soon(ROWS, &["2,b", "3,unseen"]);
}

on!(hazard_28_triggers_that_were_off_for_a_while_are_noticed: postgres_triggers);
fn hazard_28_triggers_that_were_off_for_a_while_are_noticed(rig: Rig) {
    let rig = with_t(rig);
    let enable = each_trigger(&rig, "ALTER TABLE t ENABLE ALWAYS TRIGGER NAME");
    rig.sql(&format!("ALTER TABLE t DISABLE TRIGGER USER; DELETE FROM t WHERE id = 1; {enable}"));
    rig.load_equal().says("recopied t");
}

on!(hazard_28_a_replica_session_is_captured: postgres);
fn hazard_28_a_replica_session_is_captured(rig: Rig) {
    let rig = with_t(rig);
    rig.source.admin().run("SET session_replication_role = replica; INSERT INTO t VALUES (8, 'x')");
    rig.load_equal().says("loaded 1 change");
}

on!(hazard_18_hazard_28_a_rebuilt_table_is_recopied: every_capture, other_targets);
fn hazard_18_hazard_28_a_rebuilt_table_is_recopied(rig: Rig) {
    let rig = with_t(rig);
    let since = rig.query("SELECT _inserted_at, _updated_at FROM t WHERE id = 2");
    rig.sql(
        "CREATE TABLE n (id int PRIMARY KEY, v varchar(50)); INSERT INTO n SELECT * FROM t WHERE id = 2; DROP TABLE t;
         ALTER TABLE n RENAME TO t; INSERT INTO t VALUES (5, 'x')",
    );
    rig.load_equal();
    assert_eq!(rig.query("SELECT _inserted_at, _updated_at FROM t WHERE id = 2"), since);
    rig.sql("INSERT INTO t VALUES (6, 'y')");
    rig.load_equal().never_says("copied");
}

on!(hazard_27_a_migration_fails_no_write: triggers, postgres_log);
fn hazard_27_a_migration_fails_no_write(rig: Rig) {
    let rig = with_t(rig);
    rig.sql("ALTER TABLE t DROP COLUMN v");
    rig.sql("INSERT INTO t VALUES (3)");
    rig.sql("ALTER TABLE t RENAME COLUMN id TO number");
    rig.sql("INSERT INTO t VALUES (4); UPDATE t SET number = 5 WHERE number = 1; DELETE FROM t WHERE number = 2");
    rig.load_equal();
}

on!(hazard_27_a_missing_log_fails_no_write: postgres_triggers, mysql_triggers);
fn hazard_27_a_missing_log_fails_no_write(rig: Rig) {
    let rig = with_t(rig);
    rig.sql(rig.pick("DROP TABLE oncommit.oncommit_all_log", "DROP TABLE _oncommit_all_log", ""));
    rig.sql("INSERT INTO t VALUES (3, 'x'); UPDATE t SET v = 'y'; DELETE FROM t WHERE id = 1");
    rig.load_equal().says("recopied t");
}

on!(an_emptied_log_is_a_gap: postgres_triggers, mysql_triggers, sqlite_triggers);
fn an_emptied_log_is_a_gap(rig: Rig) {
    let rig = with_t(rig);
    rig.sql("INSERT INTO t VALUES (3, 'x')");
    rig.sql(rig.pick(
        "TRUNCATE oncommit.oncommit_all_log",
        "TRUNCATE _oncommit_all_log",
        "DELETE FROM _oncommit_all_log",
    ));
    rig.sql("INSERT INTO t VALUES (4, 'y')");
    rig.load_equal().says("recopied t");
}

on!(a_table_or_column_lost_from_the_warehouse_comes_back: sqlite_triggers, other_targets);
fn a_table_or_column_lost_from_the_warehouse_comes_back(rig: Rig) {
    let rig = with_t(rig);
    for damage in ["ALTER TABLE t DROP COLUMN v", "DROP TABLE t"] {
        rig.warehouse.connect().run(damage);
        rig.load_equal().says("missing from the warehouse");
    }
}

on!(an_unlogged_table_that_a_crash_emptied_is_recopied: postgres_triggers);
fn an_unlogged_table_that_a_crash_emptied_is_recopied(rig: Rig) {
    let rig = rig.on_own_server(&[]);
    rig.sql("CREATE UNLOGGED TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')");
    let _running = rig.follow();
    rig.expect(ROWS, &["1,a"]);
    // The server outlives one of its backends, and recovers.
    rig.source.admin().attempt("COPY (SELECT 1) TO PROGRAM 'kill -9 $PPID'").unwrap_err();
    rig.expect_soon(ROWS, &[]);
}

on!(a_lost_warehouse_is_rebuilt: every_capture);
fn a_lost_warehouse_is_rebuilt(rig: Rig) {
    let rig = with_t(rig);
    rig.sql("INSERT INTO t VALUES (3, 'c')");
    rig.load();
    std::fs::remove_file(&rig.warehouse.path).unwrap();
    rig.sql("DELETE FROM t WHERE id = 1");
    rig.load_equal();
}

on!(a_copy_of_a_table_does_not_leak_what_it_excludes: triggers);
fn a_copy_of_a_table_does_not_leak_what_it_excludes(rig: Rig) {
    rig.sql("CREATE TABLE users (id int PRIMARY KEY, name text, password text); INSERT INTO users VALUES (1, 'a', 'hunter2')");
    let schema = rig.pick("public", &rig.source.name, "main");
    rig.configure(&format!("[loads.all.table.\"{schema}.users\"]\nexclude = [\"password\"]"));
    rig.load();
    rig.sql("CREATE TABLE users_backup AS SELECT * FROM users; ALTER TABLE users RENAME COLUMN password TO secret");
    rig.oncommit("run --once")
        .exits(1)
        .says("users_backup: it looks like a copy of")
        .says("exclude it under its new name");
    rig.sql("ALTER TABLE users RENAME COLUMN secret TO old_password; ALTER TABLE users ADD password text");
    rig.oncommit("run --once").exits(1).says("old_password looks like a copy of password");
    rig.sql("DROP TABLE users_backup; ALTER TABLE users RENAME TO accounts");
    rig.oncommit("run --once").exits(1).says("accounts: it looks like a copy of");
    let file = std::fs::read(&rig.warehouse.path).unwrap();
    assert!(!file.windows(7).any(|bytes| bytes == b"hunter2"));
}
