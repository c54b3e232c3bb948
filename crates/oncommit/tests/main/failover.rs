//! A source or a bus loses its leader.

use std::sync::Arc;

use oncommit_testkit::{Client, Database, Engine, Nats, Receiver, Rig, Server, eventually, on, while_writing};

use crate::bank::{await_progress, open_bank, transfer};
use crate::services::Services;
use crate::{ROWS, with_t};

/// The source on a server of its own, and a replica that the URL names first.
fn with_replica(rig: Rig, more: &str) -> (Rig, Arc<Server>) {
    let rig = rig.on_own_server(&[]);
    let replica = rig.source.server().replica();
    rig.configure_from(&rig.source.url().replace('@', &format!("@127.0.0.1:{},", replica.port)), more);
    await_copy(&rig, &replica);
    (rig, replica)
}

fn await_copy(rig: &Rig, replica: &Server) {
    let mark = fastrand::u32(..);
    rig.source.server().admin("").run(&rig.pick(
        format!("CREATE ROLE r{mark}"),
        format!("CREATE DATABASE r{mark}"),
        String::new(),
    ));
    let marks = rig.pick("SELECT rolname FROM pg_roles", "SHOW DATABASES", "");
    eventually(true, || replica.admin("").lines(marks).contains(&format!("r{mark}")));
}

fn fail_over(rig: &mut Rig, replica: &Arc<Server>) -> Database {
    rig.source.server().stop();
    replica.promote();
    let promoted = rig.source.on_replica(replica);
    std::mem::replace(&mut rig.source, promoted)
}

on!(hazard_6_a_load_and_a_reaction_go_on_with_a_promoted_replica: servers);
fn hazard_6_a_load_and_a_reaction_go_on_with_a_promoted_replica(rig: Rig) {
    let receiver = Receiver::start();
    let reaction = format!(
        "[reactions.hook]\ndatabase = 'shop'\ntable = 'entries'\non = ['insert']\nwebhook = {{ url = '{}' }}",
        receiver.url()
    );
    let (mut rig, replica) = with_replica(rig, &reaction);
    open_bank(&rig);
    let running = rig.follow();
    while_writing(&rig.source, transfer, || {
        await_progress(&rig);
        // With synchronous replication the replica has all that we saw, wherever in a batch we were.
        running.freeze();
        await_copy(&rig, &replica);
    });
    let _old = fail_over(&mut rig, &replica);
    running.thaw();
    while_writing(&rig.source, transfer, || await_progress(&rig));
    let log = running.stop().exits(0);
    // A slot stays behind on the primary. Triggers on MySQL could have missed a TRUNCATE.
    let is_proved = (rig.source.engine == Engine::Postgres) == (rig.capture == "triggers");
    assert_eq!(log.stderr.contains("recopied"), !is_proved, "{log:?}");
    rig.load_equal().never_says("copied");
    let told =
        std::collections::BTreeSet::from_iter(receiver.requests().iter().map(|it| it.json()["row"]["id"].to_string()));
    assert_eq!(told, rig.connect().lines("SELECT id FROM entries").into_iter().collect());
}

on!(a_service_goes_on_with_a_promoted_replica: postgres_triggers, mysql_triggers);
fn a_service_goes_on_with_a_promoted_replica(rig: Rig) {
    let services = ["shop", "branch"].map(|name| {
        format!("[topics.top.services.{name}]\ntable = 't'\nkey = 'id'\npublish.v = 'v'\nsubscribe.v = 'v'\n")
    });
    let (mut rig, replica) = with_replica(rig, &services.concat());
    rig.write_config(rig.config().replace("[databases]", "[databases]\nbranch = 'sqlite:branch.db'"));
    let (table, mut branch) = (
        "CREATE TABLE t (id int PRIMARY KEY, v varchar(20))",
        Client::file(Engine::Sqlite, &rig.folder().join("branch.db")),
    );
    branch.run(table);
    rig.sql(&format!("{table}; INSERT INTO t VALUES (1, 'a'), (2, 'b')"));
    rig.oncommit("run top --once").exits(0);
    rig.sql("UPDATE t SET v = 'unsent' WHERE id = 1");
    branch.run("UPDATE t SET v = 'unread' WHERE id = 2");
    await_copy(&rig, &replica);
    let _old = fail_over(&mut rig, &replica);
    rig.oncommit("run top --once").exits(0);
    assert_eq!([rig.connect().lines(ROWS), branch.lines(ROWS)], [["1|unsent", "2|unread"]; 2]);
    rig.oncommit("verify top").exits(0);
}

