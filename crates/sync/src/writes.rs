//! Makes a service's rows match their entities, many in a statement, and proves that they do.

use std::collections::HashMap;

use indexmap::IndexMap;
use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use crate::replica::{Entity, Need, OnDelete};
use crate::site::Site;
use crate::store::inserts;

/// Each row tries the branches of a CASE in turn, so more would cost more than they save.
const ROWS_PER_UPDATE: usize = 50;
/// So many of these would not fit in one of MySQL's packets.
const LARGE_VALUE: usize = 16 << 10;

/// Gives each row as it then is, or why it is as it was.
pub fn write(site: &Site, needs: &[(&Entity, Need)]) -> Result<HashMap<String, Result<Option<Record>>>> {
    let mut results = HashMap::new();
    if needs.is_empty() {
        return Ok(results);
    }
    let present: Vec<_> =
        needs.iter().filter(|(_, need)| *need != Need::Insert).map(|(entity, _)| &entity.key).collect();
    let locked = site.rows(&present, true)?;
    let (ready, moved): (Vec<_>, Vec<_>) =
        needs.iter().partition(|(entity, _)| locked.get(&entity.key) == entity.seen.as_ref());
    let (queue, mut written) = (site.queue(), 0);
    let last = queue.connection().select_one(&format!("SELECT max(seq) FROM {}", queue.table("queue")))?.int(0);
    let failed = site.sparing(&ready, &mut |needs| {
        site.queue().connection().select_each(&statements(site, needs))?;
        let mut rows = site.rows(&Vec::from_iter(needs.iter().map(|(entity, _)| &entity.key)), false)?;
        needs.iter().try_for_each(|(entity, need)| prove(site, entity, need, rows.get(&entity.key)))?;
        results.extend(needs.iter().map(|(entity, _)| (entity.key.clone(), Ok(rows.remove(&entity.key)))));
        written += needs.len();
        Ok(())
    })?;
    // Our own writes need no second look, unless the application's triggers added to them.
    let ours = format!("origin = {}", sql::literal(site.entry.database));
    let echoes = queue
        .connection()
        .select(&format!("SELECT seq FROM {} WHERE seq > {last} AND {ours}", queue.table("queue")))?;
    if echoes.len() == written {
        queue.connection().execute_all(&queue.remove(&Vec::from_iter(echoes.iter().map(|row| row.int(0))), &ours))?;
    }
    results.extend(failed.into_iter().map(|((entity, _), error)| (entity.key.clone(), Err(error))));
    results.extend(moved.into_iter().map(|(entity, _)| (entity.key.clone(), Err(Error::busy(IN_USE)))));
    Ok(results)
}

pub const IN_USE: &str = "the application has its row in hand";

/// An engine may round or cut a value without a word.
fn prove(site: &Site, entity: &Entity, need: &Need, row: Option<&Record>) -> Result<()> {
    match (need, row) {
        (Need::Insert | Need::Update(_), None) => Err(Error::refused("its key's columns cannot keep this key exactly")),
        (Need::Insert | Need::Update(_), Some(row)) => {
            entity.lacking(&site.role, row).keys().next().map_or(Ok(()), |field| {
                let error = Error::refused(format!(
                    "the column {} cannot keep {field} exactly",
                    site.role.subscribed[field].1.name
                ));
                Err(error.help("widen the column, or change the value at its source"))
            })
        }
        (Need::Delete, Some(_)) => Err(Error::refused("a trigger or a rule kept its row from being deleted")),
        _ => Ok(()),
    }
}

fn statements(site: &Site, needs: &[&(&Entity, Need)]) -> Vec<String> {
    let (table, mut statements) = (&site.table.from, Vec::new());
    let having =
        |wanted: Need| Vec::from_iter(needs.iter().filter(|(_, need)| *need == wanted).map(|(entity, _)| &entity.key));
    for keys in having(Need::Delete).chunks(ROWS_PER_UPDATE * 4) {
        statements.push(format!("DELETE FROM {table} WHERE {}", site.among(keys.iter().copied())));
    }
    if let OnDelete::Set(columns) = &site.role.on_delete {
        let set = list(columns, |(column, sql)| format!("{} = ({sql}\n)", ident(column)));
        for keys in having(Need::Retire).chunks(ROWS_PER_UPDATE * 4).filter(|_| !set.is_empty()) {
            statements.push(format!("UPDATE {table} SET {set} WHERE {}", site.among(keys.iter().copied())));
        }
    }
    let (mut updates, mut new_rows) = (IndexMap::<Vec<_>, Vec<_>>::new(), IndexMap::<_, Vec<_>>::new());
    for (entity, need) in needs {
        match need {
            Need::Update(values) => updates.entry(values.keys().collect()).or_default().push((&entity.key, values)),
            Need::Insert => {
                let row = new_row(site, entity);
                let (names, values) = (list(row.keys(), |name| ident(name)), list(row.into_values(), |sql| sql));
                new_rows.entry(names).or_default().push(format!("({values})"));
            }
            _ => {}
        }
    }
    for (fields, rows) in &updates {
        let is_large =
            |value: &Value| matches!(value, Value::Text(text) | Value::Json(text) if text.len() > LARGE_VALUE);
        let has_large = rows.iter().any(|(_, values)| values.values().any(is_large));
        for rows in rows.chunks(if has_large { 1 } else { ROWS_PER_UPDATE }) {
            let set = list(fields, |field| {
                let column = &site.role.subscribed[*field].1;
                let branch = |(key, values): &(&String, &Record)| {
                    format!("WHEN {} THEN {}", site.is_key(key), site.literal(&values[*field], column))
                };
                // The ELSE gives the literals the column's type.
                format!("{0} = CASE {1} ELSE {0} END", ident(&column.name), join(rows, " ", branch))
            });
            statements.push(format!("UPDATE {table} SET {set} WHERE {}", site.among(rows.iter().map(|(key, _)| *key))));
        }
    }
    let target = table.strip_prefix("ONLY ").unwrap_or(table);
    statements.extend(new_rows.iter().flat_map(|(names, rows)| inserts(&format!("{target} ({names})"), rows)));
    statements
}

/// SQL for each column. A row that comes back gets the values of its own that the topic kept.
fn new_row<'s>(site: &'s Site, entity: &Entity) -> IndexMap<&'s str, String> {
    let key = site.table.key_columns().map(|column| column.name.as_str()).zip(site.key_literals(&entity.key));
    let defaults = site.entry.service().defaults.iter().map(|(name, sql)| (name.as_str(), format!("({sql}\n)")));
    let shared = site.slots.iter().filter_map(|slot| {
        let (column, field) = (slot.column.as_ref()?, slot.name.trim_start_matches('<'));
        let is_written = site.role.subscribed.get(field).is_none_or(|(name, _)| *name == slot.name);
        Some((column.name.as_str(), site.literal(entity.state.get(field).filter(|_| is_written)?, column)))
    });
    defaults.chain(shared).chain(key).collect()
}
