//! A MySQL database as a [`Warehouse`].

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use mysql::consts::ColumnType::*;
use oncommit_core::sql::literal;
use oncommit_core::*;

use crate::connection::{MySql, bytes};
use crate::dialect::MySqlDialect;
use crate::grants::Grants;
use crate::{Server, rows};

const BINARY_CHARSET: u16 = 63;

struct MySqlWarehouse {
    mysql: MySql,
    dialect: MySqlDialect,
}

pub fn open(server: &Server) -> Result<Box<dyn Warehouse>> {
    let mysql = MySql::connect(server)?;
    // Grouping compares only so much of a key, and an index is always the better way into our tables.
    mysql.execute(
        "SET lock_wait_timeout = 10, max_sort_length = 16384, sort_buffer_size = 16777216, max_seeks_for_key = 1",
    )?;
    let dialect =
        MySqlDialect { database: mysql.database.clone(), folds_names: mysql.folds_names, is_mariadb: mysql.is_mariadb };
    Ok(Box::new(MySqlWarehouse { mysql, dialect }))
}

impl Connection for MySqlWarehouse {
    fn execute(&self, sql: &str) -> Result<u64> {
        self.mysql.execute(sql)
    }

    fn select(&self, sql: &str) -> Result<Vec<Row>> {
        self.mysql.select(sql)
    }

    fn execute_all(&self, statements: &[String]) -> Result<()> {
        statements.chunks(50).try_for_each(|statements| self.execute(&statements.join(";\n")).map(drop))
    }
}

impl Warehouse for MySqlWarehouse {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn sibling(&self) -> Result<Box<dyn Warehouse>> {
        open(&self.mysql.server)
    }

    fn tables(&self) -> Result<HashMap<TableName, Vec<String>>> {
        Ok(columns_by_table(self.select(
            "SELECT IF(CAST(table_schema AS binary) = CAST(database() AS binary), NULL, table_schema), table_name, column_name
             FROM information_schema.columns
             WHERE table_schema NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')
               AND coalesce(generation_expression, '') = '' AND extra NOT LIKE '%INVISIBLE%'
             ORDER BY ordinal_position",
        )?))
    }

