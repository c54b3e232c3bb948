//! PostgreSQL's logical replication.

use oncommit_testkit::{Rig, eventually, on};

use crate::{ROWS, with_t};

const SLOT: &str = "FROM pg_replication_slots WHERE database = current_database()";

on!(hazard_6_a_lost_slot_is_reported_and_mended: postgres_log);
fn hazard_6_a_lost_slot_is_reported_and_mended(rig: Rig) {
    let rig = with_t(rig);
    let name = rig.connect().value(&format!("SELECT slot_name {SLOT}"));
    let drop = format!("SELECT pg_drop_replication_slot('{name}')");
    let (create, skip) = (
        format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"),
        format!("SELECT pg_replication_slot_advance('{name}', pg_current_wal_lsn())"),
    );
    for (id, mishap) in (3..).zip([&[&drop][..], &[&drop, &create], &[&skip]]) {
        rig.sql(&format!("INSERT INTO t VALUES ({id}, 'x')"));
        mishap.iter().for_each(|sql| rig.sql(sql));
        rig.oncommit("status").says("slot was lost");
        rig.load_equal().says("slot was lost");
    }
}

on!(hazard_6_a_slot_that_the_server_gave_up_is_made_again: postgres_log);
fn hazard_6_a_slot_that_the_server_gave_up_is_made_again(rig: Rig) {
    let rig = with_t(rig.on_own_server(&["--max_slot_wal_keep_size=1MB"]));
    let mut admin = rig.source.admin();
    eventually("lost", || {
        admin.run("UPDATE t SET v = md5(v); SELECT pg_switch_wal(); CHECKPOINT");
        admin.value(&format!("SELECT wal_status {SLOT}"))
    });
    rig.load_equal().says("slot was lost");
}

on!(hazard_8_a_commit_that_is_logged_and_not_yet_visible_arrives: postgres);
fn hazard_8_a_commit_that_is_logged_and_not_yet_visible_arrives(rig: Rig) {
    let rig = with_t(rig.on_own_server(&["--synchronous_standby_names=absent", "--synchronous_commit=local"]));
    let (mut admin, mut writer) = (rig.source.admin(), rig.connect());
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    std::thread::scope(|scope| {
        scope.spawn(move || writer.run("SET synchronous_commit = on; INSERT INTO t VALUES (77, 'x')"));
        eventually("1", || admin.value(&format!("SELECT count(*) {waiting}")));
        rig.sql("INSERT INTO t VALUES (78, 'y')");
        let loaded = (rig.oncommit("run --once"), rig.query(ROWS));
        admin.run(&format!("SELECT pg_cancel_backend(pid) {waiting}"));
        loaded.0.exits(0);
        assert_eq!(loaded.1, ["1,a", "2,b", "78,y"]);
    });
    rig.load_equal().says("loaded 1 change");
}

on!(hazard_13_an_idle_slot_holds_no_growing_wal: postgres_log);
fn hazard_13_an_idle_slot_holds_no_growing_wal(rig: Rig) {
    let rig = with_t(rig.on_own_server(&[]));
    let (mut elsewhere, mut admin) = (rig.source.server().admin("postgres"), rig.source.admin());
    let noise = "DROP TABLE IF EXISTS noise; CREATE TABLE noise AS SELECT generate_series(1, 1000000)";
    elsewhere.run(noise);
    assert!(rig.oncommit("status --format json").json()[0]["held_bytes"].as_u64().unwrap() > 30 << 20);
    rig.oncommit("check").exits(0).says("max_slot_wal_keep_size");
    let _running = rig.follow();
    elsewhere.run(noise);
    eventually("t", || admin.value(&format!("SELECT pg_current_wal_lsn() - restart_lsn < 20000000 {SLOT}")));
}

on!(hazard_13_a_trigger_log_is_emptied: triggers);
fn hazard_13_a_trigger_log_is_emptied(rig: Rig) {
    let rig = with_t(rig);
    rig.sql(&format!("INSERT INTO t SELECT n + 2, 'x' FROM {}", rig.numbers(30_000)));
    let status = &rig.oncommit("status --format json").json()[0];
    assert!(status["backlog"] == 30_000 && status["held_bytes"].as_u64().unwrap() > 300_000, "{status}");
    rig.load();
    let log = rig.pick("oncommit.oncommit_all_log", "_oncommit_all_log", "_oncommit_all_log");
    assert!(rig.connect().value(&format!("SELECT count(*) FROM {log}")).len() == 1);
}

on!(hazard_14_a_huge_transaction_passes_under_a_small_memory_limit: exact_captures);
fn hazard_14_a_huge_transaction_passes_under_a_small_memory_limit(rig: Rig) {
    rig.write_config(
        rig.config().replace(&rig.warehouse.url(), &format!("{}?memory_limit=100MB", rig.warehouse.url())),
    );
    let rig = with_t(rig);
    rig.sql(&format!("BEGIN; INSERT INTO t SELECT n + 2, 'a value that is long enough ' || n FROM {}; DELETE FROM t WHERE id % 2 = 0; COMMIT", rig.numbers(200_000)));
    rig.load().never_says("copied");
    rig.expect("SELECT count(*), sum(id) FROM t", &["100001,10000200001"]);
}

