//! Goes through the parents that are due, a batch at a time.

use std::collections::{HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use oncommit_core::crash::Point;
use oncommit_core::progress::Progress;
use oncommit_core::sql::ident;
use oncommit_core::*;

use super::PurgeEntry;
use super::family::Family;
use super::haul::{Haul, Hauler};
use super::removal::Remover;
use super::scout::Scout;
use super::site::Site;
use super::witness::{self, Witness};
use crate::archive::ledger::{Hold, Ledger};
use crate::keyset::Keyset;
use crate::session::{Attempt, Failure};

const FIRST_PARENTS: usize = 100;
const SCOUTED_PARENTS: usize = 1000;
const MOST_PARENTS: usize = 20_000;
const BYTES_PER_BATCH: usize = 32 << 20;
/// How long a batch should hold its locks: on its own rows, and where it keeps every writer out.
const LOCK_TIMES: [Duration; 2] = [Duration::from_millis(250), Duration::from_millis(50)];
/// And for so many round trips more, which a batch makes however few its rows.
const ROUND_TRIPS: u32 = 20;

/// Some parents' rows, and the owners that some warehouse does not hold as they are.
type Compared = (Haul, HashMap<u64, Error>);

#[derive(Default)]
pub struct Tally {
    /// Each table's rows that go, parents first.
    pub going: IndexMap<TableName, u64>,
    /// By the reason, the parents that stay.
    pub staying: IndexMap<String, u64>,
}

/// Says what would go and what would stay, and changes nothing.
pub fn rehearse(entry: PurgeEntry) -> Result<Tally> {
    let site = Site::open(entry)?;
    Sweep::new(&site, Mode::Rehearsal)?.pass(0)
}

pub fn execute(entry: PurgeEntry) -> Result<Tally> {
    let site = Site::open(entry)?;
    let _lock = site.ledger().lock()?;
    execute_at(&site)
}

/// The ledger must be locked.
pub fn execute_at(site: &Site) -> Result<Tally> {
    // Before any load catches up, since that would mend a gap that a person should hear of.
    let loads: Vec<_> = Sweep::new(site, Mode::Rehearsal)?.witnesses.iter().map(|it| it.entry).collect();
    site.settle()?;
    witness::catch_up(loads.iter().copied())?;
    let mut sweep = Sweep::new(site, Mode::Check)?;
    let mut tally = sweep.pass(0)?;
    if tally.going[0] > 0 {
        sweep.mode = Mode::Purge;
        tally = sweep.pass(tally.going[0])?;
        witness::catch_up(loads)?;
    }
    site.ledger().set(Hold::Finished, now()).map(|()| tally)
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Rehearsal,
    /// Deletes nothing yet, so that a warehouse that differs anywhere stops the purge whole.
    Check,
    Purge,
}

struct Sweep<'a> {
    site: &'a Site<'a>,
    mode: Mode,
    family: Family,
    witnesses: Vec<Witness<'a>>,
    /// SQL for which parents are old enough, and for which of them are due.
    old: String,
    due: String,
    spared: HashSet<i64>,
    /// The quickest answer that the source has given.
    round_trip: Duration,
}

impl<'a> Sweep<'a> {
    fn new(site: &'a Site<'a>, mode: Mode) -> Result<Self> {
        let (entry, source) = (site.entry, &*site.source);
        let family = Family::read(entry, source)?.cleared()?;
        let absence = site.folder.absences(&site.files()?)?.into_iter().next();
        absence.or_else(|| site.folder.obstacle()).map_or(Ok(()), Err)?;
        let witnesses = witness::summon(
            entry,
            source,
            &family,
            if mode == Mode::Rehearsal { Access::Read } else { Access::Write },
        )?;
        let (old, due) = conditions(entry, source, &family)?;
        let spared = if site.is_installed()? { site.ledger().spared()? } else { HashSet::new() };
        Ok(Self { site, mode, family, witnesses, old, due, spared, round_trip: Duration::from_secs(1) })
    }

