//! The rows that purges took: Parquet files, and the ledger in the source that lists them.
//!
//! A file is made durable under a pending name, then the source commits its rows' deletion together
//! with its line in the ledger, and only then does it get its real name. So the files that a reader
//! finds hold each purged row once, and after a crash the ledger says which pending files to keep.
//! A restore or an erase replaces a file in the same way.

pub mod audit;
pub mod folder;
pub mod ledger;
pub mod parquet;

use std::path::PathBuf;
use std::rc::Rc;

use oncommit_core::*;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// After a table's own columns: the time of the batch, and the number in it of the parent row.
pub const OUR_COLUMNS: [(&str, ColumnType); 2] =
    [("_purged_at", ColumnType::TimestampTz), ("_purged_with", ColumnType::Int32)];

/// What the files of one table hold, for as long as it does not change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub format: i64,
    pub table: TableName,
    pub id: Option<i64>,
    /// Where the purge's folder was, for a config that no longer has the purge.
    pub folder: PathBuf,
    pub columns: Vec<Archived>,
    pub key: Vec<usize>,
    /// Its place among the purge's tables, which have parents first.
    pub rank: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Archived {
    pub name: String,
    pub id: Option<i64>,
    pub ty: ColumnType,
}

/// One table's rows of one batch.
#[derive(Debug, Clone)]
pub struct File {
    /// The microsecond of the batch, which is its rows' `_purged_at`.
    pub batch: i64,
    /// The microsecond at which it was last written. A purge's versions rise in commit order.
    pub version: i64,
    pub rows: u64,
    pub checksum: i64,
    pub layout: Rc<Layout>,
}

impl Layout {
    pub fn new(table: &Table, folder: PathBuf, rank: usize) -> Self {
        let archived = |column: &Column| Archived { name: column.name.clone(), id: column.id, ty: column.ty.clone() };
        let (columns, key) = (table.columns.iter().map(archived).collect(), table.key.clone());
        Self { format: FORMAT, table: table.name.clone(), id: table.id, folder, columns, key, rank }
    }

    pub fn parse(json: &str) -> Result<Self> {
        let value: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
        check_format(value["format"].as_i64().unwrap_or_default())?;
        serde_json::from_value(value).map_err(|error| Error::refused(format!("its description is damaged: {error}")))
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn table_columns(&self) -> Vec<Column> {
        self.columns.iter().map(|it| Column { id: it.id, ..Column::new(&it.name, it.ty.clone()) }).collect()
    }

    pub fn file_columns(&self) -> Vec<Column> {
        self.table_columns().into_iter().chain(OUR_COLUMNS.map(|(name, ty)| Column::new(name, ty))).collect()
    }

    /// Which of its columns holds what this column of `table` does today.
    pub fn find(&self, table: &Table, column: usize) -> Option<usize> {
        let wanted = &table.columns[column];
        if self.id.is_some() && self.id == table.id && wanted.id.is_some() {
            return self.columns.iter().position(|it| it.id == wanted.id);
        }
        // Where no id shows a rename, a key is still the key.
        let part = table.key.iter().position(|&it| it == column).filter(|_| table.key.len() == self.key.len());
        let renamed = part.map(|part| self.key[part]).filter(|&it| table.column(&self.columns[it].name).is_none());
        self.columns.iter().position(|it| it.name == wanted.name).or(renamed)
    }
}

/// The name of the folder that a table's files are in.
pub fn folder_name(table: &TableName) -> String {
    const UNSAFE: &AsciiSet =
        &CONTROLS.add(b'/').add(b'\\').add(b'%').add(b'.').add(b'*').add(b'?').add(b'[').add(b'=');
    sql::join(table.schema.iter().chain([&table.name]), ".", |name| utf8_percent_encode(name, UNSAFE).to_string())
}
