//! What the warehouse knows of each rollup: for each load, the batch that it is in step with.

use std::collections::HashMap;

use oncommit_core::sql::literal;
use oncommit_core::*;

use super::{Grain, RollupEntry};
use crate::books::Books;

#[derive(Default)]
pub struct State {
    /// Whether we made its tables, and may therefore change them.
    pub is_made: bool,
    /// Whether they hold this definition's figures, as of every load's last batch.
    pub is_current: bool,
    pub is_paused: bool,
    /// Why it last failed.
    pub note: Option<String>,
}

pub struct Register<'a>(pub &'a dyn Warehouse, pub RollupEntry<'a>);

/// The tables of every rollup that was ever made.
pub fn tables(warehouse: &dyn Warehouse) -> Result<Vec<TableName>> {
    let (dialect, books) = (warehouse.dialect(), Books { warehouse, entry: "" });
    let names =
        warehouse.select(&format!("SELECT DISTINCT name FROM {} WHERE batch IS NOT NULL", books.table("rollups")))?;
    Ok(names
        .iter()
        .flat_map(|row| Grain::ALL.map(|grain| dialect.place(TableName::new(None, format!("{}_{grain}", row.text(0))))))
        .collect())
}

impl Register<'_> {
    fn books(&self) -> Books<'_> {
        Books { warehouse: self.0, entry: self.1.name }
    }

    fn table(&self, name: &str) -> String {
        self.books().table(name)
    }

    /// `landed` is what the warehouse has.
    pub fn read(&self, landed: &HashMap<TableName, Vec<String>>) -> Result<State> {
        let (Self(warehouse, entry), name) = (self, literal(self.1.name));
        if !self.books().exist(landed) {
            return Ok(State::default());
        }
        let [rollups, loads, pauses] = ["rollups", "loads", "pauses"].map(|name| self.table(name));
        let row = warehouse.select_one(&format!(
            "SELECT count(batch), max(note), (SELECT count(*) FROM {pauses} WHERE entry = {name}),
               (SELECT count(*) FROM {loads} l WHERE batch > 0 AND NOT EXISTS (
                 SELECT 1 FROM {rollups} r WHERE name = {name} AND r.entry = l.entry AND r.batch = l.batch AND fingerprint = {}))
             FROM {rollups} WHERE name = {name}",
            entry.rollup.fingerprint(),
        ))?;
        let is_whole = Grain::ALL.iter().all(|grain| landed.contains_key(&entry.table(*grain, warehouse.dialect())));
        let (is_made, note) = (row.int(0) > 0, row.optional(1).map(str::to_owned));
        Ok(State { is_made, is_current: is_made && is_whole && row.int(3) == 0, is_paused: row.int(2) > 0, note })
    }

    /// Says that it is in step with every load, as this transaction sees them.
    pub fn mark_current(&self) -> Result<()> {
        let (rollups, name, fingerprint) = (self.table("rollups"), literal(self.1.name), self.1.rollup.fingerprint());
        self.0.execute_all(&[
            format!("DELETE FROM {rollups} WHERE name = {name}"),
            format!(
                "INSERT INTO {rollups} (name, entry, batch, fingerprint) SELECT {name}, entry, batch, {fingerprint} FROM {}",
                self.table("loads")
            ),
        ])
    }

    /// Has the next batch rebuild it.
    pub fn mark_stale(&self, note: Option<&str>) -> Result<()> {
        let (rollups, name, note) = (self.table("rollups"), literal(self.1.name), self.books().optional(note));
        if self.0.execute(&format!("UPDATE {rollups} SET fingerprint = NULL, note = {note} WHERE name = {name}"))? == 0
        {
            self.0.execute(&format!("INSERT INTO {rollups} (name, note) VALUES ({name}, {note})"))?;
        }
        Ok(())
    }
}
