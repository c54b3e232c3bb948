//! `restore`, `erase`, `export` and `backup`.

use std::fs;

use oncommit_testkit::{Database, Engine, Rig, on};

use crate::shop::{self, ORDERS, TOTALS, WHOLE, in_archive, in_source, order, purge};

on!(a_restored_row_is_unpurged_and_spared: every_capture, other_targets);
fn a_restored_row_is_unpurged_and_spared(rig: Rig) {
    let rig = shop::open(rig, "[loads.all.table.orders]\nhistory = \"every-load\"", "");
    purge(&rig);
    rig.sql(&order(3, 2999, "again"));
    rig.run(&["restore", "old", "--where", "id = 1"]).exits(0);
    rig.run(&["restore", "old", "--where", "id IN (2, 3) AND placed < '2002-01-01'", "--keep", "0s"])
        .exits(1)
        .says("used the key again");
    assert_eq!(in_source(&rig), ["1", "2", "3", "5", "6"]);
    rig.assert_equal();
    rig.expect(
        ORDERS,
        &["1,n1,live", "2,n2,live", "3,again,live", "3,n3,purged", "4,n4,purged", "5,n5,live", "6,n6,live"],
    );
    rig.expect("SELECT count(*), count(_valid_to), count(_purged_at) FROM orders_history", &["7,0,2"]);
    purge(&rig).says("orders,1,purged").says("orders,1,stayed,\"restored, and still spared\"");
    assert_eq!(in_archive(&rig, "SELECT item_id FROM '{}/parts/*.parquet' ORDER BY 1"), ["2", "3", "4"]);
    rig.expect(TOTALS, &["7,24.00,7"]);
    rig.oncommit("verify").exits(0);
}

on!(every_kind_of_value_comes_back_as_it_was: triggers, postgres_log_into_mysql);
fn every_kind_of_value_comes_back_as_it_was(rig: Rig) {
    let mut rig = rig;
    rig.sql(rig.pick(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id uuid, n int GENERATED ALWAYS AS IDENTITY, at date, a interval, b interval[], c bytea,
           d jsonb, e numeric, f money, g mood, h float8, i text[], j point, k int GENERATED ALWAYS AS (n * 2) STORED, l timestamptz, m int[], PRIMARY KEY (id, n));
         INSERT INTO t (id, at, a, b, c, d, e, f, g, h, i, j, l, m) VALUES
           (gen_random_uuid(), '2001-01-01', '-1 month 2 days -00:00:00.000003', '{1 day,NULL}', '\\x00ff', '{\"a\": 1.10}', 1e-40, 12.5, 'ok', '-0',
            '{\"a,\\\"b\",NULL}', '(1,2)', 'infinity', '{{1},{2}}'),
           (gen_random_uuid(), '2001-01-01', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
        "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, at date, a datetime NOT NULL, b bit(9), c blob, d float,
           e set('x','y'), f varchar(9) CHARSET latin1, g bigint unsigned, h time, i int AS (g % 2), j timestamp NULL, k year, l json, m date);
         INSERT INTO t (id, at, a, b, c, d, e, f, g, h, j, k, l, m) VALUES
           (0, '2001-01-01', 0, 257, x'00ff', 0.1, 'x,y', 'é''', 18446744073709551615, '-100:00:00', '2001-01-01 01:02:03', 1999, '{\"a\": 1}', '2001-00-00'),
           (1, '2001-01-01', '2001-01-01', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
        "CREATE TABLE t (id text PRIMARY KEY, at datetime, a, b blob, c decimal(8,2), d boolean, e AS (c * 2), f real);
         INSERT INTO t VALUES ('a''', '2001-01-01T10:00:00.5', 1, x'00ff', 1.1, 1, 0.1), ('b', '2001-01-01', '1', NULL, NULL, NULL, NULL)",
    ));
    let all =
        rig.pick("SELECT * FROM t ORDER BY n", "SELECT * FROM t ORDER BY id", "SELECT *, typeof(a) FROM t ORDER BY id");
    let before = rig.connect().lines(all);
    rig.configure("[purges.old]\ndatabase = \"shop\"\ntable = \"t\"\ncolumn = \"at\"\nolder_than = \"1y\"");
    rig.load();
    purge(&rig).says("t,2,purged");
    assert_eq!(in_archive(&rig, "SELECT count(*) FROM (FROM '{}/t/*.parquet')"), ["2"]);
    shop::lose_warehouse(&mut rig);
    rig.expect("SELECT count(_purged_at) FROM t", &["2"]);
    rig.oncommit("verify").exits(0);
    rig.oncommit("restore old --where true").exits(0);
    assert_eq!(rig.connect().lines(all), before);
    rig.expect("SELECT count(_purged_at), count(*) FROM t", &["0,2"]);
    rig.oncommit("verify").exits(0);
}

