//! The entries that `init` guesses at, and writes as comments.

use oncommit_core::sql::{join, list};
use oncommit_core::*;
use oncommit_load::purge::likely_children;

use super::draft::{Draft, WAREHOUSE, quoted, skip_reason};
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
fn time_of(table: &Table) -> Option<&Column> {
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
fn events(draft: &Draft) -> Vec<&Table> {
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
fn name(prefix: &str, table: &Table) -> String {
    let name = format!("{prefix}{}", heck::AsSnakeCase(table.name.to_string()));
    name.chars().filter(char::is_ascii).take(MAX_ENTRY_NAME).collect()
}

fn commented(lines: &[String]) -> String {
    format!("\n{}", join(lines, "", |line| format!("# {}\n", visible(line))))
}

/// The children of a table: each with the SQL that joins it as `c` to its parent as `p`, and how `with` names it.
fn children<'d>(draft: &'d Draft, parent: &'d Table) -> impl Iterator<Item = (&'d Table, String, String)> {
    let declared = draft.references.iter().filter(|it| it.parent == parent.name).filter_map(|reference| {
        let on = join(&reference.columns, " AND ", |(ours, theirs)| format!("c.{} = p.{}", plain(ours), plain(theirs)));
        Some((draft.tables.iter().find(|it| it.name == reference.table)?, on, reference.table.to_string()))
    });
    let key = join(parent.key_columns(), "", |key| key.name.clone());
    declared.chain(likely_children(parent, &draft.tables).into_iter().map(move |(child, column)| {
        (
            child,
            format!("c.{} = p.{}", plain(column), plain(&key)),
            format!("{}.{column} = {}.{key}", child.name, parent.name),
        )
    }))
}

/// A name in SQL, quoted only if it may need to be.
fn plain(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain && !["order", "group", "user", "table"].contains(&&*name.to_lowercase()) {
        name.into()
    } else {
        sql::ident(name)
    }
}

/// The first column whose name has one of these words, as a number in SQL.
fn number(table: &Table, alias: &str, words: &[&str]) -> Option<String> {
    let named = |word: &&str| {
        let is_number = |it: &Column| {
            matches!(it.natural, ColumnType::Decimal { .. } | ColumnType::Float64)
                || it.natural.is_integer()
                || it.native == "numeric"
        };
        table.columns.iter().find(|it| {
            it.name.to_lowercase().contains(word) && is_number(it) && !it.name.to_lowercase().ends_with("id")
        })
    };
    let column = words.iter().find_map(named)?;
    let value = format!("{alias}.{}", plain(&column.name));
    Some(if column.natural.is_text() { format!("CAST({value} AS decimal(38,10))") } else { value })
}

pub fn rollups(draft: &Draft) -> String {
    let named = |table: &Table| join(table.name.schema.iter().chain([&table.name.name]), ".", |part| plain(part));
    let rollup = |table: &Table| {
        let lines = |(child, on, _): (&Table, String, String)| {
            let amount = number(child, "c", &["quantity", "qty"]).zip(number(child, "c", &["final_price", "price"]));
            let amount = amount
                .map(|(quantity, price)| format!("{quantity} * {price}"))
                .or_else(|| number(child, "c", &["amount"]))?;
            let key = list(table.key_columns(), |key| format!("p.{}", plain(&key.name)));
            (!key.is_empty()).then(|| {
                (format!(" JOIN {} c ON {on}", named(child)), Some(amount), format!("count(DISTINCT ({key}))"))
            })
        };
        let own = number(table, "p", &["total", "amount"]);
        let joined =
            children(draft, table).filter(|(child, ..)| own.is_none() && skip_reason(child).is_none()).find_map(lines);
        let (joined, amount, count) = joined.unwrap_or((String::new(), own, "count(*)".into()));
        commented(&[
            format!("[rollups.{}] # `oncommit report NAME --per month` shows it", name("all_", table)),
            format!("database = {}", quoted(WAREHOUSE)),
            format!("from = {}", quoted(&format!("{} p{joined}", named(table)))),
            format!("time = {}", quoted(&format!("p.{}", plain(time_of(table).map_or("", |column| &column.name))))),
            format!(
                "measures = {{ {}count = {} }}",
                join(amount, "", |it| format!("amount = {}, ", quoted(&format!("sum({it})")))),
                quoted(&count)
            ),
        ])
    };
    events(draft).into_iter().take(MOST).map(rollup).collect()
}

pub fn purges(draft: &Draft) -> String {
    let (mut text, mut taken, mut count) = (String::new(), Vec::<&TableName>::new(), 0);
    for table in events(draft).into_iter().filter(|table| !table.key.is_empty()) {
        if taken.contains(&&table.name) || count == MOST {
            continue;
        }
        let (mut family, mut with, mut next) = (vec![table], Vec::new(), 0);
        while let Some(&parent) = family.get(next) {
            for (child, _, line) in children(draft, parent) {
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
