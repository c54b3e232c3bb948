//! One connection, and what its errors mean.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Value};
use oncommit_core::{Connection, Error, Kind, Pulse, Result, Row, first_to_answer, stop};

use crate::{Server, locks};

/// Makes the server read standard quoting, and refuse what it would otherwise clamp.
const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, sql_safe_updates = 0,
    sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
    sql_select_limit = 18446744073709551615, net_write_timeout = 3600, wait_timeout = 604800";

/// Well under the smallest `max_allowed_packet` in use.
pub const BYTES_PER_STATEMENT: usize = 1 << 20;

pub struct MySql {
    driver: RefCell<Conn>,
    _cancel: Arc<stop::Cancel>,
    pulse: Option<Pulse>,
    pub id: u32,
    /// With only the host that answered, since a second connection must reach the same one.
    pub server: Server,
    pub is_mariadb: bool,
    pub version: [u16; 3],
    /// As `user@host`.
    pub account: String,
    /// As the server spells it.
    pub database: String,
    pub folds_names: bool,
}

impl MySql {
    pub fn connect(server: &Server) -> Result<Self> {
        let mut mysql = first_to_answer([server].into_iter().chain(&server.others), Self::connect_unwatched)?;
        mysql.pulse = locks::pulse(&mysql);
        Ok(mysql)
    }

    /// To the first host, with no heartbeat.
    pub fn connect_unwatched(server: &Server) -> Result<Self> {
        let (driver, server) = (RefCell::new(dial(server)?), Server { others: Vec::new(), ..server.clone() });
        let id = driver.borrow().connection_id();
        let (same, kill) = (server.clone(), format!("KILL QUERY {id}"));
        let _cancel = stop::cancel_with(move || drop(dial(&same).map(|mut other| other.query_drop(&kill))));
        let (pulse, is_mariadb, version, account, database, folds_names) = Default::default();
        let mut mysql =
            Self { driver, _cancel, pulse, id, server, is_mariadb, version, account, database, folds_names };
        let session = mysql.select_one(&format!(
            "{SESSION}; SELECT version(), current_user(), database(), @@lower_case_table_names > 0, @@binlog_format,
               concat(@@read_only) IN ('0', 'OFF')"
        ))?;
        if mysql.server.places.len() > 1 && !session.flag(5) {
            let error = Error::unavailable(format!("cannot use {}: it is read-only", mysql.server.place));
            return Err(error.help("promote it, or add the primary's host to the URL"));
        }
        (mysql.is_mariadb, mysql.folds_names) = (session.text(0).contains("MariaDB"), session.flag(3));
        (mysql.account, mysql.database) = (session.text(1).into(), session.text(2).into());
        let mut numbers = session.text(0).split(['.', '-']).map_while(|number| number.parse().ok());
        mysql.version = mysql.version.map(|_| numbers.next().unwrap_or_default());
        if mysql.version < if mysql.is_mariadb { [10, 5, 0] } else { [8, 0, 17] } {
            let error = Error::refused(format!("this server is version {}", session.text(0)));
            return Err(error.help("use MySQL 8.0.17, MariaDB 10.5 or later"));
        }
        let limits = match mysql.is_mariadb {
            true => "max_statement_time = 0, in_predicate_conversion_threshold = 0",
            false if mysql.version < [8, 0, 30] => "max_execution_time = 0, range_optimizer_max_mem_size = 0",
            // A key that the server made up comes first in the binlog's rows, so the catalog must show it.
            false => {
                "max_execution_time = 0, range_optimizer_max_mem_size = 0, \
                 show_gipk_in_create_table_and_information_schema = ON"
            }
        };
        // Gap locks would hold up the application's inserts, but a statement binlog cannot do without.
        let isolation = if session.text(4) == "STATEMENT" { "REPEATABLE READ" } else { "READ COMMITTED" };
        mysql.execute(&format!("SET {limits}; SET SESSION TRANSACTION ISOLATION LEVEL {isolation}"))?;
        Ok(mysql)
    }

    /// As `connect`, for a source, where the application must never queue behind our locks for long.
    pub fn connect_politely(server: &Server) -> Result<Self> {
        let mysql = Self::connect(server)?;
        mysql.execute("SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1")?;
        Ok(mysql)
    }

    /// The account in SQL.
    pub fn grantee(&self) -> String {
        let (user, host) = self.account.rsplit_once('@').unwrap_or_default();
        format!("{}@{}", oncommit_core::sql::literal(user), oncommit_core::sql::literal(host))
    }

    /// Gives `take` each row of each statement, and returns how many rows the last one changed.
    pub fn stream(&self, sql: &str, mut take: impl FnMut(&mysql::Row) -> Result<()>) -> Result<u64> {
        let mut driver = self.driver.borrow_mut();
        let mut changed = 0;
        let mut results = driver.query_iter(sql).map_err(translate)?;
        while let Some(mut rows) = results.iter() {
            changed = rows.affected_rows();
            for row in rows.by_ref() {
                take(&row.map_err(translate)?)?;
            }
        }
        Ok(changed)
    }

    /// `insert` goes up to VALUES, and each of `rows` is in its brackets.
    pub fn insert(&self, insert: &str, rows: impl Iterator<Item = Result<String>>) -> Result<()> {
        let (mut rows, mut values) = (rows.peekable(), String::new());
        while let Some(row) = rows.next() {
            values.extend([if values.is_empty() { "" } else { "," }, &row?]);
            if values.len() >= BYTES_PER_STATEMENT || rows.peek().is_none() {
                self.execute(&format!("{insert} VALUES {}", std::mem::take(&mut values)))?;
            }
        }
        Ok(())
    }

