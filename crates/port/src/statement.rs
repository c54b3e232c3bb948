//! What a client's SQL asks for. Tools send transaction control and settings, which DuckDB never sees.

use oncommit_core::sql::{literal, respell};

use crate::wire::{Fault, Result};

/// What `SHOW` gives. The first ones are also sent at the start.
pub const SETTINGS: [(&str, &str); 15] = [
    ("server_version", "15.0 (oncommit)"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, YMD"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
    ("server_version_num", "150000"),
    ("transaction_isolation", "read committed"),
    ("default_transaction_isolation", "read committed"),
    ("transaction_read_only", "on"),
    ("search_path", "public"),
    ("max_identifier_length", "63"),
    ("max_index_keys", "32"),
];
pub const REPORTED: usize = 8;

#[derive(Clone)]
pub enum Statement {
    Empty,
    Select(String),
    /// A cursor's name, and its SELECT.
    Declare(String, String),
    /// Up to so many rows from a cursor.
    Fetch(String, usize),
    Close(String),
    Begin,
    /// With its tag.
    End(&'static str),
    /// One of DuckDB's settings that changes what a query means, and its value. None resets it.
    Set {
        name: &'static str,
        value: Option<String>,
        is_local: bool,
    },
    /// Of all settings.
    Reset,
    /// Of all settings and prepared statements.
    Discard,
    /// Accepted with this tag, to no effect.
    Ignored(&'static str),
    /// A prepared statement by its name, or all of them.
    Deallocate(Option<String>),
}

/// The statements of a simple query.
pub fn split(sql: &str) -> Vec<Statement> {
    let marked = respell(sql, |word, _| (word == ";").then(|| "\0".into()));
    marked.split('\0').map(Statement::of).filter(|statement| !matches!(statement, Statement::Empty)).collect()
}

/// The words of a statement, without its comments.
fn words(sql: &str) -> Vec<String> {
    let mut words = Vec::new();
    respell(sql, |word, _| {
        let is_blank = word.trim().is_empty() || word.starts_with("--") || word.starts_with("/*");
        words.extend((!is_blank).then(|| word.to_owned()));
        None
    });
    words
}

/// A name or a value as it is meant.
fn unquote(word: &str) -> String {
    match word.chars().next() {
        Some(quote @ ('"' | '\'')) => word.trim_matches(quote).into(),
        _ => word.to_lowercase(),
    }
}

impl Statement {
    pub fn only(sql: &str) -> Result<Self> {
        let mut all = split(sql);
        let last = all.pop().unwrap_or(Self::Empty);
        if all.is_empty() { Ok(last) } else { Err(Fault::new("42601", "a prepared statement cannot hold several")) }
    }

    fn of(sql: &str) -> Self {
        let words = words(sql);
        let lowered: Vec<_> = words.iter().take(5).map(|word| unquote(word).to_lowercase()).collect();
        let lowered: Vec<_> = lowered.iter().map(String::as_str).collect();
        let last = words.last().map(|word| unquote(word)).unwrap_or_default();
        match lowered[..] {
            [] => Self::Empty,
            ["declare", _, ..] => {
                let mut start = None;
                respell(sql, |word, rest| {
                    start = start.or(word.eq_ignore_ascii_case("for").then_some(sql.len() - rest.len()));
                    None
                });
                Self::Declare(unquote(&words[1]), sql[start.unwrap_or(0)..].into())
            }
            ["fetch", .., _] => {
                let count = lowered[1..words.len().min(5) - 1]
                    .iter()
                    .filter(|it| !["forward", "next", "from", "in"].contains(it));
                match count.collect::<Vec<_>>()[..] {
                    [] => Self::Fetch(last, 1),
                    [&"all"] => Self::Fetch(last, usize::MAX),
                    [count] if let Ok(count) = count.parse() => Self::Fetch(last, count),
                    _ => Self::Select(sql.into()),
                }
            }
            ["close", _] => Self::Close(last),
            ["begin" | "start", ..] => Self::Begin,
            ["savepoint", _] => Self::Ignored("SAVEPOINT"),
            ["release", ..] => Self::Ignored("RELEASE"),
            ["rollback", ..] if lowered.contains(&"to") => Self::Ignored("ROLLBACK"),
            ["commit" | "end", ..] => Self::End("COMMIT"),
            ["rollback" | "abort", ..] => Self::End("ROLLBACK"),
            ["set", scope @ ("session" | "local"), ..] => set(&lowered[2..], &words[2..], scope == "local"),
            ["set", ..] => set(&lowered[1..], &words[1..], false),
            ["reset", "all"] => Self::Reset,
            ["reset", ..] => set(&lowered[1..], &words[1..], false),
            ["discard", "all"] => Self::Discard,
            ["discard", ..] => Self::Ignored("DISCARD"),
            ["deallocate", ..] => Self::Deallocate(Some(last).filter(|name| name != "all")),
            ["show", "transaction", "isolation", "level"] => show("transaction_isolation").unwrap_or(Self::Empty),
            ["show", "time", "zone"] => show("TimeZone").unwrap_or(Self::Empty),
            ["show", name] => show(name).unwrap_or_else(|| Self::Select(sql.into())),
            _ => Self::Select(sql.into()),
        }
    }
}

/// From the setting's name on. With no value, it is reset.
fn set(lowered: &[&str], words: &[String], is_local: bool) -> Statement {
    let name = match lowered {
        ["time", "zone", ..] | ["timezone", ..] => "TimeZone",
        ["search_path", ..] => "search_path",
        _ => return Statement::Ignored("SET"),
    };
    let value: String = words.iter().skip(2).map(|word| unquote(word)).collect();
    Statement::Set { name, value: Some(value).filter(|it| !["", "default", "local"].contains(&it.as_str())), is_local }
}

fn show(name: &str) -> Option<Statement> {
    let (name, value) = SETTINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    Some(Statement::Select(format!("SELECT {} AS \"{name}\"", setting(name, value))))
}

/// SQL for the present value of one of `SETTINGS`.
pub fn setting(name: &str, value: &str) -> String {
    if name == "TimeZone" { "current_setting('TimeZone')".into() } else { literal(value) }
}
