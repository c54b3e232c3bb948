//! `oncommit run`: a thread for each entry, so that a stuck one holds back no other.

use std::thread;

use oncommit_core::{Error, Result, lanes};
use oncommit_load::purge::{self, PurgeEntry};
use oncommit_load::{Entry, Until};

use super::Health;
use crate::config::Config;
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
    Ok(health.max(thread::scope(|scope| {
        let mut loads: Vec<_> = entries.loads.into_iter().map(|entry| scope.spawn(move || work(entry))).collect();
        let loaded = Health::worst(loads.extract_if(.., |_| arguments.once).map(lanes::join));
        let purges: Vec<_> = entries.purges.into_iter().map(|entry| scope.spawn(move || sweep(entry))).collect();
        loaded.max(Health::worst(loads.into_iter().chain(purges).map(lanes::join)))
    })))
}
