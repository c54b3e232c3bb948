//! `oncommit run`: a thread for each entry, so that a stuck one holds back no other.

use std::thread;

use oncommit_core::{Error, Result, Until, lanes};
use oncommit_load::Entry;
use oncommit_load::purge::{self, PurgeEntry};

use oncommit_react::ReactionEntry;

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
    let (duties, setup) = (config.duties(&arguments.names)?, config.setup());
    let is_named = |name: &str| duties.iter().any(|duty| duty.name() == name);
    // A rollup is kept up by the loads of its warehouse.
    let feeds = |load: &Entry| setup.rollups().any(|it| is_named(it.name) && it.rollup.database == load.load.to);
    let loads: Vec<_> = setup.loads().filter(|entry| is_named(entry.name) || feeds(entry)).collect();
    let purges: Vec<_> = setup.purges().filter(|entry| is_named(entry.name)).collect();
    let reactions: Vec<_> = config.reactions().filter(|entry| is_named(entry.name)).collect();
    if duties.is_empty() {
        return Err(Error::config("the config has nothing to run").help("add [loads.NAME] or [reactions.NAME]"));
    }
    let until = if arguments.once { Until::CaughtUp } else { Until::Stopped };
    let work = |entry: Entry| {
        let errors = oncommit_load::run(entry, until).unwrap_or_else(|error| vec![error]);
        Health::worst(errors.into_iter().map(|error| report(&error.about(entry.name))))
    };
    // Loads rebuild from a purge's ledger, so it comes first. A `run` that goes on tries again at each purge.
    let installs = purges.iter().filter_map(|entry| Some(purge::install(*entry).err()?.about(entry.name)));
    let health =
        Health::worst(installs.filter(|error| arguments.once || !error.is_passing()).map(|error| report(&error)));
    // To a load from SQLite, each trigger is a migration. A reaction's worker reports what goes wrong here.
    let is_sqlite = |database: &String| matches!(config.databases[database], Database::Sqlite(_));
    for entry in reactions.iter().filter(|entry| !loads.is_empty() && is_sqlite(&entry.reaction.database)) {
        oncommit_react::install(*entry).ok();
    }
    let react = |entry: ReactionEntry| {
        oncommit_react::run(entry, until).map_or_else(|error| report(&error.about(entry.name)), |()| Health::Good)
    };
    let sweep = |entry: PurgeEntry| {
        purge::run(entry, until).map_or_else(|error| report(&error.about(entry.name)), |()| Health::Good)
    };
    if !arguments.once {
        return Ok(health.max(thread::scope(|scope| {
            let loading = scope.spawn(|| together(&loads, work));
            let reacting = scope.spawn(|| together(&reactions, react));
            together(&purges, sweep).max(lanes::join(loading)).max(lanes::join(reacting))
        })));
    }
    let health = health.max(together(&reactions, react));
    let mut loaded = together(&loads, work);
    // So is what another load installs.
    let again: Vec<_> = loads.iter().filter(|entry| is_sqlite(&entry.load.from)).copied().collect();
    if again.len() > 1 && loaded == Health::Good {
        loaded = together(&again, work);
    }
    Ok(health.max(loaded).max(together(&purges, sweep)))
}

fn together<E: Copy + Send>(entries: &[E], work: impl Fn(E) -> Health + Sync) -> Health {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = entries.iter().map(|&entry| scope.spawn(move || work(entry))).collect();
        Health::worst(threads.into_iter().map(lanes::join))
    })
}
