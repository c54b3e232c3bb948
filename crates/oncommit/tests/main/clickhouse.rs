//! What is particular to ClickHouse. The warehouse suite also runs on it.

use oncommit_testkit::{Rig, on};

use crate::shop::{self, PURGE};
use crate::{ROWS, rig, with_t};

const OURS: &str = "SELECT count(*) FROM system.tables WHERE startsWith(database, currentDatabase() || '_oncommit')";

on!(hazard_56_a_delete_finds_a_row_whatever_else_changed: clickhouse);
fn hazard_56_a_delete_finds_a_row_whatever_else_changed(rig: Rig) {
    rig.sql("CREATE TABLE t (tenant int, id int PRIMARY KEY); INSERT INTO t VALUES (1, 1), (1, 2)");
    rig.load();
    rig.sql("UPDATE t SET tenant = 2");
    rig.load();
    rig.expect("SELECT tenant, id FROM t ORDER BY id", &["2,1", "2,2"]);
    rig.sql("UPDATE t SET tenant = 3 WHERE id = 1; DELETE FROM t WHERE id = 1");
    rig.load();
    rig.expect("SELECT tenant, id FROM t", &["2,2"]);
}

on!(a_commit_that_is_cut_off_is_finished_once: clickhouse);
fn a_commit_that_is_cut_off_is_finished_once(rig: Rig) {
    rig.sql("CREATE TABLE keyless (v int)");
    let rig = with_t(rig);
    for (point, count) in [("Applied", "1"), ("Intended", "2"), ("Committed", "3")] {
        rig.sql(&format!("INSERT INTO keyless VALUES (1); UPDATE t SET v = '{point}'"));
        drop(rig.freeze_at(point));
        rig.load_equal();
        rig.expect("SELECT count(*) FROM keyless", &[count]);
    }
    rig.expect(OURS, &["0"]);
    let tables = "SELECT countIf(engine = 'View') - countIf(engine <> 'View') FROM system.tables WHERE database = currentDatabase()";
    rig.sql("ALTER TABLE t ADD w int");
    rig.load_equal();
    rig.expect(tables, &["0"]);
}

#[test]
fn query_shows_bytes_that_are_no_text() {
    let rig = rig("sqlite_triggers_into_clickhouse");
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, b blob); INSERT INTO t VALUES (1, x'61ff')");
    rig.load();
    rig.expect("SELECT b FROM t", &[r"a\xff"]);
}

#[test]
fn a_purge_needs_another_warehouse_too() {
    let rig = shop::open(rig("sqlite_triggers_into_clickhouse"), "", "");
    rig.configure(PURGE);
    rig.oncommit("uninstall other --force").exits(0);
    rig.load();
    rig.oncommit("purge old --execute").exits(1).says("only reports holds it").says("DuckDB, PostgreSQL or MySQL");
    assert_eq!(shop::in_source(&rig).len(), 6);
}

#[test]
fn rollups_are_views_that_equal_duckdbs_tables() {
    let rigs = ["postgres_triggers", "postgres_triggers_into_clickhouse"].map(rig);
    let figures = rigs.each_ref().map(|rig| {
        rig.sql(
            "CREATE TABLE kinds (id int PRIMARY KEY, name text); INSERT INTO kinds VALUES (1, 'tea');
             CREATE TABLE sale (id int PRIMARY KEY, at timestamptz, kind int, amount int);
             INSERT INTO sale SELECT n, timestamptz '1968-01-01 23:30+00' + n * interval '119 hours', n % 2, n FROM generate_series(1, 300) n",
        );
        rig.configure(
            "[rollups.sales]\ndatabase = 'reports'\nfrom = 'sale s LEFT JOIN kinds k ON k.id = s.kind'\ntime = 's.at'\nby = { name = 'k.name' }\n\
             measures = { amount = 'sum(s.amount)', kinds = 'count(DISTINCT s.kind)' }\n\
             timezone = 'Europe/Berlin'\nweek_starts = 'sunday'\nyear_starts = 'may'",
        );
        rig.oncommit("check").exits(0);
        rig.load();
        rig.sql("DELETE FROM sale WHERE id = 7; ALTER TABLE sale ALTER amount TYPE bigint; UPDATE sale SET amount = 5000000000 WHERE id = 8");
        rig.load();
        rig.oncommit("verify").exits(0);
        let forecast = rig.oncommit("forecast sales --measure amount --per month --ahead 2 --format csv").exits(0).stdout;
        let rows = |grain| rig.query(&format!("SELECT * FROM sales_{grain} ORDER BY 1, 2 NULLS LAST"));
        (["day", "week", "month", "quarter", "year"].map(rows), forecast)
    });
    assert_eq!(figures[0].0[0].len(), 299);
    assert_eq!(figures[0], figures[1]);
}

#[test]
fn a_wrong_url_is_explained() {
    let rig = with_t(rig("sqlite_triggers_into_clickhouse"));
    let (config, url) = (rig.config(), rig.warehouse.url());
    for (wrong, code, words) in [
        ("clickhouse://me:hunter2@127.0.0.1:9000/x".into(), 2, "the HTTP port"),
        (format!("{url}_absent"), 1, "mend the database's name"),
        (format!("{url}?secure=true&password=hunter2"), 1, "cannot connect"),
    ] {
        rig.write_config(config.replace(&url, &wrong));
        rig.oncommit("run --once").exits(code).says(words).never_says("hunter2");
    }
    rig.write_config(config);
    rig.expect(ROWS, &["1,a", "2,b"]);
}
