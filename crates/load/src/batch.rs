//! One batch: everything that one snapshot of the source shows, published in one transaction.
//!
//! 1. What is missing is installed. Tables that need a copy are copied outside any snapshot, in
//!    short reads, so that a long copy holds back neither vacuum nor a migration.
//! 2. In one snapshot, the changed rows are read and staged. They include every row that changed
//!    during step 1, which makes those copies exact.
//! 3. The feed is sealed, the warehouse commits rows and position together, and only then may the
//!    source forget.
//!
//! A crash before the commit leaves staging tables, which the next batch drops. A crash after it
//! leaves changes in the source that the position says to skip.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use oncommit_core::crash::Point;
use oncommit_core::progress::Progress;
use oncommit_core::*;

use crate::copy::{self, Copies};
use crate::life::Need;
use crate::lock::{self, Lock};
use crate::mapping::Mapping;
use crate::publish::Publication;
use crate::replay::{News, Replay};
use crate::session::{Attempt, Failure, Look, Session, blame};
use crate::stage::Stage;
use crate::{cascade, digest};
use oncommit_core::install::Purpose;

const CHANGES_WORTH_A_BAR: u64 = 100_000;

#[derive(Debug, Default)]
pub struct Outcome {
    pub paused: bool,
    pub published: bool,
    pub changes: u64,
    pub copied_tables: usize,
    pub copied_rows: u64,
    pub stops: Vec<Error>,
    /// Not counting the wait for its turn.
    pub took: Duration,
}

/// What a snapshot led to.
enum Found<'w> {
    ToInstall(Look),
    /// With the indexes of the tables to copy first.
    ToCopy(Look, Vec<usize>),
    Ready(Look, Box<Stage<'w>>, News),
}

struct Batch<'s, 'a> {
    session: &'s mut Session<'a>,
    copies: Copies,
    /// The objects that this batch has tried to create or drop.
    altered: HashSet<String>,
}

/// With `may_get_room`, a want of memory fails the batch and stops no table.
pub fn run(session: &mut Session, may_get_room: bool) -> Result<Outcome> {
    let warehouse = session.warehouse.clone();
    let _turn = Lock::take(&*warehouse, &lock::turn(session.entry.name))?;
    let start = Instant::now();
    session.open_books()?;
    if session.head.paused {
        return Ok(Outcome { paused: true, ..Outcome::default() });
    }
    // Only here, or two slow tables could take turns to fail for ever.
    session.failed.retain(|_, (_, retry)| *retry > Instant::now());
    session.failed_rollups.retain(|_, (_, retry)| *retry > Instant::now());
    let mut batch = Batch { session, copies: Copies::default(), altered: HashSet::new() };
    let outcome = batch.finish(&*warehouse, may_get_room);
    let swept = copy::sweep(&*warehouse, batch.session.entry.name, &batch.copies.created);
    outcome.and_then(|outcome| swept.map(|()| Outcome { took: start.elapsed(), ..outcome }))
}

impl Batch<'_, '_> {
    fn finish(&mut self, warehouse: &dyn Warehouse, may_get_room: bool) -> Result<Outcome> {
        let (mut waits, mut may_blame_for_memory) = (0_u32, !may_get_room);
        loop {
            stop::check()?;
            match self.attempt(warehouse) {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => {}
                // One table may be too large. Where it is the batch, each would be blamed in turn.
                Err(failure) if failure.is_cramped() && !std::mem::take(&mut may_blame_for_memory) => {
                    return Err(failure.into());
                }
                Err(Failure::Table(table, error)) => self.session.absorb(*table, error),
                Err(Failure::Rollup(name, error)) => self.session.set_aside(name, error)?,
                // Giving up would throw the copies away.
                Err(Failure::Load(error))
                    if error.kind == Kind::Busy && !self.copies.created.is_empty() && waits < 600 =>
                {
                    if waits.is_multiple_of(60) {
                        tracing::info!("{}: waiting: {}", self.session.entry.name, error.one_line());
                    }
                    waits += 1;
                    stop::sleep(Duration::from_millis(500))?;
                }
                Err(Failure::Load(error)) => return Err(error),
            }
            self.copies.leave_snapshot();
        }
    }

