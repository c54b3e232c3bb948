//! Keeping rollups up, and forecasting.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use oncommit_testkit::{Rig, Series, read_m3};

use crate::measure::{Cost, Report};
use crate::{Bench, shop};

const ROLLUP: &str = "[rollups.sales]\ndatabase = \"reports\"\nfrom = \"order_lines l JOIN orders o ON o.id = l.order_id\"\n\
    time = \"o.placed_at\"\nby = { status = \"o.status\" }\n";
const MEASURES: [(&str, &str); 2] = [
    ("a sum", "{ revenue = \"sum(l.amount)\" }"),
    ("a sum and a distinct count", "{ revenue = \"sum(l.amount)\", orders = \"count(DISTINCT o.id)\" }"),
];

/// Upkeep is what a batch costs with the rollup, less what one like it costs while that is paused.
pub fn rollups(bench: &Bench, engine: &str) {
    let (rig, lines) = (bench.shop(engine, "triggers", 0), 4 * bench.rows);
    let seconds = format!("1600000000 + n * {}", 5 * 365 * 86_400 / bench.rows);
    let placed = rig.pick("to_timestamp(S)", "from_unixtime(S)", "datetime(S, 'unixepoch')").replace('S', &seconds);
    shop::hurry(&rig, true);
    rig.sql(&format!(
        "CREATE TABLE order_lines (id {} PRIMARY KEY, order_id bigint, amount numeric(12,2))",
        rig.pick("bigint", "bigint", "integer")
    ));
    for first in (0..bench.rows).step_by(100_000) {
        let numbers = format!("(SELECT n + {first} AS n FROM {}) s", rig.numbers((bench.rows - first).min(100_000)));
        rig.sql(&format!(
            "INSERT INTO orders (id, status, placed_at) SELECT n, CASE n % 2 WHEN 0 THEN 'paid' ELSE 'new' END, {placed} FROM {numbers} ORDER BY n;
             INSERT INTO order_lines SELECT 4 * s.n + numbers.n, s.n, s.n % 97 FROM {numbers} CROSS JOIN {} ORDER BY 1",
            rig.numbers(4)
        ));
    }
    for (name, measures) in MEASURES {
        rig.configure_from(&shop::url(&rig), &format!("{ROLLUP}measures = {measures}"));
        rig.load();
        let batch = || {
            rig.sql(&format!("UPDATE order_lines SET amount = amount + 1 WHERE id > {}", lines + 4 - 1000));
            shop::ours(&rig, &["run", "--once"])
        };
        let (kept_up, mut without) = (bench.repeat(batch), Vec::new());
        rig.oncommit("verify sales").exits(0);
        let rebuilt = bench.repeat(|| {
            rig.oncommit("pause sales").exits(0);
            without.push(batch());
            rig.oncommit("resume sales").exits(0);
            batch()
        });
        let without = crate::measure::median(without).unwrap();
        let net = |cost: Option<Cost>| cost.map(|cost| Cost { seconds: cost.seconds - without.seconds, ..cost });
        let mut report =
            Report::new(&format!("Rollups of {name}, after 1,000 recent changes to {lines} lines of five years"));
        report.row("oncommit's upkeep", net(kept_up));
        report.row("rebuilding them", net(rebuilt));
        report.row("the batch itself, which neither counts", Some(without));
    }
}

/// `DATA` names the folder that has the M3 competition's series.
pub fn forecast(bench: &Bench) {
    let mut report = Report::new("Forecast: M3's 1,428 monthly series");
    let Some(all) = read_m3("monthly") else { return report.row("oncommit, which needs DATA", None) };
    let rig = Rig::new(&bench.binary, "sqlite_triggers");
    let text = Series::load(&all, &rig, 1);
    let [source, target] = ["series.csv", "forecasts.csv"].map(|name| rig.folder().join(name));
    fs::write(&source, text).unwrap();
    let error = |csv: &str| {
        let mut forecasts = HashMap::<_, Vec<f64>>::new();
        for line in csv.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
            forecasts.entry(line[0].to_owned()).or_default().push(line[2].parse().unwrap());
        }
        Series::smape(&all, |id| forecasts[id].clone())
    };
    let ours = ["forecast", "m3", "--per", "month", "--ahead", "18", "--format", "csv"];
    report.row(
        &format!("oncommit, with an sMAPE of {:.2}", error(&rig.run(&ours).stdout)),
        bench.repeat(|| shop::ours(&rig, &ours)),
    );
    for model in ["AutoETS", "AutoTheta"].into_iter().skip(bench.quick.into()).filter(|_| !bench.alone) {
        let mut peer = Command::new(bench.peers.join("bin/python"));
        peer.args([concat!(env!("CARGO_MANIFEST_DIR"), "/peers/forecast.py"), model]).args([&source, &target]);
        let cost = bench.repeat(|| Cost::of_program(&peer));
        let score =
            cost.map_or(String::new(), |_| format!(", with {:.2}", error(&fs::read_to_string(&target).unwrap())));
        report.peer(&format!("statsforecast's {model}{score}"), cost);
    }
}
