//! Changes rows that no source will feed again: those purged or marked deleted, and past versions.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use crate::conform::conform;
use crate::life::{Origin, Record};
use crate::mapping::Mapping;

const OLD: &str = "_oncommit_old";
const NEW: &str = "_oncommit_new";
const NUMBER: &str = "_oncommit_row";
const ROWS_PER_PAGE: usize = 50_000;

/// Gives a page of rows their new values, and says which of them stay. None stands for all.
pub type Edit<'a> = dyn Fn(&RecordBatch) -> Result<(Vec<ArrayRef>, Option<BooleanArray>)> + 'a;

/// Passes `columns` of the rows of `table` that meet `scope`, which calls it `t`, through `edit`.
/// `landed` is every column that it has. To be called in a transaction.
pub fn rework(
    warehouse: &dyn Warehouse,
    table: &str,
    landed: &[String],
    columns: &[Column],
    scope: &str,
    edit: &Edit,
) -> Result<()> {
    let dialect = warehouse.dialect();
    let numbered = [columns, &[Column::new(NUMBER, ColumnType::Int64)]].concat();
    let drops = [dialect.drop_scratch(OLD), dialect.drop_scratch(NEW)];
    let old = format!("SELECT t.*, row_number() OVER () AS {NUMBER} FROM {table} t WHERE {scope}");
    warehouse.execute_all(&drops)?;
    warehouse.execute_all(&[dialect.fill_scratch(OLD, Some(NUMBER), &old), dialect.create_scratch(NEW, &numbered)])?;
    for first in (0..warehouse.select_one(&format!("SELECT count(*) FROM {OLD}"))?.int(0)).step_by(ROWS_PER_PAGE) {
        let (page, mut batches) = (format!("{NUMBER} > {first} AND {NUMBER} <= {first} + {ROWS_PER_PAGE}"), Vec::new());
        warehouse
            .read(&numbered, &format!("{OLD} WHERE {page}"), &mut |rows| stop::check().map(|()| batches.push(rows)))?;
        for rows in batches {
            let (mut arrays, kept) = edit(&rows)?;
            arrays.truncate(columns.len());
            arrays.push(rows.column(columns.len()).clone());
            let rows = RecordBatch::try_new(Arc::clone(rows.schema_ref()), arrays)?;
            let kept = kept.map_or(Ok(rows.clone()), |kept| filter_record_batch(&rows, &kept))?;
            warehouse.append(&Place::Scratch(NEW.into()), &kept)?;
        }
    }
    let side = |name: &String| if columns.iter().any(|column| column.name == *name) { "n" } else { "o" };
    let (names, values) =
        (list(landed, |it| ident(it)), join(landed, ", ", |it| format!("{}.{}", side(it), ident(it))));
    let insert =
        format!("INSERT INTO {table} ({names}) SELECT {values} FROM {NEW} n JOIN {OLD} o ON o.{NUMBER} = n.{NUMBER}");
    warehouse.execute_all(&[dialect.delete_where(table, scope), insert])?;
    warehouse.execute_all(&drops)
}

/// Whether the config hashes, adds or filters anything that it did not when `old` was recorded.
pub fn has_new_options(mapping: &Mapping, old: &Record) -> bool {
    let is_new = |column: &crate::life::Stored| {
        column.origin != Origin::Source
            && !old.live_columns().any(|it| it.is_fed_as(column) && it.origin == column.origin)
    };
    mapping.transform.filter.is_some() && mapping.transform.filter != old.filter || mapping.stored().iter().any(is_new)
}

/// Applies today's options to rows that have the mapping's columns, and were loaded under `old`.
/// What depends on a value that the warehouse never held stays as it is.
pub fn with_new_options(
    mapping: &Mapping,
    old: &Record,
    rows: &RecordBatch,
) -> Result<(Vec<ArrayRef>, Option<BooleanArray>)> {
    let (stored, mut inputs) = (mapping.stored(), vec![None; mapping.table.columns.len()]);
    for (index, column) in stored.iter().enumerate().filter(|(_, it)| !matches!(it.origin, Origin::Added(_))) {
        if old.live_columns().any(|it| it.is_fed_as(column) && it.origin == Origin::Source) {
            inputs[index] = Some(conform(rows.column(index), &mapping.table.columns[index])?);
        }
    }
    let landed = mapping.transform.land(&inputs, rows.num_rows())?;
    let arrays = landed.columns.into_iter().zip(rows.columns()).map(|(new, old)| new.unwrap_or_else(|| old.clone()));
    Ok((arrays.collect(), landed.kept))
}
