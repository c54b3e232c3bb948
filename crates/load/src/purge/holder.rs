//! A warehouse table that an erase has to reach, with its history.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::filter_record_batch;
use oncommit_core::sql::{ident, join};
use oncommit_core::*;

use super::erase::{Erasure, unsettable};
use super::restore::misworded;
use super::witness;
use crate::archive::Layout;
use crate::conform::conform;
use crate::digest::hashes;
use crate::evaluate::{Evaluator, Inputs, reads};
use crate::life::{Origin, Record, Stored};
use crate::lock::{self, Lock};
use crate::rework::rework;
use crate::rollup::{Refresh, Touch};
use crate::session::Session;
use crate::survey::is_recorded_as;
use crate::transform::Hasher;
use crate::{Entry, TableOptions};

const MEANT: &str = "_oncommit_meant";

pub struct Holder<'a> {
    pub entry: Entry<'a>,
    erasure: &'a Erasure<'a>,
    warehouse: Rc<dyn Warehouse>,
    record: Record,
    options: TableOptions,
    /// The table, then any history.
    places: Vec<Landed>,
    /// The rows to erase, each as the hash of its `identity`.
    pub meant: HashSet<u64>,
}

struct Landed {
    name: TableName,
    columns: Vec<String>,
    /// SQL for which of its rows the source no longer has.
    retained: &'static str,
}

impl<'a> Holder<'a> {
    pub fn find(loads: &[Entry<'a>], erasure: &'a Erasure) -> Result<Vec<Self>> {
        let mut holders = Vec::new();
        for &entry in loads {
            let mut found = Self::open(entry, erasure, Access::Read).map_err(|error| error.about(entry.name))?;
            if erasure.execute && found.take().is_some() {
                witness::catch_up([entry])?;
                found = Self::open(entry, erasure, Access::Write)?;
            }
            holders.extend(found);
        }
        Ok(holders)
    }

    fn open(entry: Entry<'a>, erasure: &'a Erasure, access: Access) -> Result<Option<Self>> {
        let mut session = Session::open(entry, access)?;
        let claims = if session.read_head()? { session.books().claims()? } else { Vec::new() };
        let mut own = claims.into_iter().filter(|claim| claim.entry == entry.name).map(|claim| claim.record);
        let is_named =
            |record: &Record| record.target.iter().chain([&record.source]).any(|it| is_recorded_as(it, erasure.table));
        let Some(record) = own.find(is_named) else { return Ok(None) };
        witness::refuse_pause(&session)?;
        let landed = session.warehouse.tables()?;
        let place = |name: &TableName| {
            let has = |column: &str| landed.get(name).is_some_and(|columns| columns.iter().any(|it| it == column));
            let retained = match (has("_valid_to"), has("_deleted_at")) {
                (true, _) => "(t._purged_at IS NOT NULL OR t._valid_to IS NOT NULL)",
                (_, true) => "(t._purged_at IS NOT NULL OR t._deleted_at IS NOT NULL)",
                _ => "t._purged_at IS NOT NULL",
            };
            Some(Landed { name: name.clone(), columns: landed.get(name)?.clone(), retained })
        };
        let places = record.target.iter().chain(&record.history).filter_map(place).collect();
        let options = entry.load.table.iter().find(|(name, _)| is_recorded_as(&record.source, name));
        let (options, warehouse) = (options.map(|(_, it)| it.clone()).unwrap_or_default(), session.warehouse.clone());
        Ok(Some(Self { entry, erasure, warehouse, record, options, places, meant: HashSet::new() }))
    }

    pub fn holds(&self, table: &TableName) -> bool {
        self.record.source == *table || self.record.aliases.contains(table)
    }

    pub fn knows(&self, column: &String) -> bool {
        self.options.exclude.contains(column) || self.record.columns.iter().any(|it| it.source == *column)
    }

    fn hasher(&self) -> Hasher {
        Hasher::new(self.entry.load.hash_key.as_deref().unwrap_or_default())
    }

    /// The key, or every column where there is none.
    fn key(&self) -> Vec<&Stored> {
        let part = |name: &String| self.record.live_columns().find(|column| column.name == *name);
        if self.record.key.is_empty() {
            self.record.live_columns().collect()
        } else {
            self.record.key.iter().filter_map(part).collect()
        }
    }

    /// What a row shares with its versions and its line in the archive, and not with a later row of its key.
    fn identity(&self) -> Vec<Column> {
        self.key().into_iter().map(Stored::column).chain([Column::new("_purged_at", ColumnType::TimestampTz)]).collect()
    }

    /// The hash of each identity in a file. Empty where the file cannot tell them.
    pub fn identities(&self, layout: &Layout, rows: &RecordBatch) -> Result<Vec<u64>> {
        if self.record.key.len() != layout.key.len() {
            return Ok(Vec::new());
        }
        let part = |(stored, &index): (&Stored, &usize)| {
            let array = conform(rows.column(index), &Column::new(&stored.source, stored.ty.clone()))?;
            Ok(if let Origin::Hashed(_) = stored.origin { self.hasher().column(&array) } else { array })
        };
        let key: Vec<_> = self.key().into_iter().zip(&layout.key).map(part).collect::<Result<_>>()?;
        Ok(hashes(key.iter().chain([rows.column(layout.columns.len())]), rows.num_rows()))
    }

    /// Rows of `stored` for a user's SQL. A hash stands for the string in that SQL which it is the
    /// hash of, and what the warehouse does not hold is NULL.
    fn inputs(&self, sql: &str, stored: &[&Stored], rows: &RecordBatch) -> Inputs<'_> {
        let mut inputs =
            Inputs { table: &self.record.source.name, columns: Vec::new(), arrays: Vec::new(), rows: rows.num_rows() };
        let strings: Vec<_> =
            sql.replace("''", "\0").split('\'').skip(1).step_by(2).map(|it| it.replace('\0', "'")).collect();
        let hashes: Vec<_> = strings.iter().map(|string| self.hasher().text(string)).collect();
        let reveal = |hash: Option<&str>| Some(&strings[hashes.iter().position(|it| Some(it.as_str()) == hash)?]);
        let held = stored.iter().zip(rows.columns()).map(|(column, array)| match column.origin {
            Origin::Hashed(_) => (
                &column.source,
                ColumnType::Text,
                Arc::new(StringArray::from_iter(array.as_string::<i32>().iter().map(reveal))) as ArrayRef,
            ),
            _ => (&column.source, column.ty.clone(), array.clone()),
        });
        let unheld = self
            .record
            .columns
            .iter()
            .map(|it| (&it.source, it.column().ty))
            .chain(self.options.exclude.iter().map(|it| (it, ColumnType::Text)));
        let unheld =
            unheld.map(|(name, ty)| (name, ty.clone(), new_null_array(ty.field("").data_type(), rows.num_rows())));
        for (name, ty, array) in held.chain(unheld).filter(|(name, ..)| reads(sql, name)) {
            if !inputs.columns.iter().any(|column| column.name == *name) {
                inputs.columns.push(Column::new(name, ty));
                inputs.arrays.push(array);
            }
        }
        inputs
    }

