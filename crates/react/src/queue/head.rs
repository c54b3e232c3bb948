//! The row that says whose a queue is, and proves that it is no copy and no backup.
//!
//! A copy has another identity, and tables made again from a dump have another birthmark. A backup
//! put back in place may have neither, so the head counts beats, and a small file beside the config
//! keeps the last. Losing that file loses only this proof.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Once;

use oncommit_core::sql::literal;
use oncommit_core::*;

use super::Queue;

pub const DEFINITIONS: &str = "format int PRIMARY KEY, identity text, epoch bigint, beat bigint, mode int, slot bigint, triggers text, place text";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Working,
    Paused,
    /// `uninstall` is under way, and workers must leave.
    Dismissed,
}

#[derive(Clone)]
pub struct Head {
    format: i64,
    identity: String,
    pub epoch: i64,
    pub beat: i64,
    pub mode: Mode,
    /// Under a `rate`, when the next message may go.
    pub slot: i64,
    /// Its triggers as we left them.
    pub triggers: Option<String>,
    /// Where a topic's service is on the bus.
    pub place: Option<String>,
    /// The database's clock.
    pub now: i64,
}

impl Head {
    pub fn from_rows(rows: &[Row]) -> Result<Self> {
        let row = rows.first().ok_or_else(|| Error::refused("it has never run").help("`oncommit run` installs it"))?;
        check_format_up_to(QUEUE_FORMAT, row.int(0))?;
        Ok(Self {
            format: row.int(0),
            identity: row.text(1).into(),
            epoch: row.int(2),
            beat: row.int(3),
            mode: [Mode::Working, Mode::Paused, Mode::Dismissed][row.int(4).clamp(0, 2) as usize],
            slot: row.int(5),
            triggers: row.optional(6).map(str::to_owned),
            place: row.optional(7).map(str::to_owned),
            now: row.int(8),
        })
    }
}

impl Queue<'_> {
    pub(super) fn select_head(&self) -> String {
        let (now, head) = (self.outbox().idiom().now, self.table("head"));
        format!("SELECT format, identity, epoch, beat, mode, slot, triggers, place, {now} FROM {head}")
    }

    pub fn head(&self) -> Result<Head> {
        Head::from_rows(&self.connection().select(&self.select_head())?)
    }

    /// Whether it has its tables, and a `run` has taken them for its own.
    pub fn has_run(&self) -> Result<bool> {
        Ok(self.is_installed()? && !self.connection().select(&self.select_head())?.is_empty())
    }

    pub fn update_head(&self, assignments: &str) -> String {
        format!("UPDATE {} SET {assignments}", self.table("head"))
    }

    /// Keeps older releases away from here on.
    pub fn raise_format(&self, head: &Head) -> Result<()> {
        if head.format == QUEUE_FORMAT {
            return Ok(());
        }
        let raise = self.update_head(&format!("format = {QUEUE_FORMAT} WHERE format < {QUEUE_FORMAT}"));
        self.connection().execute(&raise).map(drop)
    }

    pub fn set_mode(&self, mode: Mode) -> Result<()> {
        self.connection().execute(&self.update_head(&format!("mode = {}", mode as u8))).map(drop)
    }

    fn identity(&self) -> Result<String> {
        Ok(format!("{} {}", self.source.identity()?, self.outbox().birthmark(self.entry)?))
    }

    fn succeeds(&self, known: &str) -> Result<bool> {
        Ok(match self.source.succession(known)? {
            Succession::None => false,
            // Servers can share an id, but a copy's table was made at another time.
            Succession::SameId => known != self.identity()? && known.ends_with(&self.outbox().birthmark(self.entry)?),
            Succession::Promoted => true,
        })
    }

    pub(super) fn christen(&self) -> Result<()> {
        if self.has_run()? {
            return Ok(());
        }
        let (head, identity, epoch) = (self.table("head"), literal(&self.identity()?), fastrand::i64(0..));
        let insert = format!("INSERT INTO {head} VALUES ({QUEUE_FORMAT}, {identity}, {epoch}, 0, 0, 0, NULL, NULL)");
        self.connection().execute(&insert).map(drop).or_else(|error| if self.has_run()? { Ok(()) } else { Err(error) })
    }

    fn proof(&self, epoch: i64) -> PathBuf {
        self.folder.join(".oncommit").join(format!("{}-{epoch:x}", self.entry))
    }

    /// The head, unless the database is a copy or a backup.
    pub fn admitted(&self) -> Result<Head> {
        let head = self.head()?;
        let proved = fs::read_to_string(self.proof(head.epoch)).ok().and_then(|beat| beat.trim().parse().ok());
        // Another worker may have beaten since the head was read.
        let is_behind = proved > Some(head.beat) && proved > Some(self.head()?.beat);
        if is_behind || head.identity != self.identity()? && !self.succeeds(&head.identity)? {
            return Err(self.stranger());
        }
        Ok(head)
    }

    pub fn stranger(&self) -> Error {
        let database = self.database;
        Error::refused(format!("{database} was moved, restored or copied, so its queue may hold what was already sent"))
            .help(format!("say which, with `oncommit adopt {database} --as moved`, `--as restored` or `--as copy`"))
    }

    /// Makes every backup so far one that `admitted` refuses.
    pub fn beat(&self) -> Result<Head> {
        static UNWRITABLE: Once = Once::new();
        self.connection().execute(&self.update_head("beat = beat + 1"))?;
        let head = self.head()?;
        if self.succeeds(&head.identity)? {
            self.connection().execute(&self.update_head(&format!("identity = {}", literal(&self.identity()?))))?;
        }
        let path = self.proof(head.epoch);
        let written = fs::create_dir_all(self.folder.join(".oncommit"))
            .and_then(|()| fs::File::options().create(true).write(true).truncate(false).open(&path))
            .and_then(|file| file.write_all_at(format!("{:20}\n", head.beat).as_bytes(), 0));
        if let Err(error) = written {
            let path = path.display();
            UNWRITABLE.call_once(|| tracing::warn!("a restore in place may go unseen: cannot write {path}: {error}"));
        }
        Ok(head)
    }

    pub(super) fn forget_proof(&self, epoch: i64) {
        fs::remove_file(self.proof(epoch)).ok();
        fs::remove_dir(self.folder.join(".oncommit")).ok();
    }

    /// Gives the number of messages that it inherited. A copy drops them.
    pub fn adopt(&self, adoption: Adoption) -> Result<u64> {
        let (identity, (inherited, _)) = (literal(&self.identity()?), self.count("1 = 1")?);
        self.begun(Vec::new(), |_, _| {
            let mut statements = vec![
                self.update_head(&format!("identity = {identity}, epoch = {}", fastrand::i64(0..))),
                format!("UPDATE {} SET until = 0", self.table("leases")),
            ];
            if adoption == Adoption::Copy {
                statements.extend(self.outbox().remove(&self.table("queue"), "seq > 0"));
            }
            Ok(((), statements))
        })?;
        self.beat().map(|_| inherited)
    }
}