    /// None if it only prepared the ground for another attempt.
    fn attempt(&mut self, warehouse: &dyn Warehouse) -> Attempt<Option<Outcome>> {
        let Self { session, copies, altered } = self;
        match session.snapshot(|session| read(session, warehouse, copies, altered))? {
            Found::ToInstall(look) => self.install(&look)?,
            Found::ToCopy(look, tables) => {
                let mappings: Vec<_> = tables.iter().map(|&table| &look.survey.mappings[table]).collect();
                copies.make(session.entry.name, &*session.source, warehouse, &mappings, true)?;
                Point::Copied.reached();
            }
            Found::Ready(look, stage, news) => {
                let replay = Replay::stage(session.entry.name, warehouse, &look.survey.mappings, news)?;
                Point::Staged.reached();
                let outcome = Publication { look: &look, stage: &stage, replay: &replay, copies }.publish(session);
                if outcome.is_err() && warehouse.dialect().ddl_commits() {
                    // Some may have taken their places for good.
                    copies.forget();
                }
                let outcome = outcome?;
                session.comparisons = stage.comparisons.clone();

                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }

    fn install(&mut self, look: &Look) -> Result<()> {
        let session = &mut *self.session;
        let creates = look.survey.steps.iter().any(|step| step.purpose != Purpose::Removal);
        if creates && let Some(obstacle) = session.source.obstacles(session.entry.load.capture)?.into_iter().next() {
            return Err(obstacle.about(&session.entry.load.from));
        }
        let table_of = |tag| look.survey.tables.iter().position(|table| table.tag() == tag);
        let mut is_removing = true;
        for step in &look.survey.steps {
            stop::check()?;
            if step.purpose == Purpose::Removal && !is_removing {
                continue;
            }
            let table = if let Purpose::Table(tag) = step.purpose { table_of(tag) } else { None };
            if table.is_some_and(|table| matches!(look.needs[table], Need::Stop(_))) {
                continue;
            }
            self.altered.insert(step.object.clone());
            let obstacle = table.and_then(|table| look.survey.tables[table].obstacle.clone());
            match (obstacle.map_or_else(|| session.source.alter(&step.statements), Err), table) {
                (Ok(()), _) => {}
                (Err(error), Some(table)) if matches!(error.kind, Kind::Busy | Kind::Refused) => {
                    session.absorb(look.survey.tables[table].name.clone(), error.about("cannot install its capture"));
                }
                // It is tried again with the next batch, and until then what it writes to must stay.
                (Err(error), _) if step.purpose == Purpose::Removal && error.kind == Kind::Busy => {
                    let removals = look.survey.steps.iter().filter(|step| step.purpose == Purpose::Removal);
                    self.altered.extend(removals.map(|step| step.object.clone()));
                    is_removing = false;
                }
                (Err(error), _) => return Err(error.about(format!("cannot install {}", step.object))),
            }
        }
        session.resurvey();
        Point::Installed.reached();
        Ok(())
    }
}

fn read<'w>(
    session: &mut Session,
    warehouse: &'w dyn Warehouse,
    copies: &mut Copies,
    altered: &HashSet<String>,
) -> Attempt<Found<'w>> {
    let look = session.look()?;
    let (survey, name) = (look.survey.clone(), session.entry.name);
    if let Some(mistake) = survey.mistakes.first() {
        return Err(mistake.clone().into());
    }
    if copies.created.is_empty() {
        // Another database on the server may be the warehouse of another load with our name.
        let schemas: HashSet<_> = survey.mappings.iter().map(|it| &it.target.schema).chain([&None]).collect();
        copy::sweep(warehouse, name, survey.landed.keys().filter(|table| schemas.contains(&table.schema)))?;
    }
    let is_live = |table: &usize| !matches!(look.needs[*table], Need::Stop(_));
    let live: Vec<_> = (0..survey.tables.len()).filter(is_live).collect();
    if must_install(&look, &live, altered)? {
        return Ok(Found::ToInstall(look));
    }

