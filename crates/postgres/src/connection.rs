//! One connection, used without async, and what its errors mean.

use std::cell::{Cell, RefCell};
use std::error::Error as _;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::SinkExt;
use oncommit_core::{Connection, Error, Kind, Pulse, Result, Row, first_to_answer, stop};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_postgres::{AsyncMessage, Client, SimpleQueryMessage};

use crate::{Server, locks, pooler};

const OUR_PATH: &str = "SET search_path = pg_catalog;";

pub struct Postgres {
    pub client: Client,
    prepared: RefCell<Vec<String>>,
    pub is_pooled: bool,
    /// A pooler would pass a session's settings on to the application, so there each request has its own.
    local_settings: RefCell<String>,
    /// Whether it has the role's search path, and not ours.
    pub has_own_path: Cell<bool>,
    pub hint: Arc<Notify>,
    runtime: Runtime,
    pulse: Option<Pulse>,
    /// With only the host that answered, since a second connection must reach the same one.
    pub server: Server,
    pub version: i64,
    pub role: String,
    pub database: String,
    pub database_id: i64,
    pub default_schema: String,
}

impl Postgres {
    pub fn connect(server: &Server) -> Result<Self> {
        let mut postgres = first_to_answer([server].into_iter().chain(&server.others), Self::connect_unwatched)?;
        postgres.pulse = Some(locks::pulse(&postgres.server, &postgres.role));
        Ok(postgres)
    }

    /// To the first host, with no heartbeat.
    pub fn connect_unwatched(server: &Server) -> Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| Error::unavailable(error.to_string()))?;
        let (tls, patience) =
            (server.tls.connector()?, server.config.get_connect_timeout().copied().unwrap_or_default());
        // The driver's own timeout covers neither the handshake nor the sign-in.
        let connected = wait(&runtime, async { timeout(patience, server.config.connect(tls)).await })?;
        let (client, mut connection) = connected
            .map_err(|_| Error::unavailable("it does not answer").help("see that a PostgreSQL server listens there"))
            .and_then(|connected| connected.map_err(refusal))
            .map_err(|error| error.about(format!("cannot connect to {}", server.place)))?;
        let hint = Arc::new(Notify::new());
        let hinted = hint.clone();
        runtime.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if matches!(message, AsyncMessage::Notification(_)) {
                    hinted.notify_one();
                }
            }
        });
        let (prepared, is_pooled, local_settings, has_own_path, role, database, default_schema) = Default::default();
        let mut postgres = Self {
            client,
            prepared,
            is_pooled,
            local_settings,
            has_own_path,
            hint,
            runtime,
            pulse: None,
            server: Server { others: Vec::new(), ..server.clone() },
            version: 0,
            role,
            database,
            database_id: 0,
            default_schema,
        };
        let session = postgres.select(include_str!("../sql/session.sql"))?.swap_remove(0);
        if session.int(0) < 140_000 {
            return Err(
                Error::refused(format!("this is PostgreSQL {}", session.int(0) / 10_000)).help("use 14 or later")
            );
        }
        [postgres.role, postgres.database] = [1, 2].map(|column| session.text(column).into());
        postgres.default_schema = match (session.optional(4), &server.schemas) {
            (None, Some(name)) => {
                let help = format!(
                    "create it, grant USAGE on it to {}, or put a name that has capitals in %22",
                    postgres.role
                );
                return Err(Error::refused(format!("the URL's schema {name} is not there, or is not for your tables"))
                    .help(help));
            }
            (found, _) => found.unwrap_or("public").into(),
        };
        (postgres.version, postgres.database_id) = (session.int(0), session.int(3));
        postgres.is_pooled = wait(&postgres.runtime, pooler::is_pooled(&postgres.client, session.int(5) as i32))?;
        // What we commit must outlive a crash, since the other database will rely on it.
        let durable = if session.flag(6) { "SET synchronous_commit = local;" } else { "" };
        let path = if postgres.is_pooled { "" } else { OUR_PATH };
        postgres.set(&[include_str!("../sql/settings.sql"), durable, path].concat())?;
        Ok(postgres)
    }

    fn set(&self, settings: &str) -> Result<()> {
        if !self.is_pooled {
            return self.execute(settings).map(drop);
        }
        self.local_settings.borrow_mut().push_str(&settings.replace("SET ", "SET LOCAL "));
        Ok(())
    }

    pub fn use_own_path(&self, is_own: bool) -> Result<()> {
        self.has_own_path.set(is_own);
        match (self.is_pooled, is_own) {
            (true, _) => Ok(()),
            (false, true) => self.set("RESET search_path"),
            (false, false) => self.set(OUR_PATH),
        }
    }

    pub fn with_settings(&self, sql: &str) -> String {
        // A transaction that has failed takes nothing but its end.
        if !self.is_pooled || sql.starts_with("ROLLBACK") {
            return sql.into();
        }
        let path = if self.has_own_path.get() { "DEFAULT" } else { "pg_catalog" };
        format!("{}SET LOCAL search_path = {path};\n{sql}", self.local_settings.borrow())
    }

    /// As `connect`, for a source, where the application must never queue behind our locks.
    pub fn connect_politely(server: &Server) -> Result<Self> {
        let postgres = Self::connect(server)?;
        postgres.set("SET lock_timeout = '250ms';")?;
        Ok(postgres)
    }

    /// `work` must not itself wait on a connection.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        wait(&self.runtime, work)?
    }

    /// A statement that does the same, for a query that is asked so often that planning it once pays.
    pub fn prepared(&self, query: String) -> Result<String> {
        if self.is_pooled {
            return Ok(query);
        }
        let mut prepared = self.prepared.borrow_mut();
        let number = prepared.iter().position(|known| *known == query).unwrap_or(prepared.len());
        if number == prepared.len() {
            self.execute(&format!("PREPARE oncommit{number} AS {query}"))?;
            prepared.push(query);
        }
        Ok(format!("EXECUTE oncommit{number}"))
    }

    /// `target` is a table and any list of its columns, and `text` is rows in COPY's own format.
    pub fn copy_in(&self, target: &str, text: Vec<u8>) -> Result<()> {
        self.wait(async {
            let mut sink = pin!(self.client.copy_in(&format!("COPY {target} FROM STDIN")).await.map_err(translate)?);
            sink.send(Bytes::from(text)).await.map_err(translate)?;
            sink.finish().await.map(drop).map_err(translate)
        })
    }

    fn ask(&self, sql: &str) -> Result<Vec<SimpleQueryMessage>> {
        self.wait(async { self.client.simple_query(&self.with_settings(sql)).await.map_err(translate) })
    }
}

