//! Keys that change, clash, are missing or are compared in other ways than by their bytes.

use oncommit_testkit::{Rig, on};

use crate::{ROWS, with_t};

on!(hazard_10_a_key_is_its_bytes: every_capture, other_targets);
fn hazard_10_a_key_is_its_bytes(rig: Rig) {
    rig.sql(rig.pick(
        "CREATE EXTENSION citext; CREATE TYPE odd AS ENUM ('z', 'a');
         CREATE TABLE k (id citext PRIMARY KEY); CREATE TABLE e (id odd PRIMARY KEY, v int)",
        "CREATE TABLE k (id varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY); CREATE TABLE e (id enum('z', 'a') PRIMARY KEY, v int)",
        "CREATE TABLE k (id text COLLATE NOCASE PRIMARY KEY); CREATE TABLE e (id text PRIMARY KEY, v int) WITHOUT ROWID",
    ));
    rig.sql("INSERT INTO k VALUES ('a'), ('B'), ('é'), ('x'); INSERT INTO e VALUES ('z', 1), ('a', 2)");
    rig.load_equal();
    rig.sql("UPDATE k SET id = 'A' WHERE id = 'a'; UPDATE k SET id = 'x ' WHERE id = 'x'; DELETE FROM e WHERE id = 'z'; UPDATE e SET v = 3");
    rig.load_equal().never_says("copied");
}

on!(hazard_20_a_changed_key_leaves_no_ghost: every_capture, other_targets);
fn hazard_20_a_changed_key_leaves_no_ghost(rig: Rig) {
    rig.sql("CREATE TABLE pair (a int, b varchar(9), v int, PRIMARY KEY (b, a)); INSERT INTO pair VALUES (1, 'x,\"', 1), (2, '', 2)");
    let rig = with_t(rig);
    rig.sql("UPDATE t SET id = 9 WHERE id = 1; UPDATE pair SET b = 'y' WHERE a = 1; UPDATE pair SET a = 3, v = 5 WHERE a = 2");
    rig.load_equal();
    rig.sql("BEGIN; UPDATE t SET id = 0 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 9; UPDATE t SET id = 9 WHERE id = 0; COMMIT");
    rig.load();
    rig.expect(ROWS, &["2,a", "9,b"]);
}

on!(hazard_15_hazard_20_a_deferrable_key_can_swap_and_breaks_no_write: postgres);
fn hazard_15_hazard_20_a_deferrable_key_can_swap_and_breaks_no_write(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    rig.load();
    rig.sql("UPDATE t SET id = 3 - id");
    rig.load().never_says("copied");
    rig.expect(ROWS, &["1,b", "2,a"]);
}

on!(hazard_21_a_table_without_a_key_keeps_its_duplicates: every_capture, other_targets);
fn hazard_21_a_table_without_a_key_keeps_its_duplicates(rig: Rig) {
    rig.sql("CREATE TABLE n (v int, w text); INSERT INTO n VALUES (1, NULL), (1, NULL), (2, 'x')");
    rig.load_equal();
    rig.sql("INSERT INTO n VALUES (1, NULL), (2, 'x')");
    rig.load_equal();
    rig.sql(rig.pick(
        "DELETE FROM n WHERE ctid = (SELECT min(ctid) FROM n WHERE v = 1)",
        "DELETE FROM n WHERE v = 1 LIMIT 1",
        "DELETE FROM n WHERE rowid = 1",
    ));
    rig.load_equal();
    rig.sql("UPDATE n SET w = '' WHERE v = 1; INSERT INTO n VALUES (NULL, NULL)");
    rig.load_equal();
    rig.oncommit("verify").exits(0).says("equal");
    rig.oncommit("check").exits(0).says("note");
}

on!(hazard_21_sqlite_keys_may_be_null_and_rowids_may_move: sqlite_triggers, sqlite_poll);
fn hazard_21_sqlite_keys_may_be_null_and_rowids_may_move(rig: Rig) {
    rig.sql("CREATE TABLE k (k TEXT PRIMARY KEY, v int); CREATE TABLE n (v int); INSERT INTO n VALUES (1), (2), (3)");
    rig.load();
    rig.sql("INSERT INTO k VALUES (NULL, 1), (NULL, 1), ('a', 2)");
    rig.load_equal();
    rig.sql("DELETE FROM k WHERE rowid = 1; UPDATE k SET v = 7; DELETE FROM n WHERE v = 1");
    rig.load_equal();
    rig.sql("INSERT INTO n VALUES (4); VACUUM; INSERT INTO n VALUES (5)");
    rig.load_equal();
}

