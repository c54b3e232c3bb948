//! Gathers a batch's changed rows in scratch tables of the warehouse, so that memory stays bounded.
//!
//! A scratch table has the table's columns as `c0`, `c1` and so on, then `present`, `deleted`, the
//! first and last time of the change, and `seq`. Of the rows for one key, the highest `seq` is the
//! truth. A row that `where` leaves out is neither present nor deleted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::{and, not};
use arrow::datatypes::Int64Type;
use oncommit_core::sql::ident;
use oncommit_core::*;

use crate::copy::moments;
use crate::mapping::Mapping;
use crate::session::{Attempt, blame};
use crate::stated_key;

/// A row that was read from the table outranks any that came from a log.
const READ: i64 = 1 << 62;
/// SQL for whether a row came from a log.
pub const IS_LOGGED: &str = "seq < 4611686018427387904";
/// A later reading outranks an earlier.
const READING_SHIFT: u32 = 41;
/// Two spellings of a key can be one key in the warehouse. Then the one that is present wins.
const PRESENT: i64 = 1 << 40;

/// A key, with the first and the last time that it changed.
pub type Touched = (Key, i64, i64);

pub struct Stage<'a> {
    warehouse: &'a dyn Warehouse,
    /// By the index of their mapping, the tables that have a scratch table.
    pub staged: BTreeSet<usize>,
    /// Tables whose changes cannot be told by key.
    pub whole: BTreeSet<usize>,
    /// Tables in which something may have cascaded.
    pub removals: BTreeSet<(usize, Removal)>,
    /// Tables for which rows were staged that may not have changed.
    pub doubtful: BTreeSet<usize>,
    /// When each table is next compared, once this batch is published.
    pub comparisons: HashMap<TableName, Instant>,
    pub changes: u64,
    readings: i64,
    rows: i64,
}

pub fn scratch_name(table: usize) -> String {
    format!("_oncommit_changes{table}")
}

fn scratch_columns(mapping: &Mapping) -> Vec<Column> {
    use ColumnType::{Bool, Int64, TimestampTz};
    let ours =
        [("present", Bool), ("deleted", Bool), ("first_at", TimestampTz), ("last_at", TimestampTz), ("seq", Int64)];
    let values = mapping.columns.iter().enumerate().map(|(index, it)| Column::new(format!("c{index}"), it.ty.clone()));
    values.chain(ours.map(|(name, ty)| Column::new(name, ty))).collect()
}

/// Sorted, so that the source reads its index in order and the warehouse keeps rows in key order.
pub fn distinct(mut keys: Vec<Touched>) -> Vec<Touched> {
    keys.sort_unstable();
    keys.dedup_by(|later, first| {
        let same = later.0 == first.0;
        if same {
            first.2 = first.2.max(later.2);
        }
        same
    });
    keys
}

impl<'a> Stage<'a> {
    pub fn new(warehouse: &'a dyn Warehouse) -> Self {
        let none = BTreeSet::new;
        Self {
            warehouse,
            staged: none(),
            whole: none(),
            removals: BTreeSet::new(),
            doubtful: none(),
            comparisons: HashMap::new(),
            changes: 0,
            readings: 0,
            rows: 0,
        }
    }

    /// Stages a share of the feed's changes, for the tables that `wanted` accepts. `follows` says
    /// which of them need no copy.
    pub fn add(
        &mut self,
        source: &dyn Source,
        mappings: &[Mapping],
        changes: Vec<Change>,
        wanted: &[bool],
        follows: &[bool],
    ) -> Attempt<()> {
        let mut keys = BTreeMap::<usize, Vec<Touched>>::new();
        for change in changes {
            match change {
                // A logged row may be older than the migration that the copy is for.
                Change::Rows { table, rows } if wanted[table] && !follows[table] => {
                    let (key, at) = (rows.project(&mappings[table].table.key).map_err(Error::from)?, now());
                    keys.entry(table).or_default().extend(keys_of(key.columns()).into_iter().map(|key| (key, at, at)));
                }
                Change::Key { table, key, at } if wanted[table] => keys.entry(table).or_default().push((key, at, at)),
                Change::Rows { table, rows } if wanted[table] && !self.whole.contains(&table) => {
                    self.logged(table, &mappings[table], &rows).map_err(blame(&mappings[table].table))?;
                }
                Change::Whole { table } => drop(self.whole.insert(table)),
                Change::Removal { table, how } => drop(self.removals.insert((table, how))),
                Change::Key { .. } | Change::Rows { .. } => {}
            }
        }
        for (table, keys) in keys {
            if !self.whole.contains(&table) {
                self.changes += keys.len() as u64;
                self.look_up(source, table, &mappings[table], distinct(keys))?;
            }
        }
        Ok(())
    }

