//! Keeps a warehouse equal to its source. Knows the engines' traits, and never an engine.

mod adopt;
mod apply;
mod batch;
mod books;
mod cascade;
mod check;
mod config;
mod copy;
mod digest;
mod install;
mod life;
mod mapping;
mod partitions;
mod plan;
mod poll;
mod publish;
mod session;
mod shape;
mod stage;
mod status;
mod survey;
mod uninstall;
mod verify;
mod worker;

pub use adopt::{Adoption, adopt};
pub use books::set_paused;
pub use check::{Finding, check};
pub use config::{Databases, Entry, Load, TableOptions, heading};

pub use plan::{Plan, plan};
pub use status::{State, Status, status};
pub use uninstall::{installed_entries, uninstall, uninstall_unknown};
pub use verify::{Difference, Verdict, Verified, verify};
pub use worker::{Until, repair, run};
