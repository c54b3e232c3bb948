//! Sharing a warehouse: with other loads, other programs and a disk that fills.

use std::process::Command;

use oncommit_testkit::{Database, Engine, Output, Rig, eventually, on};

use crate::{ROWS, with_t};

on!(hazard_54_a_load_waits_for_a_program_that_has_the_file: sqlite_triggers);
fn hazard_54_a_load_waits_for_a_program_that_has_the_file(rig: Rig) {
    let rig = with_t(rig);
    let read_only = duckdb::Config::default().access_mode(duckdb::AccessMode::ReadOnly).unwrap();
    let reader = duckdb::Connection::open_with_flags(&rig.warehouse.path, read_only).unwrap();
    rig.sql("INSERT INTO t VALUES (3, 'c')");
    let mut running = rig.spawn(&mut rig.command(&["run"]));
    running.wait_for("close the program that has it open");
    rig.expect(ROWS, &["1,a", "2,b"]);
    drop(reader);
    rig.expect_soon(ROWS, &["1,a", "2,b", "3,c"]);
    assert!(duckdb::Connection::open(&rig.warehouse.path).is_err());
    running.stop().exits(0);
    rig.assert_equal();
}

on!(hazard_54_commands_at_once_wait_for_each_other: sqlite_triggers);
fn hazard_54_commands_at_once_wait_for_each_other(rig: Rig) {
    let rig = with_t(rig);
    std::thread::scope(|scope| {
        for line in ["run --once", "run --once", "verify", "status", "query FROM\tt", "resume all"] {
            let rig = &rig;
            scope.spawn(move || (0..4).for_each(|_| drop(rig.oncommit(line).exits(0))));
        }
    });
}

on!(hazard_55_the_warehouse_has_no_index_to_outgrow_memory: postgres_triggers);
fn hazard_55_the_warehouse_has_no_index_to_outgrow_memory(rig: Rig) {
    rig.write_config(
        rig.config().replace(&rig.warehouse.url(), &format!("{}?memory_limit=100MB", rig.warehouse.url())),
    );
    rig.sql("CREATE TABLE t (id text PRIMARY KEY, v int); INSERT INTO t SELECT repeat(md5(n::text), 4), n FROM generate_series(1, 500000) n");
    rig.load();
    rig.sql("DELETE FROM t WHERE v = 1; ALTER TABLE t ADD z int; INSERT INTO t VALUES (repeat(md5('1'), 4), 0, 5)");
    rig.load();
    rig.expect("SELECT count(*), sum(z), (SELECT count(*) FROM duckdb_indexes()) FROM t", &["500000,5,0"]);
}

const LIMIT: &str = "SELECT current_setting('memory_limit')";
const USUAL_LIMIT: &str = "476.8 MiB";

/// Each live row has 2,047 purged ones beside it in the warehouse, and a change waiting.
fn with_scattered_changes(rig: Rig, tables: &[&str], rows: u32) -> Rig {
    for table in tables {
        rig.sql(&format!(
            "CREATE TABLE {table} (id integer PRIMARY KEY, v int); INSERT INTO {table} SELECT n, 0 FROM {}",
            rig.numbers(rows)
        ));
    }
    rig.load();
    for table in tables {
        rig.warehouse.connect().run(&format!(
            "DELETE FROM {table}; INSERT INTO {table} (id, v, _purged_at)
             SELECT range // 2048 + 1, 0, CASE WHEN range % 2048 > 0 THEN to_timestamp(0) END FROM range({rows} * 2048)"
        ));
        rig.sql(&format!("UPDATE {table} SET v = 1"));
    }
    rig
}

on!(a_batch_takes_the_memory_that_it_needs_and_so_does_its_replay: sqlite_triggers);
fn a_batch_takes_the_memory_that_it_needs_and_so_does_its_replay(rig: Rig) {
    let rig = with_scattered_changes(rig, &["t"], 35_000);
    let frozen = rig.freeze_at("Committed");
    assert!(frozen.log().contains("ran out of memory"), "{}", frozen.log());
    drop(frozen);
    let live = "SELECT count(*), sum(v) FROM t WHERE _purged_at IS NULL";
    rig.expect(live, &["35000,35000"]);
    rig.sql("UPDATE t SET v = 2 WHERE id = 1");
    let _running = rig.follow();
    rig.expect_soon(live, &["35000,35001"]);
    rig.expect(LIMIT, &[USUAL_LIMIT]);
}

