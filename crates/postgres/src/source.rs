//! A PostgreSQL database as a [`Source`].

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use arrow::array::{BooleanArray, RecordBatch};
use oncommit_core::sql::{ident, join, list, literal};
use oncommit_core::*;

use crate::Server;
use crate::catalog::{self, Catalog, Layout};
use crate::connection::Postgres;
use crate::feed::PostgresFeed;
use crate::rows::{self, Selection};
use crate::slot::slot_name;

/// What a source shares with its feed.
pub struct Shared {
    pub postgres: Postgres,
    catalog: RefCell<Rc<Catalog>>,
}

impl Shared {
    /// As of the last time that the tables were described.
    pub fn catalog(&self) -> Rc<Catalog> {
        self.catalog.borrow().clone()
    }

    pub fn layout(&self, table: &Table) -> Layout {
        self.catalog().layouts.get(&table.name).cloned().unwrap_or_default()
    }
}

struct PostgresSource {
    shared: Rc<Shared>,
    /// The relations that the open snapshot has read, by id. None outside a snapshot.
    read: RefCell<Option<BTreeMap<i64, String>>>,
}

pub fn open(server: &Server) -> Result<Box<dyn Source>> {
    let shared = Rc::new(Shared { postgres: Postgres::connect_politely(server)?, catalog: RefCell::default() });
    Ok(Box::new(PostgresSource { shared, read: RefCell::default() }))
}

impl PostgresSource {
    fn postgres(&self) -> &Postgres {
        &self.shared.postgres
    }

    /// Says whether a snapshot is open.
    fn note_read(&self, table: &Table, layout: &Layout) -> bool {
        let relations = layout.heaps.iter().cloned().chain(table.id.map(|id| (id, layout.name.clone())));
        self.read.borrow_mut().as_mut().map(|read| read.extend(relations)).is_some()
    }
}

impl Source for PostgresSource {
    fn identity(&self) -> Result<String> {
        let row = self.postgres().select_one("SELECT system_identifier FROM pg_control_system()")?;
        Ok(format!("postgres {} {}", row.text(0), self.postgres().database_id))
    }

    fn begin(&self) -> Result<()> {
        self.postgres().execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
        self.read.replace(Some(BTreeMap::new()));
        Ok(())
    }

    /// TRUNCATE, a rewrite and a rename all reach into older snapshots. The functions here see
    /// today's catalog, and `pg_class` shows the snapshot's.
    fn end(&self) -> Result<()> {
        let read = self.read.take().unwrap_or_default();
        let spoilt = (!read.is_empty()).then(|| {
            self.postgres().select(&format!(
                "SELECT name FROM (VALUES {}) r(id, name) JOIN pg_class c ON c.oid = id
                 WHERE to_regclass(name) IS DISTINCT FROM c.oid OR coalesce(pg_relation_filenode(c.oid), 0) <> relfilenode
                   OR relispartition AND pg_partition_root(c.oid) IS NULL",
                list(&read, |(id, name)| format!("({id}::oid, {})", literal(name))),
            ))
        });
        self.postgres().execute("ROLLBACK")?;
        match spoilt.transpose()?.unwrap_or_default().first() {
            Some(row) => Err(Error::busy(format!("{} was migrated while it was being read", row.text(0)))),
            None => Ok(()),
        }
    }

    fn catalog_version(&self) -> Result<String> {
        let select = self.postgres().prepared(include_str!("../sql/catalog_version.sql").into())?;
        Ok(self.postgres().select_one(&select)?.text(0).into())
    }

    fn tables(&self, capture: Capture) -> Result<Vec<Table>> {
        let (tables, catalog) = catalog::describe(self.postgres(), capture)?;
        self.shared.catalog.replace(Rc::new(catalog));
        Ok(tables)
    }

    fn captures(&self) -> Result<Vec<Capture>> {
        let is_safe = self.caveats(Capture::Log)?.is_empty();
        Ok(is_safe.then_some(Capture::Log).into_iter().chain([Capture::Triggers, Capture::Poll]).collect())
    }

    fn caveats(&self, capture: Capture) -> Result<Vec<Error>> {
        let is_uncapped = self.postgres().select_one("SHOW max_slot_wal_keep_size")?.text(0) == "-1";
        Ok(unmet([(
            capture == Capture::Log && is_uncapped,
            "while no `run` reads the slot, it can fill the server's disk".into(),
            "ALTER SYSTEM SET max_slot_wal_keep_size = '20GB', then reload the server".into(),
        )]))
    }

