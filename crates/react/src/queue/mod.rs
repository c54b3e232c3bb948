//! An entry's tables in its source: the queue, the head that says whose it is, and the leases.
//!
//! A trigger adds a message in the writer's transaction, so a message exists only if its change was
//! committed. It leaves the queue only once delivered, or when a person discards it.

mod delivery;
mod head;
mod removal;
mod triggers;

use std::path::Path;

use oncommit_core::lease::LEASE;
use oncommit_core::sql::literal;
use oncommit_core::*;

pub use self::delivery::Delivery;
pub use self::head::{Head, Mode};

#[derive(Clone, Copy)]
pub struct Queue<'a> {
    pub source: &'a dyn Source,
    pub entry: &'a str,
    /// The source's name in the config.
    pub database: &'a str,
    /// The config's folder.
    pub folder: &'a Path,
}

impl<'a> Queue<'a> {
    pub fn table(&self, role: &str) -> String {
        self.source.writer().own_table(self.entry, role)
    }

    pub fn connection(&self) -> &'a dyn Connection {
        self.source.writer().connection()
    }

    pub fn outbox(&self) -> &'a dyn Outbox {
        self.source.outbox()
    }

    pub fn has(&self, installed: &[Installed], role: &str) -> bool {
        install::having(installed, role).iter().any(|entry| entry == self.entry)
    }

    pub fn is_installed(&self) -> Result<bool> {
        Ok(self.has(&self.source.installed()?, "head"))
    }

    /// The statements that create what is missing. The head comes last: where it exists, all do.
    pub fn creation(&self, installed: &[Installed]) -> Result<Vec<String>> {
        let (Idiom { serial, text, now, .. }, mut statements) = (self.outbox().idiom(), Vec::new());
        let create = |role, definitions: &str| self.source.writer().create_own(self.entry, role, definitions);
        if !self.has(installed, "queue") {
            statements.extend(self.outbox().create_queue(
                self.entry,
                &format!(
                    "\n  seq {serial}, at bigint DEFAULT ({now}), op varchar(8), origin {text},\n  \
                     data {text}, new_image {text}, old_image {text}, message {text}, rendered {text},\n  \
                     holder bigint DEFAULT 0, due bigint DEFAULT 0, since bigint, tries int DEFAULT 0,\n  \
                     done int DEFAULT 0, failed int DEFAULT 0, error {text}"
                ),
            )?);
        }
        if !self.has(installed, "leases") {
            statements.extend(create("leases", "token bigint PRIMARY KEY, until bigint, lanes text")?);
        }
        if !self.has(installed, "head") {
            statements.extend(create("head", head::DEFINITIONS)?);
        }
        Ok(statements)
    }

    /// Creates its tables and its head's row.
    pub fn create(&self) -> Result<()> {
        let creation = self.creation(&self.source.installed()?)?;
        if !creation.is_empty() {
            self.source.obstacles(Capture::Triggers)?.into_iter().next().map_or(Ok(()), Err)?;
            // Another process may have been quicker.
            install::alter(self.source, &creation).or_else(|error| {
                if self.creation(&self.source.installed()?)?.is_empty() { Ok(()) } else { Err(error) }
            })?;
        }
        self.christen()
    }

    /// Runs `work` in a transaction, while no other process claims or settles.
    pub fn locked<T>(&self, work: impl FnOnce(Head) -> Result<T>) -> Result<T> {
        self.begun(Vec::new(), |head, _| Ok((work(head)?, Vec::new())))
    }

    /// As `locked`, in two round trips: `work` gets the rows of the `first` statements, and gives the last.
    pub fn begun<T>(
        &self,
        first: Vec<String>,
        work: impl FnOnce(Head, Vec<Vec<Row>>) -> Result<(T, Vec<String>)>,
    ) -> Result<T> {
        let (connection, Idiom { begin, lock, .. }) = (self.connection(), self.outbox().idiom());
        let attempt = || {
            let start = vec![(*begin).to_owned(), self.outbox().prepared(self.select_head() + lock)?];
            let mut results = connection.select_each(&[start, first].concat())?;
            let head = Head::from_rows(&results[1])?;
            let (value, mut last) = work(head, results.split_off(2))?;
            last.push("COMMIT".into());
            connection.select_each(&last).map(|_| value)
        };
        attempt().inspect_err(|_| drop(connection.execute("ROLLBACK")))
    }

    /// Statements that delete those of these messages that also meet a condition.
    pub fn remove(&self, seqs: &[i64], and: &str) -> Vec<String> {
        let among = |seqs: &[i64]| format!("seq {} AND {and}", self.source.writer().one_of(seqs));
        seqs.chunks(5000).flat_map(|seqs| self.outbox().remove(&self.table("queue"), &among(seqs))).collect()
    }

    /// Leaves a person a note among the dead deliveries.
    pub fn warn(&self, note: &str) -> Result<()> {
        tracing::warn!("{}: {note}", self.entry);
        let (queue, dead, note) = (self.table("queue"), holder::DEAD, literal(note));
        let insert = format!("INSERT INTO {queue} (op, holder, error) VALUES ('{}', {dead}, {note})", delivery::NOTE);
        self.connection().execute(&insert).map(drop)
    }

    /// How many messages meet a condition, and the time of the oldest.
    pub fn count(&self, condition: &str) -> Result<(u64, Option<i64>)> {
        let (queue, spent) = (self.table("queue"), holder::SPENT);
        let select = format!("SELECT count(*), min(at) FROM {queue} WHERE holder <> {spent} AND {condition}");
        self.connection().select_one(&select).map(|row| (row.int(0) as u64, row.optional_int(1)))
    }

    /// Roughly the space that its messages take.
    pub fn bytes(&self) -> Result<u64> {
        let sizes = sql::join(delivery::LARGE, " + ", |column| format!("coalesce(octet_length({column}), 0)"));
        Ok(self.connection().select_one(&format!("SELECT sum({sizes}) FROM {}", self.table("queue")))?.int(0) as u64)
    }

    /// `more` creates the entry's other tables.
    pub fn plan(&self, hook: Option<&Hook>, more: Vec<String>) -> Result<Plan> {
        let installed = self.source.installed()?;
        let groups = [
            ("its tables", [more, self.creation(&installed)?].concat()),
            ("its trigger", self.hooking(hook, &installed)?),
        ];
        let groups = groups.into_iter().filter(|(_, statements)| !statements.is_empty());
        Ok(Plan {
            source: groups.map(|(purpose, it)| (purpose.into(), self.source.script(&it))).collect(),
            ..Plan::default()
        })
    }

    /// Takes or renews a lease, for a worker that claims no messages.
    pub fn attend(&self, token: i64, bid: &str) -> Result<()> {
        let (leases, now, lease) = (self.table("leases"), self.outbox().idiom().now, LEASE.as_micros());
        let connection = self.connection();
        if connection.execute(&format!("UPDATE {leases} SET until = {now} + {lease} WHERE token = {token}"))? == 0 {
            connection.execute(&format!("DELETE FROM {leases} WHERE until < {now}"))?;
            connection.execute(&format!("INSERT INTO {leases} VALUES ({token}, {now} + {lease}, {})", literal(bid)))?;
        }
        Ok(())
    }

    /// Statements that end a lease, and free what it held.
    pub fn release(&self, token: i64) -> [String; 2] {
        [
            format!("UPDATE {} SET holder = {} WHERE holder = {token}", self.table("queue"), holder::NOBODY),
            format!("DELETE FROM {} WHERE token = {token}", self.table("leases")),
        ]
    }

    pub fn leave(&self, token: i64) -> Result<()> {
        self.begun(Vec::new(), |_, _| Ok(((), self.release(token).into())))
    }

    /// What each worker that holds a lease wrote in it: its process's name, then its lanes or its bid.
    pub fn attendants(&self) -> Result<Vec<String>> {
        let (leases, now) = (self.table("leases"), self.outbox().idiom().now);
        let rows = self.connection().select(&format!("SELECT lanes FROM {leases} WHERE until > {now} ORDER BY 1"))?;
        Ok(rows.iter().map(|row| row.text(0).to_owned()).filter(|it| !process::has_ended(lease::bidder(it))).collect())
    }

    pub fn is_attended(&self) -> Result<bool> {
        Ok(!self.attendants()?.is_empty())
    }
}
