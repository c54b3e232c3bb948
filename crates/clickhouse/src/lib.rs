//! ClickHouse as a warehouse, over HTTP.
//!
//! It has no transactions, locks or cheap updates, and this crate makes them of what it does have,
//! so that loads treat it like any other warehouse.
//!
//! - A table is a view of a ReplacingMergeTree, in which a later row replaces an earlier one and a
//!   tombstone hides it. So every write is an INSERT: see `stored`.
//! - A connection that writes has a database of its own, which holds its locks and scratch tables.
//!   Whoever finds it silent renames that database, and its every request then fails: see `session`.
//! - A transaction writes to tables in there. Its commit lists them, and then moves each one's parts
//!   into place at once. After a crash the next session finishes the list. So a batch takes effect
//!   once and whole, though a reader may see one table move before another.

mod answer;
mod connection;
mod dialect;
mod server;
mod session;
mod statement;
mod stored;
mod transaction;
mod types;
mod warehouse;

pub use server::Server;
