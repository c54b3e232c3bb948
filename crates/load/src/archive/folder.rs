//! A purge's files, as `TABLE/BATCH.parquet`.

use std::fs::{self, DirBuilder, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use arrow::array::RecordBatch;
use bytes::Bytes;
use oncommit_core::*;
use xxhash_rust::xxh3::xxh3_64;

use super::parquet::{Reader, Writer};
use super::{File, Layout, folder_name};

const LAYOUT: &str = "oncommit.layout";
const VERSION: &str = "oncommit.version";

#[derive(Debug, Clone)]
pub struct Folder(pub PathBuf);

/// A file that is there, whatever the ledger says.
pub struct Found {
    pub path: PathBuf,
    pub table: String,
    pub batch: i64,
    /// The version that a pending file waits for.
    pub pending: Option<i64>,
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::refused(format!("cannot write the archive at {}: {error}", path.display()))
        .help("free some space there, let this user write there, or name another `archive`")
}

fn unreadable(path: &Path, fact: impl std::fmt::Display) -> Error {
    Error::refused(format!("the archive file {} {fact}", path.display()))
        .help("put it back from a backup, or mend `archive` if the folder has moved")
}

fn sync(folder: &Path) -> io::Result<()> {
    fs::File::open(folder)?.sync_all()
}

/// Rows may hold secrets, so only their owner may look in. Each new folder is made durable.
fn create(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync)
}

impl Folder {
    pub fn path(&self, file: &File) -> PathBuf {
        self.0.join(folder_name(&file.layout.table)).join(format!("{}.parquet", file.batch))
    }

    /// Readers of Parquet pass over such a name.
    fn pending(&self, file: &File) -> PathBuf {
        self.path(file).with_file_name(format!(".{}.{}.pending", file.batch, file.version))
    }

    /// Held by whoever changes the files, until what this gives is dropped.
    pub fn lock(&self) -> Result<fs::File> {
        let failed = |error| unwritable(&self.0, error);
        let folder = create(&self.0).and_then(|()| fs::File::open(&self.0)).map_err(failed)?;
        for tries in 0_u64.. {
            match folder.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock) => stop::sleep(Duration::from_millis(100))?,
            }
            if tries == 20 {
                tracing::info!("waiting for another oncommit process, which is changing {}", self.0.display());
            }
        }
        Ok(folder)
    }

    /// Why files could not be written here.
    pub fn obstacle(&self) -> Option<Error> {
        let nearest = self.0.ancestors().find(|it| it.exists())?;
        let probe =
            tempfile::tempfile_in(nearest).and_then(|mut file| file.write_all(b"PAR1").and_then(|()| file.sync_all()));
        probe.err().map(|error| unwritable(&self.0, error))
    }

    /// Makes a file durable under its pending name. `rows` have the layout's `file_columns`.
    pub fn write(&self, layout: Rc<Layout>, batch: i64, version: i64, rows: &RecordBatch) -> Result<File> {
        let notes = [(LAYOUT, layout.json()), (VERSION, version.to_string())];
        let mut writer = Writer::new(Vec::new(), &layout.file_columns(), &notes)?;
        let bytes = writer.write(rows).and_then(|()| writer.finish())?;
        let file = File { batch, version, rows: rows.num_rows() as u64, checksum: xxh3_64(&bytes) as i64, layout };
        let path = self.pending(&file);
        let write = || {
            let folder = path.parent().unwrap_or(&self.0);
            let mut out = create(folder).and_then(|()| fs::File::create(&path))?;
            out.write_all(&bytes).and_then(|()| out.sync_all()).and_then(|()| sync(folder))
        };
        write().map(|()| file).map_err(|error| unwritable(&path, error))
    }

    /// Gives a pending file its real name. If a crash undoes that, the ledger has it done again.
    pub fn keep(&self, file: &File) -> Result<()> {
        fs::rename(self.pending(file), self.path(file)).map_err(|error| unwritable(&self.path(file), error))
    }

    pub fn remove(found: &Found) -> Result<()> {
        fs::remove_file(&found.path).map_err(|error| unwritable(&found.path, error))
    }

    pub fn absence(&self, file: &File) -> Option<Error> {
        (!self.pending(file).exists() && !self.path(file).exists()).then(|| unreadable(&self.path(file), "is missing"))
    }

    /// Fails as busy if it has been written anew since the ledger was read.
    pub fn read(&self, file: &File) -> Result<RecordBatch> {
        let path = self.path(file);
        let bytes = Bytes::from(fs::read(self.pending(file)).or_else(|_| fs::read(&path)).map_err(|error| {
            self.absence(file).unwrap_or_else(|| unreadable(&path, format!("cannot be read: {error}")))
        })?);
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
    pub fn examine(found: &Found) -> Result<(File, RecordBatch)> {
        let examine = || {
            let bytes = Bytes::from(fs::read(&found.path).map_err(|error| Error::refused(error.to_string()))?);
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
        let entries = |folder: &Path| -> Result<Vec<_>> {
            let names = || fs::read_dir(folder)?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned())).collect();
            let names: io::Result<Vec<_>> = if folder.is_dir() { names() } else { Ok(Vec::new()) };
            names.map_err(|error| unreadable(folder, format!("cannot be listed: {error}")))
        };
        let mut all = Vec::new();
        for table in entries(&self.0)? {
            for name in entries(&self.0.join(&table))? {
                let numbers = match name.split('.').collect::<Vec<_>>()[..] {
                    [batch, "parquet"] => batch.parse().ok().map(|batch| (batch, None)),
                    ["", batch, version, "pending"] => batch.parse().ok().zip(version.parse().ok().map(Some)),
                    _ => None,
                };
                let path = self.0.join(&table).join(name);
                all.extend(numbers.map(|(batch, pending)| Found { path, table: table.clone(), batch, pending }));
            }
        }
        all.sort_by(|a, b| (a.batch, &a.table).cmp(&(b.batch, &b.table)));
        Ok(all)
    }
}
