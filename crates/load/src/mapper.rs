//! Makes a table's [`Mapping`] from its options, and finds what is wrong with them.

use std::collections::HashMap;
use std::sync::Arc;

use oncommit_core::*;

use crate::archive::Layout;
use crate::concealment::leak_by_column;
use crate::config::{Deletes, Versions};
use crate::evaluate::{Evaluator, reads};
use crate::life::{Origin, Record};
use crate::mapping::Mapping;
use crate::transform::Transform;
use crate::{Entry, TableOptions, poll};

/// The type that a table's column turned out to need.
pub type Widened = HashMap<(TableName, String), ColumnType>;

pub struct Mapper<'a> {
    pub entry: Entry<'a>,
    pub warehouse: &'a dyn Warehouse,
    pub widened: &'a Widened,
    pub evaluator: Option<Arc<Evaluator>>,
    pub mistakes: Vec<Error>,
}

impl Mapper<'_> {
    /// `archived` are the layouts of its files in any archive.
    pub fn map(&mut self, mut table: Table, record: Option<Record>, archived: &[&Layout]) -> Result<Mapping> {
        let (load, dialect) = (self.entry.load, self.warehouse.dialect());
        let (options, heading) =
            (load.options_of(&table).cloned().unwrap_or_default(), self.entry.heading(&table.name));
        match record.as_ref().filter(|record| record.target.is_some()) {
            Some(record) => {
                table.problem = table.problem.take().or_else(|| leak_by_column(&table, record, &options, &heading));
                self.mistakes.extend(misspelt_columns(&table, record, &options, &heading));
            }
            None => self.mistakes.extend(unknown_columns(&table, archived, &options, &heading)),
        }
        let is_key_stated = table.key.is_empty() && !options.key.is_empty();
        let loaded = self.choose_columns(&mut table, &options, &heading);
        self.choose_types(&mut table, &options, record.as_ref(), &heading);
        let transform = self.transform(&mut table, loaded, &options, record.as_ref(), &heading)?;
        let landed = |(index, column): (usize, &Column)| Column {
            name: dialect.place_column(options.rename.get(&column.name).unwrap_or(&column.name)),
            ty: if transform.is_hashed(index) { ColumnType::Text } else { column.ty.clone() },
            ..column.clone()
        };
        let added = transform.added.iter().map(|(_, column)| column.clone());
        let columns: Vec<_> = table.columns[..loaded].iter().enumerate().map(landed).chain(added).collect();
        table.problem = table.problem.take().or_else(|| clash(&table.columns[..loaded], &columns, &heading, dialect));
        if load.capture == Capture::Poll {
            table.watch = poll::watch(&table, &options);
        }
        self.check_history(&mut table, &options, &heading);

        let schema = match (&load.schema, &table.name.schema) {
            (Some(outer), Some(inner)) => Some(format!("{outer}_{inner}")),
            (outer, inner) => outer.clone().or(inner.clone()),
        };
        let name = options.rename_to.as_ref().unwrap_or(&table.name.name);
        let place = |suffix: &str| dialect.place(TableName::new(schema.as_deref(), format!("{name}{suffix}")));
        // A history that is no longer asked for gets no versions, but stays in the table's shape.
        let has_history = options.history.is_some() || record.as_ref().is_some_and(|record| record.history.is_some());
        let (target, history, marks) =
            (place(""), has_history.then(|| place("_history")), load.deletes == Deletes::Mark);
        Ok(Mapping {
            table,
            target,
            history,
            columns,
            transform,
            marks,
            is_key_stated,
            options,
            record,
            ..Mapping::default()
        })
    }

    /// Leaves the table the columns that are loaded, then those that only an expression reads, and
    /// says how many the first are.
    fn choose_columns(&mut self, table: &mut Table, options: &TableOptions, heading: &str) -> usize {
        let mut key: Vec<_> = table.key_columns().map(|column| column.name.clone()).collect();
        if key.is_empty() {
            key = options.key.clone();
        } else if !options.key.is_empty() && options.key != key {
            let error = Error::config(format!("{heading} states a key, and {} has its own: {key:?}", table.name));
            self.mistakes.push(error.help("remove `key`"));
        }
        let is_loaded = |column: &Column| !options.exclude.contains(&column.name);
        let is_read = |column: &Column| options.expressions().any(|sql| reads(sql, &column.name));
        let (loaded, excluded): (Vec<_>, Vec<_>) = std::mem::take(&mut table.columns).into_iter().partition(is_loaded);
        table.columns = loaded;
        table.key = key.iter().map(|name| table.column(name)).collect::<Option<_>>().unwrap_or_default();
        let loaded = table.columns.len();
        table.columns.extend(excluded.into_iter().filter(is_read));
        loaded
    }

    fn choose_types(&mut self, table: &mut Table, options: &TableOptions, record: Option<&Record>, heading: &str) {
        for column in &mut table.columns {
            let mut stored = record.iter().flat_map(|record| record.live_columns());
            let widened_before =
                stored.find(|it| it.source == column.name && it.natural == column.natural).map(|it| &it.ty);
            let widened_now = self.widened.get(&(table.name.clone(), column.name.clone()));
            let chosen = options.types.get(&column.name);
            if chosen.is_some_and(|ty| !can_deliver(&column.natural, ty)) {
                let message = format!("{heading} asks for a type that the column {} cannot have", column.name);
                self.mistakes
                    .push(Error::config(message).help("any column can be \"text\", and a number \"decimal(P,S)\""));
            }
            column.ty =
                self.warehouse.dialect().holds(chosen.or(widened_now).or(widened_before).unwrap_or(&column.natural));
        }
    }

    fn transform(
        &mut self,
        table: &mut Table,
        loaded: usize,
        options: &TableOptions,
        record: Option<&Record>,
        heading: &str,
    ) -> Result<Transform> {
        let mut transform = Transform::new(table, loaded);
        match self.entry.load.hash_key.as_deref().filter(|key| !key.is_empty()) {
            Some(key) => transform.hash(&options.hash, key),
            None if options.hash.is_empty() => {}
            None => self.mistakes.push(
                Error::config(format!("{heading} has `hash`, and the load has no `hash_key`")).help(format!(
                    "add hash_key = \"${{HASH_KEY}}\" to [loads.{}], with a long random secret",
                    self.entry.name
                )),
            ),
        }
        let added = options.add.iter().map(|(name, sql)| (Some(name), sql));
        for (name, sql) in added.chain(options.filter.iter().map(|sql| (None, sql))) {
            let evaluator = match &self.evaluator {
                Some(evaluator) => evaluator,
                None => self.evaluator.insert(Evaluator::new(self.warehouse.sibling()?).into()),
            };
            let prepared = match name {
                Some(name) => transform.add(evaluator, self.warehouse.dialect(), name, sql),
                None => transform.filter(evaluator, sql),
            };
            let Err(mut error) = prepared else { continue };
            if error.is_passing() || error.kind == Kind::Interrupted {
                return Err(error);
            }
            error = error.about(format!("{heading} {}", name.map_or("where".into(), |name| format!("add.{name}"))));
            error.help.get_or_insert("write the warehouse's SQL, over the source's columns".into());
            // What once worked was broken by a migration, which must not stop the other tables.
            let once_worked = record.is_some_and(|it| {
                it.filter.as_ref() == Some(sql) || it.columns.iter().any(|it| it.origin == Origin::Added(sql.clone()))
            });
            if once_worked {
                table.problem = Some(error)
            } else {
                self.mistakes.push(Error { kind: Kind::Config, ..error })
            }
        }
        Ok(transform)
    }

    fn check_history(&mut self, table: &mut Table, options: &TableOptions, heading: &str) {
        table.wants_rows = options.history == Some(Versions::EveryCommit);
        if table.wants_rows && self.entry.load.capture != Capture::Log {
            let error = Error::config(format!("{heading} asks for every commit, which only a log can tell"));
            self.mistakes.push(error.help("set capture = \"log\", or history = \"every-load\""));
        }
        if options.history.is_some() && table.key.is_empty() {
            let help = format!("load its key, or add key = [\"COLUMN\"] to {heading}");
            table.problem.get_or_insert(Error::refused("a history needs a key, and it has none").help(help));
        }
    }
}

