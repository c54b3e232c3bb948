//! Working off a backlog.

use std::collections::BTreeMap;
use std::process::Command;

use oncommit_testkit::{Database, Engine, Rig, eventually};

use crate::debezium::{Debezium, FAST};
use crate::measure::{Cost, Report, median};
use crate::{Bench, shop};

const LIMIT: &str = "limit: the server's log, to nowhere";

pub fn run(bench: &Bench, engine: &str) {
    let backlogs = [(bench.rows / 5, 100), (bench.rows / 25, 1)];
    for (changes, each) in backlogs.into_iter().take(if bench.quick { 1 } else { 2 }) {
        let (mut costs, mut name) = (BTreeMap::<_, Vec<_>>::new(), String::new());
        for capture in ["log", "triggers"].into_iter().filter(|capture| (engine, *capture) != ("sqlite", "log")) {
            for _ in 0..bench.runs {
                let rig = bench.shop(engine, capture, changes);
                race(bench, &rig, changes, each)
                    .into_iter()
                    .for_each(|(who, cost)| costs.entry(who).or_default().push(cost));
                name = shop::name(&rig);
            }
        }
        let mut report = Report::new(&format!("Catch-up: {changes} changes in transactions of {each}, on {name}"));
        costs.into_iter().for_each(|((order, who), costs)| {
            if order < 2 { report.row(&who, median(costs)) } else { report.peer(&who, median(costs)) }
        });
    }
}

/// Gives every contestant the same backlog. The numbers put their rows in order.
fn race(bench: &Bench, rig: &Rig, changes: u32, each: u32) -> Vec<((u8, String), Option<Cost>)> {
    let is_logged = rig.capture == "log";
    rig.load();
    let has_debezium = is_logged && Debezium::start(bench, rig, &FAST).and_then(|it| it.warm_up(rig)).is_some();
    let subscriber = (is_logged && rig.source.engine == Engine::Postgres && !bench.alone).then(|| subscribe(rig));
    let limit = is_logged.then(|| decoding_to_nowhere(rig));
    rig.load();
    write(rig, changes, each);

    let mut costs = vec![((0, format!("oncommit, {}", rig.capture)), shop::ours(rig, &["run", "--once"]))];
    shop::assert_same(rig, &mut rig.warehouse.connect());
    if let Some(limit) = limit {
        costs.push(((1, LIMIT.into()), Cost::of_program(&limit)));
        let debezium = has_debezium.then(|| Debezium::start(bench, rig, &FAST)).flatten();
        costs.push((
            (2, "Debezium, from its first change to its last".into()),
            debezium.and_then(|it| drain(&it, changes)),
        ));
    }
    costs.extend(
        subscriber.map(|subscriber| ((3, "PostgreSQL's subscriber".into()), Some(let_subscriber_go(rig, &subscriber)))),
    );
    costs
}

/// 60% inserts, 30% updates and 10% deletes, on a table that has as many rows as there are changes.
fn write(rig: &Rig, changes: u32, each: u32) {
    shop::hurry(rig, true);
    let (mut client, step) = (rig.connect(), each.max(10));
    client.run(&format!("CREATE TEMPORARY TABLE counting AS SELECT n FROM {} ORDER BY n", rig.numbers(step)));
    for first in (0..changes).step_by(step as usize) {
        let [inserts, updates, deletes] = [6, 3, 1].map(|tenths| step * tenths / 10);
        // Spread over the table, and never the same row twice.
        let old = |offset: u32| (2 + u64::from(first + offset) * 7919 % u64::from(changes - 1)).to_string();
        let statements = |count: u32, sql: &dyn Fn(u32, u32) -> String| {
            (0..count).step_by(each as usize).map(|at| sql(at, count.min(each)) + ";").collect::<String>()
        };
        let ids = |from: u32, count: u32| (from..from + count).map(old).collect::<Vec<_>>().join(",");
        let rows = |at: u32, count: u32| {
            let values = shop::values(rig, &format!("n + {}", changes + first + at));
            format!("INSERT INTO orders SELECT {values} FROM counting WHERE n <= {count}")
        };
        let all = statements(inserts, &rows)
            + &statements(updates, &|at, count| {
                format!("UPDATE orders SET customer_id = customer_id + 1 WHERE id IN ({})", ids(at, count))
            })
            + &statements(deletes, &|at, count| {
                format!("DELETE FROM orders WHERE id IN ({})", ids(updates + at, count))
            });
        client.run(&if each == 1 {
            all.split_inclusive(';').map(|sql| format!("BEGIN; {sql} COMMIT;")).collect()
        } else {
            format!("BEGIN; {all} COMMIT")
        });
    }
    shop::hurry(rig, false);
}

