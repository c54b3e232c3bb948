//! A worker's passes over many entities: joining, mending a gap, and chores.

use std::sync::Mutex;

use oncommit_core::lanes::locked;
use oncommit_core::lease::LEASE;
use oncommit_core::*;

use super::Worker;
use crate::bus::Draft;
use crate::replica::Entity;
use crate::rule::{self, Event};
use crate::step::{MESSAGES_PER_STEP, Work};
use crate::store::{Pending, Phase, Place, Stored};
use crate::survey;

/// Services join one at a time, so that each can be held against those before it.
static JOINING: Mutex<()> = Mutex::new(());

impl Worker<'_> {
    /// Goes through all entities, or those with this work left.
    fn each_page(
        &mut self,
        why: Option<Pending>,
        mut work: impl FnMut(&mut Self, Vec<(Entity, Stored)>) -> Result<()>,
    ) -> Result<()> {
        let mut after = None;
        loop {
            stop::check()?;
            let page = self.site.page(why, after.as_deref(), MESSAGES_PER_STEP)?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = Some(last.key.clone());
            work(self, page)?;
        }
    }

    fn look_at(&mut self, keys: &[String]) -> Result<()> {
        self.step(self.place.clone(), &Work { keys, ..Work::default() }).map(drop)
    }

    /// Where the topic is not the one that it last read, puts all that it knew in flight.
    pub(super) fn reseed(&mut self) -> Result<()> {
        if self.place.offset == self.link.offset {
            return Ok(());
        }
        self.link.check()?;
        if self.place.offset != 0 {
            tracing::warn!(
                "{}: the bus has lost the topic, and will be given what this service knows",
                self.site.entry.label()
            );
        }
        self.each_page(None, |worker, mut page| {
            page.iter_mut().for_each(|(entity, _)| entity.reseed(&worker.site.role, worker.link.offset));
            let mut to = worker.place.clone();
            let store = || worker.site.store(page.iter_mut().map(|(entity, stored)| (&*entity, stored)));
            worker
                .site
                .advance(&worker.place, &mut to, store)?
                .ok_or_else(|| Error::busy("another process is at work on it"))?;
            worker.place = to;
            Ok(())
        })?;
        self.step(Place { offset: self.link.offset, cursor: self.link.start, ..self.place.clone() }, &Work::default())
            .map(drop)
    }

    pub(super) fn join(&mut self) -> Result<()> {
        if self.place.phase == Phase::Joined {
            return Ok(());
        }
        let _alone = locked(&JOINING);
        if self.place.phase == Phase::Reading {
            while self.exchange()?.0 {}
            survey::refuse_disagreement(&self.site)?;
            self.step(Place { phase: Phase::Joining, ..self.place.clone() }, &Work::default())?;
        }
        self.sweep(true)?;
        self.step(Place { phase: Phase::Joined, ..self.place.clone() }, &Work::default()).map(drop)
    }

    /// Holds every row and every entity against the other.
    pub(super) fn sweep(&mut self, may_be_empty: bool) -> Result<()> {
        let mut keys = self.site.keys_after(None, MESSAGES_PER_STEP)?;
        if keys.is_empty() && !may_be_empty {
            survey::refuse_emptiness(&self.site)?;
        }
        while !keys.is_empty() {
            self.look_at(&keys)?;
            keys = self.site.keys_after(keys.last(), MESSAGES_PER_STEP)?;
        }
        let is_joining = self.place.phase == Phase::Joining;
        self.each_page(None, |worker, page| {
            let unseen = page.into_iter().filter(|(entity, _)| !is_joining || entity.seen.is_none());
            worker.look_at(&Vec::from_iter(unseen.map(|(entity, _)| entity.key)))
        })?;
        self.step(Place { stamp: self.site.stamp(), ..self.place.clone() }, &Work::default()).map(drop)
    }

    /// Sends again what a process died before sending, retries what is set aside, and compacts.
    pub(super) fn do_chores(&mut self, is_first: bool) -> Result<()> {
        let sent_by = if is_first { self.opened } else { now() - LEASE.as_micros() as i64 };
        self.each_page(Some(Pending::Flying), |Self { link, has_moved, .. }, page| {
            let events = page.iter().flat_map(|(it, _)| it.flying.iter().map(move |event| (&it.key, event)));
            let unsent =
                events.filter(|(_, event)| event.seq <= Some(sent_by) || is_first && event.kind == rule::Kind::Seed);
            let drafts = unsent.filter_map(|(key, event)| link.draft(key, event).ok()).collect::<Vec<_>>();
            *has_moved |= !drafts.is_empty();
            link.publish(&drafts)
        })?;
        self.each_page(Some(Pending::Aside), |worker, page| {
            worker.look_at(&Vec::from_iter(page.into_iter().map(|(entity, _)| entity.key)))
        })?;
        self.compact()
    }

    pub(super) fn compact(&mut self) -> Result<()> {
        self.each_page(Some(Pending::Bulky), |Self { site, link, .. }, page| {
            let drafts = page.into_iter().filter_map(|(entity, _)| {
                let state = Event {
                    kind: rule::Kind::State,
                    origin: site.role.name.clone(),
                    state: Some(entity.state),
                    ..Event::default()
                };
                let replaces = Some(entity.messages.iter().map(|position| position - link.offset).collect());
                Some(Draft { replaces, ..link.draft(&entity.key, &state).ok()? })
            });
            link.publish(&Vec::from_iter(drafts))
        })
    }
}
