//! Moves old rows from a source into its archive, and loses none.
//!
//! A batch reads some parents with all their children, compares them with every warehouse that
//! loads them, and makes their files durable. Only then does it take locks: in one short
//! transaction it reads the rows again, and if they are the very same it deletes them by key and
//! enters the files in the ledger. A crash before that commit leaves pending files, which the next
//! run removes. After it, the ledger tells every load that these deletes were a purge.

mod config;
mod enrol;
mod erase;
mod family;
mod haul;
mod holder;
mod removal;
mod restore;
mod scout;
mod site;
mod sweep;
mod upkeep;
mod witness;

pub use config::{Age, Purge, PurgeEntry};
pub use erase::{Erased, Erasure, erase};
pub use family::likely_children;
pub use restore::{Restored, restore};
pub use sweep::{Tally, execute, rehearse};
pub use upkeep::{Batch, adopt, batches, check, install, plan, run, set_paused, status, uninstall, verify};

pub(crate) use site::settle;
