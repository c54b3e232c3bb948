//! One transaction of a service: it takes in events and local edits, and writes rows and records.
//!
//! Events go on the bus only after it commits. They stay in their entities until they come back, so
//! a crash before or after the publishing loses nothing, and a repeat is ignored.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use oncommit_core::*;

use crate::bus::Draft;
use crate::conflicts::Conflict;
use crate::feed::{self, Change};
use crate::link::{Incoming, Link};
use crate::replica::{Entity, Need};
use crate::site::Site;
use crate::store::{Phase, Place};
use crate::writes;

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

/// What the queue says of the rows that changed.
#[derive(Default)]
pub struct Touches {
    pub seqs: Vec<i64>,
    /// By key, the last thing that the application did to each.
    pub edited: IndexMap<String, Op>,
    inserted: HashSet<String>,
    /// By key, each purged row as it was.
    pub purged: HashMap<String, Record>,
}

impl Touches {
    /// `rest` follows a condition on the queue.
    pub fn read(site: &Site, rest: &str) -> Result<Self> {
        let (queue, mut touches) = (site.queue(), Self::default());
        for delivery in queue.deliveries(&format!("holder = {} {rest}", holder::NOBODY))? {
            let delivery = queue.complete(delivery)?;
            let (op, [new, old]) = (delivery.op.as_deref().and_then(Op::named), queue.rows(&delivery)?);
            let [new_key, old_key] = [&new, &old].map(|row| site.key_of(row.as_ref()?));
            touches.seqs.push(delivery.seq);
            if op == Some(Op::Delete) && delivery.origin.as_deref() == Some(Author::PURGE.origin) {
                touches.purged.extend(old_key.zip(old));
                continue;
            }
            new_key.iter().for_each(|key| drop(touches.purged.remove(key)));
            let is_new = new_key != old_key && delivery.origin.is_none();
            touches.inserted.extend(new_key.clone().filter(|_| is_new));
            touches
                .edited
                .extend(old_key.map(|key| (key, Op::Delete)).into_iter().chain(new_key.map(|key| (key, Op::Update))));
        }
        Ok(touches)
    }
}

struct Step<'s> {
    site: &'s Site<'s>,
    link: &'s Link<'s>,
    phase: Phase,
    entities: IndexMap<String, Entity>,
    conflicts: Vec<Conflict>,
    now: i64,
}

pub fn step(site: &Site, link: &Link, [from, to]: [&mut Place; 2], work: &Work) -> Result<Option<Stepped>> {
    let phase = to.phase;
    site.advance(from, to, || {
        let queue = site.queue();
        let limit = if work.takes_queue { MESSAGES_PER_STEP } else { 0 };
        let touches = Touches::read(site, &format!("AND due <= 0 ORDER BY due, seq LIMIT {limit}"))?;
        let keys = work
            .events
            .iter()
            .map(|it| &it.key)
            .chain(work.keys)
            .chain(touches.edited.keys())
            .chain(touches.purged.keys());
        let stored = site.entities(keys.clone())?;
        let entity = |key: &String| {
            (key.clone(), stored.get(key).cloned().unwrap_or_else(|| Entity { key: key.clone(), ..Entity::default() }))
        };
        let mut step =
            Step { site, link, phase, entities: keys.map(entity).collect(), conflicts: Vec::new(), now: now() };
        let changes = step.receive(work.events)?;
        let mut stepped = Stepped { taken: touches.seqs.len(), ..Stepped::default() };
        queue.connection().execute_all(&queue.remove(&touches.seqs, "1 = 1"))?;
        if phase != Phase::Reading {
            step.notice(touches, &mut stepped.drafts)?;
            stepped.written = step.settle(&mut stepped.drafts)?;
        }
        let is_blank = |entity: &Entity| entity.position() == 0 && entity.seen.is_none() && entity.aside.is_none();
        let changed = step.entities.iter().map(|(key, entity)| (stored.get(key), entity));
        site.store(&Vec::from_iter(changed.filter(|(was, is)| was.map_or(!is_blank(is), |was| was != *is))))?;
        crate::conflicts::record(site, &step.conflicts)?;
        if phase == Phase::Joined {
            feed::react(site, &changes)?;
        }
        if phase != Phase::Reading {
            feed::notify(site, link, &step.conflicts)?;
        }
        Ok(stepped)
    })
}

