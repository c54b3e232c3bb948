//! The SQL that differs between warehouses.

use crate::sql::{ident, list, literal};
use crate::{Column, ColumnType, TableName, render};

/// The columns that a table is to have, in order, and those that it is to lose.
#[derive(Debug, Default, PartialEq)]
pub struct Reshape {
    pub columns: Vec<Reshaped>,
    pub dropped: Vec<String>,
    pub key: Vec<String>,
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

/// No method does any work.
pub trait Dialect {
    /// Whether a reader sees all tables as of one moment. If not, rollups are views, whoever needs one
    /// moment holds the loads up, and a purge needs another warehouse too.
    fn has_snapshots(&self) -> bool {
        true
    }

    /// The server's clock, in microseconds since 1970. None for a file, which has no leases.
    fn clock(&self) -> Option<&'static str>;

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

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

    /// `key` names the columns that its rows are found by.
    fn create(&self, table: &TableName, columns: &[Column], _key: &[String]) -> String {
        format!("CREATE TABLE {} ({})", self.table(table), self.definitions(columns))
    }

    fn create_view(&self, view: &TableName, select: &str) -> String {
        format!("CREATE OR REPLACE VIEW {} AS {select}", self.table(view))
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

    /// The start of a day such as `2024-01-31`, as a date or a timestamp of this type.
    fn midnight(&self, day: &str, ty: &ColumnType) -> String {
        format!("{ty} '{day}'")
    }

    /// The date of a timestamp of this type, in a zone or else in UTC. One with no zone counts as UTC.
    fn day(&self, time: &str, ty: &ColumnType, zone: Option<&str>) -> String {
        match (ty, zone) {
            (ColumnType::Timestamp, None) => format!("CAST({time} AS date)"),
            (_, None) => format!("CAST({} AS date)", self.in_utc(time)),
            (_, Some(zone)) => format!("CAST(timezone({}, CAST({time} AS timestamptz)) AS date)", literal(zone)),
        }
    }

    /// The first day of a day's week, where weeks start so many days after Monday.
    fn week_of(&self, day: &str, start: i8) -> String {
        format!("{day} - CAST((extract(isodow FROM {day}) + {}) % 7 AS int)", 6 - start)
    }

    /// The first day of a day's month, quarter or year, where years start so many months after January.
    fn first_of(&self, period: &str, day: &str, start: i8) -> String {
        let [earlier, later] = ['-', '+']
            .map(|sign| if start == 0 { String::new() } else { format!(" {sign} INTERVAL '{start} months'") });
        format!("CAST(date_trunc('{period}', CAST({day} AS timestamp){earlier}){later} AS date)")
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

    /// Moves a table to another schema. It loses its index.
    fn relocate(&self, from: &TableName, to: &TableName) -> Vec<String> {
        let (from, to) = (self.table(from), self.table(to));
        vec![format!("CREATE TABLE {to} AS SELECT * FROM {from}"), format!("DROP TABLE {from}")]
    }

    /// `spare` is a free name in the table's schema.
    fn reshape(&self, table: &TableName, spare: &TableName, reshape: &Reshape) -> Vec<String>;

    fn definitions(&self, columns: &[Column]) -> String {
        list(columns, |column| format!("{} {}", ident(&column.name), self.type_name(&column.ty)))
    }
}
