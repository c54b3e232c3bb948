//! A load's changes: those that the batch's snapshot sees, and that the last batch's did not.
//!
//! A position is therefore a snapshot, and no id or time is ever taken for commit order. Changes
//! come from the triggers' log, and under log capture from a slot as well.

use std::collections::HashMap;
use std::rc::Rc;

use oncommit_core::sql::literal;
use oncommit_core::token::{Position, Tokens};
use oncommit_core::*;

use crate::connection::translate_stale;
use crate::decode::{Cursor, EPOCH_MICROS};
use crate::rows::{Stream, garbled, pages};
use crate::slot::Slot;
use crate::source::Shared;
use crate::triggers::{own_table, own_tables, triggers};

/// About 120,000 changes.
const PAGES_PER_SHARE: i64 = 1024;
/// Autovacuum comes once a minute at best, and every batch scans the log's dead rows till then.
const ROWS_PER_VACUUM: u64 = 20_000;

pub struct PostgresFeed {
    shared: Rc<Shared>,
    entry: String,
    log: String,
    tokens: Tokens,
    slot: Option<Slot>,
    /// The batch's snapshot, and the one before.
    snapshot: String,
    previous: Option<String>,
    /// The log's pages that are still to be read.
    unread: std::ops::Range<i64>,
    is_installed: bool,
    rows_read: u64,
    dead_rows: u64,
}

impl PostgresFeed {
    pub fn new(shared: Rc<Shared>, entry: &str, capture: Capture) -> Self {
        Self {
            slot: (capture == Capture::Log).then(|| Slot::new(shared.clone(), entry)),
            shared,
            entry: entry.into(),
            log: own_table(entry, "log"),
            tokens: Tokens::new(own_table(entry, "token")),
            snapshot: String::new(),
            previous: None,
            unread: 0..0,
            is_installed: false,
            rows_read: 0,
            dead_rows: 0,
        }
    }

    fn is_unloaded(&self) -> String {
        self.previous
            .as_ref()
            .map_or("true".into(), |seen| format!("NOT pg_visible_in_snapshot(xid, {})", literal(seen)))
    }

    fn read_log(&mut self, tables: &[Table]) -> Result<Vec<Change>> {
        let first = self.unread.start;
        self.unread.start += PAGES_PER_SHARE;
        let (postgres, share) = (&self.shared.postgres, pages(first, self.unread.start));
        let select = format!("SELECT tag, at, key, more FROM {} WHERE {share} AND {}", self.log, self.is_unloaded());
        let by_tag: HashMap<_, _> = tables.iter().enumerate().map(|(index, table)| (table.tag(), index)).collect();
        let mut changes = Vec::new();
        Stream::open(postgres, &select, translate_stale)?.pour(postgres, |row| {
            self.rows_read += 1;
            changes.extend(change(row, tables, &by_tag).ok_or_else(garbled)?);
            Ok(false)
        })?;
        Ok(changes)
    }
}

/// The inner None is a row for a table that is no longer loaded.
fn change(mut row: Cursor, tables: &[Table], by_tag: &HashMap<i64, usize>) -> Option<Option<Change>> {
    let (tag, at) = (Cursor(row.value()??).i64()?, Cursor(row.value()??).i64()? + EPOCH_MICROS);
    let Some(&table) = by_tag.get(&tag) else { return Some(None) };
    let Some(first) = row.value()? else { return Some(Some(Change::Whole { table })) };
    let mut more = Cursor(row.value()?.and_then(|array| array.get(20..)).unwrap_or_default());
    let mut columns = tables[table].key_columns();
    let part = |bytes| {
        let (text, is_integer) =
            (str::from_utf8(bytes).ok()?, columns.next().is_some_and(|column| column.natural.is_integer()));
        if is_integer { text.parse().ok().map(Part::Int) } else { Some(Part::Text(text.into())) }
    };
    let key = std::iter::once(first).chain(std::iter::from_fn(|| more.value()?)).map(part).collect::<Option<Key>>();
    let key = key.filter(|key| key.len() >= tables[table].key.len());
    Some(Some(key.map_or(Change::Whole { table }, |key| Change::Key { table, key, at })))
}

