//! A result's values as PostgreSQL would send them. DuckDB spells each, and binary is made from that.

use arrow::array::{Array, AsArray, RecordBatch};
use oncommit_core::{Error, Result, render};
use pgwire::messages::data::FieldDescription;

use crate::query::Chunk;
use crate::types::{self, Kind, Type};

/// From 1970 to 2000, where PostgreSQL counts from.
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;

/// No format means text, and one is for all.
pub fn is_binary(formats: &[i16], index: usize) -> bool {
    formats.get(index).or(formats.first()) == Some(&1)
}

pub struct Shape {
    ty: &'static Type,
    is_array: bool,
    is_binary: bool,
    modifier: i32,
}

impl Shape {
    /// A list of anything but plain values goes as JSON.
    pub fn new(duckdb: &str, is_binary: bool) -> Self {
        let item = duckdb.strip_suffix(']').and_then(|rest| Some(rest.rsplit_once('[')?.0));
        let is_nested = item.is_some_and(|item| item.ends_with(']') || types::of_duckdb(item).kind == Kind::Json);
        let ty = types::of_duckdb(if is_nested { "JSON" } else { item.unwrap_or(duckdb) });
        let digits = || {
            let (precision, scale) = duckdb.strip_prefix("DECIMAL(")?.strip_suffix(')')?.split_once(',')?;
            Some((precision.parse::<i32>().ok()? << 16 | scale.parse::<i32>().ok()?) + 4)
        };
        Self { ty, is_array: item.is_some() && !is_nested, is_binary, modifier: digits().unwrap_or(-1) }
    }

    pub fn field(&self, name: String) -> FieldDescription {
        let (oid, size) = if self.is_array { (self.ty.array_oid, -1) } else { (self.ty.oid, self.ty.size) };
        FieldDescription::new(name.replace('\0', ""), 0, 0, oid, size, self.modifier, self.is_binary.into())
    }

    /// SQL for a value as text, or as a list of texts.
    pub fn select(&self, value: &str) -> String {
        if self.is_array {
            format!("list_transform({value}, lambda item: {})", self.spell("item"))
        } else {
            self.spell(value)
        }
    }

    fn spell(&self, value: &str) -> String {
        let text = |value: &str| format!("CAST({value} AS varchar)");
        let finite = |finite: String| format!("CASE WHEN isfinite({value}) THEN {finite} ELSE {} END", text(value));
        match (self.ty.kind, self.is_binary) {
            (Kind::Json, _) => text(&format!("to_json({value})")),
            (Kind::Bytes, _) => format!("'\\x' || lower(hex({value}))"),
            (Kind::Date, true) => finite(text(&format!("{value} - DATE '2000-01-01'"))),
            (Kind::Time, true) => text(&format!("epoch_us({value})")),
            (Kind::Timestamp | Kind::TimestampTz, true) => finite(text(&format!("epoch_us({value}) - {EPOCH_MICROS}"))),
            // A cast would consult the calendar for each value.
            (Kind::TimestampTz, false) => {
                finite(format!("{} || '+00'", text(&format!("make_timestamp(epoch_us({value}))"))))
            }
            (Kind::Interval, true) => format!(
                "(hour({value}) * 3600000000 + minute({value}) * 60000000 + microsecond({value})) || ' ' || day({value}) \
                 || ' ' || (year({value}) * 12 + month({value}))"
            ),
            _ => text(value),
        }
    }

    fn write(&self, out: &mut Vec<u8>, column: &dyn Array, row: usize) -> Option<()> {
        if !self.is_array {
            return self.write_plain(out, column.as_string_opt::<i32>()?.value(row));
        }
        let items = column.as_list_opt::<i32>()?.value(row);
        let items = items.as_string_opt::<i32>()?;
        if !self.is_binary {
            let item = |text: &str| {
                let mut bytes = Vec::new();
                self.write_plain(&mut bytes, text);
                String::from_utf8_lossy(&bytes).into_owned()
            };
            let literal = render::array_literal(items.iter().map(|text| text.map(item)));
            // Some drivers cannot read these in quotes.
            let is_bare = matches!(self.ty.kind, Kind::Bool | Kind::Int | Kind::Float | Kind::Numeric);
            out.extend(literal.bytes().filter(|byte| !is_bare || *byte != b'"'));
            return Some(());
        }
        let head =
            [u32::from(!items.is_empty()), u32::from(items.null_count() > 0), self.ty.oid, items.len() as u32, 1];
        out.extend(head[..if items.is_empty() { 3 } else { 5 }].iter().flat_map(|number| number.to_be_bytes()));
        items.iter().try_for_each(|text| sized(out, text, |out, text| self.write_plain(out, text)))
    }

