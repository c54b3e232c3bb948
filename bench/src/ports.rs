//! Reads rows through the SQL port, and the console's pages at their largest.

use std::process::Command;

use oncommit_testkit::{Output, http};

use crate::measure::{Cost, Report};
use crate::{Bench, shapes, shop};

pub fn sql(bench: &Bench) {
    let (rows, port) = (bench.rows / 5, "[sql]\nlisten = '127.0.0.1:0'\npassword = 'bench'");
    let rig = bench.shop("postgres", "triggers", rows);
    rig.configure(port);
    rig.load();
    let mut running = rig.follow();
    let ours = format!("postgres://bench:bench@{}/reports", running.word_after("sql: listening on "));
    let all = "SELECT id, customer_id, status, total, placed_at, note, paid, weight FROM orders";
    for (sql, rows) in [(all, rows), (&format!("{all} WHERE id = 7"), 1)] {
        let mut report = Report::new(&format!("The SQL port: {rows} rows to psql"));
        for (name, url) in [("oncommit", &ours), (&shop::name(&rig), &rig.source.url())] {
            let mut psql = Command::new("psql");
            psql.args(["-XAt", url, "-c", sql]);
            assert_eq!(Output::of(&mut psql).stdout.lines().count(), rows as usize, "{name}");
            report.row(name, bench.repeat(|| Cost::of_program(&psql)));
        }
    }
}

pub fn console(bench: &Bench, engine: &str) {
    let (rig, deliveries) = (bench.shop(engine, "triggers", 0), bench.rows / 5);
    shapes::add_tables(&rig, bench.portion(1000));
    let reaction = "[reactions.r]\ndatabase = 'shop'\ntable = 'orders'\ncommand = ['true']";
    rig.configure(&format!("skip = ['orders']\n{reaction}\n[console]\nlisten = '127.0.0.1:0'\npassword = 'bench'"));
    rig.load();
    rig.oncommit("pause r").exits(0);
    shop::insert(&rig, 0, deliveries);
    let mut running = rig.follow();
    let url = running.word_after("console: listening on ");
    let title = format!(
        "The console, with {} tables and {deliveries} queued deliveries in {}",
        bench.portion(1000),
        shop::name(&rig)
    );
    let mut report = Report::new(&title);
    for path in
        ["metrics", "api/status", "api/loads/all/tables", "api/deliveries?limit=100", "api/deliveries?state=dead"]
    {
        let get = || http().get(url.clone() + path).bearer_auth("bench").send()?.error_for_status()?.bytes();
        report.row(path, bench.repeat(|| Some(Cost::of(|| drop(get().unwrap())))));
    }
}
