//! A message as Typst's values. A number with a fraction becomes an exact `decimal`.

use oncommit_core::{Nested, Record, Value};
use typst::foundations::{self, Decimal, Dict, IntoValue};

pub fn dict(record: &Record, depth: usize) -> Dict {
    record.iter().map(|(name, value)| (name.as_str().into(), convert(value, depth))).collect()
}

fn convert(value: &Value, depth: usize) -> foundations::Value {
    match (value, value.nested(depth)) {
        (_, Some(Nested::List(items))) => {
            foundations::Value::Array(items.iter().map(|item| convert(item, depth + 1)).collect())
        }
        (_, Some(Nested::Record(record))) => dict(&record, depth + 1).into_value(),
        (Value::Bool(flag), _) => flag.into_value(),
        (Value::Number(digits), _) => match (digits.parse::<i64>(), digits.parse::<Decimal>(), digits.parse::<f64>()) {
            (Ok(integer), ..) => integer.into_value(),
            (_, Ok(decimal), _) => decimal.into_value(),
            (.., Ok(float)) if digits.contains(['e', 'E']) => float.into_value(),
            _ => digits.as_str().into_value(),
        },
        _ => value.text().as_deref().into_value(),
    }
}