/// Only for a table that was never loaded, since a migration may later drop any column.
fn unknown_columns(table: &Table, archived: &[&Layout], options: &TableOptions, heading: &str) -> Vec<Error> {
    let is_archived = |name: &String| archived.iter().any(|layout| layout.columns.iter().any(|it| it.name == *name));
    let named = options.exclude.iter().chain(&options.hash).chain(options.rename.keys()).chain(options.types.keys());
    let named = named.filter(|name| !is_archived(name)).chain(&options.updated_at).chain(&options.key);
    named.filter(|name| table.column(name).is_none()).map(|name| unknown_column(table, name, heading)).collect()
}

/// A name that is new to the config, where a slip would leave a secret in the warehouse.
fn misspelt_columns(table: &Table, record: &Record, options: &TableOptions, heading: &str) -> Vec<Error> {
    let is_known =
        |name: &String| record.concealed.contains(name) || record.columns.iter().any(|it| it.source == *name);
    let named = options.exclude.iter().chain(&options.hash).chain(&options.key).filter(|name| !is_known(name));
    named.filter(|name| table.column(name).is_none()).map(|name| unknown_column(table, name, heading)).collect()
}

fn unknown_column(table: &Table, name: &str, heading: &str) -> Error {
    let likely = nearest(name, table.columns.iter().map(|column| &column.name));
    Error::config(format!("{heading} names the column {name}, which {} does not have", table.name))
        .help(likely.map_or("remove it".into(), |it| format!("did you mean {it}?")))
}

fn can_deliver(natural: &ColumnType, wanted: &ColumnType) -> bool {
    use ColumnType::*;
    natural == wanted || matches!((natural, wanted), (_, Text) | (Text | Decimal { .. } | Float64, Decimal { .. }))
}

/// Finds a name that the warehouse cannot tell from another.
fn clash(sources: &[Column], columns: &[Column], heading: &str, dialect: &dyn Dialect) -> Option<Error> {
    if sources.is_empty() {
        return Some(Error::refused("it has no column to load").help("add it to `skip`"));
    }
    let mut taken: HashMap<_, _> = OUR_COLUMNS.map(|name| (dialect.fold_column(name), name)).into();
    columns.iter().enumerate().find_map(|(index, column)| {
        let other = taken.insert(dialect.fold_column(&column.name), &column.name)?;
        let error = Error::refused(format!("the warehouse takes the columns {other} and {} for one", column.name));
        Some(error.help(match sources.get(index) {
            Some(source) => format!("add rename = {{ {:?} = \"{}_2\" }} to {heading}", source.name, column.name),
            None => format!("give it another name in the `add` of {heading}"),
        }))
    })
}
