//! A MySQL database as an [`Outbox`].
//!
//! A row is recorded as a JSON object whose values are a letter for their kind and their text in
//! hex, which cannot fail. Each column is a statement of its own, so a dropped one is just left out.

use indexmap::IndexMap;
use mysql::consts::ColumnType as Wire;
use oncommit_core::sql::{ident, join, list, literal};
use oncommit_core::*;

use crate::connection::bytes;
use crate::dialect::CLOCK;
use crate::source::Shared;
use crate::triggers::{in_utc, trigger};
use crate::types::{Native, exact};

const BINARY_CHARSET: u16 = 63;
/// The variable that marks the entry whose own writes these are.
const OVERLOOK: &str = "@oncommit_overlook";

impl Outbox for Shared {
    fn idiom(&self) -> &'static Idiom {
        &Idiom {
            serial: "bigint PRIMARY KEY AUTO_INCREMENT",
            text: "longtext",
            now: CLOCK,
            begin: "SET max_seeks_for_key = 1; BEGIN",
            lock: " FOR UPDATE",
            try_lock: " FOR UPDATE SKIP LOCKED",
            new_body: " ON DUPLICATE KEY UPDATE body = VALUES(body)",
        }
    }

    fn create_queue(&self, entry: &str, definitions: &str) -> Result<Vec<String>> {
        self.create_own(entry, "queue", &format!("{definitions}, KEY due (holder, due, seq)"))
    }

    /// No trigger may write its own table here, so their order does not matter.
    fn triggers(&self, hook: &Hook) -> Result<Vec<Object>> {
        let object = |op: &Op| {
            let name = self.own_name(hook.entry, op.name());
            trigger(&self.mysql, name, &op.name().to_uppercase(), hook.table, &self.steps(hook, *op))
        };
        Ok(hook.ops.iter().map(object).collect())
    }

    /// Neither a trigger nor a function may write its statement's table, so every write to it is our own.
    fn overlook(&self, hook: &Hook) -> Option<String> {
        hook.can_overlook.then(|| format!("SET {OVERLOOK} = {}", mark(hook)))
    }

    fn seamless(&self, table: &Table, statements: Vec<String>) -> Vec<String> {
        [vec![format!("LOCK TABLES {} WRITE", table.from)], statements, vec!["UNLOCK TABLES".into()]].concat()
    }

    fn remove(&self, queue: &str, condition: &str) -> Vec<String> {
        vec![format!("DELETE q FROM {queue} q FORCE INDEX (PRIMARY) WHERE {condition}")]
    }

    fn birthmark(&self, entry: &str) -> Result<String> {
        let created = self.mysql.select_one(&format!(
            "SELECT max(create_time) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = {}",
            literal(&self.own_name(entry, "head"))
        ))?;
        Ok(created.text(0).into())
    }

    fn decode(&self, image: &str) -> Result<Record> {
        let column = |(name, recorded): (Str, Option<&str>)| {
            let Some((kind, digits)) = recorded.and_then(|it| it.split_at_checked(1)) else {
                return Ok((name, Value::Null));
            };
            let bytes = hex::decode(digits).map_err(|_| Error::refused(format!("its column {name} is damaged")))?;
            Ok((name, value(kind, bytes)))
        };
        serde_json::from_str::<IndexMap<_, _>>(image)?.into_iter().map(column).collect()
    }

    fn records(&self, query: &str, sink: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
        // The server prepares one statement and no more.
        if self.mysql.describe(query)?.is_empty() {
            return Err(Error::refused("it is not a query"));
        }
        let streamed = self.mysql.stream(query, |row| {
            let column = |(index, column): (usize, &mysql::Column)| {
                let found = bytes(row, index).map(|bytes| selected(column, bytes));
                (column.name_str().into(), found.unwrap_or_default())
            };
            sink(row.columns_ref().iter().enumerate().map(column).collect())
        });
        streamed.map(drop)
    }

    fn literal(&self, value: &Value) -> String {
        match value {
            Value::Bytes(bytes) => format!("x'{}'", hex::encode(bytes)),
            Value::Number(digits) => format!("({digits})"),
            Value::Bool(flag) => flag.to_string(),
            _ => sql::optional(value.text().as_deref()),
        }
    }
}

