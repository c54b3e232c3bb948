//! Runs a load's batches: when, how often, and what to do when one fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use oncommit_core::*;

use crate::Entry;
use crate::batch::{self, Outcome};
use crate::life::{Life, Record};
use crate::lock::{self, Lock};
use crate::roll::Roll;
use crate::room::Room;
use crate::session::Session;

/// How often an idle load asks its source for news.
const IDLE: Duration = Duration::from_millis(100);
const PAUSED: Duration = Duration::from_millis(500);
/// After this long without work, the warehouse gives its memory back.
const REST_AFTER: Duration = Duration::from_secs(5);
const BETWEEN_SUMMARIES: Duration = Duration::from_secs(60);

/// Gives the tables that are stopped when it ends.
pub fn run(entry: Entry, until: Until) -> Result<Vec<Error>> {
    let mut worker = Worker::new(entry, until);
    let ended = match (until, &entry.load.schedule) {
        (Until::CaughtUp, _) => return worker.catch_up(true),
        (Until::Stopped, None) => worker.roll.clone().attend(entry, || worker.follow()),
        (Until::Stopped, Some(_)) => worker.keep_schedule(),
    };
    match ended {
        Err(error) if error.kind != Kind::Interrupted => Err(error),
        _ => Ok(Vec::new()),
    }
}

/// Recopies these tables, which mends whatever differs.
pub fn repair(entry: Entry, tables: &[TableName]) -> Result<Vec<Error>> {
    {
        let mut session = Session::open(entry, Access::Write)?;
        let warehouse = session.warehouse.clone();
        let _turn = Lock::take(&*warehouse, &lock::turn(entry.name))?;
        session.open_books()?;
        let (books, head) = (session.books(), &session.head);
        if head.paused {
            return Err(Error::refused("it is paused").help(format!("run `oncommit resume {}` first", entry.name)));
        }
        let chosen =
            books.claims()?.into_iter().filter(|it| it.entry == entry.name && tables.contains(&it.record.source));
        let records: Vec<_> = chosen.map(|claim| Record { life: Life::NeedsRecopy, ..claim.record }).collect();
        transaction(&*warehouse, || {
            books.advance(head, head.source.as_deref(), head.position.as_deref())?;
            books.write(&records)
        })?;
    }
    catch_up(entry)
}

/// A single pass on behalf of other work, which is silent unless it loads something.
pub fn catch_up(entry: Entry) -> Result<Vec<Error>> {
    let mut worker = Worker::new(entry, Until::CaughtUp);
    worker.room.is_fixed = true;
    worker.catch_up(false)
}

struct Worker<'a> {
    entry: Entry<'a>,
    session: Option<Session<'a>>,
    patience: Patience<'a>,
    roll: Arc<Roll>,
    room: Room,
    /// What was last logged, so that a wait or a stop is told once.
    told: Vec<String>,
}

impl<'a> Worker<'a> {
    fn new(entry: Entry<'a>, until: Until) -> Self {
        Self {
            entry,
            session: None,
            patience: Patience::new(entry.name, until),
            roll: Arc::default(),
            room: Room::default(),
            told: Vec::new(),
        }
    }

    fn batch(&mut self) -> Result<Outcome> {
        let entry = self.entry;
        let session = match &mut self.session {
            Some(session) => session,
            none => {
                let session = none.insert(Session::open(entry, Access::Write).inspect_err(|_| self.roll.doubt())?);
                self.room.enter(session);
                session
            }
        };
        let (room, is_widened) = (self.room.make(session), self.room.is_widened());
        let may_get_room = room == Ok(true);
        match room.and_then(|_| batch::run(session, may_get_room)) {
            Err(error) if error.kind == Kind::Cramped && may_get_room && self.room.widen() => {
                tracing::info!("{}: ran out of memory, and starts its batch again", entry.name);
                self.session = None;
                self.batch()
            }
            Ok(outcome) => {
                self.room.leave(session);
                self.session.take_if(|_| is_widened);
                tell_progress(entry, &outcome);
                Ok(outcome)
            }
            Err(error) => {
                note_failure(session, &error);
                self.session.take_if(|_| error.kind != Kind::Busy || is_widened);
                Err(error)
            }
        }
    }

    /// Repeats a batch that fails, for as long as there is hope.
    fn insist(&mut self) -> Result<Outcome> {
        loop {
            match stop::check().and_then(|()| self.batch()) {
                Ok(outcome) => {
                    self.patience.has_worked();
                    return Ok(outcome);
                }
                Err(error) => self.patience.outlast(error)?,
            }
        }
    }

    fn tell(&mut self, news: Vec<String>) {
        for line in news.iter().filter(|line| !self.told.contains(line)) {
            tracing::warn!("{}: {line}", self.entry.name);
        }
        self.told = news;
    }

    fn tell_state(&mut self, outcome: &Outcome) {
        let stops = outcome.stops.iter().map(|stop| format!("stopped {}", stop.one_line()));
        let pause = outcome.paused.then(|| format!("paused until `oncommit resume {}`", self.entry.name));
        self.tell(stops.chain(pause).collect());
    }

