//! Named locks, and the heartbeat that frees those of a silent process.
//!
//! A session has no name that others can read without a privilege, so it is marked by a lock. The
//! heartbeat's own session vouches for it by another.

use std::time::Duration;

use oncommit_core::lease::LEASE;
use oncommit_core::sql::join;
use oncommit_core::*;

use crate::connection::MySql;

/// None on a cluster that has no named locks, and behind a proxy, which has ids of its own.
pub fn pulse(mysql: &MySql) -> Option<Pulse> {
    let (server, id, mut kept) = (mysql.server.clone(), mysql.id, None);
    let mark = format!("SELECT if(connection_id() = {id}, get_lock('oncommit session {id}', 0), 0)");
    mysql.select_one(&mark).ok().filter(|marked| marked.flag(0))?;
    Some(Pulse::join(format!("{} on {}", mysql.account, server.place), id.into(), move |sessions| {
        let known = kept.take().or_else(|| Some((MySql::connect_unwatched(&server).ok()?, Vec::new())));
        let beaten = known.filter(|(mysql, vouched)| beat(mysql, vouched, sessions).is_ok());
        kept = beaten.map(|(mysql, _)| (mysql, sessions.to_vec()));
    }))
}

fn beat(mysql: &MySql, vouched: &[u64], sessions: &[u64]) -> Result<()> {
    let lock = |id| format!("'oncommit vouches for {id}'");
    // A heartbeat's connection that we lost may hold the lock for a while yet.
    let take = join(sessions, "", |id| format!(", is_free_lock({0}) AND get_lock({0}, 0)", lock(id)));
    let give =
        join(vouched.iter().filter(|id| !sessions.contains(id)), "", |id| format!(", release_lock({})", lock(id)));
    let silent = include_str!("../sql/silent.sql").replace("LEASE", &LEASE.as_secs().to_string());
    let silent = mysql.select(&format!("DO 0{take}{give};\n{silent}"))?;
    for id in silent.iter().map(|row| row.int(0) as u64).filter(|id| !sessions.contains(id)) {
        // Another process may have been quicker.
        mysql.execute(&format!("KILL {id}")).ok();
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

    pub fn is_locked(&self, name: &str) -> Result<bool> {
        Ok(self.select_one(&format!("SELECT is_used_lock({}) <> connection_id()", self.lock_name(name)))?.flag(0))
    }

    pub fn locker(&self, name: &str) -> Result<Option<String>> {
        let lock = self.lock_name(name);
        let found = self
            .select(&format!("SELECT id, host FROM information_schema.processlist WHERE id = is_used_lock({lock})"))?;
        Ok(found.first().map(|row| format!("connection {} from {}", row.text(0), row.text(1))))
    }
}
