//! Those who carry a parcel's tasks out.

mod command;
mod printer;
pub mod webhook;

use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use oncommit_core::{Error, Result};

use self::command::Program;
use self::printer::Printer;
use self::webhook::Caller;
use crate::ReactionEntry;
use crate::mail::Post;
use crate::parcel::{Parcel, Task};

pub struct Failure {
    pub reason: String,
    /// Whether trying again would only fail again.
    pub is_lasting: bool,
    pub retry_after: Duration,
}

pub type Attempt = std::result::Result<(), Failure>;

impl Failure {
    pub fn passing(reason: impl Display) -> Self {
        Self { reason: reason.to_string(), is_lasting: false, retry_after: Duration::ZERO }
    }

    pub fn lasting(reason: impl Display) -> Self {
        Self { is_lasting: true, ..Self::passing(reason) }
    }

    pub async fn within(timeout: Duration, attempt: impl Future<Output = Attempt>) -> Attempt {
        let late = |_| Err(Self::passing(format!("no answer in {timeout:?}, though it may have arrived")));
        tokio::time::timeout(timeout, attempt).await.unwrap_or_else(late)
    }
}

pub struct Couriers {
    post: Option<Post>,
    caller: Option<Caller>,
    printer: Option<Printer>,
    program: Option<Program>,
    timeout: Duration,
}

impl Couriers {
    /// Must be called, and dropped, on a runtime.
    pub fn new(entry: ReactionEntry) -> Result<Self> {
        let ReactionEntry { reaction, folder, .. } = entry;
        let printer = reaction.document.as_ref().and_then(|document| document.printer.as_deref());
        let caller = reaction.webhook.as_ref().map(|webhook| Caller::new(webhook, reaction.timeout));
        Ok(Self {
            post: entry.mail.filter(|_| reaction.email.is_some()).map(|mail| Post::open(mail, folder)).transpose()?,
            caller: caller.transpose().map_err(|error| entry.blame("webhook.secret", error))?,
            printer: printer.map(Printer::new).transpose().map_err(|error| entry.blame("document.printer", error))?,
            program: reaction.command.as_ref().map(|words| Program::new(words, folder)),
            timeout: reaction.timeout.0,
        })
    }

    pub async fn probe(&self) -> Result<()> {
        let Some(post) = &self.post else { return Ok(()) };
        let silent = |_| Err(Error::refused("the mail server does not answer").help("check `url` in [mail]"));
        tokio::time::timeout(self.timeout.min(Duration::from_secs(10)), post.probe()).await.unwrap_or_else(silent)
    }

    pub async fn perform(&self, task: &Task, Parcel { id, message, .. }: &Parcel) -> Attempt {
        match (task, self) {
            (Task::Webhook(target), Self { caller: Some(caller), .. }) => caller.call(target, id, message).await,
            (Task::Email(letter), Self { post: Some(post), .. }) => Box::pin(post.send(id, letter, self.timeout)).await,
            (Task::Save(path, pdf), _) => save(path.clone(), pdf.clone()).await,
            (Task::Print(pdf), Self { printer: Some(printer), .. }) => {
                Box::pin(Failure::within(self.timeout, printer.print(id, pdf))).await
            }
            (Task::Command, Self { program: Some(program), .. }) => {
                Box::pin(Failure::within(self.timeout, program.run(message))).await
            }
            _ => Err(Failure::lasting("the config has no such action")),
        }
    }
}

/// The file appears whole and durable, or not at all.
pub async fn save(path: PathBuf, bytes: Vec<u8>) -> Attempt {
    let write = move || {
        let folder = path.parent().unwrap_or(Path::new("."));
        let written = fs::create_dir_all(folder).and_then(|()| {
            let mut file =
                tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
            file.write_all(&bytes)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            fs::File::open(folder)?.sync_all()
        });
        written.map_err(|error| Failure::passing(format!("cannot write {}: {error}", path.display())))
    };
    tokio::task::spawn_blocking(write).await.map_err(Failure::passing)?
}

/// With its causes, and without a URL, which may hold a secret.
fn unanswered(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Failure::passing(oncommit_core::sql::join(causes, ": ", ToString::to_string))
}

fn client(builder: reqwest::ClientBuilder, is_local: bool) -> Result<reqwest::Client> {
    let builder =
        builder.redirect(reqwest::redirect::Policy::none()).user_agent(concat!("oncommit/", env!("CARGO_PKG_VERSION")));
    if is_local { builder.no_proxy() } else { builder }
        .build()
        .map_err(|error| Error::refused(unanswered(error).reason))
}
