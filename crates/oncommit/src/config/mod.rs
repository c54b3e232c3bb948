//! The config file, checked as far as it can be without a database.

pub mod draft;
mod suggestions;
mod text;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use oncommit_core::{Access, Error, MAX_ENTRY_NAME, Result, Source, Sources, Warehouse, nearest};
use oncommit_load::purge::{Purge, PurgeEntry};
use oncommit_load::rollup::{Rollup, RollupEntry};
use oncommit_load::{Databases, Load, Setup, Store};
use oncommit_port::Sql;
use oncommit_react::{Mail, Reaction, ReactionEntry};
use oncommit_sync::{BusConfig, ServiceEntry, Topic};
use serde::Deserialize;

use self::text::{Text, may_hold_secret};
use crate::console::Console;
use crate::database::{Database, no_warehouse};
use crate::duty::Duty;

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "oncommit.toml")]
struct Written {
    databases: IndexMap<String, String>,
    loads: IndexMap<String, Load>,
    rollups: IndexMap<String, Rollup>,
    purges: IndexMap<String, Purge>,
    mail: Option<Mail>,
    reactions: IndexMap<String, Reaction>,
    bus: Option<BusConfig>,
    topics: IndexMap<String, Topic>,
    console: Option<Console>,
    sql: Option<Sql>,
}

pub fn schema() -> schemars::Schema {
    // The draft that editors of TOML read.
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Written>()
}

