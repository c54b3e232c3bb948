//! Describes a MySQL database's tables.

use std::collections::HashMap;

use oncommit_core::sql::{ident, join, literal};
use oncommit_core::*;

use crate::connection::MySql;
use crate::grants::quoted;
use crate::partitions;
use crate::types::{CHARSET, Native};

/// What `information_schema` says, which is slow to ask. Each row starts with its table's name.
#[derive(Default, PartialEq)]
pub struct Catalog {
    tables: Vec<Row>,
    columns: ByTable,
    keys: ByTable,
    cascades: ByTable,
    partitions: ByTable,
    /// InnoDB's own records of each table and its partitions. Empty without the PROCESS privilege.
    storage: ByTable,
    triggers: Vec<Row>,
}

/// Nothing else shows that MariaDB dropped a column and added it again, and no trigger fires.
fn needs_time_of_alter(mysql: &MySql, capture: Capture) -> bool {
    mysql.is_mariadb && capture == Capture::Triggers
}

#[derive(Default, PartialEq)]
struct ByTable(HashMap<String, Vec<Row>>);

impl ByTable {
    fn new(rows: Vec<Row>) -> Self {
        let mut tables = HashMap::<_, Vec<_>>::new();
        rows.into_iter().for_each(|row| tables.entry(row.text(0).to_owned()).or_default().push(row));
        Self(tables)
    }

    fn of(&self, table: &str) -> &[Row] {
        self.0.get(table).map_or(&[], Vec::as_slice)
    }
}

impl Catalog {
    /// Also gives each table's estimate of rows, which changes all the time.
    pub fn read(mysql: &MySql) -> Result<(Self, HashMap<String, u64>)> {
        let select = |sql: &str| mysql.select_catalog(&sql.replace("DATABASE()", &literal(&mysql.database)));
        let mut tables = select(include_str!("../sql/tables.sql"))?;
        let estimate =
            |row: &mut Row| (row.text(0).to_owned(), row.0.pop().flatten().and_then(|it| it.parse().ok()).unwrap_or(0));
        let estimates = tables.iter_mut().map(estimate).collect();
        let storage = match select(if mysql.is_mariadb {
            include_str!("../sql/storage_mariadb.sql")
        } else {
            include_str!("../sql/storage_mysql.sql")
        }) {
            Err(error) if error.kind == Kind::Refused => Vec::new(),
            storage => storage?,
        };
        let is_partitioned = tables.iter().any(|row| row.text(3).contains("partitioned"));
        let catalog = Self {
            tables,
            columns: ByTable::new(select(include_str!("../sql/columns.sql"))?),
            keys: ByTable::new(select(include_str!("../sql/keys.sql"))?),
            cascades: ByTable::new(select(include_str!("../sql/cascades.sql"))?),
            partitions: ByTable::new(if is_partitioned {
                select(include_str!("../sql/partitions.sql"))?
            } else {
                Vec::new()
            }),
            storage: ByTable::new(storage),
            triggers: select(include_str!("../sql/triggers.sql"))?,
        };
        Ok((catalog, estimates))
    }

    /// Each of our own tables, with its comment and InnoDB's id for it.
    pub fn own_tables(&self) -> impl Iterator<Item = (&str, String)> {
        let own = self.tables.iter().filter(|row| row.text(0).starts_with("_oncommit_"));
        own.map(|row| (row.text(0), format!("{} {:?}", row.text(2), self.id(row.text(0)))))
    }

    /// Ours or the application's, each with its name, table, body, definer, time of creation and event.
    pub fn triggers(&self, ours: bool) -> impl Iterator<Item = &Row> {
        self.triggers.iter().filter(move |row| row.text(0).starts_with("_oncommit_") == ours)
    }

    /// Whether a table was altered in the very second that this was read, so that its time cannot
    /// tell that ALTER from the next.
    pub fn is_unsettled(&self, mysql: &MySql, capture: Capture) -> bool {
        let mut theirs = self.tables.iter().filter(|row| !row.text(0).starts_with("_oncommit_"));
        needs_time_of_alter(mysql, capture) && theirs.any(|row| row.flag(6))
    }

