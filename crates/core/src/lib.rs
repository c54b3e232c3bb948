//! The vocabulary that every part of oncommit shares, and the traits that an engine implements.

mod address;
mod builder;
mod column;
mod condition;
mod connection;
pub mod crash;
mod dialect;
mod entry;
mod error;
mod feed;
mod file;
pub mod install;
mod key;
pub mod lanes;
pub mod lease;
pub mod meter;
mod object;
mod outbox;
pub mod parse;
mod patience;
mod period;
pub mod process;
pub mod progress;
mod pulse;
pub mod render;
mod source;
mod sources;
pub mod sql;
pub mod stop;
mod strings;
mod table;
pub mod token;
mod value;
mod warehouse;
mod writer;

pub use address::{Address, bracketed, first_to_answer, is_loopback, is_public};
pub use builder::{BatchBuilder, Builder};
pub use column::{Column, ColumnType, DATE_INFINITY, TIMESTAMP_INFINITY, schema_of};
pub use connection::{Connection, Row, transaction};
pub use dialect::{Dialect, Indexed, Reshape, Reshaped};
pub use entry::{Adoption, Difference, Finding, Plan, State, Status, Until, Verdict, Verified};
pub use error::{Error, Kind, Result, nearest, unmet};
pub use feed::{Backlog, Change, Continuity, Feed, Removal};
pub use key::{Key, Part, keys_of};
pub use object::{Installed, MAX_ENTRY_NAME, Object, entry_of, object_name, role_of};
pub use source::{Capture, Rows, Sink, Source, Succession, in_snapshot};
pub use table::{Cascade, Partition, Table, TableName, Watch};
pub use warehouse::{Access, Answer, Notation, OUR_COLUMNS, Place, Warehouse, columns_by_table};

pub use condition::{Condition, Side};
pub use file::{lookalike, read_text};
pub use outbox::{Author, Hook, Idiom, Op, Outbox, holder};
pub use patience::Patience;
pub use period::{Period, Rate};
pub use pulse::Pulse;
pub use sources::Sources;
pub use strings::{Strings, one_or_more};
pub use value::{Nested, Record, Str, Value};
pub use writer::{Reference, Trigger, Writer};

/// The version of what we store in a source, a warehouse, an archive or a bus.
pub const FORMAT: i64 = 1;
/// That of a reaction's or a topic's tables in a source.
pub const QUEUE_FORMAT: i64 = 2;

/// Refuses what a newer release stored.
pub fn check_format(found: i64) -> Result<()> {
    check_format_up_to(FORMAT, found)
}

pub fn check_format_up_to(newest: i64, found: i64) -> Result<()> {
    if found > newest {
        return Err(Error::refused(format!(
            "a newer oncommit stored format {found} here, and this one reads up to format {newest}"
        ))
        .help("upgrade oncommit"));
    }
    Ok(())
}

/// A hash that is the same in every release, so it may be stored or put in a name.
pub fn stable_hash(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// As in "1 row" and "2 rows".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Microseconds since 1970, the unit of every time that we pass around.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
