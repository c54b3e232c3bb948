//! How a copy takes its place: the statements that give a table and its history their name and shape.

use oncommit_core::*;

use crate::copy::{spare_table, staging_table};
use crate::mapping::{HISTORY_COLUMNS, Mapping, times};
use crate::shape::{Shape, shape};
use crate::survey::Survey;

pub struct Arrival {
    pub statements: Vec<String>,
    /// None where the staging table simply becomes the target.
    pub shape: Option<Shape>,
    /// None where there is no history, or it is new.
    pub history: Option<Shape>,
}

pub fn arrival(entry: &str, dialect: &dyn Dialect, survey: &Survey, mapping: &Mapping) -> Arrival {
    let mut statements = Vec::new();
    let mut follow = |owned: Option<&TableName>, target: &TableName, ours: &[&str]| {
        let (owned, landed) = survey.landed.get_key_value(owned?)?;
        let shape = shape(mapping, landed, ours, dialect);
        statements.extend(alteration(dialect, mapping, [owned, target, &spare_table(entry, mapping)], &shape.reshape));
        Some(shape)
    };
    let shape = follow(mapping.owned(), &mapping.target, mapping.our_columns());
    let kept = mapping.record.as_ref().and_then(|record| record.history.as_ref());
    let history = mapping.history.as_ref().and_then(|target| follow(kept, target, &HISTORY_COLUMNS));
    if let Some(target) = mapping.history.as_ref().filter(|_| history.is_none()) {
        let columns: Vec<_> = mapping.columns.iter().cloned().chain(times(&HISTORY_COLUMNS)).collect();
        statements.push(dialect.create(target, &columns, &mapping.key_names()));
        statements.extend(dialect.index(target, &mapping.key()));
    }
    Arrival { statements, shape, history }
}

impl Arrival {
    /// With the statement that makes a first copy the target.
    pub fn with_rename(mut self, entry: &str, dialect: &dyn Dialect, mapping: &Mapping) -> Self {
        self.statements
            .extend(self.shape.is_none().then(|| dialect.rename(&staging_table(entry, mapping), &mapping.target)));
        self
    }
}

fn alteration(
    dialect: &dyn Dialect,
    mapping: &Mapping,
    [owned, target, spare]: [&TableName; 3],
    reshape: &Reshape,
) -> Vec<String> {
    let mut statements = Vec::new();
    if owned.schema != target.schema {
        statements.extend(dialect.relocate(owned, target));
    } else if owned != target {
        statements.push(dialect.rename(owned, target));
    }
    if reshape.dropped.iter().any(|name| name == "_deleted_at") {
        statements.push(dialect.delete_where(&dialect.table(target), "t._deleted_at IS NOT NULL"));
    }
    let key = mapping.key_names();
    let is_retyped = |column: &Reshaped| column.ty.is_some() && key.contains(&column.name);
    let has_new_key = mapping.record.as_ref().is_some_and(|record| record.key != key);
    let unindex =
        if has_new_key || reshape.columns.iter().any(is_retyped) { dialect.unindex(target) } else { Vec::new() };
    let is_key_dropped = reshape.dropped.iter().any(|name| key.contains(name));
    let needs_index = has_new_key || is_key_dropped || !unindex.is_empty() || owned.schema != target.schema;
    statements.extend(unindex);
    if has_new_key || !reshape.changes_nothing() {
        statements.extend(dialect.reshape(target, spare, reshape));
    }
    if needs_index {
        statements.extend(dialect.index(target, &mapping.key()));
    }
    statements
}