pub fn file_holds(rig: &Rig, text: &str) -> bool {
    let files = [rig.warehouse.path.clone(), rig.warehouse.path.with_added_extension("wal")];
    files.iter().flat_map(fs::read).any(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
}

on!(an_erase_reaches_marks_history_and_the_archive: postgres_log, sqlite_triggers, mysql_triggers_into_mysql, sqlite_poll_into_postgres, sqlite_triggers_into_clickhouse);
fn an_erase_reaches_marks_history_and_the_archive(rig: Rig) {
    let load =
        "deletes = \"mark\"\n[loads.all.table.orders]\nhistory = \"every-load\"\nadd = { loud = \"upper(note)\" }";
    let mut rig = shop::open(rig, load, "");
    rig.sql(
        "UPDATE orders SET note = 'private' WHERE id IN (1, 2, 5, 6); UPDATE orders SET note = 'doomed' WHERE id = 3",
    );
    rig.load();
    rig.sql("UPDATE orders SET note = 'moved' WHERE id IN (2, 6); DELETE FROM parts WHERE item_id = 5; DELETE FROM items WHERE id = 5; DELETE FROM orders WHERE id = 5");
    purge(&rig);
    let blank = ["erase", "orders", "--where", "note = 'private'", "--set", "note='x' || id", "--format", "csv"];
    rig.run(&blank).exits(0).says("the archive of old,2,would be blanked").says("orders in reports,3");
    rig.expect("SELECT count(*) FROM orders_history WHERE note = 'private'", &["4"]);
    rig.run(&[&blank[..], &["--execute"]].concat()).exits(0);
    rig.run(&["erase", "orders", "--where", "note = 'doomed' OR id = 6", "--execute"])
        .exits(0)
        .says("The source still has 1 row");
    let rows = "SELECT id, note, loud FROM orders ORDER BY id";
    rig.expect(rows, &["1,x1,X1", "2,x2,X2", "4,n4,N4", "5,x5,", "6,moved,MOVED"]);
    rig.expect("SELECT DISTINCT note FROM orders_history ORDER BY 1", &["moved", "n4", "x1", "x2", "x5"]);
    assert_eq!(in_archive(&rig, "SELECT note FROM '{}/orders/*.parquet' ORDER BY id"), ["x1", "x2", "n4"]);
    assert!(!["private", "PRIVATE", "doomed"].iter().any(|text| file_holds(&rig, text)));
    rig.oncommit("verify").exits(0);
    rig.run(&["erase", "orders", "--where", "nope = 1"]).exits(2).says("nope");
    rig.run(&["erase", "orders", "--where", "true", "--set", "nope=1"]).exits(2).says("no column called nope");
    shop::lose_warehouse(&mut rig);
    rig.expect(rows, &["1,x1,X1", "2,x2,X2", "4,n4,N4", "6,moved,MOVED"]);
}

#[test]
fn an_erase_finds_a_person_by_a_hashed_column_while_run_is_going() {
    let load = "hash_key = \"k\"\n[loads.all.table.orders]\nhash = [\"note\"]\nhistory = \"every-load\"";
    let rig = shop::open(crate::rig("postgres_triggers"), load, "");
    let running = rig.follow();
    rig.sql("UPDATE orders SET note = 'other' WHERE id = 5");
    purge(&rig);
    rig.run(&["erase", "orders", "--where", "note LIKE 'n%'", "--execute"])
        .exits(2)
        .says("does not hold the values of note");
    rig.run(&["erase", "orders", "--where", "note IN ('n1', 'n5')", "--execute"]).exits(0);
    rig.sql(&order(7, 2999, "n7"));
    rig.expect_soon("SELECT id FROM orders_history ORDER BY id", &["2", "3", "4", "5", "6", "7"]);
    running.stop().exits(0);
    rig.oncommit("verify").exits(0);
}

on!(an_export_holds_every_table: postgres_triggers, sqlite_triggers_into_postgres, sqlite_triggers_into_mysql, sqlite_triggers_into_clickhouse);
fn an_export_holds_every_table(rig: Rig) {
    let rig = shop::open(rig, "[loads.all.table.orders]\nhistory = \"every-load\"", "");
    purge(&rig);
    let running = rig.follow();
    rig.oncommit("export out --format csv --database reports").exits(0).says("out/orders_history.parquet,6");
    running.stop().exits(0);
    let totals = "SELECT sum(amount)::decimal(8,2), count(_purged_at) FROM '{}/../../out/items.parquet'";
    assert_eq!(in_archive(&rig, totals), ["21.00|4"]);
    if rig.warehouse.engine != Engine::DuckDb {
        rig.oncommit("backup b.duckdb --database reports").exits(1).says("the server's own backup");
    }
}

#[test]
fn a_backup_can_take_the_place_of_the_warehouse() {
    let rig = shop::open(crate::rig("postgres_log"), "", "");
    let backups = [(); 2].map(|()| Database::new(Engine::DuckDb, rig.folder()));
    let back_up = |backup: &Database| rig.run(&["backup", backup.path.to_str().unwrap()]);
    back_up(&backups[0]).exits(0);
    back_up(&backups[0]).exits(2).says("already there");
    let running = rig.follow();
    purge(&rig);
    back_up(&backups[1]).exits(0);
    running.stop().exits(0);
    assert_eq!(backups[1].connect().value("SELECT count(_purged_at) FROM orders"), "4");
    fs::rename(&backups[0].path, &rig.warehouse.path).unwrap();
    rig.oncommit("run --once").exits(1).says("adopt");
    rig.oncommit("adopt reports --as restored").exits(0);
    rig.load_equal();
    rig.expect(TOTALS, &WHOLE);
}
