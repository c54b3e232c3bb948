//! Databases that are restored, cloned or moved stop the work until `adopt`.

use std::fs;

use oncommit_testkit::{Database, Engine, Rig, on};

use crate::{ROWS, with_t};

/// Takes a backup now, and gives what restores it.
pub fn back_up(database: &Database) -> Box<dyn Fn() + '_> {
    if matches!(database.engine, Engine::Sqlite | Engine::DuckDb) {
        database.connect().run(if database.engine == Engine::Sqlite {
            "PRAGMA wal_checkpoint(TRUNCATE)"
        } else {
            "CHECKPOINT"
        });
        let backup = fs::read(&database.path).unwrap();
        return Box::new(move || {
            fs::write(&database.path, &backup).unwrap();
            ["db-wal", "db-shm"]
                .iter()
                .for_each(|extension| drop(fs::remove_file(database.path.with_extension(extension))));
        });
    }
    if database.engine == Engine::ClickHouse {
        let tables = "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine <> 'View'";
        let tables = database.connect().lines(tables);
        let each = move |sql: &str| tables.iter().for_each(|table| database.connect().run(&sql.replace("ROWS", table)));
        each("CREATE TABLE ROWS_copy ENGINE = Memory AS SELECT * FROM ROWS FINAL");
        return Box::new(move || each("TRUNCATE ROWS; INSERT INTO ROWS SELECT * FROM ROWS_copy"));
    }
    let dump = database.dump(true);
    Box::new(move || database.script(dump.as_bytes()))
}

#[track_caller]
fn assert_stopped(rig: &Rig) {
    let before = rig.query(ROWS);
    rig.oncommit("run --once").exits(1).says("oncommit adopt");
    rig.oncommit("status").exits(1).says("stuck");
    rig.oncommit("verify --repair").exits(1).says("oncommit adopt");
    assert_eq!(rig.query(ROWS), before);
}

on!(hazard_7_a_restored_source_stops_until_adopted: exact_captures);
fn hazard_7_a_restored_source_stops_until_adopted(rig: Rig) {
    let rig = with_t(rig);
    let restore = back_up(&rig.source);
    rig.sql("INSERT INTO t VALUES (3, 'undone')");
    rig.load();
    restore();
    rig.sql("INSERT INTO t VALUES (4, 'new life'), (5, 'x')");
    assert_stopped(&rig);
    rig.oncommit("adopt shop --as restored").exits(0);
    rig.load_equal();
    rig.sql("DELETE FROM t WHERE id = 1");
    rig.load_equal().never_says("copied");
}

on!(a_restored_warehouse_stops_until_adopted: exact_captures, other_targets);
fn a_restored_warehouse_stops_until_adopted(rig: Rig) {
    let rig = with_t(rig);
    let restore = back_up(&rig.warehouse);
    rig.sql("INSERT INTO t VALUES (3, 'forgotten')");
    rig.load();
    restore();
    assert_stopped(&rig);
    rig.oncommit("adopt reports --as restored").exits(0);
    rig.load_equal();
}

on!(a_cloned_source_stops_until_adopted: every_capture);
fn a_cloned_source_stops_until_adopted(rig: Rig) {
    let mut rig = with_t(rig);
    let (dump, name) = (rig.source.dump(true), rig.source.name.clone());
    let clone = Database::new(rig.source.engine, rig.folder());
    let original = std::mem::replace(&mut rig.source, clone);
    rig.source.script(dump.replace(&name, &rig.source.name).as_bytes());
    rig.configure("");
    rig.sql("DELETE FROM t WHERE id = 1");
    assert_stopped(&rig);
    rig.oncommit("adopt shop --as copy").exits(0);
    rig.load_equal();
    assert_eq!(original.connect().lines(ROWS), ["1|a", "2|b"]);
}

on!(a_moved_file_goes_on_where_it_was: sqlite_triggers);
fn a_moved_file_goes_on_where_it_was(rig: Rig) {
    let mut rig = with_t(rig);
    rig.sql("INSERT INTO t VALUES (3, 'c')");
    let moved = rig.folder().join("moved.db");
    fs::rename(std::mem::replace(&mut rig.source.path, moved.clone()), moved).unwrap();
    rig.configure("");
    assert_stopped(&rig);
    rig.oncommit("adopt shop --as moved").exits(0).says("goes on where it was");
    rig.load_equal().says("loaded 1 change");
}

on!(a_change_of_capture_leaves_no_gap: postgres_triggers, mysql_triggers);
fn a_change_of_capture_leaves_no_gap(rig: Rig) {
    let mut rig = with_t(rig);
    for (id, capture) in (3..).zip(["log", "poll", "log", "triggers", "poll", "triggers"]) {
        rig.sql(&format!("INSERT INTO t VALUES ({id}, '{capture}')"));
        rig.capture = capture.into();
        rig.configure("");
        rig.load_equal();
        rig.oncommit("plan").exits(0).says("Nothing to install");
    }
}

on!(a_newer_format_is_refused: postgres_triggers, mysql_log);
fn a_newer_format_is_refused(rig: Rig) {
    let rig = with_t(rig);
    rig.warehouse.connect().run("UPDATE oncommit.loads SET format = format + 1");
    rig.oncommit("run --once").exits(1).says("upgrade oncommit");
    rig.warehouse.connect().run("UPDATE oncommit.loads SET format = format - 1");
    rig.sql(&format!("UPDATE {}oncommit_all_token SET format = format + 1", rig.pick("oncommit.", "_", "")));
    rig.oncommit("run --once").exits(1).says("upgrade oncommit");
}
