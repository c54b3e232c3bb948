//! Answers `query`, and decides what a user's statement may do.
//!
//! External access is off, but DuckDB still lets a table function read the warehouse's own files,
//! so a statement may scan only what is listed here.

use std::path::Path;

use arrow::array::{Array, AsArray};
use oncommit_core::sql::{join, list, literal};
use oncommit_core::*;

use crate::warehouse::DuckDb;

/// The scans that reach no file and change nothing, besides the `duckdb_` catalog functions.
const HARMLESS: [&str; 17] = [
    "seq_scan",
    "range",
    "generate_series",
    "unnest",
    "repeat",
    "repeat_row",
    "json_each",
    "json_tree",
    "summary",
    "pg_timezone_names",
    "pragma_show",
    "pragma_table_info",
    "pragma_storage_info",
    "pragma_database_size",
    "pragma_version",
    "pragma_collations",
    "test_all_types",
];

/// Works on the parse tree, since binding a reader already opens its file.
pub fn refuse_files(warehouse: &DuckDb, sql: &str) -> Result<()> {
    let tree = warehouse.select_one(&format!("SELECT json_serialize_sql({})", literal(sql)))?;
    let only_select = || Error::refused("that is not one SELECT").help("a query is one statement, and only reads");
    let tree: serde_json::Value = serde_json::from_str(tree.text(0))
        .map_err(|_| Error::refused("the statement is nested too deeply").help("split it up with WITH"))?;
    match tree["statements"].as_array() {
        Some(statements) if statements.len() == 1 => {}
        None if tree["error_type"] == "parser" => {
            return Err(Error::refused(tree["error_message"].as_str().unwrap_or_default()));
        }
        _ => return Err(only_select()),
    }
    let mut nodes = vec![&tree];
    while let Some(node) = nodes.pop() {
        let function = node["function"]["function_name"].as_str().unwrap_or_default().to_lowercase();
        if node["type"] == "TABLE_FUNCTION"
            && !function.starts_with("duckdb_")
            && !HARMLESS.contains(&function.as_str())
        {
            return Err(Error::refused(format!(
                "{function}() is not allowed: a query has no access to files or settings"
            )));
        }
        // DuckDB takes a table that it does not know for a file's name.
        let path = join(node["qualified_name"]["path"].as_array().into_iter().flatten(), ".", |part| {
            part.as_str().unwrap_or_default().into()
        });
        if node["type"] == "BASE_TABLE"
            && path.contains('.')
            && Path::new(&path).file_name() == warehouse.file.path.file_name()
        {
            return Err(Error::refused(format!("{path} is a file, and a query has no access to files")));
        }
        nodes.extend(
            node.as_array().into_iter().flatten().chain(node.as_object().into_iter().flat_map(|it| it.values())),
        );
    }
    Ok(())
}

pub fn answer(warehouse: &DuckDb, sql: &str, answer: &mut dyn Answer) -> Result<()> {
    let select = warehouse.admit(sql)?;
    let columns: Vec<_> = warehouse.columns_of(&select)?.into_iter().map(|(name, ty)| (name, notation(&ty))).collect();
    let values = list(columns.iter().zip(1..), |((_, notation), number)| match notation {
        Notation::Json => format!("CAST(to_json(#{number}) AS varchar)"),
        _ => format!("CAST(#{number} AS varchar)"),
    });
    answer.columns(columns)?;
    warehouse.stream_of(&select, &values, &mut |rows| {
        stop::check()?;
        let columns: Vec<_> = rows.columns().iter().map(|column| column.as_string::<i32>()).collect();
        let mut values = Vec::with_capacity(columns.len());
        (0..rows.num_rows()).try_for_each(|row| {
            values.clear();
            values.extend(columns.iter().map(|column| column.is_valid(row).then(|| column.value(row))));
            answer.row(&values)
        })
    })
}

fn notation(ty: &str) -> Notation {
    match ty.split('(').next().unwrap_or_default() {
        _ if ty.ends_with(']') => Notation::Json,
        "JSON" | "STRUCT" | "MAP" => Notation::Json,
        "BOOLEAN" => Notation::Bool,
        "FLOAT" | "DOUBLE" | "DECIMAL" | "INTEGER" | "UINTEGER" => Notation::Number,
        name if name.ends_with("INT") => Notation::Number,
        _ => Notation::Text,
    }
}
