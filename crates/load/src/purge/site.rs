//! A purge's source and folder, and how a change to both is made to happen together.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use oncommit_core::crash::Point;
use oncommit_core::*;

use super::{PurgeEntry, enrol};
use crate::archive::folder::{Folder, Found};
use crate::archive::ledger::{Hold, Ledger, Lock};
use crate::archive::{File, folder_name};

pub struct Site<'a> {
    pub entry: PurgeEntry<'a>,
    pub source: Box<dyn Source>,
    pub folder: Folder,
}

/// Names or removes the files that a crash left pending, and gives those, pending or named, that the ledger lacks.
/// The ledger must be locked.
pub fn settle(ledger: &Ledger, folder: &Folder) -> Result<Vec<Found>> {
    // Listed first: should we stall and lose the lock, our successor's files are then not among them.
    let (listed, mut unknown) = (folder.list()?, Vec::new());
    ledger.change(|| {
        let (files, drafts) = (ledger.files(0)?, ledger.drafts()?);
        let files: HashMap<_, _> = files.iter().map(|it| ((it.batch, folder_name(&it.layout.table)), it)).collect();
        for found in &listed {
            match (files.get(&(found.batch, found.table.clone())), found.pending) {
                (Some(file), Some(version)) if file.version == version => folder.keep(file)?,
                (_, Some(version)) if drafts.contains(&version) => folder.remove(found)?,
                (Some(_), None) => {}
                (_, Some(_)) | (None, None) => unknown.push(found.clone()),
            }
        }
        Ok(())
    })?;
    Ok(unknown)
}

impl<'a> Site<'a> {
    pub fn open(entry: PurgeEntry<'a>) -> Result<Self> {
        Ok(Self {
            entry,
            source: entry.setup.databases.source(&entry.purge.database)?,
            folder: entry.purge.folder(entry.name)?,
        })
    }

    pub fn ledger(&self) -> Ledger<'_> {
        Ledger { source: &*self.source, purge: self.entry.name }
    }

    pub fn is_installed(&self) -> Result<bool> {
        Ok(self.ledger().creation()?.is_empty())
    }

    /// The files that the ledger lists, if there is one.
    pub fn files(&self) -> Result<Vec<File>> {
        if self.is_installed()? { self.ledger().files(0) } else { Ok(Vec::new()) }
    }

    pub fn install(&self) -> Result<()> {
        let creation = self.ledger().creation()?;
        if creation.is_empty() {
            return Ok(());
        }
        // Another process may have been quicker.
        self.source.alter(&creation).or_else(|error| if self.is_installed()? { Ok(()) } else { Err(error) })?;
        self.ledger().set(Hold::Finished, now())
    }

    /// Makes ledger and folder agree, and keeps other processes out until the lock is dropped.
    pub fn enter(&self) -> Result<Lock<'_>> {
        let lock = self.ledger().lock()?;
        self.settle().map(|()| lock)
    }

    /// As `enter`, for one who has the lock.
    pub fn settle(&self) -> Result<()> {
        self.install()?;
        let mut unknown = settle(&self.ledger(), &self.folder)?;
        unknown.retain(|found| found.pending.is_none());
        if unknown.is_empty() { Ok(()) } else { enrol::enrol(self, &unknown, None) }
    }

    /// Commits `work` together with these pending files, in the place of the `old`.
    pub fn commit(&self, old: &[&File], new: &[File], mut work: impl FnMut() -> Result<()>) -> Result<()> {
        Point::Archived.reached();
        let ledger = self.ledger();
        let committed = ledger.change(|| {
            if !new.iter().try_fold(true, |all, file| Ok::<_, Error>(all && self.folder.is_pending(file)?))? {
                return Err(Error::busy("its files were removed before it could commit"));
            }
            work()?;
            old.iter().try_for_each(|file| ledger.strike(file))?;
            ledger.enter(new).inspect(|()| Point::Removed.reached())
        });
        if committed.is_err() {
            // Only the ledger knows whether a commit that was cut off took effect.
            settle(&ledger, &self.folder).ok();
            return committed;
        }
        Point::Recorded.reached();
        new.iter().try_for_each(|file| self.folder.keep(file))
    }

    /// Gives files other rows, together with `work`.
    pub fn rewrite(&self, files: &[(&File, RecordBatch)], work: impl FnMut() -> Result<()>) -> Result<()> {
        let version = self.ledger().draft()?;
        let new = files.iter().map(|(old, rows)| self.folder.write(old.layout.clone(), old.batch, version, rows));
        self.commit(&files.iter().map(|(old, _)| *old).collect::<Vec<_>>(), &new.collect::<Result<Vec<_>>>()?, work)
    }
}
