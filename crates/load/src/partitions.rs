//! Keeps the rows of a partition that was detached or dropped, since that is how people purge.

use arrow::compute::filter_record_batch;
use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use crate::apply::Landing;
use crate::life::Record;

const LEFT: &str = "_oncommit_left";

/// Marks or unmarks rows as purged, before `copy` is merged. Gives what to record as detached.
pub fn follow(
    source: &dyn Source,
    warehouse: &dyn Warehouse,
    landing: &Landing,
    copy: &str,
    record: &Record,
) -> Result<Vec<(i64, i64)>> {
    let (dialect, table) = (landing.dialect, &landing.mapping.table);
    let is_attached = |id: i64| table.partitions.iter().any(|partition| partition.id == id);
    let (back, mut detached): (Vec<_>, Vec<_>) = record.detached.iter().partition(|(id, _)| is_attached(*id));
    for (_, at) in back {
        let (at, is_back) = (dialect.moment(at), landing.found_in(copy));
        warehouse.execute(&format!(
            "UPDATE {} t SET _purged_at = NULL WHERE _purged_at = {at} AND {is_back}",
            landing.table
        ))?;
    }
    if record.id != table.id {
        return Ok(detached);
    }
    let mut at = now();
    for partition in record.partitions.iter().filter(|partition| !is_attached(partition.id)) {
        at += 1;
        mark(
            source,
            warehouse,
            landing,
            &format!("{} AND NOT {}", landing.mapping.live("t"), landing.found_in(copy)),
            partition,
            at,
        )?;
        detached.push((partition.id, at));
    }
    Ok(detached)
}

/// Only the source can say which of the missing rows were in the partition, and not deleted.
fn mark(
    source: &dyn Source,
    warehouse: &dyn Warehouse,
    landing: &Landing,
    missing: &str,
    partition: &Partition,
    at: i64,
) -> Result<()> {
    let Landing { dialect, mapping, table, .. } = landing;
    let update = format!("UPDATE {table} t SET _purged_at = {} WHERE {missing}", dialect.moment(at));
    let indexes: Option<Vec<_>> = partition.columns.iter().map(|name| mapping.plain_column(name)).collect();
    let Some(indexes) = indexes.filter(|indexes| !indexes.is_empty()) else {
        // Without the columns to tell by, keeping a deleted row beats losing a purged one.
        return warehouse.execute(&update).map(drop);
    };
    let pick = |columns: &[Column]| indexes.iter().map(|&index| columns[index].clone()).collect::<Vec<_>>();
    let (theirs, ours) = (pick(&mapping.table.columns), pick(&mapping.columns));
    let names = list(&ours, |column| ident(&column.name));
    let mut left = Vec::new();
    warehouse.read(&ours, &format!("(SELECT DISTINCT {names} FROM {table} t WHERE {missing}) d"), &mut |rows| {
        left.push(filter_record_batch(&rows, &source.within(partition, &theirs, &rows)?)?);
        Ok(())
    })?;
    warehouse.execute_all(&[dialect.drop_scratch(LEFT), dialect.create_scratch(LEFT, &ours)])?;
    left.iter().try_for_each(|rows| warehouse.append(&Place::Scratch(LEFT.into()), rows))?;
    let name = |column: &Column| ident(&column.name);
    let equal = join(&ours, " AND ", |column| format!("l.{0} = t.{0}", name(column)));
    let same =
        join(&ours, " AND ", |column| format!("(l.{0} = t.{0} OR l.{0} IS NULL AND t.{0} IS NULL)", name(column)));
    let has_null = join(&ours, " OR ", |column| format!("t.{} IS NULL", name(column)));
    warehouse.execute_all(&[
        format!("{update} AND EXISTS (SELECT 1 FROM {LEFT} l WHERE {equal})"),
        format!("{update} AND ({has_null}) AND EXISTS (SELECT 1 FROM {LEFT} l WHERE {same})"),
        dialect.drop_scratch(LEFT),
    ])
}