on!(a_unique_index_serves_as_the_key: exact_captures);
fn a_unique_index_serves_as_the_key(rig: Rig) {
    rig.sql("CREATE TABLE t (id int NOT NULL UNIQUE, v varchar(9) UNIQUE); INSERT INTO t VALUES (1, NULL), (2, NULL)");
    rig.load();
    rig.sql("UPDATE t SET v = 'x' WHERE id = 1");
    rig.load_equal().says("loaded 1 change");
}

on!(hazard_22_a_truncate_takes_effect_in_order: every_capture, other_targets);
fn hazard_22_a_truncate_takes_effect_in_order(rig: Rig) {
    let rig = with_t(rig);
    let truncate = rig.pick("TRUNCATE t", "TRUNCATE t", "DELETE FROM t");
    rig.sql(&format!("INSERT INTO t VALUES (3, 'c'); {truncate}; INSERT INTO t VALUES (2, 'after')"));
    rig.load();
    rig.expect(ROWS, &["2,after"]);
    let _running = rig.follow();
    rig.sql(truncate);
    rig.expect_soon(ROWS, &[]);
}

on!(hazard_25_names_that_collide_are_refused_and_init_parts_them: postgres_triggers, postgres_log);
fn hazard_25_names_that_collide_are_refused_and_init_parts_them(rig: Rig) {
    let long = "x".repeat(62);
    rig.sql(&format!(
        r#"CREATE TABLE "Ord" (id int PRIMARY KEY, "Qty" int, qty int, _updated_at int); CREATE TABLE ord (id int PRIMARY KEY);
           CREATE TABLE {long}a (id int PRIMARY KEY); CREATE TABLE {long}b (id int PRIMARY KEY)"#
    ));
    rig.oncommit("check").exits(1).says("rename = {").says("rename_to");
    rig.oncommit("run --once").exits(1);
    rig.oncommit("uninstall").exits(0);
    std::fs::remove_file(&rig.warehouse.path).unwrap();
    rig.oncommit(&format!("init {} --force", rig.source.url())).exits(0);
    rig.write_config(rig.config().replace("\nwarehouse =", "\nreports =").replace("\"warehouse\"", "\"reports\""));
    rig.load();
    rig.sql(&format!(
        r#"INSERT INTO "Ord" VALUES (1, 2, 3, 4); INSERT INTO ord VALUES (5); INSERT INTO {long}b VALUES (6)"#
    ));
    rig.load();
    rig.expect(&format!("SELECT qty, qty_2, _updated_at_2, o.id, b.id FROM ord, ord_2 o, {long}b b"), &["2,3,4,5,6"]);
}

