//! Stops a migration from leaking, under another name, what the config excludes or hashes.

use oncommit_core::*;

use crate::books::Claim;
use crate::life::Record;
use crate::survey::is_recorded_as;
use crate::{Entry, TableOptions};

/// The columns that neither the warehouse nor the config has heard of.
fn new_columns<'t>(table: &'t Table, record: &Record, options: &TableOptions) -> impl Iterator<Item = &'t Column> {
    let is_configured = |name: &String| options.conceals(name) || options.rename.contains_key(name);
    let is_loaded = |name: &String| record.live_columns().any(|it| it.source == *name);
    table.columns.iter().filter(move |new| !is_configured(&new.name) && !is_loaded(&new.name))
}

/// A migration may rename `password`, or keep it as `password_old` and use the name again.
pub fn leak_by_column(table: &Table, record: &Record, options: &TableOptions, heading: &str) -> Option<Error> {
    let gone = options.exclude.iter().chain(&options.hash).find(|name| table.column(name).is_none());
    new_columns(table, record, options).find_map(|new| {
        if let Some(name) = gone {
            let error =
                Error::refused(format!("{heading} names the column {name}, which {} does not have", table.name));
            let verb = if options.hash.contains(name) { "hash" } else { "exclude" };
            return Some(error.help(format!(
                "it may be one of the new columns: {verb} it under its new name, or remove the old one"
            )));
        }
        let is_alike = |old: &&Column| {
            options.conceals(&old.name)
                && old.natural == new.natural
                && new.name.to_lowercase().contains(&old.name.to_lowercase())
        };
        let (old, new) = (&table.columns.iter().find(is_alike)?.name, &new.name);
        let error =
            Error::refused(format!("its new column {new} looks like a copy of {old}, which is excluded or hashed"));
        Some(error.help(format!("exclude it too in {heading}, or load it with rename = {{ {new:?} = {new:?} }}")))
    })
}

/// A table with no options of its own may be a backup, a rename or a migration's shadow of one that has.
pub fn leak_by_table(entry: Entry, claims: &[Claim], table: &Table, all: &[Table]) -> Option<Error> {
    let is_first_run = !claims.iter().any(|claim| claim.entry == entry.name);
    if is_first_run || entry.load.options_of(table).is_some() {
        return None;
    }
    let (original, options) = entry.load.table.iter().find(|(name, options)| {
        let columns: Vec<&String> = match all.iter().find(|other| other.is_called(name)) {
            Some(original) => original.columns.iter().map(|column| &column.name).collect(),
            None => {
                let record = claims.iter().find(|claim| is_recorded_as(&claim.record.source, name));
                record.iter().flat_map(|claim| claim.record.live_columns()).map(|it| &it.source).collect()
            }
        };
        let shared = columns.iter().filter(|name| table.column(name).is_some()).count();
        table.columns.iter().any(|column| options.conceals(&column.name)) && 2 * shared > columns.len()
    })?;
    let error = Error::refused(format!("it looks like a copy of {original}, which has excluded or hashed columns"));
    let (heading, concealed) = (entry.heading(&table.name), [&options.exclude[..], &options.hash].concat());
    Some(error.help(format!("add it to `skip`, or write {heading} with exclude = {concealed:?}")))
}