    fn obstacles(&self) -> Result<Vec<Error>> {
        let is_read_only = self.select_one("SELECT concat(@@read_only) NOT IN ('0', 'OFF')")?.flag(0);
        let wanted =
            ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "INDEX", "CREATE TEMPORARY TABLES"];
        let writable = (is_read_only, "it is read-only".into(), "connect to the primary".into());
        Ok(unmet([writable, Grants::read(&self.mysql)?.lacking(&wanted)]))
    }

    /// By INSERT, since LOAD DATA LOCAL is often off, and turns errors into warnings.
    fn append(&self, table: &Place, rows: &RecordBatch) -> Result<()> {
        let mut text = String::new();
        let values = |row| {
            let mut values = String::with_capacity(256);
            for (array, field) in rows.columns().iter().zip(rows.schema_ref().fields()) {
                values.push(if values.is_empty() { '(' } else { ',' });
                spell(&mut values, &mut text, array, row).ok_or_else(|| {
                    let message =
                        format!("the column {} holds a value that MySQL cannot keep in its type", field.name());
                    Error::new(Kind::Misfit { column: field.name().clone(), wider: ColumnType::Text }, message)
                })?;
            }
            Ok(values + ")")
        };
        self.mysql.insert(&format!("INSERT INTO {}", table.sql(&self.dialect)), (0..rows.num_rows()).map(values))
    }

    fn read(&self, columns: &[Column], from: &str, sink: &mut Rows) -> Result<()> {
        let own =
            |it: &Column| Column { native: self.dialect.type_name(&it.ty), ..Column::new(&it.name, it.ty.clone()) };
        let columns: Vec<_> = columns.iter().map(own).collect();
        rows::read(&self.mysql, &columns, &[], from, sink)
    }

    fn describe(&self, select: &str) -> Result<Vec<Column>> {
        Ok(self.mysql.describe(select)?.iter().map(|it| Column::new(it.name_str(), nearest_type(it))).collect())
    }

    fn answer(&self, sql: &str, answer: &mut dyn Answer) -> Result<()> {
        // A user's statement is in the server's own dialect.
        self.execute("SET sql_mode = DEFAULT; SET SESSION TRANSACTION READ ONLY")?;
        let (columns, lowercase) = (self.mysql.describe(sql)?, sql.to_lowercase());
        // A prepared statement is one statement, and INTO OUTFILE gives no columns.
        if columns.is_empty() || ["load_file", "outfile", "dumpfile"].iter().any(|word| lowercase.contains(word)) {
            return Err(Error::refused("that is not one SELECT")
                .help("`query` runs one statement, only reads, and reaches no file"));
        }
        let notation = |column: &mysql::Column| match column.column_type() {
            MYSQL_TYPE_JSON => Notation::Json,
            ty if ty.is_numeric_type() => Notation::Number,
            _ => Notation::Text,
        };
        answer.columns(columns.iter().map(|column| (column.name_str().into_owned(), notation(column))).collect())?;

        let streamed = self.mysql.stream(sql, |row| {
            stop::check()?;
            let text = |(index, column)| {
                let bytes = bytes(row, index)?;
                Some(if is_binary(column) {
                    format!("\\x{}", hex::encode(bytes)).into()
                } else {
                    String::from_utf8_lossy(bytes)
                })
            };
            let texts: Vec<_> = row.columns_ref().iter().enumerate().map(text).collect();
            answer.row(&texts.iter().map(Option::as_deref).collect::<Vec<_>>())
        });
        streamed.map(drop)
    }

    fn lock(&self, name: &str, wait: Duration) -> Result<bool> {
        self.mysql.lock(name, wait)
    }

    fn unlock(&self, name: &str) -> Result<()> {
        self.mysql.unlock(name)
    }

    fn is_locked(&self, name: &str) -> Result<bool> {
        self.mysql.is_locked(name)
    }
}

fn is_binary(column: &mysql::Column) -> bool {
    let ty = column.column_type();
    column.character_set() == BINARY_CHARSET
        && (ty.is_character_type() || ty.is_geometry_type() || ty == MYSQL_TYPE_BIT)
}

fn nearest_type(column: &mysql::Column) -> ColumnType {
    match column.column_type() {
        MYSQL_TYPE_NEWDECIMAL => ColumnType::Decimal { precision: 38, scale: column.decimals().min(30) },
        MYSQL_TYPE_FLOAT => ColumnType::Float32,
        MYSQL_TYPE_DOUBLE => ColumnType::Float64,
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => ColumnType::Date,
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => ColumnType::Timestamp,
        _ if is_binary(column) => ColumnType::Bytes,
        ty if ty.is_numeric_type() => ColumnType::Int64,
        _ => ColumnType::Text,
    }
}

/// Appends a value as a literal. None if MySQL's type has no such value. `text` is room to work in.
fn spell(out: &mut String, text: &mut String, array: &dyn Array, row: usize) -> Option<()> {
    let mut float = |value: f64| {
        (value.is_finite() && value.to_bits() != (-0_f64).to_bits()).then(|| write!(out, "{value:e}").ok())?
    };
    match array.data_type() {
        _ if array.is_null(row) => out.write_str("NULL").ok(),
        DataType::Float32 => float(array.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Utf8 => out.write_str(&literal(array.as_string::<i32>().value(row))).ok(),
        DataType::Binary => write!(out, "x'{}'", hex::encode(array.as_binary::<i32>().value(row))).ok(),
        ty @ (DataType::Date32 | DataType::Timestamp(..) | DataType::Time64(_)) => {
            text.clear();
            render::write(text, array, row).ok()?;
            let text = text.strip_suffix("+00").unwrap_or(text);
            let fits = if let DataType::Time64(_) = ty {
                parse::clock(text.as_bytes())
            } else {
                parse::moment(text.as_bytes())
            };
            fits.and_then(|_| write!(out, "'{text}'").ok())
        }
        _ => render::write(out, array, row).ok(),
    }
}