impl Feed for PostgresFeed {
    fn wanted(&self, tables: &[Table]) -> Result<Vec<Object>> {
        let mut objects = own_tables(&self.shared.postgres, &self.entry, &self.tokens)?.to_vec();
        objects.extend(self.slot.iter().flat_map(Slot::objects));
        for table in tables {
            let published = self.slot.as_ref().and_then(|slot| slot.membership(table));
            objects.push(published.unwrap_or_else(|| triggers(&self.entry, table, &self.shared.layout(table))));
        }
        Ok(objects)
    }

    /// Any commit on the server moves its snapshot.
    fn stirred(&mut self) -> Result<bool> {
        let has_moved = self.shared.postgres.select_one("SELECT pg_current_snapshot()")?.text(0) != self.snapshot;
        Ok(has_moved || self.slot.as_ref().is_some_and(Slot::is_due))
    }

    fn resume(&mut self, position: Option<&str>) -> Result<Continuity> {
        let postgres = &self.shared.postgres;
        let row = postgres.select_one(&format!(
            "SELECT pg_current_snapshot(), count(*) = 2, max(pg_relation_size(oid)) / current_setting('block_size')::int
             FROM pg_class WHERE relnamespace = to_regnamespace('oncommit') AND relname IN ({}, {})",
            literal(&object_name(&self.entry, "log")),
            literal(&object_name(&self.entry, "token")),
        ))?;
        (self.snapshot, self.is_installed, self.rows_read) = (row.text(0).into(), row.flag(1), 0);
        self.unread = if self.is_installed { 0..row.int(2) } else { 0..0 };
        let (continuity, place) = self.tokens.resume(postgres, self.is_installed, position)?;
        let mut place = place.iter().flat_map(|place| place.split(' '));
        self.previous = place.next().map(str::to_owned);
        let Some(slot) = &mut self.slot else { return Ok(continuity) };
        let gap = slot.resume(&self.snapshot, self.previous.as_deref(), place.next())?;
        Ok(gap.filter(|_| continuity == Continuity::Intact).map_or(continuity, Continuity::Gap))
    }

    fn next(&mut self, tables: &[Table]) -> Result<Option<Vec<Change>>> {
        if !self.unread.is_empty() {
            return self.read_log(tables).map(Some);
        }
        self.slot.as_mut().map_or(Ok(None), |slot| slot.next(tables))
    }

    fn moved(&self) -> bool {
        self.rows_read > 0 || self.slot.as_ref().is_some_and(Slot::moved)
    }

    fn seal(&mut self) -> Result<String> {
        let reached = self.slot.as_ref().map_or(String::new(), |slot| format!(" {}", slot.reached()));
        self.tokens.seal(&self.shared.postgres, format!("{}{reached}", self.snapshot))
    }

    fn acknowledge(&mut self, position: &str) -> Result<()> {
        let (postgres, log) = (&self.shared.postgres, &self.log);
        let Some(position) = Position::parse(position) else { return Ok(()) };
        if self.dead_rows >= ROWS_PER_VACUUM {
            // Truncating takes a lock, which is worth it only after a large backlog.
            postgres
                .execute(&format!("VACUUM (SKIP_LOCKED, TRUNCATE {}) {log}", self.unread.end > 4 * PAGES_PER_SHARE))?;
            self.dead_rows = 0;
        }
        let (acknowledge, seen) = (self.tokens.acknowledge(&position), literal(&self.snapshot));
        let row = postgres.select_one(&format!(
            "WITH newest AS ({acknowledge} RETURNING 1),
               trimmed AS (DELETE FROM {log} WHERE pg_visible_in_snapshot(xid, {seen}) AND EXISTS (SELECT FROM newest))
             SELECT count(*) FROM newest"
        ))?;
        self.dead_rows += self.rows_read;
        self.slot.as_mut().filter(|_| row.flag(0)).map_or(Ok(()), Slot::advance)
    }

    fn backlog(&mut self) -> Result<Backlog> {
        if !self.is_installed {
            return Ok(Backlog::default());
        }
        let row = self.shared.postgres.select_one(&format!(
            "SELECT count(*), coalesce(extract(epoch FROM clock_timestamp() - min(at)), 0), pg_total_relation_size({})
             FROM {} WHERE {}",
            literal(&self.log),
            self.log,
            self.is_unloaded(),
        ))?;
        let logged = Backlog {
            changes: Some(row.int(0) as u64),
            lag_seconds: row.text(1).parse().ok(),
            bytes: row.int(2) as u64,
        };
        self.slot.as_mut().map_or(Ok(logged), |slot| slot.backlog(logged))
    }
}
