//! How one source table lands: which rows and columns, under which names and in which types.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use oncommit_core::*;

use crate::TableOptions;
use crate::life::{Origin, Record, Stored};
use crate::transform::Transform;

pub const HISTORY_COLUMNS: [&str; 3] = ["_valid_from", "_valid_to", "_purged_at"];

#[derive(Clone, Default)]
pub struct Mapping {
    /// Has only the columns that are read, in the types to deliver them in. Those loaded come first.
    pub table: Table,
    pub target: TableName,
    pub history: Option<TableName>,
    /// The loaded columns in the same order, as the warehouse has them, and then those added.
    pub columns: Vec<Column>,
    pub transform: Transform,
    /// Whether a deleted row stays, marked.
    pub marks: bool,
    /// Whether only the config vouches for its key.
    pub is_key_stated: bool,
    pub options: TableOptions,
    /// What the warehouse holds about it.
    pub record: Option<Record>,
    pub incarnation: String,
    /// Earlier names, which files in an archive may have for it.
    pub aliases: Vec<TableName>,
    /// By purge, the version of its newest file.
    pub archived: BTreeMap<String, i64>,
    /// For a table that is new to the warehouse, the columns that only an archive still has.
    pub relics: Vec<Stored>,
}

pub fn times(names: &[&str]) -> impl Iterator<Item = Column> {
    names.iter().map(|name| Column::new(*name, ColumnType::TimestampTz))
}

/// None keeps all.
pub fn kept_rows(columns: &[Column], arrays: Vec<ArrayRef>, kept: Option<&BooleanArray>) -> Result<RecordBatch> {
    let rows = RecordBatch::try_new(schema_of(columns), arrays)?;
    Ok(kept.map_or(Ok(rows.clone()), |kept| filter_record_batch(&rows, kept))?)
}

impl Mapping {
    pub fn is_keyed(&self) -> bool {
        !self.table.key.is_empty()
    }

    /// Whether a key in the warehouse can be looked for in the source.
    pub fn has_plain_key(&self) -> bool {
        self.is_keyed() && !self.table.key.iter().any(|&index| self.transform.is_hashed(index))
    }

    /// The key, as the warehouse names it.
    pub fn key(&self) -> Vec<Column> {
        self.table.key.iter().map(|&index| self.columns[index].clone()).collect()
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key().into_iter().map(|column| column.name).collect()
    }

    /// The index of one of the source's columns, if the warehouse has its very values.
    pub fn plain_column(&self, name: &str) -> Option<usize> {
        let loaded = self.columns.len() - self.transform.added.len();
        self.table.column(name).filter(|&index| index < loaded && !self.transform.is_hashed(index))
    }

    /// The warehouse's columns under the source's names, which errors and `verify` use.
    pub fn source_named(&self) -> Vec<Column> {
        self.stored().iter().map(|column| Column::new(&column.source, column.column().ty)).collect()
    }

    pub fn our_columns(&self) -> &'static [&'static str] {
        &["_inserted_at", "_updated_at", "_purged_at", "_deleted_at"][..3 + usize::from(self.marks)]
    }

    pub fn landing_columns(&self) -> Vec<Column> {
        self.columns
            .iter()
            .cloned()
            .chain(self.relics.iter().map(Stored::column))
            .chain(times(self.our_columns()))
            .collect()
    }

    /// SQL for whether the row called `alias` is one that the source has.
    pub fn live(&self, alias: &str) -> String {
        let unmarked = if self.marks { format!(" AND {alias}._deleted_at IS NULL") } else { String::new() };
        format!("{alias}._purged_at IS NULL{unmarked}")
    }

    pub fn stored(&self) -> Vec<Stored> {
        let stored = |(index, column): (usize, &Column)| {
            let origin = self.transform.origin(index);
            let source = if let Origin::Added(_) = origin { column } else { &self.table.columns[index] };
            let (ty, natural) = (source.ty.clone(), source.natural.clone());
            Stored {
                name: column.name.clone(),
                source: source.name.clone(),
                id: source.id,
                ty,
                natural,
                origin,
                gone: false,
            }
        };
        self.columns.iter().enumerate().map(stored).collect()
    }

    /// Whether a row of the source would now land as other values than it did.
    pub fn differs_from(&self, record: &Record) -> bool {
        !record.live_columns().eq(&self.stored())
            || record.key != self.key_names()
            || record.filter != self.transform.filter
    }

    /// A copy stays good for as long as this stays the same.
    pub fn version(&self) -> u64 {
        let (table, inputs) = (&self.table, &self.table.columns);
        stable_hash(&format!("{:?}", (&table.stamp, &self.incarnation, self.landing_columns(), inputs, &table.key)))
    }

    /// The table that we own in the warehouse now, which is `target` unless a rename is due.
    pub fn owned(&self) -> Option<&TableName> {
        self.record.as_ref()?.target.as_ref()
    }

    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.aliases.iter().chain([&self.table.name])
    }

    /// Whether the source has dropped it, and only an archive has its rows.
    pub fn is_relic(&self) -> bool {
        self.table.from.is_empty()
    }

    /// The warehouse's values of rows that start with the table's columns, and which rows it keeps.
    pub fn land(&self, rows: &RecordBatch) -> Result<(Vec<ArrayRef>, Option<BooleanArray>)> {
        let inputs: Vec<_> = rows.columns()[..self.table.columns.len()].iter().cloned().map(Some).collect();
        let landed = self.transform.land(&inputs, rows.num_rows())?;
        Ok((landed.columns.into_iter().flatten().collect(), landed.kept))
    }

    /// Those rows as the warehouse should have them.
    pub fn landed(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (arrays, kept) = self.land(rows)?;
        kept_rows(&self.columns, arrays, kept.as_ref())
    }
}
