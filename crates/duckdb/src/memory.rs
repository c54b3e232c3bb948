//! How much memory DuckDB may use, and how it is made to give that back.
//!
//! It spills most things, but not its record of deleted rows: until a checkpoint, that takes 256 kB for each
//! table and up to 8 bytes for each of its rows. So a limit that no one chose gives way when it must.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use duckdb::Connection;
use oncommit_core::sql::literal;

use crate::holder::CATALOG;

/// With our own buffers and DuckDB's uncounted ones, this keeps the process under 1 GB.
const USUAL_BYTES: f64 = 500e6;
/// Some hundreds of batches.
const WRITES_PER_CHECKPOINT: u64 = 5000;
/// The lock by which a session keeps the limit raised.
pub const ROOM: &str = "room";

pub struct Memory {
    chosen: Option<String>,
    is_raised: AtomicBool,
    /// Since the cache was last emptied whole.
    writes: AtomicU64,
}

impl Memory {
    pub fn new(chosen: Option<String>) -> Self {
        Self { chosen, is_raised: AtomicBool::new(false), writes: AtomicU64::new(0) }
    }

    /// For a file that has just been opened with no limit but a chosen one. After a crash, the replay of its
    /// last batch needs the room that the batch had.
    pub fn impose(&self, connection: &Connection) {
        if self.restore(connection).is_err() {
            self.give_back(connection);
        }
    }

    fn restore(&self, connection: &Connection) -> duckdb::Result<()> {
        let restored = set_limit(connection, &self.chosen.clone().unwrap_or_else(|| format!("{USUAL_BYTES}B")));
        self.is_raised.store(restored.is_err(), Relaxed);
        restored
    }

    pub fn count_write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }

    /// By half for each step, to a quarter of the machine's memory at most. False where it stays as it was.
    pub fn raise(&self, connection: &Connection, steps: u32) -> duckdb::Result<bool> {
        // Left to itself, DuckDB takes four fifths of the machine or the container.
        let untold = "SELECT parse_formatted_bytes(current_setting('memory_limit')) * 1.25::double";
        let machine: f64 = Connection::open_in_memory()?.query_row(untold, [], |row| row.get(0))?;
        let wanted = (USUAL_BYTES * 1.5_f64.powf(steps.into())).round();
        if self.chosen.is_some() || wanted > machine / 4.0 {
            return Ok(false);
        }
        self.is_raised.store(true, Relaxed);
        set_limit(connection, &format!("{wanted}B")).map(|()| true)
    }

    /// Only while no statement runs. Lowering the limit is the only way to make DuckDB empty its cache.
    pub fn give_back(&self, connection: &Connection) {
        // A write leaves an undo record that only a checkpoint frees, and cache entries that only a limit of nothing does.
        let is_due = self.is_raised.load(Relaxed) || self.writes.load(Relaxed) >= WRITES_PER_CHECKPOINT;
        // Each step is refused while another session's transaction is in the way, and that does no harm.
        let is_clear = is_due && connection.execute_batch(&format!("CHECKPOINT {CATALOG}")).is_ok();
        if is_clear {
            self.writes.store(0, Relaxed);
        }
        set_limit(connection, if is_clear { "0B" } else { "8MB" }).ok();
        self.restore(connection).ok();
    }
}

fn set_limit(connection: &Connection, limit: &str) -> duckdb::Result<()> {
    connection.execute_batch(&format!("SET GLOBAL memory_limit = {}", literal(limit)))
}
