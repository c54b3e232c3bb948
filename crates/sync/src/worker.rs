//! Runs a service: joins its topic, and then takes in its own edits and the topic's events.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use oncommit_core::crash::Point;
use oncommit_core::*;
use oncommit_react::queue::{LEASE, Mode};

use crate::bus::Draft;
use crate::link::{Link, begun_again};
use crate::rule::{self, Event};
use crate::site::Site;
use crate::step::{self, MESSAGES_PER_STEP, Work};
use crate::store::{Pending, Phase, Place};
use crate::{ServiceEntry, feed, survey};

const IDLE: Duration = Duration::from_millis(100);
const BETWEEN_AUDITS: Duration = Duration::from_secs(1);
const BETWEEN_CHORES: Duration = Duration::from_secs(2);
/// Services join one at a time, so that each can be held against those before it.
static JOINING: Mutex<()> = Mutex::new(());

/// How many services in this process have work in hand. A single pass waits for what they may publish.
static BUSY: AtomicUsize = AtomicUsize::new(0);

struct Busy;

impl Busy {
    fn new() -> Self {
        BUSY.fetch_add(1, Ordering::Relaxed);
        Self
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Says whether it had anything to do.
pub fn run(entry: ServiceEntry, until: Until) -> Result<bool> {
    work(entry, until, false)
}

/// Holds every row against its entity, which publishes edits that no trigger saw and mends the rest.
pub fn repair(entry: ServiceEntry) -> Result<()> {
    work(entry, Until::CaughtUp, true).map(drop)
}

fn work(entry: ServiceEntry, until: Until, repairs: bool) -> Result<bool> {
    let (label, token, mut has_moved) = (entry.label(), fastrand::i64(1..), false);
    let mut patience = Patience::new(&label, until);
    loop {
        let attempt = stop::check().and_then(|()| Worker::open(entry, token)).and_then(|mut worker| {
            let ended = worker.follow(until, repairs, &mut patience);
            has_moved |= worker.has_moved;
            worker.site.queue().leave(token).and_then(|()| worker.site.queue().beat()).ok();
            ended
        });
        match attempt {
            Ok(true) => return Ok(has_moved),
            Ok(false) => {}
            Err(error) if error.kind == Kind::Interrupted && until == Until::Stopped => return Ok(has_moved),
            Err(error) => patience.outlast(error)?,
        }
    }
}

/// Creates its tables and triggers.
pub fn install(entry: ServiceEntry) -> Result<()> {
    let site = Site::open(entry)?;
    let queue = site.queue();
    if queue.has_run()? && queue.admitted()?.mode == Mode::Dismissed {
        return Ok(());
    }
    crate::upkeep::try_sql(&site)?.into_iter().next().map_or(Ok(()), Err)?;
    let creation = site.creation()?;
    if !creation.is_empty() {
        site.source.obstacles(Capture::Triggers)?.into_iter().next().map_or(Ok(()), Err)?;
        install::alter(&*site.source, &creation)
            .or_else(|error| if site.creation()?.is_empty() { Ok(()) } else { Err(error) })?;
    }
    queue.create().and_then(|()| feed::create_queues(&site))?;
    site.place(&queue.head()?)?;
    queue.hook(Some(&site.hook()), || {
        tracing::warn!("{}: its trigger was dropped or disabled, so every row will be compared", entry.label());
        let head = queue.head()?;
        let place = sql::literal(&serde_json::to_string(&Place { stamp: String::new(), ..site.place(&head)? })?);
        queue.connection().execute(&queue.update_head(&format!("place = {place} WHERE place IS NOT NULL"))).map(drop)
    })
}

struct Worker<'a> {
    site: Site<'a>,
    link: Link<'a>,
    token: i64,
    place: Place,
    has_moved: bool,
    written: usize,
    published: usize,
    attended: Option<Instant>,
    busy: Option<Busy>,
    opened: i64,
}

impl<'a> Worker<'a> {
    fn open(entry: ServiceEntry<'a>, token: i64) -> Result<Self> {
        let busy = Some(Busy::new());
        install(entry)?;
        let site = Site::open(entry)?;
        let place = site.place(&site.queue().admitted()?)?;
        let link = Link::open(entry, &place, Access::Write)?.ok_or_else(begun_again)?;
        if link.has_lost_its_end(&place)? {
            // Some services may not have read that far. Beginning again makes them all take part.
            link.bus.clear()?;
            return Err(Error::busy("the bus has lost messages that it had given out"));
        }
        Ok(Self {
            site,
            link,
            token,
            place,
            has_moved: false,
            written: 0,
            published: 0,
            attended: None,
            busy,
            opened: now(),
        })
    }

