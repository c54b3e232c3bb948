//! Drains a backlog of webhooks to nginx, and times one from its commit when idle.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use oncommit_testkit::{Daemon, Output, Receiver, Rig, eventually};

use crate::measure::{Cost, Report, median};
use crate::{Bench, shop};

const COMMITS: u32 = 300;
const ENQUEUE: &str = "CREATE FUNCTION enqueue() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN PERFORM graphile_worker.add_job(''post'', json_build_object(''row'', NEW)); RETURN NULL; END';
    CREATE TRIGGER enqueue AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION enqueue()";

pub fn run(bench: &Bench, engine: &str) {
    let (messages, has_peer) = (bench.rows / 25, engine == "postgres" && !bench.alone);
    let nginx = Daemon::default();
    let (url, port) = (format!("http://127.0.0.1:{}/hook", nginx.port), nginx.port);
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path {name};")).concat();
    nginx.write(
        "nginx.conf",
        &format!(
            "daemon off; pid pid; events {{}} http {{ {folders} log_format dot .; access_log hits dot buffer=64k flush=1s;
             keepalive_requests 10000000; server {{ listen 127.0.0.1:{port}; return 204; }} }}"
        ),
    );
    nginx.spawn("/usr/sbin/nginx", "-p . -e stderr -c nginx.conf", "TERM");
    let drain = |command: &Command| {
        let before = nginx.read("hits").len();
        let cost = Cost::of_program(command)?;
        eventually(messages as usize, || (nginx.read("hits").len() - before) / 2);
        Some(cost)
    };
    let name = shop::name(&bench.shop(engine, "log", 0));
    let mut report = Report::new(&format!("Drain {messages} webhooks to nginx, from {name}"));
    let cost = bench.repeat(|| {
        let rig = ours(bench, engine, &url);
        shop::insert(&rig, 0, messages);
        drain(&rig.command(&["run", "--once"]))
    });
    report.row("oncommit, signed", cost);
    if has_peer {
        let cost = bench.repeat(|| {
            let rig = theirs(bench, &url)?;
            // Its `add_job` takes minutes for so many in one transaction.
            rig.sql("ALTER TABLE orders DISABLE TRIGGER enqueue");
            shop::insert(&rig, 0, messages);
            rig.sql(
                "SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(SELECT
                   ('post', json_build_object('row', o), NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec FROM orders o));
                 ANALYZE",
            );
            drain(graphile(bench, &rig, &url, "drain").env("JOBS", messages.to_string()))
        });
        report.peer("graphile-worker, batching on", cost);
    }
    report.row("limit: wrk, with no body", wrk(&url, messages));

    let mut report = Report::new(&format!("Commit to webhook when idle: the median, on {name}"));
    let cost = bench.repeat(|| {
        let receiver = Receiver::start();
        let rig = ours(bench, engine, &receiver.url());
        let _worker = rig.follow();
        latency(&rig, &receiver, bench.portion(COMMITS))
    });
    report.row("oncommit", cost);
    if has_peer {
        let cost = bench.repeat(|| {
            let receiver = Receiver::start();
            let rig = theirs(bench, &url)?;
            let mut worker = rig.spawn(&mut graphile(bench, &rig, &receiver.url(), "follow"));
            worker.wait_for("following");
            latency(&rig, &receiver, bench.portion(COMMITS))
        });
        report.peer("graphile-worker", cost);
    }
}

fn ours(bench: &Bench, engine: &str, url: &str) -> Rig {
    let rig = bench.shop(engine, "log", 0);
    let reaction =
        format!("database = 'shop'\ntable = 'orders'\nwebhook = {{ url = '{url}', secret = 'whsec_YmVuY2htYXJr' }}");
    rig.write_config(format!("[databases]\nshop = '{}'\n[reactions.hook]\n{reaction}", shop::url(&rig)));
    rig.load();
    rig
}

fn graphile(bench: &Bench, rig: &Rig, url: &str, mode: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/graphile.mjs")).arg(bench.peers.join("graphile"));
    command.args([&rig.source.url(), url, mode]);
    command
}

fn theirs(bench: &Bench, url: &str) -> Option<Rig> {
    let rig = bench.shop("postgres", "log", 0);
    Cost::of_program(&graphile(bench, &rig, url, "install"))?;
    rig.sql(ENQUEUE);
    Some(rig)
}

fn wrk(url: &str, messages: u32) -> Option<Cost> {
    let report = Output::of(Command::new("wrk").args(["-t1", "-c32", "-d3", url])).stdout;
    let rate: f64 = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"))?.trim().parse().ok()?;
    Some(Cost { seconds: f64::from(messages) / rate, usage: None })
}

/// From the answer to the COMMIT.
fn latency(rig: &Rig, receiver: &Receiver, count: u32) -> Option<Cost> {
    let mut client = rig.connect();
    let commit = |id: u32| {
        thread::sleep(Duration::from_millis(60 + u64::from(id) * 7 % 40));
        client.run(&format!("INSERT INTO orders VALUES ({})", shop::values(rig, &id.to_string())));
        Instant::now()
    };
    let commits: Vec<_> = (0..count).map(commit).collect();
    eventually(count as usize, || receiver.count());
    let delay = |request: &oncommit_testkit::Request| {
        let committed = commits[request.json()["row"]["id"].as_u64()? as usize];
        Some(Cost { seconds: (request.at - committed).as_secs_f64(), usage: None })
    };
    median(receiver.requests().iter().map(delay))
}
