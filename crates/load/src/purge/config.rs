//! A `[purges.NAME]` entry of the config.

use std::path::PathBuf;
use std::str::FromStr;

use jiff::{Span, ZonedDateTime};
use oncommit_core::{Error, Result};
use serde::Deserialize;

use crate::archive::folder::Folder;
use crate::config::Schedule;
use crate::{Entry, Setup};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Purge {
    pub database: String,
    pub table: String,
    pub column: String,
    pub older_than: Age,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    #[serde(default)]
    pub with: Vec<String>,
    /// A folder or `s3://BUCKET/PREFIX`. Absolute, once the config is read.
    #[serde(default = "default_archive")]
    pub archive: PathBuf,
    #[serde(default)]
    pub discard: Vec<String>,
    #[serde(default)]
    pub allow_triggers: Vec<String>,
    pub schedule: Option<Schedule>,
}

fn default_archive() -> PathBuf {
    "archive".into()
}

impl Purge {
    pub(crate) fn folder(&self, name: &str) -> Result<Folder> {
        Folder::open(self.archive.join(name))
    }
}

/// A length of time, such as `90d`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Age(Span, pub String);

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let spelling = text.trim().to_lowercase();
        if spelling.strip_suffix('m').is_some_and(|number| !number.ends_with(char::is_alphabetic)) {
            return Err(format!("`{text}` could mean months or minutes: write mo or min"));
        }
        let span = spelling.parse::<Span>().ok().filter(|span| !span.is_negative());
        let age = span.map(|span| Self(span, spelling)).filter(|age| age.ago().is_ok_and(|time| time > i64::MIN / 200));
        age.ok_or_else(|| format!("`{text}` is no length of time: write one such as 12h, 90d, 6mo or 2y"))
    }
}

impl TryFrom<String> for Age {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        text.parse()
    }
}

impl Age {
    fn from_now(span: Span) -> Result<i64> {
        let time = ZonedDateTime::now().checked_add(span).map_err(|error| Error::config(error.to_string()))?;
        Ok(time.timestamp().as_microsecond())
    }

    pub fn ago(&self) -> Result<i64> {
        Self::from_now(-self.0)
    }

    pub fn ahead(&self) -> Result<i64> {
        Self::from_now(self.0)
    }
}

/// One purge, with what it needs from the rest of the config.
#[derive(Clone, Copy)]
pub struct PurgeEntry<'a> {
    pub name: &'a str,
    pub purge: &'a Purge,
    pub setup: Setup<'a>,
}

impl<'a> PurgeEntry<'a> {
    /// Those of its source.
    pub(crate) fn loads(self) -> impl Iterator<Item = Entry<'a>> {
        self.setup.loads().filter(move |entry| entry.load.from == self.purge.database)
    }

    pub(crate) fn heading(&self) -> String {
        format!("[purges.{}]", self.name)
    }
}

#[test]
fn fuzz_ages_and_schedules() {
    oncommit_fuzz::text(&["90d", "2y 6mo", "P1Y", "*/5 2 1-3 * mon"], |text| {
        _ = (text.parse::<Age>().map(|age| age.ahead()), Schedule::try_from(text.to_owned()));
    });
}
