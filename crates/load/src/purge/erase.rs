//! Removes or blanks rows in what only we still hold.
//!
//! A row that matches anywhere, in any version, is erased everywhere. Warehouses come first and the
//! archive last: after a crash the archive can still tell which rows were meant, even by a column
//! that no warehouse has.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter_record_batch, not};
use indexmap::IndexMap;
use oncommit_core::*;

use super::holder::Holder;
use super::restore::{as_named_today, misworded, table_of};
use super::site::Site;
use super::{PurgeEntry, witness};
use crate::Entry;
use crate::archive::File;
use crate::archive::ledger::Lock;
use crate::evaluate::{Evaluator, Inputs};
use crate::survey::is_recorded_as;

/// The SQL is DuckDB's, over the source's columns.
pub struct Erasure<'a> {
    pub table: &'a str,
    pub condition: &'a str,
    /// Each column with its new value. With none, the rows go.
    pub sets: &'a [(String, String)],
    pub execute: bool,
}

#[derive(Default)]
pub struct Erased {
    /// The rows in each place.
    pub places: IndexMap<String, u64>,
    /// Rows that match and that the source still has, which are the application's to erase.
    pub live: u64,
}

struct Archive<'a> {
    site: &'a Site<'a>,
    tables: Vec<Table>,
    /// Each with which of its rows are meant.
    files: Vec<(File, BooleanArray)>,
    _lock: Option<Lock<'a>>,
}

pub fn erase(
    erasure: &Erasure,
    loads: &[Entry],
    purges: &[PurgeEntry],
    databases: &dyn crate::Databases,
) -> Result<Erased> {
    let (evaluator, mut erased) = (Evaluator::new(databases.workbench()?), Erased::default());
    let sites = purges.iter().map(|&entry| Site::open(entry).map_err(|error| error.about(entry.name)));
    let (sites, mut archives) = (sites.collect::<Result<Vec<_>>>()?, Vec::new());
    for site in &sites {
        let _lock = (erasure.execute && !site.folder.list()?.is_empty()).then(|| site.enter()).transpose()?;
        archives.push(Archive { tables: site.source.tables(Capture::Poll)?, site, files: Vec::new(), _lock });
    }
    let mut holders = Holder::find(loads, erasure)?;
    holders
        .iter_mut()
        .try_for_each(|holder| holder.search(&evaluator).map(|live| erased.live = erased.live.max(live)))?;
    let mut is_known = !holders.is_empty();
    for archive in &mut archives {
        is_known |= archive.search(erasure, &evaluator, &mut holders)?;
    }
    if !is_known {
        let error = Error::config(format!("no warehouse or archive has a table called {}", erasure.table));
        return Err(error.help("name it as the source does"));
    }
    let is_had = |name: &String| {
        let is_archived =
            |it: &Archive| it.files.iter().any(|(file, _)| file.layout.columns.iter().any(|it| it.name == *name));
        let is_in_source =
            |it: &Archive| it.tables.iter().any(|table| table.is_called(erasure.table) && table.column(name).is_some());
        holders.iter().any(|holder| holder.knows(name)) || archives.iter().any(|it| is_archived(it) || is_in_source(it))
    };
    if let Some((name, _)) = erasure.sets.iter().find(|(name, _)| !is_had(name)) {
        return Err(
            Error::config(format!("{} has no column called {name}", erasure.table)).help("name it as the source does")
        );
    }
    // Nothing is changed until every file is known to take its new values.
    for (archive, file) in archives.iter().flat_map(|archive| archive.files.iter().map(move |file| (archive, file))) {
        archive.edited(erasure, &evaluator, file)?;
    }
    for holder in &holders {
        erased.places.extend(holder.erase(&evaluator)?);
    }
    for archive in archives.iter().filter(|archive| !archive.files.is_empty()) {
        let rows = archive.files.iter().map(|(_, meant)| meant.true_count() as u64).sum();
        erased.places.insert(format!("the archive of {}", archive.site.entry.name), rows);
        for file in archive.files.iter().filter(|_| erasure.execute) {
            archive.site.rewrite(&[(&file.0, archive.edited(erasure, &evaluator, file)?)], || Ok(()))?;
        }
    }
    if erasure.execute {
        witness::catch_up(holders.iter().map(|holder| holder.entry))?;
    }
    Ok(erased)
}

impl Archive<'_> {
    /// Says whether it has the table at all.
    fn search(&mut self, erasure: &Erasure, evaluator: &Evaluator, holders: &mut [Holder]) -> Result<bool> {
        let (database, mut has_table) = (&self.site.entry.purge.database, false);
        for file in self.site.files()? {
            let table = table_of(&file.layout, &self.tables);
            let mut holders: Vec<_> = holders
                .iter_mut()
                .filter(|it| it.entry.load.from == *database && it.holds(&file.layout.table))
                .collect();
            if holders.is_empty()
                && !is_recorded_as(&file.layout.table, erasure.table)
                && !table.is_some_and(|it| it.is_called(erasure.table))
            {
                continue;
            }
            stop::check()?;
            has_table = true;
            let rows = self.site.folder.read(&file)?;
            let (columns, named) = as_named_today(&file.layout, table, &rows)?;
            let matches =
                evaluator.test(erasure.condition, &file.layout.table.name, &columns, &named).map_err(misworded)?;
            let identities: Vec<_> =
                holders.iter().map(|it| it.identities(&file.layout, &rows)).collect::<Result<_>>()?;
            let is_found = |row: usize| {
                holders.iter().zip(&identities).any(|(it, ids)| ids.get(row).is_some_and(|id| it.meant.contains(id)))
            };
            let meant = BooleanArray::from_iter((0..rows.num_rows()).map(|row| matches.value(row) || is_found(row)));
            for (holder, identities) in holders.iter_mut().zip(identities) {
                holder.meant.extend(identities.into_iter().zip(meant.values()).filter(|(_, it)| *it).map(|(id, _)| id));
            }
            self.files.extend((meant.true_count() > 0).then_some((file, meant)));
        }
        Ok(has_table)
    }

    fn edited(
        &self,
        erasure: &Erasure,
        evaluator: &Evaluator,
        (file, meant): &(File, BooleanArray),
    ) -> Result<RecordBatch> {
        let (layout, rows) = (&file.layout, self.site.folder.read(file)?);
        if erasure.sets.is_empty() {
            return Ok(filter_record_batch(&rows, &not(meant)?)?);
        }
        let (table, mut arrays) = (table_of(layout, &self.tables), rows.columns().to_vec());
        let (columns, named) = as_named_today(layout, table, &rows)?;
        for (name, sql) in erasure.sets {
            let by_name = || layout.columns.iter().position(|column| column.name == *name);
            let Some(index) = table.and_then(|it| layout.find(it, it.column(name)?)).or_else(by_name) else { continue };
            if layout.key.contains(&index) {
                return Err(unsettable(name));
            }
            let inputs = Inputs::for_sql(&[sql], &layout.table.name, &columns, &named);
            let values = evaluator
                .run(&inputs, &[(sql.clone(), Column::new(name, layout.columns[index].ty.clone()))])
                .map_err(misworded)?;
            arrays[index] = zip(meant, &values[0], &arrays[index])?;
        }
        Ok(RecordBatch::try_new(rows.schema(), arrays)?)
    }
}

pub fn unsettable(key: &str) -> Error {
    Error::config(format!("{key} is the key, so it cannot be set")).help("leave out --set, and the rows go")
}
