//! A table's life in the warehouse: what is stored about it, and what it needs next.

use oncommit_core::{ColumnType, Error, Partition, TableName};
use serde::{Deserialize, Serialize};

use crate::mapping::Mapping;

/// A table with no record is new. Its first copy leaves no trace until it is published.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Life {
    Following,
    #[default]
    NeedsRecopy,
    /// Its changes are let go, so it is recopied once the cause is mended.
    Stopped(String),
    /// It left the source or the config. Its rows stay as they were.
    Gone,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub source: TableName,
    pub id: Option<i64>,
    /// The warehouse table that this load made for it, and may therefore change.
    pub target: Option<TableName>,
    pub life: Life,
    /// The source's stamp when the table was last copied.
    pub stamp: String,
    /// Which installation of the capture has watched it since.
    pub incarnation: String,
    pub key: Vec<String>,
    pub columns: Vec<Stored>,
    pub partitions: Vec<Partition>,
    /// Each partition that left, with the time at which its rows were marked purged.
    pub detached: Vec<(i64, i64)>,
}

/// A column of the warehouse table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    /// Its name in the source.
    pub source: String,
    pub id: Option<i64>,
    pub ty: ColumnType,
    /// What `ty` was widened from, if it differs.
    pub natural: ColumnType,
    /// The source no longer has it, and rows keep the value that they last had.
    pub gone: bool,
}

impl Record {
    pub fn live_columns(&self) -> impl Iterator<Item = &Stored> {
        self.columns.iter().filter(|column| !column.gone)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Need {
    Follow,
    /// With the reason.
    Copy(String),
    Stop(Error),
}

pub const NEW: &str = "it is new";

/// `landed` is the columns that the warehouse table really has. `gap` says why changes were missed.
pub fn need(mapping: &Mapping, landed: Option<&[String]>, gap: Option<&str>) -> Need {
    if let Some(problem) = &mapping.table.problem {
        return Need::Stop(problem.clone());
    }
    let Some(record) = mapping.record.as_ref().filter(|record| record.target.is_some()) else {
        return Need::Copy(NEW.into());
    };
    let Some(landed) = landed else {
        return Need::Copy("it is missing from the warehouse".into());
    };
    let reason = match (&record.life, gap) {
        (_, Some(gap)) => gap,
        (Life::NeedsRecopy, _) => "a recopy was asked for",
        (Life::Stopped(_), _) => "it was stopped",
        (Life::Gone, _) => "it is back",
        _ if record.source != mapping.table.name || record.target.as_ref() != Some(&mapping.target) => "it was renamed",
        _ if !record.live_columns().eq(&mapping.stored()) || record.key != mapping.key_names() => "its columns changed",
        _ if record.columns.iter().any(|column| column.gone && mapping.options.exclude.contains(&column.source)) => {
            "a column was excluded"
        }
        _ if !mapping.landing_columns().iter().all(|column| landed.contains(&column.name)) => {
            "a column is missing from the warehouse"
        }
        _ if record.incarnation != mapping.incarnation => "its capture was missing, switched off or made again",
        _ if record.stamp != mapping.table.stamp => "it was truncated, rebuilt or migrated",
        (Life::Following, None) => return Need::Follow,
    };
    Need::Copy(reason.into())
}
