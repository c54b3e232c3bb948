//! `oncommit run`: a thread for each entry, so that a stuck one holds back no other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use oncommit_core::{Access, Error, Kind, Result, State, Until, lanes, meter};
use oncommit_duckdb::File;
use oncommit_load::Entry;
use oncommit_load::purge::{self, PurgeEntry};
use oncommit_react::ReactionEntry;
use oncommit_sync::ServiceEntry;

use super::Health;
use crate::config::Config;
use crate::database::Database;
use crate::report;

/// Under `--once`, how often services may answer each other before the rest is left for the next run.
const MOST_ROUNDS: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// Entries of the config [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Do all that is pending, then exit
    #[arg(long)]
    once: bool,
}

struct Entries<'a> {
    config: &'a Config,
    until: Until,
    loads: Vec<Entry<'a>>,
    purges: Vec<PurgeEntry<'a>>,
    reactions: Vec<ReactionEntry<'a>>,
    services: Vec<ServiceEntry<'a>>,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<Health> {
    let (duties, setup) = (config.duties(&arguments.names)?, config.setup());
    if duties.is_empty() && matches!(config.ports(), (None, None)) {
        return Err(
            Error::config("the config has nothing to run").help("add [loads.NAME], [reactions.NAME] or [topics.NAME]")
        );
    }
    config.port_errors().find(|_| !arguments.once).map_or(Ok(()), |(_, error)| Err(error))?;
    let is_named = |name: &str| duties.iter().any(|duty| duty.name() == name);
    // A rollup is kept up by the loads of its warehouse.
    let feeds = |load: &Entry| setup.rollups().any(|it| is_named(it.name) && it.rollup.database == load.load.to);
    let entries = Entries {
        config,
        until: if arguments.once { Until::CaughtUp } else { Until::Stopped },
        loads: setup.loads().filter(|entry| is_named(entry.name) || feeds(entry)).collect(),
        purges: setup.purges().filter(|entry| is_named(entry.name)).collect(),
        reactions: config.reactions().filter(|entry| is_named(entry.name)).collect(),
        services: config.services().filter(|entry| is_named(entry.name)).collect(),
    };
    Ok(entries.install().max(if arguments.once { entries.once() } else { entries.follow() }))
}

