//! Advisory locks, and the heartbeat that frees those of a silent process.

use std::time::Duration;

use oncommit_core::lease::LEASE;
use oncommit_core::*;

use crate::Server;
use crate::connection::Postgres;

const MARK: &str = " oncommit/";
const LONGEST_NAME: usize = 63;

/// What our sessions are called, after any name that the URL gives. Its end tells processes apart.
pub fn application_name(given: Option<&str>) -> String {
    let (start, end) = (given.unwrap_or(process::shown(process::name())), format!("{MARK}{}", process::tag()));
    [&start[..start.floor_char_boundary(LONGEST_NAME - end.len())], &end].concat()
}

pub fn pulse(server: &Server, role: &str) -> Pulse {
    let reap = include_str!("../sql/reap.sql").replace("LEASE", &format!("{} s", LEASE.as_secs()));
    let (same, mut kept) = (server.clone(), None);
    Pulse::join(format!("{role}@{}", server.place), 0, move |_| {
        let postgres = kept.take().or_else(|| Postgres::connect_unwatched(&same).ok());
        kept = postgres.filter(|postgres| postgres.execute(&reap).is_ok());
    })
}

fn id(name: &str) -> i64 {
    stable_hash(&format!("oncommit {name}")) as i64
}

impl Postgres {
    pub fn lock(&self, name: &str, wait: Duration) -> Result<bool> {
        if wait.is_zero() {
            return Ok(self.select_one(&format!("SELECT pg_try_advisory_lock({})", id(name)))?.flag(0));
        }
        let lock = format!("SET LOCAL lock_timeout = {}; SELECT pg_advisory_lock({})", wait.as_millis(), id(name));
        match self.execute(&lock) {
            Err(error) if error.kind == Kind::Busy => Ok(false),
            taken => taken.map(|_| true),
        }
    }

    pub fn unlock(&self, name: &str) -> Result<()> {
        self.execute(&format!("SELECT pg_advisory_unlock({})", id(name))).map(drop)
    }

    pub fn is_locked(&self, name: &str) -> Result<bool> {
        let probe =
            "SELECT CASE WHEN pg_try_advisory_lock_shared(ID) THEN NOT pg_advisory_unlock_shared(ID) ELSE true END";
        Ok(self.select_one(&probe.replace("ID", &id(name).to_string()))?.flag(0))
    }

    pub fn locker(&self, name: &str) -> Result<Option<String>> {
        let found = self.select(&format!(
            "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
             WHERE locktype = 'advisory' AND granted AND database = {} AND classid::bigint << 32 | objid::bigint = {}",
            self.database_id,
            id(name),
        ))?;
        Ok(found.first().and_then(|row| row.text(0).split(MARK).next()).map(str::to_owned))
    }
}
