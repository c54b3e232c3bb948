//! Runs users' statements.
//!
//! One goes to `query()` as a literal, which parses exactly one SELECT, so no `COMMIT;` or `COPY`
//! can escape the read-only transaction.

use std::collections::HashMap;
use std::sync::Arc;

use oncommit_core::sql::literal;
use oncommit_core::*;

use crate::warehouse::DuckDb;

/// A statement that has been found to be one SELECT that reaches no file.
pub struct Select(String);

impl Select {
    fn from(&self) -> String {
        format!("query({})", literal(&self.0))
    }
}

impl DuckDb {
    pub fn admit(&self, sql: &str) -> Result<Select> {
        self.require_file()?;
        crate::answer::refuse_files(self, sql).map(|()| Select(sql.into()))
    }

    /// Each column's name, and DuckDB's name for its type.
    pub fn columns_of(&self, select: &Select) -> Result<Vec<(String, String)>> {
        let described = self.select(&format!("DESCRIBE FROM {}", select.from()))?;
        Ok(described.iter().map(|row| (row.text(0).into(), row.text(1).into())).collect())
    }

    /// As `columns_of`, but two columns may have one name.
    pub fn headings_of(&self, select: &Select) -> Result<Vec<(String, String)>> {
        let mut columns = self.columns_of(select)?;
        if columns.iter().any(|(name, _)| name.ends_with("_1")) {
            let described = self.select(&format!("DESCRIBE {}", select.0)).unwrap_or_default();
            columns.iter_mut().zip(&described).for_each(|((name, _), row)| *name = row.text(0).into());
        }
        Ok(columns)
    }

    /// By number, the types that `$1` and so on are compared with, where the planner can tell.
    pub fn parameters_of(&self, select: &Select) -> Result<HashMap<usize, String>> {
        let found = self.select(&format!(
            "SELECT value ->> 'identifier', value -> 'return_type' ->> 'id' FROM json_tree(json_serialize_plan({}))
             WHERE type = 'OBJECT' AND (value ->> 'expression_class') = 'BOUND_PARAMETER'",
            literal(&select.0)
        ))?;
        Ok(found.iter().map(|row| (row.int(0) as usize, row.text(1).into())).collect())
    }

    /// Streams `values`, which is SQL over its columns `#1`, `#2` and so on.
    pub fn stream_of(&self, select: &Select, values: &str, sink: &mut Rows) -> Result<()> {
        self.execute("BEGIN TRANSACTION READ ONLY")?;
        let streamed = self.stream(format!("SELECT {values} FROM {}", select.from()), sink);
        streamed.and(self.execute("ROLLBACK").map(drop))
    }

    /// Interrupts whatever it is running, from any thread.
    pub fn canceller(&self) -> Arc<stop::Cancel> {
        self.session.canceller()
    }
}
