//! The real binary against real servers. A test named `hazard_N_…` is one of the ways in which
//! tools of this kind have lost data.

mod api;
mod archive;
mod audit;
mod bank;
mod binlog;
mod clickhouse;
mod commands;
mod config;
mod connections;
mod console;
mod convergence;
mod couriers;
mod crashes;
mod deliveries;
mod documents;
mod examples;
mod failover;
mod forecasts;
mod formats;
mod gaps;
mod history;
mod keys;
mod manual;
mod migrations;
mod model;
mod options;
mod order;
mod partitions;
mod poll;
mod purges;
mod queue;
mod reactions;
mod refusals;
mod rollups;
mod s3;
mod sample_purges;
mod samples;
mod services;
mod shop;
mod slot;
mod soak;
mod sql_port;
mod standby;
mod topics;
mod values;
mod verify;
mod warehouses;

use oncommit_testkit::Rig;

const ROWS: &str = "SELECT id, v FROM t ORDER BY id";

fn rig(setup: &str) -> Rig {
    Rig::new(env!("CARGO_BIN_EXE_oncommit"), setup)
}

/// Makes and loads the table that most tests use, with the rows `1,a` and `2,b`.
fn with_t(rig: Rig) -> Rig {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, v varchar(50)); INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    rig.load();
    rig
}
