//! Capture by SELECT alone.

use oncommit_testkit::{Engine, Rig, on};

use crate::ROWS;

on!(polling_needs_only_select_and_finds_what_its_columns_miss: polls);
fn polling_needs_only_select_and_finds_what_its_columns_miss(rig: Rig) {
    let moment = rig.pick("timestamptz", "datetime", "datetime");
    rig.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v text, created {moment}, modified {moment}); CREATE TABLE deleted (row_id int, at {moment});
         INSERT INTO t VALUES (1, 'a', '2026-01-01 00:00:00', NULL), (2, 'b', '2026-01-01 00:00:00', NULL)"
    ));
    let (schema, mut url) = (rig.source.dump(false), rig.source.url());
    if rig.source.engine != Engine::Sqlite {
        let reader = format!("{}_reader", rig.source.name);
        let everything = rig.pick("ALL TABLES IN SCHEMA public", "*", "");
        rig.source.admin().run(&format!("CREATE USER {reader}; GRANT SELECT ON {everything} TO {reader}"));
        url = rig.source.url_of(&reader, rig.source.server().port);
        rig.oncommit(&format!("init {url} --force")).exits(0).says("capture = \"poll\"");
        assert!(rig.config().contains("updated_at = [\"created\", \"modified\"]"));
    }
    let options = "updated_at = [\"modified\", \"created\"]\ndelete_log = \"SELECT row_id, at FROM deleted\"";
    rig.configure_from(&url, &format!("tables = [\"t\"]\n[loads.all.table.t]\n{options}"));
    rig.oncommit("check").exits(0);
    let running = rig.follow();
    rig.sql(
        "INSERT INTO t VALUES (3, 'c', CURRENT_TIMESTAMP, NULL); UPDATE t SET v = 'stamped', modified = CURRENT_TIMESTAMP WHERE id = 1;
         DELETE FROM t WHERE id = 2; INSERT INTO deleted VALUES (2, CURRENT_TIMESTAMP)",
    );
    rig.expect_soon(ROWS, &["1,stamped", "3,c"]);
    rig.sql("INSERT INTO t VALUES (4, 'backdated', '2020-01-01 00:00:00', NULL); DELETE FROM t WHERE id = 3");
    rig.expect_soon(ROWS, &["1,stamped", "4,backdated"]);
    running.stop().exits(0).never_says("WARN");
    let without_grants = |dump: &str| dump.lines().filter(|line| line.starts_with("CREATE")).collect::<String>();
    assert_eq!(without_grants(&rig.source.dump(false)), without_grants(&schema));
}

on!(a_stamped_change_arrives_between_comparisons: polls);
fn a_stamped_change_arrives_between_comparisons(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, v text, version int); CREATE TABLE deleted (row_id int, at int)");
    rig.sql("INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)");
    rig.configure("tables = [\"t\"]\n[loads.all.table.t]\nupdated_at = [\"version\"]\ndelete_log = \"SELECT row_id, at FROM deleted\"");
    let _running = rig.follow();
    // A comparison would also find the unstamped change, so seeing one without the other shows the poll at work.
    let mut round = 2;
    oncommit_testkit::eventually(true, || {
        round += 1;
        rig.sql(&format!(
            "BEGIN; UPDATE t SET v = 'unstamped {round}' WHERE id = 1; DELETE FROM t WHERE id = {};
             INSERT INTO deleted VALUES ({}, {round}); INSERT INTO t VALUES ({round}, 'new', {round}); COMMIT",
            round - 1,
            round - 1
        ));
        rig.expect_soon("SELECT id FROM t WHERE id > 1", &[&round.to_string()]);
        rig.query("SELECT v FROM t WHERE id = 1") != [format!("unstamped {round}")]
    });
}

on!(a_wrong_delete_log_is_reported: polls);
fn a_wrong_delete_log_is_reported(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY)");
    rig.configure("[loads.all.table.t]\ndelete_log = \"SELECT id, at FROM nowhere\"");
    rig.oncommit("check").exits(1).says("cannot poll t").says("nowhere");
}
