//! What every kind of entry in a config says of itself, to the commands that they all have.

use std::collections::BTreeSet;
use std::fmt;

use crate::{Backlog, Error, Kind, TableName};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Until {
    CaughtUp,
    Stopped,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Adoption {
    /// The same database in a new place.
    Moved,
    Restored,
    Copy,
}

pub struct Finding {
    /// False for a limit that is worth knowing, and stops nothing.
    pub is_problem: bool,
    pub error: Error,
}

impl Finding {
    pub fn problem(error: Error) -> Self {
        Self { is_problem: true, error }
    }

    pub fn note(error: Error) -> Self {
        Self { is_problem: false, error }
    }
}

/// Groups of statements, each with a line that says what it is for.
#[derive(Debug, Default)]
pub struct Plan {
    pub source: Vec<(String, Vec<String>)>,
    pub warehouse: Vec<(String, Vec<String>)>,
    pub stops: Vec<Error>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum State {
    /// It has never run.
    #[default]
    New,
    Copying,
    Following,
    /// No `run` is following it.
    Idle,
    Paused,
    /// It, or a part of it, needs a person.
    Stuck,
    /// It is installed, and not in the config.
    Unknown,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    pub state: State,
    pub tables: Option<usize>,
    pub backlog: Option<Backlog>,
    pub loaded_at: Option<i64>,
    pub reason: Option<String>,
    /// The processes that are at work on it.
    pub holders: Vec<String>,
    /// Its dead deliveries, or its open conflicts.
    pub unsettled: Option<u64>,
    pub is_misconfigured: bool,
    /// Every entry that has something installed in its source.
    pub installed: BTreeSet<String>,
}

impl Status {
    pub fn stuck(error: &Error) -> Self {
        let (reason, is_misconfigured) = (Some(error.one_line()), error.kind == Kind::Config);
        Self { state: State::Stuck, reason, is_misconfigured, ..Self::default() }
    }
}

pub struct Verified {
    pub table: TableName,
    pub rows: u64,
    pub verdict: Verdict,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Equal,
    /// `complete` is false where there were too many to name.
    Differs {
        rows: Vec<(Difference, String)>,
        complete: bool,
    },
    /// Nothing can be said until the entry has done what it already knows to be due.
    Waiting(String),
    /// It is not being kept up.
    Failed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Changed,
    Missing,
    Extra,
}
