//! Decodes PostgreSQL's binary values into Arrow, for COPY and for pgoutput alike.

use arrow::datatypes::IntervalMonthDayNano;
use oncommit_core::render::MICROS_PER_DAY;
use oncommit_core::{Builder, Column, ColumnType, DATE_INFINITY, Error, TIMESTAMP_INFINITY};

use crate::numeric::Numeric;
use crate::types::Wire;

/// PostgreSQL counts from the year 2000.
const EPOCH_DAY: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAY as i64 * MICROS_PER_DAY;

/// Reads big-endian fields off the front of a message. None means that it ended too soon.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.fixed().map(u8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Option<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    /// A value after its length. The inner None is NULL.
    pub fn value(&mut self) -> Option<Option<&'a [u8]>> {
        let Ok(length) = usize::try_from(self.i32()?) else { return Some(None) };
        self.0.split_off(..length).map(Some)
    }

    /// Text that ends with a zero.
    pub fn name(&mut self) -> Option<&'a str> {
        let name = std::ffi::CStr::from_bytes_until_nul(self.0).ok()?;
        self.0 = &self.0[name.count_bytes() + 1..];
        name.to_str().ok()
    }
}

#[derive(Clone)]
pub struct Decoder {
    pub column: Column,
    wire: Wire,
    /// Whether it is JSON that PostgreSQL has checked only loosely.
    is_loose_json: bool,
}

impl Decoder {
    pub fn new(column: &Column, wire: Wire) -> Self {
        let item = if let ColumnType::List(item) = &column.ty { item } else { &column.ty };
        Self { column: column.clone(), wire, is_loose_json: *item == ColumnType::Json && wire == Wire::Plain }
    }

    #[cold]
    pub fn misfit(&self) -> Error {
        Error::misfit(&self.column.name, &self.column.ty, ColumnType::Text)
    }

    /// None if the value does not fit.
    #[inline]
    pub fn push(&self, builder: &mut Builder, value: Option<&[u8]>) -> Option<()> {
        let Some(bytes) = value else {
            builder.append_null();
            return Some(());
        };
        let mut cursor = Cursor(bytes);
        match builder {
            Builder::Bool(values) => values.append_value(cursor.byte()? != 0),
            Builder::Int16(values) => values.append_value(cursor.i16()?),
            Builder::Int32(values) => values.append_value(cursor.i32()?),
            Builder::Int64(values) => {
                values.append_value(cursor.i64().or_else(|| Some(u32::from_be_bytes(cursor.fixed()?).into()))?)
            }
            Builder::Float32(values) => values.append_value(f32::from_be_bytes(cursor.fixed()?)),
            Builder::Float64(values) => values.append_value(f64::from_be_bytes(cursor.fixed()?)),
            Builder::Decimal { values, scale, limit } => {
                values.append_value(Numeric::read(bytes)?.scaled(*scale).filter(|value| value.abs() < *limit)?);
            }
            Builder::Text(values) if self.wire == Wire::Numeric => values.append_value(Numeric::read(bytes)?.text()?),
            Builder::Text(values) => {
                let text = str::from_utf8(bytes.get(usize::from(self.wire == Wire::Jsonb)..)?).ok()?;
                // Half of a surrogate pair passes as `json`, and nowhere else.
                if self.is_loose_json && (text.contains("\\ud") || text.contains("\\uD")) {
                    serde_json::from_str::<serde_json::Value>(text).ok()?;
                }
                values.append_value(text);
            }
            Builder::Bytes(values) => values.append_value(bytes),
            Builder::Uuid(values) => values.append_value(bytes).ok()?,
            Builder::Date(values) => values.append_value(match cursor.i32()? {
                i32::MAX => DATE_INFINITY,
                i32::MIN => -DATE_INFINITY,
                day => day.checked_add(EPOCH_DAY).filter(|day| *day < DATE_INFINITY)?,
            }),
            Builder::Time(values) => values.append_value(cursor.i64()?),
            Builder::Timestamp(values) => values.append_value(match cursor.i64()? {
                i64::MAX => TIMESTAMP_INFINITY,
                i64::MIN => -TIMESTAMP_INFINITY,
                micros => micros.checked_add(EPOCH_MICROS).filter(|micros| *micros < TIMESTAMP_INFINITY)?,
            }),
            Builder::Interval(values) => {
                let (nanos, days, months) = (cursor.i64()?.checked_mul(1000)?, cursor.i32()?, cursor.i32()?);
                values.append_value(IntervalMonthDayNano::new(months, days, nanos));
            }
            Builder::List { items, lengths, nulls, .. } => {
                lengths.push(self.push_items(items, cursor)?);
                nulls.append_non_null();
            }
        }
        Some(())
    }

    /// A list has one dimension and starts at 1.
    fn push_items(&self, items: &mut Builder, mut array: Cursor) -> Option<usize> {
        let (dimensions, _has_nulls, _type) = (array.i32()?, array.i32()?, array.i32()?);
        let length = match (dimensions, array.i32(), array.i32()) {
            (0, ..) => 0,
            (1, Some(length), Some(1)) => usize::try_from(length).ok()?,
            _ => return None,
        };
        (0..length).try_for_each(|_| self.push(items, array.value()?)).map(|()| length)
    }
}

#[test]
fn fuzz_copied_values() {
    let (types, list) = (crate::types::Types::default(), |item: &str| [item.into(), format!("{item}[]")]);
    let natives = [
        "boolean",
        "smallint",
        "bigint",
        "real",
        "numeric(38,9)",
        "numeric",
        "text",
        "json",
        "jsonb",
        "uuid",
        "date",
        "time without time zone",
        "timestamp with time zone",
        "interval",
    ];
    let column = |native: String| Column { native: native.clone(), ..Column::new("c", types.natural(&native)) };
    let columns = Vec::from_iter(natives.into_iter().flat_map(list).map(column).filter(|it| types.wire(it).is_some()));
    assert!(columns.len() > natives.len());
    let array = b"\0\0\0\x01\0\0\0\0\0\0\0\x14\0\0\0\x02\0\0\0\x01\0\0\0\x08\0\0\0\0\0\0\0\x07\xff\xff\xff\xff";
    oncommit_fuzz::bytes(&[&b"\0\x02\0\0\x40\0\0\x02\0\x0c\x13\x88"[..], &[1; 16], br#"["\ud83d"]"#, array], |value| {
        for column in &columns {
            let mut batch = oncommit_core::BatchBuilder::new(std::slice::from_ref(column));
            if Decoder::new(column, types.wire(column).unwrap()).push(&mut batch.columns[0], Some(value)).is_some() {
                batch.end_row(0);
                oncommit_core::render::text(batch.take().unwrap().unwrap().column(0), 0);
            }
        }
    });
}
