//! A database of a connection's own, which stands for it on the server.
//!
//! Every request that writes names that database. So once another process has renamed it, for having
//! been silent for a lease, nothing that its owner sends on waking can take effect. Its locks are
//! views in it, and go only when it is dropped, after whatever it had committed has been finished.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use oncommit_core::lanes::locked;
use oncommit_core::lease::{LEASE, RENEWAL};
use oncommit_core::sql::ident;
use oncommit_core::*;
use serde::{Deserialize, Serialize};

use crate::connection::{Http, is_absence};
use crate::dialect::literal;
use crate::stored;

pub const INFIX: &str = "_oncommit_session_";
const ENDED: &str = "_ended";
const INTENT: &str = "_oncommit_intent";
/// In memory, like scratch tables, so it shows when a restart of the server has emptied those.
const PULSE: &str = "_oncommit_pulse";

pub struct Session {
    pub http: Http,
    /// Whether it has noted an intent and not carried it out. It then keeps its locks to its end.
    is_owing: AtomicBool,
    /// None once it is given up.
    beating: Mutex<Option<mpsc::Sender<()>>>,
}

/// What must be done even if its owner dies. Doing it twice does no harm.
#[derive(Default, Serialize, Deserialize)]
pub struct Intent {
    /// Each table in the session, with the one that its parts go to.
    pub moves: Vec<(String, String)>,
    /// The tables that are then to keep no trace of replaced and deleted rows.
    pub scrubs: Vec<String>,
    /// Each table of rows that is to go, unless the view beside it is over it.
    pub spares: Vec<(String, String)>,
}

impl Session {
    pub fn open(home: &Http) -> Result<Self> {
        for other in others(home, "SELECT name, comment FROM system.databases", "name")? {
            outlives(home, &other)?;
        }
        let http = home.within(&format!("{}{INFIX}{:016x}", home.database, fastrand::u64(..)));
        home.run(&format!("CREATE DATABASE {} COMMENT {}", ident(&http.database), literal(process::name())))?;
        let (beating, ended) = mpsc::channel();
        let session = Self { http: http.clone(), is_owing: AtomicBool::new(false), beating: Some(beating).into() };
        http.run(&format!(
            "CREATE TABLE {PULSE} ENGINE = Memory SETTINGS max_rows_to_keep = 1 AS SELECT now64() AS at"
        ))?;
        thread::spawn(move || {
            while ended.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                http.run(&format!("INSERT INTO {PULSE} SELECT now64() FROM {PULSE} LIMIT 1")).ok();
            }
        });
        Ok(session)
    }

    /// Fails if its scratch tables may have lost their rows.
    pub fn check(&self) -> Result<()> {
        let has_pulse = !self.http.select(&format!("SELECT 1 FROM {PULSE} LIMIT 1"))?.is_empty();
        if has_pulse { Ok(()) } else { Err(Error::new(Kind::Lost, "the server was restarted")) }
    }

    /// Each of two rivals shows its claim before it looks for the other's, so at most one goes on.
    pub fn lock(&self, name: &str) -> Result<bool> {
        locked(&self.beating).as_ref().ok_or_else(|| Error::new(Kind::Lost, "a lock could not be given back"))?;
        self.http.run(&format!("CREATE OR REPLACE VIEW {} AS SELECT 1", lock_name(name)))?;
        // A listing can miss a database just while it is renamed.
        let is_taken = is_locked(&self.http, name, true)? || is_locked(&self.http, name, true)?;
        if is_taken { self.unlock(name).map(|()| false) } else { Ok(true) }
    }

    pub fn unlock(&self, name: &str) -> Result<()> {
        if self.is_owing.load(Relaxed) {
            return Ok(());
        }
        // No connection closes to free the lock, so the session falls silent and its rivals end it.
        self.http
            .run(&format!("DROP VIEW IF EXISTS {}", lock_name(name)))
            .inspect_err(|_| *locked(&self.beating) = None)
    }

    /// Runs `work`, after which `intent` is carried out, if not by us then by our successor.
    pub fn intend(&self, intent: &Intent, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let noted = literal(&serde_json::to_string(intent)?);
        // Going on with this session could leave the intent half done.
        let fatal = |error| Error { kind: Kind::Lost, ..error };
        self.is_owing.store(true, Relaxed);
        self.http.run(&format!("CREATE VIEW {INTENT} AS SELECT {noted} AS intent")).map_err(fatal)?;
        let worked = work();
        carry_out(&self.http, intent).and_then(|()| self.http.run(&format!("DROP VIEW {INTENT}"))).map_err(fatal)?;
        self.is_owing.store(false, Relaxed);
        worked
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // If this fails, the next session does it.
        end(&self.http.within(&self.http.server.database), &self.http.database).ok();
    }
}