on!(names_stay_names: every_capture, other_targets);
fn names_stay_names(rig: Rig) {
    let (table, key) = (r#""o'dd ""t""; --$$""#, r#""se'le""ct\%""#);
    rig.sql(&format!(r#"CREATE TABLE {table} ({key} varchar(30) PRIMARY KEY, "größe" int, "new" int); INSERT INTO {table} VALUES ('a', 1, 1)"#));
    rig.load_equal();
    rig.sql(&format!(
        r#"INSERT INTO {table} VALUES ('''); DROP TABLE x; --\', 2, 2), ('NULL', 3, 3); UPDATE {table} SET "größe" = 5"#
    ));
    rig.load_equal().never_says("copied");
    rig.oncommit("verify").exits(0);
}

on!(hazard_29_replace_deletes_the_rows_in_its_way: sqlite_triggers);
fn hazard_29_replace_deletes_the_rows_in_its_way(rig: Rig) {
    rig.sql(
        "CREATE TABLE u (id INTEGER PRIMARY KEY, code TEXT UNIQUE, email TEXT, active int);
         CREATE UNIQUE INDEX by_email ON u (lower(email) DESC) WHERE active;
         CREATE TABLE n (code TEXT UNIQUE); INSERT INTO n VALUES ('a');
         INSERT INTO u VALUES (1, 'a', NULL, 0), (3, 'c', 'X@y', 1), (5, 'e', NULL, 0), (6, 'f', NULL, 0)",
    );
    rig.load();
    rig.sql(
        "REPLACE INTO u VALUES (2, 'a', NULL, 0); REPLACE INTO u VALUES (4, 'd', 'x@Y', 1);
         UPDATE OR REPLACE u SET code = 'e' WHERE id = 6; REPLACE INTO n VALUES ('a')",
    );
    rig.load_equal();
    rig.expect("SELECT id FROM u ORDER BY id", &["2", "4", "6"]);
}

on!(hazard_30_a_conflict_clause_does_not_reach_our_log: sqlite_triggers);
fn hazard_30_a_conflict_clause_does_not_reach_our_log(rig: Rig) {
    let rig = with_t(rig);
    rig.sql("UPDATE t SET v = '1'; UPDATE OR IGNORE t SET v = '2'; INSERT INTO t VALUES (2, 'x') ON CONFLICT DO UPDATE SET v = '3'");
    rig.load();
    rig.expect(ROWS, &["1,2", "2,3"]);
}

on!(hazard_33_cascades_arrive: mysql, mysql_poll, mysql_log_into_postgres, mysql_triggers_into_mysql, mysql_triggers_into_clickhouse, postgres, sqlite_triggers);
fn hazard_33_cascades_arrive(rig: Rig) {
    rig.sql(
        "CREATE TABLE p (id int PRIMARY KEY, code varchar(9) UNIQUE);
         CREATE TABLE c (id int PRIMARY KEY, p int, boss int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE,
           FOREIGN KEY (boss) REFERENCES c (id) ON DELETE CASCADE);
         CREATE TABLE g (c int, n int, PRIMARY KEY (c, n), FOREIGN KEY (c) REFERENCES c (id) ON DELETE CASCADE ON UPDATE CASCADE);
         CREATE TABLE s (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL ON UPDATE CASCADE);
         CREATE TABLE u (id int PRIMARY KEY, code varchar(9), FOREIGN KEY (code) REFERENCES p (code) ON UPDATE CASCADE);
         INSERT INTO p VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO c VALUES (7, 1, NULL), (8, 2, NULL), (9, 3, 7), (10, 3, 9);
         INSERT INTO g VALUES (7, 1), (8, 1), (10, 1); INSERT INTO s VALUES (1, 1), (2, 2); INSERT INTO u VALUES (1, 'c')",
    );
    rig.load_equal();
    let enforce = rig.pick("", "", "PRAGMA foreign_keys = ON;");
    rig.sql(&format!(
        "{enforce} DELETE FROM p WHERE id = 1; UPDATE p SET id = 20 WHERE id = 2; UPDATE p SET code = 'z' WHERE id = 3"
    ));
    rig.load_equal();
    rig.expect("SELECT c FROM g", &["8"]);
    rig.sql(&format!("{enforce} UPDATE c SET id = 80"));
    rig.load_equal();
}

on!(hazard_33_cascades_from_a_table_that_is_not_loaded_arrive: mysql);
fn hazard_33_cascades_from_a_table_that_is_not_loaded_arrive(rig: Rig) {
    rig.sql(
        "CREATE TABLE z (id int PRIMARY KEY); INSERT INTO z VALUES (1);
         CREATE TABLE y (id int PRIMARY KEY, v int, FOREIGN KEY (id) REFERENCES z (id) ON DELETE CASCADE);
         CREATE TABLE t (id int PRIMARY KEY, v int, FOREIGN KEY (id) REFERENCES y (id) ON DELETE CASCADE);
         INSERT INTO y VALUES (1, 1); INSERT INTO t VALUES (1, 1)",
    );
    rig.configure("skip = [\"z\"]");
    let _running = rig.follow();
    rig.sql("BEGIN; UPDATE y SET v = 2; DELETE FROM z; COMMIT");
    rig.expect_soon(ROWS, &[]);
}

on!(myisam_loads_by_comparison: mysql, mysql_poll);
fn myisam_loads_by_comparison(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, v text) ENGINE = MyISAM; INSERT INTO t VALUES (1, 'a')");
    rig.oncommit("check").exits(0).says("loads by comparison");
    let _running = rig.follow();
    rig.sql("UPDATE t SET v = 'b'; INSERT INTO t VALUES (2, 'c')");
    rig.expect_soon(ROWS, &["1,b", "2,c"]);
}
