//! Three services on three engines, in three processes, under random writes and faults.

use oncommit_testkit::{Running, eventually};

use crate::services::{NAMES, Services, on_each_bus};

fn start(services: &Services, service: usize) -> Running {
    services.spawn(&mut services.command(&["run", "--config", &format!("{}.toml", NAMES[service])]))
}

fn settle(services: &Services) {
    let is_quiet =
        || services.oncommit("status --format json").json().as_array().unwrap().iter().all(|it| it["backlog"] == 0);
    eventually(true, || is_quiet() && is_quiet());
}

fn converge(services: Services, topic: &str) {
    services.configure_all(topic, [crate::services::BOTH; 3]);
    services.configure_apart(topic);
    services.load();
    let mut running = [0, 1, 2].map(|service| start(&services, service));
    let (mut rng, mut clients) =
        (fastrand::Rng::with_seed(7), Vec::from_iter(services.databases.iter().map(|it| it.connect())));
    for turn in 0..900 {
        let (service, id) = (rng.usize(..3), rng.u8(..12));
        // The application may meet our own write of the same key.
        drop(clients[service].attempt(&match rng.u8(..10) {
            0 => format!("DELETE FROM t WHERE id = {id}"),
            1..4 => format!("INSERT INTO t VALUES ({id}, 'x{turn}', 'y{turn}', NULL)"),
            _ => format!("UPDATE t SET {} = 'v{turn}' WHERE id = {id}", ["x", "y"][rng.usize(..2)]),
        }));
        match (turn % 300, &services.nats) {
            (99, _) => running[service] = start(&services, service),
            (199, _) => {
                let point = if turn < 300 { "Claimed" } else { "Sent" };
                running[service] = services.spawn(
                    services
                        .command(&["run", "--config", &format!("{}.toml", NAMES[service])])
                        .env("ONCOMMIT_FREEZE_AT", point),
                );
                clients[service].run(&format!("INSERT INTO t VALUES ({turn}, 'x', 'y', NULL)"));
                running[service].wait_until_frozen();
                running[service] = start(&services, service);
            }
            (250, Some(nats)) => {
                nats.0.stop();
                nats.resume();
            }
            _ if turn % 30 == 0 => drop(services.oncommit("status")),
            _ => {}
        }
    }
    settle(&services);
    eventually(true, || services.rows().windows(2).all(|pair| pair[0] == pair[1]));
    services.oncommit("verify").exits(0);
    let conflicts = services.conflicts();
    assert!(!conflicts.is_empty() && conflicts.iter().all(|it| !it["loser_values"].as_object().unwrap().is_empty()));
}

on_each_bus!(when_the_first_wins);
fn when_the_first_wins(services: Services) {
    converge(services, "");
}

on_each_bus!(under_an_authority);
fn under_an_authority(services: Services) {
    converge(services, "on_conflict = { authority = 'b' }");
}

on_each_bus!(by_entity);
fn by_entity(services: Services) {
    converge(services, "detect = 'entity'");
}

on_each_bus!(edits_of_different_fields_merge_and_the_topic_stays_small);
fn edits_of_different_fields_merge_and_the_topic_stays_small(services: Services) {
    services.configure_apart("");
    services.at(2, &format!("INSERT INTO t SELECT n, 'x', 'y', NULL FROM {}", services.numbers(20)));
    services.run_alone("ca");
    let (before, running) = (services.size(), [0, 2].map(|service| start(&services, service)));
    for turn in 0..50 {
        services.at(0, &format!("UPDATE t SET x = 'x{turn}'"));
        services.at(2, &format!("UPDATE t SET y = 'y{turn}'"));
        let merged = format!("SELECT count(*) FROM t WHERE x = 'x{turn}' AND y = 'y{turn}'");
        eventually(["20"; 2], || [0, 2].map(|service| services.read(service, &merged)));
    }
    eventually(true, || services.size().iter().zip(before).all(|(now, before)| *now <= 3 * before));
    drop(running);
    services.run_alone("b");
    assert_eq!((&services.rows()[1], services.conflicts()), (&services.rows()[0], Vec::new()));
}
