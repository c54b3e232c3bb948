//! SQLite as a source.

mod catalog;
mod connection;
mod decode;
mod feed;
mod index;
mod outbox;
mod rows;
mod source;
mod triggers;
mod types;
mod writer;

pub use source::open;
