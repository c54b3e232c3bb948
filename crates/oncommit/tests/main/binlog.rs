//! The binlog of MySQL and of MariaDB.

use oncommit_testkit::{Rig, Server, eventually, on};

use crate::{ROWS, with_t};

on!(hazard_6_an_expired_or_reset_binlog_is_reported_and_mended: mysql_log);
fn hazard_6_an_expired_or_reset_binlog_is_reported_and_mended(rig: Rig) {
    let rig = with_t(rig.on_own_server(&[]));
    let mut admin = rig.source.admin();
    rig.sql("INSERT INTO t VALUES (3, 'rotated')");
    admin.run("FLUSH BINARY LOGS");
    rig.load_equal().says("loaded 1 change");

    rig.sql("INSERT INTO t VALUES (4, 'expired')");
    admin.run("FLUSH BINARY LOGS");
    let newest = admin.select("SHOW BINARY LOGS").pop().unwrap()[0].clone().unwrap();
    eventually(1, || admin.select(&format!("PURGE BINARY LOGS TO '{newest}'; SHOW BINARY LOGS")).len());
    rig.oncommit("status").says("binlog no longer holds");
    rig.load_equal().says("binlog no longer holds");

    // After a reset, enough writes bring our old GTIDs back.
    for (id, writes) in [(5, 0), (6, 60)] {
        rig.sql(&format!("INSERT INTO t VALUES ({id}, 'reset')"));
        admin.run(if Server::is_mariadb() { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" });
        (0..writes).for_each(|write| rig.sql(&format!("UPDATE t SET v = '{write}' WHERE id = 1")));
        rig.load_equal().says("binlog");
    }
}

on!(hazard_34_every_form_of_event_is_understood: mysql_log);
fn hazard_34_every_form_of_event_is_understood(rig: Rig) {
    let rig = rig.on_own_server(&[]);
    rig.sql(
        "CREATE TABLE t (v json, note text, id int PRIMARY KEY); CREATE TABLE audit (id int PRIMARY KEY);
         CREATE TRIGGER audited AFTER INSERT ON t FOR EACH ROW INSERT INTO audit VALUES (NEW.id)",
    );
    rig.load();
    let own = match Server::is_mariadb() {
        true => ["SET GLOBAL log_bin_compress = ON, log_bin_compress_min_len = 10", "SET binlog_row_image = NOBLOB"],
        false => ["SET binlog_transaction_compression = ON", "SET binlog_row_value_options = PARTIAL_JSON"],
    };
    for (id, setting) in
        (1..).zip(own.into_iter().chain(["SET binlog_row_image = MINIMAL", "SET binlog_format = STATEMENT"]))
    {
        rig.source.admin().run(&format!(
            "{setting}; INSERT INTO t VALUES (json_object('a', repeat('x', 500), 'b', 1), repeat('y', 500), {id}), (NULL, NULL, -{id});
             UPDATE t SET v = json_replace(v, '$.b', {id} + 1); UPDATE t SET id = id + 100 WHERE id = {id}; DELETE FROM t WHERE id = -{id}"
        ));
        let loaded = rig.load_equal();
        assert!(loaded.stderr.contains("changes") || setting.contains("STATEMENT"), "{setting}: {loaded:?}");
    }
}

on!(hazard_34_an_unknown_event_stops_the_feed: mysql_log);
fn hazard_34_an_unknown_event_stops_the_feed(rig: Rig) {
    let rig = with_t(rig.on_own_server(&["--binlog-checksum=NONE"]));
    rig.sql("INSERT INTO t VALUES (3, 'c')");
    let mut admin = rig.source.admin();
    let file = admin.select("SHOW BINARY LOGS").pop().unwrap()[0].clone().unwrap();
    let events = admin.select(&format!("SHOW BINLOG EVENTS IN '{file}'; FLUSH BINARY LOGS"));
    let write = events.iter().rfind(|event| event[2].as_ref().unwrap().starts_with("Write_rows")).unwrap();
    let path = rig.source.server().folder.join("data").join(file);
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[write[1].as_ref().unwrap().parse::<usize>().unwrap() + 4] = 99;
    std::fs::write(path, bytes).unwrap();
    for _ in 0..2 {
        rig.oncommit("run --once").exits(1).says("an event that we cannot read, of kind 99");
    }
    rig.expect(ROWS, &["1,a", "2,b"]);
}

on!(hazard_34_a_write_that_skips_the_binlog_is_found_by_verify: mysql_log);
fn hazard_34_a_write_that_skips_the_binlog_is_found_by_verify(rig: Rig) {
    let rig = with_t(rig);
    rig.source.admin().run("SET sql_log_bin = 0; DELETE FROM t WHERE id = 1");
    rig.oncommit("verify --repair").exits(0).says("extra, repaired");
    rig.assert_equal();
}

on!(hazard_35_an_xa_transaction_arrives_only_if_it_commits: mysql);
fn hazard_35_an_xa_transaction_arrives_only_if_it_commits(rig: Rig) {
    let rig = with_t(rig);
    let prepare = |id: u32| {
        let (mut client, name) = (rig.connect(), format!("'{}_{id}'", rig.source.name));
        client.run(&format!("XA START {name}; INSERT INTO t VALUES ({id}, 'xa'); XA END {name}; XA PREPARE {name}"));
        move |outcome: &str| client.run(&format!("XA {outcome} {name}"))
    };
    let (mut committed, mut rolled_back) = (prepare(3), prepare(4));
    rig.sql("INSERT INTO t VALUES (5, 'plain')");
    rig.load_equal();
    committed("COMMIT");
    rolled_back("ROLLBACK");
    rig.load_equal();

    let running = rig.follow();
    let mut later = prepare(6);
    rig.sql("DELETE FROM t WHERE id < 3");
    rig.expect_soon(ROWS, &["3,xa", "5,plain"]);
    later("COMMIT");
    rig.expect_soon(ROWS, &["3,xa", "5,plain", "6,xa"]);
    running.stop().exits(0);
}

#[test]
fn hazard_8_a_commit_that_is_logged_and_not_yet_visible_arrives_once_it_is() {
    let rig = crate::with_t(crate::rig("mysql_log").on_own_server(&[]));
    let (running, mut admin) = (rig.follow(), rig.source.admin());
    // The server logs the commit, and then waits for a replica that never answers.
    let prefix = if Server::is_mariadb() { "rpl_semi_sync_master" } else { "rpl_semi_sync_source" };
    admin.attempt("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'").ok();
    admin.run(&format!("SET GLOBAL {prefix}_wait_point = AFTER_SYNC, {prefix}_timeout = 2000, {prefix}_enabled = ON"));
    rig.sql("UPDATE t SET v = 'late' WHERE id = 1");
    rig.expect_soon(crate::ROWS, &["1,late", "2,b"]);
    running.stop().exits(0);
}
