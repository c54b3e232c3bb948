//! Decodes the server's text into Arrow, for rows and for logged keys alike.

use oncommit_core::parse::{clock, day, decimal, moment};
use oncommit_core::{Builder, Column, ColumnType, Error, Result};

use crate::types::Native;

pub struct Decoder<'a> {
    column: &'a Column,
    /// The zero date means "no date", but a key must stay what it is.
    zero_is_null: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(column: &'a Column, is_key: bool) -> Self {
        Self { column, zero_is_null: !is_key && Native::of(column).is_date() }
    }

    #[inline]
    pub fn push(&self, builder: &mut Builder, value: Option<&[u8]>) -> Result<()> {
        let is_zero = |text: &[u8]| self.zero_is_null && !text.iter().any(|byte| matches!(byte, b'1'..=b'9'));
        match value.filter(|text| !is_zero(text)) {
            Some(text) => put(builder, text).ok_or_else(|| self.misfit()),
            None => {
                builder.append_null();
                Ok(())
            }
        }
    }

    #[cold]
    fn misfit(&self) -> Error {
        let wider = if self.column.ty == ColumnType::Text { ColumnType::Bytes } else { ColumnType::Text };
        Error::misfit(&self.column.name, &self.column.ty, wider)
    }
}

fn number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// None if the value does not fit.
fn put(builder: &mut Builder, text: &[u8]) -> Option<()> {
    // MySQL's year 0 is not the calendar's 1 BC.
    let dated = || Some(text.strip_suffix(b"+00").unwrap_or(text)).filter(|text| !text.starts_with(b"0000"));
    match builder {
        Builder::Bool(values) => values.append_value(text != b"0"),
        Builder::Int16(values) => values.append_value(number(text)?),
        Builder::Int32(values) => values.append_value(number(text)?),
        Builder::Int64(values) => values.append_value(number(text)?),
        Builder::Float32(values) => values.append_value(number::<f64>(text)? as f32),
        Builder::Float64(values) => values.append_value(number(text)?),
        Builder::Decimal { values, scale, limit } => {
            values.append_value(decimal(text, *scale).filter(|value| value.abs() < *limit)?)
        }
        Builder::Text(values) => values.append_value(str::from_utf8(text).ok()?),
        Builder::Bytes(values) => values.append_value(text),
        Builder::Uuid(values) => {
            let digits: Vec<_> = text.iter().copied().filter(|byte| *byte != b'-').collect();
            values.append_value(hex::decode(digits).ok()?).ok()?
        }
        Builder::Date(values) => values.append_value(day(dated()?)? as i32),
        Builder::Time(values) => values.append_value(clock(text)?),
        Builder::Timestamp(values) => values.append_value(moment(dated()?)?),
        Builder::Interval(_) | Builder::List { .. } => return None,
    }
    Some(())
}
