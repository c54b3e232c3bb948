//! Named points at which tests freeze the process, to kill it or to write behind its back.
//!
//! A debug build stops itself the first time that it reaches the point named by
//! `ONCOMMIT_FREEZE_AT`. A release build has no such code.

use std::sync::Once;

#[derive(Debug, Clone, Copy)]
pub enum Point {
    Installed,
    Copying,
    Copied,
    Staged,
    Sealed,
    Applied,
    /// On ClickHouse, where a commit has been noted and no table has moved.
    Intended,
    Committed,
    Acknowledged,
    /// Where a command that only looks has read the warehouse's position, and not yet the source's.
    Observing,
    Compared,
    Archived,
    Removed,
    Recorded,
    Hooking,
    Claimed,
    Sent,
}

impl Point {
    /// Those of a purge. A restore and an erase pass the last three.
    pub const OF_PURGE: [Self; 4] = [Self::Compared, Self::Archived, Self::Removed, Self::Recorded];
    pub const OF_LOAD: [Self; 8] = [
        Self::Installed,
        Self::Copying,
        Self::Copied,
        Self::Staged,
        Self::Sealed,
        Self::Applied,
        Self::Committed,
        Self::Acknowledged,
    ];

    pub fn reached(self) {
        static FROZEN: Once = Once::new();
        if cfg!(debug_assertions) && std::env::var("ONCOMMIT_FREEZE_AT").is_ok_and(|at| at == format!("{self:?}")) {
            FROZEN.call_once(|| drop(signal_hook::low_level::raise(signal_hook::consts::SIGSTOP)));
        }
    }
}
