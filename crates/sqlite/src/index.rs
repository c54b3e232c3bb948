//! A table's unique indexes. SQLite shows an index's expressions and condition only as its SQL.

use oncommit_core::sql::{ident, literal};
use oncommit_core::{Connection, Result};

use crate::connection::Sqlite;

#[derive(Debug, Clone, Default)]
pub struct Unique {
    pub is_primary: bool,
    pub terms: Vec<Term>,
    /// The WHERE of a partial index.
    pub condition: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Term {
    /// None for an expression.
    pub column: Option<String>,
    pub sql: String,
    pub collation: String,
    pub is_descending: bool,
}

impl Term {
    /// The term as its index compares it.
    pub fn collated(&self) -> String {
        format!("{} COLLATE {}", self.sql, ident(&self.collation))
    }
}

/// The primary key comes first.
pub fn uniques(sqlite: &Sqlite, table: &str) -> Result<Vec<Unique>> {
    let rows = sqlite.select(&format!(
        "SELECT i.name, i.origin = 'pk', x.seqno, x.name, x.coll, x.desc,
           CASE WHEN i.partial OR x.cid = -2 THEN (SELECT sql FROM sqlite_master WHERE name = i.name AND type = 'index') END
         FROM pragma_index_list({}) i, pragma_index_xinfo(i.name) x
         WHERE i.\"unique\" AND x.key ORDER BY 2 DESC, 1, 3",
        literal(table),
    ))?;
    let indexes = rows.chunk_by(|a, b| a.text(0) == b.text(0)).map(|rows| {
        let (expressions, condition) = parse(rows.iter().find_map(|row| row.optional(6)).unwrap_or_default());
        let terms = rows.iter().zip(0..).map(|(row, number): (_, usize)| Term {
            column: row.optional(3).map(str::to_owned),
            sql: row.optional(3).map_or_else(|| format!("({})", expressions.get(number).map_or("", |it| it)), ident),
            collation: row.text(4).into(),
            is_descending: row.flag(5),
        });
        Unique { is_primary: rows[0].flag(1), terms: terms.collect(), condition }
    });
    Ok(indexes.collect())
}

/// Words, quoted spans, comments and single characters, which together are all of `rest`.
pub fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let spans = [("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]"), ("--", "\n"), ("/*", "*/")];
        let word = rest.find(|c: char| !c.is_alphanumeric() && !"_$".contains(c)).unwrap_or(rest.len());
        let plain = word.max(rest.chars().next()?.len_utf8());
        let length = spans.iter().find(|(start, _)| rest.starts_with(start)).map_or(plain, |(start, end)| {
            rest[start.len()..].find(end).map_or(rest.len(), |at| start.len() + at + end.len())
        });
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

/// The terms and the condition of a CREATE INDEX, without comments or sort orders.
fn parse(sql: &str) -> (Vec<String>, Option<String>) {
    let (mut terms, mut text, mut depth, mut is_closed) = (Vec::new(), String::new(), 0, false);
    for token in tokens(sql) {
        depth += i32::from(token == "(") - i32::from(token == ")");
        match (token, depth) {
            _ if token.starts_with("--") || token.starts_with("/*") => text.push(' '),
            ("(", 1) if !is_closed => text.clear(),
            (",", 1) | (")", 0) if !is_closed => {
                let term = std::mem::take(&mut text);
                let is_order = |word: &str| ["asc", "desc"].iter().any(|order| word.eq_ignore_ascii_case(order));
                let ordered = term.trim().rsplit_once(char::is_whitespace).filter(|(_, last)| is_order(last));
                terms.push(ordered.map_or(term.trim(), |(term, _)| term).to_owned());
                is_closed = depth == 0;
            }
            _ => text.push_str(token),
        }
    }
    (terms, text.trim().get("WHERE".len()..).map(|condition| condition.trim().to_owned()))
}

#[test]
fn expressions_and_conditions_come_out_whole() {
    let sql = "CREATE UNIQUE INDEX \"a(b\" ON [t,(] (substr(a, 1, 2) DESC, /* ) */ b || ',)') where c IN (1, 2) -- why";
    assert_eq!(parse(sql), (vec!["substr(a, 1, 2)".into(), "b || ',)'".into()], Some("c IN (1, 2)".into())));
}

#[test]
fn fuzz_tokens() {
    oncommit_fuzz::text(
        &["CREATE UNIQUE INDEX [a b] ON \"t\"\"\" (lower(`x`) /* y */ DESC) WHERE z = 'it''s' -- w"],
        |sql| {
            assert!(tokens(sql).count() <= sql.len());
        },
    );
}
