//! Compares every value of a source and its warehouse, while both are being written.
//!
//! The long reads use no snapshot. They sum row hashes into buckets by key, and the keys in a
//! bucket that does not balance are only suspects. A suspect is judged in a pair of snapshots, the
//! warehouse's and then the source's: it differs if the two disagree and no change to it is waiting.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use oncommit_core::lanes::locked;
use oncommit_core::progress::Progress;
use oncommit_core::sql::list;
use oncommit_core::*;

use crate::Entry;
use crate::archive::audit;
use crate::digest::{self, Side, key_hashes, row_hashes};
use crate::life::{Life, Need};
use crate::lock::{self, Lock};
use crate::mapping::Mapping;
use crate::replay::News;
use crate::session::{Look, Session};

const BUCKETS: u64 = 1 << 16;
/// Bounds the memory for rows in buckets that do not balance.
const MOST_EXAMINED: u64 = 500_000;

/// Rows that share a key's hash.
#[derive(Default)]
struct Tally {
    balance: u64,
    /// How many more of them the source has.
    surplus: i64,
    /// None for a NULL key, which cannot be looked up.
    key: Option<Key>,
    label: String,
}

type Tallies = HashMap<u64, Tally>;

/// The changes that the source has committed and the warehouse has not.
#[derive(Default)]
struct Pending {
    keys: HashMap<TableName, HashSet<u64>>,
    whole: HashSet<TableName>,
}

/// Compares the `chosen` tables, or all of them.
pub fn verify(entry: Entry, chosen: Option<&[TableName]>) -> Result<Vec<Verified>> {
    let mut session = Session::open(entry, Access::Read)?;
    let (look, pending) = paired(&mut session, |_, look, pending| Ok((look, pending)))?;
    if let Some(mistake) = look.survey.mistakes.first() {
        return Err(mistake.clone());
    }
    let expected = 2 * look.survey.tables.iter().map(|table| table.rows).sum::<u64>();
    let progress = Progress::new(format!("{}: comparing", entry.name), expected);
    let mut verified = Vec::new();
    let is_chosen = |mapping: &Mapping| chosen.is_none_or(|chosen| chosen.contains(&mapping.table.name));
    for (mapping, need) in look.survey.mappings.iter().zip(&look.needs).filter(|(it, _)| is_chosen(it)) {
        let rows = AtomicU64::new(0);
        let count = |side, batch: &RecordBatch| {
            progress.add(batch.num_rows());
            rows.fetch_add(if side == Side::Source { batch.num_rows() as u64 } else { 0 }, Ordering::Relaxed);
        };
        let verdict = match standing(&mut session, mapping, need)? {
            Some(verdict) => verdict,
            None => match compare(&mut session, mapping, &pending, &count)
                .and_then(|live| with_purged(&mut session, mapping, live))
            {
                Err(error) if matches!(error.kind, Kind::Misfit { .. } | Kind::Busy) => Verdict::Waiting(error.message),
                Err(error) if matches!(error.kind, Kind::Refused | Kind::Cramped) => Verdict::Failed(error.one_line()),
                verdict => verdict?,
            },
        };
        verified.push(Verified { table: mapping.table.name.clone(), rows: rows.into_inner(), verdict });
    }
    Ok(verified)
}

/// Whether a `run` will soon do what is due.
fn is_watched(session: &Session) -> Result<bool> {
    Ok(session.warehouse.is_locked(&lock::watch(session.entry.name))? && !session.head.paused)
}

/// The verdict on a table that is not following its source.
fn standing(session: &mut Session, mapping: &Mapping, need: &Need) -> Result<Option<Verdict>> {
    Ok(match (need, mapping.record.as_ref().map(|record| &record.life)) {
        (Need::Follow, _) => None,
        (Need::Stop(error), _) => Some(Verdict::Failed(error.one_line())),
        (_, Some(Life::Stopped(why))) => Some(Verdict::Failed(why.clone())),
        (Need::Copy(why), _) if is_watched(session)? => Some(Verdict::Waiting(format!("it is being copied: {why}"))),
        (Need::Copy(why), _) => Some(Verdict::Failed(format!("it needs a copy: {why}"))),
    })
}

