//! Finds the keys in an event of rows, and the other values where a history wants each version.
//!
//! Throughout, None means that they cannot be told, and the table is then copied whole.

use std::io::Read;

use mysql::Value;
use mysql::binlog::events::TableMapEvent;
use mysql::binlog::value::BinlogValue;
use mysql::consts::ColumnType::{self as Logged, *};
use mysql_common::io::ParseBuf;
use oncommit_core::{Column, ColumnType, Key, Part, Removal, Table, render, sql};

use super::json;
use super::kinds::{RowsKind, Verb};
use crate::types::Native;

/// A table's columns, as one stretch of the binlog has them.
pub struct Layout {
    columns: Vec<(Logged, Vec<u8>)>,
    /// For each of them, its place among those that are wanted.
    parts: Vec<Option<usize>>,
    wanted: Vec<Column>,
    /// Which of those are the key.
    key: Vec<usize>,
    wants_rows: bool,
}

/// A row as one change left it. None is NULL.
#[derive(Clone)]
pub struct Image {
    pub values: Vec<Option<Part>>,
    pub is_present: bool,
}

impl Layout {
    /// `names` are today's columns. Rows from before a migration may give keys that never were, but
    /// those are only looked up, and the migration's own event has the table copied.
    pub fn new<'a>(map: &TableMapEvent, table: &Table, names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let column = |index| Some((map.get_column_type(index).ok()??, map.get_column_metadata(index)?.to_vec()));
        let columns: Vec<_> = (0..map.columns_count() as usize).map(column).collect::<Option<_>>()?;
        let (wanted, key): (Vec<_>, _) = match table.wants_rows {
            true => (table.columns.clone(), table.key.clone()),
            false => (table.key_columns().cloned().collect(), (0..table.key.len()).collect()),
        };
        let mut parts: Vec<_> = names.map(|name| wanted.iter().position(|column| column.name == name)).collect();
        // The server's hidden columns come last.
        (!table.key.is_empty() && parts.len() <= columns.len()).then(|| parts.resize(columns.len(), None))?;
        Some(Self { columns, parts, wanted, key, wants_rows: table.wants_rows })
    }

    /// Gives `take` each key, and how it has left the table. `data` follows the table's id.
    pub fn read(
        &self,
        kind: RowsKind,
        data: &[u8],
        mut take: impl FnMut(Key, Option<Removal>, Option<Image>),
    ) -> Option<()> {
        let mut data = ParseBuf(data.get(2..)?);
        if kind.has_extra_header {
            let length = data.checked_eat_u16_le()?;
            data.checked_eat(usize::from(length).checked_sub(2)?)?;
        }
        data.checked_eat_lenenc_int().filter(|count| *count == self.columns.len() as u64)?;
        let first = data.checked_eat(self.columns.len().div_ceil(8))?;
        let second = if kind.verb == Verb::Update { data.checked_eat(first.len())? } else { &[] };
        let inflated = if kind.is_compressed { inflate(data.0)? } else { Vec::new() };
        let mut rows = ParseBuf(if kind.is_compressed { &inflated } else { data.0 });
        while !rows.is_empty() {
            let old = self.image(first, &mut rows, vec![None; self.wanted.len()])?;
            let key = self.key_of(&old)?;
            match kind.verb {
                Verb::Insert => take(key, None, self.version(old, true)?),
                Verb::Delete => take(key, Some(Removal::Deleted), self.version(old, false)?),
                Verb::Update => {
                    if kind.is_partial && rows.checked_eat_lenenc_int()? & 1 == 1 {
                        rows.checked_eat(
                            self.columns.iter().filter(|(ty, _)| *ty == MYSQL_TYPE_JSON).count().div_ceil(8),
                        )?;
                    }
                    // A minimal image leaves out what did not change.
                    let new =
                        self.image(second, &mut rows, old.clone()).filter(|_| !(kind.is_partial && self.wants_rows))?;
                    let new_key = self.key_of(&new)?;
                    if new_key != key {
                        take(key, Some(Removal::Moved), self.version(old, false)?);
                    }
                    take(new_key, None, self.version(new, true)?);
                }
            }
        }
        Some(())
    }

    fn key_of(&self, values: &Values) -> Option<Key> {
        self.key.iter().map(|&place| values[place].clone()?).collect()
    }

    fn version(&self, values: Values, is_present: bool) -> Option<Option<Image>> {
        if !self.wants_rows {
            return Some(None);
        }
        let values = values.into_iter().map(|value| if is_present { value } else { Some(value.flatten()) });
        Some(Some(Image { values: values.collect::<Option<_>>()?, is_present }))
    }

    /// `values`, with those that one row's image holds.
    fn image(&self, present: &[u8], rows: &mut ParseBuf, mut values: Values) -> Option<Values> {
        let has = |bits: &[u8], index: usize| bits[index / 8] >> (index % 8) & 1 == 1;
        let present = || (0..self.columns.len()).filter(|&index| has(present, index));
        let nulls = rows.checked_eat(present().count().div_ceil(8))?;
        for (number, index) in present().enumerate() {
            let (ty, metadata) = &self.columns[index];
            let length = if has(nulls, number) { 0 } else { length(*ty, metadata, rows)? };
            let (value, Some(place)) = (rows.checked_eat(length)?, self.parts[index]) else { continue };
            let column = &self.wanted[place];
            let other = || other_value(column, *ty, metadata, value).filter(|_| !self.key.contains(&place));
            values[place] =
                Some(if has(nulls, number) { None } else { Some(part(column, *ty, metadata, value).or_else(other)?) });
        }
        Some(values)
    }
}