    /// Why the condition could miss a row here that no archive has.
    fn blindness(&self) -> Option<Error> {
        let (condition, has_more) =
            (self.erasure.condition, self.places.iter().any(|place| place.retained.contains(" OR ")));
        let is_equated = |name: &str| {
            let (code, name) = (condition.to_lowercase().replace([' ', '"'], ""), name.to_lowercase());
            code.contains(&format!("{name}='")) || code.contains(&format!("{name}in('"))
        };
        let mut blind = self.options.exclude.iter().chain(self.options.hash.iter().filter(|name| !is_equated(name)));
        let name = blind.find(|name| has_more && reads(condition, name))?;
        let error = Error::config(format!(
            "{} does not hold the values of {name}, so it cannot tell which past rows are meant",
            self.entry.load.to
        ));
        Some(error.help("name the rows by their key, or a hashed column as in COLUMN = 'VALUE'"))
    }

    /// Finds the rows that meet the condition, and says how many of them are live.
    pub fn search(&mut self, evaluator: &Evaluator) -> Result<u64> {
        self.blindness().map_or(Ok(()), Err)?;
        let (condition, identity, mut meant, mut live) = (self.erasure.condition, self.identity(), HashSet::new(), 0);
        if let Some(key) = self
            .key()
            .into_iter()
            .find(|key| !self.record.key.is_empty() && self.erasure.sets.iter().any(|(it, _)| *it == key.source))
        {
            return Err(unsettable(&key.source));
        }
        for (index, place) in self.places.iter().enumerate() {
            let stored: Vec<_> = self
                .record
                .columns
                .iter()
                .filter(|it| place.columns.contains(&it.name) && reads(condition, &it.source))
                .collect();
            let flag = [Column::new("_oncommit_retained", ColumnType::Bool)];
            let columns: Vec<_> = stored.iter().map(|it| it.column()).chain(identity.clone()).chain(flag).collect();
            let from = format!(
                "(SELECT t.*, {} AS _oncommit_retained FROM {} t) r",
                place.retained,
                self.warehouse.dialect().table(&place.name)
            );
            self.warehouse.read(&columns, &from, &mut |rows| {
                stop::check()?;
                let found = evaluator
                    .run(&self.inputs(condition, &stored, &rows), &[crate::evaluate::condition(condition)])
                    .map_err(misworded)?;
                let found = filter_record_batch(&rows, found[0].as_boolean())?;
                meant.extend(hashes(&found.columns()[stored.len()..columns.len() - 1], found.num_rows()));
                live += if index == 0 { found.column(columns.len() - 1).as_boolean().false_count() as u64 } else { 0 };
                Ok(())
            })?;
        }
        self.meant = meant;
        Ok(live)
    }

