//! A bus in one SQLite file, for services on one machine.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use oncommit_core::{Access, Error, FORMAT, Kind, Result, check_format};
use rusqlite::{Connection, ErrorCode, Params, Transaction, TransactionBehavior};

use super::{BYTES_PER_READ, Bus, Draft, Message};

const SCHEMA: &str = "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS messages (seq INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT, subject TEXT, body TEXT);
    CREATE INDEX IF NOT EXISTS by_topic ON messages (topic);
    CREATE INDEX IF NOT EXISTS by_subject ON messages (topic, subject);";

struct File {
    connection: Connection,
    topic: String,
    path: PathBuf,
    inode: Option<u64>,
}

pub fn open(path: &Path, topic: &str, access: Access) -> Result<Option<Box<dyn Bus>>> {
    if access == Access::Read && !path.exists() {
        return Ok(None);
    }
    let connection = Connection::open(path).map_err(translate)?;
    connection.busy_timeout(Duration::from_secs(10)).map_err(translate)?;
    let format: i64 = connection.query_one("PRAGMA user_version", [], |row| row.get(0)).map_err(translate)?;
    check_format(format)?;
    match (format, access) {
        (0, Access::Read) => return Ok(None),
        (0, _) => {
            connection.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT")).map_err(translate)?
        }
        _ => {}
    }
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -32000").map_err(translate)?;
    Ok(Some(Box::new(File { connection, topic: topic.into(), path: path.into(), inode: inode(path) })))
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|found| found.ino())
}

impl File {
    fn select(&self, rest: &str, parameters: impl Params) -> Result<Vec<Message>> {
        if inode(&self.path) != self.inode {
            return Err(Error::new(Kind::Lost, format!("{} was replaced", self.path.display())));
        }
        let select = format!("SELECT seq, subject, CAST(body AS blob) FROM messages WHERE topic = ?1 AND {rest}");
        let (mut statement, mut bytes) = (self.connection.prepare_cached(&select).map_err(translate)?, 0);
        let rows = statement
            .query_map(parameters, |row| Ok(Message { seq: row.get(0)?, subject: row.get(1)?, body: row.get(2)? }));
        let has_room = |message: &rusqlite::Result<Message>| {
            let had_room = bytes < BYTES_PER_READ;
            bytes += message.as_ref().map_or(0, |message| message.body.len());
            had_room
        };
        rows.and_then(|rows| rows.take_while(has_room).collect()).map_err(translate)
    }

    fn execute(&self, sql: &str, parameters: impl Params) -> Result<()> {
        self.connection.prepare_cached(sql).and_then(|mut it| it.execute(parameters)).map(drop).map_err(translate)
    }
}

impl Bus for File {
    fn append(&self, drafts: &[Draft]) -> Result<()> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).map_err(translate)?;
        for Draft { subject, body, replaces } in drafts {
            if let Some(replaced) = replaces {
                if self.last_on(subject)?.map(|last| last.seq) != replaced.last().copied() {
                    continue;
                }
                self.execute("DELETE FROM messages WHERE topic = ?1 AND subject = ?2", (&self.topic, subject))?;
            }
            self.execute(
                "INSERT INTO messages (topic, subject, body) VALUES (?1, ?2, ?3)",
                (&self.topic, subject, body),
            )?;
        }
        transaction.commit().map_err(translate)
    }

    fn read(&self, after: i64, most: usize) -> Result<Vec<Message>> {
        self.select("seq > ?2 ORDER BY seq LIMIT ?3", (&self.topic, after, most as i64))
    }

    fn at(&self, seq: i64) -> Result<Option<Message>> {
        Ok(self.select("seq = ?2", (&self.topic, seq))?.pop())
    }

    fn last_on(&self, subject: &str) -> Result<Option<Message>> {
        Ok(self.select("subject = ?2 ORDER BY seq DESC LIMIT 1", (&self.topic, subject))?.pop())
    }

    fn extent(&self) -> Result<(i64, u64)> {
        let select = "SELECT coalesce(max(seq), 0), count(*) FROM messages WHERE topic = ?1";
        self.connection
            .query_one(select, [&self.topic], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))
            .map_err(translate)
    }

    fn clear(&self) -> Result<()> {
        self.execute("DELETE FROM messages WHERE topic = ?1", [&self.topic])
    }
}

fn translate(error: rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            return Error::busy("another process has the bus's file locked").help("if one is frozen, wake or end it");
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Kind::Unavailable,
        _ => Kind::Refused,
    };
    Error::new(kind, error.to_string())
}
