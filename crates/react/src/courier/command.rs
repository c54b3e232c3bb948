//! Runs a program, with the message on its standard input and no shell.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::{Attempt, Failure};

/// Of its standard error, kept as the reason.
const MOST_BYTES: u64 = 400;

pub struct Program {
    path: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
}

impl Program {
    pub fn new(words: &[String], folder: &Path) -> Self {
        let name = words.first().map_or("", String::as_str);
        let path = if name.contains('/') { folder.join(name) } else { name.into() };
        Self { path, arguments: words.iter().skip(1).cloned().collect(), folder: folder.into() }
    }

    /// It is killed if this is dropped.
    pub async fn run(&self, message: &str) -> Attempt {
        let failure = |error| Failure::passing(format!("cannot run {}: {error}", self.path.display()));
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).current_dir(&self.folder).kill_on_drop(true);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().map_err(failure)?;
        let (input, errors, mut said) = (child.stdin.take(), child.stderr.take(), Vec::new());
        let talk = async {
            // It need not read all of it.
            let write = async { input?.write_all(format!("{message}\n").as_bytes()).await.ok() };
            let read = async {
                let mut errors = errors?;
                (&mut errors).take(MOST_BYTES).read_to_end(&mut said).await.ok()?;
                tokio::io::copy(&mut errors, &mut tokio::io::sink()).await.ok()
            };
            tokio::join!(write, read);
            std::future::pending().await
        };
        // What it leaves running may hold its pipes open.
        let status =
            tokio::select! { biased; status = talk => status, status = child.wait() => status }.map_err(failure)?;
        let said = String::from_utf8_lossy(&said);
        if status.success() {
            Ok(())
        } else {
            Err(Failure::passing(format!("it ended with {status}: {}", said.trim())))
        }
    }
}
