//! Requests to the server, and what their errors mean.

use std::io::{BufRead, BufReader, Read};
use std::str::Utf8Chunk;
use std::sync::Arc;
use std::time::Duration;

use oncommit_core::*;
use reqwest::blocking::{Client, Response};
use serde_json::value::RawValue;

use crate::Server;

/// They make it read SQL as other warehouses do. A view must carry them itself.
pub const STANDARD: [(&str, &str); 3] =
    [("join_use_nulls", "1"), ("prefer_column_name_to_alias", "1"), ("cast_keep_nullable", "1")];
/// They make each answer exact, and each write finished when it is answered.
const EXACT: [(&str, &str); 12] = [
    ("async_insert", "0"),
    ("mutations_sync", "1"),
    ("database_atomic_wait_for_drop_and_detach_synchronously", "1"),
    ("max_table_size_to_drop", "0"),
    ("max_query_size", "268435456"),
    ("input_format_arrow_allow_missing_columns", "0"),
    ("output_format_arrow_compression_method", "none"),
    ("output_format_arrow_string_as_string", "0"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("output_format_json_quote_denormals", "1"),
    ("output_format_json_validate_utf8", "0"),
    ("output_format_decimal_trailing_zeros", "1"),
];
pub const ROWS: &str = "JSONCompactEachRow";

#[derive(Clone)]
pub struct Http {
    client: Client,
    pub server: Arc<Server>,
    /// Where names without a database are looked for.
    pub database: String,
}

impl Http {
    pub fn new(server: &Server) -> Result<Self> {
        // The server ends an idle connection after a few seconds.
        let mut builder = Client::builder().pool_idle_timeout(Duration::from_secs(2)).user_agent("oncommit");
        builder = builder.timeout(None).connect_timeout(Duration::from_secs(10)).tcp_keepalive(Duration::from_secs(15));
        builder = if server.is_local { builder.no_proxy() } else { builder };
        if let Some(authorities) = server.authorities()? {
            builder = builder.tls_certs_only(authorities);
        }
        let client = builder.redirect(reqwest::redirect::Policy::none()).build().map_err(lost)?;
        Ok(Self { client, server: server.clone().into(), database: server.database.clone() })
    }

    pub fn within(&self, database: &str) -> Self {
        Self { database: database.into(), ..self.clone() }
    }

    pub fn post(&self, parameters: &[(&str, &str)], body: Vec<u8>) -> Result<Response> {
        let (Server { url, user, password, .. }, mut query) =
            (&*self.server, form_urlencoded::Serializer::new(String::new()));
        query.append_pair("database", &self.database).extend_pairs(EXACT).extend_pairs(parameters);
        let request = self.client.post(format!("{url}/?{}", query.finish())).basic_auth(user, password.as_ref());
        let response = request.body(body).send().map_err(|error| unanswered(url, error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, mut text) = (response.status(), String::new());
        response.take(1 << 16).read_to_string(&mut text).ok();
        Err(self.refusal(&text).unwrap_or_else(|| {
            Error::unavailable(format!("{url} answers {status}")).help("see that ClickHouse's HTTP port is there")
        }))
    }

    /// One statement of ours. An error that comes late cuts the answer off.
    pub fn ask(&self, sql: &str, format: &str) -> Result<Response> {
        self.post(&[&STANDARD[..], &[("default_format", format)]].concat(), escaped(sql).into())
    }

    pub fn run(&self, sql: &str) -> Result<()> {
        self.post(&[&STANDARD[..], &[("wait_end_of_query", "1")]].concat(), escaped(sql).into())?
            .bytes()
            .map(drop)
            .map_err(lost)
    }

    pub fn select(&self, sql: &str) -> Result<Vec<Row>> {
        rows(self.ask(sql, ROWS)?).collect()
    }

    /// None where the text is not ClickHouse's.
    fn refusal(&self, text: &str) -> Option<Error> {
        let message = text.split_once("Code: ")?.1.split_once("DB::Exception: ")?.1;
        let message = message.split(" (version ").next()?.trim();
        let (message, code) = message.strip_suffix(')').and_then(|it| it.rsplit_once(" (")).unwrap_or((message, ""));
        let (kind, help) = match code {
            "UNKNOWN_DATABASE" if self.database != self.server.database && message.contains(&self.database) => {
                return Some(Error::new(Kind::Lost, "its session was ended, since it had been silent for too long"));
            }
            "UNKNOWN_DATABASE" => (Kind::Refused, Some("create it, or mend the database's name in the URL")),
            "AUTHENTICATION_FAILED" | "REQUIRED_PASSWORD" => {
                (Kind::Refused, Some("give the right user and password in the URL, or in CLICKHOUSE_PASSWORD"))
            }
            "ACCESS_DENIED" => (Kind::Refused, Some("`oncommit check` names the grant that is missing")),
            "NOT_ENOUGH_SPACE" | "CANNOT_WRITE_TO_FILE_DESCRIPTOR" => {
                (Kind::Unavailable, Some("free some space on the server's disk"))
            }
            "MEMORY_LIMIT_EXCEEDED" | "TOO_MANY_PARTS" | "TOO_MANY_SIMULTANEOUS_QUERIES" => (Kind::Unavailable, None),
            "QUERY_WAS_CANCELLED" | "ABORTED" | "DEADLOCK_AVOIDED" | "SOCKET_TIMEOUT" => (Kind::Lost, None),
            _ => (Kind::Refused, None),
        };
        // What follows repeats the statement.
        let message = [" In scope ", " in scope ", ": while executing"]
            .iter()
            .fold(message, |it, end| it.split(end).next().unwrap_or(it));
        Some(Error { kind, message: message.into(), help: help.map(str::to_owned) })
    }
}

/// Whether a table or a database that was named is not there.
pub fn is_absence(error: &Error) -> bool {
    error.kind == Kind::Lost && error.message.contains("session was ended")
        || error.kind == Kind::Refused
            && ["does not exist", "Unknown table"].iter().any(|it| error.message.contains(it))
}

/// The lines of an answer in JSON, with a string's own text for each string.
pub fn rows(response: Response) -> impl Iterator<Item = Result<Row>> {
    let text =
        |value: Option<&RawValue>| value.map(|it| serde_json::from_str(it.get()).unwrap_or_else(|_| it.get().into()));
    // A String may hold any bytes. Those that are no text are shown in hex.
    let spelt =
        |chunk: Utf8Chunk| chunk.valid().to_owned() + &sql::join(chunk.invalid(), "", |byte| format!(r"\\x{byte:02x}"));
    BufReader::new(response).split(b'\n').map(move |line| {
        let line: String = line.map_err(lost)?.utf8_chunks().map(spelt).collect();
        let values: Vec<_> = serde_json::from_str(&line).map_err(|_| lost("its answer ended in an error"))?;
        Ok(Row(values.into_iter().map(text).collect()))
    })
}

/// A backslash in a quoted name would be an escape.
pub fn escaped(sql: &str) -> String {
    if !sql.contains('\\') {
        return sql.into();
    }
    sql::respell(sql, |word, _| word.starts_with('"').then(|| word.replace('\\', r"\\")))
}

pub fn lost(error: impl std::fmt::Display) -> Error {
    Error::new(Kind::Lost, format!("ClickHouse: {error}"))
}

fn unanswered(url: &str, error: reqwest::Error) -> Error {
    let causes = std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
    let cause = causes.last().map_or("it does not answer".into(), ToString::to_string);
    match Error::refused(format!("cannot connect to {url}: {cause}")) {
        refusal if cause.contains("certificate") => refusal.help("check sslrootcert in the URL, and the host's name"),
        _ if !error.is_connect() => lost(cause),
        refusal => Error { kind: Kind::Unavailable, ..refusal }
            .help("see that the server is up, and the host, port and `secure` in the URL"),
    }
}
