//! A message as a template's variables.
//!
//! The engine can only compare and compute with floats. So a decimal goes in as one where that is
//! exact, and its own digits are kept aside to be printed: `12.50` stays `12.50`.

use std::cell::OnceCell;
use std::collections::HashMap;

use minijinja::value::{Object, ValueKind};
use minijinja::{State, Value};
use oncommit_core::{Nested, Record, Result};

const SPELLINGS: &str = "_spellings";

/// By a float's bits.
#[derive(Debug, Default)]
struct Spellings(HashMap<u64, String>);

impl Object for Spellings {}

pub struct Context<'a> {
    json: &'a str,
    pub id: &'a str,
    pub at: i64,
    value: OnceCell<Value>,
}

impl<'a> Context<'a> {
    pub fn new(json: &'a str, id: &'a str, at: i64) -> Self {
        Self { json, id, at, value: OnceCell::new() }
    }

    pub fn record(&self) -> Result<Record> {
        Ok(serde_json::from_str(self.json)?)
    }

    pub fn value(&self) -> Value {
        let make = || {
            let mut spellings = Spellings::default();
            let mut pairs = spellings.pairs(self.record().unwrap_or_default(), 0);
            pairs.push((SPELLINGS.into(), Value::from_object(spellings)));
            Value::from_pairs(pairs)
        };
        self.value.get_or_init(make).clone()
    }
}

impl Spellings {
    fn pairs(&mut self, record: Record, depth: usize) -> Vec<(String, Value)> {
        record.into_iter().map(|(name, value)| (name.into(), self.convert(value, depth))).collect()
    }

    fn convert(&mut self, value: oncommit_core::Value, depth: usize) -> Value {
        match (value.nested(depth), value) {
            (Some(Nested::List(items)), _) => items.into_iter().map(|item| self.convert(item, depth + 1)).collect(),
            (Some(Nested::Record(record)), _) => Value::from_pairs(self.pairs(record, depth + 1)),
            (_, oncommit_core::Value::Bool(flag)) => flag.into(),
            (_, oncommit_core::Value::Number(digits)) => self.number(digits.into()),
            (_, other) => other.text().as_deref().into(),
        }
    }

    fn number(&mut self, digits: String) -> Value {
        match (digits.parse::<i64>(), digits.parse::<f64>()) {
            (Ok(integer), _) => integer.into(),
            (_, Ok(float)) if digits.contains(['e', 'E']) || float.to_string() == without_zeros(&digits) => {
                self.0.entry(float.to_bits()).or_insert(digits);
                float.into()
            }
            _ => digits.into(),
        }
    }
}

fn without_zeros(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}

/// NULL is nothing. A computed number loses the digits that only a float's rounding put there.
pub fn spell(state: &State, value: &Value) -> String {
    let float = (value.kind() == ValueKind::Number && !value.is_integer()).then(|| f64::try_from(value.clone()).ok());
    let Some(float) = float.flatten() else {
        return match value.kind() {
            ValueKind::None | ValueKind::Undefined => String::new(),
            ValueKind::Bool => value.is_true().to_string(),
            _ => value.to_string(),
        };
    };
    let spellings = state.lookup(SPELLINGS).and_then(|it| it.downcast_object::<Spellings>());
    spellings.and_then(|it| it.0.get(&float.to_bits()).cloned()).unwrap_or_else(|| {
        let places = (14.0 - float.abs().log10().floor()).clamp(0.0, 6.0) as usize;
        without_zeros(&format!("{float:.places$}")).into()
    })
}
