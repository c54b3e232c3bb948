//! A rollup's part in the commands that every entry has.

use std::collections::HashMap;

use oncommit_core::sql::{ident, list};
use oncommit_core::*;

use super::query::Query;
use super::state::Register;
use super::statements::{Statements, find, unmarked};
use super::{Grain, RollupEntry};
use crate::books::Books;
use crate::lock::{self, Lock};
use crate::session::Session;

/// Sums of floats differ by about this share with the order of their terms.
const ROUNDING: f64 = 1e-6;

pub fn open(entry: RollupEntry, access: Access) -> Result<Box<dyn Warehouse>> {
    let warehouse = entry.setup.databases.warehouse(&entry.rollup.database, access)?;
    if entry.loads().next().is_none() {
        let error =
            Error::config(format!("no load writes to {}, so nothing would keep the rollup up", entry.rollup.database));
        return Err(entry.mistake(&["database"], error.help("name the `to` of a load")));
    }
    Ok(warehouse)
}

/// Checks its SQL against the tables as the next `run` will leave them.
fn rehearse(entry: RollupEntry, query: &Query, warehouse: &dyn Warehouse) -> Result<()> {
    let (dialect, landed) = (warehouse.dialect(), warehouse.tables()?);
    let mut coming = HashMap::new();
    for load in entry.loads() {
        let survey = Session::open(load, Access::Read)?.observe(|_, look| Ok(look.survey))?;
        for mapping in &survey.mappings {
            let gone = mapping.record.iter().flat_map(|record| &record.columns).filter(|column| column.gone);
            let columns: Vec<_> =
                mapping.landing_columns().into_iter().chain(gone.map(|column| column.column())).collect();
            let nulls = |columns: &[Column]| {
                columns
                    .iter()
                    .map(|it| format!("CAST(NULL AS {}) AS {}", dialect.type_name(&it.ty), ident(&it.name)))
                    .collect()
            };
            let versions: Vec<_> = mapping
                .columns
                .iter()
                .cloned()
                .chain(crate::mapping::times(&crate::mapping::HISTORY_COLUMNS))
                .collect();
            coming.extend(mapping.history.clone().map(|history| (history, nulls(&versions))));
            coming.insert(mapping.target.clone(), nulls(&columns));
        }
    }
    let mut substitute = |name: &TableName| {
        find(dialect, &coming, name)
            .map(|(_, nulls)| format!("SELECT {}", nulls.join(", ")))
            .or_else(|| unmarked(dialect, &landed, name))
    };
    let statements = Statements::new(entry, query, warehouse, &mut substitute, true)?;
    warehouse.describe(&statements.select(Grain::Day, None)).map(drop).map_err(|error| entry.mistake(&[], error))
}

pub fn check(entry: RollupEntry) -> Vec<Finding> {
    let find = || {
        let (query, warehouse) = (Query::parse(entry)?, open(entry, Access::Read)?);
        rehearse(entry, &query, &*warehouse)?;
        let failure = Register(&*warehouse, entry).read(&warehouse.tables()?)?.note;
        let failure = failure.map(|note| Finding::problem(Error::refused(format!("its last batch failed: {note}"))));
        let note = Error::refused("it is worked out whole at each change")
            .help("only inner and left joins on equal columns, with no subquery or window, are kept up by period");
        Ok(failure
            .into_iter()
            .chain((query.joined().is_none() && warehouse.dialect().has_snapshots()).then(|| Finding::note(note)))
            .collect())
    };
    find().unwrap_or_else(|error| vec![Finding::problem(error)])
}

pub fn plan(entry: RollupEntry) -> Result<Plan> {
    let (query, warehouse) = (Query::parse(entry)?, open(entry, Access::Read)?);
    rehearse(entry, &query, &*warehouse)?;
    let (dialect, landed) = (warehouse.dialect(), warehouse.tables()?);
    if Register(&*warehouse, entry).read(&landed)?.is_current {
        return Ok(Plan::default());
    }
    // Its statements cannot be spelt until its tables are there.
    let statements = Statements::new(entry, &query, &*warehouse, &mut |name| unmarked(dialect, &landed, name), false);
    let missing = Grain::ALL.into_iter().filter(|grain| !landed.contains_key(&entry.table(*grain, dialect)));
    let statements = statements.map(|it| missing.map(|grain| it.create(grain)).chain(it.fill(None)).collect());
    let tables = list(Grain::ALL, |grain| entry.table(grain, dialect).to_string());
    Ok(Plan {
        warehouse: vec![(format!("{tables} are worked out"), statements.unwrap_or_default())],
        ..Plan::default()
    })
}

