//! A table's options, and what an edit of them does to old rows.

use oncommit_testkit::{Rig, on};

use crate::archive::file_holds;
use crate::shop::{self, purge};
use crate::{ROWS, with_t};

/// HMAC-SHA256 of `a` under the key `k`.
const HASH_OF_A: &str = "78da91511e675587f5b9df78bedebaf5560da2abb88162ee875dcdf744951d9e";

on!(rows_move_in_and_out_of_where: every_capture, other_targets);
fn rows_move_in_and_out_of_where(rig: Rig) {
    let rig = with_t(rig);
    rig.configure("[loads.all.table.t]\nwhere = \"v <> 'b'\"");
    rig.oncommit("plan").exits(0).says("its `where` changed");
    rig.load();
    rig.expect(ROWS, &["1,a"]);
    rig.sql("UPDATE t SET v = 'b' WHERE id = 1; UPDATE t SET v = 'c' WHERE id = 2; INSERT INTO t VALUES (3, NULL), (4, 'd')");
    rig.load().never_says("copied");
    rig.expect(ROWS, &["2,c", "4,d"]);
    rig.oncommit("verify").exits(0);
    rig.configure("");
    rig.load_equal();
}

on!(hashed_and_excluded_values_feed_expressions_and_never_land: exact_captures, postgres_poll, other_targets);
fn hashed_and_excluded_values_feed_expressions_and_never_land(rig: Rig) {
    rig.sql("CREATE TABLE t (mail varchar(50) PRIMARY KEY, pin varchar(50), n int); INSERT INTO t VALUES ('a', 'hush', 1), ('someone', 'hush', 2)");
    rig.configure(
        "hash_key = \"k\"\n[loads.all.table.t]\nhash = [\"mail\"]\nexclude = [\"pin\"]\nrename = { n = \"m\" }\nrename_to = \"u\"\n\
         add = { size = \"length(mail) + length(pin)\", twice = \"n * 2\" }",
    );
    rig.load();
    rig.expect("SELECT mail, size, twice FROM u WHERE m = 1", &[&format!("{HASH_OF_A},5,2")]);
    rig.sql("UPDATE t SET n = 5, pin = 'hushed' WHERE mail = 'someone'; DELETE FROM t WHERE mail = 'a'");
    rig.oncommit("verify").exits(i32::from(rig.capture == "poll"));
    rig.load();
    rig.expect("SELECT length(mail), m, size, twice FROM u", &["64,5,13,10"]);
    assert!(!file_holds(&rig, "hush") && !file_holds(&rig, "someone"));
    rig.warehouse.connect().run("UPDATE u SET twice = 0");
    rig.oncommit("verify").exits(1).says("changed");
}

on!(an_edit_reaches_purged_marked_and_past_rows: postgres_log, sqlite_triggers, mysql_triggers_into_mysql, sqlite_triggers_into_postgres, sqlite_triggers_into_clickhouse);
fn an_edit_reaches_purged_marked_and_past_rows(rig: Rig) {
    let options = |more: &str| {
        format!("deletes = \"mark\"\nhash_key = \"k\"\n[loads.all.table.orders]\nhistory = \"every-load\"\n{more}")
    };
    let rig = shop::open(rig, &options(""), "");
    rig.sql("UPDATE orders SET note = 'a' WHERE id IN (1, 5); UPDATE orders SET note = 'quite_private' WHERE id = 2");
    purge(&rig);
    rig.sql("DELETE FROM parts WHERE item_id = 5; DELETE FROM items WHERE id = 5; DELETE FROM orders WHERE id = 5");
    rig.load();
    let edit = |more: &str| {
        shop::configure(&rig, &options(more), "");
        rig.load();
        rig.oncommit("verify").exits(0);
    };
    edit("hash = [\"note\"]\nadd = { size = \"length(note)\" }\nwhere = \"id <> 3\"");
    rig.expect("SELECT id, size FROM orders ORDER BY id", &["1,1", "2,13", "4,2", "5,1", "6,2"]);
    rig.expect(&format!("SELECT id FROM orders WHERE note = '{HASH_OF_A}' ORDER BY id"), &["1", "5"]);
    rig.expect("SELECT count(*), min(length(note)), sum(size) FROM orders_history", &["8,64,25"]);
    assert!(!file_holds(&rig, "quite_private"));
    edit("rename = { note = \"remark\" }");
    rig.expect("SELECT id, remark FROM orders ORDER BY id", &["1,a", "2,quite_private", "3,n3", "4,n4", "5,", "6,n6"]);
    edit("exclude = [\"note\"]");
    assert!(!file_holds(&rig, "quite_private"));
    assert!(rig.query("SELECT remark FROM orders_history")[0].contains("error"));
}