    fn write_plain(&self, out: &mut Vec<u8>, text: &str) -> Option<()> {
        match (self.ty.kind, self.is_binary) {
            (Kind::Bool, false) => out.push(*text.as_bytes().first()?),
            (Kind::Float, false) if text.ends_with(['f', 'n']) => {
                out.extend(text.replace("inf", "Infinity").replace("-nan", "nan").replace("nan", "NaN").bytes())
            }
            (Kind::Interval, false) => out.extend(text.replace("month", "mon").bytes()),
            (Kind::Date | Kind::Timestamp | Kind::TimestampTz, false) if text.as_bytes().get(11) == Some(&b'(') => {
                out.extend(text.replace(" (BC)", "").bytes().chain(*b" BC"))
            }
            (Kind::Text | Kind::Json, _) | (_, false) => out.extend_from_slice(text.as_bytes()),
            (Kind::Bool, _) => out.push((text == "true").into()),
            (Kind::Float, _) if self.ty.size == 4 => out.extend(text.parse::<f32>().ok()?.to_be_bytes()),
            (Kind::Float, _) => out.extend(text.parse::<f64>().ok()?.to_be_bytes()),
            (Kind::Numeric, _) => numeric(out, text),
            (Kind::Bytes | Kind::Uuid, _) => {
                out.extend(hex::decode(text.trim_start_matches("\\x").replace('-', "")).ok()?)
            }
            (Kind::Interval, _) => {
                for (number, skipped) in text.split(' ').zip([0, 4, 4]) {
                    out.extend(&number.parse::<i64>().ok()?.to_be_bytes()[skipped..]);
                }
            }
            (Kind::Int | Kind::Date | Kind::Time | Kind::Timestamp | Kind::TimestampTz, _) => {
                let spare = 8 - self.ty.size as usize;
                let end =
                    || [("infinity", i64::MAX), ("-infinity", i64::MIN)].into_iter().find(|(name, _)| *name == text);
                out.extend(&text.parse().ok().or_else(|| Some(end()?.1 >> (8 * spare)))?.to_be_bytes()[spare..]);
            }
        }
        Some(())
    }
}

/// Groups of four digits, after their count, the power of the first, the sign and the scale.
fn numeric(out: &mut Vec<u8>, text: &str) {
    let digits = text.trim_start_matches('-');
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (before, after) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    let padded = format!("{whole:0>0$}{fraction:0<1$}", 4 * before, 4 * after);
    let group = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit & 15));
    let groups: Vec<_> = padded.as_bytes().chunks(4).map(group).collect();
    let end = groups.iter().rposition(|group| *group > 0).map_or(0, |last| last + 1);
    let start = groups.iter().position(|group| *group > 0).unwrap_or(0);
    let power = if end == 0 { 0 } else { before as i16 - 1 - start as i16 };
    let head = [(end - start) as i16, power, if text.starts_with('-') { 0x4000 } else { 0 }, fraction.len() as i16];
    out.extend(head.iter().chain(&groups[start..end]).flat_map(|number| number.to_be_bytes()));
}

/// Writes a value after its length, or -1 for NULL.
fn sized<T>(out: &mut Vec<u8>, value: Option<T>, write: impl FnOnce(&mut Vec<u8>, T) -> Option<()>) -> Option<()> {
    out.extend_from_slice(&[255; 4]);
    let (start, Some(value)) = (out.len(), value) else { return Some(()) };
    write(out, value)?;
    let length = i32::try_from(out.len() - start).ok()?;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Some(())
}

pub fn encode(shapes: &[Shape], rows: &RecordBatch) -> Result<Chunk> {
    let mut chunk =
        Chunk { bytes: Vec::with_capacity(rows.get_array_memory_size()), ends: Vec::with_capacity(rows.num_rows()) };
    let columns: Vec<_> =
        shapes.iter().zip(rows.columns()).map(|(shape, it)| (shape, it, it.as_string_opt::<i32>())).collect();
    for row in 0..rows.num_rows() {
        let (start, out) = (chunk.bytes.len(), &mut chunk.bytes);
        out.extend_from_slice(b"D\0\0\0\0");
        out.extend_from_slice(&(shapes.len() as u16).to_be_bytes());
        let written = columns.iter().try_for_each(|(shape, column, texts)| match texts {
            Some(texts) => {
                sized(out, texts.is_valid(row).then(|| texts.value(row)), |out, text| shape.write_plain(out, text))
            }
            None => sized(out, column.is_valid(row).then_some(row), |out, row| shape.write(out, column, row)),
        });
        let length = written.and_then(|()| i32::try_from(out.len() - start - 1).ok());
        let length =
            length.ok_or_else(|| Error::refused("a value cannot be sent in its type").help("cast it to text"))?;
        out[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
        chunk.ends.push(out.len());
    }
    Ok(chunk)
}
