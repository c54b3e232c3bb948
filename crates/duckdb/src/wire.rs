//! Where a file's socket is, and the frames that cross it: JSON, and rows as Arrow IPC.

use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use oncommit_core::{Result, stable_hash};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// None says that rows follow.
pub type Reply = Option<Result<u64>>;

/// The host's first frame.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub version: String,
}

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Not `TMPDIR`, which differs between a service, cron and a shell.
pub fn socket_folder(user: u32) -> PathBuf {
    format!("/tmp/oncommit-{user}").into()
}

/// Fails unless the folder is that user's alone.
pub fn socket_path(user: u32, file: &Path) -> io::Result<PathBuf> {
    let folder = socket_folder(user);
    let found = folder.symlink_metadata()?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!("{} is open to other users: remove it", folder.display())));
    }
    Ok(folder.join(format!("{:016x}.sock", stable_hash(&file.to_string_lossy()))))
}

pub fn send(mut socket: impl Write, message: &impl Serialize, rows: Option<&RecordBatch>) -> io::Result<()> {
    let mut body = Vec::new();
    if let Some(rows) = rows {
        let mut writer = StreamWriter::try_new(&mut body, rows.schema_ref()).map_err(io::Error::other)?;
        writer.write(rows).and_then(|()| writer.finish()).map_err(io::Error::other)?;
    }
    for part in [serde_json::to_vec(message)?, body] {
        socket.write_all(&(part.len() as u64).to_le_bytes())?;
        socket.write_all(&part)?;
    }
    Ok(())
}

pub fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<(T, Option<RecordBatch>)> {
    let mut part = || {
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        socket.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let read = socket.by_ref().take(length).read_to_end(&mut bytes)?;
        if read as u64 == length { Ok(bytes) } else { Err(io::Error::from(io::ErrorKind::UnexpectedEof)) }
    };
    let (message, body) = (serde_json::from_slice(&part()?)?, part()?);
    if body.is_empty() {
        return Ok((message, None));
    }
    let rows = StreamReader::try_new(&body[..], None).and_then(|mut reader| reader.next().transpose());
    Ok((message, rows.map_err(io::Error::other)?))
}
