//! A database that we load into.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use arrow::array::RecordBatch;

use crate::sql::ident;
use crate::{Column, Connection, Dialect, Error, Result, Row, Rows, TableName};

/// The times that we may add to the end of a table.
pub const OUR_COLUMNS: [&str; 6] =
    ["_inserted_at", "_updated_at", "_valid_from", "_valid_to", "_purged_at", "_deleted_at"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

pub trait Warehouse: Connection + Send {
    fn dialect(&self) -> &dyn Dialect;

    /// Another connection, for another thread.
    fn sibling(&self) -> Result<Box<dyn Warehouse>>;

    /// Every table, with its columns' names in order.
    fn tables(&self) -> Result<HashMap<TableName, Vec<String>>>;

    /// What would keep a load from writing here, each with its fix.
    fn obstacles(&self) -> Result<Vec<Error>>;

    /// Appends rows that have all of the table's columns, in order.
    fn append(&self, table: &Place, rows: &RecordBatch) -> Result<()>;

    /// Streams `SELECT columns FROM from`, in the columns' types.
    fn read(&self, columns: &[Column], from: &str, sink: &mut Rows) -> Result<()>;

    /// The names of a query's columns, each with the nearest type of ours.
    fn describe(&self, select: &str) -> Result<Vec<Column>>;

    /// Runs a user's statement, which can neither write nor reach a file.
    fn answer(&self, sql: &str, answer: &mut dyn Answer) -> Result<()>;

    /// Takes a lock that `unlock` or the end of this connection frees. False if `wait` ran out.
    fn lock(&self, name: &str, wait: Duration) -> Result<bool>;

    fn unlock(&self, name: &str) -> Result<()>;

    /// Whether another connection has that lock. Two processes that ask at once must not see each other.
    fn is_locked(&self, name: &str) -> Result<bool>;

    /// Sees to it that what this transaction removes leaves the warehouse's files, where we keep those.
    fn scrub(&self) -> Result<()> {
        Ok(())
    }

    /// Writes a file that can take this warehouse's place.
    fn back_up(&self, _file: &Path) -> Result<()> {
        let error = Error::refused("only a DuckDB warehouse can be backed up to a file");
        Err(error.help("use the server's own backup, or `oncommit export` for Parquet"))
    }

    /// Whether this connection may be kept between batches.
    fn reusable(&self) -> bool {
        true
    }

    /// Takes so many steps more than its usual memory while this connection lasts, and says whether it could.
    fn make_room(&self, _steps: u32) -> Result<bool> {
        Ok(false)
    }

    /// Gives back the memory that it can do without.
    fn rest(&self) {}
}

/// Where rows can be appended.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Place {
    Table(TableName),
    /// A temporary table of this connection.
    Scratch(String),
}

impl Place {
    pub fn sql(&self, dialect: &dyn Dialect) -> String {
        match self {
            Self::Table(table) => dialect.table(table),
            Self::Scratch(name) => ident(name),
        }
    }
}

/// Gathers rows of schema, table and column for [`Warehouse::tables`].
pub fn columns_by_table(rows: Vec<Row>) -> HashMap<TableName, Vec<String>> {
    let mut tables = HashMap::<_, Vec<_>>::new();
    for row in rows {
        tables.entry(TableName::new(row.optional(0), row.text(1))).or_default().push(row.text(2).to_owned());
    }
    tables
}

/// How JSON should spell a column's text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Notation {
    Text,
    Number,
    Bool,
    Json,
}

/// Takes the result of a user's statement: its columns once, then its rows as text.
pub trait Answer {
    fn columns(&mut self, columns: Vec<(String, Notation)>) -> Result<()>;
    fn row(&mut self, row: &[Option<&str>]) -> Result<()>;
}
