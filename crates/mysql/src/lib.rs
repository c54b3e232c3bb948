//! MySQL and MariaDB as a source and as a warehouse.

mod binlog;
mod catalog;
mod connection;
mod decode;
mod dialect;
mod feed;
mod grants;
mod locks;
mod outbox;
mod partitions;
mod rows;
mod server;
mod source;
mod triggers;
mod types;
mod warehouse;
mod writer;

pub use server::Server;