impl Shared {
    fn steps(&self, hook: &Hook, op: Op) -> String {
        let test = hook.condition.map_or(String::new(), |condition| {
            let select = |side: Side, columns: &[&Column]| {
                let value = |name: &str| if side.is_in(op) { format!("{}.{name}", side.name()) } else { "NULL".into() };
                format!("SELECT {}", list(columns, |it| format!("{} AS {}", value(&ident(&it.name)), ident(&it.name))))
            };
            // A deadlock has already rolled the application back, and it must hear of that.
            format!(
                "  BEGIN\n    DECLARE EXIT HANDLER FOR 1213 RESIGNAL;\n    \
                 DECLARE EXIT HANDLER FOR SQLEXCEPTION GET DIAGNOSTICS CONDITION 1 _oncommit_error = MESSAGE_TEXT;\n    \
                 IF _oncommit_due AND NOT ({}) THEN SET _oncommit_due = false; END IF;\n  END;\n",
                condition.sql(hook.table, op, select)
            )
        });
        let [new, old] = [Side::New, Side::Old].map(|side| format!("_oncommit_{}", side.name()));
        // A SET that fails leaves its variable NULL.
        let record = |side: Side| {
            join(hook.table.columns.iter().filter(|_| side.is_in(op)), "", |column| {
                let (image, name) = ([&new, &old][side as usize], serde_json::Value::from(column.name.as_str()));
                let value = recorded(column, &format!("{}.{}", side.name(), ident(&column.name)));
                format!(
                    "    SET _oncommit_pair = concat({}, {value});\n    SET {image} = concat_ws(',', {image}, _oncommit_pair);\n",
                    literal(&format!("{name}:"))
                )
            })
        };
        let unmuted = if hook.can_be_muted { "coalesce(hex(concat(@oncommit_mute)), '30') = '30'" } else { "true" };
        let heeded =
            if hook.can_overlook { format!(" AND NOT ({OVERLOOK} <=> {})", mark(hook)) } else { String::new() };
        format!(
            "BEGIN\n  DECLARE {new}, {old}, _oncommit_pair, _oncommit_error longtext CHARACTER SET utf8mb4;\n  \
             DECLARE _oncommit_due boolean DEFAULT {unmuted}{heeded};\n  DECLARE CONTINUE HANDLER FOR 1054, 1146 BEGIN END;\n{test}  \
             IF _oncommit_due THEN\n{}{}    INSERT INTO {queue} (op, origin, new_image, old_image, holder, error)\n    \
             VALUES ('{op}', @oncommit_origin, concat('{{', {new}, '}}'), concat('{{', {old}, '}}'),\n      \
             IF(_oncommit_error IS NULL, {nobody}, {dead}), concat('its condition failed: ', _oncommit_error));\n  END IF;\nEND",
            record(Side::New),
            record(Side::Old),
            queue = self.own_table(hook.entry, "queue"),
            op = op.name(),
            nobody = holder::NOBODY,
            dead = holder::DEAD,
        )
    }
}

/// A number, since text could clash with the application's collation.
fn mark(hook: &Hook) -> u64 {
    stable_hash(hook.entry) >> 12
}

/// SQL for what stands for a value in an image.
fn recorded(column: &Column, value: &str) -> String {
    let native = Native::of(column);
    let (kind, value) = match column.natural {
        ColumnType::Bytes => ('b', format!("CAST({value} AS binary)")),
        ColumnType::Json => ('j', value.into()),
        ColumnType::Timestamp | ColumnType::Date => ('d', value.into()),
        ColumnType::TimestampTz => ('z', in_utc(value)),
        _ if native.is_number() => ('n', exact(native, value)),
        _ => ('t', value.into()),
    };
    let value = if kind == 'b' { value } else { format!("CONVERT({value} USING utf8mb4)") };
    format!("coalesce(concat('\"{kind}', hex({value}), '\"'), 'null')")
}

fn selected(column: &mysql::Column, bytes: &[u8]) -> Value {
    let kind = match column.column_type() {
        Wire::MYSQL_TYPE_BIT => {
            return Value::number(bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)).to_string());
        }
        Wire::MYSQL_TYPE_JSON => "j",
        Wire::MYSQL_TYPE_DATE | Wire::MYSQL_TYPE_DATETIME => "d",
        Wire::MYSQL_TYPE_TIMESTAMP => "z",
        Wire::MYSQL_TYPE_TIME => "t",
        wire if wire.is_numeric_type() => "n",
        _ if column.character_set() == BINARY_CHARSET => "b",
        _ => "t",
    };
    value(kind, bytes.into())
}

fn value(kind: &str, bytes: Vec<u8>) -> Value {
    if kind == "b" {
        return Value::Bytes(bytes);
    }
    match (kind, String::from_utf8(bytes)) {
        (_, Err(error)) => Value::Bytes(error.into_bytes()),
        ("n", Ok(digits)) => Value::number(digits),
        ("j", Ok(json)) => Value::from_json(&json).unwrap_or(Value::Text(json.into())),
        ("d" | "z", Ok(date)) if date.starts_with("0000-00-00") => Value::Null,
        ("d" | "z", Ok(date)) => {
            let date = if date.contains('.') { date.trim_end_matches('0').trim_end_matches('.') } else { &date };
            Value::Text(Str::from(date.replace(' ', "T")) + if kind == "z" { "+00:00" } else { "" })
        }
        (_, Ok(text)) => Value::Text(text.into()),
    }
}
