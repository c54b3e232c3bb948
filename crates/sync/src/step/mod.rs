//! One transaction of a service: it takes in events and local edits, and writes rows and records.
//!
//! Events go on the bus only after it commits. They stay in their entities until they come back, so
//! a crash before or after the publishing loses nothing, and a repeat is ignored.

mod notice;

use indexmap::IndexMap;
use oncommit_core::*;

use crate::bus::Draft;
use crate::conflicts::Conflict;
use crate::feed::{self, Change};
use crate::flights::Flights;
use crate::link::{Incoming, Link};
use crate::replica::{Entity, Need};
use crate::site::Site;
use crate::store::{Phase, Place, Stored};
use crate::touches::Touches;
use crate::writes::{self, Write};

pub const MESSAGES_PER_STEP: usize = 2000;

#[derive(Default)]
pub struct Work<'w> {
    pub events: &'w [Incoming],
    /// Whether to take changes from the queue.
    pub takes_queue: bool,
    /// More entities to look at.
    pub keys: &'w [String],
}

#[derive(Default)]
pub struct Stepped {
    pub drafts: Vec<Draft>,
    /// How many changes it took from the queue, and how many rows it wrote.
    pub taken: usize,
    pub written: usize,
}

/// What a step knows of an entity's row.
#[derive(Clone, Copy, PartialEq)]
enum Sight {
    Unread,
    /// It is as last seen, unless the queue has yet to tell of an edit.
    Current,
    /// It is as last seen, and cannot change.
    Locked,
}

struct Case {
    entity: Entity,
    stored: Stored,
    sight: Sight,
}

struct Step<'s> {
    site: &'s Site<'s>,
    link: &'s Link<'s>,
    phase: Phase,
    cases: IndexMap<&'s str, Case>,
    conflicts: Vec<Conflict>,
    now: i64,
}

pub fn step(
    site: &Site,
    link: &Link,
    [from, to]: [&mut Place; 2],
    work: &Work,
    kept: &mut Flights,
) -> Result<Option<Stepped>> {
    let (phase, mut flights) =
        (to.phase, Some(std::mem::take(kept)).filter(|it| it.turn == from.turn).unwrap_or_default());
    let stepped = site.advance(from, to, || {
        let queue = site.queue();
        let limit = if work.takes_queue { MESSAGES_PER_STEP } else { 0 };
        let touches = Touches::read(site, &format!("AND due <= 0 ORDER BY due, seq LIMIT {limit}"))?;
        let cases = gather(site, work, &touches, &mut flights)?;
        let mut step = Step { site, link, phase, cases, conflicts: Vec::new(), now: now() };
        let changes = step.receive(work.events)?;
        let mut stepped = Stepped { taken: touches.seqs.len(), ..Stepped::default() };
        queue.connection().execute_all(&queue.remove(&touches.seqs, "1 = 1"))?;
        if phase != Phase::Reading {
            step.notice(&touches, &mut stepped.drafts)?;
            stepped.written = step.settle(&mut stepped.drafts)?;
        }
        site.store(step.cases.values_mut().map(|case| (&case.entity, &mut case.stored)))?;
        crate::conflicts::record(site, &step.conflicts)?;
        if phase == Phase::Joined {
            feed::react(site, &changes)?;
        }
        if phase != Phase::Reading {
            feed::notify(site, link, &step.conflicts)?;
        }
        let flying = step.cases.into_values().filter(|it| it.sight != Sight::Unread && !it.entity.flying.is_empty());
        flying.for_each(|case| flights.keep(case.entity, case.stored));
        Ok(stepped)
    })?;
    if stepped.is_some() {
        flights.turn = to.turn;
        *kept = flights;
    }
    Ok(stepped)
}