on!(hazard_15_no_table_is_published_that_would_refuse_writes: postgres_log);
fn hazard_15_no_table_is_published_that_would_refuse_writes(rig: Rig) {
    rig.sql(
        "CREATE TABLE keyless (id int, v int); CREATE TABLE nothing (id int PRIMARY KEY, v int); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
         CREATE TABLE whole (id int, v int); ALTER TABLE whole REPLICA IDENTITY FULL; CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY, v int)",
    );
    rig.load();
    rig.source.admin().run("CREATE PUBLICATION theirs FOR TABLES IN SCHEMA oncommit");
    for table in ["keyless", "nothing", "whole", "unlogged"] {
        rig.sql(&format!(
            "INSERT INTO {table} VALUES (1, 1), (2, 2); UPDATE {table} SET v = 3; DELETE FROM {table} WHERE id = 1"
        ));
    }
    rig.load_equal();
}

#[test]
fn hazard_15_nor_is_one_with_a_generated_column_in_its_identity() {
    let (rig, doubled) = (crate::rig("postgres_log"), "d int GENERATED ALWAYS AS (v * 2) STORED");
    rig.sql(&format!(
        "CREATE TABLE keyed (v int, {doubled} PRIMARY KEY); CREATE TABLE plain (id int PRIMARY KEY, v int, {doubled});
         CREATE TABLE whole (id int PRIMARY KEY, v int, {doubled}); ALTER TABLE whole REPLICA IDENTITY FULL"
    ));
    rig.load();
    assert_eq!(
        rig.connect().lines("SELECT tablename FROM pg_publication_tables WHERE schemaname = 'public'"),
        ["plain"]
    );
    rig.sql(
        "INSERT INTO keyed VALUES (1); INSERT INTO whole VALUES (1, 1); UPDATE keyed SET v = 2; UPDATE whole SET v = 2",
    );
    rig.load_equal();
}

on!(hazard_16_an_unchanged_large_value_stays: postgres, postgres_log_into_postgres);
fn hazard_16_an_unchanged_large_value_stays(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, n int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL");
    rig.load();
    rig.sql("INSERT INTO t VALUES (1, 0, repeat('x', 9000)); UPDATE t SET n = 1; UPDATE t SET id = 2");
    rig.load_equal();
    rig.sql("UPDATE t SET n = 2");
    rig.load().never_says("copied");
    rig.expect("SELECT id, n, length(big) FROM t", &["2,2,9000"]);
}

on!(hazard_17_generated_columns_arrive: exact_captures);
fn hazard_17_generated_columns_arrive(rig: Rig) {
    rig.sql("CREATE TABLE g (id int PRIMARY KEY, n int, d int GENERATED ALWAYS AS (n * 2) STORED); INSERT INTO g (id, n) VALUES (1, 1)");
    rig.load();
    rig.sql("UPDATE g SET n = 5");
    rig.load().never_says("copied");
    rig.expect("SELECT d FROM g", &["10"]);
}

on!(hazard_18_a_publication_that_stops_covering_a_table_is_mended: postgres_log);
fn hazard_18_a_publication_that_stops_covering_a_table_is_mended(rig: Rig) {
    let rig = with_t(rig);
    let mishaps = [
        "ALTER PUBLICATION oncommit_all_pub DROP TABLE t; WRITE; ALTER PUBLICATION oncommit_all_pub ADD TABLE t",
        "ALTER PUBLICATION oncommit_all_pub SET (publish = 'delete'); WRITE",
        "DROP PUBLICATION oncommit_all_pub; WRITE",
    ];
    for (id, mishap) in (3..).zip(mishaps) {
        rig.sql(&mishap.replace("WRITE", &format!("INSERT INTO t VALUES ({id}, 'x')")));
        rig.load_equal().says("recopied t");
    }
}

on!(a_prepared_transaction_arrives_only_if_it_commits: postgres);
fn a_prepared_transaction_arrives_only_if_it_commits(rig: Rig) {
    // A prepared transaction would keep other tests from making their slots.
    let rig = with_t(rig.on_own_server(&[]));
    rig.sql("BEGIN; INSERT INTO t VALUES (3, 'yes'); PREPARE TRANSACTION 'yes'");
    rig.sql("BEGIN; INSERT INTO t VALUES (4, 'no'); PREPARE TRANSACTION 'no'");
    rig.sql("INSERT INTO t VALUES (5, 'plain')");
    rig.load_equal();
    rig.sql("COMMIT PREPARED 'yes'");
    rig.sql("ROLLBACK PREPARED 'no'");
    rig.load_equal().says("loaded 1 change");
}
