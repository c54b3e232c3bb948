//! Commits a batch: rows, shapes, records and the position, together.

use indexmap::IndexMap;
use oncommit_core::crash::Point;
use oncommit_core::*;

use crate::apply::Landing;
use crate::batch::Outcome;
use crate::books::Books;
use crate::copy::{Copies, spare_table, staging_table};
use crate::life::{Life, NEW, Need, Record};
use crate::mapping::Mapping;
use crate::partitions;
use crate::session::{Attempt, Look, Session, blame};
use crate::shape::{Shape, shape};
use crate::stage::{Stage, scratch_name};
use crate::survey::Survey;

pub struct Publication<'a> {
    pub look: &'a Look,
    pub stage: &'a Stage<'a>,
    pub copies: &'a Copies,
}

/// How a copy takes its place.
pub struct Arrival {
    pub statements: Vec<String>,
    /// None where the staging table simply becomes the target.
    pub shape: Option<Shape>,
}

pub fn arrival(entry: &str, dialect: &dyn Dialect, survey: &Survey, mapping: &Mapping) -> Arrival {
    let target = &mapping.target;
    let Some((owned, landed)) = mapping.owned().and_then(|owned| survey.landed.get_key_value(owned)) else {
        return Arrival { statements: vec![dialect.rename(&staging_table(entry, mapping), target)], shape: None };
    };
    let mut statements = Vec::new();
    if owned.schema != target.schema {
        let (from, to) = (dialect.table(owned), dialect.table(target));
        statements.extend([format!("CREATE TABLE {to} AS SELECT * FROM {from}"), format!("DROP TABLE {from}")]);
    } else if owned != target {
        statements.push(dialect.rename(owned, target));
    }
    let shape = shape(mapping, landed, dialect);
    let key = mapping.key_names();
    let is_retyped = |column: &Reshaped| column.ty.is_some() && key.contains(&column.name);
    let has_new_key = mapping.record.as_ref().is_some_and(|record| record.key != key);
    let unindex =
        if has_new_key || shape.reshape.columns.iter().any(is_retyped) { dialect.unindex(target) } else { Vec::new() };
    let needs_index = has_new_key || !unindex.is_empty() || owned.schema != target.schema;
    statements.extend(unindex);
    if !shape.reshape.changes_nothing() {
        statements.extend(dialect.reshape(target, &spare_table(entry, mapping), &shape.reshape));
    }
    if needs_index {
        statements.extend(dialect.index(target, &mapping.key()));
    }
    Arrival { statements, shape: Some(shape) }
}

impl Publication<'_> {
    pub fn publish(&self, session: &mut Session) -> Attempt<Outcome> {
        let (survey, mut records) = (&self.look.survey, self.changed_lives());
        let mut outcome = Outcome { changes: self.stage.changes, stops: self.look.stops(), ..Outcome::default() };
        let is_copied =
            |&(table, mapping): &(usize, &Mapping)| self.is_live(table) && self.copies.of(mapping).is_some();
        let copied: Vec<_> = survey.mappings.iter().enumerate().filter(is_copied).collect();
        let is_settled = session.head.position.is_some() && !session.feed.moved();
        if is_settled && copied.is_empty() && records.is_empty() && self.stage.staged.is_empty() {
            if session.head.note.is_some() {
                session.books().note(None)?;
            }
            return Ok(outcome);
        }

        let position = session.feed.seal()?;
        Point::Sealed.reached();
        let (warehouse, books) = (&*session.warehouse, session.books());
        let dialect = warehouse.dialect();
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
            for (&(table, mapping), shape) in copied.iter().zip(early.map_or_else(arrive, Ok)?) {
                let record = self.merge(session, mapping, shape).map_err(blame(&mapping.table))?;
                if mapping.record.as_ref() != Some(&record) || self.look.needs[table] != Need::Follow {
                    books.forget(mapping.record.iter().map(|old| &old.source).filter(|old| **old != record.source))?;
                    records.push(record);
                }
            }
            for &table in &self.stage.staged {
                let mapping = &survey.mappings[table];
                if self.is_live(table) && self.copies.of(mapping).is_none() {
                    self.follow(warehouse, table, mapping).map_err(blame(&mapping.table))?;
                }
            }
            for (entry, table) in survey.inherited.iter().filter(|(entry, _)| entry != books.entry) {
                Books { warehouse, entry }.forget([table])?;
            }
            books.write(&records)?;
            Point::Applied.reached();
            Ok(())
        });
        // A failed transaction leaves the warehouse as it was, unless its DDL has committed.
        let has_arrivals = copied.iter().any(|copy| is_arrival(&copy));
        if if committed.is_ok() { has_arrivals || !records.is_empty() } else { dialect.ddl_commits() } {
            session.resurvey();
        }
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
    fn arrive(&self, session: &Session, table: usize, mapping: &Mapping) -> Attempt<Option<Shape>> {
        let (entry, dialect) = (session.entry.name, session.warehouse.dialect());
        let staging = staging_table(entry, mapping);
        let mut statements = dialect.index(&staging, &mapping.key());
        if let Some(scratch) = self.stage.scratch(table).filter(|_| self.copies.of(mapping).is_some_and(|it| it.fuzzy))
        {
            statements
                .extend(Landing { dialect, mapping, table: dialect.table(&staging), carried: &[] }.patch(&scratch));
        }
        let arrival = arrival(entry, dialect, &self.look.survey, mapping);
        statements.extend(arrival.statements);
        session.warehouse.execute_all(&statements).map_err(blame(&mapping.table))?;
        Ok(arrival.shape)
    }

    /// Merges a copy into the table that was there before, and gives the table's new record.
    fn merge(&self, session: &Session, mapping: &Mapping, shape: Option<Shape>) -> Result<Record> {
        let (table, dialect) = (&mapping.table, session.warehouse.dialect());
        let mut record = Record {
            source: table.name.clone(),
            id: table.id,
            target: Some(mapping.target.clone()),
            life: Life::Following,
            stamp: table.stamp.clone(),
            incarnation: mapping.incarnation.clone(),
            key: mapping.key_names(),
            columns: mapping.stored(),
            partitions: table.partitions.clone(),
            detached: Vec::new(),
        };
        if let (Some(shape), Some(old)) = (shape, &mapping.record) {
            let copy = dialect.table(&staging_table(session.entry.name, mapping));
            let landing = Landing { dialect, mapping, table: dialect.table(&mapping.target), carried: &shape.carried };
            record.detached = partitions::follow(&*session.source, &*session.warehouse, &landing, &copy, old)?;
            session.warehouse.execute_all(&landing.merge(&copy))?;
            record.columns = shape.stored;
        }
        Ok(record)
    }

    fn follow(&self, warehouse: &dyn Warehouse, table: usize, mapping: &Mapping) -> Result<()> {
        let (dialect, scratch) = (warehouse.dialect(), self.stage.scratch(table).unwrap_or_default());
        let fed = mapping.landing_columns();
        let landed = self.look.survey.landed.get(&mapping.target).into_iter().flatten();
        let carried: Vec<_> = landed.filter(|name| !fed.iter().any(|column| column.name == **name)).cloned().collect();
        let landing = Landing { dialect, mapping, table: dialect.table(&mapping.target), carried: &carried };
        if self.stage.doubtful.contains(&table) || matches!(mapping.table.watch, Watch::Most(_)) && mapping.is_keyed() {
            warehouse.execute(&landing.drop_unchanged(&scratch))?;
        }
        warehouse.execute_all(&landing.changes(&scratch))
    }
}
