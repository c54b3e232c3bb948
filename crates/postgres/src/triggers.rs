//! The log, and the triggers that write changed keys to it.
//!
//! A trigger must never fail the application's write. So it first makes sure that the log is there
//! and that the table and its key still have their names, and otherwise logs no key, which asks for
//! a recopy. An exception handler would cost every write a subtransaction.

use oncommit_core::sql::{ident, join, list, literal};
use oncommit_core::token::Tokens;
use oncommit_core::*;

use crate::catalog::Layout;
use crate::connection::Postgres;

/// A key's text must mean the same to us, whatever the writer's session has set.
pub const SETTINGS: &str = " SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 3";

pub fn own_table(entry: &str, role: &str) -> String {
    format!("oncommit.{}", ident(&object_name(entry, role)))
}

/// Here and below, the grants matter where an administrator applies the plan.
pub fn create_schema(postgres: &Postgres) -> Result<Vec<String>> {
    let has_schema = postgres.select_one("SELECT to_regnamespace('oncommit') IS NOT NULL")?.flag(0);
    let grant = format!("GRANT USAGE ON SCHEMA oncommit TO {}", ident(&postgres.role));
    Ok(if has_schema { Vec::new() } else { vec!["CREATE SCHEMA IF NOT EXISTS oncommit".into(), grant] })
}

pub fn create_own(postgres: &Postgres, entry: &str, role: &str, create: String) -> Vec<String> {
    let (table, grantee) = (own_table(entry, role), ident(&postgres.role));
    vec![create, format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {table} TO {grantee}")]
}

/// The log has no index, to cost writers less. Its replica identity lets someone publish all tables.
pub fn own_tables(postgres: &Postgres, entry: &str, tokens: &Tokens) -> Result<[Object; 2]> {
    let log = own_table(entry, "log");
    let create = format!(
        "CREATE TABLE {log} (\n  tag bigint,\n  at timestamptz DEFAULT statement_timestamp(),\n  \
             xid xid8 DEFAULT pg_current_xact_id(),\n  key text,\n  more text[]\n) WITH (autovacuum_vacuum_scale_factor = 0)"
    );
    let mut create_log = create_own(postgres, entry, "log", create);
    create_log.push(format!("ALTER TABLE {log} REPLICA IDENTITY FULL"));
    let create_tokens = [create_schema(postgres)?, create_own(postgres, entry, "token", tokens.create(""))].concat();
    let object =
        |name, create| Object { name: object_name(entry, name), tag: None, create, fingerprint: String::new() };
    Ok([object("token", create_tokens), object("log", create_log)])
}

/// It runs as us, so that any role may write. `settings` starts with the rest of its search path.
pub fn create_function(function: &str, settings: &str, body: &str) -> String {
    let quote =
        (0..).map(|length| format!("${}$", "x".repeat(length))).find(|quote| !body.contains(quote)).unwrap_or_default();
    format!(
        "CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql\n\
         SECURITY DEFINER SET search_path = pg_catalog, {settings} AS {quote}{body}{quote}"
    )
}

/// One function, with the triggers that call it. Dropping it drops them.
pub fn triggers(entry: &str, table: &Table, layout: &Layout) -> Object {
    let name = object_name(entry, &format!("{:012x}", table.tag()));
    let capture = Capture { log: own_table(entry, "log"), table, layout };
    let (function, body) = (format!("oncommit.{}()", ident(&name)), capture.body());
    let is_plain = |column: &Column| {
        let is_text = ["text", "character"].iter().any(|name| column.native.starts_with(name));
        is_text || column.natural.is_integer() || column.natural == ColumnType::Uuid
    };
    let settings = if table.key_columns().all(is_plain) { "" } else { SETTINGS };
    let mut create = vec![create_function(&function, &format!("pg_temp{settings}"), &body)];
    let mut fingerprint = body;
    for (letter, event, each) in capture.events() {
        let (trigger, on) = (ident(&format!("{name}{letter}")), &layout.name);
        create.push(format!("CREATE TRIGGER {trigger} AFTER {event} ON {on} {each} EXECUTE FUNCTION {function}"));
        create.push(format!("ALTER TABLE {} ENABLE ALWAYS TRIGGER {trigger}", table.from));
        fingerprint += &format!(" {letter}A{}", table.id.unwrap_or_default());
    }
    Object { name, tag: Some(table.tag()), create, fingerprint }
}

struct Capture<'a> {
    log: String,
    table: &'a Table,
    layout: &'a Layout,
}