/// The outer None is a value that was not logged, and the inner is NULL.
type Values = Vec<Option<Option<Part>>>;

/// MariaDB's compression: a byte that says how many bytes of length follow, then zlib.
pub fn inflate(data: &[u8]) -> Option<Vec<u8>> {
    let mut inflated = Vec::new();
    flate2::read::ZlibDecoder::new(data.get(1 + usize::from(data.first()? & 7)..)?).read_to_end(&mut inflated).ok()?;
    Some(inflated)
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// How many bytes a value has, once any length in front of it is taken.
fn length(ty: Logged, metadata: &[u8], rows: &mut ParseBuf) -> Option<usize> {
    let at = |index: usize| metadata.get(index).map(|byte| usize::from(*byte));
    let mut counted = |width: usize| Some(little_endian(rows.checked_eat(width)?) as usize);
    let packed = |digits: usize| digits / 9 * 4 + [0, 1, 1, 2, 2, 3, 3, 4, 4][digits % 9];
    Some(match ty {
        MYSQL_TYPE_TINY | MYSQL_TYPE_YEAR => 1,
        MYSQL_TYPE_SHORT => 2,
        MYSQL_TYPE_INT24 | MYSQL_TYPE_NEWDATE => 3,
        MYSQL_TYPE_LONG | MYSQL_TYPE_FLOAT => 4,
        MYSQL_TYPE_LONGLONG | MYSQL_TYPE_DOUBLE => 8,
        MYSQL_TYPE_TIME2 => 3 + at(0)?.div_ceil(2),
        MYSQL_TYPE_TIMESTAMP2 => 4 + at(0)?.div_ceil(2),
        MYSQL_TYPE_DATETIME2 => 5 + at(0)?.div_ceil(2),
        MYSQL_TYPE_NEWDECIMAL => packed(at(0)?.checked_sub(at(1)?)?) + packed(at(1)?),
        MYSQL_TYPE_BIT => at(1)? + at(0)?.div_ceil(8),
        MYSQL_TYPE_ENUM | MYSQL_TYPE_SET => at(1)?,
        MYSQL_TYPE_VARCHAR | MYSQL_TYPE_VAR_STRING => counted(if at(1)? == 0 { 1 } else { 2 })?,
        MYSQL_TYPE_STRING => counted(if at(0)? & 0x30 == 0x30 { 1 } else { 2 })?,
        MYSQL_TYPE_BLOB | MYSQL_TYPE_GEOMETRY | MYSQL_TYPE_JSON | MYSQL_TYPE_VECTOR => counted(at(0)?)?,
        _ => return None,
    })
}

fn decode(ty: Logged, metadata: &[u8], value: &[u8]) -> Option<Value> {
    // We take no negative time, and the driver overflows on the least.
    let is_negative = [MYSQL_TYPE_TIME2, MYSQL_TYPE_DATETIME2].contains(&ty) && *value.first()? < 0x80;
    (!is_negative).then(|| ParseBuf(value).parse::<BinlogValue>((ty, metadata, false, false)).ok()?.try_into().ok())?
}

fn part(column: &Column, ty: Logged, metadata: &[u8], value: &[u8]) -> Option<Part> {
    let native = Native::of(column);
    let decoded = || decode(ty, metadata, value);
    let whole = |number: i128| Some(i64::try_from(number).map_or_else(|_| Part::Text(number.to_string()), Part::Int));
    let padded = |length: usize| [value, &vec![0; length.saturating_sub(value.len())]].concat();
    match (ty, native.name()) {
        (MYSQL_TYPE_TINY, "tinyint")
        | (MYSQL_TYPE_SHORT, "smallint")
        | (MYSQL_TYPE_INT24, "mediumint")
        | (MYSQL_TYPE_LONG, "int")
        | (MYSQL_TYPE_LONGLONG, "bigint") => {
            let (number, unused) = (little_endian(value), 64 - 8 * value.len());
            whole(if native.is_unsigned() { number.into() } else { ((number << unused) as i64 >> unused).into() })
        }
        (MYSQL_TYPE_BIT, "bit") => whole(value.iter().fold(0, |number, byte| number << 8 | i128::from(*byte))),
        (MYSQL_TYPE_YEAR, "year") => whole(if value == [0] { 0 } else { 1900 + i128::from(little_endian(value)) }),
        (MYSQL_TYPE_STRING, "binary") => Some(Part::Bytes(padded(native.modifiers().parse().ok()?))),
        (MYSQL_TYPE_STRING, "uuid") if column.ty == ColumnType::Uuid => Some(Part::Text(hex::encode(padded(16)))),
        (MYSQL_TYPE_VARCHAR | MYSQL_TYPE_BLOB, _) if column.natural == ColumnType::Bytes => {
            Some(Part::Bytes(value.into()))
        }
        (MYSQL_TYPE_STRING | MYSQL_TYPE_VARCHAR | MYSQL_TYPE_BLOB, name)
            if name.ends_with("char") || name.ends_with("text") =>
        {
            (native.foreign_charset().is_some() || str::from_utf8(value).is_ok()).then(|| Part::Bytes(value.into()))
        }
        // Below, a value must fit its natural type, since only the server knows how it spells one as text.
        _ if column.ty != column.natural => None,
        (MYSQL_TYPE_ENUM, "enum") => {
            Some(Part::Text(native.labels()?.get((little_endian(value) as usize).checked_sub(1)?)?.clone()))
        }
        _ if column.ty == ColumnType::Text => None,
        (MYSQL_TYPE_NEWDECIMAL, "decimal") => {
            if let Value::Bytes(text) = decoded()? {
                Some(Part::Bytes(text))
            } else {
                None
            }
        }
        (MYSQL_TYPE_TIMESTAMP2, "timestamp") => {
            let big_endian = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | i64::from(*byte));
            let (seconds, fraction) = value.split_at_checked(4)?;
            let micros = big_endian(seconds) * 1_000_000
                + big_endian(fraction) * 100_i64.pow(3_u32.checked_sub(fraction.len() as u32)?);
            (micros != 0).then(|| Part::Text(render::moment(micros, "")))
        }
        (MYSQL_TYPE_NEWDATE, "date") | (MYSQL_TYPE_DATETIME2, "datetime") => {
            let Value::Date(year, month, day, hour, minute, second, micros) = decoded()? else { return None };
            let time = if ty == MYSQL_TYPE_NEWDATE {
                String::new()
            } else {
                format!(" {hour:02}:{minute:02}:{second:02}.{micros:06}")
            };
            Some(Part::Text(format!("{year:04}-{month:02}-{day:02}{time}")))
        }
        _ => None,
    }
}

