//! Reads the log that the triggers fill.
//!
//! SQLite has one writer, so ids are in commit order and a position is an id. The row at that id
//! stays in the log, and its fingerprint proves that source and warehouse share a past. Any write
//! of ours can get in the application's way, so only now and then do we note how far the warehouse
//! has got. One that is further back was restored.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use oncommit_core::sql::{ident, join, literal};
use oncommit_core::*;

use crate::connection::translate;
use crate::decode::Decoder;
use crate::source::Shared;
use crate::triggers::{self, KEY_COLUMNS, log_name};

const ROWS_PER_SHARE: usize = 50_000;
/// Rows are left in the log until there are this many, and go in transactions of this many.
const ROWS_PER_TRIM: i64 = 10_000;
/// After this long a snapshot is let go, so that writers and checkpoints get their turn.
const LONGEST_READ: Duration = Duration::from_millis(100);
const BETWEEN_NOTES: Duration = Duration::from_secs(600);
const JULIAN_1970: f64 = 2_440_587.5;

pub struct TriggerFeed {
    shared: Rc<Shared>,
    entry: String,
    log: String,
    /// None while there is no log.
    epoch: Option<String>,
    start: i64,
    /// The last row read, and its position once the log is drained.
    reached: i64,
    position: Option<String>,
    data_version: i64,
    reading_since: Instant,
    /// The last position that was acknowledged, if the source has not been told of it.
    unnoted: Option<String>,
    noted_at: Option<Instant>,
}

impl TriggerFeed {
    pub fn new(shared: Rc<Shared>, entry: &str) -> Self {
        let (entry, log, reading_since) = (entry.into(), ident(&log_name(entry)), Instant::now());
        Self {
            shared,
            entry,
            log,
            epoch: None,
            start: 0,
            reached: 0,
            position: None,
            data_version: -1,
            reading_since,
            unnoted: None,
            noted_at: None,
        }
    }

    /// If the file is busy, a later note will do.
    fn note(&mut self) {
        let Some(position) = self.unnoted.take() else { return };
        let (id, epoch) =
            (id_of(&position).unwrap_or_default(), literal(position.split(':').next().unwrap_or_default()));
        let note =
            format!("UPDATE {} SET k3 = {id} WHERE id = 0 AND k1 = {epoch} AND coalesce(k3, 0) < {id}", self.log);
        self.noted_at = self.shared.sqlite.execute(&note).ok().map(|_| Instant::now());
    }

    fn data_version(&self) -> Result<i64> {
        Ok(self.shared.sqlite.select_one("PRAGMA data_version")?.int(0))
    }

    fn position_of(&self, id: i64) -> Result<Option<String>> {
        let sql = format!("SELECT tag, at, hex(k1) FROM {} WHERE id = {id}", self.log);
        let (row, epoch) = (self.shared.sqlite.select(&sql)?.pop(), self.epoch.as_deref().unwrap_or_default());
        Ok(row.map(|row| format!("{epoch}:{id}:{:x}", stable_hash(&join(0..3, " ", |column| row.text(column).into())))))
    }

    fn read(&mut self, tables: &[Table]) -> rusqlite::Result<(Vec<Change>, usize)> {
        let address = Column::new("rowid", ColumnType::Int64);
        let decoders = |table| -> Vec<_> {
            let key: Vec<_> = Table::key_columns(table).map(|column| Decoder::new(column, true)).collect();
            if key.is_empty() { vec![Decoder::new(&address, true)] } else { key }
        };
        let by_tag: HashMap<_, _> =
            tables.iter().enumerate().map(|(index, it)| (it.tag(), (index, decoders(it)))).collect();
        let keys = join(1..=KEY_COLUMNS.min(tables.iter().map(|it| it.key.len()).fold(1, usize::max)), "", |k| {
            format!(", k{k}")
        });
        let sql = format!("SELECT id, tag, at{keys} FROM {} WHERE id > ? ORDER BY id LIMIT {ROWS_PER_SHARE}", self.log);
        let mut statement = self.shared.sqlite.handle.prepare_cached(&sql)?;
        let (mut rows, mut changes, mut count) = (statement.query([self.reached])?, Vec::new(), 0);
        while let Some(row) = rows.next()? {
            (self.reached, count) = (row.get(0)?, count + 1);
            let Some(&(table, ref decoders)) = by_tag.get(&row.get(1)?) else { continue };
            let at = ((row.get::<_, f64>(2)? - JULIAN_1970) * 86_400e3).round() as i64 * 1000;
            let key =
                decoders.iter().zip(3..).map(|(decoder, column)| decoder.part(row.get_ref(column).ok()?)).collect();
            changes.push(Option::map_or(key, Change::Whole { table }, |key| Change::Key { table, key, at }));
        }
        Ok((changes, count))
    }
}