pub struct Config {
    pub databases: IndexMap<String, Database>,
    /// Where relative paths start.
    pub folder: PathBuf,
    written: Written,
    text: Text,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let (text, folder) = (Text::read(path)?, path.parent().unwrap_or(Path::new("")));
        let mut written: Written = text.parse()?;
        let database = |(name, url): (&String, &String)| {
            Ok((name.clone(), Database::parse(url, folder).map_err(|error| text.point(&["databases", name], error))?))
        };
        let databases = written.databases.iter().map(database).collect::<Result<_>>()?;
        for (name, purge) in &mut written.purges {
            let resolved = <dyn Store>::resolve(folder, &purge.archive);
            purge.archive = resolved.map_err(|error| text.point(&["purges", name, "archive"], error))?;
        }
        for (name, topic) in &written.topics {
            let unplaced =
                written.reactions.values_mut().filter(|it| it.topic.as_ref() == Some(name) && it.database.is_empty());
            unplaced.for_each(|reaction| reaction.database = topic.services.keys().next().cloned().unwrap_or_default());
            for (notifier, reaction) in topic.notifiers(name) {
                if written.reactions.insert(notifier.clone(), reaction).is_some() {
                    let error =
                        Error::config(format!("{name} needs this name to email its conflicts")).help("rename it");
                    return Err(text.point(&["reactions", &notifier], error));
                }
            }
        }
        let folder = std::path::absolute(folder.join(".")).unwrap_or(folder.into()).components().collect();
        let config = Self { databases, folder, written, text };
        config.check().map(|()| config)
    }

    fn check(&self) -> Result<()> {
        let Written { loads, rollups, purges, .. } = &self.written;
        let at = |key: &[&str], checked: Result<()>| checked.map_err(|error| self.point(key, error));
        let mut taken = HashMap::new();
        for (name, load) in loads {
            at(&["loads", name], check_name(name, &mut taken))?;
            at(&["loads", name, "from"], self.check_source(&load.from))?;
            at(&["loads", name, "to"], self.check_warehouse(&load.to, &load.from))?;
        }
        for (name, rollup) in rollups {
            at(&["rollups", name], check_name(name, &mut taken))?;
            at(&["rollups", name, "database"], self.check_analytic(&rollup.database))?;
        }
        for (name, purge) in purges {
            at(&["purges", name], check_name(name, &mut taken))?;
            at(&["purges", name, "database"], self.check_source(&purge.database))?;
        }
        self.written
            .mail
            .iter()
            .try_for_each(Mail::validate)
            .map_err(|(key, error)| self.point(&["mail", key], error))?;
        at(&["console", "password"], self.written.console.iter().try_for_each(Console::validate))?;
        self.written.sql.iter().try_for_each(Sql::validate).map_err(|(key, error)| self.point(&["sql", key], error))?;
        at(&["sql"], self.written.sql.iter().try_for_each(|_| self.check_has_duckdb()))?;
        at(&["bus", "url"], self.written.bus.iter().try_for_each(BusConfig::validate))?;
        self.written.topics.keys().try_for_each(|name| at(&["topics", name], check_name(name, &mut taken)))?;
        for entry in self.services() {
            at(&["topics", entry.name, "services", entry.database], self.check_source(entry.database))?;
            entry.validate(self.written.mail.is_some())?;
        }
        for entry in self.reactions() {
            at(&["reactions", entry.name, "topic"], self.check_topic(entry.reaction))?;
            at(&["reactions", entry.name], check_name(entry.name, &mut taken))?;
            let missing = Error::config("the key `database` is missing").help("add it under this heading");
            let database = Some(&entry.reaction.database).filter(|name| !name.is_empty()).ok_or(missing);
            at(&["reactions", entry.name, "database"], database.and_then(|name| self.check_source(name)))?;
            entry.validate()?;
        }
        Ok(())
    }

    fn check_topic(&self, Reaction { topic, database, .. }: &Reaction) -> Result<()> {
        let (Some(name), topics) = (topic, &self.written.topics) else { return Ok(()) };
        let services = &topics.get(name).ok_or_else(|| unknown("topic", name, topics.keys()))?.services;
        if services.contains_key(database) {
            Ok(())
        } else {
            Err(unknown(&format!("service of {name}"), database, services.keys()))
        }
    }

    fn check_has_duckdb(&self) -> Result<()> {
        let has_one = self.databases.values().any(|database| matches!(database, Database::DuckDb { .. }));
        if has_one {
            Ok(())
        } else {
            Err(Error::config("the SQL port serves DuckDB warehouses, and there is none").help("remove [sql]"))
        }
    }

    fn check_analytic(&self, name: &str) -> Result<()> {
        match self.database(name)? {
            Database::DuckDb { .. } | Database::Postgres(_) | Database::ClickHouse(_) => Ok(()),
            _ => {
                Err(Error::config("rollups need a DuckDB, PostgreSQL or ClickHouse warehouse")
                    .help("add a load into one"))
            }
        }
    }

    fn check_source(&self, name: &str) -> Result<()> {
        let database = self.database(name)?;
        if database.can_be_source() { Ok(()) } else { Err(database.no_source()) }
    }

    fn check_warehouse(&self, name: &str, source: &str) -> Result<()> {
        match self.database(name)? {
            Database::Sqlite(_) => Err(no_warehouse()),
            _ if name == source => {
                Err(Error::config("a load cannot write to its own source").help("name another database"))
            }
            _ => Ok(()),
        }
    }

    pub fn database(&self, name: &str) -> Result<&Database> {
        self.databases.get(name).ok_or_else(|| unknown("database", name, self.databases.keys()))
    }

    pub fn ports(&self) -> (Option<&Console>, Option<&Sql>) {
        (self.written.console.as_ref(), self.written.sql.as_ref())
    }

    /// By port, why its certificate cannot be used. Only `run` and `check` need read it.
    pub fn port_errors(&self) -> impl Iterator<Item = (&str, Error)> {
        let (console, sql) = self.ports();
        let tried = [("console", console.map(|it| it.tls(&self.folder))), ("sql", sql.map(|it| it.tls(&self.folder)))];
        tried.into_iter().filter_map(|(port, tls)| Some((port, self.point(&[port, "cert"], tls?.err()?))))
    }

    pub fn setup(&self) -> Setup<'_> {
        let Written { loads, rollups, purges, .. } = &self.written;
        Setup { loads, purges, rollups, databases: self }
    }

    pub fn reactions(&self) -> impl Iterator<Item = ReactionEntry<'_>> {
        let (mail, folder) = (self.written.mail.as_ref(), &self.folder);
        self.written.reactions.iter().map(move |(name, reaction)| ReactionEntry {
            name,
            reaction,
            mail,
            folder,
            sources: self,
        })
    }

    pub fn services(&self) -> impl Iterator<Item = ServiceEntry<'_>> {
        let (Written { bus, reactions, topics, .. }, folder) = (&self.written, &self.folder);
        topics.iter().flat_map(move |(name, topic)| {
            let bus = bus.as_ref();
            topic.services.keys().map(move |database| ServiceEntry {
                name,
                topic,
                database,
                bus,
                reactions,
                folder,
                sources: self,
            })
        })
    }

    pub fn reaction(&self, name: &str) -> Result<ReactionEntry<'_>> {
        self.reactions()
            .find(|entry| entry.name == name)
            .ok_or_else(|| unknown("reaction", name, self.written.reactions.keys()))
    }

    pub fn purge(&self, name: &str) -> Result<PurgeEntry<'_>> {
        self.setup()
            .purges()
            .find(|entry| entry.name == name)
            .ok_or_else(|| unknown("purge", name, self.written.purges.keys()))
    }

    pub fn rollup(&self, name: &str) -> Result<RollupEntry<'_>> {
        self.setup()
            .rollups()
            .find(|entry| entry.name == name)
            .ok_or_else(|| unknown("rollup", name, self.written.rollups.keys()))
    }

    /// The entries with these names, or all of them if none is given.
    pub fn duties(&self, names: &[String]) -> Result<Vec<Box<dyn Duty + '_>>> {
        fn boxed<'a>(entry: impl Duty + 'a) -> Box<dyn Duty + 'a> {
            Box::new(entry)
        }
        let setup = self.setup();
        let mut all: Vec<_> =
            setup.loads().map(boxed).chain(setup.rollups().map(boxed)).chain(setup.purges().map(boxed)).collect();
        all.extend(self.services().map(boxed).chain(self.reactions().map(boxed)));
        let known: Vec<_> = all.iter().map(|duty| duty.name().to_owned()).collect();
        if let Some(name) = names.iter().find(|name| !known.contains(name)) {
            return Err(unknown("entry", name, known.iter()));
        }
        // A topic comes with the reactions that email its conflicts.
        let notifiers =
            self.services().filter(|entry| names.iter().any(|name| name == entry.name)).flat_map(|it| it.notifier());
        let names: Vec<_> = names.iter().cloned().chain(notifiers).collect();
        all.retain(|duty| names.is_empty() || names.iter().any(|name| name == duty.name()));
        Ok(all)
    }

    /// The warehouse that is named, or the only one.
    pub fn choose_warehouse<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str> {
        let files = self.databases.iter().filter(|(_, it)| matches!(it, Database::DuckDb { .. })).map(|(name, _)| name);
        let all: IndexSet<_> =
            self.written.loads.values().map(|load| &load.to).chain(files).map(String::as_str).collect();
        let all: Vec<_> = all.into_iter().collect();
        let message = match (named, &all[..]) {
            (Some(name), _) if all.contains(&name) => return Ok(name),
            (None, [only]) => return Ok(only),
            (_, []) => return Err(Error::config("the config has no warehouse").help("add a load")),
            (Some(name), _) => self.database(name).map(|_| format!("{name} is not a warehouse"))?,
            (None, _) => "the config has several warehouses".into(),
        };
        Err(Error::config(message).help(format!("add --database {}", all.join(", or "))))
    }
}