    let needs_copy = |table: usize| matches!(look.needs[table], Need::Copy(_));
    // Changes can only patch a copy that they see all of.
    let can_be_fuzzy = |mapping: &Mapping| {
        mapping.is_keyed() && mapping.table.watch == Watch::All && mapping.table.cascades.is_empty()
    };
    let first = |&&table: &&usize| {
        needs_copy(table) && can_be_fuzzy(&survey.mappings[table]) && !copies.tried(&survey.mappings[table])
    };
    let first: Vec<_> = live.iter().filter(first).copied().collect();
    if !first.is_empty() {
        return Ok(Found::ToCopy(look, first));
    }

    let follows: Vec<_> = look.needs.iter().map(|need| *need == Need::Follow).collect();
    let is_patched = |table: usize| needs_copy(table) && copies.of(&survey.mappings[table]).is_some();
    let by_key: Vec<_> = (0..follows.len()).map(|table| follows[table] || is_patched(table)).collect();
    let (source, mut stage) = (session.source.clone(), Stage::new(warehouse));
    compare(session, &look, &mut stage)?;
    let mut progress = None;
    while let Some(changes) = session.feed.next(&survey.tables)? {
        stage.add(&*source, &survey.mappings, changes, &by_key, &follows)?;
        if stage.changes >= CHANGES_WORTH_A_BAR {
            let progress = progress.get_or_insert_with(|| Progress::new(format!("{name}: reading changes"), 0));
            progress.add((stage.changes - progress.rows()) as usize);
        }
    }
    drop(progress);
    let news = News::read(session, &look, false)?;
    stage.whole.extend(news.in_doubt(&survey.mappings));
    let copied = live.iter().copied().filter(|&table| needs_copy(table));
    cascade::trace(&*source, warehouse, &survey.mappings, &follows, &mut stage, copied)?;

    let whole = live.iter().filter(|&&table| !by_key[table] || stage.whole.contains(&table));
    let whole: Vec<_> = whole.map(|&table| &survey.mappings[table]).collect();
    copies.make(name, &*source, warehouse, &whole, false)?;
    Ok(Found::Ready(look, stage.into(), news))
}

/// Whether an object is to be created or dropped that this batch has not yet tried.
fn must_install(look: &Look, live: &[usize], altered: &HashSet<String>) -> Attempt<bool> {
    let untried = || look.survey.steps.iter().filter(|step| !altered.contains(&step.object));
    if untried().any(|step| !matches!(step.purpose, Purpose::Table(_))) {
        return Ok(true);
    }
    match live.iter().map(|&table| &look.survey.tables[table]).find(|table| look.awaits_install(table)) {
        Some(table) if !untried().any(|step| step.purpose == Purpose::Table(table.tag())) => {
            Err(Failure::Table(table.name.clone().into(), Error::busy("its capture could not be installed yet")))
        }
        uncaptured => Ok(uncaptured.is_some()),
    }
}

/// Compares the tables whose capture can miss a change. Each is compared when the process starts,
/// and then at intervals that follow what it cost.
fn compare(session: &Session, look: &Look, stage: &mut Stage) -> Attempt<()> {
    for (table, mapping) in look.survey.mappings.iter().enumerate() {
        let (least, factor) = match mapping.table.watch {
            _ if mapping.is_relic() => continue,
            Watch::All => continue,
            Watch::Most(_) => (Duration::from_secs(5), 100),
            Watch::Nothing(_) => (Duration::from_secs(1), 10),
        };
        let (name, start) = (&mapping.table.name, Instant::now());
        if let Some(next) = session.comparisons.get(name).filter(|next| **next > start) {
            stage.comparisons.insert(name.clone(), *next);
            continue;
        }
        let is_equal =
            || digest::is_equal(&*session.source, &*session.warehouse, mapping).map_err(blame(&mapping.table));
        if look.needs[table] == Need::Follow && !is_equal()? {
            stage.whole.insert(table);
        }
        stage.comparisons.insert(name.clone(), Instant::now() + least.max(start.elapsed() * factor));
    }
    Ok(())
}
