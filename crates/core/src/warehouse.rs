//! A database that we load into.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use arrow::array::RecordBatch;

use crate::sql::{ident, list, literal};
use crate::{Column, ColumnType, Connection, Error, Result, Row, Rows, TableName, render};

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

    /// Sees to it that what is being removed leaves the warehouse's own file, where we keep that.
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

    /// Gives memory back, since there is no work in sight.
    fn rest(&self) -> Result<()> {
        Ok(())
    }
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

/// The columns that a table is to have, in order, and those that it is to lose.
#[derive(Debug, Default, PartialEq)]
pub struct Reshape {
    pub columns: Vec<Reshaped>,
    pub dropped: Vec<String>,
    /// SQL for which rows no recopy will fill.
    pub retained: String,
}

impl Reshape {
    /// What a retyped column is to hold, given the SQL for what it holds now.
    pub fn conversion(&self, column: &Reshaped, value: &str, type_name: &str) -> String {
        let cast = format!("CAST({value} AS {type_name})");
        if column.casts { cast } else { format!("CASE WHEN {} THEN {cast} END", self.retained) }
    }

    pub fn changes_nothing(&self) -> bool {
        let kept = |column: &Reshaped| column.ty.is_none() && column.from.as_ref() == Some(&column.name);
        self.dropped.is_empty() && self.columns.iter().all(kept)
    }
}

#[derive(Debug, PartialEq)]
pub struct Reshaped {
    pub name: String,
    /// The column that it is now. None for a new one.
    pub from: Option<String>,
    /// The type of a column that is new or retyped.
    pub ty: Option<ColumnType>,
    /// Whether every present value casts to the new type. If not, only retained rows are cast, and
    /// the others get NULL until the recopy in the same transaction fills them.
    pub casts: bool,
}

/// Which side of a join has an index to search by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Indexed {
    Table,
    Other,
}

/// The SQL that differs between warehouses. No method does any work.
pub trait Dialect {
    fn table(&self, name: &TableName) -> String;

    /// Where our own table of this name lives.
    fn own(&self, name: &str) -> TableName {
        TableName::new(Some("oncommit"), name)
    }

    /// The name under which [`Warehouse::tables`] lists a table that was created as `name`.
    fn place(&self, name: TableName) -> TableName;

    /// The name under which it lists a column that was created as `name`.
    fn place_column(&self, name: &str) -> String {
        name.to_owned()
    }

    /// The one spelling of all the names that this warehouse takes for the same table.
    fn fold(&self, name: &TableName) -> TableName;

    /// The one spelling of all the names that it takes for the same column.
    fn fold_column(&self, name: &str) -> String;

    /// The type that it keeps a column of this type in.
    fn holds(&self, ty: &ColumnType) -> ColumnType {
        ty.clone()
    }

    fn type_name(&self, ty: &ColumnType) -> String;

    /// The statements that give `table` a schema to be created in.
    fn create_schema(&self, table: &TableName) -> Vec<String> {
        table.schema.iter().map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {}", ident(schema))).collect()
    }

    fn create(&self, table: &TableName, columns: &[Column]) -> String {
        format!("CREATE TABLE {} ({})", self.table(table), self.definitions(columns))
    }

    /// What makes joins on `key` fast, once `table` is filled.
    fn index(&self, _table: &TableName, _key: &[Column]) -> Vec<String> {
        Vec::new()
    }

    /// What removes that index if it is there, where it would be in the way of a change of key.
    fn unindex(&self, _table: &TableName) -> Vec<String> {
        Vec::new()
    }

    /// A value that [`Warehouse::describe`] gave this type, in a form that [`Warehouse::read`] takes.
    fn cast(&self, value: &str, ty: &ColumnType) -> String {
        format!("CAST({value} AS {})", self.type_name(ty))
    }

    /// What makes joins on a scratch table fast, once it is filled.
    fn analyze(&self, _scratch: &str) -> Vec<String> {
        Vec::new()
    }

    fn create_scratch(&self, scratch: &str, columns: &[Column]) -> String {
        format!("CREATE TEMPORARY TABLE {} ({})", ident(scratch), self.definitions(columns))
    }

    /// Creates a scratch table from a query. It will be searched by the column `joined_on`, if any.
    fn fill_scratch(&self, scratch: &str, _joined_on: Option<&str>, select: &str) -> String {
        format!("CREATE TEMPORARY TABLE {} AS {select}", ident(scratch))
    }

    fn drop_scratch(&self, scratch: &str) -> String {
        format!("DROP TABLE IF EXISTS {}", ident(scratch))
    }

    /// Whether changing a table's shape commits the transaction that it is in.
    fn ddl_commits(&self) -> bool {
        false
    }

    /// A microsecond since 1970, as a value for one of our time columns.
    fn moment(&self, micros: i64) -> String {
        format!("CAST({} AS timestamptz)", literal(&render::moment(micros, "+00")))
    }

    /// A timestamp with a zone, as the timestamp without one that UTC has for it.
    fn in_utc(&self, moment: &str) -> String {
        format!("timezone('UTC', {moment})")
    }

    /// One of our times, some microseconds later.
    fn later(&self, moment: &str, micros: &str) -> String {
        format!("{moment} + {micros} * INTERVAL '1 microsecond'")
    }

    /// Opens a transaction that sees one moment.
    fn begin_reading(&self) -> &'static str;

    /// A condition that is true where two values are not exactly the same.
    fn differs(&self, left: &str, right: &str, ty: &ColumnType) -> String;

    /// Text that is equal for two values only if they are exactly the same.
    fn spelling(&self, value: &str, _ty: &ColumnType) -> String {
        format!("CAST({value} AS varchar)")
    }

    /// A value that is equal for two rows only if they are exactly the same.
    fn digest(&self, columns: &[(String, &ColumnType)]) -> String {
        // PostgreSQL's functions take at most 100 arguments.
        let part = |(value, ty): &(String, &ColumnType)| format!("coalesce(md5({}), '-')", self.spelling(value, ty));
        format!("md5(concat({}))", list(columns.chunks(50), |columns| format!("concat({})", list(columns, part))))
    }

    /// Deletes the rows of `table`, called `t`, that match a row of `other`.
    fn delete_matching(&self, table: &str, other: &str, condition: &str, _indexed: Indexed) -> String {
        format!("DELETE FROM {table} t USING {other} WHERE {condition}")
    }

    /// Sets columns in the rows of `table`, called `t`, that match one row of `other`.
    fn update_matching(&self, table: &str, other: &str, condition: &str, set: &[(&str, &str)]) -> String {
        let set = list(set, |(column, value)| format!("{column} = {value}"));
        format!("UPDATE {table} t SET {set} FROM {other} WHERE {condition}")
    }

    /// Deletes the rows of `table`, called `t`, for which a condition holds.
    fn delete_where(&self, table: &str, condition: &str) -> String {
        format!("DELETE FROM {table} t WHERE {condition}")
    }

    /// Renames a table within its schema.
    fn rename(&self, from: &TableName, to: &TableName) -> String {
        format!("ALTER TABLE {} RENAME TO {}", self.table(from), ident(&to.name))
    }

    /// `spare` is a free name in the table's schema.
    fn reshape(&self, table: &TableName, spare: &TableName, reshape: &Reshape) -> Vec<String>;

    fn definitions(&self, columns: &[Column]) -> String {
        list(columns, |column| format!("{} {}", ident(&column.name), self.type_name(&column.ty)))
    }
}
