//! An SQLite file as a [`Writer`].

use std::fs::{File, TryLockError};

use arrow::array::{Array, AsArray, RecordBatch};
use oncommit_core::sql::{ident, list, literal};
use oncommit_core::*;
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use crate::connection::translate;
use crate::decode::Decoder;
use crate::index::tokens;
use crate::outbox::MUTE;
use crate::source::Shared;

/// A key that names no column of its parent refers to the primary key.
const REFERENCES: &str = "
    SELECT t.name, k.id, p.name, k.\"from\",
      (SELECT name FROM pragma_table_xinfo(p.name) WHERE iif(k.\"to\" IS NULL, pk = k.seq + 1, name = k.\"to\" COLLATE NOCASE)),
      k.on_delete NOT IN ('RESTRICT', 'NO ACTION'),
      EXISTS (SELECT 1 FROM pragma_index_list(t.name) i, pragma_index_info(i.name) c WHERE c.seqno = 0 AND c.name = k.\"from\"
        UNION ALL SELECT 1 FROM pragma_table_info(t.name) WHERE pk = 1 AND name = k.\"from\")
    FROM sqlite_master t, pragma_foreign_key_list(t.name) k
    JOIN sqlite_master p ON p.type = 'table' AND p.name = k.\"table\" COLLATE NOCASE
    WHERE t.type = 'table' ORDER BY t.name, k.id, k.seq";

impl Writer for Shared {
    fn connection(&self) -> &dyn Connection {
        &self.sqlite
    }

    fn references(&self) -> Result<Vec<Reference>> {
        let reference = |rows: &[Row]| Reference {
            table: TableName::new(None, rows[0].text(0)),
            from: ident(rows[0].text(0)),
            parent: TableName::new(None, rows[0].text(2)),
            columns: rows.iter().map(|row| (row.text(3).into(), row.text(4).into())).collect(),
            cascades: rows[0].flag(5),
            is_indexed: rows.iter().any(|row| row.flag(6)),
        };
        Ok(self.sqlite.select(REFERENCES)?.chunk_by(|a, b| a.0[..2] == b.0[..2]).map(reference).collect())
    }

    fn triggers(&self) -> Result<Vec<Trigger>> {
        let rows = self.sqlite.select(
            "SELECT t.name, g.name, g.sql FROM sqlite_master g JOIN sqlite_master t ON t.name = g.tbl_name COLLATE NOCASE
             WHERE g.type = 'trigger' AND t.type = 'table' AND g.name NOT GLOB '_oncommit_*'",
        )?;
        let trigger = |row: &Row| {
            let mut words = tokens(row.text(2)).map(str::to_ascii_uppercase);
            let event = words.find(|word| ["INSERT", "UPDATE", "DELETE"].contains(&word.as_str())).unwrap_or_default();
            let (table, name) = (TableName::new(None, row.text(0)), row.text(1).into());
            Trigger { table, name, on_insert: event == "INSERT", on_delete: event == "DELETE" }
        };
        Ok(rows.iter().map(trigger).collect())
    }

    fn own_table(&self, entry: &str, role: &str) -> String {
        ident(&format!("_{}", object_name(entry, role)))
    }

    fn create_own(&self, entry: &str, role: &str, definitions: &str) -> Result<Vec<String>> {
        Ok(vec![format!("CREATE TABLE {} ({definitions})", self.own_table(entry, role))])
    }

    /// Most applications leave foreign keys off, so the rows that a purge moves may not all obey them.
    fn write(&self, Author { origin, is_purge }: Author, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.sqlite.execute(&format!("PRAGMA foreign_keys = {}", !is_purge))?;
        if !self.can_mute()? {
            return transaction(&self.sqlite, work);
        }
        transaction(&self.sqlite, || {
            self.sqlite.execute(&format!("INSERT INTO {MUTE} VALUES ({is_purge}, {})", literal(origin)))?;
            work()?;
            self.sqlite.execute(&format!("DELETE FROM {MUTE} WHERE origin IS NOT NULL")).map(drop)
        })
    }

    /// On a file of its own, since closing a second handle on the database would drop SQLite's locks.
    fn lock(&self, purge: &str) -> Result<bool> {
        let path = self.sqlite.path.with_added_extension(format!("{purge}.lock"));
        let failed = |error| {
            Error::refused(format!("cannot lock {}: {error}", path.display())).help("let this user write in its folder")
        };
        let file = File::open(&path).or_else(|_| File::create(&path)).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => self.locks.borrow_mut().insert(purge.into(), file),
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
        };
        Ok(true)
    }

    fn unlock(&self, purge: &str) -> Result<()> {
        self.locks.borrow_mut().remove(purge);
        Ok(())
    }

    fn writes_alone(&self) -> bool {
        true
    }

    fn for_update(&self) -> &'static str {
        ""
    }

    fn literal(&self, column: &Column, part: &Part) -> String {
        match Decoder::new(column, true).value(part) {
            Value::Null => "NULL".into(),
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => format!("{number:e}"),
            Value::Text(text) => literal(&text),
            Value::Blob(bytes) => format!("x'{}'", hex::encode(bytes)),
        }
    }

    /// Left to itself, SQLite would take a time of day or a small number for a date long ago.
    fn is_before(&self, value: &str, micros: i64) -> String {
        let (text, seconds) = (literal(&render::moment(micros, "")), sql::is_second_before(value, micros));
        format!("({value} GLOB '????-??-??*' AND julianday({value}) < julianday({text}) OR {seconds})")
    }

    /// One moment has many spellings, and an application may rely on its own.
    fn exact(&self, column: &Column) -> ColumnType {
        if column.natural == ColumnType::Timestamp { ColumnType::Text } else { column.natural.clone() }
    }

    fn insert(&self, table: &Table, rows: &RecordBatch) -> Result<()> {
        let computed = format!("SELECT name FROM pragma_table_xinfo({}) WHERE hidden", literal(&table.name.name));
        let given = table.columns_but(&self.sqlite.select(&computed)?);
        let (names, marks) = (list(&given, |&it| ident(&table.columns[it].name)), list(&given, |_| "?".into()));
        // The table's own conflict clause could replace a row that has since taken the key.
        let insert = format!("INSERT OR ABORT INTO {} ({names}) VALUES ({marks})", table.from);
        let mut statement = self.sqlite.handle.prepare(&insert).map_err(translate)?;
        let decoders: Vec<_> = table.columns.iter().map(|column| Decoder::new(column, false)).collect();
        for row in 0..rows.num_rows() {
            let value = |&index: &usize| match rows.column(index) {
                array if array.is_null(row) => Value::Null,
                array if table.columns[index].ty == ColumnType::Bool => array.as_boolean().value(row).into(),
                array => decoders[index].value(&Part::at(array, row)),
            };
            statement.execute(params_from_iter(given.iter().map(value))).map_err(translate)?;
        }
        Ok(())
    }
}
