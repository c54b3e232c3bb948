//! PostgreSQL's SQL, as a warehouse.

use oncommit_core::sql::{ident, list, literal};
use oncommit_core::{Column, ColumnType, Dialect, OUR_COLUMNS, Reshape, TableName};

pub const CLOCK: &str = "(date_part('epoch', statement_timestamp()) * 1e6)::bigint";
const LONGEST_NAME: usize = 63;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

pub struct PostgresDialect {
    pub default_schema: String,
}

fn shorten(name: &str) -> String {
    name[..name.floor_char_boundary(LONGEST_NAME)].to_owned()
}

impl Dialect for PostgresDialect {
    fn clock(&self) -> Option<&'static str> {
        Some(CLOCK)
    }

    fn table(&self, name: &TableName) -> String {
        format!("{}.{}", ident(name.schema.as_ref().unwrap_or(&self.default_schema)), ident(&name.name))
    }

    fn place(&self, name: TableName) -> TableName {
        let schema = name.schema.as_deref().map(shorten).filter(|schema| *schema != self.default_schema);
        TableName { schema, name: shorten(&name.name) }
    }

    fn place_column(&self, name: &str) -> String {
        if SYSTEM_COLUMNS.contains(&name) { format!("{name}_") } else { shorten(name) }
    }

    fn fold(&self, name: &TableName) -> TableName {
        name.clone()
    }

    fn fold_column(&self, name: &str) -> String {
        name.to_owned()
    }

    fn type_name(&self, ty: &ColumnType) -> String {
        match ty {
            ColumnType::Float64 => "double precision".into(),
            ColumnType::Mixed => "text".into(),
            ColumnType::Bytes => "bytea".into(),
            ColumnType::List(item) => self.type_name(item) + "[]",
            named_as_ours => named_as_ours.to_string(),
        }
    }

    /// Even with IF NOT EXISTS, creating a schema needs a right that using one does not.
    fn create_schema(&self, table: &TableName) -> Vec<String> {
        let create = |schema: &String| {
            let name = ident(schema);
            let block =
                format!("BEGIN IF to_regnamespace({}) IS NULL THEN CREATE SCHEMA {name}; END IF; END", literal(&name));
            format!("DO {}", literal(&block))
        };
        table.schema.iter().map(create).collect()
    }

    /// Not unique, since a key that was purged can be used again.
    fn index(&self, table: &TableName, key: &[Column]) -> Vec<String> {
        let table = self.table(table);
        let index =
            (!key.is_empty()).then(|| format!("CREATE INDEX ON {table} ({})", list(key, |column| ident(&column.name))));
        index.into_iter().chain([format!("ANALYZE {table}")]).collect()
    }

    /// Casting a number to a decimal would round it.
    fn cast(&self, value: &str, ty: &ColumnType) -> String {
        let name = if let ColumnType::Decimal { .. } = ty { "numeric".into() } else { self.type_name(ty) };
        format!("CAST({value} AS {name})")
    }

    fn analyze(&self, scratch: &str) -> Vec<String> {
        vec![format!("ANALYZE {}", ident(scratch))]
    }

    fn begin_reading(&self) -> &'static str {
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1"
    }

    fn differs(&self, left: &str, right: &str, ty: &ColumnType) -> String {
        use ColumnType::*;
        match ty {
            // JSON has no equality, and that of the others takes a month for 30 days, and -0 for 0.
            Json | Interval | List(_) | Float32 | Float64 => format!("{left}::text IS DISTINCT FROM {right}::text"),
            _ => format!("{left} IS DISTINCT FROM {right}"),
        }
    }

    /// Alters the table in place, to keep the views, indexes and grants that users gave it.
    fn reshape(&self, table: &TableName, _spare: &TableName, reshape: &Reshape) -> Vec<String> {
        let mut actions: Vec<_> = reshape.dropped.iter().map(|name| format!("DROP {}", ident(name))).collect();
        let renames = reshape
            .columns
            .iter()
            .filter_map(|it| Some((it.from.as_ref().filter(|from| **from != it.name)?, &it.name)));
        // In two steps, since columns may swap names.
        actions.extend(
            renames.clone().zip(0..).map(|((from, _), spare)| format!("RENAME {} TO _oncommit_{spare}", ident(from))),
        );
        actions.extend(renames.zip(0..).map(|((_, to), spare)| format!("RENAME _oncommit_{spare} TO {}", ident(to))));
        let typed = reshape.columns.iter().filter_map(|column| Some((column, self.type_name(column.ty.as_ref()?))));
        let (retyped, added): (Vec<_>, Vec<_>) = typed.partition(|(column, _)| column.from.is_some());
        actions.extend(added.iter().map(|(column, ty)| format!("ADD {} {ty}", ident(&column.name))));
        actions.extend(retyped.iter().map(|(column, ty)| {
            // There is no cast between most types, but there is through text.
            let value = if column.casts { ident(&column.name) } else { format!("{}::text", ident(&column.name)) };
            format!("ALTER {} TYPE {ty} USING {}", ident(&column.name), reshape.conversion(column, &value, ty))
        }));
        let table = self.table(table);
        let move_ours = (!added.is_empty()).then(|| {
            let declarations = format!(
                "DECLARE target regclass := {}; names text[] := ARRAY[{}];",
                literal(&table),
                list(reshape.columns.iter().filter(|it| OUR_COLUMNS.contains(&&*it.name)), |it| literal(&it.name))
            );
            format!("DO {}", literal(&format!("{declarations}\n{}", include_str!("../sql/move_last.sql"))))
        });
        actions.into_iter().map(|action| format!("ALTER TABLE {table} {action}")).chain(move_ours).collect()
    }
}
