//! A source whose triggers queue messages, in the writer's own transaction.

use std::time::Duration;

use crate::sql::{ident, join, list};
use crate::{Column, Condition, Installed, Object, Record, Result, Table, Value, stop};

/// Each row tries the branches of a CASE in turn, so more would cost more than they save.
const ROWS_PER_CASE: usize = 50;
/// So many of these would not fit in one of MySQL's packets.
const LARGE_VALUE: usize = 16 << 10;

/// What `holder` is in a queue, where it is no worker's token.
pub mod holder {
    pub const NOBODY: i64 = 0;
    /// It is kept for a person.
    pub const DEAD: i64 = -1;
    /// The trigger left its condition for a worker to test.
    pub const UNTESTED: i64 = -2;
    /// No message: it keeps SQLite from using a `seq` again.
    pub const SPENT: i64 = -3;
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    #[serde(alias = "INSERT")]
    Insert,
    #[serde(alias = "UPDATE")]
    Update,
    #[serde(alias = "DELETE")]
    Delete,
}

impl Op {
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn name(self) -> &'static str {
        ["insert", "update", "delete"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|op| op.name() == name)
    }
}

/// Whose a write of ours is, as triggers see it.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub origin: &'a str,
    /// A purge or a restore fires no reaction, and takes rows in an order that constraints may not allow.
    pub is_purge: bool,
}

impl Author<'_> {
    /// No service can have this name.
    pub const PURGE: Self = Self { origin: "(purge)", is_purge: true };
}

/// Which of a table's changes go in an entry's queue.
#[derive(Clone, Copy)]
pub struct Hook<'a> {
    pub entry: &'a str,
    /// With the columns to record. An engine may record more.
    pub table: &'a Table,
    pub ops: &'a [Op],
    pub condition: Option<Condition<'a>>,
    pub can_be_muted: bool,
    /// Whether the triggers are to heed `overlook`.
    pub can_overlook: bool,
    /// Whether to wake the worker, where the engine can.
    pub hints: bool,
}

/// The words in which the engines' SQL for a queue differs.
pub struct Idiom {
    /// A primary key that counts up.
    pub serial: &'static str,
    pub text: &'static str,
    /// The database's clock, in microseconds since 1970.
    pub now: &'static str,
    /// Begins a transaction that finds rows by index, and whose loss in a crash would do no harm.
    pub begin: &'static str,
    /// Ends a SELECT so that it waits for its rows and locks them.
    pub lock: &'static str,
    /// Ends a SELECT so that it locks its rows, and leaves out those that it would have to wait for.
    pub try_lock: &'static str,
    /// Ends an INSERT so that a row whose `id` is taken replaces that row's `body`.
    pub new_body: &'static str,
}

/// `Source::tables` must have been called before anything that takes a table.
pub trait Outbox {
    fn idiom(&self) -> &'static Idiom;

    /// The entry's `queue`, with an index on its `holder`, `due` and `seq`.
    fn create_queue(&self, entry: &str, definitions: &str) -> Result<Vec<String>>;

    /// Statements that suit a new table of ours to rows that are found by a text `id` and rewritten often.
    fn tune(&self, _table: &str) -> Vec<String> {
        Vec::new()
    }

    /// Triggers that fire before the application's own, and never fail its write. A condition that
    /// raises queues the change as dead.
    fn triggers(&self, hook: &Hook) -> Result<Vec<Object>>;

    /// A statement after which these triggers pass over the rows that we write ourselves, but
    /// not those that other triggers then write. None where the engine cannot tell them apart.
    fn overlook(&self, _hook: &Hook) -> Option<String> {
        None
    }

    /// A statement that does the same as a query on our own tables, and is planned only once.
    fn prepared(&self, query: String) -> Result<String> {
        Ok(query)
    }

    /// Statements that give rows their own values for these columns. Each of `rows` is SQL for the parts
    /// of its key, and then for its values.
    fn update(&self, table: &Table, columns: &[&Column], rows: &[Vec<String>]) -> Vec<String> {
        let is_row = |row: &Vec<String>| {
            join(table.key_columns().zip(row), " AND ", |(column, part)| format!("{} = {part}", ident(&column.name)))
        };
        let update = |rows: &[Vec<String>]| {
            let set = list(columns.iter().zip(table.key.len()..), |(column, index)| {
                let branches = join(rows, " ", |row| format!("WHEN {} THEN {}", is_row(row), row[index]));
                // The ELSE gives the literals the column's type.
                format!("{0} = CASE {branches} ELSE {0} END", ident(&column.name))
            });
            format!("UPDATE {} SET {set} WHERE {}", table.from, join(rows, " OR ", is_row))
        };
        let has_large = rows.iter().flatten().any(|value| value.len() > LARGE_VALUE);
        rows.chunks(if has_large { 1 } else { ROWS_PER_CASE }).map(update).collect()
    }

    /// Makes statements that swap triggers on this table leave no moment without one.
    fn seamless(&self, _table: &Table, statements: Vec<String>) -> Vec<String> {
        statements
    }

    /// What changes if someone takes this trigger out of service.
    fn seal<'a>(&self, trigger: &'a Installed) -> &'a str {
        &trigger.fingerprint
    }

    /// Deletes messages by `seq`, and waits for no other row.
    fn remove(&self, queue: &str, condition: &str) -> Vec<String> {
        vec![format!("DELETE FROM {queue} WHERE {condition}")]
    }

    /// Changes when the entry's `head` is made again from a dump, where the engine can tell.
    fn birthmark(&self, entry: &str) -> Result<String>;

    /// Reads back a row that a trigger recorded.
    fn decode(&self, image: &str) -> Result<Record>;

    /// Tests a condition that the trigger left untested, on the new and the old row as recorded.
    fn judge(&self, _hook: &Hook, _op: Op, _images: [Option<&str>; 2]) -> Result<bool> {
        Ok(true)
    }

    /// Ends a muting that someone committed, where it would hold for all, and says if there was one.
    fn unmute(&self) -> Result<bool> {
        Ok(false)
    }

    /// Runs one query, which may be a user's. Its values are spelt as `decode` would.
    fn records(&self, query: &str, sink: &mut dyn FnMut(Record) -> Result<()>) -> Result<()>;

    fn literal(&self, value: &Value) -> String;

    /// Says whether the hints of the entry's triggers will reach `wait`.
    fn listen(&self, _entry: &str) -> Result<bool> {
        Ok(false)
    }

    /// Ends early on a hint, and says whether it did.
    fn wait(&self, longest: Duration) -> Result<bool> {
        stop::sleep(longest).map(|()| false)
    }
}
