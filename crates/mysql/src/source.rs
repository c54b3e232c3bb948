//! A MySQL database as a [`Source`].

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use arrow::array::{BooleanArray, RecordBatch};
use oncommit_core::sql::ident;
use oncommit_core::*;

use crate::binlog::BinlogFeed;
use crate::catalog::Catalog;
use crate::connection::MySql;
use crate::feed::TriggerFeed;
use crate::{Server, grants, partitions, rows};

/// Of our tables in a source. A warehouse's have the same prefix.
const ROLES: [&str; 10] =
    ["log", "token", "ledger", "holds", "queue", "head", "leases", "entities", "conflicts", "pending"];

/// What a source shares with its feed.
pub struct Shared {
    pub mysql: MySql,
    reading: RefCell<Option<Reading>>,
    /// How often the catalog has been found changed.
    version: Cell<u64>,
}

/// The catalog is slow to read and has no version. So it is read again when the server has begun a
/// migration, and at intervals that follow what it costs, to see one end.
struct Reading {
    catalog: Rc<Catalog>,
    estimates: HashMap<String, u64>,
    migrations: Vec<Row>,
    at: Instant,
    cost: Duration,
    /// When the server was last seen to begin a migration.
    migrated: Instant,
}

impl Shared {
    /// As of the last time that it was read.
    pub fn catalog(&self) -> Rc<Catalog> {
        self.reading.borrow().as_ref().map(|reading| reading.catalog.clone()).unwrap_or_default()
    }

    /// Gives the catalog's version, which is at most `patience` times its cost out of date.
    fn refresh(&self, patience: u32) -> Result<u64> {
        let (mut reading, start) = (self.reading.borrow_mut(), Instant::now());
        let migrations = self.mysql.select(include_str!("../sql/migrations.sql"))?;
        let unmoved = reading.as_ref().filter(|it| it.migrations == migrations);
        // The longer ago a migration began, the less likely it is to end just now.
        if unmoved.is_some_and(|it| it.at.elapsed() < (it.cost * patience).min(it.migrated.elapsed() / 2)) {
            return Ok(self.version.get());
        }
        let migrated = unmoved.map_or(start, |it| it.migrated);
        let (catalog, estimates) = Catalog::read(&self.mysql)?;
        if reading.as_ref().is_none_or(|it| *it.catalog != catalog) {
            self.version.set(self.version.get() + 1);
        }
        *reading = Some(Reading {
            catalog: catalog.into(),
            estimates,
            migrations,
            at: Instant::now(),
            cost: start.elapsed(),
            migrated,
        });
        Ok(self.version.get())
    }

    /// For an idle feed.
    pub fn has_migrated(&self) -> Result<bool> {
        let (known, waited) = (self.version.get(), self.reading.borrow().as_ref().map(|it| it.at.elapsed()));
        Ok(waited.is_none_or(|waited| waited > Duration::from_secs(1)) && self.refresh(200)? != known)
    }

    pub fn is_installed(&self, table: &str) -> bool {
        self.catalog().own_tables().any(|(name, _)| name == table)
    }

    /// The name of one of an entry's objects, as the catalog will spell it.
    pub fn own_name(&self, entry: &str, role: &str) -> String {
        let name = format!("_{}", object_name(entry, role));
        if self.mysql.folds_names { name.to_lowercase() } else { name }
    }
}

struct MySqlSource {
    shared: Rc<Shared>,
    in_snapshot: Cell<bool>,
}

pub fn open(server: &Server) -> Result<Box<dyn Source>> {
    let shared =
        Rc::new(Shared { mysql: MySql::connect_politely(server)?, reading: RefCell::default(), version: Cell::new(0) });
    Ok(Box::new(MySqlSource { shared, in_snapshot: Cell::new(false) }))
}

impl MySqlSource {
    fn mysql(&self) -> &MySql {
        &self.shared.mysql
    }

    /// Within a snapshot the catalog stays as `catalog_version` found it.
    fn catalog(&self) -> Result<Rc<Catalog>> {
        if !self.in_snapshot.get() {
            self.shared.refresh(0)?;
        }
        Ok(self.shared.catalog())
    }
}

impl Source for MySqlSource {
    /// MariaDB has no id that a clone would lack, so there the token has to tell.
    fn identity(&self) -> Result<String> {
        let server = if self.mysql().is_mariadb { "@@server_id" } else { "@@server_uuid" };
        let (id, Server { place, places, .. }) =
            (self.mysql().select_one(&format!("SELECT {server}"))?, &self.mysql().server);
        let seat = if places.len() > 1 { format!(" at {place} of several") } else { String::new() };
        Ok(format!("mysql {} {}{seat}", id.text(0), self.mysql().database))
    }

