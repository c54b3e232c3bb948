//! A MySQL database as a [`Writer`].

use std::time::Duration;

use arrow::array::{Array, RecordBatch};
use oncommit_core::sql::{ident, list, literal};
use oncommit_core::*;

use crate::grants::Grants;
use crate::rows;
use crate::source::Shared;
use crate::types::Native;

/// Takes a 0 for a key and not for "the next", and takes the odd dates that a table may have held.
const VERBATIM: &str = "SET @strict = @@sql_mode, \
    sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";

impl Writer for Shared {
    fn connection(&self) -> &dyn Connection {
        &self.mysql
    }

    fn references(&self) -> Result<Vec<Reference>> {
        let reference = |rows: &[Row]| {
            let (schema, name) = (rows[0].text(0), rows[0].text(1));
            Reference {
                table: TableName::new(Some(schema).filter(|schema| *schema != self.mysql.database), name),
                from: format!("{}.{}", ident(schema), ident(name)),
                parent: TableName::new(None, rows[0].text(3)),
                columns: rows.iter().map(|row| (row.text(4).into(), row.text(5).into())).collect(),
                cascades: rows[0].flag(6),
                is_indexed: true,
            }
        };
        let rows = self.mysql.select(include_str!("../sql/references.sql"))?;
        Ok(rows.chunk_by(|a, b| a.0[..3] == b.0[..3]).map(reference).collect())
    }

    fn triggers(&self) -> Result<Vec<Trigger>> {
        if let Some(lack) = unmet([Grants::read(&self.mysql)?.lacking(&["TRIGGER"])]).pop() {
            return Err(lack.about("cannot see which triggers would fire"));
        }
        let trigger = |row: &Row| Trigger {
            table: TableName::new(None, row.text(1)),
            name: row.text(0).into(),
            on_insert: row.text(5) == "INSERT",
            on_delete: row.text(5) == "DELETE",
        };
        Ok(self.catalog().triggers(false).map(trigger).collect())
    }

    fn own_table(&self, entry: &str, role: &str) -> String {
        ident(&self.own_name(entry, role))
    }

    fn create_own(&self, entry: &str, role: &str, definitions: &str) -> Result<Vec<String>> {
        let definitions = definitions.replace(" text", " mediumtext");
        let table = self.own_table(entry, role);
        Ok(vec![format!(
            "CREATE TABLE {table} ({definitions}) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin"
        )])
    }

    /// A scan would lock, or wait for, rows that are none of ours.
    fn write(&self, Author { origin, is_purge }: Author, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let (mute, origin) = (u8::from(is_purge), literal(origin));
        self.mysql
            .execute(&format!("SET max_seeks_for_key = 1, @oncommit_mute = {mute}, @oncommit_origin = {origin}"))?;
        transaction(&self.mysql, work)
    }

    fn lock(&self, purge: &str) -> Result<bool> {
        self.mysql.lock(purge, Duration::ZERO)
    }

    fn unlock(&self, purge: &str) -> Result<()> {
        self.mysql.unlock(purge)
    }

    fn locker(&self, purge: &str) -> Result<Option<String>> {
        self.mysql.locker(purge)
    }

    fn literal(&self, column: &Column, part: &Part) -> String {
        rows::spell(column, part)
    }

    /// MariaDB's DELETE uses no index for a list of one row.
    fn row_list(&self, rows: &str) -> String {
        if rows.contains("), (") { rows.into() } else { format!("{rows}, {rows}") }
    }

    /// The zero date means "no date", which is not old.
    fn is_before(&self, value: &str, micros: i64) -> String {
        format!("{value} < {} AND year({value}) > 0", literal(&render::moment(micros, "")))
    }

    fn insert(&self, table: &Table, rows: &RecordBatch) -> Result<()> {
        let columns = |condition: &str| {
            self.mysql.select(&format!(
                "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE()
                 AND CAST(table_name AS binary) = {} AND {condition}",
                literal(&table.name.name)
            ))
        };
        let given = table.columns_but(&columns("coalesce(generation_expression, '') <> ''")?);
        let nullable = table.columns_but(&columns("is_nullable = 'NO'")?);
        let value = |index: usize, row: usize| match (&table.columns[index], rows.column(index)) {
            (column, array) if array.is_valid(row) => rows::spell(column, &Part::at(array, row)),
            (column, _) if Native::of(column).is_date() && !nullable.contains(&index) => "'0000-00-00'".into(),
            _ => "NULL".into(),
        };
        let insert = format!("INSERT INTO {} ({})", table.from, list(&given, |&it| ident(&table.columns[it].name)));
        let rows = (0..rows.num_rows()).map(|row| format!("({})", list(&given, |&index| value(index, row))));
        self.mysql.execute(VERBATIM)?;
        let inserted = self.mysql.insert(&insert, rows.map(Ok));
        inserted.and(self.mysql.execute("SET sql_mode = @strict").map(drop))
    }
}
