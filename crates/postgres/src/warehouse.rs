//! A PostgreSQL database as a [`Warehouse`].

use std::collections::HashMap;

use std::time::Duration;

use arrow::array::RecordBatch;

use oncommit_core::sql::{ident, list, literal};
use oncommit_core::*;
use tokio_postgres::types::Type;

use crate::Server;
use crate::connection::{Postgres, translate};
use crate::dialect::PostgresDialect;
use crate::rows::Selection;
use crate::types::Types;

struct PostgresWarehouse {
    postgres: Postgres,
    dialect: PostgresDialect,
}

pub fn open(server: &Server) -> Result<Box<dyn Warehouse>> {
    let postgres = Postgres::connect(server)?;
    postgres.execute("SET work_mem = '64MB'; SET temp_buffers = '64MB'; SET lock_timeout = '10s'")?;
    Ok(Box::new(PostgresWarehouse {
        dialect: PostgresDialect { default_schema: postgres.default_schema.clone() },
        postgres,
    }))
}

impl Connection for PostgresWarehouse {
    fn execute(&self, sql: &str) -> Result<u64> {
        self.postgres.execute(sql)
    }

    fn select(&self, sql: &str) -> Result<Vec<Row>> {
        self.postgres.select(sql)
    }

    fn execute_all(&self, statements: &[String]) -> Result<()> {
        if statements.is_empty() { Ok(()) } else { self.execute(&statements.join(";\n")).map(drop) }
    }
}

impl Warehouse for PostgresWarehouse {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn sibling(&self) -> Result<Box<dyn Warehouse>> {
        open(&self.postgres.server)
    }

    fn tables(&self) -> Result<HashMap<TableName, Vec<String>>> {
        Ok(columns_by_table(self.select(&format!(
            "SELECT nullif(n.nspname, {}), c.relname, a.attname
             FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
             WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
               AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
             ORDER BY a.attnum",
            literal(&self.dialect.default_schema),
        ))?))
    }

    fn obstacles(&self) -> Result<Vec<Error>> {
        let Postgres { role: name, database, default_schema: schema, .. } = &self.postgres;
        let row = self.select_one(&format!(
            "SELECT pg_is_in_recovery(), has_database_privilege(current_database(), 'TEMPORARY')
               AND coalesce(has_schema_privilege(to_regnamespace('oncommit'), 'CREATE'), has_database_privilege(current_database(), 'CREATE')),
               has_schema_privilege(to_regnamespace({}), 'CREATE')",
            literal(&ident(schema)),
        ))?;
        let (role, database) = (ident(name), ident(database));
        Ok(unmet([
            (row.flag(0), "it is a standby".into(), "connect to the primary".into()),
            (
                !row.flag(1),
                format!("{name} may not create our tables"),
                format!("GRANT CREATE, TEMPORARY ON DATABASE {database} TO {role}"),
            ),
            (
                !row.flag(2),
                format!("{name} may not create tables in {schema}"),
                format!("GRANT CREATE ON SCHEMA {} TO {role}", ident(schema)),
            ),
        ]))
    }

    fn append(&self, table: &Place, rows: &RecordBatch) -> Result<()> {
        let text = render::tab_separated(rows, |column, value| {
            if value.contains('\0') { Err(Error::misfit(column, &ColumnType::Text, ColumnType::Bytes)) } else { Ok(()) }
        })?;
        self.postgres.copy_in(&table.sql(&self.dialect), text)
    }

    fn read(&self, columns: &[Column], from: &str, sink: &mut Rows) -> Result<()> {
        // We made these columns, so each comes in just the form that its type expects.
        let own = |column: &Column| Column::new(&column.name, column.ty.clone());
        let types = Types::default();
        Selection::by_name(&types, &columns.iter().map(own).collect::<Vec<_>>()).read_query(&self.postgres, from, sink)
    }

    fn describe(&self, select: &str) -> Result<Vec<Column>> {
        let statement = self.postgres.wait(async { self.postgres.client.prepare(select).await.map_err(translate) })?;
        let names =
            list(statement.columns(), |it| format!("format_type({}, {})", it.type_().oid(), it.type_modifier()));
        let natives = self.select_one(&format!("SELECT {names}"))?;
        let column = |(index, column): (usize, &tokio_postgres::Column)| {
            let ty = match natives.text(index) {
                "numeric" => ColumnType::Decimal { precision: 38, scale: 10 },
                "text[]" => ColumnType::List(ColumnType::Text.into()),
                native => Types::default().natural(native),
            };
            Column::new(column.name(), ty)
        };
        Ok(statement.columns().iter().enumerate().map(column).collect())
    }

    fn answer(&self, sql: &str, answer: &mut dyn Answer) -> Result<()> {
        let (postgres, client) = (&self.postgres, &self.postgres.client);
        postgres.execute(
            "BEGIN READ ONLY; SET LOCAL search_path TO DEFAULT;
             SELECT set_config('role', 'pg_read_all_data', true) WHERE current_setting('is_superuser')::bool",
        )?;
        let mut stream = || {
            // A prepared statement is one statement, and a cursor takes only a query.
            let statement = postgres.wait(async {
                let statement = client.prepare(sql).await.map_err(translate)?;
                let declared = client.execute(&format!("DECLARE answer NO SCROLL CURSOR FOR {sql}"), &[]).await;
                declared
                    .map(|_| statement)
                    .map_err(|error| translate(error).help("`query` runs one SELECT, and only reads"))
            })?;
            let notations: Vec<_> = statement.columns().iter().map(|column| notation(column.type_())).collect();
            answer.columns(
                statement.columns().iter().map(|column| column.name().to_owned()).zip(notations.clone()).collect(),
            )?;
            loop {
                let rows = postgres.select("FETCH 10000 FROM answer")?;
                if rows.is_empty() {
                    return Ok(());
                }
                for row in &rows {
                    let value = |(index, notation)| match (row.optional(index), notation) {
                        (Some(_), &Notation::Bool) => Some(if row.flag(index) { "true" } else { "false" }),
                        (text, _) => text,
                    };
                    answer.row(&notations.iter().enumerate().map(value).collect::<Vec<_>>())?;
                }
            }
        };
        stream().and(postgres.execute("ROLLBACK").map(drop))
    }

    fn lock(&self, name: &str, wait: Duration) -> Result<bool> {
        self.postgres.lock(name, wait)
    }

    fn unlock(&self, name: &str) -> Result<()> {
        self.postgres.unlock(name)
    }

    fn is_locked(&self, name: &str) -> Result<bool> {
        self.postgres.is_locked(name)
    }
}

fn notation(ty: &Type) -> Notation {
    match *ty {
        Type::BOOL => Notation::Bool,
        Type::JSON | Type::JSONB => Notation::Json,
        Type::INT2 | Type::INT4 | Type::INT8 | Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => Notation::Number,
        _ => Notation::Text,
    }
}