/// The values that are of no use in a key.
fn other_value(column: &Column, ty: Logged, metadata: &[u8], value: &[u8]) -> Option<Part> {
    let real = |number: f64| Some(Part::Real(number.to_bits()));
    match ty {
        _ if column.ty != column.natural && ty != MYSQL_TYPE_JSON => None,
        MYSQL_TYPE_FLOAT => real(f32::from_le_bytes(value.try_into().ok()?).into()),
        MYSQL_TYPE_DOUBLE => real(f64::from_le_bytes(value.try_into().ok()?)),
        MYSQL_TYPE_GEOMETRY | MYSQL_TYPE_VECTOR => Some(Part::Bytes(value.into())),
        MYSQL_TYPE_TIMESTAMP2 => Some(Part::Text("0000-00-00".into())),
        MYSQL_TYPE_ENUM if little_endian(value) == 0 => Some(Part::Text(String::new())),
        MYSQL_TYPE_SET => {
            let labels = Native::of(column).labels()?.into_iter().zip(0..64);
            let chosen = labels.filter(|(_, bit)| little_endian(value) >> bit & 1 == 1);
            Some(Part::Text(sql::join(chosen, ",", |(label, _)| label)))
        }
        MYSQL_TYPE_JSON => json::text(value).map(Part::Text),
        MYSQL_TYPE_TIME2 => match decode(ty, metadata, value)? {
            Value::Time(false, 0, hour, minute, second, micros) => {
                Some(Part::Text(format!("{hour:02}:{minute:02}:{second:02}.{micros:06}")))
            }
            _ => None,
        },
        _ => None,
    }
}

