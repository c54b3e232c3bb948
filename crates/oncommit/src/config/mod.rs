//! The config file, checked as far as it can be without a database.

pub mod draft;
mod text;

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use oncommit_core::{Access, Error, MAX_ENTRY_NAME, Result, Source, Warehouse, nearest};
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
}

/// The same file again, for the lines on which loads name their databases.
#[derive(Deserialize)]
struct Places {
    #[serde(default)]
    loads: IndexMap<String, Ends>,
}

#[derive(Deserialize)]
struct Ends {
    from: Spanned<String>,
    to: Spanned<String>,
}

pub struct Config {
    pub databases: IndexMap<String, Database>,
    pub loads: IndexMap<String, Load>,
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
        for name in written.loads.keys() {
            check_name(name.get_ref(), &mut taken).map_err(|error| text.point(name.span(), error))?;
        }
        let loads = written.loads.into_iter().map(|(name, load)| (name.into_inner(), load)).collect();
        let config = Self { databases, loads };
        for Ends { from, to } in text.parse::<Places>()?.loads.values() {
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

    pub fn entry(&self, name: &str) -> Result<Entry<'_>> {
        let (name, load) = self.loads.get_key_value(name).ok_or_else(|| unknown("entry", name, self.loads.keys()))?;
        Ok(Entry { name, load, all: &self.loads, databases: self })
    }

    /// The entries with these names, or all of them if none is given.
    pub fn entries(&self, names: &[String]) -> Result<Vec<Entry<'_>>> {
        names.iter().try_for_each(|name| self.entry(name).map(drop))?;
        self.loads.keys().filter(|name| names.is_empty() || names.contains(name)).map(|name| self.entry(name)).collect()
    }
}

impl Databases for Config {
    fn source(&self, name: &str) -> Result<Box<dyn Source>> {
        self.database(name)?.source().map_err(|error| error.about(name))
    }

    fn warehouse(&self, name: &str, access: Access) -> Result<Box<dyn Warehouse>> {
        self.database(name)?.warehouse(access).map_err(|error| error.about(name))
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
