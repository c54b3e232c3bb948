//! Times oncommit beside its peers and its limits, in one run, and checks each one's result.

mod analysis;
mod catch_up;
mod chart;
mod clickhouse;
mod commands;
mod copy;
mod cost;
mod debezium;
mod freshness;
mod measure;
mod network;
mod ports;
mod purge;
mod shapes;
mod shop;
mod soak;
mod sync;
mod takeover;
mod webhooks;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    /// The first copy, `verify` and start-up
    Copy,
    CatchUp,
    Freshness,
    Cost,
    /// One transaction of twice the rows
    Transaction,
    Purge,
    /// Their upkeep, over four times the rows
    Rollups,
    Forecast,
    Webhooks,
    Sync,
    /// Those that no other workload times
    Commands,
    /// The SQL port
    Sql,
    Console,
    /// Wide rows, long values, other keys, many tables and Chinook
    Shapes,
    /// A small batch on a small table, and on one of four times the rows
    Sizes,
    /// Each job with 20 ms between it and its database
    Network,
    /// A small batch for every 50 rows, and then idleness
    Soak,
    /// The first copy and a catch-up, into ClickHouse
    Clickhouse,
    /// How soon a second process goes on with a load
    Takeover,
}

const SLOW_AT_ANY_SIZE: [Workload; 4] = [Workload::Network, Workload::Soak, Workload::Clickhouse, Workload::Takeover];

#[derive(Parser)]
pub struct Bench {
    /// [default: all, or with --quick all but the last four]
    workloads: Vec<Workload>,
    #[arg(long)]
    binary: String,
    /// A Python environment with the peers in it
    #[arg(long)]
    peers: PathBuf,
    /// The size of the first copy. The other sizes follow it
    #[arg(long, default_value = "5000000", default_value_if("quick", "true", "100000"))]
    rows: u32,
    /// The median of this many is reported
    #[arg(long, default_value = "3", default_value_if("quick", "true", "1"))]
    runs: usize,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "postgres,mysql,sqlite",
        default_value_if("quick", "true", "postgres")
    )]
    engines: Vec<String>,
    /// Leave the peers out
    #[arg(long)]
    alone: bool,
    /// Run once, small, and on PostgreSQL
    #[arg(long)]
    quick: bool,
    /// An SVG file to draw the ratios in
    #[arg(long)]
    chart: Option<PathBuf>,
}

fn main() {
    let bench = Bench::parse();
    let is_usual = |it: &Workload| bench.workloads.is_empty() && !(bench.quick && SLOW_AT_ANY_SIZE.contains(it));
    for workload in Workload::value_variants().iter().filter(|it| is_usual(it) || bench.workloads.contains(it)) {
        for (index, engine) in bench.engines.iter().enumerate() {
            match (workload, index == 0, engine == "sqlite") {
                (Workload::Copy, ..) => copy::run(&bench, engine),
                (Workload::CatchUp, ..) => catch_up::run(&bench, engine),
                (Workload::Freshness, ..) => freshness::run(&bench, engine),
                (Workload::Cost, ..) => cost::run(&bench, engine),
                (Workload::Transaction, ..) => catch_up::one_transaction(&bench, engine),
                (Workload::Purge, ..) => purge::run(&bench, engine),
                (Workload::Webhooks, ..) => webhooks::run(&bench, engine),
                (Workload::Sync, ..) => sync::run(&bench, engine),
                (Workload::Commands, ..) => commands::run(&bench, engine),
                (Workload::Console, ..) => ports::console(&bench, engine),
                (Workload::Shapes, ..) => shapes::run(&bench, engine),
                (Workload::Sizes, ..) => shapes::sizes(&bench, engine),
                (Workload::Network, _, false) => network::run(&bench, engine),
                (Workload::Takeover, _, false) => takeover::run(&bench, engine),
                // The source's engine makes no difference to these.
                (Workload::Rollups, true, _) => analysis::rollups(&bench, engine),
                (Workload::Forecast, true, _) => analysis::forecast(&bench),
                (Workload::Sql, true, _) => ports::sql(&bench),
                (Workload::Soak, true, _) => soak::run(&bench, engine),
                (Workload::Clickhouse, true, _) => clickhouse::run(&bench, engine),
                _ => {}
            }
        }
        if let Some(file) = &bench.chart {
            std::fs::write(file, chart::svg(&measure::LEADS.lock().unwrap())).unwrap();
        }
    }
}
