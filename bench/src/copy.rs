//! The first copy into DuckDB, and what is timed on its result.

use std::fs;
use std::process::Command;

use oncommit_testkit::{Database, Engine, Rig};

use crate::measure::{Cost, Report};
use crate::{Bench, shop};

pub fn run(bench: &Bench, engine: &str) {
    let rig = bench.shop(engine, "triggers", bench.rows);
    let title = format!("{} rows of {}", bench.rows, shop::name(&rig));
    let mut report = Report::new(&format!("First copy: {title}"));
    let copy = ours(bench, &rig);
    report.row("oncommit", copy);
    report.row("limit: the source's own read, to nowhere", bench.repeat(|| Cost::of_program(&read_to_nowhere(&rig))));
    report.row("limit: DuckDB's append, from memory", bench.repeat(|| Some(append(&rig))));
    peers(bench, &rig, engine, &["dlt", "sling", "scanner", "connectorx"], &mut report);

    let mut report = Report::new(&format!("Verify: {title}"));
    report.row("oncommit verify", bench.repeat(|| shop::ours(&rig, &["verify"])));
    report.row("limit: our first copy", copy);
    if engine == "mysql" && !bench.alone {
        report.peer("pt-table-sync", table_sync(bench, &rig));
    }

    let mut report = Report::new(&format!("Start-up: {title}"));
    report.row("limit: the engine's client, SELECT 1", bench.repeat(|| Cost::of_program(&client(&rig, "SELECT 1"))));
    report.row("oncommit status", bench.repeat(|| shop::ours(&rig, &["status"])));
    report.row("oncommit run --once", bench.repeat(|| shop::ours(&rig, &["run", "--once"])));
}

pub fn ours(bench: &Bench, rig: &Rig) -> Option<Cost> {
    bench.repeat(|| {
        rig.oncommit("uninstall").exits(0);
        fs::remove_file(&rig.warehouse.path).ok();
        shop::ours(rig, &["run", "--once"]).inspect(|_| shop::assert_same(rig, &mut rig.warehouse.connect()))
    })
}

pub fn peers(bench: &Bench, rig: &Rig, engine: &str, names: &[&str], report: &mut Report) {
    for peer in names.iter().filter(|_| !bench.alone) {
        let cost = bench.repeat(|| copy_with(bench, rig, engine, peer));
        match *peer {
            "dlt" | "sling" => report.peer(peer, cost),
            _ => report.row(&format!("{peer}, which keeps no position"), cost),
        }
    }
}

fn client(rig: &Rig, sql: &str) -> Command {
    let mut client = rig.source.client_program();
    client.args(rig.pick(&["-c"][..], &["--quick", "-e"], &[])).arg(sql);
    client
}

pub fn read_to_nowhere(rig: &Rig) -> Command {
    let every_value = "SELECT count(id), count(customer_id), max(status), sum(total), max(placed_at), max(note), sum(paid), sum(weight) FROM orders";
    client(rig, rig.pick("COPY orders TO STDOUT (FORMAT binary)", "SELECT * FROM orders", every_value))
}

fn append(rig: &Rig) -> Cost {
    let target = Database::new(Engine::DuckDb, rig.folder());
    let mut duckdb = target.connect();
    duckdb.run(&format!(
        "ATTACH '{}' AS loaded (READ_ONLY); ATTACH ':memory:' AS held; CREATE TABLE held.orders AS FROM loaded.orders; DETACH loaded",
        rig.warehouse.path.display(),
    ));
    Cost::of(|| duckdb.run("CREATE TABLE orders AS FROM held.orders; CHECKPOINT"))
}

fn copy_with(bench: &Bench, rig: &Rig, engine: &str, peer: &str) -> Option<Cost> {
    let folder = tempfile::tempdir().unwrap();
    let (target, source) = (Database::new(Engine::DuckDb, folder.path()), rig.source.url());
    let mut command;
    if peer == "sling" {
        let source =
            rig.pick(format!("{source}?sslmode=disable"), source.clone(), source.replace("sqlite:", "sqlite://"));
        let table = format!("{}.orders", rig.pick("public", &rig.source.name, "main"));
        // Sling would download these extensions of DuckDB's.
        let extensions = folder.path().join(".duckdb/extensions/v1.5.5").join(if cfg!(target_arch = "x86_64") {
            "linux_amd64"
        } else {
            "linux_arm64"
        });
        fs::create_dir_all(&extensions).unwrap();
        for name in ["json", "httpfs"] {
            let file = format!("{name}.duckdb_extension");
            fs::copy(
                bench.package(&format!("duckdb_extension_{name}")).join("extensions/v1.5.5").join(&file),
                extensions.join(file),
            )
            .ok()?;
        }
        command = Command::new(bench.package("sling_linux_amd64").join("bin/sling-linux-amd64"));
        command.args([
            "run",
            "--src-conn",
            &source,
            "--src-stream",
            &table,
            "--tgt-object",
            "main.orders",
            "--mode",
            "full-refresh",
        ]);
        command
            .args(["--tgt-conn", &target.url().replace("duckdb:", "duckdb://")])
            .env("DUCKDB_PATH", bench.peers.join("bin/duckdb"));
    } else {
        command = Command::new(bench.peers.join("bin/python"));
        command
            .args([concat!(env!("CARGO_MANIFEST_DIR"), "/peers/first_copy.py"), peer, engine, &source])
            .arg(&target.path);
    }
    command
        .envs([("RUNTIME__DLTHUB_TELEMETRY", "false"), ("SLING_DISABLE_TELEMETRY", "true")])
        .env("HOME", folder.path());
    Cost::of_program(command.current_dir(folder.path())).inspect(|_| shop::assert_same(rig, &mut target.connect()))
}

/// It compares two tables on the server, and fails if they differ.
fn table_sync(bench: &Bench, rig: &Rig) -> Option<Cost> {
    let (name, socket) = (&rig.source.name, rig.source.server().folder.join("mysql.sock"));
    rig.source.admin().run(
        "SET sql_log_bin = 0; CREATE DATABASE twin; CREATE TABLE twin.orders LIKE orders;
         INSERT INTO twin.orders SELECT * FROM orders",
    );
    let table = |database: &str| format!("S={},u=root,D={database},t=orders", socket.display());
    let mut command = Command::new("pt-table-sync");
    command.args([
        "--no-version-check",
        "--no-check-slave",
        "--no-check-master",
        "--print",
        "--chunk-size=100000",
        &table(name),
        &table("twin"),
    ]);
    bench.repeat(|| Cost::of_program(&command))
}
