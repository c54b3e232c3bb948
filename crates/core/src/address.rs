//! Where a database server is, from a URL as providers hand them out.
//!
//! The standard URL grammar will not do: these may list several hosts or none, and passwords are
//! often pasted in unescaped. No error repeats the URL, since it may hold a password.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::{Error, Result, nearest};

/// Options of other drivers, which hosts put in the URLs that they hand out, and which mean nothing to us.
const FOREIGN: &str = "allowPublicKeyRetrieval ApplicationName autoReconnect characterEncoding charset checkout_timeout \
    client_encoding connection_limit connectTimeout encoding gssencmode keepalives keepalives_count \
    keepalives_idle keepalives_interval loc parseTime pgbouncer pool pool_timeout \
    prepared_statement_cache_size prepared_statements prepareThreshold reconnect \
    reWriteBatchedInserts serverTimezone socket_timeout socketTimeout sslnegotiation \
    statement_cache_size stringtype supa targetServerType tcpKeepAlive timeout timezone useUnicode";
/// Their ways to ask for TLS.
const ASKS_FOR_TLS: [&str; 5] = ["ssl", "tls", "useSSL", "requireSSL", "sslaccept"];

#[derive(Clone, Default)]
pub struct Address {
    pub user: Option<String>,
    pub password: Option<String>,
    pub hosts: Vec<(String, Option<u16>)>,
    pub database: Option<String>,
    options: Vec<(String, String)>,
    /// Where relative paths start.
    folder: PathBuf,
}

impl Address {
    /// `url` is what follows `scheme://`, and may have the `known` options.
    pub fn parse(url: &str, known: &[&str], folder: &Path) -> Result<Self> {
        let (place, options) = split_options(url);
        let (credentials, place) = place.rsplit_once('@').unwrap_or(("", place));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));

        // A server's error would repeat a password that it was given as part of a name.
        if [";password=", "?password="].iter().any(|stray| [database, options].concat().to_lowercase().contains(stray))
        {
            return Err(Error::config("the URL's options run together").help("write them as ?user=…&password=…"));
        }
        let after_password = options.split_once("password=").map_or("", |(_, rest)| rest);
        let option = |option: &str| match option.split_once('=') {
            Some((name, value)) if known.contains(&name) || is_foreign(name) => Ok((name.to_owned(), decode(value))),
            Some((name, _)) if after_password.contains(option) && nearest(name, known).is_none() => {
                Err(Error::config("the URL has an unknown option after its password")
                    .help("remove it, or write a & in the password as %26"))
            }
            Some((name, _)) if is_name(name) => Err(Error::config(format!("the URL has the unknown option {name}"))
                .help(
                    nearest(name, known).map_or_else(
                        || format!("it may have {}", known.join(", ")),
                        |it| format!("did you mean {it}?"),
                    ),
                )),
            _ => Err(Error::config("an option in the URL is not written as name=value")),
        };
        let filled = |text: &str| (!text.is_empty()).then(|| decode(text));
        Ok(Self {
            user: filled(user),
            password: filled(password),
            hosts: hosts.split(',').filter(|host| !host.is_empty()).map(host).collect::<Result<_>>()?,
            database: filled(database),
            options: options.split('&').filter(|option| !option.is_empty()).map(option).collect::<Result<_>>()?,
            folder: folder.to_owned(),
        })
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Whether an option of another driver asks for TLS, and if so whether for a checked certificate.
    pub fn foreign_tls(&self) -> Option<bool> {
        let asked = ASKS_FOR_TLS.iter().find_map(|name| self.option(name).filter(|it| !["false", "0"].contains(it)))?;
        Some(!["skip-verify", "accept_invalid_certs", "false", "require"].iter().any(|lax| asked.contains(lax)))
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.join(path)
    }

    /// A whole URL again, less its password.
    pub fn without_password(url: &str) -> String {
        let (place, options) = split_options(url);
        let (scheme, rest) = place.split_once("://").unwrap_or_default();
        let credentials =
            rest.rsplit_once('@').and_then(|(credentials, host)| Some((credentials.split_once(':')?.0, host)));
        let place = credentials.map_or(place.into(), |(user, host)| format!("{scheme}://{user}@{host}"));
        let options: Vec<_> = options.split('&').filter(|it| !it.is_empty() && !it.starts_with("password=")).collect();
        if options.is_empty() { place } else { format!("{place}?{}", options.join("&")) }
    }
}

