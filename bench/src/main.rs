//! Times oncommit beside its peers and its limits, in one run, and checks each one's result.

mod analysis;
mod catch_up;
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
}

#[derive(Parser)]
pub struct Bench {
    /// [default: all]
    workloads: Vec<Workload>,
    #[arg(long)]
    binary: String,
    /// A Python environment with the peers in it
    #[arg(long)]
    peers: PathBuf,
    /// The size of the first copy. The other sizes follow it
    #[arg(long, default_value_t = 5_000_000)]
    rows: u32,
    /// The median of this many is reported
    #[arg(long, default_value_t = 3)]
    runs: usize,
    #[arg(long, value_delimiter = ',', default_value = "postgres,mysql,sqlite")]
    engines: Vec<String>,
    /// Leave the peers out
    #[arg(long)]
    alone: bool,
}

fn main() {
    let bench = Bench::parse();
    for workload in
        Workload::value_variants().iter().filter(|it| bench.workloads.is_empty() || bench.workloads.contains(it))
    {
        for engine in &bench.engines {
            match workload {
                Workload::Copy => copy::run(&bench, engine),
                Workload::CatchUp => catch_up::run(&bench, engine),
                Workload::Freshness => freshness::run(&bench, engine),
                Workload::Purge => purge::run(&bench, engine),
                Workload::Rollups if *engine == bench.engines[0] => analysis::rollups(&bench, engine),
                Workload::Forecast if *engine == bench.engines[0] => analysis::forecast(&bench),
                Workload::Sql if *engine == bench.engines[0] => ports::sql(&bench),
                Workload::Network if engine != "sqlite" => network::run(&bench, engine),
                Workload::Soak if *engine == bench.engines[0] => soak::run(&bench, engine),
                Workload::Rollups | Workload::Forecast | Workload::Sql | Workload::Network | Workload::Soak => {}
                Workload::Console => ports::console(&bench, engine),
                Workload::Shapes => shapes::run(&bench, engine),
                Workload::Sizes => shapes::sizes(&bench, engine),
                Workload::Sync => sync::run(&bench, engine),
                Workload::Cost => cost::run(&bench, engine),
                Workload::Webhooks => webhooks::run(&bench, engine),
                Workload::Transaction => catch_up::one_transaction(&bench, engine),
            }
        }
    }
}
