//! MySQL's binary JSON, spelt as a SELECT spells it.

use std::io;

use mysql::binlog::jsonb::{ObjectKey, Value};
use mysql_common::io::ParseBuf;

/// The server's own limit.
const DEEPEST: usize = 100;

/// None where it holds a value of an SQL type, such as a decimal or a date.
pub fn text(binary: &[u8]) -> Option<String> {
    spell(ParseBuf(binary).parse(()).ok()?, 0)
}

fn spell(value: Value, depth: usize) -> Option<String> {
    let element = |value: io::Result<Value>| spell(value.ok().filter(|_| depth < DEEPEST)?, depth + 1);
    let member = |member: io::Result<(ObjectKey, Value)>| {
        let (key, value) = member.ok()?;
        Some(format!("{}: {}", serde_json::to_string(&key.value()).ok()?, element(Ok(value))?))
    };
    let within = |open, items: Option<Vec<String>>, close| Some(format!("{open}{}{close}", items?.join(", ")));
    match value {
        Value::SmallArray(array) => within('[', array.iter().map(element).collect(), ']'),
        Value::LargeArray(array) => within('[', array.iter().map(element).collect(), ']'),
        Value::SmallObject(object) => within('{', object.iter().map(member).collect(), '}'),
        Value::LargeObject(object) => within('{', object.iter().map(member).collect(), '}'),
        scalar => Some(serde_json::Value::try_from(scalar).ok()?.to_string()),
    }
}
