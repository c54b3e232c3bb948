//! Loads tables unlike the standard one.

use oncommit_testkit::{Rig, fill};

use crate::measure::Report;
use crate::{Bench, copy, shop};

const ONCE: [&str; 2] = ["run", "--once"];

pub fn run(bench: &Bench, engine: &str) {
    let kinds = ["(id + N) % 1000", "status", "total", "placed_at"];
    let wide: String = (0..192).map(|n| format!(", {} AS c{n}", kinds[n % 4].replace('N', &n.to_string()))).collect();
    let plain = "id, customer_id, status, total, placed_at, paid, weight";
    for (shape, share, key) in [
        ("200 columns", 50, "id"),
        ("100 kB values", 2000, "id"),
        ("a UUID key", 5, "uid"),
        ("a composite key", 5, "customer_id, id"),
    ] {
        let (rows, rig) = (bench.rows / share, bench.shop(engine, "triggers", bench.rows / share));
        let long = rig.pick("repeat(note, 2500)", "repeat(note, 2500)", "replace(hex(zeroblob(2500)), '00', note)");
        let uuid = rig.pick("gen_random_uuid()", "CAST(md5(id) AS char(32))", "lower(hex(randomblob(16)))");
        let values = match key {
            "uid" => format!("orders.*, {uuid} AS uid"),
            _ if share == 50 => format!("orders.*{wide}"),
            _ if share == 2000 => format!("{plain}, {long} AS note"),
            _ => "*".into(),
        };
        let keyed = rig.pick(
            "ALTER TABLE orders ADD PRIMARY KEY",
            "ALTER TABLE orders ADD PRIMARY KEY",
            "CREATE UNIQUE INDEX k ON orders",
        );
        rig.sql(&format!("CREATE TABLE shaped AS SELECT {values} FROM orders; DROP TABLE orders; ALTER TABLE shaped RENAME TO orders; {keyed} ({key})"));
        rig.sql(rig.pick("VACUUM ANALYZE orders", "ANALYZE TABLE orders", "PRAGMA wal_checkpoint(TRUNCATE)"));
        rig.configure_from(
            &shop::url(&rig),
            &format!("[loads.all.table.orders]\nkey = {:?}", key.split(", ").collect::<Vec<_>>()),
        );
        let mut report = Report::new(&format!("{rows} rows with {shape}, from {}", shop::name(&rig)));
        report.row("oncommit's first copy", copy::ours(bench, &rig));
        copy::peers(bench, &rig, engine, &["dlt", "scanner"][bench.quick.into()..], &mut report);
        follow(
            bench,
            &rig,
            "UPDATE orders SET customer_id = customer_id + 1 WHERE id % 10 = 0",
            "a tenth of the rows",
            &mut report,
        );
    }

    let (rig, tables) = (bench.shop(engine, "triggers", 0), bench.portion(1000));
    add_tables(&rig, tables);
    rig.configure("");
    let mut report = Report::new(&format!("{tables} tables of 10 rows, from {}", shop::name(&rig)));
    report.row("oncommit's first copy", shop::ours(&rig, &ONCE));
    let everywhere: String = (0..tables).map(|n| format!("UPDATE t{n} SET n = n + 1 WHERE id = 1;")).collect();
    follow(bench, &rig, &everywhere, "a row in each", &mut report);

    let mut report = Report::new(&format!("Chinook, from {}", shop::name(&rig)));
    if std::env::var_os("DATA").is_none() {
        return report.row("oncommit, which needs DATA", None);
    }
    let rig = bench.shop(engine, "triggers", 0);
    fill(&rig, &[&format!("chinook/chinook-{engine}")]);
    rig.configure("");
    report.row("oncommit's first copy", shop::ours(&rig, &ONCE));
    report.row("verify", bench.repeat(|| shop::ours(&rig, &["verify"])));
}

fn follow(bench: &Bench, rig: &Rig, change: &str, changed: &str, report: &mut Report) {
    let catch_up = || {
        rig.sql(&format!("BEGIN; {}; COMMIT", change.trim_end_matches(';')));
        shop::ours(rig, &ONCE)
    };
    report.row(&format!("catch-up on {changed}"), bench.repeat(catch_up));
    report.row("verify", bench.repeat(|| shop::ours(rig, &["verify"])));
    report.row("run --once, with nothing to do", bench.repeat(|| shop::ours(rig, &ONCE)));
}

/// `t0`, `t1` and so on, of 10 rows each.
pub fn add_tables(rig: &Rig, count: u32) {
    let (mut client, numbers) = (rig.connect(), rig.numbers(10));
    shop::hurry(rig, true);
    for n in 0..count {
        client.run(&format!(
            "CREATE TABLE t{n} (id int PRIMARY KEY, n int, v text); INSERT INTO t{n} SELECT n, n, 'v' FROM {numbers}"
        ));
    }
    shop::hurry(rig, false);
}

/// What a small batch costs should follow the batch, and not its table.
pub fn sizes(bench: &Bench, engine: &str) {
    let rigs = [bench.rows / 25, bench.rows * 4].map(|rows| (rows, bench.shop(engine, "triggers", rows)));
    rigs.iter().for_each(|(_, rig)| drop(rig.load()));
    for is_scattered in [false, true] {
        let mut report = Report::new(&format!(
            "1,000 {} changes, from {}",
            if is_scattered { "scattered" } else { "recent" },
            shop::name(&rigs[0].1)
        ));
        for (rows, rig) in &rigs {
            let step = if is_scattered { rows / 1000 } else { 1 };
            let ids: Vec<_> = (0..1000).map(|n| (rows - n * step).to_string()).collect();
            let batch = || {
                rig.sql(&format!("UPDATE orders SET customer_id = customer_id + 1 WHERE id IN ({})", ids.join(",")));
                shop::ours(rig, &ONCE)
            };
            report.row(&format!("in {rows} rows"), bench.repeat(batch));
            shop::assert_same(rig, &mut rig.warehouse.connect());
        }
    }
}
