//! Reads the few forms of statement that a load writes with.

use oncommit_core::sql::respell;

#[derive(Debug, PartialEq)]
pub enum Statement<'s> {
    /// `rest` starts with the list of columns.
    Insert {
        table: &'s str,
        rest: &'s str,
    },
    Update {
        scope: Scope<'s>,
        set: Vec<(&'s str, &'s str)>,
    },
    Delete(Scope<'s>),
    Drop(&'s str),
    /// With the statements that fill it, and that put a view over it.
    Create {
        table: &'s str,
        steps: Vec<&'s str>,
    },
    Other,
}

/// The rows of `table`, called `t`, that meet a condition, together with any other table.
#[derive(Debug, PartialEq)]
pub struct Scope<'s> {
    pub table: &'s str,
    pub other: Option<&'s str>,
    pub condition: &'s str,
}

/// Parts `sql` at a word wherever that is outside all brackets and quotes.
fn split<'s>(sql: &'s str, separator: &str) -> Vec<&'s str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    respell(sql, |word, rest| {
        depth += i32::from(word == "(") - i32::from(word == ")");
        if word == separator && depth == 0 {
            parts.push(sql[start..sql.len() - rest.len() - word.len()].trim());
            start = sql.len() - rest.len();
        }
        None
    });
    parts.push(sql[start..].trim());
    parts
}

/// What stands before the first such word, and what follows it.
fn cut<'s>(sql: &'s str, word: &str) -> (&'s str, Option<&'s str>) {
    let first = split(sql, word)[0];
    (first, sql.trim().get(first.len()..).and_then(|rest| rest.trim_start().strip_prefix(word.trim())).map(str::trim))
}

/// Whether a table's name has no database.
pub fn is_scratch(table: &str) -> bool {
    split(table, ".").len() == 1
}

/// The view that a statement creates.
pub fn view_of(step: &str) -> Option<&str> {
    Some(cut(cut(step, "VIEW").1?, " ").0)
}

impl<'s> Statement<'s> {
    pub fn of(sql: &'s str) -> Self {
        let scope = |sql, joins| {
            let (sql, condition) = cut(sql, "WHERE");
            let (sql, other) = cut(sql, joins);
            (Scope { table: cut(sql, " ").0, other, condition: condition.unwrap_or("true") }, sql)
        };
        if let Some((table, rest)) = sql.strip_prefix("INSERT INTO ").map(|rest| cut(rest, " ")) {
            Self::Insert { table, rest: rest.unwrap_or_default() }
        } else if let Some((scope, sql)) = sql.strip_prefix("UPDATE ").map(|rest| scope(rest, "FROM")) {
            let set = split(cut(sql, "SET").1.unwrap_or_default(), ",").into_iter().map(|it| cut(it, "="));
            Self::Update { scope, set: set.map(|(column, value)| (column, value.unwrap_or_default())).collect() }
        } else if let Some(rest) = sql.strip_prefix("DELETE FROM ") {
            Self::Delete(scope(rest, "USING").0)
        } else if let Some(table) = sql.strip_prefix("DROP TABLE ") {
            Self::Drop(table.strip_prefix("IF EXISTS ").unwrap_or(table))
        } else if let Some(rest) = sql.strip_prefix("CREATE TABLE ") {
            Self::Create { table: cut(rest, " ").0, steps: split(sql, ";") }
        } else {
            Self::Other
        }
    }
}

#[test]
fn only_words_outside_brackets_and_quotes_part_a_statement() {
    let sql = r#"UPDATE "a b"."c" t SET x = f(1, 2), note = 'y = 1, FROM' FROM (SELECT 1 WHERE z) g WHERE t.k = g.k"#;
    let scope = Scope { table: r#""a b"."c""#, other: Some("(SELECT 1 WHERE z) g"), condition: "t.k = g.k" };
    assert_eq!(Statement::of(sql), Statement::Update { scope, set: vec![("x", "f(1, 2)"), ("note", "'y = 1, FROM'")] });
}

#[test]
fn fuzz_statements() {
    oncommit_fuzz::text(
        &["UPDATE a.b t SET x = 'é', y = f(1, 2) FROM c WHERE d", "CREATE TABLE a (b); CREATE VIEW c AS d"],
        |sql| {
            _ = (Statement::of(sql), view_of(sql), is_scratch(sql));
        },
    );
}