fn decoding_to_nowhere(rig: &Rig) -> Command {
    let mut admin = rig.source.admin();
    if rig.source.engine == Engine::MySql {
        let file = admin.select("FLUSH BINARY LOGS; SHOW BINARY LOGS").pop().unwrap()[0].clone().unwrap();
        let mut command = rig.source.server().client_program("mysqlbinlog", "root");
        command.args(["--raw", "--read-from-remote-server", "--to-last-log", &file]).current_dir(rig.folder());
        return command;
    }
    admin.run("SELECT pg_create_logical_replication_slot('limit', 'pgoutput')");
    let options = "'proto_version', '1', 'binary', 'true', 'publication_names', 'oncommit_all_pub'";
    let mut psql = rig.source.client_program();
    psql.args(["-c", &format!("COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('limit', NULL, NULL, {options})) TO STDOUT (FORMAT binary)")]);
    psql
}

/// Its start-up is not counted.
fn drain(debezium: &Debezium, changes: u32) -> Option<Cost> {
    let mut first = None;
    loop {
        let (at, seen, _) = debezium.next()?;
        first = first.or((seen > 10).then_some(at));
        if seen >= changes {
            return Some(Cost { seconds: (at - first?).as_secs_f64(), usage: None });
        }
    }
}

fn subscribe(rig: &Rig) -> Database {
    let copy = Database::on(Engine::Postgres, Some(rig.source.server().clone()), rig.folder());
    let (mut source, mut admin) = (rig.source.admin(), copy.admin());
    source.run("CREATE PUBLICATION theirs FOR TABLE orders");
    source.run("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')");
    source.run("ALTER SYSTEM SET wal_retrieve_retry_interval = '10ms'");
    source.run("SELECT pg_reload_conf()");
    copy.script(
        rig.source
            .dump(false)
            .split_inclusive(";\n")
            .filter(|sql| sql.contains("TABLE public.orders (") || sql.contains("orders_pkey PRIMARY"))
            .collect::<String>()
            .as_bytes(),
    );
    let place = format!("host=127.0.0.1 port={} user=root dbname={}", rig.source.server().port, rig.source.name);
    admin.run(&format!(
        "CREATE SUBSCRIPTION theirs CONNECTION '{place}' PUBLICATION theirs WITH (create_slot = false, binary = true)"
    ));
    eventually("r", || admin.value("SELECT srsubstate FROM pg_subscription_rel"));
    admin.run("ALTER SUBSCRIPTION theirs DISABLE");
    copy
}

fn let_subscriber_go(rig: &Rig, copy: &Database) -> Cost {
    let (mut admin, last) = (copy.admin(), rig.connect().value("SELECT max(id) FROM orders"));
    let cost = Cost::of(|| {
        admin.run("ALTER SUBSCRIPTION theirs ENABLE");
        while admin.value("SELECT (SELECT max(id) FROM orders) FROM pg_sleep(0.02)") != last {}
    });
    let rows = "SELECT count(*) FROM orders";
    eventually(rig.connect().value(rows), || admin.value(rows));
    shop::assert_same(rig, &mut admin);
    cost
}

pub fn one_transaction(bench: &Bench, engine: &str) {
    for capture in ["log", "triggers"].into_iter().filter(|capture| (engine, *capture) != ("sqlite", "log")) {
        let (rig, rows) = (bench.shop(engine, capture, 1), 2 * bench.rows);
        rig.load();
        let limit = (capture == "log").then(|| decoding_to_nowhere(&rig));
        shop::insert(&rig, 1, rows);
        let mut report = Report::new(&format!("One transaction of {rows} rows, on {}", shop::name(&rig)));
        report.row(&format!("oncommit, {capture}"), shop::ours(&rig, &["run", "--once"]));
        shop::assert_same(&rig, &mut rig.warehouse.connect());
        limit.iter().for_each(|limit| report.row(LIMIT, Cost::of_program(limit)));
    }
}