    fn pass(&mut self, expected: u64) -> Result<Tally> {
        let (entry, mode) = (self.site.entry, self.mode);
        thread::scope(|scope| {
            let scout = Scout::spawn(scope, move |errands| {
                let site = Site::open(entry).ok();
                let sweep = site.as_ref().and_then(|site| Sweep::new(site, mode).ok());
                errands.run(|keys| {
                    sweep.as_ref().and_then(|it| Some((it.family.version.clone(), it.compare(keys).ok()?)))
                });
            });
            self.lead(scout, expected)
        })
    }

    fn lead(&mut self, mut scout: Scout<(String, Compared)>, expected: u64) -> Result<Tally> {
        let going = self.family.members.iter().map(|member| (member.table.name.clone(), 0)).collect();
        let mut tally = Tally { going, staying: self.undue()? };
        let verb = if self.mode == Mode::Purge { "purging" } else { "checking" };
        let progress = Progress::new(format!("{}: {verb} {}", self.site.entry.name, self.family.root().name), expected);
        let (mut after, mut size) = (None, FIRST_PARENTS);
        loop {
            stop::check().and_then(|()| self.heed_pause())?;
            let (scouted_keys, scouted) = scout.recall().unzip();
            let keys = scouted_keys.map_or_else(|| self.next_keys(after.as_ref(), size), Ok);
            let outcome = keys.and_then(|keys| {
                let Some(last) = keys.last().filter(|last| after.as_ref() != Some(last)) else { return Ok(None) };
                let compared = scouted.flatten().filter(|(version, (haul, _))| self.is_current(version, haul));
                // It reads while we delete, or else each of us takes every other batch.
                if self.may_read_ahead(size) && (self.mode == Mode::Purge || compared.is_none()) {
                    scout.send(self.next_keys(Some(last), size)?);
                }
                size = keys.len();
                let growth = match self.batch(&keys, compared.map(|(_, compared)| compared), &mut tally) {
                    // The application has one of these rows in hand. Halving finds which.
                    Err(Failure::Load(error)) if error.kind == Kind::Busy && size > 1 => return Ok(Some(0.5)),
                    Err(Failure::Load(error)) if error.kind == Kind::Busy => {
                        *tally.staying.entry("in use by the application".into()).or_default() += 1;
                        2.0
                    }
                    growth => growth?,
                };
                after = Some(last.clone());
                scout.keep();
                progress.add(size);
                Ok(Some(growth))
            });
            match outcome {
                Ok(None) => return Ok(tally),
                Ok(Some(growth)) => size = ((size as f64 * growth) as usize).clamp(1, MOST_PARENTS),
                Err(Failure::Table(table, error)) => self.widen(&table, error)?,
                Err(failure) => return Err(failure.into()),
            }
            if self.site.source.catalog_version()? != self.family.version {
                scout.recall();
                *self = Self::new(self.site, self.mode)?;
            }
        }
    }

    fn heed_pause(&mut self) -> Result<()> {
        let (start, name) = (Instant::now(), self.site.entry.name);
        if self.mode != Mode::Rehearsal && self.site.ledger().get(Hold::Paused)? > 0 {
            return Err(Error::refused("it is paused").help(format!("run `oncommit resume {name}`")));
        }
        self.round_trip = self.round_trip.min(start.elapsed());
        Ok(())
    }

    /// A small purge is not worth another connection, and on SQLite a reader may hold up our commit.
    fn may_read_ahead(&self, size: usize) -> bool {
        size >= SCOUTED_PARENTS && !self.site.source.writer().writes_alone()
    }

    /// Whether the scout read these rows as we would, with no migration or widened column between us.
    fn is_current(&self, version: &str, haul: &Haul) -> bool {
        let schemas = self.family.members.iter().map(|member| schema_of(&member.table.columns));
        version == self.family.version && schemas.eq(haul.parts.iter().map(|part| part.rows.schema()))
    }

