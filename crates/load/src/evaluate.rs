//! Works out a user's SQL over rows in memory, by way of a scratch table.

use std::sync::Mutex;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use oncommit_core::lanes::locked;
use oncommit_core::sql::{ident, join, list, mentions};
use oncommit_core::*;

const SCRATCH: &str = "_oncommit_inputs";
const NUMBER: &str = "_oncommit_row";

/// Has a connection of its own, which is never in anyone's transaction.
pub struct Evaluator(Mutex<Box<dyn Warehouse>>);

/// Some columns of some rows of the table that the SQL may call `table`.
pub struct Inputs<'a> {
    pub table: &'a str,
    pub columns: Vec<Column>,
    pub arrays: Vec<ArrayRef>,
    pub rows: usize,
}

/// Whether SQL may name this column, outside its strings.
pub fn reads(sql: &str, column: &str) -> bool {
    sql.split('\'').step_by(2).any(|code| mentions(code, column)) || column.contains('\'')
}

impl<'a> Inputs<'a> {
    /// Those of `columns`, which `rows` hold, that any of these expressions reads.
    pub fn for_sql(expressions: &[&str], table: &'a str, columns: &[Column], rows: &RecordBatch) -> Self {
        let read =
            columns.iter().zip(rows.columns()).filter(|(it, _)| expressions.iter().any(|sql| reads(sql, &it.name)));
        let (columns, arrays) = read.map(|(column, array)| (column.clone(), array.clone())).unzip();
        Self { table, columns, arrays, rows: rows.num_rows() }
    }
}

pub fn condition(sql: &str) -> (String, Column) {
    (format!("({sql}\n) IS TRUE"), Column::new("where", ColumnType::Bool))
}

impl Evaluator {
    pub fn new(warehouse: Box<dyn Warehouse>) -> Self {
        Self(Mutex::new(warehouse))
    }

    fn with<T>(
        &self,
        table: &str,
        columns: &[Column],
        work: impl FnOnce(&dyn Warehouse, &str) -> Result<T>,
    ) -> Result<T> {
        let warehouse = locked(&self.0);
        let dialect = warehouse.dialect();
        warehouse.execute(&dialect.create_scratch(SCRATCH, &numbered(columns)))?;
        let done = work(&**warehouse, &format!("{SCRATCH} {}", ident(table)));
        warehouse.execute(&dialect.drop_scratch(SCRATCH))?;
        done
    }

    /// The type of an expression over these columns.
    pub fn type_of(&self, table: &str, columns: &[Column], sql: &str) -> Result<ColumnType> {
        self.with(table, columns, |warehouse, from| {
            // In a WHERE, an aggregate or a window function is an error.
            let select = format!("SELECT ({sql}\n) AS v FROM {from} WHERE ({sql}\n) IS NULL");
            Ok(warehouse.describe(&select)?.pop().map_or(ColumnType::Text, |column| column.ty))
        })
    }

    /// An array for each expression, in the type of the column beside it.
    pub fn run(&self, inputs: &Inputs, outputs: &[(String, Column)]) -> Result<Vec<ArrayRef>> {
        let columns: Vec<_> = outputs.iter().map(|(_, column)| column.clone()).collect();
        let mut batches = Vec::new();
        self.with(inputs.table, &inputs.columns, |warehouse, from| {
            let numbers: ArrayRef = std::sync::Arc::new(Int64Array::from_iter_values(0..inputs.rows as i64));
            let rows =
                RecordBatch::try_new(schema_of(&numbered(&inputs.columns)), [&inputs.arrays[..], &[numbers]].concat())?;
            warehouse.append(&Place::Scratch(SCRATCH.into()), &rows)?;
            let values = join(outputs.iter().enumerate(), "", |(index, (sql, column))| {
                format!("{} AS v{index}, ", warehouse.dialect().cast(&format!("({sql}\n)"), &column.ty))
            });
            let names =
                list(columns.iter().enumerate(), |(index, column)| format!("v{index} AS {}", ident(&column.name)));
            let from =
                format!("(SELECT {names}, {NUMBER} FROM (SELECT {values}{NUMBER} FROM {from}) a) b ORDER BY {NUMBER}");
            warehouse.read(&columns, &from, &mut |rows| {
                batches.push(rows);
                Ok(())
            })
        })?;
        let rows = concat_batches(&schema_of(&columns), &batches)?;
        if rows.num_rows() != inputs.rows {
            return Err(Error::refused("an expression gives more or fewer than one value for a row"));
        }
        Ok(rows.columns().to_vec())
    }

    /// Which of `rows`, which hold `columns`, meet a condition.
    pub fn test(&self, sql: &str, table: &str, columns: &[Column], rows: &RecordBatch) -> Result<BooleanArray> {
        Ok(self.run(&Inputs::for_sql(&[sql], table, columns, rows), &[condition(sql)])?[0].as_boolean().clone())
    }
}

fn numbered(columns: &[Column]) -> Vec<Column> {
    columns.iter().cloned().chain([Column::new(NUMBER, ColumnType::Int64)]).collect()
}
