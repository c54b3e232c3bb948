//! Puts purged rows back in the source, a batch at a time.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int32Type;
use indexmap::IndexMap;
use oncommit_core::progress::Progress;
use oncommit_core::*;

use super::family::unlisted;
use super::site::Site;
use super::{Age, PurgeEntry, witness};
use crate::archive::{File, Layout};
use crate::conform::conform;
use crate::digest::hashes;
use crate::evaluate::Evaluator;
use crate::keyset::Keyset;

#[derive(Default)]
pub struct Restored {
    /// Each table's rows that are back.
    pub rows: IndexMap<TableName, u64>,
    /// The parents that stay in the archive, since the source has used their keys again.
    pub taken: u64,
}

/// `condition` is DuckDB's SQL, over the parent's columns.
pub fn restore(entry: PurgeEntry, condition: &str, keep: &Age) -> Result<Restored> {
    let site = Site::open(entry)?;
    let _lock = site.enter()?;
    let (files, tables) = (site.files()?, site.source.tables(Capture::Poll)?);
    let (triggers, evaluator) = (site.source.writer().triggers()?, Evaluator::new(entry.setup.databases.workbench()?));
    let roots = || files.iter().filter(|file| file.layout.rank == 0);
    let (progress, mut restored) =
        (Progress::new(format!("{}: restoring", entry.name), roots().map(|it| it.rows).sum()), Restored::default());
    // The newest first, since of two rows with one key only one can be back.
    for root in roots().rev() {
        stop::check()?;
        let (rows, table) = (site.folder.read(root)?, required(&root.layout, &tables)?);
        let (columns, named) = as_named_today(&root.layout, Some(table), &rows)?;
        let chosen = evaluator.test(condition, &table.name.name, &columns, &named).map_err(misworded)?;
        let chosen = filter_record_batch(&rows, &chosen)?;
        let is_taken = present(&*site.source, table, &root.layout, &chosen, |_| false)?;
        let free: HashSet<_> =
            owners(&chosen).iter().zip(is_taken).filter(|(_, it)| !it).map(|(owner, _)| *owner).collect();
        restored.taken += (chosen.num_rows() - free.len()) as u64;
        progress.add(rows.num_rows());
        if free.is_empty() {
            continue;
        }
        let mut batch: Vec<_> = files.iter().filter(|file| file.batch == root.batch).collect();
        batch.sort_by_key(|file| file.layout.rank);
        let is_fired = |it: &&Trigger| {
            it.on_insert
                && batch.iter().any(|file| table_of(&file.layout, &tables).is_some_and(|table| table.name == it.table))
        };
        unlisted(entry, triggers.iter().filter(is_fired), "restore", "insert").map_or(Ok(()), Err)?;
        for (table, rows) in put_back(&site, &tables, &batch, &free, keep)? {
            *restored.rows.entry(table).or_default() += rows;
        }
    }
    drop(progress);
    if let Some(error) = (!restored.rows.is_empty()).then(|| witness::catch_up(entry.loads()).err()).flatten() {
        tracing::warn!("the rows are back, and the next `run` loads them: {}", error.one_line());
    }
    Ok(restored)
}

fn put_back(
    site: &Site,
    tables: &[Table],
    batch: &[&File],
    chosen: &HashSet<i32>,
    keep: &Age,
) -> Result<Vec<(TableName, u64)>> {
    let (source, mut rest, mut back) = (&*site.source, Vec::new(), Vec::new());
    for &file in batch {
        let rows = site.folder.read(file)?;
        let leaving = of_owners(&rows, |owner| chosen.contains(&owner))?;
        if leaving.num_rows() > 0 {
            rest.push((file, of_owners(&rows, |owner| !chosen.contains(&owner))?));
            back.push((required(&file.layout, tables)?, &file.layout, leaving));
        }
    }
    site.rewrite(&rest, || {
        for (table, layout, rows) in &back {
            let (given, values) = for_source(source, table, layout, rows, |_| true)?;
            source
                .writer()
                .insert(&given, &values)
                .map_err(|error| error.about(format!("cannot restore {}", table.name)))?;
            if layout.rank == 0 {
                site.ledger().spare(&keys_of(values.project(&given.key)?.columns()), keep.ahead()?)?;
            }
        }
        back.iter().try_for_each(|(table, layout, rows)| {
            match present(source, table, layout, rows, |_| true)?.contains(&false) {
                true => Err(Error::refused(format!(
                    "cannot restore {}: the source did not keep the values that it was given",
                    table.name
                ))
                .help("a trigger or a narrower column changes them; the rows are still in the archive")),
                false => Ok(()),
            }
        })
    })?;
    Ok(back.iter().map(|(table, _, rows)| (table.name.clone(), rows.num_rows() as u64)).collect())
}

pub fn misworded(error: Error) -> Error {
    let help = "write DuckDB's SQL, over the source's columns";
    if error.kind == Kind::Refused { Error::config(error.message).help(help) } else { error }
}