    fn undue(&self) -> Result<IndexMap<String, u64>> {
        let count = |condition: &str| format!("count(CASE WHEN {condition} THEN 1 END)");
        let (old, due, from) = (count(&self.old), count(&self.due), &self.family.root().from);
        let select = format!("(SELECT count(*) - {old} AS young, {old} - {due} AS unfit FROM {from}) r");
        let (columns, mut counts) = (["young", "unfit"].map(|name| Column::new(name, ColumnType::Int64)), Vec::new());
        self.site.source.read(&Table::query(columns.into(), select), &mut |rows| {
            counts = keys_of(rows.columns()).concat();
            Ok(())
        })?;
        let reasons =
            [format!("not older than {}", self.site.entry.purge.older_than.1), "not matched by `where`".into()];
        let counted =
            |(reason, count)| if let Part::Int(count @ 1..) = count { Some((reason, count as u64)) } else { None };
        Ok(reasons.into_iter().zip(counts).filter_map(counted).collect())
    }

    fn next_keys(&self, after: Option<&Key>, size: usize) -> Attempt<Vec<Key>> {
        let (root, mut keys) = (self.family.root(), Vec::new());
        let keyset = Keyset { writer: self.site.source.writer(), table: root, prefix: "" };
        let (key, after) = (keyset.names(), after.map_or(String::new(), |key| format!(" AND {}", keyset.after(key))));
        let page = format!("(SELECT {key} FROM {} WHERE {}{after} ORDER BY {key} LIMIT {size}) r", root.from, self.due);
        let read = self.site.source.read(&Table::query(root.key_columns().cloned().collect(), page), &mut |rows| {
            keys.extend(keys_of(rows.columns()));
            Ok(())
        });
        read.map(|()| keys).map_err(crate::session::blame(root))
    }

    fn widen(&mut self, table: &TableName, error: Error) -> Result<()> {
        let (Kind::Misfit { column, wider }, Some(member)) = (&error.kind, self.family.member(table)) else {
            return Err(error.about(table));
        };
        let narrow =
            self.family.members[member].table.columns.iter_mut().find(|it| it.name == *column && it.ty != *wider);
        narrow.map(|narrow| narrow.ty = wider.clone()).ok_or_else(|| error.about(table))
    }

    fn compare(&self, keys: &[Key]) -> Attempt<Compared> {
        let source = &*self.site.source;
        let hauler = Hauler { source, family: &self.family, due: &self.due, keys, locks: false };
        source.begin()?;
        let compared = hauler.haul().and_then(|haul| {
            let mut doubts = HashMap::new();
            for witness in &self.witnesses {
                let (load, to) = (witness.entry.name, &witness.entry.load.to);
                doubts.extend(witness.doubts(&hauler, &haul).map_err(|error| error.about(load))?.into_iter().map(
                    |(owner, table)| {
                        let error = Error::refused(format!("{table} is not equal in {to}"));
                        (owner, error.help(format!("`oncommit verify {load} --repair` mends it; then purge again")))
                    },
                ));
            }
            Ok((haul, doubts))
        });
        source.end()?;
        compared
    }

