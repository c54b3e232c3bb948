//! A `[rollups.NAME]` entry of the config.

use indexmap::IndexMap;
use jiff::tz::TimeZone;
use oncommit_core::*;
use serde::Deserialize;

use super::{Calendar, Grain};
use crate::{Entry, Setup};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollup {
    pub database: String,
    pub from: String,
    pub time: String,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    #[serde(default)]
    pub by: IndexMap<String, String>,
    pub measures: IndexMap<String, String>,
    #[serde(default)]
    pub timezone: Zone,
    #[serde(default)]
    pub week_starts: Weekday,
    #[serde(default)]
    pub year_starts: Month,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Zone(TimeZone);

/// Days after Monday.
#[derive(Debug, Clone, Copy, Default, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Weekday(i8);

/// Months after January.
#[derive(Debug, Clone, Copy, Default, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Month(i8);

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        let zone = TimeZone::get(&name).ok().filter(|zone| zone.iana_name().is_some());
        zone.map(Self)
            .ok_or_else(|| format!("`{name}` is no time zone: write one such as \"UTC\" or \"Europe/Berlin\""))
    }
}

/// The index of the name that `typed` is, or is the first three or more letters of.
fn position(typed: &str, names: &str) -> std::result::Result<i8, String> {
    let found = names.split(' ').position(|name| typed.len() >= 3 && name.starts_with(&typed.to_lowercase()));
    found.map(|index| index as i8).ok_or_else(|| format!("`{typed}` is not one of {}", names.replace(' ', ", ")))
}

impl TryFrom<String> for Weekday {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        position(&name, "monday tuesday wednesday thursday friday saturday sunday").map(Self)
    }
}

impl TryFrom<String> for Month {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        position(&name, "january february march april may june july august september october november december")
            .map(Self)
    }
}

impl Rollup {
    pub fn calendar(&self) -> Calendar {
        Calendar { zone: self.timezone.0.clone(), week_start: self.week_starts.0, year_start: self.year_starts.0 }
    }

    /// Changes with anything that changes its figures.
    pub(crate) fn fingerprint(&self) -> i64 {
        let Self { from, time, filter, by, measures, week_starts, year_starts, .. } = self;
        let calendar = (self.timezone.0.iana_name(), week_starts.0, year_starts.0);
        stable_hash(&format!("{:?}", (from, time, filter, by, measures, calendar))) as i64
    }
}

#[derive(Clone, Copy)]
pub struct RollupEntry<'a> {
    pub name: &'a str,
    pub rollup: &'a Rollup,
    pub setup: Setup<'a>,
}

impl<'a> RollupEntry<'a> {
    /// Those into its warehouse, which keep it up.
    pub fn loads(self) -> impl Iterator<Item = Entry<'a>> {
        self.setup.loads().filter(move |entry| entry.load.to == self.rollup.database)
    }

    pub(crate) fn table(&self, grain: Grain, dialect: &dyn Dialect) -> TableName {
        dialect.place(TableName::new(None, format!("{}_{grain}", self.name)))
    }

    /// An error that points at one of its keys, such as `["measures", "revenue"]`.
    pub(crate) fn mistake(&self, key: &[&str], error: Error) -> Error {
        self.setup.databases.point(&[&["rollups", self.name], key].concat(), Error { kind: Kind::Config, ..error })
    }
}
