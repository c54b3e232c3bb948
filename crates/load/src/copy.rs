//! Copies whole tables into staging tables, which no reader looks at.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, TimestampMicrosecondArray, new_null_array};
use arrow::compute::not;

use oncommit_core::crash::Point;
use oncommit_core::lanes::locked;
use oncommit_core::progress::Progress;
use oncommit_core::*;

use crate::lock::{CATALOG, Lock};
use crate::mapping::{Mapping, kept_rows};
use crate::session::{Attempt, Failure, blame};
use crate::stated_key;

const ROLE: &str = "copy";
/// Small tables share a commit, since each one waits for the disk.
const ROWS_PER_COMMIT: u64 = 100_000;

/// A staging table stands beside its target, so that a first copy can become the target.
pub fn staging_table(entry: &str, mapping: &Mapping) -> TableName {
    own_table(entry, mapping, "")
}

/// A free name beside the target, for a reshape to work in.
pub fn spare_table(entry: &str, mapping: &Mapping) -> TableName {
    own_table(entry, mapping, "x")
}

fn own_table(entry: &str, mapping: &Mapping, suffix: &str) -> TableName {
    let role = format!("{ROLE}{:010x}{suffix}", stable_hash(&mapping.table.name.to_string()) >> 24);
    TableName::new(mapping.target.schema.as_deref(), format!("_{}", object_name(entry, &role)))
}

/// Drops the staging tables that a batch or a crash left.
pub fn sweep<'t>(
    warehouse: &dyn Warehouse,
    entry: &str,
    tables: impl IntoIterator<Item = &'t TableName>,
) -> Result<()> {
    let prefix = format!("_{}", object_name(entry, ROLE));
    let ours = |table: &&TableName| table.name.starts_with(&prefix) && entry_of(&table.name) == Some(entry);
    let drop = |table| format!("DROP TABLE IF EXISTS {}", warehouse.dialect().table(table));
    let drops: Vec<_> = tables.into_iter().filter(ours).map(drop).collect();
    if drops.is_empty() { Ok(()) } else { transaction(warehouse, || warehouse.execute_all(&drops)) }
}

/// The copies that wait to be published.
#[derive(Default)]
pub struct Copies {
    done: HashMap<TableName, Copy>,
    pub created: Vec<TableName>,
}

#[derive(Clone, Copy)]
pub struct Copy {
    version: u64,
    pub rows: u64,
    /// It was made outside a snapshot, so the batch's changes must be applied to it.
    pub fuzzy: bool,
}

impl Copies {
    pub fn of(&self, mapping: &Mapping) -> Option<Copy> {
        self.done.get(&mapping.table.name).copied().filter(|copy| copy.version == mapping.version())
    }

    /// Whether it was copied, even if that copy has gone stale.
    pub fn tried(&self, mapping: &Mapping) -> bool {
        self.done.contains_key(&mapping.table.name)
    }

    pub fn forget(&mut self) {
        self.done.clear();
    }

    /// Forgets the copies that hold only for the snapshot that they were made in.
    pub fn leave_snapshot(&mut self) {
        self.done.values_mut().filter(|copy| !copy.fuzzy).for_each(|copy| copy.version = 0);
    }

    pub fn make(
        &mut self,
        entry: &str,
        source: &dyn Source,
        warehouse: &dyn Warehouse,
        mappings: &[&Mapping],
        fuzzy: bool,
    ) -> Attempt<()> {
        if mappings.is_empty() {
            return Ok(());
        }
        self.create(entry, warehouse, mappings)?;
        let expected = mappings.iter().map(|mapping| mapping.table.rows).sum();
        let what = if let [one] = mappings { one.table.name.to_string() } else { format!("{} tables", mappings.len()) };
        let progress = Progress::new(format!("{entry}: copying {what}"), expected);
        let lanes = Lanes::open(warehouse)?;
        let (mut uncommitted, mut committed_rows) = (Vec::new(), 0);
        let mut outcome = Ok(());
        for mapping in mappings {
            let before = progress.rows();
            outcome =
                copy(source, &lanes, mapping, staging_table(entry, mapping), &progress).map_err(blame(&mapping.table));
            if outcome.is_err() {
                break;
            }
            let copy = Copy { version: mapping.version(), rows: progress.rows() - before, fuzzy };
            uncommitted.push((mapping.table.name.clone(), copy));
            if progress.rows() - committed_rows >= ROWS_PER_COMMIT {
                lanes.commit()?;
                self.done.extend(uncommitted.drain(..));
                committed_rows = progress.rows();
            }
        }
        // One table's misfit leaves the copies before it good.
        if outcome.is_ok() || matches!(outcome, Err(Failure::Table(_, Error { kind: Kind::Misfit { .. }, .. }))) {
            lanes.commit()?;
            self.done.extend(uncommitted);
        }
        outcome
    }