pub fn status(entry: RollupEntry) -> Status {
    let read = || {
        let warehouse = Query::parse(entry).and_then(|_| open(entry, Access::Read))?;
        let known = Register(&*warehouse, entry).read(&warehouse.tables()?)?;
        let is_watched = |load: crate::Entry| warehouse.is_locked(&lock::watch(load.name)).unwrap_or(false);
        let (state, reason) = match known.note {
            _ if known.is_paused => (State::Paused, Some(format!("`oncommit resume {}` lets it go on", entry.name))),
            Some(note) => (State::Stuck, Some(note)),
            None if !known.is_current => (State::New, Some("`oncommit run` works it out".into())),
            None if entry.loads().any(is_watched) => (State::Following, None),
            None => (State::Idle, None),
        };
        Ok(Status { state, reason, tables: Some(Grain::ALL.len()), ..Status::default() })
    };
    read().unwrap_or_else(|error: Error| Status::stuck(&error))
}

pub fn set_paused(entry: RollupEntry, paused: bool) -> Result<()> {
    Books { warehouse: &*open(entry, Access::Write)?, entry: entry.name }.set_paused(paused)
}

/// Compares each of its tables with the same query run from scratch.
pub fn verify(entry: RollupEntry) -> Result<Vec<Verified>> {
    let (query, warehouse) = (Query::parse(entry)?, open(entry, Access::Read)?);
    let dialect = warehouse.dialect();
    let _moment = lock::one_moment(&*warehouse)?;
    let landed = warehouse.tables()?;
    let state = Register(&*warehouse, entry).read(&landed)?;
    if !state.is_current {
        let verdict = state.note.map_or(Verdict::Waiting("`oncommit run` works it out".into()), Verdict::Failed);
        return Ok(vec![Verified { table: entry.table(Grain::Day, dialect), rows: 0, verdict }]);
    }
    let statements = Statements::new(entry, &query, &*warehouse, &mut |name| unmarked(dialect, &landed, name), false)?;
    let compare = |grain: Grain| {
        let (kept, groups) = (format!("SELECT * FROM {}", statements.table(grain)), 1 + entry.rollup.by.len());
        let is_float: Vec<_> = warehouse
            .describe(&kept)?
            .iter()
            .map(|it| matches!(it.ty, ColumnType::Float32 | ColumnType::Float64))
            .collect();
        let (fresh, kept) = (warehouse.select(&statements.select(grain, None))?, warehouse.select(&kept)?);
        let mut expected: HashMap<_, _> = fresh.iter().map(|row| (&row.0[..groups], row)).collect();
        let is_same = |left: &Row, right: &Row| {
            (groups..left.0.len()).all(|it| match (left.text(it).parse::<f64>(), right.text(it).parse::<f64>()) {
                (Ok(left), Ok(right)) if is_float[it] && left.is_finite() => {
                    (left - right).abs() <= ROUNDING * left.abs().max(1.0)
                }
                _ => left.0[it] == right.0[it],
            })
        };
        let label = |row: &Row| list(0..groups, |it| row.optional(it).unwrap_or("NULL").into());
        let difference = |row: &Row| match expected.remove(&row.0[..groups]) {
            Some(fresh) => (!is_same(fresh, row)).then(|| (Difference::Changed, label(row))),
            None => Some((Difference::Extra, label(row))),
        };
        let mut rows: Vec<_> = kept.iter().filter_map(difference).collect();
        rows.extend(expected.into_values().map(|row| (Difference::Missing, label(row))));
        rows.sort();
        let verdict = if rows.is_empty() { Verdict::Equal } else { Verdict::Differs { rows, complete: true } };
        Ok(Verified { table: entry.table(grain, dialect), rows: fresh.len() as u64, verdict })
    };
    Grain::ALL.into_iter().map(compare).collect()
}

/// Works it out anew.
pub fn repair(entry: RollupEntry) -> Result<()> {
    {
        let warehouse = open(entry, Access::Write)?;
        let _turn = Lock::take(&*warehouse, lock::ROLLUPS)?;
        if Register(&*warehouse, entry).read(&warehouse.tables()?)?.is_made {
            Register(&*warehouse, entry).mark_stale(None)?;
        }
    }
    entry.loads().try_for_each(|load| crate::run(load, Until::CaughtUp).map(drop))
}
