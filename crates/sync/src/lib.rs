//! Keeps the data that services share in step. Knows the engines' traits, and never an engine.
//!
//! The bus gives each entity's events one order, and every service runs the same [`rule`] over them.
//! What a service knows of an entity, its place on the bus and its row all commit together.

mod bus;
mod config;
pub mod conflicts;
mod envelope;
mod feed;
mod flights;
mod link;
mod packing;
mod replica;
mod rows;
mod rule;
#[cfg(test)]
mod simulation;
mod site;
mod step;
mod store;
mod survey;
mod touches;
mod upkeep;
mod values;
mod worker;
mod writes;

pub use bus::BusConfig;
pub use config::{ServiceEntry, Topic};
pub use survey::verify;
pub use upkeep::{adopt, check, plan, set_paused, status, uninstall};
pub use worker::{install, repair, run};
