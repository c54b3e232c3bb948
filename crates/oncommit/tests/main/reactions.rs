//! Which changes queue a message, and what the message holds.

use oncommit_testkit::{Engine, Receiver, Rig, on};

pub const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, v varchar(200))";

/// The reaction `r` on `t`, with a webhook.
pub fn section(url: &str, more: &str) -> String {
    format!("[reactions.r]\ndatabase = \"shop\"\ntable = \"t\"\nwebhook = {{ url = \"{url}\" }}\n{more}\n")
}

/// Makes `t`, and installs `r` on it.
pub fn hooked(rig: &Rig, receiver: Receiver, more: &str) -> Receiver {
    rig.sql(TABLE);
    rig.configure_alone(&section(&receiver.url(), more));
    rig.load();
    receiver
}

pub fn queue(rig: &Rig, name: &str) -> String {
    format!("{}oncommit_{name}_queue", rig.pick("oncommit.", "_", "_"))
}

pub fn sorted(mut all: Vec<String>) -> Vec<String> {
    all.sort();
    all
}

on!(what_commits_arrives_once_and_what_rolls_back_never: triggers);
fn what_commits_arrives_once_and_what_rolls_back_never(rig: Rig) {
    let receiver = hooked(&rig, Receiver::start(), "");
    rig.sql("BEGIN; INSERT INTO t VALUES (9, 9, 'undone'); ROLLBACK");
    rig.sql("INSERT INTO t VALUES (1, 1, 'a'); UPDATE t SET n = 2; UPDATE t SET id = 5; DELETE FROM t");
    rig.oncommit("status --format csv").exits(0).says("r,idle,1,4,");
    rig.load().says("delivered 4 messages");
    rig.sql("INSERT INTO t VALUES (1, 3, 'again')");
    rig.load();
    rig.load().says("delivered 0");
    assert_eq!(receiver.each("/op").concat(), r#""insert""update""update""delete""insert""#);
    assert_eq!(receiver.each("/row/n"), ["1", "2", "2", "2", "3"]);
    assert_eq!(receiver.each("/old/id"), ["null", "1", "1", "5", "null"]);
    assert!(receiver.each("/seq").is_sorted_by(|a, b| a < b));
    let message = receiver.requests()[0].json();
    assert_eq!([&message["reaction"], &message["table"]], ["r", "t"]);
    assert!(message["at"].as_str().unwrap().ends_with('Z') && message["origin"].is_null());
}

on!(becomes_fires_once_until_it_is_armed_again: triggers);
fn becomes_fires_once_until_it_is_armed_again(rig: Rig) {
    let receiver = Receiver::start();
    rig.sql(&format!("{TABLE}; INSERT INTO t VALUES (1, 3, 'already'), (2, NULL, 'null')"));
    rig.configure_alone(&section(&receiver.url(), "becomes = \"n < 10 -- low\""));
    rig.load();
    for n in [2, 50, 9, 8, 20, 7] {
        rig.sql(&format!("UPDATE t SET n = {n} WHERE id = 1"));
    }
    rig.sql("UPDATE t SET n = 4 WHERE id = 2; INSERT INTO t VALUES (3, 5, ''), (4, 99, ''); DELETE FROM t");
    rig.load();
    assert_eq!(sorted(receiver.each("/row/n")), ["4", "5", "7", "9"]);
}

on!(when_sees_both_rows_and_an_edit_of_it_takes_effect: triggers);
fn when_sees_both_rows_and_an_edit_of_it_takes_effect(rig: Rig) {
    let receiver =
        hooked(&rig, Receiver::start(), "when = \"NEW.n > coalesce(old.n, 5) OR v = 'new.x' OR old.v = 'last'\"");
    rig.sql("INSERT INTO t VALUES (1, 1, ''), (2, 6, ''), (3, 2, 'new.x'), (4, 3, 'last')");
    rig.sql("UPDATE t SET n = 4 WHERE id < 3; DELETE FROM t WHERE id IN (1, 4)");
    rig.load();
    assert_eq!(sorted(receiver.each("/row/n")), ["2", "3", "4", "6"]);
    rig.configure_alone(&section(&receiver.url(), "on = [\"delete\"]\nwhen = \"t.id = 2\""));
    rig.oncommit("plan").exits(0).says("its trigger");
    rig.load();
    rig.oncommit("plan").says("Nothing to install");
    rig.sql("INSERT INTO t VALUES (7, 70, ''); DELETE FROM t");
    rig.load().says("delivered 1 message");
    rig.oncommit("status").exits(0);
}

on!(hazard_3_a_nested_trigger_does_not_reverse_the_order: postgres_triggers, sqlite_triggers);
fn hazard_3_a_nested_trigger_does_not_reverse_the_order(rig: Rig) {
    let receiver = hooked(&rig, Receiver::start(), "");
    rig.sql(rig.pick(
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET n = 2 WHERE id = NEW.id; RETURN NULL; END';
         CREATE TRIGGER \"A_app\" AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
        "",
        "CREATE TRIGGER a_app AFTER INSERT ON t BEGIN UPDATE t SET n = 2 WHERE id = NEW.id; END",
    ));
    rig.load();
    rig.sql("INSERT INTO t VALUES (1, 1, '')");
    rig.load();
    assert_eq!(receiver.each("/row/n"), ["1", "2"]);
}

on!(hazard_26_a_role_with_no_right_to_the_queue_can_write: postgres_triggers, mysql_triggers);
fn hazard_26_a_role_with_no_right_to_the_queue_can_write(rig: Rig) {
    let (receiver, name) = (hooked(&rig, Receiver::start(), "when = \"n > 0\""), &rig.source.name);
    rig.source.admin().run(&format!("CREATE USER {name}_app; GRANT INSERT ON t TO {name}_app"));
    rig.source.server().connect(&format!("{name}_app"), name).unwrap().run("INSERT INTO t VALUES (1, 1, '')");
    rig.load();
    assert_eq!(receiver.count(), 1);
}

on!(hazard_27_a_dropped_column_or_queue_fails_no_write: postgres_triggers, mysql_triggers);
fn hazard_27_a_dropped_column_or_queue_fails_no_write(rig: Rig) {
    let receiver = hooked(&rig, Receiver::start(), "when = \"n > 0\"");
    let mut application = rig.connect();
    application.run("INSERT INTO t VALUES (0, 0, ''); ALTER TABLE t DROP COLUMN v; INSERT INTO t VALUES (1, 1)");
    rig.load();
    assert_eq!(receiver.each("/row"), [r#"{"id":1,"n":1}"#]);
    application.run("ALTER TABLE t DROP COLUMN n; INSERT INTO t VALUES (2)");
    rig.oncommit("status --format csv").exits(2).says("1 dead: its condition failed");
    application.run(&format!("DROP TABLE {}; INSERT INTO t VALUES (3)", queue(&rig, "r")));
}

on!(a_condition_that_raises_fails_no_write_and_shows: triggers);
fn a_condition_that_raises_fails_no_write_and_shows(rig: Rig) {
    let raises = rig.pick("10 / n > 0", "(SELECT x.id FROM t x WHERE x.n >= new.n) > 0", "json_valid(json(v))");
    let receiver = hooked(&rig, Receiver::start(), &format!("when = \"{raises}\""));
    rig.sql("INSERT INTO t VALUES (1, 1, '1'); INSERT INTO t VALUES (2, 0, '{')");
    rig.load();
    rig.oncommit("status --format csv").exits(1).says("stuck").says("1 dead: its condition failed");
    rig.oncommit("deliveries retry r").exits(0).says("1 message");
    rig.load();
    assert_eq!(receiver.each("/row/id"), ["1", "2"]);
}

on!(hazard_31_every_value_is_recorded_exactly: triggers);
fn hazard_31_every_value_is_recorded_exactly(rig: Rig) {
    let [columns, values, more] = rig.pick(
        [
            "bytea, at timestamptz, j json, big numeric",
            r#"'\xff00ff', '2027-01-05 12:00+02', '{"a": "\u0000"}', 'NaN'"#,
            r#""at":"2027-01-05T10:00:00+00:00","j":{"a": "\u0000"},"big":"NaN""#,
        ],
        [
            "blob, at timestamp(3) NULL, j varchar(9) CHARSET latin1, big bit(8)",
            "x'ff00ff', '2027-01-05 12:00', 'é', 255",
            r#""at":"2027-01-05T10:00:00+00:00","j":"é","big":255"#,
        ],
        [
            "blob, at real, j text, big int",
            "x'ff00ff', 9e999, 'a' || char(0) || 'b', 9223372036854775807",
            r#""at":"Infinity","j":"a\u0000b","big":9223372036854775807"#,
        ],
    );
    let (receiver, lookup) =
        (Receiver::start(), "lookup = { same = \"SELECT * FROM t WHERE id = :id AND b = :b AND v = :v\" }");
    rig.sql(&format!("CREATE TABLE t (id int PRIMARY KEY, f double precision, d decimal(30,2), v text, b {columns})"));
    rig.configure_alone(&section(&receiver.url(), lookup));
    rig.load();
    let (zone, decimal) = (
        rig.pick("SET TimeZone = 'Asia/Tokyo'; SET extra_float_digits = -5;", "SET time_zone = '+02:00';", ""),
        rig.pick("12345678901234567890.10", "12345678901234567890.10", "12.25"),
    );
    rig.sql(&format!("{zone} INSERT INTO t VALUES (1, 0.30000000000000004, {decimal}, 'it''s \"😀\"', {values})"));
    rig.load();
    let row = format!(r#"{{"id":1,"f":0.30000000000000004,"d":{decimal},"v":"it's \"😀\"","b":"\\xff00ff",{more}}}"#);
    let body = &receiver.requests()[0].body;
    assert!(body.contains(&format!(r#""row":{row},"old":null,"lookup":{{"same":[{row}]}}"#)), "{body}");
}

on!(large_rows_arrive_whole_and_a_new_column_is_picked_up: triggers);
fn large_rows_arrive_whole_and_a_new_column_is_picked_up(rig: Rig) {
    let (receiver, large) = (hooked(&rig, Receiver::start(), ""), "é".repeat(300_000));
    rig.sql(&format!("ALTER TABLE t ADD COLUMN large {}", rig.pick("text", "longtext", "text")));
    rig.load();
    rig.sql(&format!("INSERT INTO t VALUES (1, 1, '', '{large}')"));
    rig.load();
    assert!(receiver.each("/row/large") == [format!("\"{large}\"")]);
}

on!(a_muted_import_queues_nothing: triggers);
fn a_muted_import_queues_nothing(rig: Rig) {
    let receiver = hooked(&rig, Receiver::start(), "");
    let [mute, unmute] = rig.pick(
        ["SET oncommit.mute = on", "RESET oncommit.mute"],
        ["SET @oncommit_mute = 1", "SET @oncommit_mute = 0"],
        ["BEGIN; INSERT INTO _oncommit_mute DEFAULT VALUES", "DELETE FROM _oncommit_mute; COMMIT"],
    );
    rig.sql(&format!("{mute}; INSERT INTO t VALUES (1, 1, ''); {unmute}; INSERT INTO t VALUES (2, 2, '')"));
    rig.load();
    assert_eq!(receiver.each("/row/id"), ["2"]);
    if rig.source.engine == Engine::Sqlite {
        rig.sql("INSERT INTO _oncommit_mute DEFAULT VALUES");
        rig.load();
        rig.oncommit("status --format csv").exits(1).says("still muted");
    }
}

on!(the_application_can_feed_a_reaction: triggers);
fn the_application_can_feed_a_reaction(rig: Rig) {
    let receiver = Receiver::start();
    rig.configure_alone(&section(&receiver.url(), "").replace("table = \"t\"\n", ""));
    rig.load();
    let feed = |json: &str| format!("INSERT INTO {} (data) VALUES ('{json}')", queue(&rig, "r"));
    rig.sql(&format!("BEGIN; {}; ROLLBACK; {}; {}", feed("{}"), feed("[1"), feed(r#"{"code": 1.50}"#)));
    rig.load();
    assert!(receiver.count() == 1 && receiver.requests()[0].body.contains(r#""row":{"code":1.50}"#));
    rig.oncommit("deliveries list --format csv").says("dead").says("JSON");
}

on!(a_purge_and_a_restore_send_nothing: exact_captures);
fn a_purge_and_a_restore_send_nothing(rig: Rig) {
    let receiver = Receiver::start();
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, day date); INSERT INTO t VALUES (1, '2001-01-01'), (2, '2002-01-01')");
    let purge = "[purges.old]\ndatabase = \"shop\"\ntable = \"t\"\ncolumn = \"day\"\nolder_than = \"90d\"\n";
    rig.configure(&(purge.to_owned() + &section(&receiver.url(), "")));
    rig.load();
    rig.oncommit("purge old --execute --format csv").exits(0).says("t,2,purged");
    rig.oncommit("restore old --where id=1").exits(0);
    rig.sql("DELETE FROM t");
    rig.load();
    assert_eq!(receiver.each("/op"), ["\"delete\""]);
    rig.oncommit("status").exits(0).never_says("unknown");
    rig.oncommit("verify").exits(0);
}

on!(a_dropped_trigger_is_noticed_and_put_back: triggers);
fn a_dropped_trigger_is_noticed_and_put_back(rig: Rig) {
    let receiver = hooked(&rig, Receiver::start(), "");
    rig.sql(&format!("DROP TABLE t; {TABLE}; INSERT INTO t VALUES (1, 1, 'missed')"));
    rig.oncommit("status --format csv").exits(1).says("queued nothing");
    rig.load();
    rig.sql("INSERT INTO t VALUES (2, 2, '')");
    rig.load();
    assert_eq!(receiver.each("/row/id"), ["2"]);
    rig.oncommit("status --format csv").exits(1).says("queued nothing");
    rig.oncommit("deliveries discard --state dead").exits(0);
    rig.oncommit("status").exits(0);
}

#[test]
fn myisam_is_refused() {
    let rig = crate::rig("mysql_triggers");
    rig.sql(&format!("{TABLE} ENGINE = MyISAM"));
    rig.configure_alone(&section("http://127.0.0.1:9/", ""));
    rig.oncommit("run --once").exits(2).says("ENGINE = InnoDB");
}