impl Capture<'_> {
    /// In the order of their letters. Statement triggers cost less, where they see every write.
    fn events(&self) -> Vec<(char, &'static str, &'static str)> {
        let (by_row, deleted) = ("FOR EACH ROW", "REFERENCING OLD TABLE AS old_rows");
        match (self.layout.needs_row_triggers, self.table.key.is_empty()) {
            (true, _) => vec![('r', "INSERT OR UPDATE OR DELETE", by_row)],
            (false, true) => vec![('d', "DELETE", deleted), ('i', "INSERT", by_row), ('u', "UPDATE", deleted)],
            (false, false) => vec![
                ('d', "DELETE", deleted),
                ('i', "INSERT", "REFERENCING NEW TABLE AS new_rows"),
                ('u', "UPDATE", "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows"),
            ],
        }
    }

    fn body(&self) -> String {
        let (log, tag) = (&self.log, self.table.tag());
        let whole = format!("INSERT INTO {log} (tag) SELECT {tag}");
        let branches = match (self.layout.needs_row_triggers, self.table.key.is_empty()) {
            (by_row, true) => vec![
                ("TG_OP = 'INSERT'".into(), self.insert("NEW.tableoid::text, ARRAY[NEW.ctid::text]")),
                (String::new(), if by_row { whole } else { whole + " FROM old_rows LIMIT 1" }),
            ],
            (true, false) => {
                // Naming the table makes the server plan again when the key's type changes.
                let table = format!("{}::regclass IS NOT NULL", literal(&self.layout.name));
                let (old, new) = (self.key("OLD"), self.key("NEW"));
                let log = |key, and| self.insert(&format!("{key} WHERE {table}{and}"));
                let moved = log(&old, format!(" AND ({old}) <> ({new})"));
                vec![
                    (self.is_renamed("coalesce(pg_partition_root(TG_RELID), TG_RELID)"), whole),
                    ("TG_OP = 'INSERT'".into(), log(&new, String::new())),
                    ("TG_OP = 'DELETE'".into(), log(&old, String::new())),
                    (String::new(), format!("{};\n    {moved}", log(&new, String::new()))),
                ]
            }
            (false, false) => {
                let (old, new) =
                    (format!("{} FROM old_rows o", self.key("o")), format!("{} FROM new_rows n", self.key("n")));
                vec![
                    (self.is_renamed("TG_RELID"), whole),
                    ("TG_OP = 'INSERT'".into(), self.insert(&new)),
                    ("TG_OP = 'DELETE'".into(), self.insert(&old)),
                    (String::new(), self.insert(&format!("{new} UNION SELECT {tag}, {old}"))),
                ]
            }
        };
        let branches = join(branches, "", |(condition, action): (String, String)| match &*condition {
            "" => format!("  ELSE\n    {action};\n"),
            _ => format!("  ELSIF {condition} THEN\n    {action};\n"),
        });
        let is_gone = format!("to_regclass({}) IS NULL", literal(log));
        format!(
            "\n#variable_conflict use_column\nBEGIN\n  IF {is_gone} THEN\n    NULL;\n{branches}  END IF;\n  RETURN NULL;\nEND "
        )
    }

    fn insert(&self, select: &str) -> String {
        let more = if self.table.key.len() == 1 { "" } else { ", more" };
        format!("INSERT INTO {} (tag, key{more}) SELECT {}, {select}", self.log, self.table.tag())
    }

    fn key(&self, row: &str) -> String {
        let mut parts =
            self.table.key_columns().map(|column| format!("{row}.{}::text COLLATE \"C\"", ident(&column.name)));
        let (first, more) = (parts.next().unwrap_or_default(), list(parts, |part| part));
        if more.is_empty() { first } else { format!("{first}, ARRAY[{more}]") }
    }

    fn is_renamed(&self, relation: &str) -> String {
        join(self.table.key_columns(), "\n    OR ", |column| {
            let names = list([&self.table.schema, &self.table.name.name, &column.name], |name| literal(name));
            let number = column.id.unwrap_or_default();
            format!(
                "(pg_identify_object_as_address('pg_class'::regclass, {relation}, {number})).object_names\n      IS DISTINCT FROM ARRAY[{names}]"
            )
        })
    }
}
