//! Log capture: a publication, and a slot that is read by peeking through SQL.
//!
//! A commit is in the WAL before queries can see it, so the WAL's order cannot say where a batch
//! ends. A batch takes the transactions that its snapshot sees and the one before did not, exactly
//! as with triggers. The slot then moves up to the first commit that the snapshot did not see, and
//! only after the warehouse has committed that place. A slot found beyond it was made anew.

use std::rc::Rc;
use std::time::{Duration, Instant};

use oncommit_core::sql::{ident, literal};
use oncommit_core::*;

use crate::connection::{Postgres, translate};
use crate::pgoutput::{Reader, Snapshot};
use crate::rows::{Stream, garbled};
use crate::source::Shared;

/// With no change to load, the slot still moves once this much WAL has gone by.
const IDLE_BYTES: u64 = 1 << 20;
/// The server frees WAL only some time after a slot moves, and only when it moves again.
const HELD_BYTES: u64 = 16 << 20;
const IDLE_TIME: Duration = Duration::from_secs(10);

pub struct Slot {
    shared: Rc<Shared>,
    entry: String,
    name: String,
    /// Its own connection, since keys are looked up while the peek is being read.
    peeker: Option<Postgres>,
    stream: Option<Stream>,
    /// None if there is nothing more to read in this batch.
    reader: Option<Reader>,
    confirmed: u64,
    held: u64,
    /// The end of the WAL just after the snapshot was taken.
    end: u64,
    is_flushed: bool,
    reached: u64,
    has_changes: bool,
    advanced: Instant,
}

/// A slot's name must be in lower case, and unique on the whole server.
pub fn slot_name(entry: &str, database_id: i64) -> String {
    object_name(&entry.to_lowercase().replace('-', "_"), &database_id.to_string())
}

fn lsn(number: u64) -> String {
    format!("'{:X}/{:X}'", number >> 32, number as u32)
}

impl Slot {
    pub fn new(shared: Rc<Shared>, entry: &str) -> Self {
        Self {
            name: slot_name(entry, shared.postgres.database_id),
            shared,
            entry: entry.into(),
            peeker: None,
            stream: None,
            reader: None,
            confirmed: 0,
            held: 0,
            end: 0,
            is_flushed: false,
            reached: 0,
            has_changes: false,
            advanced: Instant::now(),
        }
    }

    fn publication(&self) -> String {
        ident(&object_name(&self.entry, "pub"))
    }

    /// A slot older than its publication fails for good, so a new publication takes the slot along.
    pub fn objects(&self) -> [Object; 2] {
        let (publication, name) = (self.publication(), literal(&self.name));
        let publish = vec![
            format!("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {name}"),
            // A TRUNCATE shows in the table's stamp.
            format!(
                "CREATE PUBLICATION {publication} WITH (publish = 'insert, update, delete', publish_via_partition_root)"
            ),
        ];
        let failover = if self.shared.postgres.version >= 170_000 { ", failover => true" } else { "" };
        // It waits for the transactions under way, and holds up none.
        let slot = vec![
            "SET LOCAL lock_timeout = '10s'".into(),
            format!("SELECT pg_create_logical_replication_slot({name}, 'pgoutput'{failover})"),
        ];
        [
            Object { name: object_name(&self.entry, "pub"), tag: None, create: publish, fingerprint: "true".into() },
            Object { name: object_name(&self.entry, "slot"), tag: None, create: slot, fingerprint: String::new() },
        ]
    }

    /// None for a table that needs triggers, since the WAL would not name its rows.
    pub fn membership(&self, table: &Table) -> Option<Object> {
        let catalog = self.shared.catalog();
        let is_readable =
            !table.key.is_empty() && table.key_columns().all(|column| catalog.types.wire(column).is_some());
        let layout = catalog.layouts.get(&table.name).filter(|layout| layout.can_publish && is_readable)?;
        // Without the lock, a write under way would be in neither the copy nor the slot.
        let lock = format!("LOCK TABLE {} IN SHARE MODE", table.from);
        Some(Object {
            name: object_name(&self.entry, &format!("pub{}", table.id?)),
            tag: Some(table.tag()),
            create: vec![lock, format!("ALTER PUBLICATION {} ADD TABLE ONLY {}", self.publication(), layout.name)],
            fingerprint: String::new(),
        })
    }

