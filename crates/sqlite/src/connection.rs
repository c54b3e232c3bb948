//! One connection to an application's SQLite file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use oncommit_core::{Connection, Error, Kind, Result, Row};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

pub struct Sqlite {
    pub handle: rusqlite::Connection,
    pub path: PathBuf,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize().map_err(|error| {
            Error::refused(format!("cannot open {}: {error}", path.display()))
                .help("mend the path in the URL, which starts at the config's folder")
        })?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut handle = rusqlite::Connection::open_with_flags(&path, flags).map_err(translate)?;
        // SQLite's own handler backs off to 100 ms, and would never find a gap between busy writers.
        let retry_soon = |tries| {
            std::thread::sleep(Duration::from_millis(1));
            tries < 2000
        };
        handle.busy_handler(Some(retry_soon)).map_err(translate)?;
        handle.set_prepared_statement_cache_capacity(256);
        let sqlite = Self { handle, path };
        sqlite.schema_version().map_err(|error| error.about(sqlite.path.display()))?;
        Ok(sqlite)
    }

    /// Every change to the schema, and every VACUUM, raises it.
    pub fn schema_version(&self) -> Result<i64> {
        Ok(self.select_one("PRAGMA schema_version")?.int(0))
    }
}

impl Connection for Sqlite {
    fn execute(&self, sql: &str) -> Result<u64> {
        self.handle.execute_batch(sql).map_err(translate)?;
        Ok(self.handle.changes())
    }

    fn select(&self, sql: &str) -> Result<Vec<Row>> {
        let mut statement = self.handle.prepare_cached(sql).map_err(translate)?;
        let text = |value: ValueRef| match value {
            ValueRef::Null => None,
            ValueRef::Integer(number) => Some(number.to_string()),
            ValueRef::Real(number) => Some(number.to_string()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        };
        let columns = 0..statement.column_count();
        let rows = statement.query_map([], |row| columns.clone().map(|index| row.get_ref(index).map(text)).collect());
        rows.and_then(|rows| rows.map(|row| row.map(Row)).collect()).map_err(translate)
    }
}

pub fn translate(error: rusqlite::Error) -> Error {
    let (kind, help) = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::SchemaChanged) => (Kind::Busy, None),
        Some(ErrorCode::DiskFull) => (Kind::Unavailable, Some("free some space on its disk")),
        Some(ErrorCode::SystemIoFailure) => (Kind::Unavailable, Some("see whether its disk is full or failing")),
        Some(ErrorCode::NotADatabase) => (Kind::Refused, Some("name an SQLite file that is not encrypted")),
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            (Kind::Refused, Some("let this user read and write the file and its folder"))
        }
        _ => (Kind::Refused, None),
    };
    let message = match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        other => other.to_string(),
    };
    Error { kind, message, help: help.map(str::to_owned) }
}
