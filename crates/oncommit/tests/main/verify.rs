//! `oncommit verify`.

use oncommit_testkit::{Rig, on, while_writing};

use crate::with_t;

on!(it_names_a_tampered_a_missing_and_an_extra_row_and_repairs_them: exact_captures, other_targets, postgres_poll);
fn it_names_a_tampered_a_missing_and_an_extra_row_and_repairs_them(rig: Rig) {
    rig.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v varchar(9)); INSERT INTO t SELECT n, 'v' FROM {}",
        rig.numbers(1000)
    ));
    rig.sql("CREATE TABLE keyless (v int); INSERT INTO keyless VALUES (1), (1)");
    rig.load();
    rig.oncommit("verify").exits(0);
    rig.warehouse.connect().run(
        "UPDATE t SET v = 'V' WHERE id = 7; DELETE FROM t WHERE id = 8; INSERT INTO t (id, v) VALUES (2000, 'v'), (9, 'v');
         INSERT INTO keyless (v) VALUES (1)",
    );
    let found = rig.oncommit("verify --format csv").exits(1).stdout;
    let expected = [
        "keyless,2,extra,v=1",
        "t,1000,changed,id=7",
        "t,1000,missing,id=8",
        "t,1000,extra,id=9",
        "t,1000,extra,id=2000",
    ];
    assert_eq!(found.lines().skip(1).collect::<Vec<_>>(), expected.map(|line| format!("all,{line}")));
    rig.oncommit("verify all --repair").exits(0).says("missing, repaired");
    rig.assert_equal();
    rig.oncommit("verify").exits(0);
}

on!(changes_that_wait_are_no_difference: exact_captures);
fn changes_that_wait_are_no_difference(rig: Rig) {
    let rig = with_t(rig);
    rig.sql("INSERT INTO t VALUES (3, 'c'); UPDATE t SET id = 4 WHERE id = 1");
    rig.oncommit("verify").exits(0).says("equal");
    rig.warehouse.connect().run("UPDATE t SET v = NULL WHERE id = 2");
    rig.oncommit("verify").exits(1).says("id=2").never_says("id=1");
}

on!(it_raises_no_false_alarm_under_writes_and_still_finds_a_true_one: exact_captures, other_targets);
fn it_raises_no_false_alarm_under_writes_and_still_finds_a_true_one(rig: Rig) {
    rig.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT n, 0 FROM {}",
        rig.numbers(5000)
    ));
    rig.load();
    rig.warehouse.connect().run("UPDATE t SET v = 1 WHERE id = 5000");
    let write = |dice: &mut fastrand::Rng| match (dice.u8(..3), dice.u32(1..4000)) {
        (0, id) => format!("BEGIN; DELETE FROM t WHERE id = {id}; INSERT INTO t VALUES ({id}, 9); COMMIT"),
        (1, id) => format!("DELETE FROM t WHERE id = {id}"),
        (_, id) => format!("UPDATE t SET v = v + 1 WHERE id = {id}"),
    };
    while_writing(&rig.source, write, || {
        let _running = rig.follow();
        for _ in 0..3 {
            let found = rig.oncommit("verify --format json").exits(1).json();
            assert!(found[0]["detail"] == "id=5000" && found[1].is_null(), "{found}");
        }
        rig.oncommit("verify --repair").exits(0);
        (0..3).for_each(|_| drop(rig.oncommit("verify").exits(0).says("equal")));
    });
}

on!(a_table_that_was_never_loaded_is_not_equal: sqlite_triggers);
fn a_table_that_was_never_loaded_is_not_equal(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    rig.oncommit("verify").exits(1).says("needs a copy");
    rig.oncommit("verify --repair").exits(0);
    rig.assert_equal();
}
