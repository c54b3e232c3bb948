//! Values as they cross engines: one spelling on the bus, and the one that a column takes.

use oncommit_core::render::{self, MICROS_PER_DAY};
use oncommit_core::{Column, ColumnType, Nested, Str, Value, parse};

const UTC: &str = "+00:00";

fn is_number(column: &Column) -> bool {
    use ColumnType::*;
    matches!(column.natural, Int16 | Int32 | Int64 | Float32 | Float64 | Decimal { .. })
        || ["numeric", "decimal"].iter().any(|name| column.native.starts_with(name))
}

/// Microseconds since 1970, and whether the text had an offset.
fn moment(text: &str) -> Option<(i64, bool)> {
    let zoned = || text.parse::<jiff::Timestamp>().ok().filter(|it| it.subsec_nanosecond() % 1000 == 0);
    parse::moment(text.as_bytes()).map(|micros| (micros, false)).or_else(|| Some((zoned()?.as_microsecond(), true)))
}

fn plain(digits: &str) -> Str {
    if digits.contains(['e', 'E']) {
        let float = digits.parse::<f64>().ok().filter(|float| float.is_finite());
        return float.map_or(digits.into(), |float| float.to_string().into());
    }
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.').into() } else { digits.into() }
}

/// As it goes on the bus. `column` is None for an expression.
pub fn shared(value: Value, column: Option<&Column>) -> Value {
    match (value, column.map(|column| &column.natural)) {
        (Value::Number(digits), Some(ColumnType::Bool)) if digits == "0" || digits == "1" => Value::Bool(digits == "1"),
        (Value::Number(digits), _) => Value::Number(plain(&digits)),
        (Value::Text(text), Some(ColumnType::Timestamp | ColumnType::TimestampTz)) => {
            let respelt = moment(&text).and_then(|(micros, is_zoned)| {
                let moment = jiff::Timestamp::from_microsecond(micros).ok()?;
                Some(moment.to_string().replace('Z', if is_zoned { UTC } else { "" }).into())
            });
            Value::Text(respelt.unwrap_or(text))
        }
        (Value::Text(text), _) if column.is_some_and(|it| it.native.starts_with("character(")) => {
            Value::Text(text.trim_end_matches(' ').into())
        }
        (bytes @ Value::Bytes(_), _) => Value::Text(bytes.text().unwrap_or_default()),
        (value, _) => value,
    }
}

/// As the column should be given it. Where that would change it, it is left for the column to refuse.
pub fn fit(value: &Value, column: &Column) -> Value {
    let Some(text) = value.text() else { return Value::Null };
    let fitted = match (&column.natural, value) {
        (ColumnType::Bool, _) => {
            ["0", "false", "1", "true"].iter().position(|it| *it == plain(&text)).map(|it| Value::Bool(it > 1))
        }
        (_, Value::Bool(flag)) if is_number(column) => Some(Value::number(u8::from(*flag).to_string())),
        _ if is_number(column) => match Value::number(text.clone()) {
            Value::Number(digits) => Some(Value::Number(plain(&digits))),
            _ => None,
        },
        (ColumnType::Bytes, _) => {
            text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok()).map(Value::Bytes)
        }
        (ColumnType::Timestamp | ColumnType::TimestampTz, _) => {
            moment(&text).map(|(at, _)| Value::Text(render::moment(at, "").into()))
        }
        (ColumnType::Date, _) => moment(&text)
            .filter(|(at, _)| at % MICROS_PER_DAY == 0)
            .map(|(at, _)| Value::Text(render::moment(at, "").replace(" 00:00:00", "").into())),
        (ColumnType::Uuid, _) => Some(Value::Text(text.to_lowercase())),
        (ColumnType::Json, _) if matches!(Value::from_json(&text), Ok(Value::Json(_))) => None,
        (ColumnType::Json, _) => serde_json::to_string(value).ok().map(|json| Value::Text(json.into())),
        (ColumnType::List(_), _) => match Value::from_json(&text).ok().and_then(|it| it.nested(0)) {
            Some(Nested::List(items)) => {
                Some(Value::Text(render::array_literal(items.iter().map(|it| it.text().map(String::from))).into()))
            }
            _ => None,
        },
        _ if column.native.starts_with("character(") => Some(Value::Text(text.trim_end_matches(' ').into())),
        _ => None,
    };
    fitted.unwrap_or(Value::Text(text))
}

/// Whether a column that has the one has the other.
pub fn same(column: &Column, ours: &Value, theirs: &Value) -> bool {
    let json = |value: &Value| serde_json::from_str::<serde_json::Value>(&value.text()?).ok();
    ours == theirs
        || fit(ours, column) == fit(theirs, column)
        || column.natural == ColumnType::Json && json(ours).is_some_and(|ours| Some(ours) == json(theirs))
}

/// Whether two services mean one value, though an engine may have no booleans or no offsets.
pub fn alike(one: &Value, other: &Value) -> bool {
    let spell = |value: &Value| match value {
        Value::Bool(flag) => Some(u8::from(*flag).to_string().into()),
        Value::Text(text) => Some(text.strip_suffix(UTC).filter(|it| moment(it).is_some()).unwrap_or(text).into()),
        _ => value.text(),
    };
    one == other || spell(one) == spell(other)
}
