//! Messages through kills, restarts, restores, poolers and several workers.

use std::collections::{BTreeSet, HashMap};

use oncommit_testkit::{Receiver, Rig, eventually, on, pgbouncer};

use crate::gaps::back_up;
use crate::reactions::{TABLE, hooked, queue, section};

fn backlog(rig: &Rig) -> serde_json::Value {
    rig.oncommit("status --format json").json()[0]["backlog"].clone()
}

/// Updates 20 rows in turn, each time to a higher `n`, and rolls some writes back.
fn write(rig: &Rig, numbers: std::ops::Range<usize>) {
    let mut client = rig.connect();
    for n in numbers {
        client.run(&format!("UPDATE t SET n = {n} WHERE id = {}", n % 20 + 1));
        if n % 25 == 0 {
            client.run("BEGIN; UPDATE t SET n = -1; ROLLBACK");
        }
    }
}

fn twenty_rows(rig: &Rig, receiver: Receiver, more: &str) -> Receiver {
    let receiver = hooked(rig, receiver, &format!("on = [\"update\"]\n{more}"));
    rig.sql(&format!("INSERT INTO t SELECT n, 0, '' FROM {}", rig.numbers(20)));
    receiver
}

/// Each arrived, with one content under its id, and first tries about a row were in order.
fn assert_arrived(receiver: &Receiver, count: usize) {
    let (mut bodies, mut last, mut numbers) = (HashMap::new(), HashMap::new(), BTreeSet::new());
    for request in receiver.requests() {
        let (row, id) = (request.json()["row"].clone(), request.headers["webhook-id"].clone());
        let n = row["n"].as_u64().expect("nothing that rolled back");
        match bodies.insert(id, request.body.clone()) {
            Some(earlier) => assert_eq!(earlier, request.body),
            None => assert!(last.insert(row["id"].to_string(), n) < Some(n) && numbers.insert(n), "{row}"),
        }
    }
    assert_eq!(numbers.len(), count);
}

on!(two_workers_share_a_queue_in_order_and_repeat_nothing: triggers);
fn two_workers_share_a_queue_in_order_and_repeat_nothing(rig: Rig) {
    let receiver = twenty_rows(&rig, Receiver::start(), "concurrency = 4");
    let workers = [rig.follow(), rig.follow()];
    write(&rig, 0..1500);
    eventually(0, || backlog(&rig));
    workers.into_iter().for_each(|worker| drop(worker.stop().exits(0)));
    assert_arrived(&receiver, 1500);
    assert_eq!(receiver.count(), 1500);
}

on!(every_message_outlives_kills_restarts_and_a_failing_receiver: triggers);
fn every_message_outlives_kills_restarts_and_a_failing_receiver(rig: Rig) {
    let is_server = rig.pick(true, true, false);
    let rig = if is_server { rig.on_own_server(&[]) } else { rig };
    let flaky =
        Receiver::answering(|_, before| if before % 7 == 3 && before < 400 { "500 No" } else { "200 OK" }.into());
    let receiver = twenty_rows(&rig, flaky, "lookup = { now = \"SELECT sum(n) AS sum FROM t\" }");
    for (point, numbers) in [("Claimed", 0..100), ("Sent", 100..200)] {
        write(&rig, numbers);
        let mut worker = rig.spawn(rig.command(&["run"]).env("ONCOMMIT_FREEZE_AT", point));
        worker.wait_until_frozen();
    }
    let (_steady, doomed) = (rig.follow(), rig.follow());
    write(&rig, 200..400);
    drop(doomed);
    if is_server {
        rig.source.server().stop();
        rig.source.server().start();
    }
    write(&rig, 400..600);
    eventually(0, || backlog(&rig));
    assert_arrived(&receiver, 600);
}

on!(hazard_47_a_worker_that_wakes_past_its_lease_changes_nothing: triggers);
fn hazard_47_a_worker_that_wakes_past_its_lease_changes_nothing(rig: Rig) {
    let receiver = hooked(&rig, Receiver::answering(|_, before| ["500 No", "410 Gone"][before].into()), "");
    rig.sql("INSERT INTO t VALUES (1, 1, '')");
    let stalled = rig.freeze_at("Sent");
    rig.oncommit("run --once").exits(1).says("410");
    stalled.thaw();
    stalled.finish();
    let listed = rig.oncommit("deliveries list --format json").json();
    assert_eq!((&listed[0]["state"], &listed[0]["tries"], receiver.count()), (&"dead".into(), &2.into(), 2));
}

#[test]
fn hazard_44_the_hint_is_empty_and_can_be_switched_off() {
    let rig = crate::rig("postgres_triggers");
    let receiver = hooked(&rig, Receiver::start(), "");
    assert!(rig.source.dump(false).contains("pg_notify('oncommit_r_queue', '')"));
    rig.configure_alone(&section(&receiver.url(), "notify = false"));
    let _worker = rig.follow();
    let mut client = rig.connect();
    client.run("BEGIN; INSERT INTO t VALUES (1, 1, ''); PREPARE TRANSACTION 'hazard 44'");
    client.run("COMMIT PREPARED 'hazard 44'");
    eventually(1, || receiver.count());
}

