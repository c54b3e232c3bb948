//! A table, as a source describes it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Column, ColumnType, Error, Row, stable_hash};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    /// None is the database's default schema.
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    pub fn new(schema: Option<&str>, name: impl Into<String>) -> Self {
        Self { schema: schema.map(str::to_owned), name: name.into() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table {
    pub name: TableName,
    /// The schema's name, even where it is the default one.
    pub schema: String,
    /// The table in the source's SQL, fit to follow FROM.
    pub from: String,
    /// A number that survives a rename, where the engine has one.
    pub id: Option<i64>,
    pub columns: Vec<Column>,
    /// Which of `columns` identify a row. Empty where nothing does.
    pub key: Vec<usize>,
    /// Changes whenever the rows may have changed without any capture seeing it.
    pub stamp: String,
    /// An estimate, for progress bars.
    pub rows: u64,
    /// Why the table cannot be loaded.
    pub problem: Option<Error>,
    /// Why we cannot install its capture, which an administrator then can.
    pub obstacle: Option<Error>,
    pub watch: Watch,
    pub partitions: Vec<Partition>,
    pub cascades: Vec<Cascade>,
    /// Whether its log should give the row of each change, where it would otherwise give the key.
    pub wants_rows: bool,
}

/// How many of a table's changes its capture sees. Comparison finds the rest.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Watch {
    #[default]
    All,
    /// With what it misses, and how to mend that.
    Most(Error),
    Nothing(Error),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    pub id: i64,
    /// The source's SQL for which rows belong in it, and the columns that this names.
    pub condition: String,
    pub columns: Vec<String>,
}

/// A foreign key along which the engine changes rows without telling any capture.
#[derive(Debug, Clone, PartialEq)]
pub struct Cascade {
    pub parent: TableName,
    /// Each of our columns, with the parent's column that it refers to.
    pub columns: Vec<(String, String)>,
}

impl Table {
    /// A query, for [`crate::Source::read`]. Its values are taken as strictly as a key's.
    pub fn query(columns: Vec<Column>, from: String) -> Self {
        Self { key: (0..columns.len()).collect(), columns, from, ..Self::default() }
    }

    /// The one of these that has this name. `absence` says that there is none.
    pub fn find<'t>(tables: &'t [Self], name: &str, absence: String) -> crate::Result<&'t Self> {
        tables.iter().find(|table| table.is_called(name)).ok_or_else(|| {
            let likely = crate::nearest(name, tables.iter().map(|table| table.name.to_string()));
            let help = likely
                .map_or("write another schema's table as schema.table".into(), |it| format!("did you mean {it}?"));
            Error::config(absence).help(help)
        })
    }

    /// The one of these that has this name, if a trigger on it can queue its changes.
    pub fn hookable(tables: Vec<Self>, name: &str) -> crate::Result<Self> {
        let table = Self::find(&tables, name, format!("the database has no table {name}"))?.clone();
        if let Watch::Nothing(why) = &table.watch { Err(why.clone().about(name)) } else { Ok(table) }
    }

    /// With only these of its columns, among which must be the key's.
    pub fn project(&self, kept: &[usize]) -> Self {
        let key = self.key.iter().filter_map(|part| kept.iter().position(|index| index == part)).collect();
        Self { columns: kept.iter().map(|&index| self.columns[index].clone()).collect(), key, ..self.clone() }
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|&index| &self.columns[index])
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The indexes of the columns that none of these rows starts with the name of.
    pub fn columns_but(&self, named: &[Row]) -> Vec<usize> {
        (0..self.columns.len()).filter(|&it| !named.iter().any(|row| row.text(0) == self.columns[it].name)).collect()
    }

    /// Its name as a config may write it: short, and with its schema.
    pub fn spellings(&self) -> [String; 2] {
        [self.name.to_string(), format!("{}.{}", self.schema, self.name.name)]
    }

    pub fn is_called(&self, name: &str) -> bool {
        name.ends_with(&self.name.name) && self.spellings().iter().any(|spelling| spelling == name)
    }

    /// Whether a capture is to be installed for it.
    pub fn is_captured(&self) -> bool {
        self.problem.is_none() && !matches!(self.watch, Watch::Nothing(_))
    }

    /// The number under which triggers log this table's keys. It changes with the key's
    /// definition, so that a key logged under an old one is never read under the new.
    pub fn tag(&self) -> i64 {
        let key: Vec<_> = self.key_columns().map(|column| format!("{}\0{}", column.name, column.native)).collect();
        (stable_hash(&format!("{}\0{}\0{}", self.schema, self.name.name, key.join("\0"))) >> 16) as i64
    }

    /// The columns of what [`crate::Source::lookup`] gives.
    pub fn lookup_columns(&self) -> Vec<Column> {
        let extra = [Column::new("present", ColumnType::Bool), Column::new("index", ColumnType::Int64)];
        self.columns.iter().cloned().chain(extra).collect()
    }
}
