//! A PostgreSQL database as a [`Writer`].

use std::time::Duration;

use arrow::array::RecordBatch;
use oncommit_core::sql::{ident, list, literal, mentions, range_of};
use oncommit_core::*;

use crate::rows;
use crate::source::Shared;
use crate::triggers::{create_own, create_schema, own_table};

impl Shared {
    fn name(&self, row: &Row, first: usize) -> TableName {
        TableName::new(row.optional(first).filter(|it| *it != self.postgres.default_schema), row.text(first + 1))
    }

    /// A user's SQL and the application's triggers name tables by the role's own search path.
    pub fn as_the_role(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.postgres.has_own_path.get() {
            return work();
        }
        let done = self.postgres.use_own_path(true).and_then(|()| work());
        done.and(self.postgres.use_own_path(false))
    }
}

impl Writer for Shared {
    fn connection(&self) -> &dyn Connection {
        &self.postgres
    }

    fn references(&self) -> Result<Vec<Reference>> {
        let reference = |row: Row| Reference {
            table: self.name(&row, 0),
            from: format!("{}{}.{}", if row.flag(2) { "" } else { "ONLY " }, ident(row.text(0)), ident(row.text(1))),
            parent: self.name(&row, 3),
            columns: serde_json::from_str(row.text(5)).unwrap_or_default(),
            cascades: row.flag(6),
            is_indexed: row.flag(7),
        };
        Ok(self.postgres.select(include_str!("../sql/references.sql"))?.into_iter().map(reference).collect())
    }

    fn triggers(&self) -> Result<Vec<Trigger>> {
        let trigger = |row: Row| Trigger {
            table: self.name(&row, 0),
            name: row.text(2).into(),
            on_insert: row.flag(3),
            on_delete: row.flag(4),
        };
        Ok(self.postgres.select(include_str!("../sql/triggers.sql"))?.into_iter().map(trigger).collect())
    }

    fn own_table(&self, entry: &str, role: &str) -> String {
        own_table(entry, role)
    }

    fn create_own(&self, entry: &str, role: &str, definitions: &str) -> Result<Vec<String>> {
        let create = format!("CREATE TABLE {} ({definitions})", own_table(entry, role));
        Ok([create_schema(&self.postgres)?, create_own(&self.postgres, entry, role, create)].concat())
    }

    fn write(&self, Author { origin, is_purge }: Author, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let start = format!(
            "SET CONSTRAINTS ALL {}; SET LOCAL oncommit.mute = {is_purge}; SET LOCAL oncommit.origin = {}",
            if is_purge { "DEFERRED" } else { "IMMEDIATE" },
            literal(origin)
        );
        let deferred = || self.postgres.execute(&start).and_then(|_| work());
        self.as_the_role(|| transaction(&self.postgres, deferred))
    }

    fn lock(&self, purge: &str) -> Result<bool> {
        self.postgres.lock(purge, Duration::ZERO)
    }

    fn unlock(&self, purge: &str) -> Result<()> {
        self.postgres.unlock(purge)
    }

    fn locker(&self, purge: &str) -> Result<Option<String>> {
        self.postgres.locker(purge)
    }

    fn literal(&self, column: &Column, part: &Part) -> String {
        match part {
            Part::Int(number) => number.to_string(),
            _ => format!("{}::{}", literal(&rows::spell(part)), column.native),
        }
    }

    /// The server would parse and plan each item of a list, and it searches the index for each of an array.
    fn one_of(&self, numbers: &[i64]) -> String {
        range_of(numbers).unwrap_or_else(|| format!("= ANY('{{{}}}')", list(numbers, i64::to_string)))
    }

    /// The server takes most rows to pass a `<>`. But a subquery inside one could no longer be joined.
    fn likely(&self, condition: &str) -> String {
        if mentions(condition, "select") {
            condition.into()
        } else {
            format!("CASE WHEN {condition} THEN 1 ELSE 0 END <> 0")
        }
    }

    fn is_before(&self, value: &str, micros: i64) -> String {
        format!("{value} < {}::timestamp", literal(&render::moment(micros, "")))
    }

    /// COPY takes values for identity columns, and obeys no rule.
    fn insert(&self, table: &Table, rows: &RecordBatch) -> Result<()> {
        let computed = self.postgres.select(&format!(
            "SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = {} AND attgenerated <> ''",
            table.id.unwrap_or_default()
        ))?;
        let given = table.columns_but(&computed);
        let names = list(&given, |&index| ident(&table.columns[index].name));
        let text = render::tab_separated(&rows.project(&given)?, |_, _| Ok(()))?;
        self.postgres.copy_in(&format!("{} ({names})", self.layout(table).name), text)
    }
}
