//! Each job, with its database across a network.

use std::thread;
use std::time::Duration;

use oncommit_testkit::{Database, Proxy, Receiver};

use crate::{Bench, shapes, shop, sync};

const ROUND_TRIP: Duration = Duration::from_millis(20);

pub fn run(bench: &Bench, engine: &str) {
    let (rows, receiver) = (bench.rows / 100, Receiver::start());
    let (tables, idle) = (bench.portion(100), Duration::from_secs(if bench.quick { 1 } else { 5 }));
    let steps =
        ["first copy", "catch-up", "verify", "webhooks", "sync", "purge", "status", "run --once, with nothing to do"];
    let [near, far] = [Duration::ZERO, ROUND_TRIP].map(|delay| {
        let rig = bench.shop(engine, "triggers", rows);
        let (server, other) = (rig.source.server(), Database::on(rig.source.engine, Some(rig.source.server().clone()), rig.folder()));
        let proxy = Proxy::delayed(server.port, delay);
        shop::create(&rig, &other);
        shapes::add_tables(&rig, tables);
        let [shop, other_url] = [&rig.source, &other].map(|it| it.url_of(&it.name, proxy.port));
        rig.write_config(format!(
            "[databases]\nshop = '{shop}'\nother = '{other_url}'\nreports = '{}'\n[loads.all]\nfrom = 'shop'\nto = 'reports'\n\
             [reactions.r]\ndatabase = 'shop'\ntable = 'orders'\nwebhook.url = '{}'\n\
             [purges.old]\ndatabase = 'shop'\ntable = 'orders'\ncolumn = 'placed_at'\nolder_than = '90d'\n{}{}",
            rig.warehouse.url(),
            receiver.url(),
            sync::service("shop"),
            sync::service("other"),
        ));
        let time = |line: &str| shop::ours(&rig, &line.split(' ').collect::<Vec<_>>()).unwrap().seconds;
        let (mut times, delivered) = (vec![time("run all --once")], receiver.count());
        rig.load();
        rig.sql(sync::EDIT);
        times.extend(["run all --once", "verify all", "run r --once", "run orders --once"].map(time));
        assert_eq!(receiver.count() - delivered, rows as usize);
        shop::assert_same(&rig, &mut other.connect());
        times.extend(["purge old --execute", "status", "run --once"].map(time));
        assert_eq!(rig.connect().value("SELECT count(*) FROM orders"), "0");
        let mut running = rig.follow();
        running.wait_for("all: following");
        thread::sleep(idle);
        let before = proxy.requests();
        thread::sleep(idle);
        (times, (proxy.requests() - before) / idle.as_secs(), shop::name(&rig))
    });
    println!("\n{rows} rows and {tables} more tables in {}, on loopback and {ROUND_TRIP:?} away\n", far.2);
    println!("| | seconds, near | seconds, far | round trips waited for |\n| --- | ---: | ---: | ---: |");
    for (step, (near, far)) in steps.iter().zip(near.0.iter().zip(far.0)) {
        println!("| {step} | {near:.2} | {far:.2} | {:.0} |", (far - near).max(0.0) / ROUND_TRIP.as_secs_f64());
    }
    println!("\nIdle, all these entries together send {} requests a second.", near.1);
}
