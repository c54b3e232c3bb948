//! `oncommit run`: a thread for each entry, so that a stuck one holds back no other.

use std::thread;

use oncommit_core::{Error, Result, lanes};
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
    if entries.is_empty() {
        return Err(Error::config("the config has nothing to run").help("add [loads.NAME], with `from` and `to`"));
    }
    let until = if arguments.once { Until::CaughtUp } else { Until::Stopped };
    let work = |entry: Entry| {
        let errors = oncommit_load::run(entry, until).unwrap_or_else(|error| vec![error]);
        Health::worst(errors.into_iter().map(|error| report(&error.about(entry.name))))
    };
    Ok(thread::scope(|scope| {
        let threads: Vec<_> = entries.into_iter().map(|entry| scope.spawn(move || work(entry))).collect();
        Health::worst(threads.into_iter().map(lanes::join))
    }))
}
