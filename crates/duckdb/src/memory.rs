//! How much memory DuckDB may use, and how it is made to give that back.
//!
//! It spills most things, but not its record of deleted rows: until a checkpoint, that takes 256 kB for each
//! table and up to 8 bytes for each of its rows. So a limit that no one chose gives way when it must.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use duckdb::Connection;
use oncommit_core::sql::literal;

use crate::holder::CATALOG;

/// With our own buffers and DuckDB's uncounted ones, this keeps the process under 1 GB.
const USUAL_BYTES: f64 = 500e6;
/// Some hundreds of batches.
const WRITES_PER_CHECKPOINT: u64 = 5000;

#[derive(Default)]
pub struct Memory {
    chosen: Option<String>,
    /// By how many steps the limit is raised.
    steps: AtomicU32,
    /// Each session that needs it raised has a clone of this.
    pub claim: Arc<()>,
    /// Since the cache was last emptied whole.
    writes: AtomicU64,
}

impl Memory {
    /// For a file that was opened with no limit but a chosen one, since after a crash the replay of its
    /// last batch needs the room that the batch had.
    pub fn impose(chosen: Option<String>, connection: &Connection) -> Self {
        let memory = Self { chosen, steps: 1.into(), ..Self::default() };
        if memory.restore(connection).is_err() {
            memory.give_back(connection);
        }
        memory
    }

    pub fn count_write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }

    /// By half for each step, to a quarter of the machine's memory at most. False if it was that high a step ago.
    pub fn raise(&self, connection: &Connection, steps: u32) -> duckdb::Result<bool> {
        if self.chosen.is_some() {
            return Ok(false);
        }
        // Left to itself, DuckDB takes four fifths of the machine or the container.
        let machine = "SELECT parse_formatted_bytes(current_setting('memory_limit')) * 1.25::double";
        let most = Connection::open_in_memory()?.query_row(machine, [], |row| row.get::<_, f64>(0))? / 4.0;
        if most <= USUAL_BYTES {
            return Ok(false);
        }
        let bytes = |steps: u32| (USUAL_BYTES * 1.5_f64.powf(steps.into())).min(most).round();
        let highest = self.steps.fetch_max(steps, Relaxed).max(steps);
        set_limit(connection, &format!("{}B", bytes(highest)))?;
        Ok(bytes(steps) > bytes(steps.saturating_sub(1)))
    }

    fn is_claimed(&self) -> bool {
        Arc::strong_count(&self.claim) > 1
    }

    pub fn is_raised_in_vain(&self) -> bool {
        self.steps.load(Relaxed) > 0 && !self.is_claimed()
    }

    /// Only while no statement runs. Lowering the limit is the only way to make DuckDB empty its cache.
    pub fn give_back(&self, connection: &Connection) {
        if self.is_claimed() {
            return;
        }
        // A write leaves an undo record that only a checkpoint frees, and cache entries that only a limit of nothing does.
        let is_due = self.is_raised_in_vain() || self.writes.load(Relaxed) >= WRITES_PER_CHECKPOINT;
        // Each step is refused while another session's transaction is in the way, and that does no harm.
        let is_clear = is_due && connection.execute_batch(&format!("CHECKPOINT {CATALOG}")).is_ok();
        if is_clear {
            self.writes.store(0, Relaxed);
        }
        set_limit(connection, if is_clear { "0B" } else { "8MB" }).ok();
        self.restore(connection).ok();
    }

    fn restore(&self, connection: &Connection) -> duckdb::Result<()> {
        set_limit(connection, &self.chosen.clone().unwrap_or_else(|| format!("{USUAL_BYTES}B")))?;
        self.steps.store(0, Relaxed);
        Ok(())
    }
}

fn set_limit(connection: &Connection, limit: &str) -> duckdb::Result<()> {
    connection.execute_batch(&format!("SET GLOBAL memory_limit = {}", literal(limit)))
}
