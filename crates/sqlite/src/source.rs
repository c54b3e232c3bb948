//! An SQLite file as a [`Source`].

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use oncommit_core::*;

use crate::catalog::{self, Layout};
use crate::connection::Sqlite;
use crate::feed::TriggerFeed;
use crate::{rows, triggers};

/// What a source shares with its feed.
pub struct Shared {
    pub sqlite: Sqlite,
    inode: Option<u64>,
    /// By purge, the file that stands for its lock.
    pub locks: RefCell<HashMap<String, std::fs::File>>,
    layouts: RefCell<HashMap<TableName, Rc<Layout>>>,
}

struct SqliteSource(Rc<Shared>);

/// The file must be there already.
pub fn open(path: &Path) -> Result<Box<dyn Source>> {
    let sqlite = Sqlite::open(path)?;
    let (locks, layouts) = Default::default();
    Ok(Box::new(SqliteSource(Rc::new(Shared { inode: inode(path), sqlite, locks, layouts }))))
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|found| found.ino())
}

impl Shared {
    /// As of the last time that the tables were described.
    pub fn layout(&self, table: &Table) -> Rc<Layout> {
        self.layouts.borrow().get(&table.name).cloned().unwrap_or_default()
    }

    /// Whether another file has taken the place of the one that we have open.
    pub fn is_replaced(&self) -> bool {
        inode(&self.sqlite.path) != self.inode
    }

    pub fn renew_snapshot(&self) -> Result<()> {
        let version = self.sqlite.schema_version()?;
        self.sqlite.execute("COMMIT; BEGIN")?;
        if self.sqlite.schema_version()? == version {
            Ok(())
        } else {
            Err(Error::busy("the schema changed during the batch"))
        }
    }
}

impl Source for SqliteSource {
    fn identity(&self) -> Result<String> {
        Ok(format!("sqlite {}", self.0.sqlite.path.display()))
    }

    fn begin(&self) -> Result<()> {
        if self.0.is_replaced() {
            return Err(Error::new(Kind::Lost, format!("{} was replaced", self.0.sqlite.path.display())));
        }
        self.0.sqlite.execute("BEGIN")?;
        // The first read takes the snapshot.
        self.0.sqlite.schema_version().map(drop).inspect_err(|_| drop(self.end()))
    }

    fn end(&self) -> Result<()> {
        if self.0.sqlite.handle.is_autocommit() { Ok(()) } else { self.0.sqlite.execute("ROLLBACK").map(drop) }
    }

    fn catalog_version(&self) -> Result<String> {
        Ok(self.0.sqlite.schema_version()?.to_string())
    }

    fn tables(&self, _capture: Capture) -> Result<Vec<Table>> {
        let (tables, layouts): (Vec<_>, Vec<_>) = catalog::tables(&self.0.sqlite)?.into_iter().unzip();
        self.0
            .layouts
            .replace(tables.iter().map(|table| table.name.clone()).zip(layouts.into_iter().map(Rc::new)).collect());
        Ok(tables)
    }

    fn captures(&self) -> Result<Vec<Capture>> {
        Ok(vec![Capture::Triggers, Capture::Poll])
    }

    fn obstacles(&self, capture: Capture) -> Result<Vec<Error>> {
        let is_read_only = self.0.sqlite.handle.is_readonly("main").unwrap_or(true);
        Ok(match capture {
            Capture::Log => vec![no_log()],
            Capture::Triggers if is_read_only => vec![
                Error::refused(format!("cannot write {}, which triggers need", self.0.sqlite.path.display()))
                    .help("let this user write the file and its folder, or set capture = \"poll\""),
            ],
            _ => Vec::new(),
        })
    }

    fn caveats(&self, _capture: Capture) -> Result<Vec<Error>> {
        let is_wal = self.0.sqlite.select_one("PRAGMA journal_mode")?.text(0) == "wal";
        let fact = "it is not in WAL mode, so the application's writes wait while we read";
        Ok(unmet([(!is_wal, fact.into(), "PRAGMA journal_mode = WAL".into())]))
    }

    fn installed(&self) -> Result<Vec<Installed>> {
        triggers::installed(&self.0.sqlite)
    }

    fn alter(&self, statements: &[String]) -> Result<()> {
        if statements.is_empty() {
            return Ok(());
        }
        self.0.sqlite.execute_all(&self.script(statements)).inspect_err(|_| drop(self.end()))
    }

    fn script(&self, statements: &[String]) -> Vec<String> {
        [&["BEGIN IMMEDIATE".into()], statements, &["COMMIT".into()]].concat()
    }

    fn farewell(&self) -> Result<Vec<String>> {
        Ok(self.0.can_mute()?.then(|| format!("DROP TABLE {}", crate::outbox::MUTE)).into_iter().collect())
    }

    fn feed(&self, entry: &str, capture: Capture) -> Result<Box<dyn Feed>> {
        if capture == Capture::Log { Err(no_log()) } else { Ok(Box::new(TriggerFeed::new(self.0.clone(), entry))) }
    }

    fn copy(&self, table: &Table, sink: &Sink) -> Result<()> {
        // One reader, since readers that overlap would leave a writer no gap.
        lanes::pipe(|sink| rows::copy(&self.0.sqlite, table, &self.0.layout(table), sink), sink)
    }

    fn lookup(&self, table: &Table, keys: &[Key], sink: &mut Rows) -> Result<()> {
        rows::lookup(&self.0.sqlite, table, &self.0.layout(table), keys, sink)
    }

    fn read(&self, query: &Table, sink: &mut Rows) -> Result<()> {
        rows::read(&self.0.sqlite, &query.columns, &query.key, &query.from, sink)
    }

    fn outbox(&self) -> &dyn Outbox {
        &*self.0
    }

    fn writer(&self) -> &dyn Writer {
        &*self.0
    }
}

fn no_log() -> Error {
    Error::config("SQLite has no log to capture from").help("set capture = \"triggers\" or \"poll\"")
}
