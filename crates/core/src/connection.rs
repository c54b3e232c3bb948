//! What every engine's connection can do.

use crate::{Error, Result};

pub trait Connection {
    /// Runs one or more statements, and gives the number of rows that the last one changed.
    fn execute(&self, sql: &str) -> Result<u64>;

    /// Runs a small query, such as one on a catalog or on our own tables.
    fn select(&self, sql: &str) -> Result<Vec<Row>>;

    fn execute_all(&self, statements: &[String]) -> Result<()> {
        statements.iter().try_for_each(|statement| self.execute(statement).map(drop))
    }

    /// Runs statements in order, in one round trip where it can, and gives each one's rows. Only the
    /// first may be several, and its rows are not kept.
    fn select_each(&self, statements: &[String]) -> Result<Vec<Vec<Row>>> {
        statements.iter().map(|statement| self.select(statement)).collect()
    }

    fn select_one(&self, sql: &str) -> Result<Row> {
        self.select(sql)?.pop().ok_or_else(|| Error::refused(format!("no row came from: {sql}")))
    }
}

/// Commits if `work` succeeds, and otherwise rolls back.
pub fn transaction<T, E: From<Error>>(
    connection: &dyn Connection,
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    connection.execute("BEGIN")?;
    let done = work().and_then(|value| Ok(connection.execute("COMMIT").map(|_| value)?));
    if done.is_err() {
        // The first error says more than a failure to roll back would.
        connection.execute("ROLLBACK").ok();
    }
    done
}

/// A row of a small query, as text.
#[derive(Debug, Clone, PartialEq)]
pub struct Row(pub Vec<Option<String>>);

impl Row {
    pub fn optional(&self, column: usize) -> Option<&str> {
        self.0.get(column)?.as_deref()
    }

    /// Empty for NULL.
    pub fn text(&self, column: usize) -> &str {
        self.optional(column).unwrap_or_default()
    }

    pub fn optional_int(&self, column: usize) -> Option<i64> {
        self.optional(column)?.parse().ok()
    }

    /// Zero for NULL.
    pub fn int(&self, column: usize) -> i64 {
        self.optional_int(column).unwrap_or_default()
    }

    pub fn flag(&self, column: usize) -> bool {
        matches!(self.text(column), "t" | "true" | "1")
    }
}
