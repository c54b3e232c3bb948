//! Named locks, and the heartbeat that frees those of a silent process.
//!
//! A session has no name that others can read without a privilege, so it is marked by a lock. The
//! heartbeat's own session vouches for it by another.

use std::time::Duration;

use oncommit_core::lease::LEASE;
use oncommit_core::sql::join;
use oncommit_core::*;

use crate::connection::MySql;

pub const MARK_SESSION: &str = "DO get_lock(concat('oncommit session ', connection_id()), 0)";

pub fn pulse(mysql: &MySql) -> Pulse {
    let (server, mut kept) = (mysql.server.clone(), None);
    Pulse::join(format!("{} on {}", mysql.account, server.place), mysql.id.into(), move |sessions| {
        let known = kept.take().or_else(|| Some((MySql::connect_unwatched(&server).ok()?, Vec::new())));
        let beaten = known.filter(|(mysql, vouched)| beat(mysql, vouched, sessions).is_ok());
        kept = beaten.map(|(mysql, _)| (mysql, sessions.to_vec()));
    })
}

fn beat(mysql: &MySql, vouched: &[u64], sessions: &[u64]) -> Result<()> {
    let but = |these: &[u64], those: &[u64], call: &str| {
        join(these.iter().filter(|id| !those.contains(id)), "", |id| call.replace("ID", &id.to_string()))
    };
    let new = but(sessions, vouched, ", get_lock('oncommit vouches for ID', 0)");
    let gone = but(vouched, sessions, ", release_lock('oncommit vouches for ID')");
    let silent = include_str!("../sql/silent.sql").replace("LEASE", &LEASE.as_secs().to_string());
    for session in mysql.select(&format!("DO 0{new}{gone};\n{silent}"))? {
        // Another process may have been quicker.
        mysql.execute(&format!("KILL {}", session.int(0))).ok();
    }
    Ok(())
}

impl MySql {
    /// Locks belong to the whole server.
    fn lock_name(&self, name: &str) -> String {
        format!("'oncommit {:x}'", stable_hash(&format!("{} {name}", self.database)))
    }

    pub fn lock(&self, name: &str, wait: Duration) -> Result<bool> {
        Ok(self.select_one(&format!("SELECT get_lock({}, {})", self.lock_name(name), wait.as_secs()))?.flag(0))
    }

    pub fn unlock(&self, name: &str) -> Result<()> {
        self.execute(&format!("DO release_lock({})", self.lock_name(name))).map(drop)
    }

    pub fn locker(&self, name: &str) -> Result<Option<String>> {
        let lock = self.lock_name(name);
        let found = self
            .select(&format!("SELECT id, host FROM information_schema.processlist WHERE id = is_used_lock({lock})"))?;
        Ok(found.first().map(|row| format!("connection {} from {}", row.text(0), row.text(1))))
    }
}
