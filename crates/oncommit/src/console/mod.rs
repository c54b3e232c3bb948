//! The web console, its JSON API, `/metrics` and `/healthz`.

mod api;
mod gate;
mod http;
mod metrics;
mod monitor;
mod outline;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use oncommit_core::{Error, Result};
use oncommit_port::listen::{self, Seats};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_rustls::rustls::ServerConfig;

use self::gate::Gate;
use self::monitor::Monitor;
use crate::config::Config;

const MOST_CONNECTIONS: usize = 256;
const MOST_COMMANDS: usize = 6;

/// The web console, its JSON API, /metrics and /healthz.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Console {
    /// Such as "127.0.0.1:7070".
    #[serde(deserialize_with = "listen::address")]
    #[schemars(with = "String")]
    listen: SocketAddr,
    /// Without it, the console is for loopback only, by a link that `run` shows.
    password: Option<String>,
    /// A PEM certificate, for HTTPS.
    cert: Option<PathBuf>,
    /// The certificate's PEM key.
    key: Option<PathBuf>,
}

/// What all connections share.
struct Server<'a> {
    config: &'a Config,
    gate: Gate,
    monitor: Monitor<'a>,
    seats: Seats,
}

impl Console {
    pub fn validate(&self) -> Result<()> {
        match self.password.as_deref() {
            Some("") => Err(Error::config("the password is empty").help("give one, or remove the key")),
            None if !self.listen.ip().is_loopback() => Err(Error::config("a console beyond loopback needs a password")
                .help("add password = \"${CONSOLE_PASSWORD}\"")),
            _ => Ok(()),
        }
    }

    /// Reads the certificate and the key, if there are any.
    pub fn tls(&self, folder: &Path) -> Result<Option<Arc<ServerConfig>>> {
        listen::tls(folder, self.cert.as_deref(), self.key.as_deref())
    }

    /// Until we are asked to stop.
    pub fn serve(&self, config: &Config) -> Result<()> {
        let tls = self.tls(&config.folder)?;
        let listener = listen::bind(self.listen)?;
        let url = format!("{}://{}/", if tls.is_some() { "https" } else { "http" }, listener.address);
        let gate = Gate::new(self.password.as_deref(), &url, &config.folder)?;
        let server = Server { config, gate, monitor: Monitor::new(config)?, seats: Seats::new(MOST_COMMANDS) };
        tracing::info!("console: listening on {url}");
        thread::scope(|scope| {
            server.monitor.start(scope);
            listener
                .serve(MOST_CONNECTIONS, http::TURNED_AWAY, |stream| drop(http::attend(&server, stream, tls.clone())));
            server.monitor.close();
        });
        Ok(())
    }
}