    /// Gives the number of rows in each place, and changes them if the erasure is to be executed.
    pub fn erase(&self, evaluator: &Evaluator) -> Result<Vec<(String, u64)>> {
        let (warehouse, identity) = (&*self.warehouse, self.identity());
        let (dialect, _turn) = (warehouse.dialect(), Lock::take(warehouse, &lock::turn(self.entry.name))?);
        let same = join(&identity, " AND ", |column| {
            match (format!("g.{}", ident(&column.name)), format!("t.{}", ident(&column.name))) {
                (ours, theirs) if self.record.key.contains(&column.name) => format!("{ours} = {theirs}"),
                (ours, theirs) => format!("NOT ({})", dialect.differs(&ours, &theirs, &column.ty)),
            }
        });
        let scope = |place: &Landed| format!("{} AND EXISTS (SELECT 1 FROM {MEANT} g WHERE {same})", place.retained);
        warehouse.execute_all(&[dialect.drop_scratch(MEANT), dialect.create_scratch(MEANT, &identity)])?;
        let mut counts = Vec::new();
        for place in &self.places {
            let mut found = Vec::new();
            warehouse.read(
                &identity,
                &format!("{} t WHERE {}", dialect.table(&place.name), place.retained),
                &mut |rows| {
                    let is_meant =
                        hashes(rows.columns(), rows.num_rows()).into_iter().map(|hash| self.meant.contains(&hash));
                    found.push(filter_record_batch(&rows, &BooleanArray::from_iter(is_meant))?);
                    Ok(())
                },
            )?;
            found
                .iter()
                .filter(|rows| rows.num_rows() > 0)
                .try_for_each(|rows| warehouse.append(&Place::Scratch(MEANT.into()), rows))?;
            counts.push((
                format!("{} in {}", place.name, self.entry.load.to),
                found.iter().map(|rows| rows.num_rows() as u64).sum(),
            ));
        }
        if self.erasure.execute && counts.iter().any(|(_, count)| *count > 0) {
            let mut rollups = Refresh::open(self.entry, warehouse, |_| false)?.only_current();
            transaction(warehouse, || {
                rollups.before(&Vec::from_iter(self.places.iter().map(|place| (place.name.clone(), Touch::Any))))?;
                self.places.iter().try_for_each(|place| self.change(evaluator, place, &scope(place)))?;
                rollups.after()?;
                warehouse.scrub()
            })?;
        }
        Ok(counts)
    }

    /// What was made from a column that is set becomes NULL, until an archive gives it anew.
    fn change(&self, evaluator: &Evaluator, place: &Landed, scope: &str) -> Result<()> {
        let (sets, table) = (self.erasure.sets, self.warehouse.dialect().table(&place.name));
        if sets.is_empty() {
            return self.warehouse.execute(&self.warehouse.dialect().delete_where(&table, scope)).map(drop);
        }
        let stored: Vec<_> = self.record.columns.iter().filter(|column| place.columns.contains(&column.name)).collect();
        let edit = |rows: &RecordBatch| {
            let value = |(column, array): (&&Stored, &ArrayRef)| match (
                &column.origin,
                sets.iter().find(|(name, _)| *name == column.source),
            ) {
                (Origin::Source, Some((_, sql))) => Ok(evaluator
                    .run(&self.inputs(sql, &stored, rows), &[(sql.clone(), column.column())])
                    .map_err(misworded)?
                    .remove(0)),
                (Origin::Added(sql), None) if !sets.iter().any(|(name, _)| reads(sql, name)) => Ok(array.clone()),
                (Origin::Source | Origin::Hashed(_), None) => Ok(array.clone()),
                _ => Ok(new_null_array(array.data_type(), array.len())),
            };
            Ok((stored.iter().zip(rows.columns()).map(value).collect::<Result<_>>()?, None))
        };
        let columns: Vec<_> = stored.iter().map(|column| column.column()).collect();
        rework(&*self.warehouse, &table, &place.columns, &columns, scope, &edit)
    }
}