on!(memory_is_given_back_though_another_load_has_the_file_open: sqlite_triggers);
fn memory_is_given_back_though_another_load_has_the_file_open(rig: Rig) {
    let rig = with_scattered_changes(rig, &["t"], 35_000);
    rig.sql("CREATE TABLE u (id integer PRIMARY KEY)");
    rig.configure("skip = ['u']\n[loads.other]\nfrom = 'shop'\nto = 'reports'\ntables = ['u']");
    rig.oncommit("pause all").exits(0);
    let mut running = rig.follow();
    rig.oncommit("resume all").exits(0);
    running.wait_for("all: following");
    assert!(running.log().contains("ran out of memory"), "{}", running.log());
    rig.expect("SELECT sum(v) FROM t", &["35000"]);
    rig.expect_soon(LIMIT, &[USUAL_LIMIT]);
}

on!(many_writes_are_checkpointed_once_the_load_rests: sqlite_triggers);
fn many_writes_are_checkpointed_once_the_load_rests(rig: Rig) {
    let each = |sql: &str| (0..100).map(|n| sql.replace('#', &n.to_string())).collect::<String>();
    rig.sql(&each("CREATE TABLE t# (id integer PRIMARY KEY, v int); INSERT INTO t# VALUES (1, 0);"));
    let _running = rig.follow();
    for round in 1..=8 {
        rig.sql(&format!("BEGIN; {} COMMIT", each("UPDATE t# SET v = v + 1;")));
        rig.expect_soon("SELECT v FROM t99", &[&round.to_string()]);
    }
    let wal = rig.warehouse.path.with_added_extension("wal");
    assert!(wal.metadata().unwrap().len() > 0);
    eventually(0, || wal.metadata().map_or(0, |found| found.len()));
    rig.sql("UPDATE t0 SET v = 0");
    rig.expect_soon("SELECT (SELECT v FROM t0), v FROM t1", &["0,8"]);
    rig.expect(LIMIT, &[USUAL_LIMIT]);
}

on!(a_chosen_memory_limit_stands_and_ends_a_batch_that_is_too_large: sqlite_triggers);
fn a_chosen_memory_limit_stands_and_ends_a_batch_that_is_too_large(rig: Rig) {
    let rig = with_scattered_changes(rig, &["t", "u"], 10_000);
    let usual = rig.config();
    rig.write_config(usual.replace(&rig.warehouse.url(), &format!("{}?memory_limit=100MB", rig.warehouse.url())));
    rig.oncommit("run --once").exits(1).says("?memory_limit=");
    rig.write_config(usual);
    rig.load();
    rig.expect("SELECT (SELECT sum(v) FROM t), sum(v) FROM u", &["10000,10000"]);
}

on!(a_full_disk_gives_one_message_and_does_no_damage: sqlite_triggers, postgres_log);
fn a_full_disk_gives_one_message_and_does_no_damage(rig: Rig) {
    let rig = with_t(rig);
    let noise = rig.pick("md5(random()::text)", "", "hex(randomblob(20))");
    rig.sql(&format!("INSERT INTO t SELECT n + 2, {noise} FROM {}", rig.numbers(60_000)));
    let binary = rig.command(&[]).get_program().to_owned();
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 1500; exec \"$0\" run --once"]).arg(binary).current_dir(rig.folder());
    let failed = Output::of(&mut limited).exits(1).says("free some space");
    assert_eq!(failed.stderr.matches("error:").count(), 1, "{failed:?}");
    rig.expect(ROWS, &["1,a", "2,b"]);
    rig.load();
    rig.expect("SELECT count(*) FROM t", &["60002"]);
}