impl Feed for TriggerFeed {
    fn wanted(&self, tables: &[Table]) -> Result<Vec<Object>> {
        let triggers =
            tables.iter().flat_map(|table| triggers::triggers(&self.entry, table, &self.shared.layout(table)));
        Ok([triggers::log(&self.entry)].into_iter().chain(triggers).collect())
    }

    fn stirred(&mut self) -> Result<bool> {
        match self.data_version() {
            Err(error) if error.kind == Kind::Busy => Ok(false),
            version => Ok(version? != self.data_version || self.shared.is_replaced()),
        }
    }

    fn resume(&mut self, position: Option<&str>) -> Result<Continuity> {
        let sqlite = &self.shared.sqlite;
        (self.data_version, self.reading_since) = (self.data_version()?, Instant::now());
        (self.epoch, self.start, self.reached, self.position) = (None, 0, 0, None);
        let gap = Continuity::Gap("its capture was removed from the source".into());
        if sqlite.select(&format!("SELECT 1 FROM pragma_table_info({})", literal(&log_name(&self.entry))))?.is_empty() {
            return Ok(gap);
        }
        let Some(anchor) = sqlite.select(&format!("SELECT k1, k2, k3 FROM {} WHERE id = 0", self.log))?.pop() else {
            return Ok(gap);
        };
        check_format(anchor.int(1))?;
        self.epoch = Some(anchor.text(0).into());
        let ends = sqlite.select_one(&format!(
            "SELECT (SELECT min(id) FROM {0} WHERE id > 0), (SELECT max(id) FROM {0})",
            self.log
        ))?;
        let Some(id) = position.filter(|position| position.starts_with(anchor.text(0))).and_then(id_of) else {
            return Ok(gap);
        };
        if self.position_of(id)?.as_deref() != position || ends.int(0) > id + 1 || anchor.int(2) > id {
            return Ok(Continuity::Diverged);
        }
        (self.start, self.reached) = (id, id);
        Ok(Continuity::Intact)
    }

    fn next(&mut self, tables: &[Table]) -> Result<Option<Vec<Change>>> {
        if self.epoch.is_none() || self.position.is_some() {
            return Ok(None);
        }
        if self.reached > self.start && self.reading_since.elapsed() > LONGEST_READ {
            self.shared.renew_snapshot()?;
            self.reading_since = Instant::now();
        }
        let (changes, count) = self.read(tables).map_err(translate)?;
        if count < ROWS_PER_SHARE {
            self.position = self.position_of(self.reached)?;
        }
        Ok(Some(changes))
    }

    fn moved(&self) -> bool {
        self.reached > self.start
    }

    fn seal(&mut self) -> Result<String> {
        self.position.clone().ok_or_else(|| Error::busy("the log was removed while it was being read"))
    }

    fn acknowledge(&mut self, position: &str) -> Result<()> {
        self.unnoted = Some(position.into());
        if self.noted_at.is_none_or(|at| at.elapsed() > BETWEEN_NOTES) {
            self.note();
        }
        let (sqlite, log, kept) = (&self.shared.sqlite, &self.log, id_of(position).unwrap_or_default());
        let trim = || loop {
            let (start, first) =
                (Instant::now(), sqlite.select_one(&format!("SELECT min(id) FROM {log} WHERE id > 0"))?.int(0));
            if kept - first < ROWS_PER_TRIM || stop::requested() {
                return Ok::<_, Error>(());
            }
            sqlite
                .execute(&format!("DELETE FROM {log} WHERE id > 0 AND id < {}", kept.min(first + 5 * ROWS_PER_TRIM)))?;
            stop::sleep(start.elapsed())?;
        };
        // What is left goes with a later batch.
        trim().or_else(|error| if error.kind == Kind::Busy { Ok(()) } else { Err(error) })
    }

    fn survives_a_move(&self) -> bool {
        true
    }

    fn backlog(&mut self) -> Result<Backlog> {
        if self.epoch.is_none() {
            return Ok(Backlog::default());
        }
        let (log, start) = (&self.log, self.start);
        let row = self.shared.sqlite.select_one(&format!(
            "SELECT (SELECT max(id) FROM {log}) - {start},
               (SELECT (julianday('now') - at) * 86400 FROM {log} WHERE id > {start} ORDER BY id LIMIT 1),
               (SELECT pgsize FROM dbstat WHERE name = {} AND aggregate = TRUE)",
            literal(&log_name(&self.entry)),
        ))?;
        Ok(Backlog {
            changes: Some(row.int(0) as u64),
            lag_seconds: row.text(1).parse().ok().or(Some(0.0)),
            bytes: row.int(2) as u64,
        })
    }
}

impl Drop for TriggerFeed {
    fn drop(&mut self) {
        self.note();
    }
}

fn id_of(position: &str) -> Option<i64> {
    position.split(':').nth(1)?.parse().ok()
}
