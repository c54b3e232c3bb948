//! Files on this machine.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};

use super::Store;

pub struct Disk;

fn sync(path: &Path) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

/// Rows may hold secrets, so only their owner may look in. Each new folder is made durable.
fn create(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if folder.is_dir() { fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect() } else { Ok(Vec::new()) }
}

impl Store for Disk {
    fn write(&self, path: &Path, bytes: Bytes) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        let mut file = create(folder).and_then(|()| fs::File::create(path))?;
        file.write_all(&bytes).and_then(|()| file.sync_all()).and_then(|()| sync(folder))
    }

    fn draft(&self, folder: &Path) -> io::Result<NamedTempFile> {
        fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder))
    }

    fn place(&self, draft: TempPath, path: &Path) -> io::Result<()> {
        sync(&draft)?;
        Ok(draft.persist(path)?)
    }

    fn read(&self, path: &Path) -> io::Result<Bytes> {
        fs::read(path).map(Bytes::from)
    }

    fn has(&self, path: &Path) -> io::Result<bool> {
        path.try_exists()
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(entries(folder)?.iter().map(|inner| entries(inner)).collect::<io::Result<Vec<_>>>()?.concat())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn probe(&self, folder: &Path) -> io::Result<()> {
        let mut file = tempfile::tempfile_in(folder.ancestors().find(|it| it.exists()).unwrap_or(folder))?;
        file.write_all(b"PAR1").and_then(|()| file.sync_all())
    }

    fn remedy(&self) -> &'static str {
        "free some space there, or let this user write there"
    }
}
