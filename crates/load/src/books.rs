//! Our own tables in the warehouse. They commit with the rows that they describe.

use std::collections::HashMap;

use oncommit_core::ColumnType::{Int64, Text};
use oncommit_core::sql::list;
use oncommit_core::*;

use crate::Entry;
use crate::life::Record;
use crate::lock::{CATALOG, Lock};

/// Where a load stands.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Head {
    pub batch: i64,
    /// The identity of the source that it was loaded from.
    pub source: Option<String>,
    pub position: Option<String>,
    pub loaded_at: Option<i64>,
    /// Why its last batch failed.
    pub note: Option<String>,
    pub paused: bool,
}

/// Another load's table.
pub struct Claim {
    pub entry: String,
    pub source: String,
    pub record: Record,
}

pub struct Books<'a> {
    pub warehouse: &'a dyn Warehouse,
    pub entry: &'a str,
}

type Columns = Vec<(&'static str, ColumnType)>;

/// Each table with its columns, and how many of the first are its key.
fn layout() -> [(&'static str, usize, Columns); 5] {
    let loads = vec![
        ("entry", Text),
        ("format", Int64),
        ("batch", Int64),
        ("source", Text),
        ("place", Text),
        ("loaded_at", Int64),
        ("note", Text),
    ];
    // `loads` comes last: where it exists, all do that a batch needs.
    [
        ("leases", 2, vec![("entry", Text), ("bid", Text), ("until", Int64)]),
        ("pauses", 1, vec![("entry", Text)]),
        ("tables", 2, vec![("entry", Text), ("name", Text), ("record", Text)]),
        ("rollups", 2, vec![("name", Text), ("entry", Text), ("batch", Int64), ("fingerprint", Int64), ("note", Text)]),
        ("loads", 1, loads),
    ]
}

impl Books<'_> {
    pub fn table(&self, name: &str) -> String {
        let dialect = self.warehouse.dialect();
        dialect.table(&dialect.own(name))
    }

    pub fn literal(&self, text: &str) -> String {
        self.warehouse.dialect().literal(text)
    }

    pub fn optional(&self, text: Option<&str>) -> String {
        text.map_or("NULL".into(), |text| self.literal(text))
    }

    pub fn exist(&self, landed: &HashMap<TableName, Vec<String>>) -> bool {
        landed.contains_key(&self.warehouse.dialect().own("loads"))
    }

    /// The statements that create the tables that are missing.
    pub fn creation(&self, landed: &HashMap<TableName, Vec<String>>) -> Vec<String> {
        let dialect = self.warehouse.dialect();
        let mut statements = Vec::new();
        let is_missing =
            |name| !landed.contains_key(&dialect.own(name)) && (name != "leases" || dialect.clock().is_some());
        for (name, key, columns) in layout().into_iter().filter(|(name, ..)| is_missing(name)) {
            if statements.is_empty() {
                statements = dialect.create_schema(&dialect.own(name));
            }
            let columns: Vec<_> = columns.into_iter().map(|(name, ty)| Column::new(name, ty)).collect();
            let key = Vec::from_iter(columns[..key].iter().map(|column| column.name.clone()));
            statements.push(dialect.create(&dialect.own(name), &columns, &key));
        }
        statements
    }

    /// Makes sure that the tables exist.
    fn create(&self) -> Result<()> {
        let creation = self.creation(&self.warehouse.tables()?);
        transaction(self.warehouse, || self.warehouse.execute_all(&creation))
    }

    /// Makes sure that the tables and this load's row exist.
    pub fn open(&self) -> Result<()> {
        let _catalog = Lock::take(self.warehouse, CATALOG)?;
        self.create()?;
        let (loads, entry) = (self.table("loads"), self.literal(self.entry));
        transaction(self.warehouse, || {
            if self.warehouse.select(&format!("SELECT 1 FROM {loads} WHERE entry = {entry}"))?.is_empty() {
                self.warehouse
                    .execute(&format!("INSERT INTO {loads} (entry, format, batch) VALUES ({entry}, {FORMAT}, 0)"))?;
            }
            Ok(())
        })
    }

    pub fn head(&self) -> Result<Option<Head>> {
        let (loads, pauses, entry) = (self.table("loads"), self.table("pauses"), self.literal(self.entry));
        let rows = self.warehouse.select(&format!(
            "SELECT format, batch, source, place, loaded_at, note, (SELECT count(*) FROM {pauses} WHERE entry = {entry})
             FROM {loads} WHERE entry = {entry}"
        ))?;
        let Some(row) = rows.first() else { return Ok(None) };
        check_format(row.int(0))?;
        let text = |column| row.optional(column).map(str::to_owned);
        let (batch, loaded_at, paused) = (row.int(1), row.optional_int(4), row.int(6) > 0);
        Ok(Some(Head { batch, source: text(2), position: text(3), loaded_at, note: text(5), paused }))
    }

    /// Every load's records.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        let (tables, loads) = (self.table("tables"), self.table("loads"));
        let sql =
            format!("SELECT t.entry, l.source, t.record, l.format FROM {tables} t JOIN {loads} l ON l.entry = t.entry");
        let claim = |row: Row| {
            check_format(row.int(3))?;
            let record = serde_json::from_str(row.text(2)).map_err(|error| {
                Error::refused(format!("a row of {tables} is damaged: {error}"))
                    .help("restore the warehouse from a backup, or load into a new one")
            })?;
            Ok(Claim { entry: row.text(0).into(), source: row.text(1).into(), record })
        };
        self.warehouse.select(&sql)?.into_iter().map(claim).collect()
    }

    /// Compares and sets the batch number, so that a process that stalled cannot write after its
    /// successor.
    pub fn advance(&self, from: &Head, source: Option<&str>, position: Option<&str>) -> Result<()> {
        let changed = self.warehouse.execute(&format!(
            "UPDATE {} SET batch = batch + 1, source = {}, place = {}, loaded_at = {}, note = NULL
             WHERE entry = {} AND batch = {}",
            self.table("loads"),
            self.optional(source),
            self.optional(position),
            now(),
            self.literal(self.entry),
            from.batch,
        ))?;
        if changed == 1 { Ok(()) } else { Err(Error::busy("another process loaded a batch first")) }
    }

    pub fn note(&self, note: Option<&str>) -> Result<()> {
        let (loads, note, entry) = (self.table("loads"), self.optional(note), self.literal(self.entry));
        self.warehouse.execute(&format!("UPDATE {loads} SET note = {note} WHERE entry = {entry}")).map(drop)
    }

    pub fn forget<'n>(&self, sources: impl IntoIterator<Item = &'n TableName>) -> Result<()> {
        let names = list(sources, |source| self.literal(&source.to_string()));
        if names.is_empty() {
            return Ok(());
        }
        let (tables, entry) = (self.table("tables"), self.literal(self.entry));
        self.warehouse.execute(&format!("DELETE FROM {tables} WHERE entry = {entry} AND name IN ({names})")).map(drop)
    }

    pub fn write(&self, records: &[Record]) -> Result<()> {
        self.forget(records.iter().map(|record| &record.source))?;
        for records in records.chunks(100) {
            let rows = list(records, |record| {
                let json = serde_json::to_string(record).unwrap_or_default();
                format!(
                    "({}, {}, {})",
                    self.literal(self.entry),
                    self.literal(&record.source.to_string()),
                    self.literal(&json)
                )
            });
            self.warehouse
                .execute(&format!("INSERT INTO {} (entry, name, record) VALUES {rows}", self.table("tables")))?;
        }
        Ok(())
    }

    /// A pause has a table of its own, so that it never waits for a batch's transaction.
    pub fn set_paused(&self, paused: bool) -> Result<()> {
        let (pauses, name, _catalog) =
            (self.table("pauses"), self.literal(self.entry), Lock::take(self.warehouse, CATALOG)?);
        self.create()?;
        let insert = paused.then(|| format!("INSERT INTO {pauses} (entry) VALUES ({name})"));
        let statements: Vec<_> =
            [format!("DELETE FROM {pauses} WHERE entry = {name}")].into_iter().chain(insert).collect();
        transaction(self.warehouse, || self.warehouse.execute_all(&statements))
    }
}

pub fn set_paused(entry: Entry, paused: bool) -> Result<()> {
    let warehouse = entry.setup.databases.warehouse(&entry.load.to, Access::Write)?;
    let books = Books { warehouse: &*warehouse, entry: entry.name };
    books.open().and_then(|()| books.set_paused(paused))
}