impl Sources for Config {
    fn source(&self, name: &str) -> Result<Box<dyn Source>> {
        self.database(name)?.source().map_err(|error| error.about(name))
    }

    fn point(&self, key: &[&str], error: Error) -> Error {
        self.text.point(key, error)
    }
}

impl Databases for Config {
    fn warehouse(&self, name: &str, access: Access) -> Result<Box<dyn Warehouse>> {
        self.database(name)?.warehouse(access).map_err(|error| error.about(name))
    }

    fn is_server(&self, name: &str) -> bool {
        !matches!(self.database(name), Ok(Database::DuckDb { .. } | Database::Sqlite(_)))
    }

    fn workbench(&self) -> Result<Box<dyn Warehouse>> {
        oncommit_duckdb::in_memory()
    }
}

/// An entry's name goes into the names of triggers and slots, where case and `-` do not count.
fn check_name(name: &str, taken: &mut HashMap<String, String>) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if !is_plain || !(1..=MAX_ENTRY_NAME).contains(&name.len()) {
        let help = format!("use up to {MAX_ENTRY_NAME} of a-z, A-Z, 0-9, _ and -");
        return Err(Error::config(format!("an entry cannot be called {name:?}")).help(help));
    }
    match taken.insert(name.to_ascii_lowercase().replace('-', "_"), name.into()) {
        Some(other) => Err(Error::config(format!("the name {name} is too much like {other}")).help("rename one")),
        None => Ok(()),
    }
}

fn unknown<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let mut known: Vec<_> = known.map(String::as_str).collect();
    known.dedup();
    // A URL in place of a name may hold a password.
    let shown = if may_hold_secret(name) { "that" } else { name };
    Error::config(format!("the config has no {noun} called {shown}")).help(match nearest(name, &known) {
        Some(likely) => format!("did you mean {likely}?"),
        None if known.is_empty() => "it has none; `oncommit init URL` writes a config".into(),
        None => format!("it has {}", known.join(", ")),
    })
}
