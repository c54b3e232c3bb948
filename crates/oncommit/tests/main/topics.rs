//! What services share, and how they join, delete, conflict and fail.

use oncommit_testkit::{Nats, Receiver, eventually};
use serde_json::json;

use crate::gaps::back_up;
use crate::services::{BOTH, Services, on_each_bus};

fn event(kind: &str, data: &str) -> String {
    format!(r#"{{"specversion": "1.0", "id": "1", "source": "/outsider", "type": "oncommit.{kind}", "data": {data}}}"#)
}

/// With the row `1|x|y` in each.
fn joined(services: Services, topic: &str) -> Services {
    services.configure_all(topic, [BOTH; 3]);
    services.configure_apart(topic);
    services.at(0, "INSERT INTO t VALUES (1, 'x', 'y', NULL)");
    services.load();
    assert_eq!(services.rows(), ["1|x|y"; 3]);
    services
}

on_each_bus!(hazard_49_a_change_is_one_message_and_then_silence);
fn hazard_49_a_change_is_one_message_and_then_silence(services: Services) {
    let (services, receiver) = (joined(services, ""), Receiver::start());
    let local = format!(
        "[loads.all]\nfrom = 'b'\nto = 'reports'\n[reactions.local]\ndatabase = 'b'\ntable = 't'\nwebhook = {{ url = '{}' }}",
        receiver.url()
    );
    services.write_config(services.config().replace("[bus]", "reports = 'duckdb:r.db'\n[bus]") + &local);
    services.load();
    let [before, _] = services.size();
    services.at(2, "UPDATE t SET x = 'new'; UPDATE t SET z = 'private'");
    services.load();
    services.load().never_says("published");
    assert_eq!((services.size()[0], services.rows()), (before + 1, ["1|new|y"; 3].map(String::from)));
    services.expect("SELECT x FROM t", &["new"]);
    assert_eq!(receiver.each("/origin"), ["\"b\""]);
    services.oncommit("verify").exits(0);
    services.oncommit("status").exits(0).never_says("unknown");
}

on_each_bus!(hazard_50_concurrent_edits_merge_or_conflict_and_a_person_can_reverse_it);
fn hazard_50_concurrent_edits_merge_or_conflict_and_a_person_can_reverse_it(services: Services) {
    let services = joined(services, "notify = 'data@example.com'");
    services.at(0, "UPDATE t SET x = 'first'");
    services.at(1, "UPDATE t SET x = 'second'");
    services.at(2, "UPDATE t SET y = 'merged'");
    services.run_alone("abcab");
    assert_eq!(services.rows(), ["1|first|merged"; 3]);
    let [conflict] = &services.conflicts()[..] else { panic!("{:?}", services.conflicts()) };
    let sides = ["winner", "winner_values", "loser", "loser_values"].map(|it| &conflict[it]);
    assert_eq!(json!(sides), json!(["a", {"x": "first"}, "b", {"x": "second"}]));
    assert!(matches!(&services.emails()[..], [email] if email.contains("x = second")), "{:?}", services.emails());
    let id = conflict["id"].as_str().unwrap();
    services.oncommit(&format!("conflicts show {id}")).exits(0).says("loser: b").says("second");
    services.oncommit(&format!("conflicts resolve {id} --keep loser --config c.toml")).exits(0);
    services.run_alone("abc");
    assert_eq!(services.rows(), ["1|second|merged"; 3]);
    assert_eq!(services.oncommit("conflicts list --config a.toml --format json").json(), json!([]));
    assert_eq!(services.emails().len(), 1);
}

#[test]
fn the_authority_wins_and_another_policy_is_refused() {
    let services = joined(Services::new(None), "on_conflict = { authority = 'b' }\ndetect = 'entity'");
    services.at(0, "UPDATE t SET x = 'first'");
    services.at(1, "UPDATE t SET y = 'boss'");
    services.run_alone("abca");
    assert_eq!(services.rows(), ["1|x|boss"; 3]);
    assert_eq!(services.conflicts()[0]["loser_values"]["x"], "first");
    services.configure_apart("");
    services.oncommit("run --once --config c.toml").exits(2).says("authority = \"b\"");
    services.oncommit("check --config c.toml").exits(2);
}

on_each_bus!(hazard_51_a_deleted_row_stays_deleted_and_a_new_one_survives);
fn hazard_51_a_deleted_row_stays_deleted_and_a_new_one_survives(services: Services) {
    let services = joined(services, "");
    let (update, delete) = (event("put", r#"{"seq": 4, "fields": {"x": "four"}}"#), event("delete", r#"{"seq": 5}"#));
    [&update, &delete, &update].iter().for_each(|body| services.publish("1", body));
    services.load();
    assert_eq!(services.rows(), [""; 3]);
    services.at(1, "INSERT INTO t VALUES (1, 'again', 'y', NULL)");
    services.load();
    services.publish("1", &delete);
    services.load();
    assert_eq!((services.rows(), services.conflicts()), (["1|again|y"; 3].map(String::from), Vec::new()));
}

on_each_bus!(hazard_52_what_cannot_be_taken_is_set_aside_and_the_rest_flows);
fn hazard_52_what_cannot_be_taken_is_set_aside_and_the_rest_flows(services: Services) {
    services.at(1, "CREATE TABLE parent (x varchar(20) PRIMARY KEY); INSERT INTO parent VALUES ('x'); ALTER TABLE t ADD FOREIGN KEY (x) REFERENCES parent (x)");
    let services = joined(services, "");
    services.at(
        2,
        "INSERT INTO t VALUES (2, 'x', printf('%.*c', 5000000, 'y'), NULL), (3, 'x', printf('%.*c', 30, 'y'), NULL)",
    );
    services.at(2, "INSERT INTO t VALUES (4, 'orphan', 'y', NULL), (5, 'x', 'ok', NULL)");
    services.publish("6", "not JSON");

    services.at(2, "INSERT INTO t VALUES (8, 'x' || char(0), 'y', NULL)");
    services.publish("seven", &event("put", r#"{"fields": {"x": "x"}}"#));
    services.oncommit("run --once").exits(1);
    assert_eq!(services.rows()[..2], ["1|x|y 4|orphan|y 5|x|ok", "1|x|y 5|x|ok"]);
    services.oncommit("status --format csv").exits(1).says("too long").says("the bus takes").says("malformed");
    services.at(1, "INSERT INTO parent VALUES ('orphan')");
    services.at(2, "UPDATE t SET y = 'y' WHERE id IN (2, 3); DELETE FROM t WHERE id = 8");
    services.publish("seven", &event("delete", "{}"));
    services
        .oncommit(&format!("conflicts resolve {} --keep winner", services.conflicts()[0]["id"].as_str().unwrap()))
        .exits(0);
    services.oncommit("run --once");
    assert_eq!(services.rows(), ["1|x|y 2|x|y 3|x|y 4|orphan|y 5|x|ok"; 3]);
    services.oncommit("status").exits(0);
}

on_each_bus!(hazard_53_a_lost_topic_is_reported_and_given_back);
fn hazard_53_a_lost_topic_is_reported_and_given_back(services: Services) {
    let services = joined(services, "");
    services.at(0, "UPDATE t SET x = 'unread'; INSERT INTO t VALUES (2, 'p', 'q', NULL)");
    services.run_alone("a");
    services.at(1, "UPDATE t SET y = 'unsent'");
    services.expire();
    services.oncommit("status --format csv").says("has lost the topic");
    services.oncommit("run --once --config b.toml").exits(0).says("has lost the topic");
    services.load();
    assert_eq!((services.rows(), services.conflicts()), (["1|unread|unsent 2|p|q"; 3].map(String::from), Vec::new()));
}

#[test]
fn a_bus_that_is_taken_back_to_a_backup_is_noticed() {
    let services = joined(Services::new(None), "");
    let bus = services.folder().join("bus.db");
    let backup = std::fs::read(&bus).unwrap();
    services.at(0, "UPDATE t SET x = 'forgotten'");
    services.run_alone("a");
    std::fs::write(&bus, backup).unwrap();
    services.at(1, "UPDATE t SET y = 'in its place'");
    services.run_alone("b");
    services.oncommit("run --once --config a.toml").exits(0).says("lost messages");
    services.load();
    assert_eq!(services.rows(), ["1|forgotten|in its place"; 3]);
}

#[test]
fn a_joiner_that_disagrees_stops_takes_or_gives() {
    let services = Services::new(None);
    services.at(0, "INSERT INTO t VALUES (1, 'x', 'y', NULL), (2, 'x', 'y', NULL)");
    services.at(1, "INSERT INTO t VALUES (1, 'b', 'y', NULL), (3, 'own', 'y', NULL)");
    services.at(2, "INSERT INTO t VALUES (2, 'x', 'c', NULL)");
    services.configure_apart("");
    services.run_alone("a");
    services.oncommit("run --once --config b.toml").exits(1).says("such as 1 (x)").says("on_join");
    assert_eq!(services.rows()[1], "1|b|y 3|own|y");
    services.configure_all("", [BOTH, &format!("{BOTH}\non_join = 'take'"), &format!("{BOTH}\non_join = 'give'")]);
    services.load();
    assert_eq!((services.rows(), services.conflicts()), (["1|x|y 2|x|c 3|own|y"; 3].map(String::from), Vec::new()));
}

#[test]
fn each_service_keeps_its_own_shape() {
    let services = Services::new(None);
    let owner = "publish = { x = \"upper(x)\", y = 'y' }\nsubscribe = { risk = 'z' }";
    let closer = "publish = { risk = 'z' }\nsubscribe = { x = 'x' }\ndefaults = { z = \"'unrated'\" }\non_delete = { set = { y = \"'closed'\" } }";
    services.configure_all("", [owner, closer, "subscribe = { x = 'x' }\naccept = \"y <> 'no'\""]);
    services.at(0, "INSERT INTO t VALUES (1, 'one', 'yes', NULL), (2, 'two', 'no', NULL)");
    services.load();
    let all = |service| services.read(service, "SELECT id, x, coalesce(y, '-'), coalesce(z, '-') FROM t ORDER BY id");
    assert_eq!(
        [0, 1, 2].map(all),
        ["1|one|yes|unrated 2|two|no|unrated", "1|ONE|-|unrated 2|TWO|-|unrated", "1|ONE|-|-"]
    );
    services.at(2, "UPDATE t SET x = 'mine'");
    services.load();
    assert_eq!((all(2), &services.conflicts()[0]["loser_values"]), ("1|ONE|-|-".into(), &json!({"x": "mine"})));
    services.at(0, "DELETE FROM t WHERE id = 1; UPDATE t SET y = 'yes'");
    services.load();
    services.at(1, "UPDATE t SET z = 'gone' WHERE id = 1");
    services.load();
    assert_eq!([0, 1, 2].map(all), ["2|two|yes|unrated", "1|ONE|closed|gone 2|TWO|-|unrated", "1|ONE|-|- 2|TWO|-|-"]);
    services.oncommit("verify").exits(0);
}

#[test]
fn values_and_composite_keys_cross_engines_exactly() {
    let services = Services::new(None);
    let types = [("timestamptz", "bytea", "jsonb"), ("datetime(6)", "blob", "json"), ("datetime", "blob", "text")];
    for (service, (moment, bytes, json)) in types.into_iter().enumerate() {
        services.at(service, &format!(
            "CREATE TABLE v (k1 varchar(20), k2 int, d decimal(12,3), f double precision, o boolean, m {moment}, a date, b {bytes}, j {json}, s text, PRIMARY KEY (k1, k2))"
        ));
    }
    let fields = "{ d = 'd', f = 'f', o = 'o', m = 'm', a = 'a', b = 'b', j = 'j', s = 's' }";
    let lines = format!("table = 'v'\nkey = ['k1', 'k2']\npublish = {fields}\nsubscribe = {fields}");
    services.configure_all("", [&lines; 3]);
    services.at(0, r#"INSERT INTO v VALUES ('é.*> ''', 1, -12.5, 0.1::float8 + 0.2, true, '2027-01-05 12:00:00.25+02', '2027-01-05', '\xff00', '{"a": [1, null]}', 'a\b "😀"')"#);
    services
        .at(1, "INSERT INTO v VALUES ('m', 2, 0.001, 1e300, 0, '2027-01-05 00:00:01', '1999-12-31', x'', '[]', '')");
    services.at(2, "INSERT INTO v (k1, k2, o, m) VALUES ('s', 3, 1, '2027-01-05T09:30')");
    services.load();
    services.load().never_says("published");
    services.oncommit("verify").exits(0);
    let first = "SELECT k1, d, f, o, m, hex(b), s FROM v WHERE k2 = 1";
    assert_eq!(
        services.read(1, first),
        r#"é.*> '|-12.500|0.30000000000000004|1|2027-01-05 10:00:00.250000|FF00|a\b "😀""#
    );
    assert_eq!(
        services.read(0, "SELECT d, f, o, m = '2027-01-05 00:00:01Z', j FROM v WHERE k2 = 2"),
        "0.001|1e+300|f|t|[]"
    );
    assert_eq!(services.read(0, "SELECT o, m = '2027-01-05 09:30Z' FROM v WHERE k2 = 3"), "t|t");
    services.at(2, "UPDATE v SET d = 1.23456, s = 'new', o = 0, j = '{}', b = x'01' WHERE k2 = 1; UPDATE v SET s = 'fine', f = 2.5 WHERE k2 = 2");
    services.oncommit("run --once").exits(1).says("cannot keep d exactly");
    assert_eq!(services.read(0, "SELECT d, s FROM v WHERE k2 < 3 ORDER BY k2"), r#"-12.500|a\b "😀" 0.001|fine"#);
    services.at(2, "UPDATE v SET d = 1.2 WHERE k2 = 1");
    services.load();
    assert_eq!([0, 1].map(|service| services.read(service, "SELECT d, s, j FROM v WHERE k2 = 1")), ["1.200|new|{}"; 2]);
}

#[test]
fn a_purge_and_a_restore_publish_nothing_and_no_purged_row_is_made_again() {
    for (service, name) in ["a", "b", "c"].into_iter().enumerate() {
        let services = Services::new(None);
        services.at(service, "ALTER TABLE t ADD COLUMN day date DEFAULT '2001-01-01'");
        let services = joined(services, "");
        services.write_config(
            services.config()
                + &format!("[purges.old]\ndatabase = '{name}'\ntable = 't'\ncolumn = 'day'\nolder_than = '90d'"),
        );
        let other = (service + 1) % 3;
        services.at(service, "UPDATE t SET x = 'last edit'");
        services.oncommit("purge old --execute").exits(0);
        services.load();
        services.at(other, "UPDATE t SET y = 'later'");
        services.load();
        assert_eq!([service, other].map(|it| services.rows()[it].clone()), ["", "1|last edit|later"]);
        services.oncommit("verify").exits(0);
        services.oncommit("restore old --where id=1").exits(0);
        services.load().never_says("published 1");
        assert_eq!((services.rows(), services.conflicts()), (["1|last edit|later"; 3].map(String::from), Vec::new()));
    }
}

#[test]
fn a_reaction_can_be_on_a_topic() {
    let (services, receiver) = (joined(Services::new(None), ""), Receiver::start());
    let reaction =
        format!("[reactions.r]\ntopic = 'top'\nbecomes = \"x = 'hold'\"\nwebhook = {{ url = '{}' }}", receiver.url());
    services.write_config(services.config() + &reaction);
    for change in ["x = 'hold'", "y = 'still'"] {
        services.at(2, &format!("UPDATE t SET {change}"));
        services.load();
    }
    let [message] = &receiver.requests()[..] else { panic!("{:?}", receiver.requests()) };
    let parts = ["op", "origin", "row", "old"].map(|part| message.json()[part].clone());
    assert_eq!(
        json!(parts),
        json!(["update", "c", {"key": "1", "x": "hold", "y": "y"}, {"key": "1", "x": "x", "y": "y"}])
    );
}

#[test]
fn changes_that_no_trigger_saw_are_found_but_an_emptied_table_waits_for_a_person() {
    let services = joined(Services::new(None), "");
    services.at(0, "ALTER TABLE t DISABLE TRIGGER USER; UPDATE t SET x = 'unseen'; INSERT INTO t VALUES (2, 'p', 'q')");
    services.oncommit("verify --format csv").exits(1).says("changed,1").says("extra,2");
    services.load().says("every row will be compared");
    assert_eq!(services.rows(), ["1|unseen|y 2|p|q"; 3]);
    services.at(0, "TRUNCATE t");
    services.oncommit("run --once").exits(1).says("was emptied");
    services.oncommit("adopt a --as copy").exits(0);
    services.load();
    assert_eq!(services.rows(), ["1|unseen|y 2|p|q"; 3]);
    services.at(0, "TRUNCATE t");
    services.oncommit("verify --repair").exits(0);
    services.load();
    assert_eq!(services.rows(), [""; 3]);
}

#[test]
fn a_restored_service_waits_for_adopt_and_then_catches_up() {
    let services = joined(Services::new(None), "");
    let restore = back_up(&services.databases[2]);
    services.at(2, "UPDATE t SET x = 'before'");
    services.load();
    restore();
    services.at(2, "UPDATE t SET y = 'after'");
    services.oncommit("run --once").exits(1).says("oncommit adopt c");
    services.oncommit("adopt c --as restored").exits(0);
    services.load();
    assert_eq!(services.rows(), ["1|before|after"; 3]);
}

#[test]
fn a_row_that_the_application_holds_waits_alone() {
    let services = joined(Services::new(None), "");
    let (mut holder, _running) = (services.databases[0].connect(), services.follow());
    holder.run("BEGIN; UPDATE t SET y = 'held'");
    services.at(2, "UPDATE t SET x = 'new'; INSERT INTO t VALUES (2, 'p', 'q', NULL)");
    eventually("1|x|y 2|p|q", || services.rows()[0].clone());
    holder.run("COMMIT");
    eventually(["1|new|held 2|p|q"; 3], || services.rows());
}

#[test]
fn what_the_applications_triggers_and_rules_add_to_a_synced_write_is_published() {
    let services = joined(Services::new(None), "");
    services.at(0, "INSERT INTO t VALUES (2, 'p', 'q', NULL)");
    services.at(0, "CREATE FUNCTION copy_x() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE t SET y = NEW.x WHERE id = 2; RETURN NULL; END $$;
        CREATE TRIGGER copy_x AFTER UPDATE ON t FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION copy_x()");
    services.load();
    services.at(2, "UPDATE t SET x = 'new' WHERE id = 1");
    services.load();
    assert_eq!(services.rows(), ["1|new|y 2|p|new"; 3]);
    services.at(0, "CREATE RULE welcome AS ON INSERT TO t DO ALSO UPDATE t SET y = 'ruled' WHERE id = 2");
    services.at(2, "INSERT INTO t VALUES (3, 'r', 's', NULL)");
    services.load();
    assert_eq!(services.rows(), ["1|new|y 2|p|ruled 3|r|s"; 3]);
}

#[test]
fn what_a_function_among_the_defaults_writes_is_published() {
    let services = joined(Services::new(None), "");
    services.at(
        0,
        "CREATE FUNCTION mark() RETURNS text LANGUAGE sql AS $$ UPDATE t SET y = 'marked' WHERE id = 1 RETURNING y $$",
    );
    services.configure_all("", [&format!("{BOTH}\ndefaults.z = 'mark()'"), BOTH, BOTH]);
    services.at(2, "INSERT INTO t VALUES (2, 'p', 'q', NULL)");
    services.load();
    assert_eq!(services.rows(), ["1|x|marked 2|p|q"; 3]);
}

#[test]
fn two_topics_on_one_table_pass_an_edit_along() {
    let services = joined(Services::new(None), "");
    services.at(1, "CREATE TABLE u (id int PRIMARY KEY, x varchar(20))");
    let relay = "[topics.relay.services.a]\ntable = 't'\nkey = 'id'\npublish = { x = 'x' }\n\
        [topics.relay.services.b]\ntable = 'u'\nkey = 'id'\nsubscribe = { x = 'x' }\n";
    services.write_config(services.config() + "\n" + relay);
    services.load();
    services.at(2, "UPDATE t SET x = 'relayed'");
    services.load();
    assert_eq!(services.read(1, "SELECT x FROM u"), "relayed");
}

#[test]
fn plan_installs_it_and_uninstall_leaves_no_trace() {
    let services = Services::new(None);
    let schemas = || Vec::from_iter(services.databases.iter().map(|database| database.dump(false)));
    let before = schemas();
    services.oncommit("check").exits(0);
    for (name, database) in ["a", "b", "c"].iter().zip(&services.databases) {
        database.script(services.oncommit(&format!("plan --database {name}")).exits(0).stdout.as_bytes());
    }
    services.oncommit("plan").says("Nothing to install");
    services.load().never_says("WARN");
    services.at(2, "INSERT INTO t VALUES (1, 'x', 'y', NULL)");
    services.oncommit("pause top").exits(0);
    services.load().never_says("published");
    services.oncommit("resume top").exits(0);
    services.load();
    services.databases[0].admin().run(&format!("ALTER SCHEMA oncommit OWNER TO {}", services.databases[0].name));
    services.oncommit("uninstall").exits(0);
    assert_eq!(schemas(), before);
}

#[test]
fn mistakes_in_a_topic_name_their_remedy() {
    let services = Services::new(None);
    let mistakes = [
        ("publish = { x = 'x' }", "subscribe to it as well"),
        ("subscribe = { x = 'xx' }", "did you mean x?"),
        ("publish = { w = 'nope(x)' }", "nope"),
        ("subscribe = { x = 'x' }\naccept = 'nope > 1'", "nope"),
        ("subscribe = { x = 'x', y = 'x' }", "two values"),
        ("subscribe = { x = 'x' }\non_join = 'merge'", "stop, take, give"),
    ];
    for (lines, words) in mistakes {
        services.configure_all("", [lines, BOTH, ""]);
        services.oncommit("check").exits(2).says(words);
    }
}

#[test]
fn nats_takes_a_password_and_tls() {
    let services =
        Services::new(Some(Nats::start("--user shop --pass p@ss --tls --tlscert server.crt --tlskey server.key")));
    let (nats, config) = (services.nats.as_ref().unwrap(), services.config());
    let ca = format!("?ca={}", nats.0.folder.join("ca.crt").display());
    services.at(0, "INSERT INTO t VALUES (1, 'x', 'y', NULL)");
    for (password, options, code, words) in
        [("p@ss", "", 1, "certificate"), ("hunter2", &ca, 1, "password"), ("p@ss", &ca, 0, "wrote")]
    {
        services.write_config(
            config.replace(&nats.url(), &format!("tls://shop:{password}@localhost:{}{options}", nats.0.port)),
        );
        services.oncommit("run --once").exits(code).says(words).never_says(password);
    }
}

#[test]
fn nats_takes_a_token_a_client_certificate_or_creds() {
    let verifying = Nats::start("--tlsverify --tlscacert ca.crt --tlscert server.crt --tlskey server.key");
    for (nats, given, credential) in [
        (Nats::start("--auth sesame"), "", "token=sesame"),
        (verifying, "ca=DIR/ca.crt&", "cert=DIR/server.crt&key=DIR/server.key"),
        (Nats::with_creds(), "", "creds=DIR/user.creds"),
    ] {
        let services = Services::new(Some(nats));
        let (nats, config) = (services.nats.as_ref().unwrap(), services.config());
        let configure = |options: &str| {
            let url =
                format!("nats://localhost:{}?{}", nats.0.port, options.replace("DIR", nats.0.folder.to_str().unwrap()));
            services.write_config(config.replace(&nats.url(), url.trim_end_matches(['?', '&'])));
        };
        services.at(0, "INSERT INTO t VALUES (1, 'x', 'y', NULL)");
        configure(given);
        services.oncommit("check").exits(1).says("the bus");
        configure(&format!("{given}{credential}"));
        services.load().never_says("sesame");
        assert_eq!(services.rows(), ["1|x|y"; 3], "{credential}");
    }
}

on_each_bus!(kills_during_a_join_and_a_reseed_lose_nothing);
fn kills_during_a_join_and_a_reseed_lose_nothing(services: Services) {
    const ROWS: &str = "SELECT count(*), count(x), count(y) FROM t";
    // Each process commits one step, and dies before it can publish what that step drafted.
    let kill_four_times_and_finish = || {
        for _ in 0..4 {
            drop(services.freeze_at("Claimed"));
        }
        services.load();
    };
    services.at(0, "INSERT INTO t (id, x) SELECT n, 'x' FROM generate_series(1, 2500) n");
    kill_four_times_and_finish();
    assert_eq!([0, 1, 2].map(|service| services.read(service, ROWS)), ["2500|2500|0"; 3]);
    services.at(1, "UPDATE t SET y = 'y' WHERE id <= 10");
    services.expire();
    kill_four_times_and_finish();
    assert_eq!([0, 1, 2].map(|service| services.read(service, ROWS)), ["2500|2500|10"; 3]);
    assert_eq!(services.conflicts().len(), 0);
    services.oncommit("verify").exits(0);
}

#[test]
#[ignore = "needs DATA, the folder of sample databases"]
fn chinooks_customers_stay_in_step_with_another_shape() {
    let (mut services, chinook) = (Services::new(None), crate::rig("mysql_triggers"));
    oncommit_testkit::fill(&chinook, &["chinook/chinook-mysql"]);
    services.at(0, "CREATE TABLE contact (ref text PRIMARY KEY, full_name text, mail text, town text)");
    let contact = "table = 'contact'\nkey = 'ref'\npublish = { email = 'mail' }\nsubscribe = { name = 'full_name', email = 'mail', city = 'town' }";
    let customer = "table = 'Customer'\nkey = 'CustomerId'\nsubscribe = { email = 'Email' }\n\
        publish = { name = \"concat(FirstName, ' ', LastName)\", email = 'Email', city = 'City' }";
    services.databases[1] = chinook.source;
    services.configure_all("", [contact, customer, ""]);
    services.load();
    services.at(0, "UPDATE contact SET mail = 'new@example.com' WHERE ref = '1'");
    services.at(1, "UPDATE Customer SET City = 'Zürich' WHERE CustomerId = 1");
    services.load();
    let theirs =
        services.read(1, "SELECT concat(FirstName, ' ', LastName), Email, City FROM Customer ORDER BY CustomerId");
    assert_eq!(services.read(0, "SELECT full_name, mail, town FROM contact ORDER BY ref::int"), theirs);
    assert!(
        theirs.contains("|new@example.com|Zürich")
            && theirs.matches('@').count() == 59
            && services.conflicts().is_empty()
    );
}