fn compare(
    session: &mut Session,
    mapping: &Mapping,
    pending: &Pending,
    count: &(dyn Fn(Side, &RecordBatch) + Sync),
) -> Result<Verdict> {
    let (name, none) = (&mapping.table.name, HashSet::new());
    let skipped = pending.keys.get(name).unwrap_or(&none);
    let (source, warehouse) = (session.source.clone(), session.warehouse.clone());
    let fuzzy = |sink: &(dyn Fn(Side, &RecordBatch) + Sync)| digest::scan_both(&*source, &*warehouse, mapping, sink);
    let (suspects, complete) = find(mapping, skipped, &fuzzy, count)?;
    if suspects.is_empty() && complete {
        return Ok(Verdict::Equal);
    }
    let verdict = paired(session, |session, look, pending| {
        let same =
            look.survey.mappings.iter().position(|now| now.table.name == *name && now.version() == mapping.version());
        if pending.whole.contains(name) || same.is_none_or(|table| look.needs[table] != Need::Follow) {
            return Ok(Verdict::Waiting("it has changes that the next batch copies whole".into()));
        }
        let skipped = pending.keys.get(name).unwrap_or(&none);
        let exact = |sink: &(dyn Fn(Side, &RecordBatch) + Sync)| digest::scan(&*source, &*warehouse, mapping, sink);
        let are_named = mapping.has_plain_key() && suspects.values().all(|suspect| suspect.key.is_some());
        let (mut guilty, complete) = match are_named && complete {
            true => (judge(session, mapping, &suspects)?, true),
            false => find(mapping, skipped, &exact, &|_, _| ())?,
        };
        guilty.retain(|hash, _| !skipped.contains(hash));
        let mut guilty: Vec<_> = guilty.into_values().collect();
        guilty.sort_unstable_by(|a, b| (&a.key, &a.label).cmp(&(&b.key, &b.label)));
        let difference = |tally: Tally| match tally.surplus {
            0 => (Difference::Changed, tally.label),
            1.. => (Difference::Missing, tally.label),
            _ => (Difference::Extra, tally.label),
        };
        let rows: Vec<_> = guilty.into_iter().map(difference).collect();
        Ok(if rows.is_empty() { Verdict::Equal } else { Verdict::Differs { rows, complete } })
    })?;
    if verdict != Verdict::Equal && mapping.table.watch != Watch::All && is_watched(session)? {
        return Ok(Verdict::Waiting("it is loaded by comparison, and has changed since the last".into()));
    }
    Ok(verdict)
}

/// Adds the batches whose rows in the warehouse are not those of their file.
fn with_purged(session: &mut Session, mapping: &Mapping, live: Verdict) -> Result<Verdict> {
    if mapping.archived.is_empty() || matches!(live, Verdict::Waiting(_)) {
        return Ok(live);
    }
    let files = paired(session, |session, look, _| {
        let Some(table) = look.survey.mappings.iter().position(|now| now.table.name == mapping.table.name) else {
            return Ok(Vec::new());
        };
        let files = News::read(session, &look, true)?.files.remove(&table).unwrap_or_default();
        // The files are read without holding the source's snapshot.
        session.source.end()?;
        audit::unequal_batches(&*session.warehouse, &look.survey.mappings[table], &files)
    })?;
    let files = files.into_iter().map(|path| (Difference::Changed, format!("the purged rows of {}", path.display())));
    Ok(match live {
        Verdict::Differs { rows, complete } => {
            Verdict::Differs { rows: rows.into_iter().chain(files).collect(), complete }
        }
        _ if files.len() > 0 => Verdict::Differs { rows: files.collect(), complete: true },
        equal => equal,
    })
}

type Scan<'a> = dyn Fn(&(dyn Fn(Side, &RecordBatch) + Sync)) -> Result<()> + 'a;

/// The keys whose rows differ between two scans, and whether those are all of them.
fn find(
    mapping: &Mapping,
    skipped: &HashSet<u64>,
    scan: &Scan,
    count: &(dyn Fn(Side, &RecordBatch) + Sync),
) -> Result<(Tallies, bool)> {
    let (buckets, seen) = ((0..BUCKETS).map(|_| AtomicU64::new(0)).collect::<Vec<_>>(), AtomicU64::new(0));
    scan(&|side, rows| {
        count(side, rows);
        seen.fetch_add(rows.num_rows() as u64, Ordering::Relaxed);
        for (key, row) in key_hashes(mapping, rows).into_iter().zip(row_hashes(mapping, rows)) {
            if skipped.is_empty() || !skipped.contains(&key) {
                buckets[(key % BUCKETS) as usize].fetch_add(side.signed(row), Ordering::Relaxed);
            }
        }
    })?;
    let unbalanced: Vec<_> = (0..BUCKETS).filter(|&it| buckets[it as usize].load(Ordering::Relaxed) != 0).collect();
    let room = (2 * MOST_EXAMINED * BUCKETS / seen.into_inner().max(1)).max(1) as usize;
    let examined: HashSet<_> = unbalanced.iter().copied().take(room).collect();
    let tallies = Mutex::new(Tallies::new());
    if !examined.is_empty() {
        let is_wanted = |key: u64| examined.contains(&(key % BUCKETS)) && !skipped.contains(&key);
        scan(&|side, rows| tally(mapping, side, rows, is_wanted, &tallies))?;
    }
    Ok((unsettled(tallies), unbalanced.len() <= room))
}

