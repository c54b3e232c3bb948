//! What this process is called in the databases that it shares with others.

use std::fs;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::stable_hash;

/// The same for processes that can see each other's ids. None where the system does not tell.
fn machine() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{:016x}", stable_hash(&format!("{boot}{}", fs::read_link("/proc/self/ns/pid").ok()?.display()))))
}

/// One word that no other process has had, as in `web1:4711/MACHINE/TAG`.
pub fn name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let mut host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        host.retain(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        format!("{host}:{}/{}/{:08x}", std::process::id(), machine().unwrap_or_default(), fastrand::u32(..))
    });
    &NAME
}

/// The end of its name, which tells it from others where there is no room for all of it.
pub fn tag() -> &'static str {
    name().rsplit('/').next().unwrap_or_default()
}

/// A process's host and id.
pub fn shown(name: &str) -> &str {
    name.split('/').next().unwrap_or_default()
}

/// Whether it ran on this machine and is gone, so that no one need wait for its lease to end.
pub fn has_ended(name: &str) -> bool {
    let place = |name| str::split(name, '/').nth(1).filter(|place| !place.is_empty());
    let id = shown(name).rsplit(':').next().and_then(|id| Pid::from_raw(id.parse::<u32>().ok()?.try_into().ok()?));
    place(name).is_some_and(|there| Some(there) == place(self::name()))
        && id.map(test_kill_process) == Some(Err(Errno::SRCH))
}
