//! A database that we read from.

use std::fmt;

use arrow::array::{BooleanArray, RecordBatch};
use serde::{Deserialize, Serialize};

use crate::{Column, Error, Feed, Installed, Key, Outbox, Partition, Result, Table, Writer};

/// Takes a table's rows from several threads. The number is the caller's lane, below
/// [`crate::lanes::count`], and no two threads share one.
pub type Sink<'a> = dyn Fn(usize, RecordBatch) -> Result<()> + Sync + 'a;

/// Takes rows on the calling thread.
pub type Rows<'a> = dyn FnMut(RecordBatch) -> Result<()> + 'a;

/// How a load learns of changes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Capture {
    #[default]
    Triggers,
    Log,
    Poll,
}

impl fmt::Display for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Triggers => "triggers",
            Self::Log => "log",
            Self::Poll => "poll",
        })
    }
}

/// Runs `work` in one snapshot, which is closed whatever happens.
pub fn in_snapshot<T>(source: &dyn Source, work: impl FnOnce() -> Result<T>) -> Result<T> {
    source.begin()?;
    let done = work();
    source.end().and(done)
}

/// How a database stands to one that had another identity.
#[derive(PartialEq)]
pub enum Succession {
    None,
    /// Its server has the same id, and its URL has gained or lost hosts.
    SameId,
    /// It was that one's replica, and its URL names both.
    Promoted,
}

pub trait Source {
    /// Tells this database from a clone of it, as far as the engine can.
    fn identity(&self) -> Result<String>;

    fn succession(&self, _former_identity: &str) -> Result<Succession> {
        Ok(Succession::None)
    }

    /// Opens a snapshot, which every read shares until `end`.
    fn begin(&self) -> Result<()>;

    /// Closes the snapshot, even after an error. Fails as busy if a migration spoilt what it read.
    fn end(&self) -> Result<()>;

    /// Cheap to read, and changes whenever `tables` or `installed` may have.
    fn catalog_version(&self) -> Result<String>;

    /// Every table but our own, as this capture sees it.
    fn tables(&self, capture: Capture) -> Result<Vec<Table>>;

    /// The captures that are safe to choose here unasked, best first, whatever their obstacles.
    fn captures(&self) -> Result<Vec<Capture>>;

    /// The grants and settings that this capture lacks, each with the statement that mends it.
    fn obstacles(&self, capture: Capture) -> Result<Vec<Error>>;

    /// What a user of this capture should know, though it stops nothing.
    fn caveats(&self, _capture: Capture) -> Result<Vec<Error>> {
        Ok(Vec::new())
    }

    /// What any entry has installed here.
    fn installed(&self) -> Result<Vec<Installed>>;

    /// Creates or drops objects. Fails as busy rather than hold the application behind a lock.
    fn alter(&self, statements: &[String]) -> Result<()>;

    /// What `alter` would run, as a script for the engine's own client.
    fn script(&self, statements: &[String]) -> Vec<String>;

    /// What to run once no entry has anything left here.
    fn farewell(&self) -> Result<Vec<String>>;

    /// Not asked for polling, which is the same on every engine.
    fn feed(&self, entry: &str, capture: Capture) -> Result<Box<dyn Feed>>;

    /// Gives every row, in the columns and types that `table` asks for.
    ///
    /// Outside a snapshot, a row that changes meanwhile may come in any of its states, twice, or
    /// not at all. The feed names every such row afterwards.
    fn copy(&self, table: &Table, sink: &Sink) -> Result<()>;

    /// Gives one row for each key: the table's columns, whether the row is present, and the key's
    /// index in `keys`. An absent row has its key and is otherwise NULL. Presence is decided on
    /// the key's bytes. For a table without a key, `keys` are the addresses that the feed gave.
    fn lookup(&self, table: &Table, keys: &[Key], sink: &mut Rows) -> Result<()>;

    /// Streams the rows of a query that stands as a table. Its `from` may hold a user's SQL.
    fn read(&self, query: &Table, sink: &mut Rows) -> Result<()>;

    fn writer(&self) -> &dyn Writer;

    fn outbox(&self) -> &dyn Outbox;

    /// Which of `rows`, which hold `columns`, belong in a partition that may no longer exist.
    fn within(&self, _partition: &Partition, _columns: &[Column], rows: &RecordBatch) -> Result<BooleanArray> {
        Ok(vec![true; rows.num_rows()].into())
    }
}