on!(deletes_are_marked: every_capture, other_targets);
fn deletes_are_marked(rig: Rig) {
    rig.sql("CREATE TABLE loose (v int); INSERT INTO loose VALUES (1), (1), (1), (2)");
    let rig = with_t(rig);
    rig.configure("deletes = \"mark\"\n[loads.all.table.t]\nwhere = \"v <> 'out'\"");
    rig.sql("INSERT INTO t VALUES (3, 'c'), (4, 'd'), (5, 'e')");
    rig.load();
    let marked = "SELECT id, v, CASE WHEN _deleted_at IS NULL THEN 0 ELSE 1 END FROM t ORDER BY id";
    rig.sql("DELETE FROM t WHERE id < 3; UPDATE t SET v = 'out' WHERE id = 3; DELETE FROM loose; INSERT INTO loose VALUES (1)");
    rig.load();
    rig.expect(marked, &["1,a,1", "2,b,1", "4,d,0", "5,e,0"]);
    rig.expect("SELECT count(*), count(_deleted_at) FROM loose", &["4,3"]);
    rig.sql("INSERT INTO t VALUES (1, 'a')");
    rig.load();
    rig.oncommit("uninstall").exits(0);
    rig.sql("DELETE FROM t WHERE id = 4; UPDATE t SET v = 'out' WHERE id = 5");
    rig.load();
    rig.expect(marked, &["1,a,0", "2,b,1", "4,d,1"]);
    rig.oncommit("verify").exits(0);
    rig.configure("");
    rig.load_equal();
}

on!(a_stated_key_is_used_and_checked: exact_captures);
fn a_stated_key_is_used_and_checked(rig: Rig) {
    rig.sql("CREATE TABLE t (id int, v varchar(9)); INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    rig.configure("[loads.all.table.t]\nkey = [\"id\"]\nhistory = \"every-load\"");
    rig.load();
    rig.sql("UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2");
    rig.load_equal().says("changes");
    rig.sql("INSERT INTO t VALUES (1, 'twin')");
    rig.oncommit("run --once").exits(1).says("the same in two");
    rig.sql("UPDATE t SET id = 3 WHERE v = 'twin'");
    rig.load_equal();
}

#[test]
fn a_wrong_option_is_a_mistake_in_the_config() {
    let rig = with_t(crate::rig("sqlite_triggers"));
    for (option, words) in [
        ("where = \"nope > 1\"", "nope"),
        ("where = \"id < epoch(now())\"", "it uses now"),
        ("add = { n = \"sum(id)\" }", "add.n"),
        ("hash = [\"v\"]", "no `hash_key`"),
        ("key = [\"v\"]", "has its own"),
        ("history = \"every-commit\"", "capture = \"log\""),
        ("history = \"always\"", "every-load"),
    ] {
        rig.configure(&format!("[loads.all.table.t]\n{option}"));
        rig.oncommit("run --once").exits(2).says(words);
    }
    rig.configure("hash_key = \"k\"\n[loads.all.table.t]\nhash = [\"vv\"]");
    rig.oncommit("run --once").exits(2).says("did you mean v?");
    rig.expect(ROWS, &["1,a", "2,b"]);
}
