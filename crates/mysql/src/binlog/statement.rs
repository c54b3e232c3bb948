//! What a statement in the binlog may have done.

#[derive(Debug, PartialEq)]
pub enum Statement<'a> {
    Harmless,
    /// It may have changed the tables that it names.
    Migration,
    /// It may have changed any table, since it can write through views, triggers and routines.
    Write,
    XaStart,
    /// These have the transaction's id.
    XaEnd(&'a str),
    XaCommit(&'a str),
    XaRollback(&'a str),
}

impl<'a> Statement<'a> {
    pub fn of(mut sql: &'a str) -> Self {
        while let Some(rest) = after_comment(sql.trim_start()) {
            sql = rest;
        }
        let mut words = sql.split_whitespace();
        let [first, second] = [(); 2].map(|()| words.next().unwrap_or_default().to_ascii_uppercase());
        let id = words.next().unwrap_or_default();
        match (first.as_str(), second.as_str()) {
            ("XA", "START" | "BEGIN") => Self::XaStart,
            ("XA", "END") => Self::XaEnd(id),
            ("XA", "COMMIT") => Self::XaCommit(id),
            ("XA", "ROLLBACK") => Self::XaRollback(id),
            (
                "BEGIN" | "COMMIT" | "ROLLBACK" | "SAVEPOINT" | "GRANT" | "REVOKE" | "FLUSH" | "ANALYZE" | "OPTIMIZE"
                | "",
                _,
            )
            | ("SET", "PASSWORD" | "DEFAULT") => Self::Harmless,
            ("CREATE" | "DROP", word) if word.starts_with("DEFINER") || word.starts_with("ALGORITHM") => Self::Harmless,
            ("CREATE" | "DROP" | "ALTER", "INDEX" | "UNIQUE" | "VIEW" | "TRIGGER" | "TEMPORARY" | "USER" | "ROLE") => {
                Self::Harmless
            }
            ("CREATE" | "DROP" | "ALTER" | "RENAME" | "TRUNCATE" | "REPAIR", _) => Self::Migration,
            _ => Self::Write,
        }
    }
}

fn after_comment(sql: &str) -> Option<&str> {
    if sql.starts_with('#') || sql.starts_with("--") {
        return Some(sql.split_once('\n').unwrap_or_default().1);
    }
    // One that starts with `!` or `M!` is executed.
    let comment = sql.strip_prefix("/*")?;
    Some(match comment.strip_prefix('!').or(comment.strip_prefix("M!")) {
        Some(code) => code.trim_start_matches(|c: char| c.is_ascii_digit()),
        None => comment.split_once("*/")?.1,
    })
}

/// A name that is not ASCII may be encoded in several ways.
pub fn names(sql: &str, name: &str) -> bool {
    !name.is_ascii() || oncommit_core::sql::mentions(sql, name)
}

#[test]
fn what_is_not_known_to_be_harmless_is_a_write() {
    assert_eq!(Statement::of("/* app */ # nightly\n-- job\ntruncate t"), Statement::Migration);
    assert_eq!(Statement::of("/*!40000 ALTER TABLE t DISABLE KEYS */"), Statement::Migration);
    assert_eq!(Statement::of("XA COMMIT X'78',X'',1"), Statement::XaCommit("X'78',X'',1"));
    assert_eq!(Statement::of("SET STATEMENT max_statement_time=1 FOR DELETE FROM t"), Statement::Write);
    assert_eq!(Statement::of("SELECT `shop`.`f`()"), Statement::Write);
    assert!(names("truncate `orders`", "orders") && !names("truncate old_orders", "orders"));
}

#[test]
fn fuzz_statements_and_gtids() {
    let gtids = "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:7:tag:1-3";
    oncommit_fuzz::text(&["/*!40000 # x\n XA COMMIT X'78' */", gtids, "0-1-5,1-2-9"], |text| {
        _ = (Statement::of(text), [true, false].map(|is_mariadb| super::gtids::Gtids::parse(text, is_mariadb)));
    });
}
