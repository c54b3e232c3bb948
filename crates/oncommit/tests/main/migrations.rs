//! Schema changes, followed with no restart.

use oncommit_testkit::{Rig, on};

use crate::{ROWS, with_t};

on!(hazard_23_hazard_36_added_and_retyped_columns_reach_old_rows: every_capture, other_targets);
fn hazard_23_hazard_36_added_and_retyped_columns_reach_old_rows(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, n int, v varchar(9)); INSERT INTO t VALUES (1, 1, 'a')");
    rig.load();
    rig.sql("INSERT INTO t VALUES (2, 2, '7')");
    rig.sql(rig.pick(
        "ALTER TABLE t ADD z int DEFAULT 7",
        "ALTER TABLE t ADD z int DEFAULT 7 FIRST",
        "ALTER TABLE t ADD z int DEFAULT 7",
    ));
    let running = rig.follow();
    rig.expect("SELECT id, v, z FROM t ORDER BY id", &["1,a,7", "2,7,7"]);
    rig.oncommit("query SELECT\t*\tFROM\tt --format csv").says(",_inserted_at,_updated_at,_purged_at\n");
    rig.expect("SELECT count(_inserted_at) FROM t", &["2"]);
    rig.sql("DELETE FROM t WHERE id = 1");
    rig.sql(rig.pick(
        "ALTER TABLE t ALTER n TYPE bigint USING n + 5000000000, ALTER v TYPE int USING v::int",
        "ALTER TABLE t MODIFY n bigint, MODIFY v int; UPDATE t SET n = n + 5000000000",
        "UPDATE t SET n = n + 5000000000",
    ));
    rig.expect_soon("SELECT n, v FROM t", &["5000000002,7"]);
    rig.sql(rig.pick("ALTER TABLE t ALTER id TYPE text", "ALTER TABLE t MODIFY id varchar(9)", "SELECT 1"));
    rig.sql("INSERT INTO t (id, n) VALUES ('3', 3)");
    rig.expect_soon("SELECT count(*) FROM t", &["2"]);
    running.stop().exits(0);
    rig.load_equal();
}

on!(hazard_24_columns_are_renamed_and_dropped_without_loss: every_capture, other_targets);
fn hazard_24_columns_are_renamed_and_dropped_without_loss(rig: Rig) {
    let rig = with_t(rig);
    let running = rig.follow();
    rig.sql("ALTER TABLE t RENAME COLUMN v TO w");
    rig.expect_soon("SELECT id, w FROM t ORDER BY id", &["1,a", "2,b"]);
    rig.sql("ALTER TABLE t DROP COLUMN w");
    rig.sql("INSERT INTO t VALUES (3); UPDATE t SET id = id WHERE id = 1");
    rig.expect_soon("SELECT id, w FROM t ORDER BY id", &["1,a", "2,b", "3,"]);
    rig.sql("ALTER TABLE t ADD w varchar(50)");
    rig.expect_soon("SELECT id, w FROM t ORDER BY id", &["1,", "2,", "3,"]);
    running.stop().exits(0);
    rig.expect("SELECT w_old1 FROM t WHERE id = 1", &["a"]);
    rig.load_equal();
}

on!(hazard_24_a_column_that_is_dropped_and_added_at_once_starts_empty: every_capture);
fn hazard_24_a_column_that_is_dropped_and_added_at_once_starts_empty(rig: Rig) {
    let rig = with_t(rig);
    rig.sql("ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD v varchar(50)");
    rig.load_equal();
}

on!(hazard_24_tables_are_added_renamed_swapped_and_dropped: every_capture, other_targets);
fn hazard_24_tables_are_added_renamed_swapped_and_dropped(rig: Rig) {
    let rig = with_t(rig);
    let running = rig.follow();
    rig.sql(
        "CREATE TABLE t_new (id int PRIMARY KEY, v varchar(50), extra int); INSERT INTO t_new VALUES (5, 'new', 1)",
    );
    rig.expect_soon("SELECT id FROM t_new", &["5"]);
    let swap = "BEGIN; ALTER TABLE t RENAME TO t_old; ALTER TABLE t_new RENAME TO t; COMMIT";
    rig.sql(rig.pick(swap, "RENAME TABLE t TO t_old, t_new TO t", swap));
    rig.sql("INSERT INTO t VALUES (6, 'swapped', 2); INSERT INTO t_old VALUES (3, 'c')");
    rig.expect_soon(ROWS, &["5,new", "6,swapped"]);
    rig.expect_soon("SELECT count(*) FROM t_old", &["3"]);
    rig.sql("DROP TABLE t_old; ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (7, 'renamed', 3)");
    rig.expect_soon("SELECT count(*) FROM u", &["3"]);
    rig.expect("SELECT count(*) FROM t_old", &["3"]);
    running.stop().exits(0);
    rig.load_equal();
    rig.oncommit("verify").exits(0);
}

on!(a_key_may_come_and_go: postgres, mysql, postgres_log_into_postgres, mysql_triggers_into_mysql, clickhouse);
fn a_key_may_come_and_go(rig: Rig) {
    let rig = with_t(rig);
    rig.sql(rig.pick("ALTER TABLE t DROP CONSTRAINT t_pkey", "ALTER TABLE t DROP PRIMARY KEY", ""));
    rig.sql("INSERT INTO t VALUES (1, 'c')");
    rig.load_equal();
    rig.sql("UPDATE t SET v = 'd' WHERE id = 2; ALTER TABLE t ADD PRIMARY KEY (v)");
    rig.load_equal();
    rig.sql("DELETE FROM t WHERE v = 'a'");
    rig.load_equal().says("loaded 1 change");
}

on!(an_edit_of_the_config_reaches_old_rows: triggers, other_targets);
fn an_edit_of_the_config_reaches_old_rows(rig: Rig) {
    rig.sql("CREATE TABLE logs_1 (id int PRIMARY KEY); CREATE TABLE logs_2 (id int PRIMARY KEY)");
    rig.configure("tables = [\"t\", \"logs_*\"]\nskip = [\"*_2\"]");
    let rig = with_t(rig);
    rig.assert_equal_but(&["logs_2"]);
    assert!(rig.query("SELECT * FROM logs_2").concat().contains("error"));
    rig.configure("[loads.all.table.t]\nexclude = [\"v\"]");
    rig.oncommit("plan").exits(0).says("t is copied");
    rig.load();
    assert!(rig.query("SELECT v FROM t").concat().contains("error"));
    rig.configure("[loads.all.table.t]\nrename_to = \"things\"\nrename = { v = \"value2\" }");
    rig.load();
    rig.expect("SELECT id, value2 FROM things ORDER BY id", &["1,a", "2,b"]);
}

on!(a_relabelled_enum_and_other_schemas_follow: postgres, postgres_poll, postgres_log_into_postgres, postgres_log_into_clickhouse);
fn a_relabelled_enum_and_other_schemas_follow(rig: Rig) {
    rig.sql("CREATE SCHEMA hr; CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE hr.t (id int PRIMARY KEY, v mood); INSERT INTO hr.t VALUES (1, 'ok')");
    rig.load_equal();
    rig.sql("ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'");
    rig.load();
    rig.expect("SELECT v FROM hr.t", &["fine"]);
    rig.sql("ALTER TABLE hr.t SET SCHEMA public; INSERT INTO t VALUES (2, 'fine')");
    rig.load_equal();
}