    /// A staging copy has also executed the original's transactions, but its URL does not name the original.
    fn succession(&self, identity: &str) -> Result<Succession> {
        let mysql = self.mysql();
        let known = identity.strip_prefix("mysql ").and_then(|rest| rest.split_once(' '));
        let known = known.and_then(|(id, rest)| Some((id, rest.strip_prefix(&mysql.database)?)));
        let Some((id, rest)) = known.filter(|(_, rest)| rest.is_empty() || rest.starts_with(' ')) else {
            return Ok(Succession::None);
        };
        let row = mysql.select_one(match mysql.is_mariadb {
            true => "SELECT @@server_id, concat(@@gtid_binlog_state, ',', @@gtid_slave_pos)",
            false => "SELECT @@server_uuid, @@global.gtid_executed",
        })?;
        let is_named = mysql.server.places.iter().any(|place| rest.starts_with(&format!(" at {place} ")));
        let has_executed = row.text(1).contains(&if mysql.is_mariadb { format!("-{id}-") } else { format!("{id}:") });
        Ok(match row.text(0) == id {
            true if is_named || !rest.starts_with(" at ") => Succession::SameId,
            false if is_named && has_executed => Succession::Promoted,
            _ => Succession::None,
        })
    }

    fn begin(&self) -> Result<()> {
        // Whatever is executed by now, the snapshot sees.
        let executed = if self.mysql().is_mariadb { "" } else { "SET @executed = @@global.gtid_executed;" };
        self.mysql().execute(&format!(
            "{executed} SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
        ))?;
        self.in_snapshot.set(true);
        Ok(())
    }

    fn end(&self) -> Result<()> {
        self.in_snapshot.set(false);
        self.mysql().execute("ROLLBACK").map(drop)
    }

    fn catalog_version(&self) -> Result<String> {
        Ok(self.shared.refresh(20)?.to_string())
    }

    fn tables(&self, capture: Capture) -> Result<Vec<Table>> {
        if self.catalog()?.is_unsettled(self.mysql(), capture) {
            self.mysql().execute("DO sleep(1.02 - microsecond(now(6)) / 1e6)")?;
            self.shared.refresh(0)?;
        }
        let mut tables = self.shared.catalog().describe(self.mysql(), capture);
        let reading = self.shared.reading.borrow();
        for table in &mut tables {
            table.rows =
                reading.as_ref().and_then(|it| it.estimates.get(&table.name.name).copied()).unwrap_or_default();
        }
        Ok(tables)
    }

    fn captures(&self) -> Result<Vec<Capture>> {
        Ok(vec![Capture::Log, Capture::Triggers, Capture::Poll])
    }

    fn obstacles(&self, capture: Capture) -> Result<Vec<Error>> {
        grants::obstacles(self.mysql(), capture)
    }

    fn installed(&self) -> Result<Vec<Installed>> {
        let catalog = self.catalog()?;
        let object = |kind: &str, name: &str, fingerprint, incarnation| Installed {
            name: name.into(),
            is_trigger: kind == "TRIGGER",
            drop: vec![format!("DROP {kind} IF EXISTS {}", ident(name))],
            fingerprint,
            incarnation,
        };
        let tables = catalog.own_tables().filter(|(name, _)| ROLES.contains(&role_of(name)));
        let tables = tables.map(|(name, incarnation)| object("TABLE", name, String::new(), incarnation));
        let triggers = catalog.triggers(true).map(|row| {
            object(
                "TRIGGER",
                row.text(0),
                crate::triggers::fingerprint(row.text(1), row.text(2), row.text(3)),
                row.text(4).into(),
            )
        });
        Ok(tables.chain(triggers).collect())
    }

    fn alter(&self, statements: &[String]) -> Result<()> {
        self.mysql().execute_all(statements).inspect_err(|_| drop(self.mysql().execute("UNLOCK TABLES")))
    }

    fn script(&self, statements: &[String]) -> Vec<String> {
        let settings = "SET NAMES utf8mb4, sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES', lock_wait_timeout = 1";
        // The client would end a trigger's body at its first semicolon. A script's own follows the last line.
        let whole =
            |sql: &String| if sql.contains(';') { format!("DELIMITER ;;\n{sql};;\nDELIMITER ") } else { sql.clone() };
        [settings.to_owned()].into_iter().chain(statements.iter().map(whole)).collect()
    }

    fn farewell(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn feed(&self, entry: &str, capture: Capture) -> Result<Box<dyn Feed>> {
        Ok(match capture {
            Capture::Log => Box::new(BinlogFeed::new(self.shared.clone(), entry)),
            _ => Box::new(TriggerFeed::new(self.shared.clone(), entry)),
        })
    }

    fn copy(&self, table: &Table, sink: &Sink) -> Result<()> {
        rows::copy(self.mysql(), table, self.in_snapshot.get(), sink)
    }

    fn lookup(&self, table: &Table, keys: &[Key], sink: &mut Rows) -> Result<()> {
        rows::lookup(self.mysql(), table, keys, sink)
    }

    fn read(&self, query: &Table, sink: &mut Rows) -> Result<()> {
        rows::read(self.mysql(), &query.columns, &query.key, &query.from, sink)
    }

    fn outbox(&self) -> &dyn Outbox {
        &*self.shared
    }

    fn writer(&self) -> &dyn Writer {
        &*self.shared
    }

    fn within(&self, partition: &Partition, columns: &[Column], rows: &RecordBatch) -> Result<BooleanArray> {
        partitions::within(self.mysql(), partition, columns, rows)
    }
}