#[test]
fn fuzz_rows() {
    let logged = [
        ("int", MYSQL_TYPE_LONG, &[][..], &b"\x01\0\0\0"[..]),
        ("varchar(9)", MYSQL_TYPE_VARCHAR, &[9, 0], b"\x01a"),
        ("decimal(4,2)", MYSQL_TYPE_NEWDECIMAL, &[4, 2], b"\x8c\x32"),
        ("timestamp(2)", MYSQL_TYPE_TIMESTAMP2, &[2], b"\x40\0\0\0\x05"),
        ("datetime", MYSQL_TYPE_DATETIME2, &[0], b"\x99\xa0\x42\0\0"),
        ("time", MYSQL_TYPE_TIME2, &[0], b"\x80\x10\0"),
        ("enum('x','y')", MYSQL_TYPE_ENUM, &[247, 1], b"\x02"),
        ("json", MYSQL_TYPE_JSON, &[1], b"\x08\x02\x01\0\x07\0\x05\x01\0"),
    ];
    let column = |native: &str| Column { native: native.into(), ..Column::new(native, Native(native).natural()) };
    let layout = Layout {
        columns: logged.iter().map(|(_, ty, metadata, _)| (*ty, metadata.to_vec())).collect(),
        parts: (0..logged.len()).map(Some).collect(),
        wanted: logged.iter().map(|(native, ..)| column(native)).collect(),
        key: vec![0],
        wants_rows: true,
    };
    let insert = [&b"\0\0\x02\0\x08\xff\0"[..], &logged.map(|(.., value)| value).concat()].concat();
    assert_eq!(layout.read(RowsKind::of(30).unwrap(), &insert, |key, _, _| assert_eq!(key, [Part::Int(1)])), Some(()));
    oncommit_fuzz::bytes(&[insert], |event| {
        (0..=171).filter_map(RowsKind::of).for_each(|kind| _ = layout.read(kind, event, |_, _, _| ()))
    });
}
