//! Where a MySQL server is, and how to sign in.

use std::env;
use std::path::Path;
use std::time::Duration;

use mysql::consts::CapabilityFlags;
use mysql::{ClientIdentity, OptsBuilder, SslOpts};
use oncommit_core::{Address, Error, Result, Source, Warehouse, bracketed};

const OPTIONS: [&str; 10] = [
    "socket",
    "user",
    "password",
    "ssl-mode",
    "sslmode",
    "sslMode",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "connect_timeout",
];

#[derive(Clone)]
pub struct Server {
    pub(crate) options: OptsBuilder,
    /// Whether to go on in the clear where the server has no TLS.
    pub(crate) tls_is_optional: bool,
    pub(crate) patience: Duration,
    /// Its host and port.
    pub(crate) place: String,
    /// Those of all the URL's hosts.
    pub(crate) places: Vec<String>,
    /// The same settings for its other hosts, to try in turn.
    pub(crate) others: Vec<Self>,
}

impl Server {
    /// `url` is what follows `mysql://`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self> {
        let address = Address::parse(url, &OPTIONS, folder)?;
        let setting = |name: &str, in_url: &Option<String>, variable: &str| {
            address.option(name).map(str::to_owned).or_else(|| in_url.clone()).or_else(|| env::var(variable).ok())
        };
        let database = address
            .database
            .clone()
            .ok_or_else(|| Error::config("the URL names no database").help("write mysql://user@host/database"))?;
        let mut hosts: Vec<_> =
            address.hosts.iter().map(|(host, port)| (bracketed(host), port.unwrap_or(3306))).collect();
        if hosts.is_empty() {
            hosts.push(("localhost".into(), 3306));
        }
        let seconds = address.option("connect_timeout").map_or(Ok(10), str::parse);
        let patience = Duration::from_secs(seconds.map_err(|_| Error::config("connect_timeout is not a number"))?)
            .max(Duration::from_secs(1));
        let socket = address.option("socket").map(|path| address.path(path).display().to_string());
        let (tls, tls_is_optional) = tls(&address)?;
        let options = OptsBuilder::new()
            .socket(socket.clone())
            .prefer_socket(false)
            .user(setting("user", &address.user, "USER"))
            .pass(setting("password", &address.password, "MYSQL_PWD"))
            .db_name(Some(&database))
            .ssl_opts(tls.filter(|_| socket.is_none()))
            .tcp_connect_timeout(Some(patience))
            .tcp_keepalive_time_ms(Some(15_000))
            .tcp_keepalive_probe_interval_secs(Some(5))
            .tcp_keepalive_probe_count(Some(3))
            .tcp_user_timeout_ms(Some(30_000))
            .max_allowed_packet(Some(1 << 30))
            .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS)
            .connect_attrs(Some([("program_name", "oncommit")].into()));
        let place = |(host, port): &(String, u16)| socket.clone().unwrap_or(format!("{host}:{port}"));
        let on = |host: &(String, u16)| Self {
            options: options.clone().ip_or_hostname(Some(&host.0)).tcp_port(host.1),
            tls_is_optional,
            patience,
            place: place(host),
            places: hosts.iter().map(place).collect(),
            others: Vec::new(),
        };
        Ok(Self { others: hosts[1..].iter().map(on).collect(), ..on(&hosts[0]) })
    }

    pub fn source(&self) -> Result<Box<dyn Source>> {
        crate::source::open(self)
    }

    pub fn warehouse(&self) -> Result<Box<dyn Warehouse>> {
        crate::warehouse::open(self)
    }
}

/// The modes are those of MySQL's own client. Also says whether TLS may be done without.
fn tls(address: &Address) -> Result<(Option<SslOpts>, bool)> {
    let file = |name| address.option(name).map(|path| address.path(path));
    let identity =
        file("ssl-cert").zip(file("ssl-key")).map(|(certificate, key)| ClientIdentity::new(certificate, key));
    let checked = SslOpts::default().with_root_cert_path(file("ssl-ca")).with_client_identity(identity);
    let unchecked = checked.clone().with_danger_accept_invalid_certs(true).with_danger_skip_domain_validation(true);
    let foreign = address.foreign_tls().map(|checks| if checks { "verify_identity" } else { "required" });
    let mode = ["ssl-mode", "sslmode", "sslMode"].iter().find_map(|name| address.option(name)).or(foreign);
    let mode = mode.map(|it| it.to_lowercase().replace('-', "_"));
    Ok(match mode.as_deref() {
        Some("disabled" | "disable") => (None, false),
        // The driver always trusts the public authorities too, so only the name proves anything.
        Some("verify_ca" | "verify_identity" | "verify_full") => (Some(checked), false),
        None if address.hosts.iter().any(|(host, _)| oncommit_core::is_public(host)) => (Some(checked), false),
        None | Some("required" | "require") if file("ssl-ca").is_some() => (Some(checked), false),
        Some("required" | "require") => (Some(unchecked), false),
        None | Some("preferred" | "prefer") => (Some(unchecked), true),
        Some(mode) => {
            let help = "write one of disabled, preferred, required, verify_ca, verify_identity";
            return Err(Error::config(format!("ssl-mode cannot be {mode}")).help(help));
        }
    })
}
