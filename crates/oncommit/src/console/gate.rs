//! Who may see rows and act.
//!
//! The credential travels in a header that a page must set itself, never in a cookie. So a browser
//! sends it for no other site, and for no other port of this machine.

use std::collections::HashMap;
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs};

use aws_lc_rs::digest::{SHA256, digest};
use oncommit_core::Result;
use oncommit_core::lanes::locked;
use oncommit_port::listen::{Guesses, random};

use crate::output::print;

const SESSION: Duration = Duration::from_secs(12 * 3600);
const MOST_SESSIONS: usize = 10_000;

/// Secrets are compared by this, so that the time taken says nothing of them.
fn seal(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().into()
}

pub struct Gate {
    /// Of the password, or of the link's token.
    sealed: Vec<u8>,
    pub has_password: bool,
    sessions: Mutex<HashMap<Vec<u8>, Instant>>,
    guesses: Guesses,
    link_file: Option<PathBuf>,
}

impl Gate {
    /// With no password, it makes a link and shows it.
    pub fn new(password: Option<&str>, url: &str, folder: &Path) -> Result<Self> {
        let token = hex::encode(random::<24>()?);
        let link_file = password.is_none().then(|| show(&format!("{url}#token={token}"), folder)).flatten();
        let (sessions, guesses) = Default::default();
        Ok(Self {
            sealed: seal(password.unwrap_or(&token)),
            has_password: password.is_some(),
            sessions,
            guesses,
            link_file,
        })
    }

    /// None after too many wrong guesses from there.
    pub fn admits(&self, from: IpAddr, secret: &str) -> Option<bool> {
        let sealed = seal(secret);
        let is_session = locked(&self.sessions).get(&sealed).is_some_and(|since| since.elapsed() < SESSION);
        // No one guesses a token, so wrong ones must not shut its owner out.
        if is_session || !self.has_password {
            return Some(is_session || sealed == self.sealed);
        }
        self.guesses.judge(from, || sealed == self.sealed)
    }

    /// A token that stands for the password for a while, so that a browser need not keep that.
    pub fn open_session(&self, secret: &str) -> Result<String> {
        let (token, mut sessions) = (hex::encode(random::<24>()?), locked(&self.sessions));
        if sessions.contains_key(&seal(secret)) {
            return Ok(secret.into());
        }
        let is_crowded = sessions.len() >= MOST_SESSIONS;
        sessions.retain(|_, since| since.elapsed() < SESSION && !is_crowded);
        sessions.insert(seal(&token), Instant::now());
        Ok(token)
    }

    pub fn close_session(&self, token: &str) {
        locked(&self.sessions).remove(&seal(token));
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.link_file.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

/// On standard output, unless that is a journal, and in a file that only the owner can read.
fn show(link: &str, folder: &Path) -> Option<PathBuf> {
    if env::var_os("JOURNAL_STREAM").is_none() {
        print(format_args!("Sign in to the console at {link}")).ok();
    }
    let path = folder.join(".oncommit/console-link");
    fs::remove_file(&path).ok();
    let written = fs::create_dir_all(folder.join(".oncommit"))
        .and_then(|()| fs::File::options().write(true).create_new(true).mode(0o600).open(&path))
        .and_then(|mut file| file.write_all(format!("{link}\n").as_bytes()));
    match &written {
        Ok(()) => tracing::info!("console: the link to sign in is in {}", path.display()),
        Err(error) => tracing::warn!("console: cannot keep the link to sign in at {}: {error}", path.display()),
    }
    written.ok().map(|()| path)
}
