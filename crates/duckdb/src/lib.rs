//! DuckDB as a warehouse.
//!
//! One process at a time can hold a DuckDB file. A process that holds it for writing serves a
//! local socket, and every other oncommit process works through that.

mod answer;
mod dialect;
mod error;
mod guest;
mod holder;
mod host;
mod memory;
mod reader;
mod rewrite;
mod session;
mod warehouse;
mod wire;

pub use holder::CATALOG;
pub use reader::Select;
pub use warehouse::{DuckDb, File, in_memory, open};
