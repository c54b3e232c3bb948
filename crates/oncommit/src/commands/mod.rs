//! A file for each command.

mod adopt;
mod check;
mod conflicts;
mod deliveries;
mod describe;
mod erase;
mod export;
mod figures;
mod forecast;
mod init;
mod plan;
mod purge;
mod query;
mod rehearse;
mod report;
mod restore;
mod run;
pub mod status;
mod uninstall;
mod verify;

use std::path::Path;

use clap::Subcommand;
use oncommit_core::{Error, Result};

use crate::config::Config;
use crate::demo;
use crate::output::{Formatted, print};

/// The exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Good = 0,
    Failed = 1,
    Misconfigured = 2,
}

impl Health {
    fn worst(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().max().unwrap_or(Self::Good)
    }

    fn failed_if(has_failed: bool) -> Self {
        if has_failed { Self::Failed } else { Self::Good }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a small shop, and run all three jobs on it under live traffic
    #[command(after_help = "Example: oncommit demo --once")]
    Demo(demo::Arguments),
    /// Read a database, and write a config for it
    #[command(after_help = "Example: oncommit init postgres://app@localhost/shop")]
    Init(init::Arguments),
    /// Report every problem with its fix, and change nothing
    #[command(after_help = "Example: oncommit check --format json")]
    Check(Formatted),
    /// Print the SQL that `run` would execute on each database
    #[command(after_help = "Example: oncommit plan --database shop > install.sql")]
    Plan(plan::Arguments),
    /// Install what is missing, and work until stopped
    #[command(after_help = "Example: oncommit run --once")]
    Run(run::Arguments),
    /// Show each entry's state, lag and backlog
    #[command(after_help = "Example: oncommit status --format json")]
    Status(status::Arguments),
    /// Hold an entry's work, while changes go on being captured
    #[command(after_help = "Example: oncommit pause everything")]
    Pause {
        /// An entry of the config
        name: String,
    },
    /// Let a paused entry go on
    #[command(after_help = "Example: oncommit resume everything")]
    Resume {
        /// An entry of the config
        name: String,
    },
    /// Run one read-only statement on a warehouse
    #[command(after_help = "Example: oncommit query 'SELECT sum(total) FROM orders' --format csv")]
    Query(query::Arguments),
    /// Compare every value in source and warehouse
    #[command(after_help = "Example: oncommit verify --repair")]
    Verify(verify::Arguments),
    /// Show a rollup's figures with their trend
    #[command(after_help = "Example: oncommit report sales --per month --chart sales.png")]
    Report(report::Arguments),
    /// Forecast a rollup's measure, for every group
    #[command(after_help = "Example: oncommit forecast sales --measure revenue --per month --ahead 3")]
    Forecast(forecast::Arguments),
    /// Say which old rows would go to the archive, or with --execute move them
    #[command(after_help = "Example: oncommit purge old_orders --execute")]
    Purge(purge::Arguments),
    /// Put purged rows back in the source, with their children
    #[command(after_help = "Example: oncommit restore old_orders --where 'id = 1042'")]
    Restore(restore::Arguments),
    /// Remove or blank rows in the archive, in history, and where purged or marked deleted
    #[command(after_help = "Example: oncommit erase orders --where 'customer_id = 7' --set address=NULL --execute")]
    Erase(erase::Arguments),
    /// Write a warehouse's tables as Parquet
    #[command(after_help = "Example: oncommit export out")]
    Export(export::Export),
    /// Copy a DuckDB warehouse to a file that can take its place
    #[command(after_help = "Example: oncommit backup monday.duckdb")]
    Backup(export::Backup),
    /// Render a reaction for existing rows into files, and send nothing
    #[command(after_help = "Example: oncommit try invoice --where 'id = 1042' --out preview")]
    Try(rehearse::Arguments),
    /// List, show, retry or discard the messages that have not gone
    #[command(subcommand, after_help = "Example: oncommit deliveries list --state dead")]
    Deliveries(deliveries::Command),
    /// List, show or resolve the writes to a topic that conflicted
    #[command(subcommand, after_help = "Example: oncommit conflicts list")]
    Conflicts(conflicts::Command),
    /// Say what a database with an unexpected identity or past is
    #[command(after_help = "Example: oncommit adopt shop --as restored")]
    Adopt(adopt::Arguments),
    /// Remove entries' triggers, tables and slots from their sources
    #[command(after_help = "Example: oncommit uninstall everything")]
    Uninstall(uninstall::Arguments),
    /// Print the script that completes these commands in a shell
    #[command(after_help = "Example: oncommit completions bash > ~/.local/share/bash-completion/completions/oncommit")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print a JSON Schema of the config, for an editor
    #[command(after_help = "Example: oncommit schema > oncommit.schema.json")]
    Schema,
}

impl Command {
    pub fn run(self, path: &Path) -> Result<Health> {
        match self {
            Self::Demo(arguments) => demo::run(&arguments),
            Self::Init(arguments) => init::run(path, &arguments),
            Self::Completions { shell } => describe::completions(shell),
            Self::Schema => describe::schema(),
            command => command.run_with(&Config::read(path)?),
        }
    }

    pub fn run_with(self, config: &Config) -> Result<Health> {
        match self {
            Self::Demo(_) | Self::Init(_) | Self::Completions { .. } | Self::Schema => {
                Err(Error::config("it takes no config"))
            }
            Self::Check(Formatted { format }) => check::run(config, format),
            Self::Plan(arguments) => plan::run(config, &arguments),
            Self::Run(arguments) => run::run(config, &arguments),
            Self::Status(arguments) => status::run(config, &arguments),
            Self::Pause { name } => set_paused(config, &name, true),
            Self::Resume { name } => set_paused(config, &name, false),
            Self::Query(arguments) => query::run(config, &arguments),
            Self::Verify(arguments) => verify::run(config, &arguments),
            Self::Report(arguments) => report::run(config, &arguments),
            Self::Forecast(arguments) => forecast::run(config, &arguments),
            Self::Purge(arguments) => purge::run(config, &arguments),
            Self::Restore(arguments) => restore::run(config, &arguments),
            Self::Erase(arguments) => erase::run(config, &arguments),
            Self::Export(arguments) => export::export(config, &arguments),
            Self::Backup(arguments) => export::backup(config, &arguments),
            Self::Try(arguments) => rehearse::run(config, &arguments),
            Self::Deliveries(command) => deliveries::run(config, command),
            Self::Conflicts(command) => conflicts::run(config, command),
            Self::Adopt(arguments) => adopt::run(config, &arguments),
            Self::Uninstall(arguments) => uninstall::run(config, &arguments),
        }
    }
}

fn set_paused(config: &Config, name: &str, paused: bool) -> Result<Health> {
    config.duties(&[name.into()])?.iter().try_for_each(|duty| duty.set_paused(paused))?;
    print(format_args!("{name} is {}", if paused { "paused, and will catch up when resumed" } else { "resumed" }))?;
    Ok(Health::Good)
}

/// For clap.
fn assignment(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, then =, then its value")?;
    Ok((name.trim().into(), value.trim().into()))
}
