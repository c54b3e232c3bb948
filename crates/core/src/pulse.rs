//! A heartbeat on each server that this process has sessions on.
//!
//! A server frees the locks of a process that dies, and not those of one that is frozen or cut off.
//! So each beat shows that we are alive, and ends the sessions of any oncommit that has been silent
//! for a whole lease. If that one wakes, its transactions have been rolled back and it must reconnect.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

use crate::lanes::locked;
use crate::lease::RENEWAL;

/// By server, the ids of our sessions.
static SESSIONS: Mutex<BTreeMap<String, Vec<u64>>> = Mutex::new(BTreeMap::new());

/// Keeps its server's heartbeat going.
pub struct Pulse {
    server: String,
    session: u64,
}

impl Pulse {
    /// `beat` is used only where the server has none yet. A short command ends before its first.
    pub fn join(server: String, session: u64, mut beat: impl FnMut(&[u64]) + Send + 'static) -> Self {
        let (mut all, key) = (locked(&SESSIONS), server.clone());
        if !all.contains_key(&server) {
            thread::spawn(move || {
                loop {
                    thread::sleep(RENEWAL);
                    let mut all = locked(&SESSIONS);
                    let Some(sessions) = all.remove(&key).filter(|sessions| !sessions.is_empty()) else { return };
                    all.insert(key.clone(), sessions.clone());
                    drop(all);
                    beat(&sessions);
                }
            });
        }
        all.entry(server.clone()).or_default().push(session);
        Self { server, session }
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        if let Some(sessions) = locked(&SESSIONS).get_mut(&self.server) {
            let own = sessions.iter().position(|session| *session == self.session);
            own.map(|index| sessions.swap_remove(index));
        }
    }
}