impl Step<'_> {
    /// Gives what changed, where any reaction is on the topic.
    fn receive(&mut self, events: &[Incoming]) -> Result<Vec<Change>> {
        let (entry, mut changes) = (self.site.entry, Vec::new());
        let has_reactions = feed::reactions(entry).next().is_some();
        for Incoming { key, position, event } in events {
            let entity = &mut self.entities[key];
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

    /// Holds each row against how it was last seen.
    fn notice(&mut self, mut touches: Touches, drafts: &mut Vec<Draft>) -> Result<()> {
        let (site, keys, mut rows) = (self.site, Vec::from_iter(self.entities.keys()), HashMap::new());
        let unread = site.sparing(&keys, &mut |keys| site.rows(keys, false).map(|found| rows.extend(found)))?;
        let mut unread: HashMap<_, _> = unread.into_iter().map(|(key, error)| (String::clone(key), error)).collect();
        // A purge further on in the queue may be why a row is gone.
        let is_unexplained = |(key, entity): (&String, &Entity)| {
            let is_explained = touches.purged.contains_key(key)
                || touches.edited.get(key).map_or(entity.is_purged, |op| *op == Op::Delete);
            entity.seen.is_some() | touches.edited.contains_key(key) && !rows.contains_key(key) && !is_explained
        };
        if self.entities.iter().any(is_unexplained) {
            let (by_purge, mut after) = (sql::literal(Author::PURGE.origin), Some(0));
            while let Some(seq) = after {
                let page =
                    Touches::read(site, &format!("AND origin = {by_purge} AND seq > {seq} ORDER BY seq LIMIT 10000"))?;
                after = page.seqs.last().copied();
                touches.purged.extend(page.purged.into_iter().filter(|(key, _)| self.entities.contains_key(key)));
            }
        }
        for (key, entity) in &mut self.entities {
            let (mut row, is_edited) = (rows.remove(key), touches.edited.contains_key(key));
            if let Some(image) = touches.purged.get(key).filter(|_| row.is_none() && is_edited) {
                let failed = site
                    .sparing(&[image], &mut |_| site.recall(image).map(|row| entity.parting = row))?
                    .pop()
                    .map(|it| it.1);
                unread.extend(failed.map(|error| (key.clone(), error)));
            }
            entity.is_purged = row.is_none() && (touches.purged.contains_key(key) || entity.is_purged && !is_edited);
            // A key that its columns cannot even look for is no trouble once the entity is deleted.
            let is_wanted = entity.state.exists() == Some(true) || entity.seen.is_some() || is_edited;
            entity.aside = unread.get(key).filter(|_| is_wanted || entity.messages.is_empty()).map(Error::one_line);
            if entity.is_left && touches.inserted.contains(key) {
                (entity.is_left, entity.seen) = (false, None);
            }
            if entity.aside.is_some() || !entity.flying.is_empty() {
                continue;
            }
            let parting = entity.parting.take();
            if entity.is_purged {
                row = parting.or_else(|| entity.seen.clone());
            }
            if let Some(row) = row.as_ref().filter(|_| self.phase == Phase::Joining) {
                entity.join(&site.role, row);
            }
            let seen = (entity.seen != row).then(|| entity.seen.clone());
            let put_back = entity.notice(&site.role, row.as_ref(), self.now);
            if launch(self.link, entity, drafts) {
                self.conflicts.extend(put_back.map(|clash| Conflict::new(site.entry, key, clash)));
            } else {
                entity.seen = seen.flatten();
            }
        }
        Ok(())
    }

    /// Makes each row match its entity, and gives how many it wrote.
    fn settle(&mut self, drafts: &mut Vec<Draft>) -> Result<usize> {
        let (site, mut needs, mut results) = (self.site, Vec::new(), HashMap::new());
        let ready = self.entities.values().filter(|it| it.aside.is_none() && it.flying.is_empty());
        for (entity, is_accepted) in ready.clone().zip(site.accepts(ready)?) {
            match is_accepted.map(|is_accepted| entity.need(&site.role, is_accepted)) {
                Ok(Need::Wait) => {}
                Ok(Need::Nothing) => drop(results.insert(entity.key.clone(), Ok(entity.seen.clone()))),
                Ok(need) => needs.push((entity, need)),
                Err(error) => drop(results.insert(entity.key.clone(), Err(error.about("accept")))),
            }
        }
        let written = writes::write(site, &needs)?;
        let count = written.values().filter(|result| result.is_ok()).count();
        for (key, result) in results.into_iter().chain(written) {
            let entity = &mut self.entities[&key];
            match result {
                Ok(row) => {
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
            (entity.aside, entity.flying, entity.filled) = (Some(error.one_line()), Vec::new(), Record::new())
        }
    }
    entity.aside.is_none()
}
