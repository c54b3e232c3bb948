//! Turns the source's values into the warehouse's: `where`, `hash` and `add`.
//!
//! Every row passes through here before it reaches a table or a comparison. So a value that is
//! hashed or excluded gets no further than a scratch table, and the rest of the load needs to know
//! nothing of these options.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use aws_lc_rs::hmac;
use oncommit_core::sql::mentions;
use oncommit_core::*;

use crate::evaluate::{Evaluator, Inputs, condition, reads};
use crate::life::Origin;

/// A row's values would then depend on when it was loaded.
const VOLATILE: [&str; 16] = [
    "now",
    "today",
    "curdate",
    "curtime",
    "sysdate",
    "utc_timestamp",
    "clock_timestamp",
    "get_current_timestamp",
    "random",
    "rand",
    "uuid",
    "gen_random_uuid",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtimestamp",
];

/// The first function in this SQL whose value can change on its own.
pub fn volatile(sql: &str) -> Option<&'static str> {
    let code: String = sql.to_lowercase().split('\'').step_by(2).collect();
    let is_called =
        |name: &&str| name.starts_with("current_") || name.starts_with("local") || code.contains(&format!("{name}("));
    VOLATILE.into_iter().find(|name| mentions(&code, name) && is_called(name))
}

#[derive(Clone, Default)]
pub struct Transform {
    /// The columns that the source gives. Those that only feed an expression come last.
    inputs: Vec<Column>,
    /// How many of them are loaded.
    loaded: usize,
    table: String,
    hashed: Vec<usize>,
    hasher: Option<Hasher>,
    pub filter: Option<String>,
    pub added: Vec<(String, Column)>,
    evaluator: Option<Arc<Evaluator>>,
}

/// The warehouse's columns of some rows. None is a column that what was given cannot tell.
pub struct Landed {
    pub columns: Vec<Option<ArrayRef>>,
    /// Which rows meet the filter. None stands for all.
    pub kept: Option<BooleanArray>,
}

impl Transform {
    pub fn new(table: &Table, loaded: usize) -> Self {
        Self { inputs: table.columns.clone(), loaded, table: table.name.name.clone(), ..Self::default() }
    }

    pub fn hash(&mut self, columns: &[String], key: &str) {
        self.hashed = (0..self.loaded).filter(|&index| columns.contains(&self.inputs[index].name)).collect();
        self.hasher = Some(Hasher::new(key));
    }

    /// Checks an expression, and gives its type.
    fn prepare(&mut self, evaluator: &Arc<Evaluator>, sql: &str) -> Result<ColumnType> {
        if let Some(name) = volatile(sql) {
            let error = Error::config(format!("it uses {name}, so old rows would not stay right"));
            return Err(error.help("use only the row's own values; a query or a view can use the time"));
        }
        self.evaluator = Some(evaluator.clone());
        evaluator.type_of(&self.table, &self.inputs, sql)
    }

    pub fn filter(&mut self, evaluator: &Arc<Evaluator>, sql: &str) -> Result<()> {
        self.prepare(evaluator, &condition(sql).0).map(|_| self.filter = Some(sql.into()))
    }

    pub fn add(&mut self, evaluator: &Arc<Evaluator>, dialect: &dyn Dialect, name: &str, sql: &str) -> Result<()> {
        let ty = dialect.holds(&self.prepare(evaluator, sql)?);
        self.added.push((sql.into(), Column::new(dialect.place_column(name), ty)));
        Ok(())
    }

    /// Where the warehouse's column of this index comes from.
    pub fn origin(&self, index: usize) -> Origin {
        match (index.checked_sub(self.loaded), &self.hasher) {
            (Some(added), _) => Origin::Added(self.added[added].0.clone()),
            (_, Some(hasher)) if self.is_hashed(index) => Origin::Hashed(hasher.text("oncommit")[..8].into()),
            _ => Origin::Source,
        }
    }

    pub fn is_hashed(&self, index: usize) -> bool {
        self.hashed.contains(&index)
    }

    /// One of the source's columns, as the warehouse holds it.
    pub fn conceal(&self, index: usize, array: &ArrayRef) -> ArrayRef {
        self.hasher
            .as_ref()
            .filter(|_| self.is_hashed(index))
            .map_or_else(|| array.clone(), |hasher| hasher.column(array))
    }

    /// `inputs` has an array for each of the source's columns that is known. A row stays where the
    /// filter cannot be told.
    pub fn land(&self, inputs: &[Option<ArrayRef>], rows: usize) -> Result<Landed> {
        let loaded = inputs[..self.loaded].iter().enumerate();
        let mut columns: Vec<_> = loaded.map(|(index, array)| Some(self.conceal(index, array.as_ref()?))).collect();
        let given = || self.inputs.iter().zip(inputs);
        let is_known = |sql: &str| given().all(|(column, array)| array.is_some() || !reads(sql, &column.name));
        let filter = self.filter.as_deref().filter(|sql| is_known(sql)).map(condition);
        let outputs: Vec<_> = self.added.iter().filter(|(sql, _)| is_known(sql)).cloned().chain(filter).collect();
        let mut values = Vec::new().into_iter();
        if let Some(evaluator) = self.evaluator.as_ref().filter(|_| !outputs.is_empty()) {
            let read = given().filter(|(column, _)| outputs.iter().any(|(sql, _)| reads(sql, &column.name)));
            let (columns, arrays) = read.filter_map(|(column, array)| Some((column.clone(), array.clone()?))).unzip();
            let inputs = Inputs { table: &self.table, columns, arrays, rows };
            values = evaluator.run(&inputs, &outputs).map_err(|error| self.explain(error))?.into_iter();
        }
        columns.extend(self.added.iter().map(|(sql, _)| is_known(sql).then(|| values.next()).flatten()));
        Ok(Landed { columns, kept: values.next().map(|kept| kept.as_boolean().clone()) })
    }

    fn explain(&self, error: Error) -> Error {
        match &error.kind {
            Kind::Misfit { column, .. } if self.added.iter().any(|(_, added)| added.name == *column) => {
                Error::refused(error.message).help("round or cast its expression in `add`")
            }
            Kind::Refused => error.about("its `where` or `add` failed"),
            _ => error,
        }
    }
}

/// HMAC-SHA256 of a value's text, in hex.
#[derive(Clone)]
pub struct Hasher(hmac::Key);

impl Hasher {
    pub fn new(key: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()))
    }

    pub fn text(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.0, text.as_bytes()))
    }

    pub fn column(&self, array: &ArrayRef) -> ArrayRef {
        Arc::new(StringArray::from_iter((0..array.len()).map(|row| Some(self.text(&render::text(array, row)?)))))
    }
}
