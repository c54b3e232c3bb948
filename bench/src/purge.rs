//! Purges old orders with their lines, while the application goes on writing.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use oncommit_testkit::Rig;

use crate::measure::{Cost, Report, median};
use crate::{Bench, shop};

const LINES: u32 = 3;
/// The orders that are too new to go, and that the application updates.
const RECENT: u32 = 10_000;
const PURGE: &str = "[purges.old]\ndatabase = \"shop\"\ntable = \"orders\"\ncolumn = \"placed_at\"\nolder_than = \"90d\"\nwith = [\"order_lines\"]\n";

type Purger = fn(&Rig, u32) -> Option<Cost>;

pub fn run(bench: &Bench, engine: &str) {
    let (parents, mut name) = (bench.rows / 5, String::new());
    let mut purgers: Vec<(&str, Purger)> = vec![("oncommit", ours), ("limit: batched DELETE, with no archive", delete)];
    purgers.extend(
        (engine == "mysql" && !bench.alone).then_some(("pt-archiver, in bulk, to a file", pt_archiver as Purger)),
    );
    let mut results = Vec::new();
    for (purger, purge) in purgers {
        let rounds: Vec<_> = (0..bench.runs)
            .map(|_| {
                let rig = open(bench, engine, parents, purger == "oncommit");
                name = shop::name(&rig);
                let calm =
                    with_writes(&rig, parents, || thread::sleep(Duration::from_millis(bench.portion(5000).into()))).1;
                let (cost, busy) = with_writes(&rig, parents, || purge(&rig, parents));
                let left = rig.connect().value("SELECT (SELECT count(*) FROM orders), count(*) FROM order_lines");
                assert!(cost.is_none() || left == format!("{RECENT}|{}", RECENT * LINES), "{purger} left {left}");
                [cost, Some(calm), Some(busy)]
            })
            .collect();
        results.push((purger, [0, 1, 2].map(|part| median(rounds.iter().map(|round| round[part])))));
    }
    let mut report = Report::new(&format!("Purge: {parents} orders with {} lines, from {name}", parents * LINES));
    results.iter().for_each(|(purger, [cost, ..])| {
        if purger.starts_with("pt-") { report.peer(purger, *cost) } else { report.row(purger, *cost) }
    });
    let mut report = Report::new("The application's p99 meanwhile");
    report.row("undisturbed", results[0].1[1]);
    results.iter().for_each(|(purger, [.., busy])| report.row(purger, *busy));
}

fn open(bench: &Bench, engine: &str, parents: u32, is_loaded: bool) -> Rig {
    let rig = bench.shop(engine, if engine == "sqlite" { "triggers" } else { "log" }, parents + RECENT);
    shop::hurry(&rig, true);
    rig.sql(&format!(
        "UPDATE orders SET placed_at = '2037-01-01 00:00:00' WHERE id > {parents};
         CREATE TABLE order_lines (id {} PRIMARY KEY, order_id bigint, product int, amount numeric(12,2), FOREIGN KEY (order_id) REFERENCES orders (id));
         CREATE INDEX lines_by_order ON order_lines (order_id);
         INSERT INTO order_lines SELECT id * {LINES} + n, id, customer_id + n, total FROM orders CROSS JOIN {} ORDER BY id",
        rig.pick("bigint", "bigint", "integer"),
        rig.numbers(LINES),
    ));
    rig.sql(rig.pick("VACUUM ANALYZE", "ANALYZE TABLE orders, order_lines", "PRAGMA wal_checkpoint(TRUNCATE)"));
    shop::hurry(&rig, false);
    if is_loaded {
        rig.configure_from(&shop::url(&rig), PURGE);
        rig.load();
    }
    rig
}

/// Also gives the 99th percentile of the time that a write took, at 200 a second.
fn with_writes<T>(rig: &Rig, parents: u32, work: impl FnOnce() -> T) -> (T, Cost) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let application = scope.spawn(|| {
            let (mut client, mut times) = (rig.connect(), Vec::new());
            while !done.load(Ordering::Relaxed) {
                let (id, start) = (parents + 1 + times.len() as u32 * 37 % RECENT, Instant::now());
                client.run(&format!("UPDATE orders SET weight = weight + 1 WHERE id = {id}"));
                times.push(start.elapsed());
                thread::sleep(Duration::from_millis(5).saturating_sub(start.elapsed()));
            }
            times.sort();
            Cost { seconds: times[times.len() * 99 / 100].as_secs_f64(), usage: None }
        });
        let result = work();
        done.store(true, Ordering::Relaxed);
        (result, application.join().unwrap())
    })
}

fn ours(rig: &Rig, parents: u32) -> Option<Cost> {
    let cost = shop::ours(rig, &["purge", "old", "--execute"]);
    rig.expect(
        "SELECT count(*), count(_purged_at) FROM order_lines",
        &[&format!("{},{}", (parents + RECENT) * LINES, parents * LINES)],
    );
    cost
}

fn delete(rig: &Rig, parents: u32) -> Option<Cost> {
    let mut client = rig.connect();
    Some(Cost::of(|| {
        for first in (1..=parents).step_by(5000) {
            let range = format!("BETWEEN {first} AND {}", parents.min(first + 4999));
            client.run(&format!(
                "BEGIN; DELETE FROM order_lines WHERE order_id {range}; DELETE FROM orders WHERE id {range}; COMMIT"
            ));
            thread::sleep(Duration::from_millis(rig.pick(0, 0, 20)));
        }
    }))
}

/// It takes one table at a time, and is told which rows by their keys, which spares it a join.
fn pt_archiver(rig: &Rig, parents: u32) -> Option<Cost> {
    let archive = |table: &str, column: &str| {
        let source = format!(
            "S={},u=root,D={},t={table},A=utf8mb4",
            rig.source.server().folder.join("mysql.sock").display(),
            rig.source.name
        );
        let mut command = Command::new("pt-archiver");
        command.args([
            "--no-version-check",
            "--no-check-charset",
            "--bulk-delete",
            "--commit-each",
            "--buffer",
            "--nosafe-auto-increment",
        ]);
        command.args(["--limit", "5000", "--source", &source, "--where", &format!("{column} <= {parents}"), "--file"]);
        Cost::of_program(command.arg(rig.folder().join(table)))
    };
    let (lines, orders) = (archive("order_lines", "order_id")?, archive("orders", "id")?);
    let usage = lines.usage.zip(orders.usage).map(|(a, b)| (a.0 + b.0, a.1.max(b.1)));
    Some(Cost { seconds: lines.seconds + orders.seconds, usage })
}
