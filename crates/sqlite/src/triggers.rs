//! The log and the triggers that fill it.
//!
//! They run inside the application's SQLite, so they use only what version 3.8 has. The log has no
//! constraint that could fire, since the application's conflict clause would override ours.

use oncommit_core::sql::{ident, join, list, literal};
use oncommit_core::*;

use crate::catalog::Layout;
use crate::connection::Sqlite;
use crate::index::{Term, Unique};
use crate::types::is_typeless;

/// A table with a longer key counts as having none.
pub const KEY_COLUMNS: usize = 16;

pub fn log_name(entry: &str) -> String {
    format!("_{}", object_name(entry, "log"))
}

/// Row 0 is never trimmed. It holds the log's random epoch, the format, and an id that was loaded.
pub fn log(entry: &str) -> Object {
    let (name, keys) = (log_name(entry), list(1..=KEY_COLUMNS, |number| format!("k{number}")));
    let create = format!("CREATE TABLE {} (id INTEGER PRIMARY KEY, tag, at, {keys})", ident(&name));
    let anchor = format!("INSERT INTO {} (id, k1, k2) VALUES (0, lower(hex(randomblob(8))), {FORMAT})", ident(&name));
    Object { name, tag: None, fingerprint: create.clone(), create: vec![create, anchor] }
}

pub fn installed(sqlite: &Sqlite) -> Result<Vec<Installed>> {
    let rows =
        sqlite.select("SELECT name, type, sql FROM sqlite_master WHERE name GLOB '_oncommit_*' AND type <> 'index'")?;
    let describe = |row: &Row| {
        let (name, is_trigger) = (row.text(0), row.text(1) == "trigger");
        let is_log = !is_trigger && name.ends_with("_log");
        let anchor =
            if is_log { sqlite.select(&format!("SELECT k1 FROM {} WHERE id = 0", ident(name)))? } else { Vec::new() };
        Ok(Installed {
            name: name.into(),
            is_trigger,
            drop: vec![format!("DROP {} IF EXISTS {}", row.text(1).to_uppercase(), ident(name))],
            fingerprint: if is_log && anchor.is_empty() { String::new() } else { row.text(2).into() },
            incarnation: anchor.first().map_or("", |anchor| anchor.text(0)).into(),
        })
    };
    rows.iter().map(describe).collect()
}

pub fn triggers(entry: &str, table: &Table, layout: &Layout) -> Vec<Object> {
    let capture = Capture { log: ident(&log_name(entry)), table, layout };
    let bodies = [
        ("i", "AFTER INSERT", capture.inserted()),
        ("u", "AFTER UPDATE", capture.updated()),
        ("d", "AFTER DELETE", capture.log_key("OLD.", "")),
        ("r", "BEFORE INSERT", capture.clashes("")),
        ("s", "BEFORE UPDATE", capture.clashes_of_update()),
    ];
    let object = |(letter, event, body)| {
        let name = format!("_{}", object_name(entry, &format!("{:012x}{letter}", table.tag())));
        let create = format!("CREATE TRIGGER {} {event} ON {} BEGIN{body}\nEND", ident(&name), table.from);
        Object { name, tag: Some(table.tag()), fingerprint: create.clone(), create: vec![create] }
    };
    bodies.into_iter().filter(|(_, _, body)| !body.is_empty()).map(object).collect()
}

struct Capture<'a> {
    log: String,
    table: &'a Table,
    layout: &'a Layout,
}

impl Capture<'_> {
    fn log(&self, values: &[String], rest: &str) -> String {
        let names = join(1..=values.len(), "", |number| format!(", k{number}"));
        let values = join(values, "", |value| format!(", {value}"));
        format!(
            "\n  INSERT INTO {} (tag, at{names}) SELECT {}, julianday('now'){values}{rest};",
            self.log,
            self.table.tag()
        )
    }

    /// Without a key this logs none, which says that any row may have changed.
    fn log_key(&self, row: &str, rest: &str) -> String {
        self.log(
            &self.table.key_columns().map(|column| format!("{row}{}", ident(&column.name))).collect::<Vec<_>>(),
            rest,
        )
    }

    fn inserted(&self) -> String {
        match &self.layout.rowid {
            Some(rowid) if self.table.key.is_empty() => self.log(&[format!("NEW.{}", rowid.sql)], ""),
            _ => self.log_key("NEW.", ""),
        }
    }

    fn updated(&self) -> String {
        let old = self.log_key("OLD.", &format!(" WHERE {}", self.other_key("OLD.", "NEW.")));
        self.log_key("NEW.", "") + if self.table.key.is_empty() { "" } else { &old }
    }

    /// True where two rows' keys are not the same bytes.
    fn other_key(&self, left: &str, right: &str) -> String {
        join(self.table.key_columns(), " OR ", |column| {
            let (left, right) = (format!("{left}{}", ident(&column.name)), format!("{right}{}", ident(&column.name)));
            let class = if is_typeless(&column.native) {
                format!(" OR typeof({left}) <> typeof({right})")
            } else {
                String::new()
            };
            format!("{left} IS NOT {right} COLLATE BINARY{class}")
        })
    }

    fn clashes_of_update(&self) -> String {
        if self.table.key.is_empty() {
            String::new()
        } else {
            self.clashes(&format!(" AND ({})", self.other_key("", "OLD.")))
        }
    }

    /// REPLACE deletes the rows in its way without firing a delete trigger, so they are noted first.
    fn clashes(&self, and: &str) -> String {
        let is_keyed = !self.table.key.is_empty();
        let is_exact = |term: &Term| {
            let column = self.table.key_columns().find(|column| Some(&column.name) == term.column.as_ref());
            column.is_some_and(|column| !is_typeless(&column.native)) && term.collation.eq_ignore_ascii_case("BINARY")
        };
        // A row with the very same key is logged anyway.
        let is_key = |unique: &&Unique| {
            is_keyed && unique.terms.len() == self.table.key.len() && unique.terms.iter().all(is_exact)
        };
        let rowid = self.layout.rowid.iter().filter(|_| !(is_keyed && self.layout.is_keyed_by_rowid));
        let rowid: Vec<_> = rowid.map(|rowid| Unique { terms: vec![rowid.clone()], ..Unique::default() }).collect();
        join(self.layout.uniques.iter().filter(|unique| !is_key(unique)).chain(&rowid), "", |unique| {
            let same = join(&unique.terms, " AND ", |term| format!("{} = {}", term.collated(), self.new_value(term)));
            let condition = join(&unique.condition, "", |condition| format!(" AND ({condition})"));
            self.log_key("", &format!(" FROM {} WHERE {same}{condition}{and}", self.table.from))
        })
    }

    fn new_value(&self, term: &Term) -> String {
        if term.column.is_some() {
            return format!("NEW.{}", term.sql);
        }
        let lowercase = term.sql.to_lowercase();
        let named =
            self.layout.columns.iter().filter(|name| lowercase.contains(&name.to_lowercase().replace('"', "\"\"")));
        let row = join(named, "", |name| format!(", NEW.{0} AS {0}", ident(name)));
        format!("(SELECT {} FROM (SELECT {}{row}))", term.sql, literal(""))
    }
}
