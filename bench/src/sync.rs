//! Carries edits from one service's database to another's, and lets a third join.

use std::process::Command;

use oncommit_testkit::{Database, Output, Rig, eventually};

use crate::measure::{Cost, Report};
use crate::{Bench, shop};

pub const EDIT: &str = "UPDATE orders SET customer_id = customer_id + 1, note = 'edited'";
const EDITED: &str = "SELECT count(*) FROM orders WHERE note = 'edited'";
const FIELDS: &str = "{ customer = 'customer_id', status = 'status', total = 'total', placed = 'placed_at', note = 'note', paid = 'paid', weight = 'weight' }";

pub fn run(bench: &Bench, engine: &str) {
    let (rows, mut joins) = (bench.rows / 25, Vec::new());
    let pair = || {
        let rig = bench.shop(engine, "log", rows);
        let other =
            Database::on(rig.source.engine, (engine != "sqlite").then(|| rig.source.server().clone()), rig.folder());
        shop::create(&rig, &other);
        (rig, other)
    };
    let mut report = Report::new(&format!(
        "Sync {rows} edits between two databases of {}",
        shop::name(&bench.shop(engine, "log", 0))
    ));
    let cost = bench.repeat(|| {
        let (rig, other) = pair();
        rig.write_config(format!(
            "[databases]\na = '{}'\nb = '{}'\n{}{}",
            rig.source.url(),
            other.url(),
            service("a"),
            service("b")
        ));
        joins.push(shop::ours(&rig, &["run", "--once"]));
        rig.sql(EDIT);
        let cost = shop::ours(&rig, &["run", "--once"]);
        shop::assert_same(&rig, &mut other.connect());
        cost
    });
    report.row("oncommit, both ways, on the SQLite bus", cost);
    if engine == "postgres" && !bench.alone {
        report.peer("Bucardo, both ways", bench.repeat(|| bucardo(pair(), rows)));
        report.row("limit: PostgreSQL's own subscriber, one way", bench.repeat(|| subscriber(pair(), rows)));
    }
    Report::new(&format!("Join: {rows} entities published, and all made in an empty table"))
        .row("oncommit", crate::measure::median(joins));
}

/// The config of a service that shares all of `orders`.
pub fn service(name: &str) -> String {
    format!("[topics.orders.services.{name}]\ntable = 'orders'\nkey = 'id'\npublish = {FIELDS}\nsubscribe = {FIELDS}\n")
}

fn subscriber((rig, other): (Rig, Database), rows: u32) -> Option<Cost> {
    let (mut copy, server) = (other.admin(), rig.source.server());
    rig.sql("CREATE PUBLICATION p FOR TABLE orders");
    rig.sql("SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    let source = format!("host=127.0.0.1 port={} user=root dbname={}", server.port, rig.source.name);
    copy.run(&format!("CREATE SUBSCRIPTION s CONNECTION '{source}' PUBLICATION p WITH (create_slot = false)"));
    eventually("r", || copy.value("SELECT srsubstate FROM pg_subscription_rel"));
    let lsn = |rig: &Rig| rig.connect().value("SELECT pg_current_wal_lsn()");
    let mut editor = rig.connect();
    editor.run(&format!("BEGIN; {EDIT}"));
    let (end, mut watcher) = (lsn(&rig), rig.source.admin());
    let cost = Cost::of(|| {
        editor.run("COMMIT");
        eventually("t", || watcher.value(&format!("SELECT bool_and(replay_lsn > '{end}') FROM pg_stat_replication")));
        eventually(rows.to_string(), || copy.value(EDITED));
    });
    copy.run("DROP SUBSCRIPTION s");
    Some(cost)
}

fn bucardo((rig, other): (Rig, Database), rows: u32) -> Option<Cost> {
    let server = rig.source.server();
    // It turns its settings to lower case.
    let path = std::env::temp_dir().join(format!("oncommit-bucardo-{}", server.port));
    std::fs::create_dir_all(&path).ok()?;
    let folder = path.display();
    let place = format!("--dbhost 127.0.0.1 --dbport {}", server.port);
    let run = |line: &str| {
        let output =
            Output::of(Command::new("bucardo").args(format!("{place} {line}").split(' ')).current_dir(rig.folder()));
        if output.code != Some(0) {
            eprintln!("bucardo {line}: {}{}", output.stdout, output.stderr);
        }
        (output.code == Some(0)).then_some(())
    };
    Command::new("bucardo").arg("--version").output().ok()?;
    other.script(rig.source.dump(true).replace(&rig.source.name, &other.name).as_bytes());
    server.admin("postgres").run("CREATE ROLE bucardo SUPERUSER LOGIN");
    server.admin("postgres").run("CREATE DATABASE bucardo OWNER bucardo");
    run(&format!("install --batch --dbuser bucardo --dbname bucardo --pid-dir {folder}"))?;
    run(&format!("set reason_file={folder}/reason warning_file={folder}/warning"))?;
    for (name, database) in [("a", &rig.source), ("b", &other)] {
        run(&format!("add db {name} dbname={} host=127.0.0.1 port={} user=root", database.name, server.port))?;
    }
    run("add table public.orders db=a")?;
    run("add sync s dbs=a:source,b:source tables=public.orders autokick=0")?;
    run(&format!("start --log-destination {folder}"))?;
    eventually(true, || run("kick s 30").is_some());
    rig.sql(EDIT);
    let mut copy = other.connect();
    let cost = Cost::of(|| {
        run("kick s 0");
        eventually(rows.to_string(), || copy.value(EDITED));
    });
    run("stop");
    eventually(false, || path.join("bucardo.mcp.pid").exists());
    std::fs::remove_dir_all(&path).ok();
    Some(cost)
}
