//! An SQLite file as an [`Outbox`].
//!
//! A row is recorded as a list fit to follow SELECT, which `quote` writes without fail. A trigger
//! cannot catch an error here, so it queues every change and leaves the condition to the worker.

use oncommit_core::sql::{ident, join, list, literal};
use oncommit_core::*;
use rusqlite::types::ValueRef;

use crate::connection::translate;
use crate::source::Shared;

/// Triggers cannot see a connection's own state, so it is rows of this table, never committed.
pub const MUTE: &str = "_oncommit_mute";

impl Shared {
    pub fn can_mute(&self) -> Result<bool> {
        Ok(!self.sqlite.select(&format!("SELECT 1 FROM sqlite_master WHERE name = '{MUTE}'"))?.is_empty())
    }
}

impl Outbox for Shared {
    fn idiom(&self) -> &'static Idiom {
        &Idiom {
            // AUTOINCREMENT would leave a table behind that nobody can drop.
            serial: "INTEGER PRIMARY KEY",
            text: "text",
            now: "CAST(round((julianday('now') - 2440587.5) * 86400000) AS integer) * 1000",
            begin: "BEGIN IMMEDIATE",
            lock: "",
            try_lock: "",
            new_body: " ON CONFLICT (id) DO UPDATE SET body = excluded.body",
        }
    }

    fn create_queue(&self, entry: &str, definitions: &str) -> Result<Vec<String>> {
        let (queue, index) = (self.own_table(entry, "queue"), self.own_table(entry, "due"));
        let more = [
            format!("CREATE INDEX {index} ON {queue} (holder, due)"),
            format!("CREATE TABLE IF NOT EXISTS {MUTE} (mute DEFAULT 1, origin)"),
        ];
        Ok([self.create_own(entry, "queue", definitions)?, more.into()].concat())
    }

    /// The newest trigger fires first, so ours is made again whenever the application makes one.
    fn triggers(&self, hook: &Hook) -> Result<Vec<Object>> {
        let theirs = self.sqlite.select(&format!(
            "SELECT rowid, name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = {} COLLATE NOCASE
             AND name NOT GLOB '_oncommit_*'",
            literal(&hook.table.name.name)
        ))?;
        let theirs = stable_hash(&list(theirs, |row| [row.text(0), row.text(1)].concat()));
        let unmuted = format!(" WHEN NOT EXISTS (SELECT 1 FROM {MUTE} WHERE mute)");
        let object = |op: &Op| {
            let name = format!("_{}", object_name(hook.entry, op.name()));
            let image = |side: Side| if side.is_in(*op) { image(hook.table, side) } else { "NULL".into() };
            let create = format!(
                "CREATE TRIGGER {} AFTER {} ON {}{} BEGIN /* before {theirs:x} */\n  \
                 INSERT INTO {} (op, origin, holder, new_image, old_image)\n  \
                 VALUES ('{}', (SELECT max(origin) FROM {MUTE}), {},\n    {},\n    {});\nEND",
                ident(&name),
                op.name().to_uppercase(),
                hook.table.from,
                if hook.can_be_muted { &unmuted } else { "" },
                self.own_table(hook.entry, "queue"),
                op.name(),
                if hook.condition.is_some() { holder::UNTESTED } else { holder::NOBODY },
                image(Side::New),
                image(Side::Old),
            );
            Object { name, tag: Some(hook.table.tag()), fingerprint: create.clone(), create: vec![create] }
        };
        Ok(hook.ops.iter().map(object).collect())
    }

    /// A trigger cannot be switched off, and renaming a column respells it.
    fn seal<'a>(&self, _trigger: &'a Installed) -> &'a str {
        ""
    }

    fn remove(&self, queue: &str, condition: &str) -> Vec<String> {
        let (spent, last) = (holder::SPENT, format!("(SELECT max(seq) FROM {queue})"));
        let blank = "data = NULL, new_image = NULL, old_image = NULL, message = NULL, rendered = NULL, error = NULL";
        vec![
            format!("UPDATE {queue} SET holder = {spent}, {blank} WHERE seq = {last} AND {condition}"),
            format!("DELETE FROM {queue} WHERE {condition} AND seq < {last}"),
            format!("DELETE FROM {queue} WHERE holder = {spent} AND seq < {last}"),
        ]
    }

    fn birthmark(&self, _entry: &str) -> Result<String> {
        Ok(String::new())
    }

    fn decode(&self, image: &str) -> Result<Record> {
        let mut decoded = Record::default();
        self.records(&format!("SELECT {image}"), &mut |record| {
            decoded = record;
            Ok(())
        })?;
        Ok(decoded)
    }

    fn judge(&self, hook: &Hook, op: Op, images: [Option<&str>; 2]) -> Result<bool> {
        let Some(condition) = hook.condition else { return Ok(true) };
        // The empty first part lends each column its affinity and collation.
        let select = |side: Side, columns: &[&Column]| {
            let names = list(columns, |column| format!("r.{}", ident(&column.name)));
            let row = match images[side as usize] {
                Some(image) => format!("{names} FROM (SELECT {image}) r"),
                None => list(columns, |_| "NULL".into()),
            };
            format!("SELECT {names} FROM {} r WHERE 0 UNION ALL SELECT {row}", hook.table.from)
        };
        let query = format!("SELECT {}", condition.sql(hook.table, op, select));
        self.sqlite.handle.query_row(&query, [], |row| row.get(0)).map_err(translate)
    }

    fn unmute(&self) -> Result<bool> {
        let is_muted = !self.sqlite.select(&format!("SELECT 1 FROM {MUTE}"))?.is_empty();
        Ok(is_muted && self.sqlite.execute(&format!("DELETE FROM {MUTE}"))? > 0)
    }

    fn records(&self, query: &str, sink: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
        let mut statement = self.sqlite.handle.prepare(query).map_err(translate)?;
        if !statement.readonly() || statement.column_count() == 0 {
            return Err(Error::refused("it is not a query"));
        }
        let names: Vec<_> = statement.column_names().map(Str::from).collect();
        let mut rows = statement.query([]).map_err(translate)?;
        while let Some(row) = rows.next().map_err(translate)? {
            let values = (0..).map_while(|index| row.get_ref(index).ok()).map(value);
            sink(names.iter().cloned().zip(values).collect())?;
        }
        Ok(())
    }

    fn literal(&self, value: &Value) -> String {
        match value {
            Value::Bytes(bytes) => format!("x'{}'", hex::encode(bytes)),
            Value::Number(digits) => format!("({digits})"),
            Value::Bool(flag) => u8::from(*flag).to_string(),
            Value::Text(text) => format!("({})", join(text.split('\0'), " || char(0) || ", literal)),
            _ => sql::optional(value.text().as_deref()),
        }
    }
}

/// `quote` would cut text at a NUL, and in older versions spell infinity as a word.
fn image(table: &Table, side: Side) -> String {
    let column = |column: &Column| {
        let (name, value) = (ident(&column.name), format!("{}.{}", side.name(), ident(&column.name)));
        format!(
            "(CASE WHEN typeof({value}) = 'real' THEN replace(quote({value}), 'Inf', '9e999') \
             WHEN typeof({value}) = 'text' AND instr({value}, char(0)) \
             THEN 'CAST(' || quote(CAST({value} AS blob)) || ' AS text)' ELSE quote({value}) END || {})",
            literal(&format!(" AS {name}"))
        )
    };
    // In groups, to stay within the depth that an expression may have.
    let comma = " || ',' ||\n    ";
    join(table.columns.chunks(40), comma, |columns| format!("({})", join(columns, comma, column)))
}

fn value(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Number(number.to_string().into()),
        ValueRef::Real(number) => Value::number(format!("{number:?}").replace("inf", "Infinity")),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or(Value::Bytes(bytes.into()), |it| Value::Text(it.into())),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
    }
}
