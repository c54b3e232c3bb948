//! One error type: what is wrong, how to mend it, and what the caller should do next.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ColumnType;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// The command line or the config is wrong.
    Config,
    /// The database said no, and will again until someone acts.
    Refused,
    /// The server or the disk is out of order. Reconnect and retry.
    Unavailable,
    /// A connection that worked was cut. Reconnect and retry.
    Lost,
    /// A lock or a migration was in the way. Retry on the same connection.
    Busy,
    /// A value does not fit its column's type. `wider` would hold it.
    Misfit { column: String, wider: ColumnType },
    /// The warehouse has used all the memory that it may. It may be able to make room.
    Cramped,
    /// We were asked to stop.
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub help: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    pub fn config(message: impl Into<String>) -> Self {
        Self::new(Kind::Config, message)
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(Kind::Refused, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    pub fn busy(message: impl Into<String>) -> Self {
        Self::new(Kind::Busy, message)
    }

    /// The value itself stays out of the message, since it may be private.
    pub fn misfit(column: &str, ty: &ColumnType, wider: ColumnType) -> Self {
        let message = format!("the column {column} holds a value that {ty} cannot keep exactly");
        Self::new(Kind::Misfit { column: column.to_owned(), wider }, message)
    }

    /// Whether it may go away with no one acting.
    pub fn is_passing(&self) -> bool {
        matches!(self.kind, Kind::Unavailable | Kind::Lost | Kind::Busy)
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Says what the error is about, in front of the message.
    #[must_use]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// The message and its help, for a log line or a table's cell.
    pub fn one_line(&self) -> String {
        match &self.help {
            Some(help) => format!("{} (help: {help})", self.message),
            None => self.message.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::refused(error.to_string())
    }
}

/// The errors of the checks that failed. Each is whether it did, what is wrong, and the fix.
pub fn unmet(checks: impl IntoIterator<Item = (bool, String, String)>) -> Vec<Error> {
    checks
        .into_iter()
        .filter(|(failed, ..)| *failed)
        .map(|(_, message, help)| Error::refused(message).help(help))
        .collect()
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn nearest<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
