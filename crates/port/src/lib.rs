//! Listens on TCP, and serves DuckDB warehouses over the PostgreSQL protocol.
//!
//! Each connection has a thread, and each running query another. pgwire reads and writes the
//! messages and does SCRAM. Its own server is not used, since that holds a whole result in memory.

mod catalog;
mod cells;
mod extended;
pub mod listen;
mod literals;
mod login;
mod parameters;
mod query;
mod session;
mod statement;
mod types;
mod wire;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use oncommit_core::{Access, Error, Period, Result};
use oncommit_duckdb::File;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::listen::Seats;
use crate::query::Halt;

const MOST_CONNECTIONS: usize = 100;
const MOST_QUERIES: usize = 4;

/// DuckDB warehouses, read-only, over the PostgreSQL protocol.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    /// Such as "127.0.0.1:5439".
    #[serde(deserialize_with = "listen::address")]
    #[schemars(with = "String")]
    pub listen: SocketAddr,
    /// For any user name.
    pub password: String,
    /// A PEM certificate. With it, TLS is required.
    pub cert: Option<PathBuf>,
    /// The certificate's PEM key.
    pub key: Option<PathBuf>,
    /// How long a query may take, with the reading of its rows. The default is "5min".
    pub timeout: Option<Period>,
}

/// The id and the secret with which a client cancels.
type SessionKey = (i32, i32);

/// What all connections share.
struct Port {
    /// Each with the access that keeps a load from waiting for the file.
    warehouses: HashMap<String, (File, Access)>,
    secret: login::Secret,
    tls: Option<Arc<rustls::ServerConfig>>,
    timeout: Duration,
    seats: Seats,
    /// The queries of each session.
    sessions: Mutex<HashMap<SessionKey, Vec<Arc<Halt>>>>,
}

impl Sql {
    /// An error comes with its key.
    pub fn validate(&self) -> std::result::Result<(), (&'static str, Error)> {
        if self.password.is_empty() {
            return Err((
                "password",
                Error::config("the password is empty").help("no port gives rows without a credential"),
            ));
        }
        if self.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            return Err(("timeout", Error::config("no query could end in time").help("write such as \"5min\"")));
        }
        Ok(())
    }

    pub fn tls(&self, folder: &Path) -> Result<Option<Arc<rustls::ServerConfig>>> {
        listen::tls(folder, self.cert.as_deref(), self.key.as_deref())
    }

    /// Until we are asked to stop.
    pub fn serve(&self, folder: &Path, warehouses: HashMap<String, (File, Access)>) -> Result<()> {
        let port = Arc::new(Port {
            warehouses,
            secret: login::Secret::new(&self.password, self.cert.as_ref().map(|cert| folder.join(cert)))?,
            tls: self.tls(folder)?,
            timeout: self.timeout.map_or(Duration::from_secs(300), |timeout| timeout.0),
            seats: Seats::new(MOST_QUERIES),
            sessions: Mutex::default(),
        });
        let listener = listen::bind(self.listen)?;
        tracing::info!("sql: listening on {}", listener.address);
        listener.serve(MOST_CONNECTIONS, &wire::turned_away(), |stream| drop(session::attend(&port, stream)));
        Ok(())
    }
}
