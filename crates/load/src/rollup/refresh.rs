//! A transaction's work on the rollups of its warehouse.

use std::collections::{BTreeSet, HashMap};

use jiff::civil::Date;
use oncommit_core::sql::list;
use oncommit_core::*;

use super::query::Query;
use super::state::{Register, State};
use super::statements::{Statements, find, unmarked};
use super::{Grain, RollupEntry};
use crate::Entry;
use crate::books::Books;
use crate::lock::{self, Lock};
use crate::session::{Attempt, Failure};

/// Which of a table's rows a transaction changes.
pub enum Touch {
    Any,
    /// Those whose columns are among a query's rows.
    Among {
        columns: Vec<String>,
        rows: String,
    },
}

struct Due<'a> {
    entry: RollupEntry<'a>,
    query: Query,
    state: State,
    /// None where all of it is to be worked out again.
    days: Option<BTreeSet<Date>>,
    /// SQL for the joined rows that have a changed row in them.
    reached: Vec<String>,
}

pub struct Refresh<'a> {
    warehouse: &'a dyn Warehouse,
    due: Vec<Due<'a>>,
    /// Rollups whose config cannot be read.
    pub mistakes: Vec<Error>,
    landed: HashMap<TableName, Vec<String>>,
    /// Whether another load, which has not yet run, may bring a table that is missing.
    awaits_load: bool,
    _turn: Option<Lock<'a>>,
}

fn blame(entry: RollupEntry) -> impl Fn(Error) -> Failure {
    move |error| match error.kind {
        Kind::Refused | Kind::Cramped | Kind::Config => Failure::Rollup(entry.name.into(), error),
        _ => Failure::Load(error),
    }
}

impl<'a> Refresh<'a> {
    /// To be called before the transaction begins. Loads into one warehouse then take turns to
    /// commit, since each must see the other's rows.
    pub fn open(load: Entry<'a>, warehouse: &'a dyn Warehouse, is_failing: impl Fn(&str) -> bool) -> Result<Self> {
        let entries: Vec<_> =
            load.setup.rollups().filter(|it| it.rollup.database == load.load.to && !is_failing(it.name)).collect();
        let mut refresh = Self {
            warehouse,
            due: Vec::new(),
            mistakes: Vec::new(),
            landed: HashMap::new(),
            awaits_load: false,
            _turn: None,
        };
        let Some(first) = entries.first() else { return Ok(refresh) };
        (refresh._turn, refresh.landed) = (Some(Lock::take(warehouse, lock::ROLLUPS)?), warehouse.tables()?);
        for other in first.loads().filter(|other| other.name != load.name) {
            refresh.awaits_load |= Books { warehouse, entry: other.name }.head()?.is_none_or(|head| head.batch == 0);
        }
        for entry in entries {
            match (Query::parse(entry), Register(warehouse, entry).read(&refresh.landed)?) {
                (Err(error), _) => refresh.mistakes.push(error),
                (_, State { is_paused: true, .. }) => {}
                (Ok(query), state) => refresh.due.push(Due {
                    entry,
                    query,
                    days: state.is_current.then(BTreeSet::new),
                    state,
                    reached: Vec::new(),
                }),
            }
        }
        Ok(refresh)
    }

    /// Whether there is work even if no row changes.
    pub fn is_behind(&self) -> bool {
        self.due
            .iter()
            .any(|due| due.days.is_none() && !(self.awaits_load && due.lacks_table(self.warehouse, &self.landed)))
    }

    /// Leaves to the next batch those that are behind.
    pub fn only_current(mut self) -> Self {
        self.due.retain(|due| due.days.is_some());
        self
    }

    /// To be called in the transaction, before these tables are changed.
    pub fn before(&mut self, touches: &[(TableName, Touch)]) -> Attempt<()> {
        if touches.is_empty() || self.due.iter().all(|due| due.days.is_none()) {
            return Ok(());
        }
        let (dialect, landed) = (self.warehouse.dialect(), &self.landed);
        let loaded: Vec<_> = Books { warehouse: self.warehouse, entry: "" }
            .claims()?
            .into_iter()
            .filter_map(|it| it.record.target)
            .collect();
        let resolved = |name: &TableName| find(dialect, landed, name).map(|(name, _)| name);
        for due in &mut self.due {
            // A view, a history or another rollup may change with any table.
            let may_change = |name: &TableName| {
                resolved(name).is_none_or(|it| !loaded.contains(it) || touches.iter().any(|(table, _)| table == it))
            };
            if !due.query.tables().iter().any(may_change) {
                continue;
            }
            let reach = |(name, alias): &(TableName, String)| {
                let table = resolved(name).filter(|table| loaded.contains(table))?;
                let condition = |(_, touch): &(TableName, Touch)| match touch {
                    Touch::Any => None,
                    Touch::Among { columns, rows } => {
                        Some(format!("({}) IN ({rows})", list(columns, |it| format!("{alias}.{}", sql::ident(it)))))
                    }
                };
                touches.iter().filter(|(touched, _)| touched == table).map(condition).collect::<Option<Vec<_>>>()
            };
            match due.query.joined().and_then(|joined| joined.iter().map(reach).collect::<Option<Vec<_>>>()) {
                Some(reached) => due.reached = reached.concat(),
                None => due.days = None,
            }
            due.find_days(self.warehouse, landed).map_err(blame(due.entry))?;
        }
        Ok(())
    }

