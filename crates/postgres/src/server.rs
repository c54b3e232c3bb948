//! Where a PostgreSQL server is and how to sign in, by libpq's rules: the URL, then the
//! environment, then `~/.pgpass`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use oncommit_core::{Address, Error, Result, Source, Warehouse};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, TargetSessionAttrs};

use crate::locks;
use crate::tls::Tls;

const OPTIONS: [&str; 16] = [
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "channel_binding",
    "connect_timeout",
    "application_name",
    "options",
    "target_session_attrs",
    "schema",
    "currentSchema",
];

#[derive(Clone)]
pub struct Server {
    pub(crate) config: Config,
    pub(crate) tls: Tls,
    /// Its host and port, for messages.
    pub(crate) place: String,
    /// The schemas that the URL asks for, of which one must exist.
    pub(crate) schemas: Option<String>,
    /// The same settings for the URL's other hosts, to try in turn.
    pub(crate) others: Vec<Self>,
}

impl Server {
    /// `url` is what follows `postgres://`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self> {
        let address = Address::parse(url, &OPTIONS, folder)?;
        let setting = |name: &str, in_url: &Option<String>, variable: &str| {
            let from_environment = || env::var(variable).ok().filter(|value| !value.is_empty());
            address.option(name).map(str::to_owned).or_else(|| in_url.clone()).or_else(from_environment)
        };
        let number = |name: &str, variable: &str, default: u16| {
            let invalid = |_| Error::config(format!("{name} in the URL, or {variable}, is not a number"));
            setting(name, &None, variable).map_or(Ok(default), |text| text.parse().map_err(invalid))
        };

        let mut config = Config::new();
        let default_port = number("port", "PGPORT", 5432)?;
        let mut hosts: Vec<_> =
            address.hosts.iter().map(|(host, port)| (host.clone(), port.unwrap_or(default_port))).collect();
        if address.option("host").is_some() || hosts.iter().all(|(host, _)| host.is_empty()) {
            let port = hosts.first().map_or(default_port, |(_, port)| *port);
            hosts = vec![(setting("host", &None, "PGHOST").unwrap_or_else(|| socket_folder(port).into()), port)];
        }
        let user = setting("user", &address.user, "PGUSER").or_else(|| env::var("USER").ok());
        let database = setting("dbname", &address.database, "PGDATABASE").or_else(|| user.clone());
        user.as_ref().map(|user| config.user(user));
        database.as_ref().map(|database| config.dbname(database));
        let schema = address.option("schema").or(address.option("currentSchema")).filter(|schema| *schema != "public");
        let path = schema.map(|schema| format!("-c search_path={}", schema.replace('\\', r"\\").replace(' ', r"\ ")));
        setting("options", &path, "PGOPTIONS").map(|options| config.options(options));
        if address.option("channel_binding") == Some("require") {
            config.channel_binding(ChannelBinding::Require);
        }
        config.target_session_attrs(match address.option("target_session_attrs") {
            Some("read-write" | "primary") => TargetSessionAttrs::ReadWrite,
            Some("read-only" | "standby") => TargetSessionAttrs::ReadOnly,
            None if hosts.len() > 1 => TargetSessionAttrs::ReadWrite,
            _ => TargetSessionAttrs::Any,
        });

        let file = |name, variable| setting(name, &None, variable).map(|path| address.path(&path));
        let files = [file("sslrootcert", "PGSSLROOTCERT"), file("sslcert", "PGSSLCERT"), file("sslkey", "PGSSLKEY")];
        let foreign = address.foreign_tls().map(|checks| if checks { "verify-full" } else { "require" }.into());
        let safe = hosts.iter().any(|(host, _)| oncommit_core::is_public(host)).then_some("verify-full");
        let tls = Tls::new(setting("sslmode", &foreign, "PGSSLMODE").as_deref().or(safe), files)?;
        let is_local = hosts.iter().all(|(host, _)| host.starts_with('/'));
        config
            .ssl_mode(tls.negotiation(is_local))
            .application_name(locks::application_name(address.option("application_name")))
            .connect_timeout(Duration::from_secs(number("connect_timeout", "PGCONNECT_TIMEOUT", 10)?.max(1).into()))
            .keepalives_idle(Duration::from_secs(15))
            .keepalives_interval(Duration::from_secs(5))
            .keepalives_retries(3)
            .tcp_user_timeout(Duration::from_secs(30));
        let on = |(host, port): &(String, u16)| {
            let (mut config, tls) = (config.clone(), tls.clone());
            let stored = || stored_password([host, &port.to_string(), database.as_ref()?, user.as_ref()?]);
            setting("password", &address.password, "PGPASSWORD").or_else(stored).map(|it| config.password(it));
            config.host(host).port(*port);
            Self {
                config,
                tls,
                place: format!("{host}:{port}"),
                schemas: schema.map(str::to_owned),
                others: Vec::new(),
            }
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

fn socket_folder(port: u16) -> &'static str {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    ["/var/run/postgresql", "/tmp"].into_iter().find(has_socket).unwrap_or("localhost")
}

/// `wanted` is the host, port, database and user.
fn stored_password(mut wanted: [&str; 4]) -> Option<String> {
    let path = env::var_os("PGPASSFILE").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".pgpass")))?;
    path.metadata().ok().filter(|found| found.mode() & 0o077 == 0)?;
    if wanted[0].starts_with('/') {
        wanted[0] = "localhost";
    }
    fs::read_to_string(path).ok()?.lines().find_map(|line| {
        let (mut fields, mut characters) = (vec![String::new()], line.chars());
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.extend(characters.next()),
                _ => fields.last_mut()?.push(character),
            }
        }
        fields
            .iter()
            .zip(wanted)
            .all(|(field, wanted)| field == "*" || field == wanted)
            .then(|| fields.get(4).cloned())?
    })
}
