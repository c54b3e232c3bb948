//! Named locks in a warehouse, by which processes take turns.

use std::time::Duration;

use oncommit_core::*;

use crate::books::Books;

/// A named lock in the warehouse, held until this is dropped.
pub struct Lock<'a> {
    warehouse: &'a dyn Warehouse,
    name: String,
}

impl<'a> Lock<'a> {
    pub fn attempt(warehouse: &'a dyn Warehouse, name: &str, wait: Duration) -> Result<Option<Self>> {
        Ok(warehouse.lock(name, wait)?.then(|| Self { warehouse, name: name.into() }))
    }

    pub fn take(warehouse: &'a dyn Warehouse, name: &str) -> Result<Self> {
        for second in 0.. {
            if let Some(lock) = Self::attempt(warehouse, name, Duration::from_secs(1))? {
                return Ok(lock);
            }
            stop::check()?;
            if second == 2 {
                tracing::info!("waiting for another oncommit process, which holds the {name}");
            }
        }
        Err(Error::busy(format!("another process holds the {name}")))
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        // If this fails the session is lost, and the lock with it.
        self.warehouse.unlock(&self.name).ok();
    }
}

/// Held by whoever works on a batch of the load.
pub fn turn(entry: &str) -> String {
    format!("turn of {entry}")
}

/// Held by a `run` for as long as it follows the load.
pub fn watch(entry: &str) -> String {
    format!("watch of {entry}")
}

/// Held by `uninstall`, to make a `run` stop following the load.
pub fn dismissal(entry: &str) -> String {
    format!("dismissal of {entry}")
}

/// Held by a transaction that may change any rollup.
pub const ROLLUPS: &str = "turn of the rollups";

/// Held while creating what loads share.
pub const CATALOG: &str = "catalog";

/// Has `warehouse` see one moment, until it rolls back or what this gives is dropped.
pub fn one_moment(warehouse: &dyn Warehouse) -> Result<Vec<Lock<'_>>> {
    let (dialect, books) = (warehouse.dialect(), Books { warehouse, entry: "" });
    warehouse.execute(dialect.begin_reading())?;
    if dialect.has_snapshots() || !books.exist(&warehouse.tables()?) {
        return Ok(Vec::new());
    }
    let loads = warehouse.select(&format!("SELECT entry FROM {} ORDER BY 1", books.table("loads")))?;
    loads.iter().map(|load| Lock::take(warehouse, &turn(load.text(0)))).collect()
}
