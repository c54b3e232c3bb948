//! The config file, checked as far as it can be without a database.

pub mod draft;
mod suggestions;
mod text;

use std::collections::HashMap;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use oncommit_core::{Access, Error, MAX_ENTRY_NAME, Result, Source, Warehouse, nearest};
use oncommit_load::purge::{Purge, PurgeEntry};
use oncommit_load::{Databases, Entry, Load};
use serde::Deserialize;
use toml::Spanned;

use self::text::{Text, may_hold_secret};
use crate::database::{Database, no_source, no_warehouse};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    databases: IndexMap<String, Spanned<String>>,
    #[serde(default)]
    loads: IndexMap<Spanned<String>, Load>,
    #[serde(default)]
    purges: IndexMap<Spanned<String>, Purge>,
}

/// The same file again, for the lines on which entries name their databases.
#[derive(Deserialize)]
struct Places {
    #[serde(default)]
    loads: IndexMap<String, Ends>,
    #[serde(default)]
    purges: IndexMap<String, Whereabouts>,
}

#[derive(Deserialize)]
struct Whereabouts {
    database: Spanned<String>,
    archive: Option<Spanned<String>>,
}

#[derive(Deserialize)]
struct Ends {
    from: Spanned<String>,
    to: Spanned<String>,
}

pub struct Config {
    pub databases: IndexMap<String, Database>,
    pub loads: IndexMap<String, Load>,
    pub purges: IndexMap<String, Purge>,
}

/// Some of a config's entries, by kind.
pub struct Entries<'a> {
    pub loads: Vec<Entry<'a>>,
    pub purges: Vec<PurgeEntry<'a>>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let (text, folder) = (Text::read(path)?, path.parent().unwrap_or(Path::new("")));
        let written: Written = text.parse()?;
        let database = |(name, url): (String, Spanned<String>)| {
            Ok((name, Database::parse(url.get_ref(), folder).map_err(|error| text.point(url.span(), error))?))
        };
        let databases = written.databases.into_iter().map(database).collect::<Result<_>>()?;
        let mut taken = HashMap::new();
        for name in written.loads.keys().chain(written.purges.keys()) {
            check_name(name.get_ref(), &mut taken).map_err(|error| text.point(name.span(), error))?;
        }
        let loads = written.loads.into_iter().map(|(name, load)| (name.into_inner(), load)).collect();
        let placed = |(name, purge): (Spanned<String>, Purge)| {
            let archive = folder.join(&purge.archive);
            (name.into_inner(), Purge { archive: std::path::absolute(&archive).unwrap_or(archive), ..purge })
        };
        let config = Self { databases, loads, purges: written.purges.into_iter().map(placed).collect() };
        let places = text.parse::<Places>()?;
        for Whereabouts { database, archive } in places.purges.values() {
            config.check_source(database.get_ref()).map_err(|error| text.point(database.span(), error))?;
            if let Some(url) = archive.as_ref().filter(|archive| archive.get_ref().contains("://")) {
                return Err(text.point(url.span(), Error::config("an archive cannot be a URL").help("name a folder")));
            }
        }
        for Ends { from, to } in places.loads.values() {
            config.check_source(from.get_ref()).map_err(|error| text.point(from.span(), error))?;
            config.check_warehouse(to.get_ref(), from.get_ref()).map_err(|error| text.point(to.span(), error))?;
        }
        Ok(config)
    }

    fn check_source(&self, name: &str) -> Result<()> {
        if matches!(self.database(name)?, Database::DuckDb { .. }) { Err(no_source()) } else { Ok(()) }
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

    /// Whether any entry names this database.
    pub fn is_used(&self, database: &str) -> bool {
        self.loads.values().any(|load| load.from == database || load.to == database)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.loads.keys().chain(self.purges.keys())
    }

    pub fn purge(&self, name: &str) -> Result<PurgeEntry<'_>> {
        let (name, purge) =
            self.purges.get_key_value(name).ok_or_else(|| unknown("purge", name, self.purges.keys()))?;
        Ok(PurgeEntry { name, purge, all: &self.purges, loads: &self.loads, databases: self })
    }

    /// The entries with these names, or all of them if none is given.
    pub fn entries(&self, names: &[String]) -> Result<Entries<'_>> {
        if let Some(name) = names.iter().find(|name| !self.names().any(|known| known == *name)) {
            return Err(unknown("entry", name, self.names()));
        }
        let is_named = |name: &String| names.is_empty() || names.contains(name);
        let loads = self.loads.iter().filter(|(name, _)| is_named(name));
        Ok(Entries {
            loads: loads
                .map(|(name, load)| Entry { name, load, all: &self.loads, purges: &self.purges, databases: self })
                .collect(),
            purges: self
                .purges
                .keys()
                .filter(|name| is_named(name))
                .map(|name| self.purge(name))
                .collect::<Result<_>>()?,
        })
    }

    /// The warehouse that is named, or the only one.
    pub fn choose_warehouse<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str> {
        let files = self.databases.iter().filter(|(_, it)| matches!(it, Database::DuckDb { .. })).map(|(name, _)| name);
        let all: IndexSet<_> = self.loads.values().map(|load| &load.to).chain(files).map(String::as_str).collect();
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

impl Databases for Config {
    fn source(&self, name: &str) -> Result<Box<dyn Source>> {
        self.database(name)?.source().map_err(|error| error.about(name))
    }

    fn warehouse(&self, name: &str, access: Access) -> Result<Box<dyn Warehouse>> {
        self.database(name)?.warehouse(access).map_err(|error| error.about(name))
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
    let known: Vec<_> = known.map(String::as_str).collect();
    // A URL in place of a name may hold a password.
    let shown = if may_hold_secret(name) { "that" } else { name };
    Error::config(format!("the config has no {noun} called {shown}")).help(match nearest(name, &known) {
        Some(likely) => format!("did you mean {likely}?"),
        None if known.is_empty() => "it has none; `oncommit init URL` writes a config".into(),
        None => format!("it has {}", known.join(", ")),
    })
}