/// Gives up if we are asked to stop, unless the work is quick.
fn wait<T>(runtime: &Runtime, work: impl Future<Output = T>) -> Result<T> {
    runtime.block_on(async {
        let mut work = pin!(work);
        loop {
            match timeout(Duration::from_millis(250), &mut work).await {
                Ok(done) => return Ok(done),
                Err(_) => stop::check()?,
            }
        }
    })
}

impl Connection for Postgres {
    fn execute(&self, sql: &str) -> Result<u64> {
        Ok(match self.ask(sql)?.pop() {
            Some(SimpleQueryMessage::CommandComplete(rows)) => rows,
            _ => 0,
        })
    }

    fn select(&self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.ask(sql)?.iter().filter_map(row).collect())
    }

    fn select_each(&self, statements: &[String]) -> Result<Vec<Vec<Row>>> {
        let messages = self.ask(&statements.join(";\n"))?;
        let results = messages.split_inclusive(|message| matches!(message, SimpleQueryMessage::CommandComplete(_)));
        let mut results: Vec<_> = results.map(|result| result.iter().filter_map(row).collect()).collect();
        Ok(results.split_off(results.len().saturating_sub(statements.len())))
    }
}

fn row(message: &SimpleQueryMessage) -> Option<Row> {
    let SimpleQueryMessage::Row(row) = message else { return None };
    Some(Row((0..row.len()).map(|index| row.get(index).map(str::to_owned)).collect()))
}

pub fn translate(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map_or(String::new(), |cause| format!(": {cause}"));
        return Error::new(Kind::Lost, format!("{error}{cause}"));
    };
    let (kind, help) = match refusal.code().code() {
        "55P03" => return Error::busy("another session holds a lock on it"),
        "40001" | "40P01" | "55006" | "57014" => (Kind::Busy, None),
        "53100" => (Kind::Unavailable, Some("free some space on the server's disk")),
        "28P01" => (Kind::Refused, Some("give the right password in the URL, PGPASSWORD or ~/.pgpass")),
        "28000" => (Kind::Refused, Some("check the user, sslmode and the server's pg_hba.conf")),
        "3D000" => (Kind::Refused, Some("mend the database's name in the URL")),
        "42501" => (Kind::Refused, Some("`oncommit check` names the grant that is missing")),
        code if code.starts_with("08") || code.starts_with("57P") => (Kind::Lost, None),
        code if code.starts_with("53") => (Kind::Unavailable, None),
        _ => (Kind::Refused, refusal.hint()),
    };
    Error { kind, message: refusal.message().into(), help: help.map(str::to_owned) }
}

/// For a statement on a table that was described a moment ago, and may have been migrated since.
pub fn translate_stale(error: tokio_postgres::Error) -> Error {
    let is_stale = error.code().is_some_and(|code| ["42P01", "42703", "42704", "3F000"].contains(&code.code()));
    let error = translate(error);
    if is_stale { Error::busy(error.message) } else { error }
}

fn refusal(error: tokio_postgres::Error) -> Error {
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    match translate(error) {
        _ if cause == "password missing" => {
            Error::refused("it wants a password").help("give it in the URL, PGPASSWORD or ~/.pgpass")
        }
        _ if cause.contains("does not allow writes") => {
            Error::unavailable("it is a standby").help("promote it, or add the primary's host to the URL")
        }
        _ if cause.contains("certificate") || cause.contains("support TLS") => Error::refused(cause)
            .help("check the host's name, give its authority as ?sslrootcert=FILE, or choose another sslmode"),
        Error { kind: Kind::Lost, .. } => {
            Error::unavailable(cause).help("see that the server is up, and the host and port in the URL")
        }
        error => error,
    }
}
