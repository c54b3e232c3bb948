//! Decides how a warehouse table changes shape to follow its source. No column is dropped unless
//! the config excludes it, or no longer makes it as it did.

use oncommit_core::{ColumnType, Dialect, OUR_COLUMNS, Reshape, Reshaped};

use crate::life::{Origin, Stored};
use crate::mapping::Mapping;

pub struct Shape {
    pub reshape: Reshape,
    /// What to record about the columns afterwards.
    pub stored: Vec<Stored>,
    /// The columns that the source does not feed, whose values a changed row takes along.
    pub carried: Vec<String>,
}

/// `landed` is what the table really has, which may differ from its record: a user can alter it.
pub fn shape(mapping: &Mapping, landed: &[String], ours: &[&str], dialect: &dyn Dialect) -> Shape {
    let recorded = mapping.record.iter().flat_map(|record| &record.columns);
    let mut old: Vec<_> = recorded.filter(|column| landed.contains(&column.name)).collect();
    let is_stranger = |name: &&String| !OUR_COLUMNS.contains(&name.as_str()) && !old.iter().any(|it| it.name == **name);
    let mut strangers: Vec<_> = landed.iter().filter(is_stranger).collect();
    let ids_hold = mapping.record.as_ref().is_some_and(|record| record.id.is_some() && record.id == mapping.table.id);

    let mut stored = mapping.stored();
    let retained =
        match (ours.contains(&"_valid_from"), landed.iter().any(|name| name == "_deleted_at") && mapping.marks) {
            (true, _) => "1 = 1",
            (_, true) => "(_purged_at IS NOT NULL OR _deleted_at IS NOT NULL)",
            _ => "_purged_at IS NOT NULL",
        };
    let mut reshape = Reshape { retained: retained.into(), key: mapping.key_names(), ..Reshape::default() };
    reshape.dropped.extend(old.extract_if(.., |was| is_obsolete(was, &stored)).map(|was| was.name.clone()));
    reshape
        .dropped
        .extend(landed.iter().filter(|name| *name == "_deleted_at" && !ours.contains(&"_deleted_at")).cloned());
    for column in &stored {
        let is_same = |was: &&Stored| {
            if ids_hold && column.id.is_some() { was.id == column.id } else { !was.gone && was.source == column.source }
        };
        let is_namesake = |name: &&String| dialect.fold_column(name) == dialect.fold_column(&column.name);
        let (from, was) = if let Some(index) = old.iter().position(is_same) {
            let was = old.remove(index);
            (Some(was.name.clone()), Some(was.column().ty))
        } else {
            (strangers.iter().position(is_namesake).map(|index| strangers.remove(index).clone()), None)
        };
        let wanted = column.column().ty;
        let casts = was.as_ref().is_some_and(|was| always_casts(was, &wanted));
        let ty = (was.as_ref() != Some(&wanted)).then_some(wanted);
        reshape.columns.push(Reshaped { name: column.name.clone(), from, ty, casts });
    }

    let mut carried = Vec::new();
    let unfed = old.into_iter().map(|was| (&was.name, Some(was))).chain(strangers.into_iter().map(|name| (name, None)));
    for (from, was) in unfed {
        if mapping.options.exclude.contains(was.map_or(from, |was| &was.source)) {
            reshape.dropped.push(from.clone());
            continue;
        }
        let is_free = |name: &String| {
            let others = landed.iter().filter(|other| *other != from);
            let mut taken = reshape.columns.iter().map(|column| &column.name).chain(others);
            !taken.any(|taken| dialect.fold_column(taken) == dialect.fold_column(name))
        };
        let mut names = std::iter::once(from.clone()).chain((1..).map(|number| format!("{from}_old{number}")));
        let name = names.find(is_free).unwrap_or_default();
        stored.extend(was.map(|was| Stored { name: name.clone(), id: None, gone: true, ..was.clone() }));
        reshape.columns.push(Reshaped { name: name.clone(), from: Some(from.clone()), ty: None, casts: true });
        carried.push(name);
    }

    for name in ours.iter().map(ToString::to_string) {
        let from = landed.contains(&name).then(|| name.clone());
        let ty = from.is_none().then_some(ColumnType::TimestampTz);
        reshape.columns.push(Reshaped { name, from, ty, casts: true });
    }
    Shape { reshape, stored, carried }
}

/// Whether it holds what an option made, and the config no longer has that option.
fn is_obsolete(was: &Stored, wanted: &[Stored]) -> bool {
    match &was.origin {
        Origin::Source => false,
        Origin::Hashed(_) => wanted.iter().any(|it| it.is_fed_as(was) && it.origin == Origin::Source),
        Origin::Added(_) => !wanted.iter().any(|it| it.name == was.name && it.origin == was.origin),
    }
}

fn always_casts(from: &ColumnType, to: &ColumnType) -> bool {
    use ColumnType::*;
    matches!((from, to), (Int16, Int32) | (Int16 | Int32, Int64) | (Float32, Float64))
        || (to.is_text() && *from != Bytes)
}
