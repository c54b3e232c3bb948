//! A `[loads.NAME]` entry of the config.

use std::str::FromStr;

use croner::Cron;
use indexmap::IndexMap;
use oncommit_core::{Access, Capture, ColumnType, Error, Result, Source, Warehouse};
use serde::Deserialize;
use toml_writer::ToTomlKey;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub from: String,
    pub to: String,
    /// None loads every table.
    pub tables: Option<Vec<String>>,
    #[serde(default)]
    pub skip: Vec<String>,
    #[serde(default)]
    pub capture: Capture,
    pub schema: Option<String>,
    pub schedule: Option<Schedule>,
    #[serde(default)]
    pub table: IndexMap<String, TableOptions>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableOptions {
    pub rename_to: Option<String>,
    pub exclude: Vec<String>,
    pub rename: IndexMap<String, String>,
    pub types: IndexMap<String, ColumnType>,
    pub updated_at: Vec<String>,
    pub delete_log: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Schedule(Cron);

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        let hint = "write minute, hour, day, month and weekday, as in \"0 2 * * *\"";
        let schedule =
            Self(Cron::from_str(&text).map_err(|error| format!("`{text}` is no schedule ({error}): {hint}"))?);
        schedule.next().map_err(|error| error.message)?;
        Ok(schedule)
    }
}

impl Schedule {
    /// The next time that it names, in this machine's time zone.
    pub fn next(&self) -> Result<jiff::ZonedDateTime> {
        let next = self.0.find_next_occurrence(&jiff::ZonedDateTime::now(), false);
        next.map_err(|_| Error::config(format!("the schedule `{}` names no future time", self.0.as_str())))
    }
}

/// Opens what `[databases]` names.
pub trait Databases: Sync {
    fn source(&self, name: &str) -> Result<Box<dyn Source>>;
    fn warehouse(&self, name: &str, access: Access) -> Result<Box<dyn Warehouse>>;
}

/// One load, with what it needs from the rest of the config.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub load: &'a Load,
    pub all: &'a IndexMap<String, Load>,
    pub databases: &'a dyn Databases,
}

impl Entry<'_> {
    pub(crate) fn heading(&self, table: &impl ToString) -> String {
        heading(self.name, table)
    }
}

/// The heading under which a table's options are written.
pub fn heading(load: &str, table: &impl ToString) -> String {
    format!("[loads.{load}.table.{}]", table.to_string().to_toml_key())
}
