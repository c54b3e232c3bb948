//! Reads the log that the triggers fill.
//!
//! Ids are not in commit order, so there is no cursor. A batch takes every row that its snapshot
//! sees, and afterwards deletes just those. If a crash leaves them, their keys are read once more.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::rc::Rc;

use oncommit_core::sql::{ident, join};
use oncommit_core::token::{Position, Tokens};
use oncommit_core::*;

use crate::connection::{bytes, stale};
use crate::source::Shared;
use crate::triggers;

const ROWS_PER_SHARE: usize = 100_000;
const ROWS_PER_TRIM: i64 = 20_000;

pub struct TriggerFeed {
    shared: Rc<Shared>,
    entry: String,
    log: String,
    token_table: String,
    tokens: Tokens,
    is_installed: bool,
    is_drained: bool,
    /// The runs of ids that this batch has read.
    seen: Vec<RangeInclusive<i64>>,
}

impl TriggerFeed {
    pub fn new(shared: Rc<Shared>, entry: &str) -> Self {
        let (log, token_table) = (shared.own_name(entry, "log"), shared.own_name(entry, "token"));
        let tokens = Tokens::new(ident(&token_table));
        Self {
            shared,
            entry: entry.into(),
            log,
            token_table,
            tokens,
            is_installed: false,
            is_drained: true,
            seen: Vec::new(),
        }
    }

    fn note(&mut self, id: i64) {
        match self.seen.last_mut() {
            Some(run) if *run.end() + 1 == id && id - run.start() < ROWS_PER_TRIM => *run = *run.start()..=id,
            _ => self.seen.push(id..=id),
        }
    }
}

impl Feed for TriggerFeed {
    fn wanted(&self, tables: &[Table]) -> Result<Vec<Object>> {
        let triggers = tables.iter().flat_map(|table| triggers::triggers(&self.shared, &self.entry, table));
        Ok([triggers::token_table(&self.token_table, &self.tokens), triggers::log(&self.log)]
            .into_iter()
            .chain(triggers)
            .collect())
    }

    fn stirred(&mut self) -> Result<bool> {
        match self.shared.mysql.select(&format!("SELECT 1 FROM {} LIMIT 1", ident(&self.log))) {
            Err(error) if !error.is_passing() || error.kind == Kind::Busy => Ok(true),
            rows => Ok(!rows?.is_empty() || self.shared.has_migrated()?),
        }
    }

    fn resume(&mut self, position: Option<&str>) -> Result<Continuity> {
        self.is_installed = self.shared.is_installed(&self.log) && self.shared.is_installed(&self.token_table);
        (self.is_drained, self.seen) = (!self.is_installed, Vec::new());
        Ok(self.tokens.resume(&self.shared.mysql, self.is_installed, position).map_err(stale)?.0)
    }

    fn next(&mut self, tables: &[Table]) -> Result<Option<Vec<Change>>> {
        if self.is_drained {
            return Ok(None);
        }
        let by_tag: HashMap<_, _> = tables.iter().enumerate().map(|(index, table)| (table.tag(), index)).collect();
        let (log, after) = (ident(&self.log), self.seen.last().map_or(0, |run| *run.end()));
        let select = format!(
            "SELECT id, tag, at, removal, parts FROM {log} WHERE id > {after} ORDER BY id LIMIT {ROWS_PER_SHARE}"
        );
        let (mut changes, mut removals, mut count) = (Vec::new(), BTreeSet::new(), 0);
        let read = self.shared.clone().mysql.stream(&select, |row| {
            let number = |column| bytes(row, column).and_then(|it| str::from_utf8(it).ok()?.parse().ok()).unwrap_or(0);
            self.note(number(0));
            count += 1;
            let Some(&table) = by_tag.get(&number(1)) else { return Ok(()) };
            removals.extend(triggers::REMOVALS.get(number(3) as usize).copied().flatten().map(|how| (table, how)));
            let at = bytes(row, 2).and_then(parse::moment).unwrap_or_else(now);
            let key = bytes(row, 4).and_then(|parts| triggers::parse_key(&tables[table], parts));
            changes.push(key.map_or(Change::Whole { table }, |key| Change::Key { table, key, at }));
            Ok(())
        });
        read.map_err(stale)?;
        self.is_drained = count < ROWS_PER_SHARE;
        changes.extend(removals.into_iter().map(|(table, how)| Change::Removal { table, how }));
        Ok(Some(changes))
    }

    fn moved(&self) -> bool {
        !self.seen.is_empty()
    }

    fn seal(&mut self) -> Result<String> {
        self.tokens.seal(&self.shared.mysql, String::new())
    }

    fn acknowledge(&mut self, position: &str) -> Result<()> {
        let (mysql, log) = (&self.shared.mysql, ident(&self.log));
        let Some(position) = Position::parse(position) else { return Ok(()) };
        if mysql.execute(&self.tokens.acknowledge(&position))? == 0 {
            return Ok(());
        }
        // The limit ends each scan before it can wait on a row that the application has not committed.
        let delete = |run: &RangeInclusive<i64>| {
            let (first, last) = (run.start(), run.end());
            format!("DELETE FROM {log} WHERE id BETWEEN {first} AND {last} ORDER BY id LIMIT {}", last - first + 1)
        };
        for runs in std::mem::take(&mut self.seen).chunks(50) {
            transaction(mysql, || mysql.execute(&join(runs, ";\n", delete)))?;
        }
        Ok(())
    }

    fn backlog(&mut self) -> Result<Backlog> {
        let log = ident(&self.log);
        if !self.shared.is_installed(&self.log)
            && self.shared.mysql.select(&format!("SELECT 1 FROM {log} LIMIT 0")).is_err()
        {
            return Ok(Backlog::default());
        }
        let row = self.shared.mysql.select_one(&format!(
            "SELECT count(*), coalesce(timestampdiff(MICROSECOND, min(at), utc_timestamp(6)), 0), coalesce(sum(50 + length(parts)), 0)
             FROM {log}"
        ))?;
        Ok(Backlog {
            changes: Some(row.int(0) as u64),
            lag_seconds: Some(row.int(1) as f64 / 1e6),
            bytes: row.int(2) as u64,
        })
    }
}