    fn obstacles(&self, capture: Capture) -> Result<Vec<Error>> {
        let postgres = self.postgres();
        let row = postgres.select_one(
            "SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool,
               has_database_privilege(current_database(), 'CREATE'), has_schema_privilege(to_regnamespace('oncommit'), 'USAGE'),
               current_setting('wal_level') = 'logical',
               (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user)
                 OR pg_has_role(to_regrole('rds_replication'), 'USAGE'),
               (SELECT count(*) FROM pg_replication_slots WHERE slot_name NOT LIKE 'oncommit%'), current_setting('max_replication_slots')",
        )?;
        let (name, role, database) = (&postgres.role, ident(&postgres.role), ident(&postgres.database));
        let (writes, logs, slots) = (capture != Capture::Poll, capture == Capture::Log, row.int(6));
        let checks = [
            (
                writes && row.flag(0),
                "it is read-only".into(),
                "connect to the primary, or set capture = \"poll\"".into(),
            ),
            (
                writes && !row.flag(1) && row.optional(2).is_none(),
                format!("{name} may not create the schema oncommit"),
                format!("GRANT CREATE ON DATABASE {database} TO {role}"),
            ),
            (
                writes && row.optional(2) == Some("f"),
                format!("{name} may not use the schema oncommit"),
                format!("GRANT USAGE, CREATE ON SCHEMA oncommit TO {role}"),
            ),
            (
                logs && !row.flag(3),
                "wal_level is not logical".into(),
                "ALTER SYSTEM SET wal_level = logical, then restart the server".into(),
            ),
            (
                logs && !row.flag(4),
                format!("{name} may not use a replication slot"),
                format!("ALTER ROLE {role} REPLICATION"),
            ),
            (
                logs && row.int(5) >= slots,
                "no replication slot is free".into(),
                format!("ALTER SYSTEM SET max_replication_slots = {}, then restart the server", slots + 4),
            ),
        ];
        Ok(unmet(checks))
    }

    fn installed(&self) -> Result<Vec<Installed>> {
        let rows = self.postgres().select(include_str!("../sql/installed.sql"))?;
        let entries: BTreeSet<_> = rows
            .iter()
            .filter(|row| !row.text(2).starts_with("SELECT"))
            .filter_map(|row| entry_of(row.text(0)))
            .collect();
        let describe = |row: &Row| {
            // A slot's name has lost some of its entry's spelling.
            let owner = entries.iter().copied().chain(entry_of(row.text(0)));
            let owner = owner.into_iter().find(|entry| slot_name(entry, self.postgres().database_id) == row.text(0));
            Installed {
                name: owner.map_or(row.text(0).into(), |entry| object_name(entry, "slot")),
                is_trigger: row.flag(1),
                drop: vec![row.text(2).into()],
                fingerprint: row.text(3).into(),
                incarnation: row.text(4).into(),
            }
        };
        Ok(rows.iter().map(describe).collect())
    }

    fn alter(&self, statements: &[String]) -> Result<()> {
        // Entries that start together would both create our schema.
        let turn = format!("SELECT pg_advisory_xact_lock({});\n", stable_hash("oncommit install") as i64);
        self.postgres().execute(&(turn + &join(statements, ";\n", String::clone))).map(drop)
    }

    fn script(&self, statements: &[String]) -> Vec<String> {
        [&["BEGIN".into(), "SET LOCAL lock_timeout = '250ms'".into()], statements, &["COMMIT".into()]].concat()
    }

    fn farewell(&self) -> Result<Vec<String>> {
        let empty = self.postgres().select(
            "SELECT 'DROP SCHEMA oncommit' FROM pg_namespace n WHERE nspname = 'oncommit' AND pg_has_role(nspowner, 'USAGE')
             AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = n.tableoid AND refobjid = n.oid)",
        )?;
        Ok(empty.iter().map(|row| row.text(0).into()).collect())
    }

    fn feed(&self, entry: &str, capture: Capture) -> Result<Box<dyn Feed>> {
        Ok(Box::new(PostgresFeed::new(self.shared.clone(), entry, capture)))
    }

    fn copy(&self, table: &Table, sink: &Sink) -> Result<()> {
        let layout = self.shared.layout(table);
        rows::copy(self.postgres(), &self.shared.catalog().types, table, &layout, self.note_read(table, &layout), sink)
    }

    fn lookup(&self, table: &Table, keys: &[Key], sink: &mut Rows) -> Result<()> {
        self.note_read(table, &self.shared.layout(table));
        rows::lookup(self.postgres(), &self.shared.catalog().types, table, keys, sink)
    }

    fn read(&self, query: &Table, sink: &mut Rows) -> Result<()> {
        let selection = Selection::by_name(&self.shared.catalog().types, &query.columns);
        self.shared.as_the_role(|| selection.read_query(self.postgres(), &query.from, sink))
    }

    fn outbox(&self) -> &dyn Outbox {
        &*self.shared
    }

    fn writer(&self) -> &dyn Writer {
        &*self.shared
    }

    fn within(&self, partition: &Partition, columns: &[Column], rows: &RecordBatch) -> Result<BooleanArray> {
        rows::within(self.postgres(), partition, columns, rows)
    }
}