    /// Gives false where it must be opened again, after a migration.
    fn follow(&mut self, until: Until, mut repairs: bool, patience: &mut Patience) -> Result<bool> {
        let (label, start) = (self.site.entry.label(), Instant::now());
        let (mut audited, mut beaten) = (start, self.place.turn);
        let (mut next_chores, mut next_sweep, mut is_announced) = (start, start, false);
        loop {
            stop::check()?;
            let head = self.site.queue().head()?;
            self.place = self.site.place(&head)?;
            if head.mode == Mode::Dismissed || head.mode == Mode::Paused && until == Until::CaughtUp {
                tracing::warn!("{label}: {}", if head.mode == Mode::Paused { "paused" } else { "uninstalled" });
                return Ok(true);
            }
            self.attend()?;
            if audited.elapsed() > BETWEEN_AUDITS {
                self.site.queue().admitted().and_then(|_| self.link.check())?;
                if self.site.source.catalog_version()? != self.site.version {
                    return Ok(false);
                }
                if std::mem::replace(&mut beaten, self.place.turn) != self.place.turn {
                    self.site.queue().beat()?;
                }
                audited = Instant::now();
            }
            if head.mode == Mode::Paused {
                stop::sleep(IDLE * 5)?;
                continue;
            }
            self.reseed().and_then(|()| self.join())?;
            // No trigger fires for what a foreign key's cascade does on MySQL.
            let is_unwatched = !self.site.table.cascades.is_empty() && Instant::now() >= next_sweep;
            if repairs || is_unwatched || self.place.stamp != self.site.stamp() {
                let start = Instant::now();
                self.sweep(std::mem::take(&mut repairs))?;
                next_sweep = Instant::now() + (start.elapsed() * 20).max(LEASE);
            }
            patience.has_worked();
            if until == Until::Stopped && !std::mem::replace(&mut is_announced, true) {
                tracing::info!("{label}: following its topic");
            }
            let (is_busy, is_behind) = self.exchange()?;
            self.busy = is_behind.then(Busy::new);
            let is_over = !is_behind && (!is_busy || start.elapsed() > LEASE) && BUSY.load(Ordering::Relaxed) == 0;
            if !is_behind && Instant::now() >= next_chores {
                let began = Instant::now();
                self.do_chores(next_chores == start)?;
                next_chores = Instant::now() + (began.elapsed() * 5).max(BETWEEN_CHORES);
            } else if until == Until::CaughtUp && is_over {
                return self.conclude().map(|()| true);
            } else if !is_busy {
                stop::sleep(IDLE)?;
            }
        }
    }

    fn attend(&mut self) -> Result<()> {
        if self.attended.is_none_or(|at| at.elapsed() > LEASE / 4) {
            self.site.queue().attend(self.token)?;
            self.attended = Some(Instant::now());
        }
        Ok(())
    }

    /// Gives how many changes it took from the queue.
    fn step(&mut self, mut to: Place, work: &Work) -> Result<usize> {
        stop::check().and_then(|()| self.attend())?;
        let Some(stepped) = step::step(&self.site, &self.link, [&mut self.place, &mut to], work)? else {
            return if work.takes_queue {
                Ok(0)
            } else {
                Err(Error::busy("it was paused, or another process is at work on it"))
            };
        };
        Point::Claimed.reached();
        self.link.publish(&stepped.drafts)?;
        Point::Sent.reached();
        self.has_moved |= !stepped.drafts.is_empty() || !work.events.is_empty();
        (self.place, self.written, self.published) =
            (to, self.written + stepped.written, self.published + stepped.drafts.len());
        Ok(stepped.taken)
    }

