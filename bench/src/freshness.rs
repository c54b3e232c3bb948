//! How long a commit takes to show, at 1,000 transactions a second.

use std::thread;
use std::time::{Duration, Instant};

use oncommit_testkit::Rig;

use crate::debezium::Debezium;
use crate::measure::{Cost, Report};
use crate::{Bench, shop};

const FIRST: u32 = 100_000;
const COMMITS: u32 = 10_000;

pub fn run(bench: &Bench, engine: &str) {
    let shop = |capture| {
        let rig = bench.shop(engine, capture, FIRST);
        // No disk here takes 1,000 commits a second from one writer.
        shop::hurry(&rig, true);
        rig
    };
    let mut report = Report::new(&format!("Freshness: p99 at 1,000 commits a second, on {}", shop::name(&shop("log"))));
    for capture in ["log", "triggers"].into_iter().filter(|capture| (engine, *capture) != ("sqlite", "log")) {
        let cost = bench.repeat(|| {
            let rig = shop(capture);
            let _running = rig.follow();
            slowest(&rig, bench.portion(COMMITS), || {
                let newest = rig.query("SELECT max(id) FROM orders")[0].parse().unwrap();
                Some((Instant::now(), newest))
            })
        });
        report.row(&format!("oncommit, {capture}: to the end of an `oncommit query`"), cost);
    }
    if engine != "sqlite" {
        let cost = bench.repeat(|| {
            let rig = shop("log");
            let debezium = Debezium::start(bench, &rig, &[])?.warm_up(&rig)?;
            slowest(&rig, bench.portion(COMMITS), || debezium.next().map(|(at, _, id)| (at, id)))
        });
        report.peer("Debezium at its defaults: to the consumer", cost);
    }
}

/// `look` gives a moment, and the newest order that had arrived by then.
fn slowest(rig: &Rig, commits: u32, mut look: impl FnMut() -> Option<(Instant, u32)>) -> Option<Cost> {
    let (mut client, values, mut arrivals) = (rig.connect(), shop::values(rig, "?"), Vec::new());
    let writer = thread::spawn(move || {
        let start = Instant::now();
        let commit = |number: u32| {
            thread::sleep(Duration::from_millis(number.into()).saturating_sub(start.elapsed()));
            client.run(&format!("INSERT INTO orders VALUES ({})", values.replace('?', &(FIRST + number).to_string())));
            Instant::now()
        };
        (1..=commits).map(commit).collect::<Vec<_>>()
    });
    while arrivals.len() < commits as usize {
        let (at, newest) = look()?;
        arrivals.resize(arrivals.len().max(newest.saturating_sub(FIRST) as usize), at);
    }
    let mut delays: Vec<_> =
        arrivals.into_iter().zip(writer.join().unwrap()).map(|(seen, committed)| seen - committed).collect();
    delays.sort();
    Some(Cost { seconds: delays[delays.len() * 99 / 100].as_secs_f64(), usage: None })
}
