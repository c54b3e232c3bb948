//! What this process's workers have done, for the console and the metrics.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::lanes::locked;

static READINGS: Mutex<BTreeMap<(String, String), Reading>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Default)]
pub struct Reading {
    /// Rows loaded or purged, messages delivered, or events published and rows written.
    pub handled: u64,
    /// Why its worker has given up.
    pub ended: Option<String>,
}

/// An entry is known by its name and its source, since a topic has several.
pub fn with<T>(entry: &str, database: &str, work: impl FnOnce(&mut Reading) -> T) -> T {
    work(locked(&READINGS).entry((entry.into(), database.into())).or_default())
}

pub fn add(entry: &str, database: &str, handled: u64) {
    with(entry, database, |reading| reading.handled += handled);
}
