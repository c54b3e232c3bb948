//! Runs a service: joins its topic, and then takes in its own edits and the topic's events.

mod passes;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use oncommit_core::crash::Point;
use oncommit_core::lease::{LEASE, RENEWAL};
use oncommit_core::*;
use oncommit_react::queue::Mode;

use crate::flights::Flights;
use crate::link::{Link, begun_again};
use crate::site::Site;
use crate::step::{self, MESSAGES_PER_STEP, Work};
use crate::store::{Phase, Place};
use crate::{ServiceEntry, feed};

const IDLE: Duration = Duration::from_millis(100);
const BETWEEN_AUDITS: Duration = Duration::from_secs(1);
const BETWEEN_CHORES: Duration = Duration::from_secs(2);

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
        let attempt = stop::check().and_then(|()| Worker::open(entry, token, until)).and_then(|mut worker| {
            let ended = worker.follow(until, repairs, &mut patience);
            has_moved |= worker.has_moved;
            // It keeps its bid through a migration and through trouble that will pass.
            if ended.as_ref().map_or_else(|error| !error.is_passing(), |is_done| *is_done) {
                worker.site.queue().leave(token).and_then(|()| worker.site.queue().beat()).ok();
            }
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
    let head = queue.head()?;
    site.place(&head).and_then(|_| queue.raise_format(&head))?;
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
    /// Where it is a single pass, only its name: that works whoever holds the service.
    bid: String,
    /// The other process that holds the service, if one does.
    holder: Option<String>,
    place: Place,
    flights: Flights,
    has_moved: bool,
    written: usize,
    published: usize,
    attended: Option<Instant>,
    busy: Option<Busy>,
    opened: i64,
}

impl<'a> Worker<'a> {
    fn open(entry: ServiceEntry<'a>, token: i64, until: Until) -> Result<Self> {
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
            bid: if until == Until::Stopped { lease::bid(entry.rank()) } else { process::name().into() },
            holder: None,
            place,
            flights: Flights::default(),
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
                if std::mem::replace(&mut beaten, self.place.turn) != self.place.turn && self.holder.is_none() {
                    self.site.queue().beat()?;
                }
                audited = Instant::now();
            }
            if head.mode == Mode::Paused || self.holder.is_some() {
                // Whatever the holder leaves unsent is ours to send.
                (self.opened, next_chores, is_announced) = (now(), start, false);
                patience.has_worked();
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
        if self.attended.is_some_and(|at| at.elapsed() < RENEWAL) {
            return Ok(());
        }
        self.site.queue().attend(self.token, &self.bid)?;
        let bids = self.site.queue().attendants()?;
        let holder = lease::chosen(bids.iter().map(String::as_str));
        let holder = holder.filter(|name| *name != process::name() && self.bid != process::name());
        if let Some(name) = holder.filter(|_| self.holder.is_none()) {
            tracing::info!("{}: standing by for {}", self.site.entry.label(), process::shown(name));
        }
        (self.attended, self.holder) = (Some(Instant::now()), holder.map(str::to_owned));
        Ok(())
    }

    /// Gives how many changes it took from the queue.
    fn step(&mut self, mut to: Place, work: &Work) -> Result<usize> {
        stop::check().and_then(|()| self.attend())?;
        let start = Instant::now();
        let Some(stepped) = step::step(&self.site, &self.link, [&mut self.place, &mut to], work, &mut self.flights)?
        else {
            return if work.takes_queue {
                Ok(0)
            } else {
                Err(Error::busy("it was paused, or another process is at work on it"))
            };
        };
        Point::Claimed.reached();
        self.link.publish(&stepped.drafts)?;
        Point::Sent.reached();
        // SQLite's busy handler sleeps for up to 100 ms, and the application must find the lock free.
        if self.site.source.writer().writes_alone() && start.elapsed() > IDLE / 2 {
            stop::sleep(IDLE)?;
        }
        meter::add(self.site.entry.name, self.site.entry.database, (stepped.drafts.len() + stepped.written) as u64);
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

    fn conclude(&mut self) -> Result<()> {
        self.compact()?;
        if self.published + self.written > 0 {
            let (events, rows) = (count(self.published as u64, "event"), count(self.written as u64, "row"));
            tracing::info!("{}: published {events}, and wrote {rows}", self.site.entry.label());
        }
        Ok(())
    }
}
