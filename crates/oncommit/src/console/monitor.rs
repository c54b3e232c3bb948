//! Each entry's status, read only while someone is looking, and less often the more it costs.
//!
//! Each has a thread, so a database that does not answer holds up no page.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::Scope;
use std::time::{Duration, Instant};

use oncommit_core::lanes::locked;
use oncommit_core::{Result, State, Status, meter};

use crate::commands::status::Line;
use crate::config::Config;
use crate::duty::Duty;

const FRESH: Duration = Duration::from_millis(700);

#[derive(Default)]
struct Slot {
    status: Option<Status>,
    fresh_until: Option<Instant>,
    /// How often a new reading has been asked for, and up to which asking it has been made.
    asked: u64,
    answered: u64,
}

pub struct Monitor<'a> {
    duties: Vec<Box<dyn Duty + 'a>>,
    /// Empty once it is closed.
    slots: Mutex<Vec<Slot>>,
    changed: Condvar,
}

impl<'a> Monitor<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let duties = config.duties(&[])?;
        Ok(Self {
            slots: Mutex::new(duties.iter().map(|_| Slot::default()).collect()),
            duties,
            changed: Condvar::new(),
        })
    }

    pub fn start<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        for index in 0..self.duties.len() {
            scope.spawn(move || while self.answer(index).is_some() {});
        }
    }

    fn answer(&self, index: usize) -> Option<()> {
        let is_idle = |slots: &mut Vec<Slot>| slots.get(index).is_some_and(|slot| slot.asked == slot.answered);
        let asked = self
            .changed
            .wait_while(locked(&self.slots), is_idle)
            .unwrap_or_else(PoisonError::into_inner)
            .get(index)?
            .asked;
        let (start, status) = (Instant::now(), self.duties[index].status());
        let mut slots = locked(&self.slots);
        let slot = slots.get_mut(index)?;
        (slot.status, slot.answered) = (Some(status), asked);
        slot.fresh_until = Some(Instant::now() + (start.elapsed() * 4).clamp(FRESH, FRESH * 20));
        self.changed.notify_all();
        Some(())
    }

    pub fn close(&self) {
        locked(&self.slots).clear();
        self.changed.notify_all();
    }

    /// After an action, which may have changed any of them.
    pub fn forget(&self) {
        locked(&self.slots).iter_mut().for_each(|slot| slot.asked += 1);
        self.changed.notify_all();
    }

    /// Waits so long for those that are out of date. One that has never answered is left out.
    pub fn read(&self, patience: Duration) -> Vec<Line<'_>> {
        let mut slots = locked(&self.slots);
        let is_stale = |slot: &&mut Slot| {
            slot.asked == slot.answered && slot.fresh_until.is_none_or(|until| until < Instant::now())
        };
        slots.iter_mut().filter(is_stale).for_each(|slot| slot.asked += 1);
        self.changed.notify_all();
        let waited = self
            .changed
            .wait_timeout_while(slots, patience, |slots| slots.iter().any(|slot| slot.asked > slot.answered));
        let slots = waited.unwrap_or_else(PoisonError::into_inner).0;
        let known = self
            .duties
            .iter()
            .zip(slots.iter())
            .filter_map(|(duty, slot)| Some(Line::of(&**duty, slot.status.clone()?)));
        known.map(with_its_end).collect()
    }
}

/// From outside, an entry whose worker has given up would look merely idle.
fn with_its_end(mut line: Line) -> Line {
    let ended = meter::with(line.name, line.database, |reading| reading.ended.clone());
    if let Some(why) = ended.filter(|_| matches!(line.status.state, State::New | State::Idle)) {
        (line.status.state, line.status.reason) =
            (State::Stuck, Some(format!("`run` gave it up until it is restarted: {why}")));
    }
    line
}
