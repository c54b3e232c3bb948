//! A `[loads.NAME]` entry of the config.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use croner::Cron;
use indexmap::IndexMap;
use oncommit_core::{Capture, ColumnType, Error, Result, Table, stop};
use serde::Deserialize;
use toml_writer::ToTomlKey;
use wildmatch::WildMatch;

use crate::Setup;
use crate::archive::Layout;

#[derive(Clone, Default, Deserialize, schemars::JsonSchema)]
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
    #[serde(default)]
    pub deletes: Deletes,
    pub schema: Option<String>,
    pub hash_key: Option<String>,
    pub schedule: Option<Schedule>,
    #[serde(default)]
    pub table: IndexMap<String, TableOptions>,
}

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TableOptions {
    pub rename_to: Option<String>,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub exclude: Vec<String>,
    pub rename: IndexMap<String, String>,
    pub hash: Vec<String>,
    pub add: IndexMap<String, String>,
    pub history: Option<Versions>,
    pub key: Vec<String>,
    pub types: IndexMap<String, ColumnType>,
    pub updated_at: Vec<String>,
    pub delete_log: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Deletes {
    #[default]
    Remove,
    Mark,
}

/// Which versions of a row its history keeps.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Versions {
    EveryLoad,
    EveryCommit,
}

impl Load {
    /// Whether `tables` and `skip` let it in.
    pub(crate) fn chooses(&self, table: &Table) -> bool {
        let [short, long] = table.spellings();
        // Without its dot, a glob such as `p*` would match all of `public`.
        let matches = |glob: &String| {
            WildMatch::new(glob).matches(&short) || glob.contains('.') && WildMatch::new(glob).matches(&long)
        };
        self.tables.as_ref().is_none_or(|globs| globs.iter().any(matches)) && !self.skip.iter().any(matches)
    }

    pub(crate) fn options_of(&self, table: &Table) -> Option<&TableOptions> {
        self.table.iter().find(|(name, _)| table.is_called(name)).map(|(_, options)| options)
    }
}

impl TableOptions {
    pub(crate) fn conceals(&self, column: &String) -> bool {
        self.exclude.contains(column) || self.hash.contains(column)
    }

    pub(crate) fn expressions(&self) -> impl Iterator<Item = &String> {
        self.add.values().chain(&self.filter)
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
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
        self.after(&jiff::ZonedDateTime::now())
    }

    pub fn after(&self, time: &jiff::ZonedDateTime) -> Result<jiff::ZonedDateTime> {
        let next = self.0.find_next_occurrence(time, false);
        next.map_err(|_| Error::config(format!("the schedule `{}` names no future time", self.0.as_str())))
    }

    /// Tells when the entry next works, and sleeps until then.
    pub fn wait(&self, entry: &str) -> Result<()> {
        let next = self.next()?;
        tracing::info!("{entry}: next batch at {}", next.strftime("%F %T %Z"));
        // In short sleeps, since the clock may be set or the machine suspended.
        while let Ok(left) = Duration::try_from(jiff::Timestamp::now().duration_until(next.timestamp())) {
            stop::sleep(left.min(Duration::from_secs(10)))?;
        }
        Ok(())
    }
}

/// One load, with what it needs from the rest of the config.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub load: &'a Load,
    pub setup: Setup<'a>,
}

impl Entry<'_> {
    /// Where the files of one of its source's purges are.
    pub(crate) fn folder_of(&self, purge: &str, layout: &Layout) -> PathBuf {
        self.setup.purges.get(purge).map_or_else(|| layout.folder.clone(), |it| it.archive.join(purge))
    }

    pub(crate) fn heading(&self, table: &impl ToString) -> String {
        heading(self.name, table)
    }
}

/// The heading under which a table's options are written.
pub fn heading(load: &str, table: &impl ToString) -> String {
    format!("[loads.{load}.table.{}]", table.to_string().to_toml_key())
}
