//! A table's life in the warehouse: what is stored about it, and what it needs next.

use std::collections::{BTreeMap, HashMap};

use oncommit_core::{Column, ColumnType, Error, Partition, TableName};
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
    /// The names that it had before.
    pub aliases: Vec<TableName>,
    /// The warehouse table that this load made for it, and may therefore change.
    pub target: Option<TableName>,
    pub history: Option<TableName>,
    /// Whether its history is given new versions.
    pub is_versioned: bool,
    pub life: Life,
    /// The source's stamp when the table was last copied.
    pub stamp: String,
    /// Which installation of the capture has watched it since.
    pub incarnation: String,
    pub key: Vec<String>,
    pub filter: Option<String>,
    /// The columns that the config excluded or hashed.
    pub concealed: Vec<String>,
    pub columns: Vec<Stored>,
    pub partitions: Vec<Partition>,
    /// Each partition that left, with the time at which its rows were marked purged.
    pub detached: Vec<(i64, i64)>,
    /// By purge, the version of the ledger up to which it holds the archive's rows.
    pub archives: BTreeMap<String, i64>,
}

/// A column of the warehouse table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    /// Its name in the source.
    pub source: String,
    pub id: Option<i64>,
    /// The type that the source delivers it in.
    pub ty: ColumnType,
    /// What `ty` was widened from, if it differs.
    pub natural: ColumnType,
    pub origin: Origin,
    /// The source no longer has it, and rows keep the value that they last had.
    pub gone: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Source,
    /// With a hash that tells one `hash_key` from another.
    Hashed(String),
    /// With its expression.
    Added(String),
}

impl Stored {
    /// As the warehouse has it.
    pub fn column(&self) -> Column {
        Column::new(&self.name, if let Origin::Hashed(_) = self.origin { ColumnType::Text } else { self.ty.clone() })
    }

    /// Whether both are one column of the source.
    pub fn is_fed_as(&self, other: &Self) -> bool {
        self.source == other.source || self.id.is_some() && self.id == other.id && self.name == other.name
    }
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

/// `tables` is what the warehouse really has. `gap` says why changes were missed.
pub fn need(mapping: &Mapping, tables: &HashMap<TableName, Vec<String>>, gap: Option<&str>) -> Need {
    if let Some(problem) = &mapping.table.problem {
        return Need::Stop(problem.clone());
    }
    let Some((record, owned)) = mapping.record.as_ref().zip(mapping.owned()) else {
        return Need::Copy(NEW.into());
    };
    let Some(landed) = tables.get(owned) else {
        return Need::Copy("it is missing from the warehouse".into());
    };
    let reason = match (&record.life, gap) {
        (_, Some(gap)) => gap,
        (Life::NeedsRecopy, _) => "a recopy was asked for",
        (Life::Stopped(_), _) => "it was stopped",
        (Life::Gone, _) => "it is back",
        _ if record.source != mapping.table.name || record.target.as_ref() != Some(&mapping.target) => "it was renamed",
        _ if record.filter != mapping.transform.filter => "its `where` changed",
        _ if mapping.differs_from(record) => "its columns changed",
        _ if landed.iter().any(|name| name == "_deleted_at") != mapping.marks => "`deletes` changed",
        _ if record.is_versioned != mapping.options.history.is_some() => "its `history` changed",
        _ if mapping.history.as_ref().is_some_and(|history| !tables.contains_key(history)) => "its history is missing",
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
