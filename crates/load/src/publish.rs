//! Commits a batch: rows, shapes, records and the position, together.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use oncommit_core::crash::Point;
use oncommit_core::*;

use crate::apply::Landing;
use crate::arrival::{Arrival, arrival};
use crate::batch::Outcome;
use crate::books::Books;
use crate::copy::{Copies, staging_table};
use crate::life::{Life, NEW, Need, Record};
use crate::mapping::Mapping;
use crate::replay::Replay;
use crate::rollup::{Refresh, Touch};
use crate::session::{Attempt, Look, Session, blame};
use crate::update::Update;

use crate::stage::{Stage, scratch_name};

pub struct Publication<'a> {
    pub look: &'a Look,
    pub stage: &'a Stage<'a>,
    pub replay: &'a Replay<'a>,
    pub copies: &'a Copies,
}

impl Publication<'_> {
    pub fn publish(&self, session: &mut Session) -> Attempt<Outcome> {
        let (survey, mut records) = (&self.look.survey, self.changed_lives());
        let mut outcome = Outcome { changes: self.stage.changes, stops: self.look.stops(), ..Outcome::default() };
        let is_copied =
            |&(table, mapping): &(usize, &Mapping)| self.is_live(table) && self.copies.of(mapping).is_some();
        let copied: Vec<_> = survey.mappings.iter().enumerate().filter(is_copied).collect();
        let touched: BTreeSet<_> = self.stage.staged.iter().chain(self.replay.news.files.keys()).copied().collect();
        let warehouse = &*session.warehouse.clone();
        let mut rollups = Refresh::open(session.entry, warehouse, |name| session.failed_rollups.contains_key(name))?;
        outcome.stops.extend(session.failed_rollups.iter().map(|(name, (error, _))| error.clone().about(name)));
        outcome.stops.append(&mut rollups.mistakes);
        let is_settled = session.head.position.is_some()
            && !session.feed.moved()
            && !rollups.is_behind()
            && survey.restamped.is_empty();
        if is_settled && copied.is_empty() && records.is_empty() && touched.is_empty() {
            if session.head.note.is_some() {
                session.books().note(None)?;
            }
            return Ok(outcome);
        }

        let position = session.feed.seal()?;
        Point::Sealed.reached();
        let (dialect, books) = (warehouse.dialect(), session.books());
        for &table in &self.stage.staged {
            warehouse.execute_all(&dialect.analyze(&scratch_name(table)))?;
        }
        let arrive =
            || copied.iter().map(|&(table, mapping)| self.arrive(session, table, mapping)).collect::<Attempt<Vec<_>>>();
        let is_arrival = |(table, _): &&(usize, _)| self.look.needs[*table] != Need::Follow;
        let early = if dialect.ddl_commits() {
            // After a crash, a table must look neither like a stranger's nor as if it were in order.
            let claim = |(_, it): &(_, &Mapping)| Record {
                source: it.record.as_ref().map_or(&it.table.name, |old| &old.source).clone(),
                target: Some(it.target.clone()),
                history: it.history.clone(),
                life: Life::NeedsRecopy,
                ..it.record.clone().unwrap_or_default()
            };
            transaction(warehouse, || books.write(&copied.iter().filter(is_arrival).map(claim).collect::<Vec<_>>()))?;
            Some(arrive()?)
        } else {
            None
        };
        let committed = transaction(warehouse, || -> Attempt<()> {
            books.advance(&session.head, Some(&session.identity), Some(&position))?;
            books.write(&survey.restamped)?;
            rollups.before(&self.touches(dialect))?;
            for (&(table, mapping), arrival) in copied.iter().zip(early.map_or_else(arrive, Ok)?) {
                let record =
                    Update { session, batch: self, table, mapping }.merge(&arrival).map_err(blame(&mapping.table))?;
                if mapping.record.as_ref() != Some(&record) || self.look.needs[table] != Need::Follow {
                    books.forget(mapping.record.iter().map(|old| &old.source).filter(|old| **old != record.source))?;
                    records.push(record);
                }
            }
            for &table in &touched {
                let mapping = &survey.mappings[table];
                if self.is_live(table) && self.copies.of(mapping).is_none() {
                    let record =
                        Update { session, batch: self, table, mapping }.follow().map_err(blame(&mapping.table))?;
                    records.extend(Some(record).filter(|record| mapping.record.as_ref() != Some(record)));
                }
            }
            for (entry, table) in survey.inherited.iter().filter(|(entry, _)| entry != books.entry) {
                Books { warehouse, entry }.forget([table])?;
            }
            books.write(&records)?;
            rollups.after()?;
            Point::Applied.reached();
            Ok(())
        });
        // A failed transaction leaves the warehouse as it was, unless its DDL has committed.
        let has_arrivals = copied.iter().any(|copy| is_arrival(&copy));
        if if committed.is_ok() {
            has_arrivals || records.len() + survey.restamped.len() > 0
        } else {
            dialect.ddl_commits()
        } {
            session.resurvey();
        }
        drop(rollups);
        committed?;
        Point::Committed.reached();
        session.head.batch += 1;
        session.feed.acknowledge(&position)?;
        Point::Acknowledged.reached();

        outcome.published = true;
        let mut recopied = IndexMap::<_, Vec<_>>::new();
        for (table, mapping) in copied {
            let Need::Copy(reason) = &self.look.needs[table] else { continue };
            outcome.copied_tables += 1;
            outcome.copied_rows += self.copies.of(mapping).map_or(0, |copy| copy.rows);
            recopied.entry(reason).or_default().push(&mapping.table.name);
        }
        for (reason, tables) in recopied.into_iter().filter(|(reason, _)| *reason != NEW) {
            let others = if tables.len() > 1 { format!(" (and {} alike)", tables.len() - 1) } else { String::new() };
            tracing::info!("{}: recopied {}{others}, because {reason}", session.entry.name, tables[0]);
        }
        Ok(outcome)
    }

    fn is_live(&self, table: usize) -> bool {
        !matches!(self.look.needs[table], Need::Stop(_))
    }

    /// The rows that the batch changes.
    fn touches(&self, dialect: &dyn Dialect) -> Vec<(TableName, Touch)> {
        let mut touches = Vec::new();
        for (table, mapping) in self.look.survey.mappings.iter().enumerate().filter(|(table, _)| self.is_live(*table)) {
            let scratch = self.stage.scratch(table);
            if self.copies.of(mapping).is_some() || scratch.is_some() && !mapping.is_keyed() {
                touches.extend(
                    mapping.owned().into_iter().chain([&mapping.target]).map(|name| (name.clone(), Touch::Any)),
                );
                continue;
            }
            let key = || sql::list(&mapping.table.key, |index| format!("c{index}"));
            let changed = scratch.map(|scratch| (mapping.key_names(), format!("SELECT {} FROM {scratch}", key())));
            let archived = self.replay.groups(table).map(|group| (vec!["_purged_at".into()], group.times(dialect)));
            touches.extend(
                changed
                    .into_iter()
                    .chain(archived)
                    .map(|(columns, rows)| (mapping.target.clone(), Touch::Among { columns, rows })),
            );
        }
        touches
    }

    /// The records of tables that have just stopped or left.
    fn changed_lives(&self) -> Vec<Record> {
        let survey = &self.look.survey;
        let stopped = survey.mappings.iter().zip(&self.look.needs).filter_map(|(mapping, need)| {
            let Need::Stop(error) = need else { return None };
            let new = || Record { source: mapping.table.name.clone(), ..Record::default() };
            Some((mapping.record.clone().unwrap_or_else(new), Life::Stopped(error.one_line())))
        });
        let lives = stopped.chain(survey.left.iter().map(|record| (record.clone(), Life::Gone)));
        lives.filter(|(record, life)| record.life != *life).map(|(record, life)| Record { life, ..record }).collect()
    }

    /// Makes a copy exact, and gives its target the right name and shape.
    fn arrive(&self, session: &Session, table: usize, mapping: &Mapping) -> Attempt<Arrival> {
        let (entry, dialect) = (session.entry.name, session.warehouse.dialect());
        let staging = staging_table(entry, mapping);
        let mut statements = dialect.index(&staging, &mapping.key());
        if let Some(scratch) = self.stage.scratch(table).filter(|_| self.copies.of(mapping).is_some_and(|it| it.fuzzy))
        {
            statements
                .extend(Landing { dialect, mapping, table: dialect.table(&staging), carried: &[] }.patch(&scratch));
        }
        let arrival = arrival(entry, dialect, &self.look.survey, mapping).with_rename(entry, dialect, mapping);
        session
            .warehouse
            .execute_all(&[&statements[..], &arrival.statements].concat())
            .map_err(blame(&mapping.table))?;
        Ok(arrival)
    }
}
