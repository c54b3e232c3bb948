//! DuckDB's SQL.

use oncommit_core::sql::{ident, list};
use oncommit_core::{ColumnType, Dialect, Reshape, TableName};

/// DuckDB would take a schema with one of these names for its own.
const RESERVED_SCHEMAS: [&str; 5] = ["temp", "system", "memory", "information_schema", "pg_catalog"];

pub struct DuckDialect;

/// The nearest type of ours to the one that DuckDB calls this.
pub fn type_called(name: &str) -> ColumnType {
    if let Some(item) = name.strip_suffix("[]").filter(|item| !item.ends_with(']')) {
        return ColumnType::List(type_called(item).into());
    }
    match name {
        "TINYINT" | "UTINYINT" => ColumnType::Int16,
        "USMALLINT" | "UINTEGER" => ColumnType::Int64,
        "UBIGINT" | "HUGEINT" => ColumnType::Decimal { precision: 38, scale: 0 },
        "FLOAT" => ColumnType::Float32,
        "BLOB" => ColumnType::Bytes,
        "TIMESTAMP WITH TIME ZONE" => ColumnType::TimestampTz,
        _ => name.parse().unwrap_or(ColumnType::Text),
    }
}

impl Dialect for DuckDialect {
    fn clock(&self) -> Option<&'static str> {
        None
    }

    fn table(&self, name: &TableName) -> String {
        name.schema.iter().map(|schema| ident(schema) + ".").chain([ident(&name.name)]).collect()
    }

    fn place(&self, name: TableName) -> TableName {
        let schema = name.schema.filter(|schema| !schema.eq_ignore_ascii_case("main"));
        let is_reserved = |schema: &str| RESERVED_SCHEMAS.iter().any(|reserved| schema.eq_ignore_ascii_case(reserved));
        TableName { schema: schema.map(|schema| if is_reserved(&schema) { schema + "_" } else { schema }), ..name }
    }

    fn fold(&self, name: &TableName) -> TableName {
        TableName { schema: name.schema.as_deref().map(str::to_ascii_lowercase), name: name.name.to_ascii_lowercase() }
    }

    fn fold_column(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn type_name(&self, ty: &ColumnType) -> String {
        match ty {
            ColumnType::Text | ColumnType::Mixed => "varchar".into(),
            ColumnType::Bytes => "blob".into(),
            ColumnType::List(item) => self.type_name(item) + "[]",
            named_as_ours => named_as_ours.to_string(),
        }
    }

    /// Its time zones are slow, even UTC.
    fn in_utc(&self, moment: &str) -> String {
        format!("make_timestamp(epoch_us({moment}))")
    }

    fn later(&self, moment: &str, micros: &str) -> String {
        format!("make_timestamptz(epoch_us({moment}) + {micros})")
    }

    fn begin_reading(&self) -> &'static str {
        // A transaction takes its snapshot of a catalog only when it first uses it.
        "BEGIN TRANSACTION READ ONLY; SELECT count(*) FROM duckdb_schemas()"
    }

    fn differs(&self, left: &str, right: &str, ty: &ColumnType) -> String {
        match ty {
            // Equality takes a month for 30 days, and -0 for 0.
            ColumnType::Interval | ColumnType::List(_) => {
                format!("{} IS DISTINCT FROM {}", self.spelling(left, ty), self.spelling(right, ty))
            }
            ColumnType::Float32 | ColumnType::Float64 => {
                format!(
                    "({left} IS DISTINCT FROM {right} OR ({left} = 0 AND signbit({left}) <> signbit({right})) IS TRUE)"
                )
            }
            _ => format!("{left} IS DISTINCT FROM {right}"),
        }
    }

    fn spelling(&self, value: &str, ty: &ColumnType) -> String {
        // Rendering a time zone is slow.
        let value = if *ty == ColumnType::TimestampTz { format!("CAST({value} AS timestamp)") } else { value.into() };
        format!("CAST({value} AS varchar)")
    }

    /// Builds the table anew, since DuckDB cannot alter and then change one in a transaction.
    fn reshape(&self, table: &TableName, spare: &TableName, reshape: &Reshape) -> Vec<String> {
        let values = list(&reshape.columns, |column| {
            let value = match (&column.from, column.ty.as_ref().map(|ty| self.type_name(ty))) {
                (Some(from), None) => ident(from),
                (Some(from), Some(ty)) => reshape.conversion(column, &ident(from), &ty),
                (None, ty) => format!("CAST(NULL AS {})", ty.unwrap_or_default()),
            };
            format!("{value} AS {}", ident(&column.name))
        });
        let old = self.table(table);
        let rebuild = format!("CREATE TABLE {} AS SELECT {values} FROM {old}", self.table(spare));
        vec![rebuild, format!("DROP TABLE {old}"), self.rename(spare, table)]
    }
}
