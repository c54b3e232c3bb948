//! Log capture. The binlog says which keys changed, and their rows are read in the batch's snapshot,
//! so that values take one path, and nothing that is rolled back or not yet visible can arrive.
//!
//! A batch must read every transaction that its snapshot sees. MariaDB says where in the binlog a
//! snapshot stands. MySQL does not, so there the position is what was executed before the snapshot,
//! the batch reads to where the binlog ended after it, and what lies between is read twice.
//!
//! A reset binlog can come to hold our GTIDs again. So each batch must also meet the write of the
//! token that the last one sealed, or every table is copied.

mod gtids;
mod images;
mod json;
mod kinds;
mod reader;
mod statement;
mod stream;

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use oncommit_core::sql::{ident, literal};
use oncommit_core::token::{Position, Tokens};
use oncommit_core::*;

use self::gtids::Gtids;
use self::images::Image;
use self::reader::Reader;
use self::stream::{Place, Stream};
use crate::connection::stale;
use crate::rows;
use crate::source::Shared;
use crate::triggers::token_table;

const CHANGES_PER_SHARE: usize = 100_000;
/// With no change to load, the position still moves once this much binlog has gone by.
const IDLE_BYTES: u64 = 16 << 20;

pub struct BinlogFeed {
    shared: Rc<Shared>,
    token_table: String,
    tokens: Tokens,
    /// Where to read from while the warehouse has no position that holds: before the first copy began.
    origin: Option<Gtids>,
    /// Kept between batches, since starting by GTID makes the server search a whole file.
    tail: Option<Tail>,
    end: Place,
}

struct Tail {
    stream: Stream,
    reader: Reader,
    /// The start that it can go on for, having read nothing since that is not loaded.
    serves: Option<Gtids>,
    /// Where it stood when the position last moved.
    sealed: Option<Place>,
    is_started: bool,
    is_drained: bool,
}

impl BinlogFeed {
    pub fn new(shared: Rc<Shared>, entry: &str) -> Self {
        let token_table = shared.own_name(entry, "token");
        Self {
            tokens: Tokens::new(ident(&token_table)),
            shared,
            token_table,
            origin: None,
            tail: None,
            end: Place::default(),
        }
    }

    /// The file and the offset at which the binlog ends.
    fn binlog_end(&self) -> Result<(String, i64)> {
        let mysql = &self.shared.mysql;
        let is_renamed = !mysql.is_mariadb && mysql.version >= [8, 2, 0];
        let row = mysql.select(if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })?.pop();
        let row = row.ok_or_else(|| {
            Error::refused("the server keeps no binlog").help("`oncommit check` says how to turn it on")
        })?;
        Ok((row.text(0).into(), row.int(1)))
    }

    /// Where the binlog holds all that the snapshot sees.
    fn snapshot_end(&self) -> Result<(String, i64)> {
        if !self.shared.mysql.is_mariadb {
            return self.binlog_end();
        }
        let rows = self.shared.mysql.select("SHOW STATUS LIKE 'Binlog_snapshot_%'")?;
        let value = |name: &str| rows.iter().find(|row| row.text(0).ends_with(name)).map_or("", |row| row.text(1));
        Ok((value("file").into(), value("position").parse().unwrap_or_default()))
    }

    fn gtids(&self, text: &str) -> Result<Gtids> {
        Gtids::parse(text, self.shared.mysql.is_mariadb)
            .ok_or_else(|| Error::refused("the server gave GTIDs that we cannot read"))
    }

    /// The transactions that the snapshot surely sees.
    fn visible(&self, (file, offset): &(String, i64)) -> Result<Gtids> {
        let value = if self.shared.mysql.is_mariadb {
            format!("binlog_gtid_pos({}, {offset})", literal(file))
        } else {
            "@executed".into()
        };
        self.gtids(self.shared.mysql.select_one(&format!("SELECT {value}"))?.text(0))
    }

    /// Gives the server's reason if it cannot go on from `start`.
    fn follow(&mut self, start: &Gtids, file: &str, token: Option<&str>) -> Result<Option<String>> {
        if self.tail.as_ref().is_none_or(|tail| tail.serves.as_ref() != Some(start) || tail.stream.place > self.end) {
            self.tail = None;
            let stream = match Stream::open(&self.shared.mysql.server, start, file)? {
                Ok(stream) => stream,
                Err(reason) => return Ok(Some(reason)),
            };
            let mut reader = Reader::new(start.clone(), &self.token_table);
            reader.awaited = token.map(str::to_owned);
            self.tail = Some(Tail {
                stream,
                reader,
                serves: Some(start.clone()),
                sealed: None,
                is_started: false,
                is_drained: false,
            });
        }
        Ok(None)
    }
}

fn logged_rows(shared: &Shared, table: &Table, images: &[(Image, i64)]) -> Result<RecordBatch> {
    let values = |(index, column)| {
        let parts: Vec<_> = images.iter().map(|(image, _)| Option::as_ref(&image.values[index])).collect();
        rows::delivered(&shared.mysql, column, table.key.contains(&index), &parts)
    };
    let mut arrays: Vec<ArrayRef> = table.columns.iter().enumerate().map(values).collect::<Result<_>>()?;
    arrays.push(Arc::new(BooleanArray::from_iter(images.iter().map(|(image, _)| image.is_present))));
    arrays.push(Arc::new(Int64Array::from_iter_values(images.iter().map(|(_, at)| *at))));
    Ok(RecordBatch::try_new(schema_of(&table.lookup_columns()), arrays)?)
}