    fn id(&self, table: &str) -> Option<i64> {
        self.storage.of(table).first().map(|row| row.int(1))
    }

    /// Every column's name, in the order of a logged row.
    pub fn column_names(&self, table: &Table) -> impl Iterator<Item = &str> {
        self.columns.of(&table.name.name).iter().map(|row| row.text(1))
    }

    pub fn describe(&self, mysql: &MySql, capture: Capture) -> Vec<Table> {
        let theirs = self.tables.iter().filter(|row| !row.text(0).starts_with("_oncommit_"));
        let mut tables: Vec<_> = theirs.map(|row| self.table(mysql, capture, row)).collect();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        tables
    }

    fn table(&self, mysql: &MySql, capture: Capture, row: &Row) -> Table {
        let (name, engine, described) = (row.text(0), row.text(1), self.columns.of(row.text(0)));
        let column = |row: &Row| {
            let native = row.optional(3).map_or(row.text(2).into(), |charset| [row.text(2), CHARSET, charset].concat());
            Column { native: native.clone(), ..Column::new(row.text(1), Native(&native).natural()) }
        };
        let columns: Vec<_> = described.iter().map(column).collect();
        let storage = join(self.storage.of(name), " ", |row| join(1..row.0.len(), ":", |it| row.text(it).into()));
        let shape = join(&columns, " ", |column| format!("{}:{}", column.name, column.native));
        let altered = if needs_time_of_alter(mysql, capture) { row.text(5) } else { "" };
        let partitions = partitions::describe(self.partitions.of(name), &columns);
        let grant = |privilege: &str, on: &str| format!("GRANT {privilege} ON {on} TO {}", mysql.grantee());
        let problem = described.iter().any(|row| !row.text(5).contains("select")).then(|| {
            let table = format!("{}.{}", quoted(&mysql.database), quoted(name));
            Error::refused(format!("{} may not read it", mysql.account)).help(grant("SELECT", &table))
        });
        let watch = match capture {
            _ if engine != "InnoDB" => Watch::Nothing(
                Error::refused(format!("its engine, {engine}, has no transactions"))
                    .help(format!("ALTER TABLE {} ENGINE = InnoDB", quoted(name))),
            ),
            Capture::Triggers if storage.is_empty() => {
                Watch::Most(Error::refused("a TRUNCATE of it would go unseen").help(grant("PROCESS", "*.*")))
            }
            _ => Watch::All,
        };
        let cascade = |rows: &[Row]| Cascade {
            parent: TableName::new(Some(rows[0].text(2)).filter(|schema| *schema != mysql.database), rows[0].text(3)),
            columns: rows.iter().map(|row| (row.text(4).into(), row.text(5).into())).collect(),
        };
        Table {
            name: TableName::new(None, name),
            schema: mysql.database.clone(),
            from: ident(name),
            // InnoDB numbers only the partitions of a table that has them.
            id: if row.text(3).contains("partitioned") { Some((stable_hash(name) >> 1) as i64) } else { self.id(name) },
            key: self.key(name, described, row.flag(4)),
            stamp: format!("{:016x}", stable_hash(&format!("{engine} {storage} {shape} {partitions:?} {altered}"))),
            cascades: self.cascades.of(name).chunk_by(|a, b| a.text(1) == b.text(1)).map(cascade).collect(),
            columns,
            problem,
            watch,
            partitions,
            ..Table::default()
        }
    }

    /// The best unique index that no NULL can get into.
    fn key(&self, table: &str, columns: &[Row], is_versioned: bool) -> Vec<usize> {
        let position = |part: &Row| columns.iter().position(|it| it.text(1) == part.text(2) && !it.flag(4));
        // A system-versioned table ends each key with a hidden column.
        let is_shown = |part: &&Row| !(is_versioned && part.text(2) == "row_end");
        let mut indexes = self.keys.of(table).chunk_by(|a, b| a.text(1) == b.text(1));
        indexes.find_map(|parts| parts.iter().filter(is_shown).map(position).collect()).unwrap_or_default()
    }
}