fn lock_name(name: &str) -> String {
    format!("_oncommit_lock_{:016x}", stable_hash(name))
}

/// Whether another session has this lock. With `evicts`, one that is silent is ended.
pub fn is_locked(http: &Http, name: &str, evicts: bool) -> Result<bool> {
    let (home, lock) = (http.within(&http.server.database), lock_name(name));
    let listing = format!(
        "SELECT database, d.comment FROM (SELECT database FROM system.tables WHERE name = '{lock}' AND {}) t
         LEFT JOIN system.databases d ON d.name = t.database",
        is_session(http, "database"),
    );
    let mut holders = others(http, &listing, "database")?.into_iter();
    holders.try_fold(false, |is_held, other| {
        Ok(is_held | if evicts { outlives(&home, &other)? } else { is_alive(&home, &other)? })
    })
}

fn is_session(http: &Http, column: &str) -> String {
    format!("startsWith({column}, {})", literal(&format!("{}{INFIX}", http.server.database)))
}

/// The name and the process of each session in a listing, but for the one that asks.
fn others(http: &Http, listing: &str, column: &str) -> Result<Vec<Row>> {
    http.select(&format!("{listing} WHERE {} AND {column} <> currentDatabase()", is_session(http, column)))
}

fn is_alive(home: &Http, session: &Row) -> Result<bool> {
    if session.text(0).ends_with(ENDED) || process::has_ended(session.text(1)) {
        return Ok(false);
    }
    let (database, lease) = (ident(session.text(0)), LEASE.as_secs());
    match home.select(&format!("SELECT 1 FROM {database}.{PULSE} WHERE at > now64() - {lease}")) {
        // It is just being opened or ended.
        Err(error) if is_absence(&error) => Ok(true),
        beats => Ok(!beats?.is_empty()),
    }
}

/// Ends a session unless it is alive, and says whether it is.
fn outlives(home: &Http, session: &Row) -> Result<bool> {
    Ok(is_alive(home, session)? || end(home, session.text(0)).map(|()| false)?)
}

fn end(home: &Http, database: &str) -> Result<()> {
    let ended = home.within(&format!("{}{ENDED}", database.trim_end_matches(ENDED)));
    // Another process may be doing the same, a step ahead.
    let unless_done = |step: Result<()>| step.or_else(|error| if is_absence(&error) { Ok(()) } else { Err(error) });
    if database != ended.database {
        unless_done(home.run(&format!("RENAME DATABASE {} TO {}", ident(database), ident(&ended.database))))?;
    }
    let noted = ended.select(&format!("SELECT intent FROM {INTENT}"));
    unless_done(
        noted.and_then(|noted| noted.iter().try_for_each(|row| carry_out(&ended, &serde_json::from_str(row.text(0))?))),
    )?;
    home.run(&format!("DROP DATABASE IF EXISTS {}", ident(&ended.database)))
}

fn carry_out(http: &Http, intent: &Intent) -> Result<()> {
    let unless_gone = |step| match step {
        // Someone has dropped the table, and it will be copied again.
        Err(error @ Error { kind: Kind::Refused, .. }) if is_absence(&error) => Ok(()),
        step => step,
    };
    for (overlay, rows) in &intent.moves {
        unless_gone(http.run(&format!("ALTER TABLE {overlay} MOVE PARTITION tuple() TO TABLE {rows}")))?;
    }
    for rows in &intent.scrubs {
        // Once all is merged, a tombstone has nothing left to hide.
        unless_gone(http.run(&format!("OPTIMIZE TABLE {rows} FINAL SETTINGS optimize_throw_if_noop = 1")))?;
        unless_gone(http.run(&format!("ALTER TABLE {rows} DELETE WHERE {}", stored::GONE)))?;
    }
    for (rows, view) in &intent.spares {
        if stored::under(http, view)?.as_ref() != Some(rows) {
            http.run(&format!("DROP TABLE IF EXISTS {rows}"))?;
        }
    }
    Ok(())
}
