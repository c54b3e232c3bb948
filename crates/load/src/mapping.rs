//! How one source table lands: which columns, under which names and in which types.

use std::collections::HashMap;

use oncommit_core::*;

use crate::life::{Record, Stored};
use crate::{Entry, TableOptions};

/// The type that a table's column turned out to need.
pub type Widened = HashMap<(TableName, String), ColumnType>;

#[derive(Debug, Clone)]
pub struct Mapping {
    /// Has only the columns that are loaded, in the types to deliver them in.
    pub table: Table,
    pub target: TableName,
    /// The same columns, under their names in the warehouse.
    pub columns: Vec<Column>,
    pub options: TableOptions,
    /// What the warehouse holds about it.
    pub record: Option<Record>,
    pub incarnation: String,
}

impl Mapping {
    /// Adds to `mistakes` what is wrong with the table's options.
    pub fn new(
        entry: Entry,
        mut table: Table,
        options: TableOptions,
        record: Option<Record>,
        widened: &Widened,
        dialect: &dyn Dialect,
        mistakes: &mut Vec<Error>,
    ) -> Self {
        let heading = entry.heading(&table.name);
        let named = options.exclude.iter().chain(options.rename.keys()).chain(options.types.keys());
        let unknown: Vec<_> = named.chain(&options.updated_at).filter(|name| table.column(name).is_none()).collect();
        for name in unknown {
            let error = Error::config(format!("{heading} names the column {name}, which {} does not have", table.name));
            let likely = nearest(name, table.columns.iter().map(|column| &column.name));
            match record.as_ref().filter(|record| record.target.is_some()) {
                None => {
                    mistakes.push(error.help(likely.map_or("remove it".into(), |it| format!("did you mean {it}?"))))
                }
                Some(record)
                    if options.exclude.contains(name) && new_columns(&table, record, &options).next().is_some() =>
                {
                    let help = "it may be one of the new columns: exclude it under its new name, or remove the old one";
                    table.problem.get_or_insert(Error::refused(error.message).help(help));
                }
                Some(_) => {}
            }
        }

        if let Some(record) = record.as_ref().filter(|record| record.target.is_some()) {
            table.problem = table.problem.take().or_else(|| offshoot_of_secret(&table, record, &options, &heading));
        }

        let key: Vec<_> = table.key_columns().map(|column| column.name.clone()).collect();
        table.columns.retain(|column| !options.exclude.contains(&column.name));
        table.key = key.iter().map(|name| table.column(name)).collect::<Option<_>>().unwrap_or_default();
        for column in &mut table.columns {
            let same = |stored: &&Stored| stored.source == column.name && stored.natural == column.natural;
            let widened_before = record.iter().flat_map(Record::live_columns).find(same).map(|stored| &stored.ty);
            let widened_now = widened.get(&(table.name.clone(), column.name.clone()));
            let chosen = options.types.get(&column.name);
            if chosen.is_some_and(|ty| !can_deliver(&column.natural, ty)) {
                let message = format!("{heading} asks for a type that the column {} cannot have", column.name);
                mistakes.push(Error::config(message).help("any column can be \"text\", and a number \"decimal(P,S)\""));
            }
            let ty = chosen.or(widened_now).or(widened_before).unwrap_or(&column.natural);
            column.ty = dialect.holds(ty);
        }

        let renamed = |column: &Column| Column {
            name: dialect.place_column(options.rename.get(&column.name).unwrap_or(&column.name)),
            ..column.clone()
        };
        let columns: Vec<_> = table.columns.iter().map(renamed).collect();
        table.problem = table.problem.take().or_else(|| clash(&table, &columns, &heading, dialect));
        let schema = match (&entry.load.schema, &table.name.schema) {
            (Some(outer), Some(inner)) => Some(format!("{outer}_{inner}")),
            (outer, inner) => outer.clone().or(inner.clone()),
        };
        let name = options.rename_to.as_ref().unwrap_or(&table.name.name);
        let target = dialect.place(TableName::new(schema.as_deref(), name));
        Self { table, target, columns, options, record, incarnation: String::new() }
    }

    pub fn is_keyed(&self) -> bool {
        !self.table.key.is_empty()
    }

    /// The key, as the warehouse names it.
    pub fn key(&self) -> Vec<Column> {
        self.table.key.iter().map(|&index| self.columns[index].clone()).collect()
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key().into_iter().map(|column| column.name).collect()
    }

    pub fn landing_columns(&self) -> Vec<Column> {
        self.columns.iter().cloned().chain(OUR_COLUMNS.map(|name| Column::new(name, ColumnType::TimestampTz))).collect()
    }

    pub fn stored(&self) -> Vec<Stored> {
        let stored = |(source, column): (&Column, &Column)| Stored {
            name: column.name.clone(),
            source: source.name.clone(),
            id: source.id,
            ty: source.ty.clone(),
            natural: source.natural.clone(),
            gone: false,
        };
        self.table.columns.iter().zip(&self.columns).map(stored).collect()
    }

    /// A copy stays good for as long as this stays the same.
    pub fn version(&self) -> u64 {
        stable_hash(&format!("{:?}", (&self.table.stamp, &self.incarnation, &self.columns, &self.table.key)))
    }

    /// The table that we own in the warehouse now, which is `target` unless a rename is due.
    pub fn owned(&self) -> Option<&TableName> {
        self.record.as_ref()?.target.as_ref()
    }
}

/// The columns that neither the warehouse nor the config has heard of.
fn new_columns<'t>(table: &'t Table, record: &Record, options: &TableOptions) -> impl Iterator<Item = &'t Column> {
    let is_configured = |name: &String| options.exclude.contains(name) || options.rename.contains_key(name);
    table
        .columns
        .iter()
        .filter(move |new| !is_configured(&new.name) && !record.live_columns().any(|it| it.source == new.name))
}

/// A migration may keep an excluded `password` as `password_old`, and use the name again.
fn offshoot_of_secret(table: &Table, record: &Record, options: &TableOptions, heading: &str) -> Option<Error> {
    let excluded = || table.columns.iter().filter(|column| options.exclude.contains(&column.name));
    new_columns(table, record, options).find_map(|new| {
        let is_alike =
            |old: &&Column| old.natural == new.natural && new.name.to_lowercase().contains(&old.name.to_lowercase());
        let (old, new) = (&excluded().find(is_alike)?.name, &new.name);
        let error = Error::refused(format!("its new column {new} looks like a copy of {old}, which is excluded"));
        Some(error.help(format!("exclude it too in {heading}, or load it with rename = {{ {new:?} = {new:?} }}")))
    })
}

fn can_deliver(natural: &ColumnType, wanted: &ColumnType) -> bool {
    use ColumnType::*;
    natural == wanted || matches!((natural, wanted), (_, Text) | (Text | Decimal { .. } | Float64, Decimal { .. }))
}

/// Finds a name that the warehouse cannot tell from another.
fn clash(table: &Table, columns: &[Column], heading: &str, dialect: &dyn Dialect) -> Option<Error> {
    if columns.is_empty() {
        return Some(Error::refused("it has no column to load").help("add it to `skip`"));
    }
    let mut taken: HashMap<_, _> = OUR_COLUMNS.map(|name| (dialect.fold_column(name), name)).into();
    table.columns.iter().zip(columns).find_map(|(source, column)| {
        let other = taken.insert(dialect.fold_column(&column.name), &column.name)?;
        let error = Error::refused(format!("the warehouse takes the columns {other} and {} for one", column.name));
        Some(error.help(format!("add rename = {{ {:?} = \"{}_2\" }} to {heading}", source.name, column.name)))
    })
}