on!(several_sources_share_a_warehouse: postgres_log, mysql_log_into_postgres, postgres_triggers_into_mysql, postgres_log_into_clickhouse);
fn several_sources_share_a_warehouse(rig: Rig) {
    let (other, schema) = (Database::new(Engine::Sqlite, rig.folder()), format!("{}_branch", rig.warehouse.name));
    other.connect().run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (7)");
    let rig = with_t(rig);
    let config = rig.config().replace("[databases]", &format!("[databases]\nbranch = \"{}\"", other.url()));
    let config = config + "[loads.second]\nfrom = \"branch\"\nto = \"reports\"\n";
    rig.write_config(&config);
    rig.oncommit("run --once").exits(1).says("the load all keeps t there").says("`schema`");
    rig.write_config(format!("{config}schema = \"{schema}\""));
    let _running = rig.spawn(&mut rig.command(&["run"]));
    rig.sql("DELETE FROM t WHERE id = 1");
    other.connect().run("INSERT INTO t VALUES (8)");
    rig.expect_soon(&format!("SELECT id FROM t UNION ALL SELECT id FROM {schema}.t ORDER BY 1"), &["2", "7", "8"]);
}

on!(one_source_feeds_several_warehouses_each_at_its_own_pace: exact_captures);
fn one_source_feeds_several_warehouses_each_at_its_own_pace(rig: Rig) {
    let other = Database::new(Engine::Postgres, rig.folder());
    let config = rig.config().replace("[databases]", &format!("[databases]\ncopy = \"{}\"", other.url()));
    rig.write_config(format!("{config}[loads.second]\nfrom = \"shop\"\nto = \"copy\"\ncapture = \"{}\"", rig.capture));
    let rig = with_t(rig);
    rig.sql("DELETE FROM t WHERE id = 1");
    rig.oncommit("run all --once").exits(0);
    assert_eq!(other.connect().lines(ROWS), ["1|a", "2|b"]);
    rig.oncommit("uninstall all").exits(0);
    rig.sql("INSERT INTO t VALUES (3, 'c')");
    rig.oncommit("run second --once").exits(0);
    assert_eq!(other.connect().lines(ROWS), ["2|b", "3|c"]);
    rig.oncommit("query SELECT\t1").exits(2).says("--database");
}

on!(a_table_that_someone_else_made_is_left_alone: sqlite_triggers, other_targets);
fn a_table_that_someone_else_made_is_left_alone(rig: Rig) {
    rig.warehouse.connect().run("CREATE TABLE t (theirs int); INSERT INTO t VALUES (1)");
    rig.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (2)");
    rig.oncommit("run --once").exits(1).says("a table that oncommit did not make");
    rig.expect("SELECT theirs, id FROM t, u", &["1,2"]);
}

on!(a_schedule_holds_batches_until_their_time: sqlite_triggers);
fn a_schedule_holds_batches_until_their_time(rig: Rig) {
    let rig = with_t(rig);
    rig.sql("INSERT INTO t VALUES (3, 'c')");
    rig.configure("schedule = \"0 2 29 2 *\"");
    let mut running = rig.spawn(&mut rig.command(&["run"]));
    running.wait_for("-02-29 02:00:00");
    running.stop().exits(0);
    rig.expect(ROWS, &["1,a", "2,b"]);
    rig.configure("schedule = \"*/2 * * * * *\"");
    let _running = rig.spawn(&mut rig.command(&["run"]));
    rig.expect_soon(ROWS, &["1,a", "2,b", "3,c"]);
}

#[test]
fn many_rows_arrive_after_a_statement_that_inserted_none() {
    let rig = crate::rig("sqlite_triggers");
    rig.sql("CREATE TABLE t (id int PRIMARY KEY)");
    rig.configure("[rollups.r]\ndatabase = \"reports\"\nfrom = \"t\"\ntime = \"DATE '2024-01-01'\"\nby = { id = \"id\" }\nmeasures = { n = \"count(*)\" }");
    rig.load();
    rig.sql(&format!("ALTER TABLE t ADD v int; INSERT INTO t SELECT n, 1 FROM {}", rig.numbers(150_000)));
    rig.load();
    rig.expect("SELECT (SELECT sum(v) FROM t), sum(n) FROM r_year", &["150000,150000"]);
}
