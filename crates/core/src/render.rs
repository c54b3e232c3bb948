//! Arrow values as text, in spellings that SQL engines read back exactly.

use std::fmt::{self, Write};

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::*;

use crate::{DATE_INFINITY, Error, Result, TIMESTAMP_INFINITY};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// None for NULL.
pub fn text(array: &dyn Array, row: usize) -> Option<String> {
    let mut out = String::new();
    (array.is_valid(row) && write(&mut out, array, row).is_ok()).then_some(out)
}

/// Appends a value that is not NULL. Fails on an Arrow type that no `ColumnType` has.
pub fn write(out: &mut String, array: &dyn Array, row: usize) -> fmt::Result {
    match array.data_type() {
        DataType::Boolean => write!(out, "{}", array.as_boolean().value(row)),
        DataType::Int16 => write!(out, "{}", array.as_primitive::<Int16Type>().value(row)),
        DataType::Int32 => write!(out, "{}", array.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => write!(out, "{}", array.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => write!(out, "{:?}", array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => write!(out, "{:?}", array.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => out.write_str(&array.as_primitive::<Decimal128Type>().value_as_string(row)),
        DataType::Utf8 => out.write_str(array.as_string::<i32>().value(row)),
        DataType::Binary => write!(out, "\\x{}", hex::encode(array.as_binary::<i32>().value(row))),
        DataType::FixedSizeBinary(16) => {
            let hex = hex::encode(array.as_fixed_size_binary().value(row));
            write!(out, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
        }
        DataType::Date32 => match array.as_primitive::<Date32Type>().value(row) {
            DATE_INFINITY => out.write_str("infinity"),
            day if day == -DATE_INFINITY => out.write_str("-infinity"),
            day => dated(out, day.into(), |_| Ok(())),
        },
        DataType::Time64(_) => clock(out, array.as_primitive::<Time64MicrosecondType>().value(row)),
        DataType::Timestamp(_, zone) => match array.as_primitive::<TimestampMicrosecondType>().value(row) {
            TIMESTAMP_INFINITY => out.write_str("infinity"),
            micros if micros == -TIMESTAMP_INFINITY => out.write_str("-infinity"),
            micros => timestamp(out, micros, if zone.is_some() { "+00" } else { "" }),
        },
        DataType::Interval(_) => {
            let span = array.as_primitive::<IntervalMonthDayNanoType>().value(row);
            write!(out, "{} months {} days {} microseconds", span.months, span.days, span.nanoseconds / 1000)
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            let items: Vec<_> = (0..items.len()).map(|index| text(&items, index)).collect();
            out.write_str(&array_literal(items.iter().map(Option::as_deref)))
        }
        _ => Err(fmt::Error),
    }
}

/// A list in the `{"a",NULL}` spelling.
pub fn array_literal<S: AsRef<str>>(items: impl IntoIterator<Item = Option<S>>) -> String {
    let mut out = String::from("{");
    for item in items {
        if out.len() > 1 {
            out.push(',');
        }
        let Some(item) = item else {
            out.push_str("NULL");
            continue;
        };
        out.push('"');
        for c in item.as_ref().chars() {
            if matches!(c, '"' | '\\') {
                out.push('\\');
            }
            out.push(c);
        }
        out.push('"');
    }
    out + "}"
}

/// Rows as the text of a COPY. `check` sees each column's name and value first.
pub fn tab_separated(rows: &RecordBatch, check: impl Fn(&str, &str) -> Result<()>) -> Result<Vec<u8>> {
    let (mut out, mut value) = (Vec::with_capacity(rows.get_array_memory_size()), String::new());
    for row in 0..rows.num_rows() {
        for (column, field) in rows.columns().iter().zip(rows.schema_ref().fields()) {
            value.clear();
            if column.is_null(row) {
                out.extend(b"\\N");
            } else {
                write(&mut value, column, row)
                    .map_err(|_| Error::refused(format!("cannot spell {}", field.data_type())))?;
                check(field.name(), &value)?;
            }
            for byte in value.bytes() {
                match byte {
                    b'\\' => out.extend(b"\\\\"),
                    b'\t' => out.extend(b"\\t"),
                    b'\n' => out.extend(b"\\n"),
                    b'\r' => out.extend(b"\\r"),
                    _ => out.push(byte),
                }
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }
    Ok(out)
}

/// A microsecond since 1970, followed by `zone`.
pub fn moment(micros: i64, zone: &str) -> String {
    let mut out = String::new();
    timestamp(&mut out, micros, zone).map_or_else(|_| String::new(), |()| out)
}

fn timestamp(out: &mut String, micros: i64, zone: &str) -> fmt::Result {
    dated(out, micros.div_euclid(MICROS_PER_DAY), |out| {
        out.push(' ');
        clock(out, micros.rem_euclid(MICROS_PER_DAY))?;
        out.write_str(zone)
    })
}

/// Writes the date, what `rest` adds, and the era.
fn dated(out: &mut String, day: i64, rest: impl FnOnce(&mut String) -> fmt::Result) -> fmt::Result {
    // jiff stops at the year 9999, but the calendar repeats every 400 years.
    const DAYS_PER_CYCLE: i64 = 146_097;
    let date = jiff::civil::date(1970, 1, 1) + jiff::SignedDuration::from_hours(24 * day.rem_euclid(DAYS_PER_CYCLE));
    let year = i64::from(date.year()) + 400 * day.div_euclid(DAYS_PER_CYCLE);
    write!(out, "{:04}-{:02}-{:02}", if year > 0 { year } else { 1 - year }, date.month(), date.day())?;
    rest(out)?;
    out.write_str(if year > 0 { "" } else { " BC" })
}

fn clock(out: &mut String, micros: i64) -> fmt::Result {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 { Ok(()) } else { write!(out, ".{fraction:06}") }
}
