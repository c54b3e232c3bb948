//! A purge's part in the commands that every entry has.

use std::time::Duration;

use oncommit_core::*;

use super::family::Family;
use super::site::{Site, settle};
use super::{PurgeEntry, Tally, enrol, sweep};
use crate::archive::File;
use crate::archive::ledger::Hold;
use crate::installed_entries;
use crate::replay::News;
use crate::session::Session;

const BETWEEN_TRIES: Duration = Duration::from_secs(60);

/// Creates its ledger, and enters the files that an earlier one listed. Loads rebuild from that.
pub fn install(entry: PurgeEntry) -> Result<()> {
    let site = Site::open(entry)?;
    site.install()?;
    let is_unlisted = site.ledger().version()? == 0 && site.folder.list()?.iter().any(|found| found.pending.is_none());
    if is_unlisted { site.enter().map(drop) } else { Ok(()) }
}

/// Purges on its schedule, if it has one. A single pass purges if a time has gone by since the last.
pub fn run(entry: PurgeEntry, until: Until) -> Result<()> {
    let Some(schedule) = &entry.purge.schedule else { return Ok(()) };
    let tell = |tally: Tally| {
        let rows = sql::list(&tally.going, |(table, rows)| format!("{} of {table}", count(*rows, "row")));
        tracing::info!("{}: purged {rows}", entry.name);
    };
    let is_due = |site: &Site| {
        let finished = jiff::Timestamp::from_microsecond(site.ledger().get(Hold::Finished)?).unwrap_or_default();
        let next = schedule.after(&jiff::ZonedDateTime::new(finished, jiff::tz::TimeZone::system()))?;
        Ok::<_, Error>(site.ledger().get(Hold::Paused)? == 0 && next.timestamp() <= jiff::Timestamp::now())
    };
    let purge = || {
        let site = Site::open(entry)?;
        // Of several processes, the first purges. The others wait, in case it does not finish.
        let _lock = site.install().and_then(|()| site.ledger().lock())?;
        if is_due(&site)? { sweep::execute_at(&site).map(tell) } else { Ok(()) }
    };
    if until == Until::CaughtUp {
        return purge();
    }
    while schedule.wait(entry.name).is_ok() {
        for _ in 0..10 {
            match purge() {
                Err(error) if error.kind != Kind::Interrupted => {
                    tracing::warn!("{}: will try again: {}", entry.name, error.one_line())
                }
                _ => break,
            }
            if stop::sleep(BETWEEN_TRIES).is_err() {
                break;
            }
        }
    }
    Ok(())
}

/// What stops the purge, apart from its loads.
fn problems(site: &Site, family: &Family) -> Result<Vec<Error>> {
    let mut problems = family.problems.clone();
    problems.extend(sweep::conditions(site.entry, &*site.source, family).err());
    problems.extend(site.folder.absences(&site.files()?)?);
    Ok(problems)
}

pub fn check(entry: PurgeEntry) -> Vec<Finding> {
    let find = || {
        let site = Site::open(entry)?;
        let family = Family::read(entry, &*site.source)?;
        let problems = problems(&site, &family)?.into_iter().chain(site.folder.obstacle());
        Ok(problems.map(Finding::problem).chain(family.notes.into_iter().map(Finding::note)).collect())
    };
    find().unwrap_or_else(|error| vec![Finding::problem(error)])
}

pub fn plan(entry: PurgeEntry) -> Result<Plan> {
    let site = Site::open(entry)?;
    let creation = Some(site.ledger().creation()?).filter(|statements| !statements.is_empty());
    Ok(Plan {
        source: creation.iter().map(|it| ("its ledger".into(), site.source.script(it))).collect(),
        ..Plan::default()
    })
}

