//! A purge's files, as `TABLE/BATCH.parquet`.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use arrow::array::RecordBatch;
use oncommit_core::*;
use xxhash_rust::xxh3::xxh3_64;

use super::parquet::{Reader, Writer};
use super::{File, Layout, folder_name};
use crate::Store;

const LAYOUT: &str = "oncommit.layout";
const VERSION: &str = "oncommit.version";

#[derive(Clone)]
pub struct Folder {
    pub root: PathBuf,
    store: Rc<dyn Store>,
}

/// A file that is there, whatever the ledger says.
#[derive(Clone)]
pub struct Found {
    pub path: PathBuf,
    pub table: String,
    pub batch: i64,
    /// The version that a pending file waits for.
    pub pending: Option<i64>,
}

fn unreadable(path: &Path, fact: impl std::fmt::Display) -> Error {
    Error::refused(format!("the archive file {} {fact}", path.display()))
        .help("put it back from a backup, or mend `archive` if the folder has moved")
}

impl Folder {
    pub fn open(root: PathBuf) -> Result<Self> {
        Ok(Self { store: <dyn Store>::at(&root)?.into(), root })
    }

    fn failure(&self, verb: &str, path: &Path, error: io::Error) -> Error {
        Error::refused(format!("cannot {verb} the archive at {}: {error}", path.display()))
            .help(format!("{}, or name another `archive`", self.store.remedy()))
    }

    pub fn path(&self, file: &File) -> PathBuf {
        self.root.join(folder_name(&file.layout.table)).join(format!("{}.parquet", file.batch))
    }

    /// Readers of Parquet pass over such a name.
    fn pending(&self, file: &File) -> PathBuf {
        self.path(file).with_file_name(format!(".{}.{}.pending", file.batch, file.version))
    }

    /// Why files could not be written here.
    pub fn obstacle(&self) -> Option<Error> {
        self.store.probe(&self.root).err().map(|error| self.failure("write", &self.root, error))
    }

    /// Makes a file durable under its pending name. `rows` have the layout's `file_columns`.
    pub fn write(&self, layout: Rc<Layout>, batch: i64, version: i64, rows: &RecordBatch) -> Result<File> {
        let notes = [(LAYOUT, layout.json()), (VERSION, version.to_string())];
        let mut writer = Writer::new(Vec::new(), &layout.file_columns(), &notes)?;
        let bytes = writer.write(rows).and_then(|()| writer.finish())?;
        let file = File { batch, version, rows: rows.num_rows() as u64, checksum: xxh3_64(&bytes) as i64, layout };
        let path = self.pending(&file);
        self.store.write(&path, bytes.into()).map(|()| file).map_err(|error| self.failure("write", &path, error))
    }

    pub fn is_pending(&self, file: &File) -> Result<bool> {
        self.store.has(&self.pending(file)).map_err(|error| self.failure("read", &self.root, error))
    }

    /// Gives a pending file its real name. If a crash undoes that, the ledger has it done again.
    pub fn keep(&self, file: &File) -> Result<()> {
        let path = self.path(file);
        self.store.rename(&self.pending(file), &path).map_err(|error| self.failure("write", &path, error))
    }

    pub fn remove(&self, found: &Found) -> Result<()> {
        self.store.remove(&found.path).map_err(|error| self.failure("write", &found.path, error))
    }

    fn paths(&self) -> Result<Vec<PathBuf>> {
        self.store.list(&self.root).map_err(|error| self.failure("read", &self.root, error))
    }

    /// An error for each of these files that is not there.
    pub fn absences(&self, files: &[File]) -> Result<Vec<Error>> {
        let listed: HashSet<_> = if files.is_empty() { HashSet::new() } else { self.paths()?.into_iter().collect() };
        // A listing can miss a file that is being renamed.
        let is_there = |path: PathBuf| listed.contains(&path) || self.store.has(&path).unwrap_or(false);
        let absent = files.iter().filter(|file| !listed.contains(&self.pending(file)) && !is_there(self.path(file)));
        Ok(absent.map(|file| unreadable(&self.path(file), "is missing")).collect())
    }

    /// Fails as busy if it has been written anew since the ledger was read.
    pub fn read(&self, file: &File) -> Result<RecordBatch> {
        let path = self.path(file);
        let bytes = match self.store.read(&self.pending(file)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.store.read(&path),
            pending => pending,
        };
        let bytes = bytes.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => unreadable(&path, "is missing"),
            _ => self.failure("read", &path, error),
        })?;
        let (is_intact, reader) = (xxh3_64(&bytes) as i64 == file.checksum, Reader::new(bytes));
        match reader {
            Ok(reader) if is_intact => reader.rows(&file.layout.file_columns()),
            Ok(reader) if reader.note(VERSION).parse().is_ok_and(|version: i64| version > file.version) => {
                Err(Error::busy(format!("{} is newer than the source's ledger says", path.display())))
            }
            _ => Err(unreadable(&path, "is damaged")),
        }
    }

    /// What a file says of itself, and its rows.
    pub fn examine(&self, found: &Found) -> Result<(File, RecordBatch)> {
        let examine = || {
            let bytes = self.store.read(&found.path).map_err(|error| Error::refused(error.to_string()))?;
            let (checksum, reader) = (xxh3_64(&bytes) as i64, Reader::new(bytes)?);
            let (layout, version) = (Rc::new(Layout::parse(reader.note(LAYOUT))?), reader.note(VERSION).parse());
            let rows = reader.rows(&layout.file_columns())?;
            let (batch, version) = (found.batch, version.unwrap_or(found.batch));
            Ok((File { batch, version, rows: rows.num_rows() as u64, checksum, layout }, rows))
        };
        examine().map_err(|error: Error| unreadable(&found.path, format!("cannot be read: {}", error.message)))
    }

    /// Other files than ours are passed over.
    pub fn list(&self) -> Result<Vec<Found>> {
        let found = |path: PathBuf| {
            let (batch, pending) = match path.file_name()?.to_str()?.split('.').collect::<Vec<_>>()[..] {
                [batch, "parquet"] => (batch.parse().ok()?, None),
                ["", batch, version, "pending"] => (batch.parse().ok()?, Some(version.parse().ok()?)),
                _ => return None,
            };
            Some(Found { table: path.parent()?.file_name()?.to_str()?.into(), path, batch, pending })
        };
        let mut all: Vec<_> = self.paths()?.into_iter().filter_map(found).collect();
        all.sort_by(|a, b| (a.batch, &a.table).cmp(&(b.batch, &b.table)));
        Ok(all)
    }
}
