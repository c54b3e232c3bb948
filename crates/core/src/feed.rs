//! How a source says what has changed.

use arrow::array::RecordBatch;

use crate::{Key, Object, Result, Table};

/// `table` is an index into the tables given to [`Feed::next`].
#[derive(Debug)]
pub enum Change {
    /// The row with this key may have changed, and is to be read again. In a table without a key,
    /// a row was inserted at this address.
    Key { table: usize, key: Key, at: i64 },
    /// Any row may have changed.
    Whole { table: usize },
    /// Rows as the source logged them, oldest first: the table's columns, whether the row is
    /// present, and the microsecond of its commit. A row that is read again outranks these.
    Rows { table: usize, rows: RecordBatch },
    /// A key has left the table, which may have cascaded.
    Removal { table: usize, how: Removal },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Removal {
    Deleted,
    /// Its row was given another key.
    Moved,
}

/// How the source's past fits the position that the warehouse holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Continuity {
    Intact,
    /// Changes went unrecorded, for the reason given. A recopy mends it.
    Gap(String),
    /// One of the two was restored from a backup, or is a copy.
    Diverged,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Backlog {
    /// None where the capture cannot count them.
    pub changes: Option<u64>,
    /// The age of the oldest change that is not loaded.
    pub lag_seconds: Option<f64>,
    /// The space that the capture holds on the source.
    pub bytes: u64,
}

/// One batch is `resume` and `next` inside the source's snapshot, then `seal`, the warehouse's
/// commit, and `acknowledge`. A batch may be abandoned at any point: only `seal` and `acknowledge`
/// write, and the next `resume` starts over from the position that it is given.
pub trait Feed {
    /// What must be installed to capture these tables, in the order to create it.
    fn wanted(&self, tables: &[Table]) -> Result<Vec<Object>>;

    /// Whether a batch may find anything. Cheap, since an idle load asks it all the time.
    fn stirred(&mut self) -> Result<bool>;

    /// Starts a batch after `position`. Works before anything is installed.
    fn resume(&mut self, position: Option<&str>) -> Result<Continuity>;

    /// A bounded share of the changes that the snapshot sees, or None after the last. Their keys
    /// must be looked up before the next call, which may move the snapshot forward.
    fn next(&mut self, tables: &[Table]) -> Result<Option<Vec<Change>>>;

    /// Whether each change to a table that `wants_rows` comes as a row, with its key besides. The key
    /// may come a batch sooner than the row.
    fn repeats_keys(&self) -> bool {
        false
    }

    /// Whether the batch has moved the position, even with no change to a table that we load.
    fn moved(&self) -> bool;

    /// The position after this batch, for the warehouse to commit with it.
    fn seal(&mut self) -> Result<String>;

    /// Lets the source forget what the warehouse has committed, up to `position`.
    fn acknowledge(&mut self, position: &str) -> Result<()>;

    /// Whether a position still holds where the database has moved to another place.
    fn survives_a_move(&self) -> bool {
        false
    }

    /// What waits after the position given to `resume`.
    fn backlog(&mut self) -> Result<Backlog>;
}
