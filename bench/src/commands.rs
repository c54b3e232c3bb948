//! Times the commands that no other workload does, on a small shop and a large one.

use crate::measure::Report;
use crate::{Bench, shop};

const ENTRIES: &str =
    "[rollups.sales]\ndatabase = 'reports'\nfrom = 'orders'\ntime = 'placed_at'\nmeasures = { total = 'sum(total)' }
    [purges.old]\ndatabase = 'shop'\ntable = 'orders'\ncolumn = 'placed_at'\nolder_than = '1d'\nwhere = 'id % 2 = 0'
    [reactions.tell]\ndatabase = 'shop'\ntable = 'orders'\ncommand = ['true']";

pub fn run(bench: &Bench, engine: &str) {
    for rows in [bench.rows / 100, bench.rows / 5].into_iter().skip(bench.quick.into()) {
        let rig = bench.shop(engine, "triggers", rows);
        rig.configure_from(&shop::url(&rig), ENTRIES);
        let mut report = Report::new(&format!("Commands on {rows} orders, in {}", shop::name(&rig)));
        let mut time = |name: &str, more: &[&str]| {
            report.row(name, shop::ours(&rig, &Vec::from_iter(name.split(' ').chain(more.iter().copied()))));
        };
        time("init", &[&shop::url(&rig), "--config", "draft.toml"]);
        ["check", "plan", "run --once", "pause tell"].into_iter().for_each(|line| time(line, &[]));
        time("query", &["FROM orders", "--format", "csv"]);
        time("report", &["sales", "--per", "day"]);
        time("export", &["exported"]);
        time("backup", &["backup.duckdb"]);
        time("try", &["tell", "--out", "tried"]);
        ["purge old", "purge old --execute"].into_iter().for_each(|line| time(line, &[]));
        time("restore", &["old", "--where", "id % 100 = 0"]);
        time("erase", &["orders", "--where", "id % 100 = 2", "--execute"]);
        rig.sql("UPDATE orders SET paid = NOT paid WHERE id % 10 = 1");
        ["deliveries list", "deliveries discard tell", "adopt shop --as moved", "verify --repair"]
            .into_iter()
            .for_each(|line| time(line, &[]));
        let left = format!("{},{}", rows - rows.div_ceil(100), rows / 2 - rows / 100 - rows.div_ceil(100));
        rig.expect("SELECT count(*), count(_purged_at) FROM orders", &[&left]);
        time("uninstall", &[]);
    }
}
