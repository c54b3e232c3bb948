//! What a batch's transaction does to one table: archived rows, then changes or a copy, then history.

use oncommit_core::sql::list;
use oncommit_core::*;

use crate::apply::Landing;
use crate::arrival::Arrival;
use crate::copy::staging_table;
use crate::history::{History, Versions};
use crate::life::{Life, Record};
use crate::mapping::Mapping;
use crate::partitions;
use crate::publish::Publication;
use crate::rework::{has_new_options, rework, with_new_options};
use crate::session::Session;
use crate::stage::IS_LOGGED;

pub struct Update<'a> {
    pub session: &'a Session<'a>,
    pub batch: &'a Publication<'a>,
    /// The index of `mapping`.
    pub table: usize,
    pub mapping: &'a Mapping,
}

impl Update<'_> {
    fn execute(&self, statements: &[String]) -> Result<()> {
        self.session.warehouse.execute_all(statements)
    }

    fn landing<'l>(&'l self, carried: &'l [String]) -> Landing<'l> {
        let dialect = self.session.warehouse.dialect();
        Landing { dialect, mapping: self.mapping, table: dialect.table(&self.mapping.target), carried }
    }

    fn history<'l>(&self, of: &'l Landing) -> Option<History<'l>> {
        let table = of.dialect.table(self.mapping.history.as_ref().filter(|_| self.mapping.is_keyed())?);
        Some(History { of, table })
    }

    fn is_versioned(&self) -> bool {
        self.mapping.options.history.is_some()
    }

    /// Takes in the new files, or the others.
    fn replay(&self, landing: &Landing, new: bool) -> Result<()> {
        for group in self.batch.replay.groups(self.table).filter(|group| group.is_new == new) {
            let times = group.times(landing.dialect);
            let history = self.history(landing).map(|it| if new { it.mark(&times) } else { it.unmark(&times) });
            self.execute(&[group.statements(landing), Vec::from_iter(history)].concat())?;
        }
        Ok(())
    }

    fn with_archives(&self, mut record: Record) -> Record {
        if self.batch.replay.news.files.contains_key(&self.table) {
            record.archives.extend(self.batch.replay.news.versions.clone());
        }
        record
    }

    /// Applies the table's changes, and gives its record.
    pub fn follow(&self) -> Result<Record> {
        let (mapping, stage, fed) = (self.mapping, self.batch.stage, self.mapping.landing_columns());
        let landed = self.batch.look.survey.landed.get(&mapping.target).into_iter().flatten();
        let carried: Vec<_> = landed.filter(|name| !fed.iter().any(|column| column.name == **name)).cloned().collect();
        let (landing, scratch) = (self.landing(&carried), stage.scratch(self.table));
        let is_doubtful = stage.doubtful.contains(&self.table);
        let history = self.history(&landing).filter(|_| self.is_versioned());
        let only = if self.session.feed.repeats_keys() && !is_doubtful { IS_LOGGED } else { "TRUE" };
        let add_versions = |before_removal: bool| match (&history, &scratch) {
            (Some(history), Some(scratch)) if mapping.table.wants_rows => {
                self.execute(&history.add(scratch, Versions::Commits { only, before_removal }))
            }
            (Some(history), Some(scratch)) if !before_removal => self.execute(&history.add(scratch, Versions::Last)),
            _ => Ok(()),
        };
        self.replay(&landing, false)?;
        // What a row went through before it was purged belongs to the purged row.
        add_versions(true)?;
        self.replay(&landing, true)?;
        add_versions(false)?;
        if let Some(scratch) = &scratch {
            if is_doubtful || matches!(mapping.table.watch, Watch::Most(_)) && mapping.is_keyed() {
                self.execute(&[landing.drop_unchanged(scratch)])?;
            }
            self.execute(&landing.changes(scratch))?;
        }
        Ok(self.with_archives(mapping.record.clone().unwrap_or_default()))
    }

    /// Merges a copy into the table that was there before, and gives the table's new record.
    pub fn merge(&self, arrival: &Arrival) -> Result<Record> {
        let (Self { session, mapping, .. }, table) = (self, &self.mapping.table);
        let old = mapping.record.clone().unwrap_or_default();
        let mut record = Record {
            source: table.name.clone(),
            id: table.id,
            aliases: mapping.aliases.clone(),
            target: Some(mapping.target.clone()),
            history: mapping.history.clone(),
            is_versioned: self.is_versioned(),
            life: Life::Following,
            stamp: table.stamp.clone(),
            incarnation: mapping.incarnation.clone(),
            key: mapping.key_names(),
            filter: mapping.transform.filter.clone(),
            concealed: [&mapping.options.exclude[..], &mapping.options.hash].concat(),
            columns: arrival
                .shape
                .as_ref()
                .map_or([mapping.stored(), mapping.relics.clone()].concat(), |it| it.stored.clone()),
            partitions: table.partitions.clone(),
            detached: Vec::new(),
            archives: old.archives.clone(),
        };
        self.reach_retained_rows(arrival, &old)?;
        let landing = self.landing(arrival.shape.as_ref().map_or(&[], |shape| &shape.carried));
        self.replay(&landing, false)?;
        self.replay(&landing, true)?;
        if arrival.shape.is_some() {
            let copy = landing.dialect.table(&staging_table(session.entry.name, mapping));
            self.execute(&landing.drop_filtered(&copy))?;
            record.detached = partitions::follow(&*session.source, &*session.warehouse, &landing, &copy, &old)?;
            self.execute(&landing.merge(&copy))?;
        } else if mapping.marks {
            self.execute(&[landing.dialect.delete_where(&landing.table, "t._deleted_at IS NOT NULL")])?;
        }
        if let Some(history) = self.history(&landing) {
            let times = |these: &[(i64, i64)], but: &[(i64, i64)]| {
                let times = list(these.iter().filter(|it| !but.contains(it)), |(_, at)| landing.dialect.moment(*at));
                Some(times).filter(|times| !times.is_empty())
            };
            let left = times(&record.detached, &old.detached).map(|times| history.mark(&times));
            let back = times(&old.detached, &record.detached).map(|times| history.unmark(&times));
            self.execute(&Vec::from_iter(back.into_iter().chain(left)))?;
            if session.warehouse.select(&format!("SELECT 1 FROM {} LIMIT 1", history.table))?.is_empty() {
                self.execute(&[history.start()])?;
            } else if self.is_versioned() {
                self.execute(&history.reconcile(now()))?;
            }
        }
        Ok(self.with_archives(record))
    }

    /// An edit of the config must reach the rows that the copy does not have.
    fn reach_retained_rows(&self, arrival: &Arrival, old: &Record) -> Result<()> {
        let (mapping, warehouse) = (self.mapping, &*self.session.warehouse);
        let tables = [(&arrival.shape, Some(&mapping.target)), (&arrival.history, mapping.history.as_ref())];
        for (shape, table) in tables.into_iter().filter_map(|(shape, table)| Some((&shape.as_ref()?.reshape, table?))) {
            if has_new_options(mapping, old) {
                let landed: Vec<_> = shape.columns.iter().map(|column| column.name.clone()).collect();
                let (table, edit) = (warehouse.dialect().table(table), |rows: &_| with_new_options(mapping, old, rows));
                rework(warehouse, &table, &landed, &mapping.columns, &shape.retained, &edit)?;
            }
            if has_new_options(mapping, old) || !shape.dropped.is_empty() {
                warehouse.scrub()?;
            }
        }
        Ok(())
    }
}
