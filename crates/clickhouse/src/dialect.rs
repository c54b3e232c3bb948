//! ClickHouse's SQL. A schema is a database of its own.

use oncommit_core::sql::{ident, list};
use oncommit_core::{Column, ColumnType, Dialect, Reshape, TableName, render};

use crate::connection::STANDARD;
use crate::stored::Blueprint;
use crate::types;

const RESERVED_DATABASES: [&str; 3] = ["system", "information_schema", "INFORMATION_SCHEMA"];

#[derive(Clone)]
pub struct ClickHouseDialect {
    pub database: String,
}

pub fn literal(text: &str) -> String {
    oncommit_core::sql::literal(&text.replace('\\', r"\\"))
}

impl ClickHouseDialect {
    fn blueprint<'a>(&'a self, table: &'a TableName, columns: Vec<&'a str>, key: &'a [String]) -> Blueprint<'a> {
        Blueprint::new(table.schema.as_ref().unwrap_or(&self.database), self.table(table), columns, key)
    }
}

impl Dialect for ClickHouseDialect {
    fn has_snapshots(&self) -> bool {
        false
    }

    fn clock(&self) -> Option<&'static str> {
        Some("toUnixTimestamp64Micro(now64(6))")
    }

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

    fn table(&self, name: &TableName) -> String {
        format!("{}.{}", ident(name.schema.as_ref().unwrap_or(&self.database)), ident(&name.name))
    }

    fn own(&self, name: &str) -> TableName {
        TableName::new(None, format!("_oncommit_{name}"))
    }

    fn place(&self, name: TableName) -> TableName {
        let schema = name.schema.filter(|schema| *schema != self.database);
        TableName { schema: schema.map(|it| if RESERVED_DATABASES.contains(&&*it) { it + "_" } else { it }), ..name }
    }

    fn fold(&self, name: &TableName) -> TableName {
        name.clone()
    }

    fn fold_column(&self, name: &str) -> String {
        name.into()
    }

    /// Its arrays cannot be NULL, and its JSON type would respell a document.
    fn holds(&self, ty: &ColumnType) -> ColumnType {
        match ty {
            ColumnType::Json | ColumnType::Interval | ColumnType::List(_) => ColumnType::Text,
            held => held.clone(),
        }
    }

    fn type_name(&self, ty: &ColumnType) -> String {
        types::name(ty)
    }

    fn create_schema(&self, table: &TableName) -> Vec<String> {
        table.schema.iter().map(|schema| format!("CREATE DATABASE IF NOT EXISTS {}", ident(schema))).collect()
    }

    fn create(&self, table: &TableName, columns: &[Column], key: &[String]) -> String {
        self.blueprint(table, columns.iter().map(|column| &*column.name).collect(), key)
            .create(&self.definitions(columns))
    }

    fn create_view(&self, view: &TableName, select: &str) -> String {
        let settings = list(STANDARD, |(name, value)| format!("{name} = {value}"));
        format!("CREATE OR REPLACE VIEW {} AS {select} SETTINGS {settings}", self.table(view))
    }

    fn create_scratch(&self, scratch: &str, columns: &[Column]) -> String {
        format!("CREATE TABLE {} ({}) ENGINE = Memory", ident(scratch), self.definitions(columns))
    }

    fn fill_scratch(&self, scratch: &str, _joined_on: Option<&str>, select: &str) -> String {
        format!("CREATE TABLE {} ENGINE = Memory AS {select}", ident(scratch))
    }

    fn ddl_commits(&self) -> bool {
        true
    }

    fn moment(&self, micros: i64) -> String {
        self.cast(&literal(&render::moment(micros, "")), &ColumnType::TimestampTz)
    }

    fn midnight(&self, day: &str, ty: &ColumnType) -> String {
        self.cast(&literal(day), ty)
    }

    fn day(&self, time: &str, _ty: &ColumnType, zone: Option<&str>) -> String {
        format!("toDate32({time}, {})", literal(zone.unwrap_or("UTC")))
    }

    /// Its own functions for these stop at 1970.
    fn week_of(&self, day: &str, start: i8) -> String {
        format!("subtractDays({day}, (toDayOfWeek({day}) + {}) % 7)", 6 - start)
    }

    fn first_of(&self, period: &str, day: &str, start: i8) -> String {
        let months =
            [("quarter", 3), ("year", 12)].iter().find(|(it, _)| *it == period).map_or(1, |(_, months)| *months);
        format!(
            "subtractMonths(subtractDays({day}, toDayOfMonth({day}) - 1), (toMonth({day}) + {}) % {months})",
            11 - start
        )
    }

    fn later(&self, moment: &str, micros: &str) -> String {
        format!("addMicroseconds({moment}, {micros})")
    }

    fn begin_reading(&self) -> &'static str {
        "BEGIN"
    }

    fn differs(&self, left: &str, right: &str, ty: &ColumnType) -> String {
        match ty {
            // Equality takes -0 for 0, and no NaN for another.
            ColumnType::Float32 | ColumnType::Float64 => {
                format!("(toString({left}) IS DISTINCT FROM toString({right}))")
            }
            _ => format!("({left} IS DISTINCT FROM {right})"),
        }
    }

    /// Before a window's first row, `lag` gives NULL only for a type that has one.
    fn digest(&self, columns: &[(String, &ColumnType)]) -> String {
        format!("toNullable(hex(sipHash128(toString(tuple({})))))", list(columns, |(value, _)| value.clone()))
    }

    fn rename(&self, from: &TableName, to: &TableName) -> String {
        format!("RENAME TABLE {} TO {}", self.table(from), self.table(to))
    }

    fn relocate(&self, from: &TableName, to: &TableName) -> Vec<String> {
        vec![self.rename(from, to)]
    }

    /// Builds the table anew, since the columns that it is sorted by cannot be altered.
    fn reshape(&self, table: &TableName, _spare: &TableName, reshape: &Reshape) -> Vec<String> {
        let values = list(&reshape.columns, |column| {
            let value = match (column.from.as_ref().map(|from| format!("t.{}", ident(from))), &column.ty) {
                (Some(from), None) => from,
                (Some(from), Some(ty)) if column.casts => self.cast(&from, ty),
                (Some(from), Some(ty)) => self.cast(&format!("if({}, toString({from}), NULL)", reshape.retained), ty),
                (None, ty) => self.cast("NULL", ty.as_ref().unwrap_or(&ColumnType::Text)),
            };
            format!("{value} AS {}", ident(&column.name))
        });
        vec![
            self.blueprint(table, reshape.columns.iter().map(|column| &*column.name).collect(), &reshape.key)
                .rebuild(&values),
        ]
    }
}