    /// To be called last in the transaction.
    pub fn after(&mut self) -> Attempt<()> {
        for due in &mut self.due {
            if due.days.is_none() {
                self.landed = self.warehouse.tables()?;
            }
            if !(self.awaits_load && due.lacks_table(self.warehouse, &self.landed)) {
                due.finish(self.warehouse, &self.landed).map_err(blame(due.entry))?;
            }
        }
        Ok(())
    }
}

/// For `status`. To be called outside a transaction.
pub fn note_failure(load: Entry, warehouse: &dyn Warehouse, name: &str, error: &Error) -> Result<()> {
    let _turn = Lock::take(warehouse, lock::ROLLUPS)?;
    let mut failed = load.setup.rollups().filter(|entry| entry.name == name);
    failed.try_for_each(|entry| Register(warehouse, entry).mark_stale(Some(&error.one_line())))
}

impl<'a> Due<'a> {
    fn lacks_table(&self, warehouse: &dyn Warehouse, landed: &HashMap<TableName, Vec<String>>) -> bool {
        self.query.tables().iter().any(|name| find(warehouse.dialect(), landed, name).is_none())
    }
    fn statements(
        &self,
        warehouse: &'a dyn Warehouse,
        landed: &HashMap<TableName, Vec<String>>,
    ) -> Result<Statements<'a>> {
        let mut substitute = |name: &TableName| unmarked(warehouse.dialect(), landed, name);
        Statements::new(self.entry, &self.query, warehouse, &mut substitute, self.days.is_none())
    }

    fn find_days(&mut self, warehouse: &'a dyn Warehouse, landed: &HashMap<TableName, Vec<String>>) -> Result<()> {
        if self.days.is_none() || self.reached.is_empty() || !warehouse.dialect().has_snapshots() {
            return Ok(());
        }
        let statements = self.statements(warehouse, landed)?;
        let found = warehouse.select(&sql::join(&self.reached, " UNION ", |condition| statements.days(condition)))?;
        self.days
            .iter_mut()
            .for_each(|days| days.extend(found.iter().filter_map(|row| row.text(0).parse::<Date>().ok())));
        Ok(())
    }

    fn finish(&mut self, warehouse: &'a dyn Warehouse, landed: &HashMap<TableName, Vec<String>>) -> Result<()> {
        self.find_days(warehouse, landed)?;
        if self.days.as_ref().is_none_or(|days| !days.is_empty()) {
            let statements = self.statements(warehouse, landed)?;
            if self.days.is_none() {
                Grain::ALL.iter().try_for_each(|grain| self.make(warehouse, landed, &statements, *grain))?;
            }
            warehouse.execute_all(&statements.fill(self.days.as_ref()))?;
        }
        Register(warehouse, self.entry).mark_current()
    }

    /// A table that has the right columns is kept, and with it the views and grants that users gave it.
    fn make(
        &self,
        warehouse: &dyn Warehouse,
        landed: &HashMap<TableName, Vec<String>>,
        statements: &Statements,
        grain: Grain,
    ) -> Result<()> {
        let (name, table) = (self.entry.table(grain, warehouse.dialect()), statements.table(grain));
        if find(warehouse.dialect(), landed, &name).is_some() {
            if !self.state.is_made {
                return Err(Error::refused(format!("the warehouse has a table {name} that this rollup did not make"))
                    .help("rename the rollup"));
            }
            if !statements.are_views() {
                let (has, wants) = (format!("SELECT * FROM {table}"), statements.select(grain, None));
                if warehouse.describe(&has)? == warehouse.describe(&wants)? {
                    return Ok(());
                }
                warehouse.execute(&format!("DROP TABLE {table}"))?;
            }
        }
        warehouse.execute(&statements.create(grain)).map(drop)
    }
}