on!(a_replica_that_lacks_what_was_loaded_stops_the_load: postgres_triggers, mysql_log);
fn a_replica_that_lacks_what_was_loaded_stops_the_load(rig: Rig) {
    let (rig, replica) = with_replica(rig, "");
    let mut rig = with_t(rig);
    await_copy(&rig, &replica);
    replica.promote();
    rig.configure_from(
        &format!("{},127.0.0.1:{}/{}", rig.source.url().rsplit_once('/').unwrap().0, replica.port, rig.source.name),
        "",
    );
    rig.sql("INSERT INTO t VALUES (3, 'lost')");
    rig.load();
    rig.source.server().stop();
    rig.source = rig.source.on_replica(&replica);
    rig.oncommit("run --once").exits(1).says("do not share one past");
    rig.expect(ROWS, &["1,a", "2,b", "3,lost"]);
    rig.oncommit("adopt shop --as restored").exits(0);
    rig.load_equal();
}

#[test]
fn a_replica_that_the_url_never_named_is_a_stranger() {
    let rig = crate::rig("mysql_log").on_own_server(&[]);
    let (replica, mut rig) = (rig.source.server().replica(), with_t(rig));
    await_copy(&rig, &replica);
    let _old = fail_over(&mut rig, &replica);
    rig.configure_from(&rig.source.url().replace('@', &format!("@localhost:{},", replica.port)), "");
    rig.oncommit("run --once").exits(1).says("is not the database that this warehouse was loaded from");
}

#[test]
fn a_queue_goes_on_only_where_the_url_still_names_its_server() {
    let (rig, receiver) = (with_t(crate::rig("mysql_triggers")), Receiver::start());
    let reaction = format!("[reactions.hook]\ndatabase = 'shop'\ntable = 't'\nwebhook.url = '{}'", receiver.url());
    let port = rig.source.server().port;
    let run = |hosts: &str| {
        let url = rig.source.url().replace(&format!("127.0.0.1:{port}"), &hosts.replace("PORT", &port.to_string()));
        rig.configure_from(&url, &reaction);
        rig.oncommit("run hook --once")
    };
    run("127.0.0.1:PORT,127.0.0.1:PORT").exits(0);
    rig.sql("UPDATE t SET v = 'queued' WHERE id = 1");
    // As a staging copy looks, whose servers have the same ids.
    run("localhost:PORT,localhost:PORT").exits(1).says("oncommit adopt");
    assert_eq!(receiver.count(), 0);
    run("127.0.0.1:PORT").exits(0);
    assert_eq!(receiver.count(), 1);
}

#[test]
fn services_converge_when_the_leader_of_their_stream_is_killed() {
    let (nodes, services) = (Nats::cluster(), Services::new(None));
    let hosts = nodes.each_ref().map(|node| format!("127.0.0.1:{}", node.0.port)).join(",");
    services.write_config(services.config().replace("sqlite:bus.db", &format!("nats://{hosts}")));
    let running = services.follow();
    let mut clients = Vec::from_iter(services.databases.iter().map(Database::connect));
    for round in 0..2 {
        let mut leader = None;
        eventually(true, || {
            let stream = nodes[0].request("$JS.API.STREAM.INFO.oncommit_top", "");
            leader = stream["cluster"]["leader"].as_str().map(|name| name[1..].parse::<usize>().unwrap());
            leader.is_some()
                && stream["cluster"]["replicas"]
                    .as_array()
                    .is_some_and(|it| it.len() == 2 && it.iter().all(|it| it["current"] == true))
        });
        for id in round * 600..(round + 1) * 600 {
            clients[id % 3].run(&format!(
                "INSERT INTO t VALUES ({id}, 'x', 'y', NULL); UPDATE t SET x = 'x{id}' WHERE id = {}",
                id.saturating_sub(3)
            ));
            if id % 600 == 300 {
                nodes[leader.unwrap()].0.stop();
            }
        }
        eventually([(round + 1) * 600; 3].map(|it| it.to_string()), || {
            [0, 1, 2].map(|it| services.read(it, "SELECT count(*) FROM t"))
        });
        eventually(true, || services.rows().windows(2).all(|pair| pair[0] == pair[1]));
        nodes[leader.unwrap()].resume();
    }
    running.stop().exits(0).never_says("lost the topic");
    services.oncommit("verify").exits(0);
}
