//! A source whose rows we delete and put back.

use arrow::array::RecordBatch;

use crate::sql::list;
use crate::{Author, Column, ColumnType, Connection, Part, Result, Table, TableName};

/// A declared foreign key.
#[derive(Debug, Clone, PartialEq)]
pub struct Reference {
    pub table: TableName,
    /// That table in the source's SQL, fit to follow FROM.
    pub from: String,
    pub parent: TableName,
    /// Each of the table's columns, with the parent's column that it refers to.
    pub columns: Vec<(String, String)>,
    /// Whether deleting the parent would delete or change the row.
    pub cascades: bool,
    /// Whether an index finds the rows that refer to one parent.
    pub is_indexed: bool,
}

/// One of the application's own triggers or rules.
#[derive(Debug, Clone, PartialEq)]
pub struct Trigger {
    pub table: TableName,
    pub name: String,
    pub on_insert: bool,
    pub on_delete: bool,
}

/// `Source::tables` must have been called before anything that takes a table or a column.
pub trait Writer {
    fn connection(&self) -> &dyn Connection;

    fn references(&self) -> Result<Vec<Reference>>;

    /// Fails where it cannot be sure of seeing them all.
    fn triggers(&self) -> Result<Vec<Trigger>>;

    /// One of an entry's own tables, in SQL.
    fn own_table(&self, entry: &str, role: &str) -> String;

    fn create_own(&self, entry: &str, role: &str, definitions: &str) -> Result<Vec<String>>;

    /// Runs `work` in a transaction in which the application's triggers behave as they do for it.
    /// Its first statement must write, since that is what takes SQLite's lock.
    fn write(&self, author: Author, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// Takes a purge's lock, unless another connection has it. The end of this one frees it too.
    fn lock(&self, purge: &str) -> Result<bool>;

    fn unlock(&self, purge: &str) -> Result<()>;

    /// Who has that lock, where the engine can tell.
    fn locker(&self, _purge: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether a transaction of ours keeps every other writer out.
    fn writes_alone(&self) -> bool {
        false
    }

    /// What ends a SELECT so that it locks its rows, and fails as busy rather than wait.
    fn for_update(&self) -> &'static str {
        " FOR UPDATE NOWAIT"
    }

    /// A part of a key as a literal that the column's index can look for.
    fn literal(&self, column: &Column, part: &Part) -> String;

    /// Follows an integer, and is true where that is one of these, which its type must hold.
    fn one_of(&self, numbers: &[i64]) -> String {
        format!("IN ({})", list(numbers, i64::to_string))
    }

    /// The same condition, spelt so that the server reads a page of its rows by key, and does not scan and sort for it.
    fn likely(&self, condition: &str) -> String {
        condition.into()
    }

    /// Rows such as `(1, 2), (3, 4)`, fit to stand in the brackets of an IN.
    fn row_list(&self, rows: &str) -> String {
        format!("SELECT * FROM (VALUES {rows}) v")
    }

    /// True where `value`, a date or a time, is before this microsecond since 1970.
    fn is_before(&self, value: &str, micros: i64) -> String;

    /// The type in which a column's values can be put back just as they were.
    fn exact(&self, column: &Column) -> ColumnType {
        column.natural.clone()
    }

    /// Inserts rows that hold the table's columns. Those that the engine computes are left out.
    fn insert(&self, table: &Table, rows: &RecordBatch) -> Result<()>;
}
