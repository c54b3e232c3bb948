//! Turns DuckDB's errors, which carry their class only in their text, into ours.

use oncommit_core::{Error, Kind};

const UNLOCK: &str = "close the program that has it open; `oncommit query` reads it without locking it";

pub fn translate(error: duckdb::Error) -> Error {
    explain(&error.to_string())
}

pub fn explain(text: &str) -> Error {
    // What follows a blank line repeats the statement.
    let message = text.split("\n\n").next().unwrap_or_default().trim().replace('\n', " ");
    let has = |words: &str| message.contains(words);
    let (kind, help) = match () {
        () if has("Could not set lock on file") => (Kind::Busy, Some(UNLOCK)),
        () if has("No space left on device") || has("File too large") || has("Disk quota exceeded") => {
            (Kind::Unavailable, Some("free some space on the warehouse's disk; the load then goes on where it was"))
        }
        () if has("Out of Memory Error") => {
            (Kind::Cramped, Some("allow more in the warehouse's URL, as in ?memory_limit=4GB"))
        }
        () if has("not a valid DuckDB database") => {
            (Kind::Refused, Some("name a DuckDB file, or one that is not there yet"))
        }
        () if has("Permission denied") => (Kind::Refused, Some("let this user write the file and its folder")),
        () if is_fatal(&message) || has("IO Error") => (Kind::Unavailable, None),
        () if has("TransactionContext Error") && has("onflict") => (Kind::Busy, None),
        () => (Kind::Refused, None),
    };
    Error { kind, help: help.map(str::to_owned), message }
}

/// After such an error DuckDB refuses all work until the file is opened again.
pub fn is_fatal(message: &str) -> bool {
    ["FATAL Error", "INTERNAL Error", "database has been invalidated"].iter().any(|words| message.contains(words))
}
