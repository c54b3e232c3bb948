//! Many small batches, and what they leave behind.

use std::time::Duration;
use std::{fs, thread};

use oncommit_testkit::Running;

use crate::{Bench, shop};

const ROWS: u32 = 100_000;

pub fn run(bench: &Bench, engine: &str) {
    let (rig, batches) = (bench.shop(engine, "triggers", ROWS), if bench.quick { 100 } else { bench.rows / 50 });
    // A load rests for as long as its batch took, so a second halves the wait.
    let twin = "[loads.twin]\nfrom = 'shop'\nto = 'reports'\nschema = 'twin'";
    rig.configure_from(&shop::url(&rig), twin);
    rig.load();
    let (running, mut client) = (rig.follow(), rig.connect());
    println!("\nSmall batches, by two loads of {ROWS} rows each, from {}\n", shop::name(&rig));
    println!("| batches | warehouse MB | held on the source, MB | process MB |\n| ---: | ---: | ---: | ---: |");
    let (mut done, mut id) = (0, 0);
    let first = batch_number(&rig);
    for goal in [0, 10, 25, 50, 75, 100].map(|percent| batches * percent / 100) {
        while done < goal {
            for _ in 0..200 {
                id = (id + 7919) % ROWS;
                client.run(&format!("UPDATE orders SET customer_id = customer_id + 1 WHERE id = {id}"));
                thread::sleep(Duration::from_millis(5));
            }
            done = batch_number(&rig) - first;
        }
        let files = [rig.warehouse.path.clone(), rig.warehouse.path.with_added_extension("wal")];
        let warehouse: u64 = files.iter().filter_map(|file| Some(fs::metadata(file).ok()?.len())).sum();
        let status = rig.oncommit("status --format json").json();
        let held: f64 = (0..2).map(|load| status[load]["held_bytes"].as_f64().unwrap()).sum();
        println!("| {done} | {:.1} | {:.1} | {} |", warehouse as f64 / 1e6, held / 1e6, megabytes(&running));
    }
    rig.oncommit("verify").exits(0);
    let idle = Duration::from_secs(if bench.quick { 6 } else { 15 });
    thread::sleep(idle);
    let before = running.cpu_seconds();
    thread::sleep(idle);
    let share = (running.cpu_seconds() - before) / idle.as_secs_f64();
    println!("\nIdle afterwards, it holds {} MB and uses {:.1}% of a core.", megabytes(&running), 100.0 * share);
}

fn batch_number(rig: &oncommit_testkit::Rig) -> u32 {
    rig.query("SELECT sum(batch) FROM oncommit.loads")[0].parse().unwrap()
}

fn megabytes(running: &Running) -> u32 {
    running.status("VmRSS").trim_end_matches(" kB").parse::<u32>().unwrap() / 1024
}
