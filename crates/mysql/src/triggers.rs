//! The log, and the triggers that write changed keys to it.
//!
//! A trigger must never fail the application's write. So where a migration has taken a column of
//! the key it logs no key, which asks for a recopy, and where the log is gone it does nothing.

use oncommit_core::sql::{ident, join, list};
use oncommit_core::token::Tokens;
use oncommit_core::*;

use crate::connection::MySql;
use crate::source::Shared;
use crate::types::{Native, exact};

/// What the log's `removal` stands for.
pub const REMOVALS: [Option<Removal>; 3] = [None, Some(Removal::Deleted), Some(Removal::Moved)];

/// The comment tells a table from one that was made again in its place.
fn options() -> String {
    format!(" ENGINE = InnoDB COMMENT = '{:016x}'", fastrand::u64(..))
}

pub fn token_table(name: &str, tokens: &Tokens) -> Object {
    Object { name: name.into(), tag: None, create: vec![tokens.create(&options())], fingerprint: String::new() }
}

pub fn log(name: &str) -> Object {
    let columns = "id bigint PRIMARY KEY AUTO_INCREMENT, tag bigint, at datetime(6), removal tinyint, parts blob";
    let create = vec![format!("CREATE TABLE {} ({columns}){}", ident(name), options())];
    Object { name: name.into(), tag: None, create, fingerprint: String::new() }
}

/// A trigger fails once its definer is gone, so it must be the account that is in use. The catalog
/// can show only some characters of a body, so the body's last word stands for it.
pub fn fingerprint(table: &str, body: &str, definer: &str) -> String {
    format!("{table} {} {definer}", body.rsplit(' ').next().unwrap_or_default())
}

pub fn triggers(shared: &Shared, entry: &str, table: &Table) -> Vec<Object> {
    let (log, tag) = (ident(&shared.own_name(entry, "log")), table.tag());
    let insert = |removal: Option<Removal>, key: &str| {
        let removal = REMOVALS.iter().position(|it| *it == removal).unwrap_or_default();
        format!("INSERT INTO {log} (tag, at, removal, parts) VALUES ({tag}, utc_timestamp(6), {removal}, {key});")
    };
    let (old, new, whole) = (key(table, "OLD"), key(table, "NEW"), insert(None, "NULL"));
    let updated = match table.key.is_empty() {
        true => whole.clone(),
        false => {
            format!(
                "{}\n    IF NOT ({old} <=> {new}) THEN {} END IF;",
                insert(None, &new),
                insert(Some(Removal::Moved), &old)
            )
        }
    };
    let object = |(letter, event, action)| {
        let steps = format!(
            "BEGIN\n  DECLARE EXIT HANDLER FOR 1146 BEGIN END;\n  BEGIN\n    DECLARE EXIT HANDLER FOR 1054 {whole}\n    {action}\n  END;\nEND"
        );
        trigger(&shared.mysql, shared.own_name(entry, &format!("{tag:012x}{letter}")), event, table, &steps)
    };
    [
        ('i', "INSERT", insert(None, &new)),
        ('u', "UPDATE", updated),
        ('d', "DELETE", insert(Some(Removal::Deleted), &old)),
    ]
    .map(object)
    .into()
}

pub fn trigger(mysql: &MySql, name: String, event: &str, table: &Table, steps: &str) -> Object {
    let label = format!("v{:x}", stable_hash(steps) >> 32);
    let (body, definer, on) = (format!("{label}: {steps} {label}"), mysql.grantee(), &table.from);
    let create =
        vec![format!("CREATE DEFINER = {definer} TRIGGER {} AFTER {event} ON {on} FOR EACH ROW {body}", ident(&name))];
    Object { name, tag: Some(table.tag()), create, fingerprint: fingerprint(&table.name.name, &body, &mysql.account) }
}

/// A TIMESTAMP as text, whatever the writer's time zone.
pub fn in_utc(value: &str) -> String {
    format!(
        "IF(unix_timestamp({value}) = 0, concat({value}), concat(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL unix_timestamp({value}) SECOND))"
    )
}

/// The key's parts in hex, with commas between. Text keeps its own character set.
fn key(table: &Table, row: &str) -> String {
    let part = |column: &Column| {
        let (native, value) = (Native::of(column), format!("{row}.{}", ident(&column.name)));
        let value = match native.name() {
            "timestamp" => in_utc(&value),
            // MySQL can drop a digit when it spells a double here.
            "float" | "double" => format!("IF(concat({0}) = {0}, concat({0}), NULL)", exact(native, &value)),
            _ => exact(native, &value),
        };
        match native.charset().is_some() || column.natural == ColumnType::Bytes {
            true => format!("hex(CAST({value} AS binary))"),
            false => format!("hex(CAST({value} AS char CHARACTER SET ascii))"),
        }
    };
    match table.key.len() {
        0 => "NULL".into(),
        1 => list(table.key_columns(), part),
        _ => format!("concat({})", join(table.key_columns(), ", ',', ", part)),
    }
}

/// Reads back what `key` logged.
pub fn parse_key(table: &Table, parts: &[u8]) -> Option<Key> {
    let part = |(digits, column): (&[u8], &Column)| {
        let bytes = hex::decode(digits).ok()?;
        Some(if column.natural.is_integer() {
            Part::Int(str::from_utf8(&bytes).ok()?.parse().ok()?)
        } else {
            Part::Bytes(bytes)
        })
    };
    let key: Key = parts.split(|byte| *byte == b',').zip(table.key_columns()).map(part).collect::<Option<_>>()?;
    (!key.is_empty() && key.len() == table.key.len()).then_some(key)
}
