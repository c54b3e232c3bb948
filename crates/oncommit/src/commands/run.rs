//! `oncommit run`: a thread for each entry, so that a stuck one holds back no other.

use std::thread;

use oncommit_core::{Error, Result, lanes};
use oncommit_load::purge::{self, PurgeEntry};
use oncommit_load::{Entry, Until};

use super::Health;
use crate::config::Config;
use crate::database::Database;
use crate::report;

#[derive(clap::Args)]
pub struct Arguments {
    /// Entries of the config [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Do all that is pending, then exit
    #[arg(long)]
    once: bool,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<Health> {
    let entries = config.entries(&arguments.names)?;
    if entries.loads.is_empty() && entries.purges.is_empty() {
        return Err(Error::config("the config has nothing to run").help("add [loads.NAME], with `from` and `to`"));
    }
    let until = if arguments.once { Until::CaughtUp } else { Until::Stopped };
    let work = |entry: Entry| {
        let errors = oncommit_load::run(entry, until).unwrap_or_else(|error| vec![error]);
        Health::worst(errors.into_iter().map(|error| report(&error.about(entry.name))))
    };
    // Loads rebuild from a purge's ledger, so it comes first. A `run` that goes on tries again at each purge.
    let installs = entries.purges.iter().filter_map(|entry| Some(purge::install(*entry).err()?.about(entry.name)));
    let health =
        Health::worst(installs.filter(|error| arguments.once || !error.is_passing()).map(|error| report(&error)));
    let sweep = |entry: PurgeEntry| {
        purge::run(entry, until).map_or_else(|error| report(&error.about(entry.name)), |()| Health::Good)
    };
    if !arguments.once {
        return Ok(health.max(thread::scope(|scope| {
            let loads = scope.spawn(|| together(&entries.loads, work));
            together(&entries.purges, sweep).max(lanes::join(loads))
        })));
    }
    let mut loaded = together(&entries.loads, work);
    // To a load from SQLite, what another one installs is a migration.
    let is_from_sqlite = |entry: &&Entry| matches!(config.databases[&entry.load.from], Database::Sqlite(_));
    let again: Vec<_> = entries.loads.iter().filter(is_from_sqlite).copied().collect();
    if again.len() > 1 && loaded == Health::Good {
        loaded = together(&again, work);
    }
    Ok(health.max(loaded).max(together(&entries.purges, sweep)))
}

fn together<E: Copy + Send>(entries: &[E], work: impl Fn(E) -> Health + Sync) -> Health {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = entries.iter().map(|&entry| scope.spawn(move || work(entry))).collect();
        Health::worst(threads.into_iter().map(lanes::join))
    })
}
