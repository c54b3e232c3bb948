//! Where a ClickHouse server is, and how to sign in.

use std::path::{Path, PathBuf};
use std::{env, fs};

use oncommit_core::{Address, Error, Result, Warehouse, bracketed, is_loopback};
use reqwest::Certificate;

const OPTIONS: [&str; 4] = ["user", "password", "secure", "sslrootcert"];
const PLAIN_PORT: u16 = 8123;
const SECURE_PORT: u16 = 8443;

#[derive(Clone)]
pub struct Server {
    pub(crate) url: String,
    pub(crate) user: String,
    pub(crate) password: Option<String>,
    pub(crate) database: String,
    pub(crate) is_local: bool,
    authority: Option<PathBuf>,
}

impl Server {
    /// `url` is what follows `clickhouse://`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self> {
        let address = Address::parse(url, &OPTIONS, folder)?;
        let [(host, port)] = &address.hosts[..] else {
            return Err(Error::config("the URL must name one host").help("write clickhouse://user@host:8123/database"));
        };
        if matches!(port, Some(9000 | 9440)) {
            return Err(
                Error::config("that is the port of the native protocol").help("name the HTTP port, 8123 or 8443")
            );
        }
        let is_secure = match address.option("secure").map(str::to_lowercase).as_deref() {
            None if address.foreign_tls().is_some() => true,
            None => *port == Some(SECURE_PORT) || !is_loopback(host) && *port != Some(PLAIN_PORT),
            Some("true" | "1") => true,
            Some("false" | "0") => false,
            Some(_) => return Err(Error::config("secure is neither true nor false")),
        };
        let (scheme, usual_port) = if is_secure { ("https", SECURE_PORT) } else { ("http", PLAIN_PORT) };
        let setting = |name, in_url: &Option<String>, variable| {
            address.option(name).map(str::to_owned).or_else(|| in_url.clone()).or_else(|| env::var(variable).ok())
        };
        Ok(Self {
            url: format!("{scheme}://{}:{}", bracketed(host), port.unwrap_or(usual_port)),
            user: setting("user", &address.user, "CLICKHOUSE_USER").unwrap_or("default".into()),
            password: setting("password", &address.password, "CLICKHOUSE_PASSWORD"),
            database: address.database.clone().unwrap_or("default".into()),
            is_local: is_loopback(host),
            authority: address.option("sslrootcert").map(|path| address.path(path)),
        })
    }

    pub fn warehouse(&self) -> Result<Box<dyn Warehouse>> {
        crate::warehouse::open(self)
    }

    /// The only authorities to trust, if the URL names any.
    pub(crate) fn authorities(&self) -> Result<Option<Vec<Certificate>>> {
        let read = |path: &PathBuf| {
            let found = fs::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
            found.ok_or_else(|| Error::config(format!("cannot read certificates in {}", path.display())))
        };
        self.authority.as_ref().map(read).transpose()
    }
}
