//! What a load remembers of its warehouse's want of memory.
//!
//! A batch that runs out starts again in a new session, with a step more room each time. Once there
//! is no more to be had, the table that ran out waits and the others go on.

use std::collections::HashMap;
use std::time::Instant;

use oncommit_core::*;

use crate::session::Session;

#[derive(Default)]
pub struct Room {
    /// How often the batch in hand has run out.
    steps: u32,
    /// The tables that no room could be found for, whose wait must outlast a session.
    too_large: HashMap<TableName, (Error, Instant)>,
    /// Whether the worker's caller has the warehouse open, which making room may have to close.
    pub is_fixed: bool,
}

impl Room {
    pub fn enter(&self, session: &mut Session) {
        session.failed = self.too_large.clone();
    }

    /// Before a batch. Says whether running out would earn it more.
    pub fn make(&self, session: &Session) -> Result<bool> {
        Ok(self.steps == 0 || session.warehouse.make_room(self.steps)?)
    }

    /// Asks for a step more, and says whether it may.
    pub fn widen(&mut self) -> bool {
        self.steps += u32::from(!self.is_fixed);
        !self.is_fixed
    }

    /// If so, the room goes only with its session.
    pub fn is_widened(&self) -> bool {
        self.steps > 0
    }

    /// After a batch that has ended well.
    pub fn leave(&mut self, session: &Session) {
        (self.steps, self.too_large) = (0, session.failed.clone());
        self.too_large.retain(|_, (error, _)| error.kind == Kind::Cramped);
    }
}
