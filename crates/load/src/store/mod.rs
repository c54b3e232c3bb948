//! Where Parquet files are kept: a folder, or a prefix in an S3 bucket.

mod bucket;
mod disk;

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use oncommit_core::{Error, Result};
use tempfile::{NamedTempFile, TempPath};

/// A file's path starts with `s3://` where it is in a bucket.
pub trait Store {
    /// The file is whole and durable when this returns.
    fn write(&self, path: &Path, bytes: Bytes) -> io::Result<()>;

    /// A local file to fill, and then to `place`.
    fn draft(&self, folder: &Path) -> io::Result<NamedTempFile>;

    fn place(&self, draft: TempPath, path: &Path) -> io::Result<()>;

    fn read(&self, path: &Path) -> io::Result<Bytes>;

    fn has(&self, path: &Path) -> io::Result<bool>;

    /// The files in the folders of this one, if it is there.
    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;

    /// A crash may undo it, or leave both.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Tries whether files could be written in this folder, and leaves nothing.
    fn probe(&self, folder: &Path) -> io::Result<()>;

    /// What to do about a write that failed.
    fn remedy(&self) -> &'static str;
}

impl dyn Store {
    pub fn at(path: &Path) -> Result<Box<dyn Store>> {
        match bucket::name(path)? {
            Some(name) => Ok(Box::new(bucket::Bucket::open(name)?)),
            None => Ok(Box::new(disk::Disk)),
        }
    }

    /// A folder as a user wrote it, made independent of the working directory.
    pub fn resolve(start: &Path, written: &Path) -> Result<PathBuf> {
        match bucket::name(written)? {
            Some(_) => Ok(written.into()),
            None => std::path::absolute(start.join(written)).map_err(|error| Error::config(error.to_string())),
        }
    }
}
