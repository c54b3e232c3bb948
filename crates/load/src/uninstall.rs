//! Removes what entries installed in a source.

use std::collections::BTreeSet;

use oncommit_core::*;

use crate::Entry;
use crate::archive::folder::Folder;
use crate::archive::ledger::{self, Ledger};
use crate::lock::{self, Lock};
use crate::session::Session;
use oncommit_core::install::remove;

/// The names of the entries that have anything installed.
pub fn installed_entries(source: &dyn Source) -> Result<BTreeSet<String>> {
    Ok(install::entries(&source.installed()?))
}

/// Gives the number of objects removed. A `run` that follows the load lets go of it first, or it
/// would install everything again.
pub fn uninstall(entry: Entry, force: bool) -> Result<usize> {
    let source = entry.setup.databases.source(&entry.load.from)?;
    let has_objects = installed_entries(&*source)?.contains(entry.name);
    let warehouse = match entry.setup.databases.warehouse(&entry.load.to, Access::Read) {
        Ok(warehouse) if has_objects => warehouse,
        Err(error) if has_objects && !force => return Err(unknowable(error)),
        _ => return remove(&*source, entry.name),
    };
    let mut session = Session::on(entry, source, warehouse)?;
    let warehouse = session.warehouse.clone();
    if !force {
        let waiting = session.observe(|session, _| session.feed.backlog()).map_err(unknowable)?;
        refuse_backlog(waiting, "`oncommit run --once` loads them, and --force goes ahead without")?;
    }
    let take = |name: fn(&str) -> String| Lock::take(&*warehouse, &name(entry.name));
    let _dismissal = take(lock::dismissal)?;
    crate::roll::await_empty(&session)?;
    let _locks = [take(lock::watch)?, take(lock::turn)?];
    remove(&*session.source, entry.name)
}

/// As `uninstall`, for an entry that the config does not have, and that another config may.
pub fn uninstall_unknown(source: &dyn Source, entry: &str, force: bool) -> Result<usize> {
    if ledger::purges(&source.installed()?).iter().any(|purge| purge == entry) {
        let error = Error::refused("it is a purge, whose ledger lets a lost warehouse get its purged rows back");
        return if force {
            remove_purge(source, entry, None)
        } else {
            Err(error.help("put it back in the config, or add --force"))
        };
    }
    if !force {
        let is_logged = source.installed()?.iter().any(|object| object.name == object_name(entry, "slot"));
        let mut feed = source.feed(entry, if is_logged { Capture::Log } else { Capture::Triggers })?;
        let waiting = feed.resume(None).and_then(|_| feed.backlog())?;
        refuse_backlog(waiting, "add --force if no other config loads them")?;
    }
    remove(source, entry)
}

/// Only the ledger can tell which pending files to keep, so those are settled first.
pub fn remove_purge(source: &dyn Source, purge: &str, folder: Option<Folder>) -> Result<usize> {
    let ledger = Ledger { source, purge };
    let layouts = if ledger.creation()?.is_empty() { ledger.layouts()? } else { Vec::new() };
    let listed = layouts.into_iter().next().map(|(layout, _)| folder.map_or_else(|| Folder::open(layout.folder), Ok));
    let _lock = ledger.lock()?;
    listed.map(|folder| crate::purge::settle(&ledger, &folder?)).transpose()?;
    remove(source, purge)
}

fn unknowable(error: Error) -> Error {
    error.about("cannot tell whether all changes are loaded").help("add --force to go ahead without knowing")
}

fn refuse_backlog(backlog: Backlog, help: &str) -> Result<()> {
    let changes = match backlog {
        Backlog { changes: Some(changes @ 1..), .. } => count(changes, "change"),
        Backlog { changes: None, lag_seconds: Some(_), .. } => "changes".into(),
        _ => return Ok(()),
    };
    Err(Error::refused(format!("its capture holds {changes} that the warehouse may lack")).help(help))
}