#[test]
fn hazard_45_through_pgbouncer_it_polls_and_leaves_no_setting_behind() {
    let (rig, receiver) = (crate::rig("postgres_triggers"), Receiver::start());
    let (pooler, name) = (pgbouncer(&rig.source), &rig.source.name);
    rig.sql(TABLE);
    let reaction = section(&receiver.url(), "when = \"n > 0\"\nlookup = { all = \"SELECT id FROM t\" }");
    rig.write_config(format!("[databases]\nshop = \"{}\"\n{reaction}", rig.source.url_of(name, pooler.port)));
    let _worker = rig.follow();
    let mut application =
        oncommit_testkit::Client::server(rig.source.engine, &pooler.folder, pooler.port, name, name).unwrap();
    application.run("INSERT INTO t VALUES (1, 1, '')");
    eventually([r#"[{"id":1}]"#], || receiver.each("/lookup/all"));
    rig.oncommit("check").exits(0);
    let left = "SELECT count(*) FROM pg_settings WHERE source = 'session' AND name NOT IN ('DateStyle', 'TimeZone', 'application_name', 'client_encoding', 'standard_conforming_strings')";
    assert_eq!(application.value(left), "0");
}

#[test]
fn hazard_46_an_old_snapshot_leaves_no_lasting_bloat() {
    let rig = crate::rig("postgres_triggers").on_own_server(&[]);
    let (receiver, queue, mut reader) = (hooked(&rig, Receiver::start(), ""), queue(&rig, "r"), rig.connect());
    let round = |first: u32| {
        rig.sql(&format!("INSERT INTO t SELECT generate_series({first}, {first} + 4999)"));
        rig.load().says("delivered 5000");
        rig.sql(&format!("VACUUM {queue}"));
        rig.connect().value(&format!("SELECT pg_relation_size('{queue}')")).parse::<u64>().unwrap()
    };
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    let held = [0, 5000].map(round);
    reader.run("ROLLBACK");
    rig.sql(&format!("VACUUM {queue}"));
    assert!(held[1] > held[0] && round(10_000) <= held[1]);
    assert_eq!(receiver.count(), 15_000);
}

on!(a_slow_transaction_neither_waits_nor_is_passed_over: postgres_triggers, mysql_triggers);
fn a_slow_transaction_neither_waits_nor_is_passed_over(rig: Rig) {
    let (receiver, mut slow) = (hooked(&rig, Receiver::start(), ""), rig.connect());
    slow.run("BEGIN; INSERT INTO t VALUES (1, 1, '')");
    rig.sql("INSERT INTO t VALUES (2, 2, ''), (3, 3, '')");
    rig.load().says("delivered 2").never_says("try again");
    slow.run("COMMIT");
    rig.load();
    assert_eq!(receiver.count(), 3);
}

on!(a_restored_database_sends_nothing_until_adopted: triggers);
fn a_restored_database_sends_nothing_until_adopted(rig: Rig) {
    let receiver = hooked(&rig, Receiver::start(), "");
    rig.sql("INSERT INTO t VALUES (1, 1, '')");
    let restore = back_up(&rig.source);
    rig.load();
    for (adoption, count) in [("copy", 1), ("restored", 2)] {
        restore();
        rig.oncommit("run --once").exits(1).says("oncommit adopt shop");
        rig.oncommit("status").exits(1);
        assert_eq!(receiver.count(), 1);
        rig.oncommit(&format!("adopt shop --as {adoption}")).exits(0);
        rig.load();
        assert_eq!(receiver.count(), count);
    }
    assert_eq!(receiver.requests()[0].body, receiver.requests()[1].body);
}

on!(a_copy_sends_nothing_until_adopted: triggers);
fn a_copy_sends_nothing_until_adopted(rig: Rig) {
    let (receiver, staging) =
        (hooked(&rig, Receiver::start(), ""), crate::rig(rig.pick("postgres_log", "mysql_log", "sqlite_log")));
    rig.sql("INSERT INTO t VALUES (1, 1, '')");
    let definer = |rig: &Rig| format!("DEFINER=`{}`", rig.source.name);
    let dump = rig.source.dump(true).replace(&definer(&rig), &definer(&staging));
    let dump = dump.replace(&format!("TO {};", rig.source.name), &format!("TO {};", staging.source.name));
    staging.source.script(dump.as_bytes());
    staging.configure_alone(&section(&receiver.url(), ""));
    staging.oncommit("run --once").exits(1).says("--as copy");
    staging.oncommit("adopt shop --as copy").exits(0).says("dropped");
    staging.load().says("delivered 0");
}

on!(one_dead_receiver_delays_no_other_reaction: postgres_triggers);
fn one_dead_receiver_delays_no_other_reaction(rig: Rig) {
    let (silent, receiver) = (Receiver::answering(|_, _| String::new()), Receiver::start());
    rig.sql(TABLE);
    rig.configure_alone(
        &(section(&silent.url(), "timeout = \"1h\"").replace(".r]", ".dead]") + &section(&receiver.url(), "")),
    );
    rig.load();
    let _worker = rig.follow();
    rig.sql("INSERT INTO t SELECT generate_series(1, 500)");
    eventually((500, 32), || (receiver.count(), silent.count()));
}

on!(delay_and_rate_hold_messages_back: triggers);
fn delay_and_rate_hold_messages_back(rig: Rig) {
    let receiver = hooked(&rig, Receiver::start(), "delay = \"1h\"");
    rig.sql(&format!("INSERT INTO t SELECT n, n, '' FROM {}", rig.numbers(11)));
    rig.load().says("delivered 0");
    rig.configure_alone(&section(&receiver.url(), "rate = \"5/s\""));
    let start = std::time::Instant::now();
    rig.load().says("delivered 11");
    assert!(receiver.requests()[10].at - start >= std::time::Duration::from_secs(2));
}
