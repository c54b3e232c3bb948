//! Makes a service's rows match their entities, many in a statement, and proves that they do.

use indexmap::IndexMap;
use oncommit_core::sql::{ident, list};
use oncommit_core::*;

use crate::replica::{Entity, Need, OnDelete};
use crate::site::Site;
use crate::store::inserts;

/// Keeps an expression within SQLite's depth.
const KEYS_PER_STATEMENT: usize = 200;

pub struct Write<'e> {
    pub entity: &'e Entity,
    pub need: Need,
    /// Whether its row is already locked, as it was last seen.
    pub is_locked: bool,
}

/// By key, each row as it then is, or why it is as it was.
pub type Written = Vec<(String, Result<Option<Record>>)>;

pub fn write(site: &Site, writes: &[Write]) -> Result<Written> {
    let mut results = Written::new();
    if writes.is_empty() {
        return Ok(results);
    }
    let unlocked = writes.iter().filter(|it| !it.is_locked && it.need != Need::Insert).map(|it| &it.entity.key);
    let locked = site.rows(&Vec::from_iter(unlocked), true)?;
    let (ready, moved): (Vec<_>, Vec<_>) =
        writes.iter().partition(|it| it.is_locked || locked.get(&it.entity.key) == it.entity.seen.as_ref());
    let overlook = site.source.outbox().overlook(&site.hook()).filter(|_| !may_call_functions(site));
    let last = overlook.is_none().then(|| last_queued(site)).transpose()?;
    let failed = site.sparing(&ready, &mut |writes| {
        let statements = overlook.iter().cloned().chain(statements(site, writes));
        site.queue().connection().select_each(&Vec::from_iter(statements))?;
        let mut rows = site.rows(&Vec::from_iter(writes.iter().map(|it| &it.entity.key)), false)?;
        writes.iter().try_for_each(|it| prove(site, it, rows.get(&it.entity.key)))?;
        results.extend(writes.iter().map(|it| (it.entity.key.clone(), Ok(rows.remove(&it.entity.key)))));
        Ok(())
    })?;
    last.map(|last| drop_echoes(site, last, results.len())).transpose()?;
    results.extend(failed.into_iter().map(|(it, error)| (it.entity.key.clone(), Err(error))));
    results.extend(moved.into_iter().map(|it| (it.entity.key.clone(), Err(Error::busy(IN_USE)))));
    Ok(results)
}

/// What such a function wrote would pass for our own.
fn may_call_functions(site: &Site) -> bool {
    let retiring = if let OnDelete::Set(columns) = &site.role.on_delete { Some(columns) } else { None };
    retiring.into_iter().flatten().chain(&site.entry.service().defaults).any(|(_, sql)| sql.contains('('))
}

fn last_queued(site: &Site) -> Result<i64> {
    Ok(site.queue().connection().select_one(&format!("SELECT max(seq) FROM {}", site.queue().table("queue")))?.int(0))
}

/// Our own writes need no second look, unless the application's triggers added to them.
fn drop_echoes(site: &Site, after: i64, written: usize) -> Result<()> {
    let (queue, ours) = (site.queue(), format!("origin = {}", sql::literal(site.entry.database)));
    let select = format!("SELECT seq FROM {} WHERE seq > {after} AND {ours}", queue.table("queue"));
    let echoes = Vec::from_iter(queue.connection().select(&select)?.iter().map(|row| row.int(0)));
    if echoes.len() == written { queue.connection().execute_all(&queue.remove(&echoes, &ours)) } else { Ok(()) }
}

pub const IN_USE: &str = "the application has its row in hand";

/// An engine may round or cut a value without a word.
fn prove(site: &Site, Write { entity, need, .. }: &Write, row: Option<&Record>) -> Result<()> {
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

fn statements(site: &Site, writes: &[&Write]) -> Vec<String> {
    let (table, mut statements) = (&site.table.from, Vec::new());
    let having = |wanted: Need| Vec::from_iter(writes.iter().filter(|it| it.need == wanted).map(|it| &it.entity.key));
    for keys in having(Need::Delete).chunks(KEYS_PER_STATEMENT) {
        statements.push(format!("DELETE FROM {table} WHERE {}", site.among(keys)));
    }
    if let OnDelete::Set(columns) = &site.role.on_delete {
        let set = list(columns, |(column, sql)| format!("{} = ({sql}\n)", ident(column)));
        for keys in having(Need::Retire).chunks(KEYS_PER_STATEMENT).filter(|_| !set.is_empty()) {
            statements.push(format!("UPDATE {table} SET {set} WHERE {}", site.among(keys)));
        }
    }
    let (mut updates, mut new_rows) = (IndexMap::<Vec<_>, Vec<_>>::new(), IndexMap::<_, Vec<_>>::new());
    for Write { entity, need, .. } in writes {
        match need {
            Need::Update(values) => {
                let mut row = site.key_literals(&entity.key);
                row.extend(values.iter().map(|(field, value)| site.literal(value, &site.role.subscribed[field].1)));
                updates.entry(values.keys().collect()).or_default().push(row);
            }
            Need::Insert => {
                let row = new_row(site, entity);
                let (names, values) = (list(row.keys(), |name| ident(name)), list(row.into_values(), |sql| sql));
                new_rows.entry(names).or_default().push(format!("({values})"));
            }
            _ => {}
        }
    }
    for (fields, rows) in &updates {
        let columns = Vec::from_iter(fields.iter().map(|field| &site.role.subscribed[*field].1));
        statements.extend(site.source.outbox().update(&site.table, &columns, rows));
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
