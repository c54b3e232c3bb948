//! The entities whose events a worker has just sent, kept at hand until those come back.
//!
//! It spares reading their records again, and their rows: one is here only while the queue has told
//! of no edit since its row was read. Nothing is lost with it.

use std::collections::HashMap;

use crate::replica::Entity;
use crate::store::Stored;

/// Of their records.
const MOST_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Flights {
    /// That of the place at which they were stored. At any other, they may be out of date.
    pub turn: i64,
    entities: HashMap<String, (Entity, Stored)>,
    bytes: usize,
}

impl Flights {
    pub fn take(&mut self, key: &str) -> Option<(Entity, Stored)> {
        self.entities.remove(key).inspect(|(_, stored)| self.bytes -= stored.body.len())
    }

    pub fn keep(&mut self, entity: Entity, stored: Stored) {
        if self.bytes + stored.body.len() <= MOST_BYTES {
            self.bytes += stored.body.len();
            self.entities.insert(entity.key.clone(), (entity, stored));
        }
    }
}