    /// `information_schema` leaves out a table that is being altered, with only a warning.
    pub fn select_catalog(&self, sql: &str) -> Result<Vec<Row>> {
        const SKIPPED_OR_TIMED_OUT: [i64; 2] = [1684, 1205];
        let rows = self.select(sql)?;
        let has_warnings = self.driver.borrow().warnings() > 0;
        if has_warnings && self.select("SHOW WARNINGS")?.iter().any(|row| SKIPPED_OR_TIMED_OUT.contains(&row.int(1))) {
            return Err(Error::busy("a table was being altered while the catalog was read"));
        }
        Ok(rows)
    }

    /// The columns that one statement would give, without running it.
    pub fn describe(&self, sql: &str) -> Result<Vec<mysql::Column>> {
        Ok(self.driver.borrow_mut().prep(sql).map_err(translate)?.columns().to_vec())
    }

    pub fn into_driver(self) -> Conn {
        self.driver.into_inner()
    }
}

/// On a thread of its own, since the driver's timeout covers neither the handshake nor the sign-in.
fn dial(server: &Server) -> Result<Conn> {
    let (sender, receiver) = mpsc::channel();
    let (options, tls_is_optional) = (server.options.clone(), server.tls_is_optional);
    thread::spawn(move || {
        sender
            .send(match Conn::new(options.clone()) {
                Err(mysql::Error::DriverError(DriverError::TlsNotSupported)) if tls_is_optional => {
                    Conn::new(options.ssl_opts(None))
                }
                dialled => dialled,
            })
            .ok();
    });
    let start = Instant::now();
    let dialled = loop {
        match receiver.recv_timeout(Duration::from_millis(250)) {
            Ok(dialled) => break dialled.map_err(refusal),
            Err(mpsc::RecvTimeoutError::Timeout) if start.elapsed() < server.patience => stop::check()?,
            Err(_) => break Err(Error::unavailable("it does not answer").help("see that a MySQL server listens there")),
        }
    };
    dialled.map_err(|error| error.about(format!("cannot connect to {}", server.place)))
}

/// The text protocol has only bytes and NULL.
pub fn bytes(row: &mysql::Row, column: usize) -> Option<&[u8]> {
    if let Some(Value::Bytes(bytes)) = row.as_ref(column) { Some(bytes) } else { None }
}

impl Connection for MySql {
    fn execute(&self, sql: &str) -> Result<u64> {
        self.stream(sql, |_| Ok(()))
    }

    fn select(&self, sql: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.stream(sql, |row| {
            let text = |column| Some(String::from_utf8_lossy(bytes(row, column)?).into_owned());
            rows.push(Row((0..row.len()).map(text).collect()));
            Ok(())
        })?;
        Ok(rows)
    }
}

const STALE: &str = "it was migrated while it was being read";

pub fn translate(error: mysql::Error) -> Error {
    let mysql::Error::MySqlError(refusal) = error else {
        return Error::new(Kind::Lost, cause(&error));
    };
    let (kind, help) = match refusal.code {
        1205 | 3572 => return Error::busy("another session holds a lock on it"),
        1317 if stop::requested() => (Kind::Interrupted, None),
        1412 => return Error::busy(STALE),
        1213 | 1020 | 1317 | 1969 => (Kind::Busy, None),
        1021 | 1114 | 3675 => (Kind::Unavailable, Some("free some space on the server's disk")),
        1040 | 1203 | 1226 => (Kind::Unavailable, None),
        1053 | 1927 | 4031 | 1152..=1161 if refusal.code != 1153 => (Kind::Lost, None),
        1045 | 1698 => (Kind::Refused, Some("give the right user and password in the URL, or in MYSQL_PWD")),
        1049 => (Kind::Refused, Some("mend the database's name in the URL")),
        1044 => (Kind::Refused, Some("mend the database's name, or GRANT this user rights on it")),
        1142 | 1143 | 1227 | 1419 => (Kind::Refused, Some("`oncommit check` names the grant that is missing")),
        1153 => (Kind::Refused, Some("SET GLOBAL max_allowed_packet = 1073741824")),
        _ => (Kind::Refused, None),
    };
    Error { kind, message: refusal.message, help: help.map(str::to_owned) }
}

/// For a statement on a table that was described a moment ago, and may have been migrated since.
pub fn stale(error: Error) -> Error {
    let is_stale = error.message.starts_with("Unknown column") || error.message.ends_with("doesn't exist");
    if is_stale && error.kind == Kind::Refused { Error::busy(STALE) } else { error }
}

fn cause(error: &mysql::Error) -> String {
    match error {
        _ if error.to_string().contains("close_notify") => "the connection was closed".into(),
        mysql::Error::IoError(cause) => cause.to_string(),
        mysql::Error::CodecError(cause) => cause.to_string(),
        mysql::Error::DriverError(DriverError::CouldNotConnect(Some((_, cause, _)))) => cause.clone(),
        mysql::Error::DriverError(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

fn refusal(error: mysql::Error) -> Error {
    let lacks_tls = matches!(error, mysql::Error::DriverError(DriverError::TlsNotSupported));
    match translate(error) {
        _ if lacks_tls => {
            Error::refused("it has no TLS").help("set TLS up on the server, or change ssl-mode in the URL")
        }
        error if error.message.contains("certificate") => Error::refused(error.message)
            .help("check the host's name, give its authority as ?ssl-ca=FILE, or choose another ssl-mode"),
        Error { kind: Kind::Lost, message, .. } => {
            Error::unavailable(message).help("see that the server is up, and the host and port in the URL")
        }
        error => error,
    }
}