pub fn status(entry: PurgeEntry) -> Status {
    let read = || {
        let site = Site::open(entry)?;
        let (family, name) = (Family::read(entry, &*site.source)?, entry.name);
        let is_installed = site.is_installed()?;
        let loaded_at = Some(if is_installed { site.ledger().version()? } else { 0 }).filter(|version| *version > 0);
        let (state, reason) = match (problems(&site, &family)?.first(), &entry.purge.schedule) {
            _ if is_installed && site.ledger().get(Hold::Paused)? > 0 => {
                (State::Paused, format!("`oncommit resume {name}` lets it go on"))
            }
            (Some(problem), _) => return Err(problem.clone()),
            (_, Some(schedule)) => {
                (State::Idle, format!("`run` next purges at {}", schedule.next()?.strftime("%F %T %Z")))
            }
            (_, None) => (State::Idle, format!("`oncommit purge {name} --execute` purges")),
        };
        let (tables, holders) = (Some(family.members.len()), Vec::from_iter(site.source.writer().locker(name)?));
        Ok(Status { state, tables, loaded_at, reason: Some(reason), holders, ..Status::default() })
    };
    read().unwrap_or_else(|error: Error| Status::stuck(&error))
}

/// One table's part of a batch.
pub struct Batch {
    pub at: i64,
    pub table: TableName,
    pub rows: u64,
    pub file: std::path::PathBuf,
}

/// The newest first.
pub fn batches(entry: PurgeEntry) -> Result<Vec<Batch>> {
    let site = Site::open(entry)?;
    let batch = |file: &File| Batch {
        at: file.batch,
        table: file.layout.table.clone(),
        rows: file.rows,
        file: site.folder.path(file),
    };
    Ok(site.files()?.iter().rev().map(batch).collect())
}

pub fn set_paused(entry: PurgeEntry, paused: bool) -> Result<()> {
    let site = Site::open(entry)?;
    site.install().and_then(|()| site.ledger().set(Hold::Paused, paused.into()))
}

/// Reads every file against its checksum.
pub fn verify(entry: PurgeEntry) -> Result<Vec<Verified>> {
    let (site, mut tables) = (Site::open(entry)?, indexmap::IndexMap::new());
    let mut verified = Vec::new();
    for file in site.files()? {
        stop::check()?;
        let table = file.layout.table.clone();
        match site.folder.read(&file) {
            Ok(_) => *tables.entry(table).or_default() += file.rows,
            Err(error) if error.kind == Kind::Busy => {
                verified.push(Verified { table, rows: file.rows, verdict: Verdict::Waiting(error.message) })
            }
            Err(error) => {
                verified.push(Verified { table, rows: file.rows, verdict: Verdict::Failed(error.one_line()) })
            }
        }
    }
    Ok(tables
        .into_iter()
        .map(|(table, rows)| Verified { table, rows, verdict: Verdict::Equal })
        .chain(verified)
        .collect())
}

/// A copy of the source leaves the archive alone, since that may be the original's.
pub fn adopt(entry: PurgeEntry, adoption: Adoption) -> Result<()> {
    let site = Site::open(entry)?;
    if adoption == Adoption::Copy || site.folder.list()?.is_empty() {
        return Ok(());
    }
    let _lock = site.ledger().lock()?;
    let unknown = site.install().and_then(|()| settle(&site.ledger(), &site.folder))?;
    unknown.iter().filter(|found| found.pending.is_some()).try_for_each(|found| site.folder.remove(found))?;
    let named = Vec::from_iter(site.folder.list()?.into_iter().filter(|found| found.pending.is_none()));
    enrol::enrol(&site, &named, Some(adoption))
}

/// Gives the number of objects removed. Without the ledger, a load would take a purge for deletes.
pub fn uninstall(entry: PurgeEntry, force: bool) -> Result<usize> {
    let site = Site::open(entry)?;
    let installed = installed_entries(&*site.source)?;
    let has_files = !site.files()?.is_empty();
    for load in entry
        .loads()
        .filter(|it| has_files && !force && (installed.contains(it.name) || it.load.capture == Capture::Poll))
    {
        let is_behind = |session: &mut Session, look| {
            Ok(News::read(session, &look, false)?.files.values().flatten().any(|due| due.is_new))
        };
        if Session::open(load, Access::Read)
            .and_then(|mut session| session.observe(is_behind))
            .map_err(|it| it.about(load.name))?
        {
            let error = Error::refused(format!("{} has not heard of its last batches", load.name));
            return Err(error.help("`oncommit run --once` loads them, and --force goes ahead without"));
        }
    }
    crate::uninstall::remove_purge(&*site.source, entry.name, Some(site.folder.clone()))
}