impl Feed for BinlogFeed {
    fn wanted(&self, _tables: &[Table]) -> Result<Vec<Object>> {
        Ok(vec![token_table(&self.token_table, &self.tokens)])
    }

    fn stirred(&mut self) -> Result<bool> {
        let (file, offset) = self.binlog_end()?;
        let has_doubts = self.tail.as_ref().is_some_and(|tail| tail.reader.has_doubts());
        Ok(Place::new(&file, offset) != self.end || has_doubts)
    }

    fn resume(&mut self, position: Option<&str>) -> Result<Continuity> {
        let is_installed = self.shared.is_installed(&self.token_table);
        let (mut continuity, place) = self.tokens.resume(&self.shared.mysql, is_installed, position).map_err(stale)?;
        if !is_installed || continuity == Continuity::Diverged {
            self.tail = None;
            return Ok(continuity);
        }
        let end = self.snapshot_end()?;
        self.end = Place::new(&end.0, end.1);
        let start = place.as_deref().and_then(|place| place.strip_prefix("binlog ")).and_then(|it| self.gtids(it).ok());
        let token = self.tokens.committed().map(str::to_owned);
        let is_lost = match start {
            Some(start) if self.origin.is_none() => self.follow(&start, &end.0, token.as_deref())?.is_some(),
            _ => true,
        };
        if is_lost {
            let origin = self.origin.take().map_or_else(|| self.visible(&end), Ok)?;
            if let Some(reason) = self.follow(&origin, &end.0, None)? {
                return Err(Error::new(Kind::Lost, format!("cannot read the binlog: {reason}")));
            }
            self.origin = Some(origin);
            if continuity == Continuity::Intact {
                continuity = Continuity::Gap("the binlog no longer holds its position".into());
            }
        }
        let seen = (!self.shared.mysql.is_mariadb).then(|| self.visible(&end)).transpose()?;
        if let Some(tail) = &mut self.tail {
            (tail.is_started, tail.is_drained) = (false, false);
            seen.into_iter().for_each(|seen| tail.reader.seen = seen);
        }
        Ok(continuity)
    }

    fn next(&mut self, tables: &[Table]) -> Result<Option<Vec<Change>>> {
        let Some(tail) = self.tail.as_mut().filter(|tail| !tail.is_drained) else { return Ok(None) };
        // Until this share is known to be empty.
        let (serves, reader) = (tail.serves.take(), &mut tail.reader);
        if !std::mem::replace(&mut tail.is_started, true) {
            reader.start(tables);
        }
        while tail.stream.place < self.end && reader.changes.len() < CHANGES_PER_SHARE {
            stop::check()?;
            reader.read(&tail.stream.next()?, &self.shared, tables)?;
        }
        tail.is_drained = tail.stream.place >= self.end;
        if tail.is_drained && reader.awaited.take().is_some() {
            tracing::warn!("the binlog was reset, or leaves out this database, so every table is copied");
            reader.doubt_all(tables);
        }
        for (table, images) in std::mem::take(&mut reader.images) {
            reader.changes.push(match logged_rows(&self.shared, &tables[table], &images) {
                Err(Error { kind: Kind::Misfit { .. }, .. }) => Change::Whole { table },
                rows => Change::Rows { table, rows: rows? },
            });
        }
        tail.serves = serves.filter(|_| reader.changes.is_empty());
        Ok(Some(std::mem::take(&mut reader.changes)))
    }

    fn repeats_keys(&self) -> bool {
        true
    }

    fn moved(&self) -> bool {
        self.tail.as_ref().is_some_and(|tail| {
            let is_far = |sealed: Place| sealed.0 != self.end.0 || self.end.1.saturating_sub(sealed.1) >= IDLE_BYTES;
            tail.serves.is_none() || self.origin.is_some() || tail.sealed.is_none_or(is_far)
        })
    }

    fn seal(&mut self) -> Result<String> {
        let tail = self.tail.as_ref().ok_or_else(|| Error::busy("its token was removed during the batch"))?;
        self.tokens.seal(&self.shared.mysql, format!("binlog {}", tail.reader.seen))
    }

    fn acknowledge(&mut self, position: &str) -> Result<()> {
        let (Some(position), Some(tail)) = (Position::parse(position), &mut self.tail) else { return Ok(()) };
        (tail.serves, tail.sealed, self.origin) = (Some(tail.reader.seen.clone()), Some(self.end), None);
        tail.reader.awaited = Some(position.token.clone());
        self.shared.mysql.execute(&self.tokens.acknowledge(&position)).map(drop)
    }

    /// Counting the changes would mean reading them all, so this gives only the age of the first.
    fn backlog(&mut self) -> Result<Backlog> {
        let Some(mut tail) = self.tail.take().filter(|_| self.origin.is_none()) else { return Ok(Backlog::default()) };
        let tables = self.shared.catalog().describe(&self.shared.mysql, Capture::Log);
        while tail.stream.place < self.end {
            let event = tail.stream.next()?;
            tail.reader.read(&event, &self.shared, &tables)?;
            if !tail.reader.changes.is_empty() {
                let lag = (now() as f64 / 1e6 - f64::from(event.header().timestamp())).max(0.0);
                return Ok(Backlog { lag_seconds: Some(lag), ..Backlog::default() });
            }
        }
        Ok(Backlog { changes: Some(0), lag_seconds: Some(0.0), bytes: 0 })
    }
}