    fn catch_up(&mut self, always_tells: bool) -> Result<Vec<Error>> {
        let (mut locked_since, mut changes) = (None, 0);
        loop {
            let outcome = self.insist()?;
            changes += outcome.changes;
            if outcome.stops.iter().any(|stop| stop.kind == Kind::Busy)
                && locked_since.get_or_insert_with(Instant::now).elapsed() < Patience::OF_A_PASS
            {
                self.tell_state(&outcome);
                stop::sleep(PAUSED)?;
                continue;
            }
            if outcome.paused {
                self.tell_state(&outcome);
            } else if changes > 0 {
                tracing::info!("{}: loaded {}", self.entry.name, count(changes, "change"));
            } else if always_tells && outcome.copied_tables == 0 && outcome.stops.is_empty() {
                tracing::info!("{}: up to date", self.entry.name);
            }
            return Ok(outcome.stops);
        }
    }

    fn next_batch(&mut self) -> Result<Outcome> {
        let outcome = self.insist()?;
        self.tell_state(&outcome);
        Ok(outcome)
    }

    fn keep_schedule(&mut self) -> Result<()> {
        // A mistake in the setup should show now, and not in the small hours.
        Session::open(self.entry, Access::Read)
            .map(drop)
            .or_else(|error| if error.is_passing() { Ok(()) } else { Err(error) })?;
        while let Some(schedule) = &self.entry.load.schedule {
            schedule.wait(self.entry.name)?;
            let outcome = self.next_batch()?;
            tracing::info!("{}: loaded {}", self.entry.name, count(outcome.changes, "change"));
            self.session = None;
        }
        Ok(())
    }

    fn follow(&mut self) -> Result<()> {
        let (mut summary, mut changes) = (Instant::now(), 0);
        let mut is_announced = false;
        let mut worked = Some(Instant::now());
        loop {
            if let Some(rival) = self.roll.rival() {
                tracing::info!("{}: standing by for {rival}", self.entry.name);
                self.stand_by()?;
                is_announced = false;
            }
            let outcome = self.next_batch()?;
            if !outcome.paused && !std::mem::replace(&mut is_announced, true) {
                tracing::info!("{}: following {} into {}", self.entry.name, self.entry.load.from, self.entry.load.to);
            }
            changes += outcome.changes;
            if changes > 0 && summary.elapsed() >= BETWEEN_SUMMARIES {
                tracing::info!("{}: loaded {}", self.entry.name, count(std::mem::take(&mut changes), "change"));
                summary = Instant::now();
            }
            if outcome.published {
                worked = Some(Instant::now());
            }
            // Resting for as long as the batch took makes batches grow under a backlog, and leaves
            // the application half of its server.
            let rest = match outcome {
                Outcome { paused: true, .. } => PAUSED,
                Outcome { published: true, copied_tables: 0, took, .. } => took.min(Duration::from_secs(60)),
                _ => IDLE,
            };
            match self.await_news(rest, outcome.paused, &mut worked) {
                Ok(()) => {}
                Err(error) if error.kind == Kind::Interrupted => return Err(error),
                Err(error) => {
                    self.session = None;
                    self.patience.outlast(error)?;
                }
            }
        }
    }

    /// Stays connected, since it is our heartbeat that frees what a frozen holder has locked.
    fn stand_by(&mut self) -> Result<()> {
        self.session = None;
        while self.roll.rival().is_some() {
            let session = self.session.take().or_else(|| Session::open(self.entry, Access::Write).ok());
            match session.as_ref().map(heed_dismissal) {
                Some(Err(error)) if error.kind == Kind::Interrupted => return Err(error),
                heeded => self.session = session.filter(|_| heeded == Some(Ok(()))),
            }
            stop::sleep(PAUSED)?;
        }
        Ok(())
    }

    fn await_news(&mut self, rest: Duration, paused: bool, worked: &mut Option<Instant>) -> Result<()> {
        let Some(session) = self.session.as_mut().filter(|session| session.warehouse.reusable()) else {
            self.session = None;
            return stop::sleep(rest.max(PAUSED));
        };
        if !session.watching {
            session.watching = session.warehouse.lock(&lock::watch(self.entry.name), Duration::ZERO)?;
        }
        stop::sleep(rest)?;
        loop {
            heed_dismissal(session)?;
            if paused
                || self.roll.rival().is_some()
                || session.has_chores()
                || !session.warehouse.reusable()
                || session.feed.stirred()?
            {
                return Ok(());
            }
            if worked.take_if(|worked| worked.elapsed() >= REST_AFTER).is_some() {
                session.warehouse.rest();
            }
            stop::sleep(IDLE)?;
        }
    }
}

fn tell_progress(entry: Entry, outcome: &Outcome) {
    meter::add(entry.name, &entry.load.from, outcome.changes + outcome.copied_rows);
    if outcome.copied_tables > 0 {
        let (tables, rows) = (count(outcome.copied_tables as u64, "table"), count(outcome.copied_rows, "row"));
        tracing::info!("{}: copied {tables}, {rows}, in {:.1?}", entry.name, outcome.took);
    }
}

/// For `status`. The warehouse may be what failed, and may rewrite the whole row.
fn note_failure(session: &Session, error: &Error) {
    if !matches!(error.kind, Kind::Interrupted | Kind::Config) && session.head.note != Some(error.one_line()) {
        let turn = Lock::attempt(&*session.warehouse, &lock::turn(session.entry.name), Duration::ZERO);
        turn.ok().flatten().map(|_turn| session.books().note(Some(&error.one_line())));
    }
}

fn heed_dismissal(session: &Session) -> Result<()> {
    if session.warehouse.is_locked(&lock::dismissal(session.entry.name))? {
        tracing::info!("{}: no longer followed, since it is being uninstalled", session.entry.name);
        return Err(Error::new(Kind::Interrupted, "it is being uninstalled"));
    }
    Ok(())
}
