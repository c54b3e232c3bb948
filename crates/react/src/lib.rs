//! Delivers the messages that triggers queue. Knows the engines' traits, and never an engine.

mod claim;
mod config;
mod courier;
pub mod deliveries;
mod dispatch;
mod lookup;
mod mail;
mod message;
mod parcel;
pub mod queue;
mod rehearsal;
mod site;
mod template;
mod triage;
mod upkeep;
mod worker;

pub use config::{Email, Reaction, ReactionEntry};
pub use mail::Mail;
pub use rehearsal::{Sample, rehearse};
pub use upkeep::{adopt, check, install, plan, set_paused, status, uninstall};
pub use worker::run;