    /// Says by how much the next batch should grow.
    fn batch(&mut self, keys: &[Key], compared: Option<Compared>, tally: &mut Tally) -> Attempt<f64> {
        let (mut haul, mut doubts) = compared.map_or_else(|| self.compare(keys), Ok)?;
        if !doubts.is_empty() && self.mode != Mode::Rehearsal {
            // A row that has not changed, and that catching up does not mend, is wrong in the warehouse.
            let before = haul.signatures();
            witness::catch_up(self.witnesses.iter().map(|it| it.entry))?;
            self.witnesses = witness::summon(self.site.entry, &*self.site.source, &self.family, Access::Write)?;
            let doubted = std::mem::take(&mut doubts);
            (haul, doubts) = self.compare(keys)?;
            let now = haul.signatures();
            if let Some((_, error)) =
                doubts.iter().find(|(owner, _)| doubted.contains_key(owner) && before.get(owner) == now.get(owner))
            {
                return Err(error.clone().about("cannot purge").into());
            }
        }
        let reason = |error: Error| {
            if self.mode == Mode::Rehearsal { error.message + " yet" } else { "changed meanwhile".into() }
        };
        haul.held.extend(doubts.into_iter().map(|(owner, error)| (owner, reason(error))));
        if !self.spared.is_empty() {
            let roots = haul.parts[0].keys(self.family.root())?.into_iter().zip(haul.parts[0].owners.clone());
            let spared = roots.filter(|(key, _)| self.spared.contains(&Ledger::hash(key)));
            haul.held.extend(spared.map(|(_, owner)| (owner, "restored, and still spared".into())));
        }
        let (going, mut growth) =
            (haul.without_held()?, (BYTES_PER_BATCH as f64 / haul.bytes().max(1) as f64).min(4.0));
        if self.mode == Mode::Purge && !going.parts[0].owners.is_empty() {
            Point::Compared.reached();
            let locked = Remover { site: self.site, family: &self.family, due: &self.due }.remove(&going)?;
            let is_alone = self.site.source.writer().writes_alone();
            let rows = going.parts.iter().map(|part| part.owners.len() as u64).sum();
            meter::add(self.site.entry.name, &self.site.entry.purge.database, rows);
            // Some of that time is spent however few the rows, so a slow disk must not shrink batches for ever.
            let least = if keys.len() < FIRST_PARENTS { 2.0 } else { 0.5 };
            let allowed = LOCK_TIMES[usize::from(is_alone)] + self.round_trip * ROUND_TRIPS;
            growth = growth.min(allowed.div_duration_f64(locked).clamp(least, 2.0));
            stop::sleep(if is_alone { locked } else { Duration::ZERO })?;
        }
        tally.going.values_mut().zip(&going.parts).for_each(|(count, part)| *count += part.owners.len() as u64);
        for reason in haul.parts[0].owners.iter().filter_map(|owner| haul.held.get(owner)) {
            *tally.staying.entry(reason.clone()).or_default() += 1;
        }
        Ok(growth)
    }
}

/// SQL for which parents are old enough, and for which of those also meet the purge's `where`.
pub fn conditions(entry: PurgeEntry, source: &dyn Source, family: &Family) -> Result<(String, String)> {
    let (purge, root) = (entry.purge, family.root());
    let (column, cutoff) = (ident(&purge.column), purge.older_than.ago()?);
    let is_number =
        root.columns.iter().any(|it| it.name == purge.column && it.natural.is_integer() && !it.native.is_empty());
    let old =
        if is_number { sql::is_second_before(&column, cutoff) } else { source.writer().is_before(&column, cutoff) };
    let Some(filter) = &purge.filter else { return Ok((old.clone(), old)) };
    if filter.trim().is_empty() {
        return Err(Error::config(format!("{} where is empty", entry.heading()))
            .help("write a condition, or remove the key to purge every row that is old enough"));
    }
    let trial = format!("(SELECT count(*) AS n FROM {} WHERE ({filter}\n) AND 1 = 0) r", root.from);
    match source.read(&Table::query(vec![Column::new("n", ColumnType::Int64)], trial), &mut |_| Ok(())) {
        Err(error) if error.kind == Kind::Refused => {
            Err(Error::config(format!("{} where: {}", entry.heading(), error.message))
                .help(format!("write the source's SQL, over the columns of {}", root.name)))
        }
        tried => {
            tried.map(|()| (old.clone(), format!("{old} AND {}", source.writer().likely(&format!("({filter}\n)")))))
        }
    }
}
