//! PostgreSQL as a source and as a warehouse.

mod catalog;
mod connection;
mod decode;
mod dialect;
mod feed;
mod locks;
mod numeric;
mod outbox;
mod pgoutput;
mod pooler;
mod rows;
mod server;
mod slot;
mod source;
mod tls;
mod triggers;
mod types;
mod warehouse;
mod writer;

pub use server::Server;