    /// Says whether there was anything to take in, and whether more is likely waiting.
    fn exchange(&mut self) -> Result<(bool, bool)> {
        let (mut to, takes_queue) = (self.place.clone(), self.place.phase == Phase::Joined);
        let events = self.link.read(&mut to, MESSAGES_PER_STEP)?;
        let next = format!("holder = {} AND due <= 0 ORDER BY due, seq LIMIT 1", holder::NOBODY);
        if to == self.place && (!takes_queue || self.site.queue().deliveries(&next)?.is_empty()) {
            return Ok((false, false));
        }
        let taken = self.step(to, &Work { events: &events, takes_queue, keys: &[] })?;
        Ok((true, taken.max(events.len()) >= MESSAGES_PER_STEP / 2))
    }

    /// Goes through all entities, or those with this work left.
    fn each_page(
        &mut self,
        why: Option<Pending>,
        mut work: impl FnMut(&mut Self, Vec<crate::replica::Entity>) -> Result<()>,
    ) -> Result<()> {
        let mut after = None;
        loop {
            stop::check()?;
            let page = self.site.page(why, after.as_deref(), MESSAGES_PER_STEP)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(last.key.clone());
            work(self, page)?;
        }
    }

    fn look_at(&mut self, keys: &[String]) -> Result<()> {
        self.step(self.place.clone(), &Work { keys, ..Work::default() }).map(drop)
    }

    /// Where the topic is not the one that it last read, puts all that it knew in flight.
    fn reseed(&mut self) -> Result<()> {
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
        self.each_page(None, |worker, page| {
            let mut seeded = page.clone();
            seeded.iter_mut().for_each(|entity| entity.reseed(&worker.site.role, worker.link.offset));
            let mut to = worker.place.clone();
            let store = || worker.site.store(&Vec::from_iter(page.iter().map(Some).zip(&seeded)));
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

    fn join(&mut self) -> Result<()> {
        if self.place.phase == Phase::Joined {
            return Ok(());
        }
        let _alone = JOINING.lock().unwrap_or_else(PoisonError::into_inner);
        if self.place.phase == Phase::Reading {
            while self.exchange()?.0 {}
            survey::refuse_disagreement(&self.site)?;
            self.step(Place { phase: Phase::Joining, ..self.place.clone() }, &Work::default())?;
        }
        self.sweep(true)?;
        self.step(Place { phase: Phase::Joined, ..self.place.clone() }, &Work::default()).map(drop)
    }

    /// Holds every row and every entity against the other.
    fn sweep(&mut self, may_be_empty: bool) -> Result<()> {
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
            let unseen = page.into_iter().filter(|entity| !is_joining || entity.seen.is_none());
            worker.look_at(&Vec::from_iter(unseen.map(|entity| entity.key)))
        })?;
        self.step(Place { stamp: self.site.stamp(), ..self.place.clone() }, &Work::default()).map(drop)
    }

    /// Sends again what a process died before sending, retries what is set aside, and compacts.
    fn do_chores(&mut self, is_first: bool) -> Result<()> {
        let sent_by = if is_first { self.opened } else { now() - LEASE.as_micros() as i64 };
        self.each_page(Some(Pending::Flying), |Self { link, has_moved, .. }, page| {
            let events = page.iter().flat_map(|entity| entity.flying.iter().map(move |event| (&entity.key, event)));
            let unsent =
                events.filter(|(_, event)| event.seq <= Some(sent_by) || is_first && event.kind == rule::Kind::Seed);
            let drafts = unsent.filter_map(|(key, event)| link.draft(key, event).ok()).collect::<Vec<_>>();
            *has_moved |= !drafts.is_empty();
            link.publish(&drafts)
        })?;
        self.each_page(Some(Pending::Aside), |worker, page| {
            worker.look_at(&Vec::from_iter(page.into_iter().map(|it| it.key)))
        })?;
        self.compact()
    }

    fn compact(&mut self) -> Result<()> {
        self.each_page(Some(Pending::Bulky), |Self { site, link, .. }, page| {
            let drafts = page.into_iter().filter_map(|entity| {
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

    fn conclude(&mut self) -> Result<()> {
        self.compact()?;
        if self.published + self.written > 0 {
            let (events, rows) = (count(self.published as u64, "event"), count(self.written as u64, "row"));
            tracing::info!("{}: published {events}, and wrote {rows}", self.site.entry.label());
        }
        Ok(())
    }
}