    /// Gives the reason for a gap. `place` is what `reached` gave for the batch before.
    pub fn resume(&mut self, snapshot: &str, previous: Option<&str>, place: Option<&str>) -> Result<Option<String>> {
        if self.stream.take().is_some() {
            self.peeker = None;
        }
        let found = self.shared.postgres.select(&format!(
            "SELECT confirmed_flush_lsn - '0/0', confirmed_flush_lsn - restart_lsn, pg_current_wal_insert_lsn() - '0/0',
               pg_current_wal_insert_lsn() <= pg_current_wal_flush_lsn()
             FROM pg_replication_slots WHERE slot_name = {} AND wal_status <> 'lost'",
            literal(&self.name),
        ))?;
        [self.confirmed, self.held, self.end] =
            [0, 1, 2].map(|column| found.first().map_or(0, |row| row.int(column) as u64));
        (self.reached, self.has_changes, self.reader) = (self.confirmed, false, None);
        let Some(row) = found.first() else { return Ok(Some("its replication slot was lost".into())) };
        self.is_flushed = row.flag(3);
        self.reader =
            Some(Reader::new(Snapshot::parse(snapshot).ok_or_else(garbled)?, previous.and_then(Snapshot::parse)));
        let is_intact = place.and_then(|place| place.parse::<u64>().ok()).is_some_and(|place| self.confirmed <= place);
        Ok((!is_intact).then(|| "its replication slot was lost, or moved by someone else".into()))
    }

    fn peeker(&mut self) -> Result<&Postgres> {
        let server = &self.shared.postgres.server;
        // The server gathers a whole peek before it sends any, and on disk past this size.
        let connect = || Postgres::connect(server).and_then(|it| it.execute("SET work_mem = '128MB'").map(|_| it));
        let peeker = self.peeker.take().map_or_else(connect, Ok)?;
        Ok(self.peeker.insert(peeker))
    }

    fn peek(&mut self, limit: &str) -> Result<Stream> {
        let (name, end, publication) = (literal(&self.name), lsn(self.end), literal(&self.publication()));
        let options = format!("'proto_version', '1', 'binary', 'true', 'publication_names', {publication}");
        let select = format!("SELECT data FROM pg_logical_slot_peek_binary_changes({name}, {end}, {limit}, {options})");
        Stream::open(self.peeker()?, &select, translate)
    }

    pub fn next(&mut self, tables: &[Table]) -> Result<Option<Vec<Change>>> {
        let Some(mut reader) = self.reader.take() else { return Ok(None) };
        if self.stream.is_none() {
            if !self.is_flushed {
                // A slot shows only what is on disk, and the snapshot may see a commit that is not yet.
                self.peeker()?
                    .execute("SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'oncommit', '')")?;
            }
            self.stream = Some(self.peek("NULL")?);
        }
        let (Some(stream), Some(peeker)) = (&mut self.stream, &self.peeker) else { return Ok(None) };
        let catalog = self.shared.catalog();
        let has_more =
            stream.pour(peeker, |mut row| reader.read(row.value().flatten().ok_or_else(garbled)?, tables, &catalog))?;
        let changes = reader.take()?;
        self.has_changes |= !changes.is_empty();
        if has_more {
            self.reader = Some(reader);
        } else {
            (self.stream, self.reached) = (None, reader.first_unseen.unwrap_or(self.end).max(self.confirmed));
        }
        Ok(Some(changes))
    }

    pub fn is_due(&self) -> bool {
        self.held >= HELD_BYTES && self.advanced.elapsed() >= IDLE_TIME && self.reached > self.confirmed
    }

    pub fn moved(&self) -> bool {
        self.has_changes || self.reached - self.confirmed >= IDLE_BYTES || self.is_due()
    }

    pub fn reached(&self) -> u64 {
        self.reached
    }

    pub fn advance(&mut self) -> Result<()> {
        self.advanced = Instant::now();
        let advance = format!("SELECT pg_replication_slot_advance({}, {})", literal(&self.name), lsn(self.reached));
        self.shared.postgres.execute(&advance).map(drop)
    }

    /// Counting the changes would mean decoding them all, so this gives only the age of the first.
    pub fn backlog(&mut self, logged: Backlog) -> Result<Backlog> {
        let bytes = logged.bytes + self.held + self.end.saturating_sub(self.confirmed);
        let Some(mut reader) = self.reader.take() else { return Ok(Backlog { bytes, ..Backlog::default() }) };
        let peeked = self.peek("1000").and_then(|mut stream| {
            let catalog = self.shared.catalog();
            stream
                .pour(self.peeker()?, |mut row| reader.read(row.value().flatten().ok_or_else(garbled)?, &[], &catalog))
        });
        Ok(match (peeked, reader.first_commit) {
            // The load itself is reading the slot.
            (Err(Error { kind: Kind::Busy, .. }), _) => Backlog { bytes, ..Backlog::default() },
            (Err(error), _) => return Err(error),
            (Ok(_), None) => Backlog { bytes, ..logged },
            (Ok(_), Some(at)) => {
                let lag = logged.lag_seconds.unwrap_or_default().max((now() - at) as f64 / 1e6);
                Backlog { changes: None, lag_seconds: Some(lag), bytes }
            }
        })
    }
}