impl Entries<'_> {
    fn is_sqlite(&self, database: &str) -> bool {
        matches!(self.config.databases[database], Database::Sqlite(_))
    }

    /// What must be there before the work starts.
    fn install(&self) -> Health {
        // On SQLite each trigger is a migration to the others, and a service's first writes should
        // find the reactions in place. An entry's own worker reports what goes wrong here.
        let is_synced = |database: &str| self.services.iter().any(|service| service.database == database);
        for entry in
            self.reactions.iter().filter(|it| self.is_sqlite(&it.reaction.database) || is_synced(&it.reaction.database))
        {
            oncommit_react::install(*entry).ok();
        }
        self.services
            .iter()
            .filter(|it| self.is_sqlite(it.database))
            .for_each(|entry| drop(oncommit_sync::install(*entry)));
        // Loads rebuild from a purge's ledger. A `run` that goes on tries again at each purge.
        let errors = self.purges.iter().filter_map(|entry| Some(purge::install(*entry).err()?.about(entry.name)));
        Health::worst(
            errors.filter(|error| self.until == Until::CaughtUp || !error.is_passing()).map(|error| report(&error)),
        )
    }

    fn follow(&self) -> Health {
        let (console, sql) = self.config.ports();
        let jobs: [&(dyn Fn() -> Health + Sync); 6] = [
            &|| self.load(&self.loads),
            &|| self.purge(),
            &|| self.react(),
            &|| self.sync(),
            &|| served("console", console.map(|console| console.serve(self.config))),
            &|| served("sql", sql.map(|sql| sql.serve(&self.config.folder, self.warehouses()?))),
        ];
        together(&jobs, |job| job())
    }

    /// A reader's hold on a file would keep a load out, so one that is loaded is held for writing.
    fn warehouses(&self) -> Result<HashMap<String, (File, Access)>> {
        let mut files = HashMap::new();
        for (name, database) in &self.config.databases {
            let Database::DuckDb { path, memory_limit } = database else { continue };
            let is_loaded = self.config.setup().loads().any(|entry| entry.load.to == *name);
            let file = File::new(path, memory_limit.as_deref()).map_err(|error| error.about(name))?;
            files.insert(name.clone(), (file, if is_loaded { Access::Write } else { Access::Read }));
        }
        Ok(files)
    }

    /// In the order in which one job makes work for the next.
    fn once(&self) -> Health {
        let health = self.sync().max(self.react());
        let mut loaded = self.load(&self.loads);
        // To a load from SQLite, what another one installs is a migration.
        let again: Vec<_> = self.loads.iter().filter(|entry| self.is_sqlite(&entry.load.from)).copied().collect();
        if again.len() > 1 && loaded == Health::Good {
            loaded = self.load(&again);
        }
        health.max(loaded).max(self.purge())
    }

    fn load(&self, loads: &[Entry]) -> Health {
        together(loads, |entry| {
            let errors = oncommit_load::run(entry, self.until).unwrap_or_else(|error| vec![error]);
            Health::worst(errors.into_iter().map(|error| health([entry.name, &entry.load.from], Err(error))))
        })
    }

    fn purge(&self) -> Health {
        together(&self.purges, |entry| health([entry.name, &entry.purge.database], purge::run(entry, self.until)))
    }

    fn react(&self) -> Health {
        together(&self.reactions, |entry| {
            health([entry.name, &entry.reaction.database], oncommit_react::run(entry, self.until))
        })
    }

    fn sync(&self) -> Health {
        let is_once = self.until == Until::CaughtUp;
        let (has_moved, failed) =
            (AtomicBool::new(true), Vec::from_iter(self.services.iter().map(|_| AtomicBool::new(false))));
        let (mut worst, services) = (Health::Good, Vec::from_iter(self.services.iter().zip(&failed)));
        for _ in (0..if is_once { MOST_ROUNDS } else { 1 }).take_while(|_| has_moved.swap(false, Ordering::Relaxed)) {
            worst = worst.max(together(&services, |(entry, has_failed)| {
                let ran =
                    if has_failed.load(Ordering::Relaxed) { Ok(false) } else { oncommit_sync::run(*entry, self.until) };
                has_moved.fetch_or(ran == Ok(true), Ordering::Relaxed);
                has_failed.fetch_or(ran.is_err(), Ordering::Relaxed);
                health_of(entry, ran.map(drop))
            }));
        }
        for (entry, _) in services.iter().filter(|(_, has_failed)| is_once && !has_failed.load(Ordering::Relaxed)) {
            let stuck = Some(oncommit_sync::status(**entry)).filter(|status| status.state == State::Stuck);
            worst = worst
                .max(health_of(entry, stuck.and_then(|it| it.reason).map_or(Ok(()), |why| Err(Error::refused(why)))));
        }
        worst
    }
}

/// For an entry, by its name and its source.
fn health([name, database]: [&str; 2], result: Result<()>) -> Health {
    let Err(error) = result else { return Health::Good };
    meter::with(name, database, |reading| reading.ended = Some(error.one_line()));
    report(&error.about(name))
}

fn health_of(service: &ServiceEntry, result: Result<()>) -> Health {
    health([service.name, service.database], result.map_err(|error| error.about(service.database)))
}

fn served(port: &str, result: Option<Result<()>>) -> Health {
    let error = result.and_then(Result::err).filter(|error| error.kind != Kind::Interrupted);
    error.map_or(Health::Good, |error| report(&error.about(port)))
}

fn together<E: Copy + Send>(entries: &[E], work: impl Fn(E) -> Health + Sync) -> Health {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = entries.iter().map(|&entry| scope.spawn(move || work(entry))).collect();
        Health::worst(threads.into_iter().map(lanes::join))
    })
}