    pub fn look_up(&mut self, source: &dyn Source, table: usize, mapping: &Mapping, keys: Vec<Touched>) -> Attempt<()> {
        self.readings += 1;
        let rank = READ | self.readings << READING_SHIFT;
        let (keys, times): (Vec<_>, Vec<_>) = keys.into_iter().map(|(key, first, last)| (key, (first, last))).unzip();
        let mut stage = |rows: RecordBatch| {
            let [present, index] = marks(&rows)?;
            let times = || index.as_primitive::<Int64Type>().values().iter().map(|&index| times[index as usize]);
            let (first, last) = (times().map(|(first, _)| first).collect(), times().map(|(_, last)| last).collect());
            let ranks = present.as_boolean().values().iter().map(|present| if present { rank | PRESENT } else { rank });
            self.append(table, mapping, &rows, [first, last], ranks)
        };
        let unique =
            || if mapping.is_key_stated { stated_key::check_keys(source, &mapping.table, &keys) } else { Ok(()) };
        source.lookup(&mapping.table, &keys, &mut stage).and_then(|()| unique()).map_err(blame(&mapping.table))
    }

    fn logged(&mut self, table: usize, mapping: &Mapping, rows: &RecordBatch) -> Result<()> {
        self.changes += rows.num_rows() as u64;
        let at = marks(rows)?[1].as_primitive::<Int64Type>().values().to_vec();
        self.append(table, mapping, rows, [at.clone(), at], std::iter::repeat_n(0, rows.num_rows()))
    }

    fn append(
        &mut self,
        table: usize,
        mapping: &Mapping,
        rows: &RecordBatch,
        [first, last]: [Vec<i64>; 2],
        ranks: impl Iterator<Item = i64>,
    ) -> Result<()> {
        stop::check()?;
        let (name, mut columns) = (scratch_name(table), scratch_columns(mapping));
        if self.staged.insert(table) {
            self.warehouse.execute(&self.warehouse.dialect().create_scratch(&name, &columns))?;
        }
        columns.splice(..mapping.columns.len(), mapping.source_named());
        let ((values, kept), present) = (mapping.land(rows)?, marks(rows)?[0].as_boolean());
        let (deleted, present) = (not(present)?, kept.map_or(Ok(present.clone()), |kept| and(present, &kept))?);
        let seq = Int64Array::from_iter_values(ranks.zip(self.rows..).map(|(rank, row)| rank | row));
        self.rows += present.len() as i64;
        let ours: [ArrayRef; 5] =
            [Arc::new(present), Arc::new(deleted), moments(first.into()), moments(last.into()), Arc::new(seq)];
        self.warehouse
            .append(&Place::Scratch(name), &RecordBatch::try_new(schema_of(&columns), [&values[..], &ours].concat())?)
    }

    /// The scratch table of a table that has one, in SQL.
    pub fn scratch(&self, table: usize) -> Option<String> {
        self.staged.contains(&table).then(|| ident(&scratch_name(table)))
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        for &table in &self.staged {
            // If this fails the connection is lost, and its scratch tables with it.
            self.warehouse.execute(&self.warehouse.dialect().drop_scratch(&scratch_name(table))).ok();
        }
    }
}

/// The two columns that follow a table's values.
fn marks(rows: &RecordBatch) -> Result<&[ArrayRef; 2]> {
    rows.columns().last_chunk().ok_or_else(|| Error::refused("the source gave rows without their presence"))
}