/// The table that the source has today for these files.
pub fn table_of<'t>(layout: &Layout, tables: &'t [Table]) -> Option<&'t Table> {
    let by_id = || tables.iter().find(|table| table.id.is_some() && table.id == layout.id);
    tables.iter().find(|table| table.name == layout.table).or_else(by_id)
}

fn required<'t>(layout: &Layout, tables: &'t [Table]) -> Result<&'t Table> {
    let gone = || {
        Error::refused(format!("cannot restore {}: the source no longer has it", layout.table)).help("create it again")
    };
    table_of(layout, tables).ok_or_else(gone)
}

/// For each of a file's rows, its parent's number in the batch.
pub fn owners(rows: &RecordBatch) -> &[i32] {
    rows.column(rows.num_columns() - 1).as_primitive::<Int32Type>().values()
}

pub fn of_owners(rows: &RecordBatch, is_kept: impl Fn(i32) -> bool) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::from_iter(owners(rows).iter().map(|owner| is_kept(*owner))))?)
}

/// A file's rows for a user's SQL: under today's names, with NULL for later columns, then the rest.
pub fn as_named_today(
    layout: &Layout,
    table: Option<&Table>,
    rows: &RecordBatch,
) -> Result<(Vec<Column>, RecordBatch)> {
    let mut named = IndexMap::<String, (Column, ArrayRef)>::new();
    for (table, (index, column)) in
        table.iter().flat_map(|table| table.columns.iter().enumerate().map(move |it| (table, it)))
    {
        let (ty, array) = match layout.find(table, index) {
            Some(found) => (layout.columns[found].ty.clone(), rows.column(found).clone()),
            None => (column.natural.clone(), new_null_array(column.natural.field("").data_type(), rows.num_rows())),
        };
        // SQLite's times are archived as their text.
        let natural = Column::new(&column.name, column.natural.clone());
        let typed = (natural.ty == ColumnType::Timestamp).then(|| conform(&array, &natural).ok()).flatten();
        named.insert(
            column.name.to_lowercase(),
            typed.map_or((Column::new(&column.name, ty), array), |typed| (natural, typed)),
        );
    }
    for (column, array) in layout.file_columns().into_iter().zip(rows.columns()) {
        named.entry(column.name.to_lowercase()).or_insert((column, array.clone()));
    }
    let (columns, arrays): (Vec<_>, _) = named.into_values().unzip();
    RecordBatch::try_new(schema_of(&columns), arrays).map(|rows| (columns, rows)).map_err(Error::from)
}

/// The key of a file's rows, and the `wanted` columns that the table still has, in types that it can take.
fn for_source(
    source: &dyn Source,
    table: &Table,
    layout: &Layout,
    rows: &RecordBatch,
    wanted: impl Fn(&Column) -> bool,
) -> Result<(Table, RecordBatch)> {
    let found: Vec<_> = (0..table.columns.len()).map(|index| layout.find(table, index)).collect();
    let key = layout.key.iter().map(|part| found.iter().position(|it| *it == Some(*part))).collect::<Option<Vec<_>>>();
    let key =
        key.ok_or_else(|| Error::refused(format!("{} no longer has the key that it was archived with", table.name)))?;
    let kept: Vec<_> = (0..found.len())
        .filter(|it| found[*it].is_some() && (key.contains(it) || wanted(&table.columns[*it])))
        .collect();
    let (mut given, mut arrays) = (Table { key, ..table.clone() }.project(&kept), Vec::new());
    for (column, index) in given.columns.iter_mut().zip(kept.iter().filter_map(|&it| found[it])) {
        // Without an id, a column's type may have been widened for its values, and not by a migration.
        let archived = &layout.columns[index].ty;
        column.ty =
            if archived.is_text() || column.id.is_none() { archived.clone() } else { source.writer().exact(column) };
        arrays.push(
            conform(rows.column(index), column)
                .map_err(|error| error.about(format!("cannot restore {}", table.name)))?,
        );
    }
    RecordBatch::try_new(schema_of(&given.columns), arrays).map(|rows| (given, rows)).map_err(Error::from)
}

/// For each of a file's rows, whether the source has one with its key and its values of the `compared` columns.
pub fn present(
    source: &dyn Source,
    table: &Table,
    layout: &Layout,
    rows: &RecordBatch,
    compared: impl Fn(&Column) -> bool,
) -> Result<Vec<bool>> {
    let ((given, rows), mut found) = (for_source(source, table, layout, rows, compared)?, HashSet::new());
    for keys in keys_of(rows.project(&given.key)?.columns()).chunks(5000) {
        let among = Keyset { writer: source.writer(), table: &given, prefix: "" }.among(keys);
        source.read(&Table { from: format!("{} WHERE {among}", given.from), ..given.clone() }, &mut |rows| {
            found.extend(hashes(rows.columns(), rows.num_rows()));
            Ok(())
        })?;
    }
    Ok(hashes(rows.columns(), rows.num_rows()).iter().map(|hash| found.contains(hash)).collect())
}
