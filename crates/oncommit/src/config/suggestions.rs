//! The entries that `init` guesses at, and writes as comments.

use oncommit_core::sql::{join, list};
use oncommit_core::*;
use oncommit_load::purge::likely_children;

use super::draft::{Draft, quoted, skip_reason};
use crate::output::visible;

/// What the names of tables that grow with time have in them.
const EVENTS: [&str; 14] = [
    "order",
    "invoice",
    "payment",
    "rental",
    "sale",
    "transaction",
    "booking",
    "shipment",
    "event",
    "log",
    "audit",
    "message",
    "ticket",
    "visit",
];
const MOST: usize = 3;

/// The column that most likely says when a row came to be.
pub fn time_of(table: &Table) -> Option<&Column> {
    let is_time =
        |it: &&Column| matches!(it.natural, ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz);
    let is_later = |it: &&Column| {
        ["update", "modif", "changed", "finish", "expir", "return"]
            .iter()
            .any(|word| it.name.to_lowercase().contains(word))
    };
    table.columns.iter().filter(is_time).find(|column| !is_later(column))
}

/// The loaded tables that look like a record of events, the likeliest first.
pub fn events(draft: &Draft) -> Vec<&Table> {
    let rank = |table: &Table| {
        let name = heck::AsSnakeCase(&table.name.name).to_string();
        EVENTS.iter().position(|word| name.rsplit('_').next().is_some_and(|last| last.trim_end_matches('s') == *word))
    };
    let loaded =
        draft.tables.iter().filter(|it| skip_reason(it).is_none() && rank(it).is_some() && time_of(it).is_some());
    let mut events: Vec<_> = loaded.collect();
    events.sort_by_key(|table| (rank(table), table.name.name.len()));
    events
}

/// An entry's name, for one that is about this table.
pub fn name(prefix: &str, table: &Table) -> String {
    let name = format!("{prefix}{}", heck::AsSnakeCase(table.name.to_string()));
    name.chars().filter(char::is_ascii).take(MAX_ENTRY_NAME).collect()
}

pub fn commented(lines: &[String]) -> String {
    format!("\n{}", join(lines, "", |line| format!("# {}\n", visible(line))))
}

pub fn purges(draft: &Draft) -> String {
    let (mut text, mut taken, mut count) = (String::new(), Vec::<&TableName>::new(), 0);
    for table in events(draft).into_iter().filter(|table| !table.key.is_empty()) {
        if taken.contains(&&table.name) || count == MOST {
            continue;
        }
        let (mut family, mut with, mut next) = (vec![table], Vec::new(), 0);
        while let Some(&parent) = family.get(next) {
            let is_declared =
                |child: &&Table| draft.references.iter().any(|it| it.table == child.name && it.parent == parent.name);
            let declared = draft.tables.iter().filter(is_declared).map(|child| (child, child.name.to_string()));
            let key = join(parent.key_columns(), "", |key| key.name.clone());
            let likely = likely_children(parent, &draft.tables).into_iter();
            for (child, line) in declared
                .chain(likely.map(|(child, it)| (child, format!("{}.{it} = {}.{key}", child.name, parent.name))))
            {
                if !family.iter().any(|member| member.name == child.name) {
                    family.push(child);
                    with.push(line);
                }
            }
            next += 1;
        }
        text += &commented(&[
            format!("[purges.{}] # `oncommit purge NAME` says what would go", name("old_", table)),
            format!("database = {}", quoted(&draft.source)),
            format!("table = {}", quoted(&table.name.to_string())),
            format!("column = {}", quoted(time_of(table).map_or("", |column| &column.name))),
            "older_than = \"90d\"".into(),
            format!("with = [{}]", list(&with, |line| quoted(line))),
        ]);
        taken.extend(family.iter().map(|member| &member.name));
        count += 1;
    }
    text
}
