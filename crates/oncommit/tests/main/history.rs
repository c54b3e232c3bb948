//! `TABLE_history`.

use oncommit_testkit::{Rig, on};

use crate::shop::{self, purge};
use crate::with_t;

const VERSIONS: &str =
    "SELECT id, v, CASE WHEN _valid_to IS NULL THEN 'open' ELSE 'closed' END FROM t_history ORDER BY id, _valid_from";
const OVERLAPS: &str =
    "SELECT count(*) FROM t_history a JOIN t_history b ON a.id = b.id AND a._valid_from < b._valid_from
    WHERE a._valid_to IS NULL OR a._valid_to > b._valid_from OR b._valid_to <= b._valid_from";

on!(hazard_58_a_value_that_returns_is_a_new_version: postgres_log, mysql_log, postgres_log_into_mysql, mysql_log_into_postgres, postgres_log_into_clickhouse);
fn hazard_58_a_value_that_returns_is_a_new_version(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, v varchar(9))");
    rig.configure("[loads.all.table.t]\nhistory = \"every-commit\"");
    rig.load();
    let mut application = rig.connect();
    for sql in [
        "INSERT INTO t VALUES (1, 'a')",
        "BEGIN; UPDATE t SET v = 'passing'; UPDATE t SET v = 'b'; COMMIT",
        "UPDATE t SET v = 'a'",
        "BEGIN; UPDATE t SET v = 'never'; ROLLBACK",
        "DELETE FROM t",
        "INSERT INTO t VALUES (1, 'a')",
    ] {
        application.run(sql);
    }
    ["Applied", "Committed"].into_iter().for_each(|point| drop(rig.freeze_at(point)));
    rig.load_equal();
    rig.expect(VERSIONS, &["1,a,closed", "1,b,closed", "1,a,closed", "1,a,open"]);
    rig.sql("UPDATE t SET id = 2");
    rig.load();
    rig.expect(VERSIONS, &["1,a,closed", "1,b,closed", "1,a,closed", "1,a,closed", "2,a,open"]);
    rig.expect(OVERLAPS, &["0"]);
}

on!(each_load_adds_a_version_of_what_changed: every_capture, other_targets);
fn each_load_adds_a_version_of_what_changed(rig: Rig) {
    let rig = with_t(rig);
    rig.configure("[loads.all.table.t]\nhistory = \"every-load\"");
    rig.load();
    rig.sql("UPDATE t SET v = 'unseen'; UPDATE t SET v = 'c' WHERE id = 1; UPDATE t SET v = 'b' WHERE id = 2");
    rig.load();
    rig.sql("ALTER TABLE t ADD w int; UPDATE t SET v = 'a' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 'd', 1)");
    rig.load();
    rig.sql("DELETE FROM t WHERE id = 3");
    rig.load_equal();
    rig.expect(VERSIONS, &["1,a,closed", "1,c,closed", "1,a,open", "2,b,closed", "3,d,closed"]);
    rig.expect(OVERLAPS, &["0"]);
}

#[test]
fn the_binlog_gives_versions_the_values_that_a_select_does() {
    let rig = crate::rig("mysql_log");
    rig.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a mediumint, b float, c double, d decimal(9,3), e time(3), f timestamp(2) NULL, g datetime, h date,
           i enum('x','y'), j set('x','y'), k json, l varchar(9) CHARSET latin1, m blob, n bit(3), o year, p char(5), q bigint unsigned)",
    );
    rig.configure("[loads.all.table.t]\nhistory = \"every-commit\"");
    rig.load();
    rig.sql(
        "INSERT INTO t VALUES (1, -5, 0.1, 1e-7, -1.5, '01:02:03.4', '2001-02-03 04:05:06.7', 0, '2001-02-03', 'y', 'x,y', '{\"b\": [1.5], \"a\": null}',
           'é', x'00', 5, 1999, 'p', 18446744073709551615); INSERT INTO t (id) VALUES (2); UPDATE t SET a = 1; UPDATE t SET a = 2",
    );
    rig.load_equal();
    rig.expect("SELECT count(*) FROM t_history", &["6"]);
    let open = "SELECT * EXCLUDE (_valid_from, _valid_to) FROM t_history WHERE _valid_to IS NULL";
    rig.expect(
        &format!("SELECT count(*) FROM ({open} INTERSECT SELECT * EXCLUDE (_inserted_at, _updated_at) FROM t)"),
        &["2"],
    );
}

on!(a_purge_ends_no_version: postgres_log, mysql_log);
fn a_purge_ends_no_version(rig: Rig) {
    let rig = shop::open(rig, "[loads.all.table.orders]\nhistory = \"every-commit\"", "");
    purge(&rig);
    rig.sql(&shop::order(1, 2999, "again"));
    rig.run(&["restore", "old", "--where", "id = 2"]).exits(0);
    rig.expect("SELECT count(*), count(_valid_to), count(_purged_at) FROM orders_history", &["7,0,3"]);
}

#[test]
fn a_history_takes_no_name_that_is_in_use() {
    let rig = with_t(crate::rig("sqlite_triggers"));
    rig.sql("CREATE TABLE t_history (id int PRIMARY KEY)");
    rig.configure("[loads.all.table.t]\nhistory = \"every-load\"");
    rig.oncommit("run --once").exits(1).says("that name is taken").says("rename_to");
}