/// The suspects whose rows differ between the two open snapshots.
fn judge(session: &Session, mapping: &Mapping, suspects: &Tallies) -> Result<Tallies> {
    let (tallies, keys) = (Mutex::default(), suspects.values().filter_map(|it| it.key.clone()).collect::<Vec<_>>());
    session.source.lookup(&mapping.table, &keys, &mut |rows| {
        let present = filter_record_batch(&rows, rows.column(mapping.table.columns.len()).as_boolean())?;
        tally(mapping, Side::Source, &mapping.landed(&present)?, |_| true, &tallies);
        Ok(())
    })?;
    let sink = |side, rows: &RecordBatch| tally(mapping, side, rows, |key| suspects.contains_key(&key), &tallies);
    digest::scan_warehouse(&*session.warehouse, mapping, &sink)?;
    Ok(unsettled(tallies))
}

fn tally(mapping: &Mapping, side: Side, rows: &RecordBatch, wanted: impl Fn(u64) -> bool, tallies: &Mutex<Tallies>) {
    let (all, named): (Vec<_>, _) = ((0..mapping.columns.len()).collect(), mapping.source_named());
    let naming = if mapping.is_keyed() { &mapping.table.key } else { &all };
    let mut tallies = locked(tallies);
    let hashes = key_hashes(mapping, rows).into_iter().zip(row_hashes(mapping, rows)).enumerate();
    for (row, (key, hash)) in hashes.filter(|(_, (key, _))| wanted(*key)) {
        let tally = tallies.entry(key).or_insert_with(|| {
            let parts: Vec<_> = mapping.table.key.iter().map(|&index| rows.column(index).slice(row, 1)).collect();
            let key = parts.iter().all(|part| part.is_valid(0)).then(|| keys_of(&parts).pop()).flatten();
            let label = list(naming, |&index| {
                let value = render::text(rows.column(index), row).unwrap_or_else(|| "NULL".into());
                format!("{}={value:.80}", named[index].name)
            });
            Tally { key, label, ..Tally::default() }
        });
        tally.balance = tally.balance.wrapping_add(side.signed(hash));
        tally.surplus += if side == Side::Source { 1 } else { -1 };
    }
}

fn unsettled(tallies: Mutex<Tallies>) -> Tallies {
    let mut tallies = tallies.into_inner().unwrap_or_else(PoisonError::into_inner);
    tallies.retain(|_, tally| tally.balance != 0);
    tallies
}

/// Runs `read` in a snapshot of each side. The load's turn is held only until both are open and
/// the changes between them are known, unless it has to stand in for the warehouse's snapshot.
fn paired<T>(session: &mut Session, mut read: impl FnMut(&Session, Look, Pending) -> Result<T>) -> Result<T> {
    let warehouse = session.warehouse.clone();
    for tries_left in (0..100).rev() {
        let turn = Lock::take(&*warehouse, &lock::turn(session.entry.name))?;
        warehouse.execute(warehouse.dialect().begin_reading())?;
        let result = session.read_head().and_then(|_| {
            session.snapshot(|session| {
                let look = session.look()?;
                let pending = pending(session, &look)?;
                let _turn = (!warehouse.dialect().has_snapshots()).then_some(turn);
                read(session, look, pending)
            })
        });
        warehouse.execute("ROLLBACK")?;
        match result {
            Err(error) if error.kind == Kind::Busy && tries_left > 0 => stop::sleep(Duration::from_millis(100))?,
            result => return result,
        }
    }
    Err(Error::busy("the source stayed locked"))
}

fn pending(session: &mut Session, look: &Look) -> Result<Pending> {
    let (survey, mut pending) = (&look.survey, Pending::default());
    let mut parents = Vec::new();
    while let Some(changes) = session.feed.next(&survey.tables)? {
        let mut keys = HashMap::<usize, Vec<Key>>::new();
        let mut note = |table: usize, rows: Option<&RecordBatch>| {
            let mapping = &survey.mappings[table];
            match rows.filter(|_| mapping.is_keyed()) {
                Some(rows) => pending
                    .keys
                    .entry(mapping.table.name.clone())
                    .or_default()
                    .extend(digest::source_key_hashes(mapping, rows)),
                None => drop(pending.whole.insert(mapping.table.name.clone())),
            }
        };
        for change in changes {
            match change {
                Change::Key { table, key, .. } => keys.entry(table).or_default().push(key),
                Change::Rows { table, rows } => note(table, Some(&rows)),
                Change::Whole { table } => note(table, None),
                Change::Removal { table, .. } => parents.push(&survey.tables[table].name),
            }
        }
        for (table, keys) in keys.into_iter().filter(|(table, _)| look.needs[*table] == Need::Follow) {
            // Only the source can say how a logged key is spelt in its column's type.
            let found = session.source.lookup(&survey.tables[table], &keys, &mut |rows| {
                note(table, Some(&rows));
                Ok(())
            });
            match found {
                Err(Error { kind: Kind::Misfit { .. }, .. }) => note(table, None),
                found => found?,
            }
        }
    }
    parents.dedup();
    while let Some(parent) = parents.pop() {
        let children = survey.tables.iter().filter(|table| table.cascades.iter().any(|it| it.parent == *parent));
        parents.extend(children.map(|child| &child.name).filter(|&child| pending.whole.insert(child.clone())));
    }
    Ok(pending)
}
