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
    Set(&'static str, Option<String>),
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

impl Statement {
    pub fn only(sql: &str) -> Result<Self> {
        let mut all = split(sql);
        let last = all.pop().unwrap_or(Self::Empty);
        if all.is_empty() { Ok(last) } else { Err(Fault::new("42601", "a prepared statement cannot hold several")) }
    }

    fn of(sql: &str) -> Self {
        let bare = respell(sql, |word, _| (word.starts_with("--") || word.starts_with("/*")).then(|| " ".into()));
        let words: Vec<_> = bare.split([' ', '\t', '\r', '\n', '=']).filter(|word| !word.is_empty()).collect();
        let words: Vec<_> =
            words.iter().copied().filter(|it| !["session", "local", "to"].contains(&&*it.to_lowercase())).collect();
        let lowered: Vec<_> = words.iter().take(4).map(|word| word.to_lowercase()).collect();
        let value = |from: usize| {
            Some(words[from..].concat().replace(['\'', '"'], "")).filter(|it| !it.eq_ignore_ascii_case("default"))
        };
        let name = |word: &str| if word.starts_with('"') { word.replace('"', "") } else { word.to_lowercase() };
        match lowered.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => Self::Empty,
            ["declare", _, ..] => {
                let marked = respell(&bare, |word, _| word.eq_ignore_ascii_case("for").then(|| "\0".into()));
                let select = marked.split_once('\0').map_or(sql.into(), |(_, select)| select.replace('\0', "FOR"));
                Self::Declare(name(words[1]), select)
            }
            ["fetch", _] | ["fetch", "next" | "from" | "in", ..] | ["fetch", "forward", "from" | "in", _] => {
                Self::Fetch(name(words[words.len() - 1]), 1)
            }
            ["fetch", "forward", count, _] | ["fetch", count, ..]
                if count == "all" || count.parse::<usize>().is_ok() =>
            {
                Self::Fetch(name(words[words.len() - 1]), count.parse().unwrap_or(usize::MAX))
            }
            ["close", _] => Self::Close(name(words[1])),
            ["begin" | "start", ..] => Self::Begin,
            ["savepoint", _] => Self::Ignored("SAVEPOINT"),
            ["release", ..] => Self::Ignored("RELEASE"),
            ["rollback", "savepoint", _] => Self::Ignored("ROLLBACK"),
            ["commit" | "end", ..] => Self::End("COMMIT"),
            ["rollback" | "abort", ..] => Self::End("ROLLBACK"),
            ["set", "time", "zone", _] => Self::Set("TimeZone", value(3)),
            ["set", "timezone", _, ..] => Self::Set("TimeZone", value(2)),
            ["set", "search_path", _, ..] => Self::Set("search_path", value(2)),
            ["reset", "timezone"] => Self::Set("TimeZone", None),
            ["reset", "search_path"] => Self::Set("search_path", None),
            ["set", ..] => Self::Ignored("SET"),
            ["reset", ..] => Self::Ignored("RESET"),
            ["discard", ..] | ["deallocate", "all"] => Self::Deallocate(None),
            ["deallocate", _] => Self::Deallocate(value(1)),
            ["show", "transaction", "isolation", "level"] => show("transaction_isolation").unwrap_or(Self::Empty),
            ["show", name] => show(name).unwrap_or_else(|| Self::Select(sql.into())),
            _ => Self::Select(sql.into()),
        }
    }
}

fn show(name: &str) -> Option<Statement> {
    let (name, value) = SETTINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    let value = if *name == "TimeZone" { "current_setting('TimeZone')".into() } else { literal(value) };
    Some(Statement::Select(format!("SELECT {value} AS \"{name}\"")))
}