/// Tries a URL's hosts in turn. If none will do, the error tells of each.
pub fn first_to_answer<H, T>(hosts: impl IntoIterator<Item = H>, connect: impl Fn(H) -> Result<T>) -> Result<T> {
    let mut failure = None::<Error>;
    for host in hosts {
        failure = Some(match (connect(host), failure) {
            (Err(error), Some(earlier)) if error.is_passing() => {
                Error { message: format!("{}; {}", earlier.message, error.message), ..error }
            }
            (Err(error), None) if error.is_passing() => error,
            (connected, _) => return connected,
        });
    }
    Err(failure.unwrap_or_else(|| Error::config("the URL names no host")))
}

/// A host as it stands before a port.
pub fn bracketed(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.into() }
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

/// Whether the way to it may lead over the internet, as far as its name tells.
pub fn is_public(host: &str) -> bool {
    const PRIVATE: [&str; 7] = ["internal", "local", "localhost", "localdomain", "lan", "svc", "arpa"];
    match host.parse() {
        Ok(IpAddr::V4(it)) => !(it.is_private() || it.is_loopback() || it.is_link_local() || it.is_unspecified()),
        Ok(IpAddr::V6(it)) => !(it.is_unique_local() || it.is_loopback() || it.is_unicast_link_local()),
        Err(_) if host.starts_with('/') => false,
        Err(_) => host.to_lowercase().rsplit_once('.').is_some_and(|(_, last)| !PRIVATE.contains(&last)),
    }
}

fn is_foreign(name: &str) -> bool {
    FOREIGN.split(' ').any(|foreign| foreign == name) || ASKS_FOR_TLS.contains(&name)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c))
}

/// A `?` that no option follows is part of a password.
fn split_options(url: &str) -> (&str, &str) {
    let starts_options =
        |&(at, _): &(usize, &str)| url[at + 1..].split_once('=').is_some_and(|(name, _)| is_name(name));
    url.match_indices('?').find(starts_options).map_or((url, ""), |(at, _)| (&url[..at], &url[at + 1..]))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn host(text: &str) -> Result<(String, Option<u16>)> {
    let (name, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((text, ""));
    let port = (!port.is_empty()).then(|| port.parse()).transpose().map_err(|_| {
        Error::config("the port in the URL is not a number up to 65535")
            .help("write user:password@host:port/database, with a ? in the password as %3F")
    })?;
    Ok((decode(name.trim_matches(['[', ']'])), port))
}

#[test]
fn awkward_urls_parse() {
    let parse = |url| Address::parse(url, &["host", "user"], Path::new(".")).unwrap();
    let pasted = parse("app:p@s/s?w#rd@[::1]:6432,b/shop?user=a@b");
    assert_eq!(pasted.password.as_deref(), Some("p@s/s?w#rd"));
    assert_eq!(pasted.hosts, [("::1".into(), Some(6432)), ("b".into(), None)]);
    assert_eq!(pasted.option("user"), Some("a@b"));
    assert_eq!(Address::without_password("x://db:1/shop?password=p&user=a@b"), "x://db:1/shop?user=a@b");
    for stray in ["db/shop;password=Sesame", "db/shop?user=a?password=Sesame", "db/shop?password=a&Sesame=b"] {
        let refusal = Address::parse(stray, &["user", "password"], Path::new(".")).err().unwrap();
        assert!(!refusal.to_string().contains("Sesame"));
    }
    assert_eq!(parse("app@/my%20shop?host=/run").database.as_deref(), Some("my shop"));
}

#[test]
fn a_name_tells_whether_a_host_is_public() {
    let private = ["db", "db.INTERNAL", "/run/my.db", "10.0.0.7", "127.0.0.2", "::1", "fd00::7"];
    assert!(!private.into_iter().any(is_public));
    assert!(["db.example.com", "db.example.com.", "203.0.113.7", "2001:db8::7"].into_iter().all(is_public));
}

#[test]
fn fuzz_urls() {
    oncommit_fuzz::text(&["x://app:p@s/s?w@[::1]:6432,b/my%20shop?user=a&host=/run"], |url| {
        _ = (Address::parse(url, &["host", "user"], Path::new(".")), Address::without_password(url));
    });
}