/// The entities that a step is about.
fn gather<'s>(
    site: &Site,
    work: &Work<'s>,
    touches: &'s Touches,
    flights: &mut Flights,
) -> Result<IndexMap<&'s str, Case>> {
    let doubted = work.keys.iter().chain(touches.edited.keys()).chain(touches.purged.keys());
    let (mut cases, mut sought) = (IndexMap::new(), Vec::new());
    for key in work.events.iter().map(|it| &it.key).chain(doubted.clone()) {
        cases.entry(key.as_str()).or_insert_with(|| match flights.take(key) {
            Some((entity, stored)) => Case { entity, stored, sight: Sight::Current },
            None => {
                sought.push(key);
                let entity = Entity { key: key.clone(), ..Entity::default() };
                Case { entity, stored: Stored::default(), sight: Sight::Unread }
            }
        });
    }
    doubted.for_each(|key| cases[key.as_str()].sight = Sight::Unread);
    for (entity, stored) in site.records(sought)? {
        if let Some(case) = cases.get_mut(entity.key.as_str()) {
            (case.entity, case.stored) = (entity, stored);
        }
    }
    Ok(cases)
}

impl Step<'_> {
    /// Gives what changed, where any reaction is on the topic.
    fn receive(&mut self, events: &[Incoming]) -> Result<Vec<Change>> {
        let (entry, mut changes) = (self.site.entry, Vec::new());
        let has_reactions = feed::reactions(entry).next().is_some();
        for Incoming { key, position, event } in events {
            let entity = &mut self.cases[key.as_str()].entity;
            let event = match event {
                Ok(event) => event,
                Err(error) => {
                    entity.messages.push(*position);
                    self.conflicts.push(Conflict::malformed(entry, key, *position, error));
                    continue;
                }
            };
            let before = has_reactions.then(|| entity.state.clone());
            let clashes = entity.receive(event, *position, &self.site.role.policy);
            self.conflicts.extend(clashes.into_iter().map(|clash| Conflict::new(entry, key, clash)));
            changes.extend(before.and_then(|before| Change::new(key, &event.origin, before, &entity.state)));
            if let Some((position, side)) = event.resolves {
                crate::conflicts::mark(self.site, &Conflict::id(entry, position), side)?;
            }
        }
        Ok(changes)
    }

    /// Makes each row match its entity, and gives how many it wrote.
    fn settle(&mut self, drafts: &mut Vec<Draft>) -> Result<usize> {
        let (site, mut wanted, mut results) = (self.site, Vec::new(), Vec::new());
        let ready = self.cases.values().filter(|it| it.entity.aside.is_none() && it.entity.flying.is_empty());
        for (Case { entity, sight, .. }, is_accepted) in ready.clone().zip(site.accepts(ready.map(|it| &it.entity))?) {
            match is_accepted.map(|is_accepted| entity.need(&site.role, is_accepted)) {
                Ok(Need::Wait) => {}
                Ok(Need::Nothing) => results.push((entity.key.clone(), Ok(None))),
                Ok(need) => wanted.push(Write { entity, need, is_locked: *sight == Sight::Locked }),
                Err(error) => results.push((entity.key.clone(), Err(error.about("accept")))),
            }
        }
        let written = writes::write(site, &wanted)?;
        let count = written.iter().filter(|(_, result)| result.is_ok()).count();
        for (key, result) in results.into_iter().chain(written.into_iter().map(|(key, row)| (key, row.map(Some)))) {
            let entity = &mut self.cases[key.as_str()].entity;
            match result {
                Ok(written) => {
                    let row = written.unwrap_or_else(|| entity.seen.take());
                    entity.settle(&site.role, row, self.now);
                    launch(self.link, entity, drafts);
                }
                Err(error) => entity.aside = Some(error.one_line()),
            }
        }
        Ok(count)
    }
}

/// Drafts an entity's new event. One that the bus would not take is dropped, and sets the entity aside.
fn launch(link: &Link, entity: &mut Entity, drafts: &mut Vec<Draft>) -> bool {
    match entity.flying.last().map(|event| link.draft(&entity.key, event)).transpose() {
        Ok(draft) => drafts.extend(draft),
        Err(error) => {
            (entity.aside, entity.flying, entity.filled) = (Some(error.one_line()), Vec::new(), Record::default())
        }
    }
    entity.aside.is_none()
}
