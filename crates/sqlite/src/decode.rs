//! Puts SQLite's values into Arrow columns, and only where they fit exactly.

use std::borrow::Cow;

use oncommit_core::parse::{day, moment};
use oncommit_core::{BatchBuilder, Builder, Column, ColumnType, Error, Part, Result};
use rusqlite::types::{Value, ValueRef};

use crate::types::{is_typeless, wider_than};

pub struct Decoder<'a> {
    column: &'a Column,
    is_key: bool,
    is_typeless: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(column: &'a Column, is_key: bool) -> Self {
        Self { column, is_key, is_typeless: is_typeless(&column.native) }
    }

    pub fn push(&self, builder: &mut Builder, value: ValueRef) -> Result<()> {
        self.put(builder, &self.column.ty, value).ok_or_else(|| self.misfit(value))
    }

    #[cold]
    fn misfit(&self, value: ValueRef) -> Error {
        let holds = |ty: &&ColumnType| {
            let mut trial = BatchBuilder::new(&[Column::new("", (*ty).clone())]);
            self.put(&mut trial.columns[0], ty, value).is_some()
        };
        let wider = wider_than(&self.column.ty, self.is_key).iter().find(holds).unwrap_or(&ColumnType::Mixed);
        Error::misfit(&self.column.name, &self.column.ty, wider.clone())
    }

    fn put(&self, builder: &mut Builder, ty: &ColumnType, value: ValueRef) -> Option<()> {
        use ValueRef::{Blob, Integer, Null, Real, Text};
        match (builder, value) {
            (builder, Null) => builder.append_null(),
            (Builder::Int64(values), Integer(number)) => values.append_value(number),
            (Builder::Text(values), _) if *ty == ColumnType::Mixed => values.append_value(self.mixed(value)),
            (Builder::Text(values), Text(text)) => values.append_value(str::from_utf8(text).ok()?),
            (Builder::Text(values), Integer(_) | Real(_)) if !self.is_typeless => {
                values.append_value(self.mixed(value))
            }
            (Builder::Float64(values), Real(number)) => values.append_value(number),
            (Builder::Float64(values), Integer(number)) if number.unsigned_abs() <= 1 << 53 => {
                values.append_value(number as f64)
            }
            (Builder::Bool(values), Integer(number @ (0 | 1))) => values.append_value(number == 1),
            (Builder::Bytes(values), Blob(bytes)) => values.append_value(bytes),
            // A warehouse asks for this where its text cannot hold a NUL.
            (Builder::Bytes(values), Text(text)) if self.column.ty == *ty && self.column.natural.is_text() => {
                values.append_value(text)
            }
            (Builder::Decimal { values, scale, limit }, _) => {
                values.append_value(scaled(value, *scale).filter(|scaled| scaled.abs() < *limit)?);
            }
            (Builder::Date(values), Text(text)) => values.append_value(day(text)? as i32),
            (Builder::Timestamp(values), Text(text)) if *ty == ColumnType::Timestamp => {
                values.append_value(moment(text)?)
            }
            (Builder::Timestamp(values), Text(text)) => {
                values.append_value(moment(
                    [&b"Z"[..], b"+00:00", b"+00"].iter().find_map(|utc| text.strip_suffix(*utc))?,
                )?);
            }
            _ => return None,
        }
        Some(())
    }

    /// Text stands bare unless it could be taken for another kind of value.
    fn mixed<'v>(&self, value: ValueRef<'v>) -> Cow<'v, str> {
        match value {
            ValueRef::Null => "".into(),
            ValueRef::Integer(number) => number.to_string().into(),
            ValueRef::Real(number) if number.is_infinite() => if number > 0.0 { "9e999" } else { "-9e999" }.into(),
            ValueRef::Real(number) => format!("{number:?}").into(),
            ValueRef::Blob(bytes) => format!("x'{}'", hex::encode(bytes)).into(),
            ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) if self.unspell(text).is_none() => text.into(),
                Ok(text) => format!("'{text}'").into(),
                Err(_) => format!("text x'{}'", hex::encode(bytes)).into(),
            },
        }
    }

    /// The value that a mixed spelling stands for. None for bare text.
    fn unspell(&self, text: &str) -> Option<Value> {
        let between = |start: &str| text.strip_prefix(start)?.strip_suffix('\'');
        let bytes = || hex::decode(between("x'").or_else(|| between("text x'"))?).ok().map(Value::Blob);
        let number = || text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Real)).ok();
        let is_number = self.is_typeless && text.ends_with(|last: char| last.is_ascii_digit());
        between("'").map(|inner| Value::Text(inner.into())).or_else(bytes).or_else(|| is_number.then(number)?)
    }

    /// A logged value as part of a key, spelt as the column is delivered. None if it names no row.
    pub fn part(&self, value: ValueRef) -> Option<Part> {
        Some(match value {
            ValueRef::Null => return None,
            ValueRef::Integer(number) => Part::Int(number),
            ValueRef::Real(number) => Part::Real(number.to_bits()),
            ValueRef::Blob(bytes) => Part::Bytes(bytes.to_vec()),
            ValueRef::Text(text) if self.column.ty == ColumnType::Mixed => {
                str::from_utf8(text).ok().map(|_| Part::Text(self.mixed(value).into_owned()))?
            }
            ValueRef::Text(text) => Part::Text(str::from_utf8(text).ok()?.to_owned()),
        })
    }

    /// The value that part of a key stands for.
    pub fn value(&self, part: &Part) -> Value {
        match part {
            Part::Int(number) => Value::Integer(*number),
            Part::Real(bits) => Value::Real(f64::from_bits(*bits)),
            Part::Bytes(bytes) => Value::Blob(bytes.clone()),
            Part::Text(text) => {
                let spelt = (self.column.ty == ColumnType::Mixed).then(|| self.unspell(text)).flatten();
                spelt.unwrap_or_else(|| Value::Text(text.clone()))
            }
        }
    }
}

/// A double counts as a decimal only if it is the nearest one to that decimal.
fn scaled(value: ValueRef, scale: u8) -> Option<i128> {
    let unit = 10_i128.pow(scale.into());
    match value {
        ValueRef::Integer(number) => i128::from(number).checked_mul(unit),
        ValueRef::Real(number) => {
            let scaled = (number * unit as f64).round();
            (scaled.abs() < 1e15 && scale <= 22 && scaled / unit as f64 == number).then_some(scaled as i128)
        }
        _ => None,
    }
}