    fn create(&mut self, entry: &str, warehouse: &dyn Warehouse, mappings: &[&Mapping]) -> Attempt<()> {
        let dialect = warehouse.dialect();
        let mut schemas: Vec<_> = mappings.iter().flat_map(|mapping| dialect.create_schema(&mapping.target)).collect();
        schemas.dedup();
        if !schemas.is_empty() {
            let _catalog = Lock::take(warehouse, CATALOG)?;
            warehouse.execute_all(&schemas)?;
        }
        transaction(warehouse, || {
            mappings.iter().try_for_each(|mapping| {
                let staging = staging_table(entry, mapping);
                let mut statements = vec![dialect.create(&staging, &mapping.landing_columns(), &mapping.key_names())];
                if self.created.contains(&staging) {
                    statements.insert(0, format!("DROP TABLE IF EXISTS {}", dialect.table(&staging)));
                } else {
                    self.created.push(staging);
                }
                warehouse.execute_all(&statements).map_err(blame(&mapping.table))
            })
        })
    }
}

fn copy(source: &dyn Source, lanes: &Lanes, mapping: &Mapping, staging: TableName, progress: &Progress) -> Result<()> {
    if mapping.is_relic() {
        return Ok(());
    }
    if mapping.is_key_stated {
        stated_key::check_table(source, &mapping.table)?;
    }
    let unfed = mapping.landing_columns().split_off(mapping.columns.len());
    let (columns, place, at) = ([mapping.source_named(), unfed.clone()].concat(), Place::Table(staging), now());
    let append = |lane, values: Vec<ArrayRef>, stamped: &[&str], kept: Option<&BooleanArray>| {
        let count = values[0].len();
        let ours = unfed.iter().map(|column| match stamped.contains(&column.name.as_str()) {
            true => moments(TimestampMicrosecondArray::from_value(at, count)),
            false => new_null_array(column.ty.field("").data_type(), count),
        });
        lanes.append(lane, &place, &kept_rows(&columns, values.into_iter().chain(ours).collect(), kept)?)
    };
    source.copy(&mapping.table, &|lane, rows| {
        stop::check()?;
        let (values, kept) = mapping.land(&rows)?;
        // For `Landing::drop_filtered`.
        if let Some(kept) = kept.as_ref().filter(|_| mapping.marks && mapping.is_keyed()) {
            let key = |(index, array): (usize, &ArrayRef)| match mapping.table.key.contains(&index) {
                true => array.clone(),
                false => new_null_array(array.data_type(), array.len()),
            };
            append(lane, values.iter().enumerate().map(key).collect(), &["_deleted_at"], Some(&not(kept)?))?;
        }
        append(lane, values, &["_inserted_at", "_updated_at"], kept.as_ref())?;
        progress.add(rows.num_rows());
        Point::Copying.reached();
        Ok(())
    })
}

pub fn moments(micros: TimestampMicrosecondArray) -> ArrayRef {
    Arc::new(micros.with_timezone_utc())
}

/// A warehouse connection for each lane, and whether it is in a transaction.
struct Lanes(Vec<Mutex<(Box<dyn Warehouse>, bool)>>);

impl Lanes {
    fn open(warehouse: &dyn Warehouse) -> Result<Self> {
        (0..lanes::count()).map(|_| Ok(Mutex::new((warehouse.sibling()?, false)))).collect::<Result<_>>().map(Self)
    }

    fn append(&self, lane: usize, place: &Place, rows: &RecordBatch) -> Result<()> {
        let (warehouse, open) = &mut *locked(&self.0[lane]);
        if !std::mem::replace(open, true) {
            warehouse.execute("BEGIN")?;
        }
        warehouse.append(place, rows)
    }

    fn commit(&self) -> Result<()> {
        self.0.iter().try_for_each(|lane| {
            let (warehouse, open) = &mut *locked(lane);
            if std::mem::take(open) { warehouse.execute("COMMIT").map(drop) } else { Ok(()) }
        })
    }
}
