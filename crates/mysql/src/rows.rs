//! Reads rows into Arrow.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use oncommit_core::sql::{ident, join, list, literal};
use oncommit_core::*;

use crate::connection::{BYTES_PER_STATEMENT, MySql, bytes, stale};
use crate::decode::Decoder;
use crate::types::{self, Native};

/// Outside a snapshot each piece is a short transaction of its own.
const ROWS_PER_PIECE: u64 = 200_000;
const KEYS_PER_LOOKUP: usize = 5000;

/// `key` says which of the columns identify a row.
pub fn read(mysql: &MySql, columns: &[Column], key: &[usize], from: &str, sink: &mut Rows) -> Result<()> {
    let decoders: Vec<_> =
        columns.iter().enumerate().map(|(index, it)| Decoder::new(it, key.contains(&index))).collect();
    let (values, mut batch) = (list(columns, |it| types::select(it, &ident(&it.name))), BatchBuilder::new(columns));
    mysql.stream(&format!("SELECT {values} FROM {from}"), |row| {
        let mut size = 0;
        for (index, (decoder, builder)) in decoders.iter().zip(&mut batch.columns).enumerate() {
            let value = bytes(row, index);
            size += value.map_or(0, <[u8]>::len);
            decoder.push(builder, value)?;
        }
        if batch.end_row(size) { batch.flush(sink) } else { Ok(()) }
    })?;
    batch.flush(sink)
}

fn read_where(mysql: &MySql, table: &Table, condition: &str, sink: &mut Rows) -> Result<()> {
    read(mysql, &table.columns, &table.key, &format!("{} WHERE {condition}", table.from), sink).map_err(stale)
}

pub fn copy(mysql: &MySql, table: &Table, in_snapshot: bool, sink: &Sink) -> Result<()> {
    // No other connection can share a snapshot.
    let pieces = if in_snapshot { Vec::new() } else { pieces(mysql, table)? };
    if pieces.len() < 2 {
        return lanes::pipe(|sink| read_where(mysql, table, "TRUE", sink), sink);
    }
    let next = AtomicUsize::new(0);
    let step = |mysql: &MySql, lane| match pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
        Some(piece) => read_where(mysql, table, piece, &mut |rows| sink(lane, rows)).map(|()| true),
        None => Ok(false),
    };
    let server = &mysql.server;
    lanes::run(|| step(mysql, 0), |lane| MySql::connect_politely(server).ok().map(|mysql| move || step(&mysql, lane)))
}

/// Conditions that part a table by its key, where that starts with an integer.
fn pieces(mysql: &MySql, table: &Table) -> Result<Vec<String>> {
    let is_integer = |column: &&Column| Native::of(column).name().ends_with("int") && Native::of(column).is_number();
    let Some(name) = table.key_columns().next().filter(is_integer).map(|it| ident(&it.name)) else {
        return Ok(Vec::new());
    };
    let ends = mysql.select_one(&format!("SELECT min({name}), max({name}) FROM {}", table.from)).map_err(stale)?;
    let [low, high] = [0, 1].map(|end| ends.text(end).parse::<i128>().unwrap_or_default());
    // The server's estimate can be a day old, and a dense key says more.
    let count =
        i128::from(table.rows.max((high - low).min(64 * i128::from(ROWS_PER_PIECE)) as u64) / ROWS_PER_PIECE) + 1;
    let bound = |piece: i128| low + (high - low + 1) * piece / count;
    Ok((0..count).map(|piece| format!("{name} >= {} AND {name} < {}", bound(piece), bound(piece + 1))).collect())
}

/// A part of a key as a literal that the column's index can look for.
pub fn spell(column: &Column, part: &Part) -> String {
    let native = Native::of(column);
    match part {
        Part::Int(number) => number.to_string(),
        Part::Real(bits) => format!("{:e}", f64::from_bits(*bits)),
        Part::Bytes(bytes) => {
            format!("{}x'{}'", native.charset().map_or(String::new(), |it| format!("_{it} ")), hex::encode(bytes))
        }
        Part::Text(text) if column.ty == ColumnType::Float32 => {
            format!("{:e}", f64::from(text.parse::<f32>().unwrap_or_default()))
        }
        Part::Text(text) if native.is_number() && text.parse::<f64>().is_ok() => text.clone(),
        Part::Text(text) if column.natural == ColumnType::Bytes => {
            format!("unhex({})", literal(text.trim_start_matches("\\x")))
        }
        Part::Text(text) if column.ty == ColumnType::TimestampTz => literal(text.trim_end_matches("+00")),
        Part::Text(text) => literal(text),
    }
}

/// A column's logged values, in the type that it is delivered in. A capture logs text as the
/// column's own bytes, which only the server can convert, and only the server can spell its JSON.
pub fn delivered(mysql: &MySql, column: &Column, is_key: bool, parts: &[Option<&Part>]) -> Result<ArrayRef> {
    let (decoder, mut batch) = (Decoder::new(column, is_key), BatchBuilder::new(std::slice::from_ref(column)));
    let mut push = |text: Option<&[u8]>| decoder.push(&mut batch.columns[0], text).map(|()| _ = batch.end_row(0));
    let (native, is_json) = (Native::of(column), column.natural == ColumnType::Json);
    let is_foreign = native.foreign_charset().is_some() || column.natural == ColumnType::Bytes;
    if is_json || is_foreign && column.ty == ColumnType::Text {
        let value = |part: &Option<&Part>| match part {
            None => "NULL".into(),
            Some(part @ Part::Bytes(_)) => types::select(column, &spell(column, part)),
            Some(part) if is_json => format!("CAST({} AS json)", spell(column, part)),
            Some(part) => literal(&String::from_utf8_lossy(&text(part))),
        };
        let longest = parts.iter().flatten().map(|part| text(part).len()).max().unwrap_or_default();
        for parts in parts.chunks((BYTES_PER_STATEMENT / longest.max(1)).clamp(1, if is_key { 1000 } else { 100 })) {
            mysql.stream(&format!("SELECT {}", list(parts, value)), |row| {
                (0..row.len()).try_for_each(|it| push(bytes(row, it)))
            })?;
        }
    } else {
        parts.iter().try_for_each(|part| push(part.map(text).as_deref()))?;
    }
    Ok(batch.take()?.map_or_else(|| new_null_array(column.ty.field("").data_type(), 0), |rows| rows.column(0).clone()))
}

fn text(part: &Part) -> Cow<'_, [u8]> {
    match part {
        Part::Int(number) => number.to_string().into_bytes().into(),
        Part::Real(bits) => f64::from_bits(*bits).to_string().into_bytes().into(),
        Part::Text(text) => text.as_bytes().into(),
        Part::Bytes(bytes) => bytes.into(),
    }
}

/// Finds rows by the index, which may match more than was asked for, and keeps those whose key
/// has the very bytes.
pub fn lookup(mysql: &MySql, table: &Table, keys: &[Key], sink: &mut Rows) -> Result<()> {
    let schema = schema_of(&table.lookup_columns());
    let mut give = |mut values: Vec<ArrayRef>, is_present: bool, indexes: Vec<i64>| {
        if indexes.is_empty() {
            return Ok(());
        }
        values.extend([
            Arc::new(BooleanArray::from(vec![is_present; indexes.len()])) as ArrayRef,
            Arc::new(Int64Array::from(indexes)),
        ]);
        sink(RecordBatch::try_new(schema.clone(), values)?)
    };
    let pick = |arrays: &[ArrayRef], rows: Vec<u32>| {
        let rows = UInt32Array::from(rows);
        arrays.iter().map(|array| Ok(take(array, &rows, None)?)).collect::<Result<Vec<_>>>()
    };
    for (keys, first) in keys.chunks(KEYS_PER_LOOKUP).zip((0..).step_by(KEYS_PER_LOOKUP)) {
        let part = |(part, column)| {
            delivered(mysql, column, true, &keys.iter().map(|key: &Key| key.get(part)).collect::<Vec<_>>())
        };
        let parts: Vec<_> = table.key_columns().enumerate().map(part).collect::<Result<_>>()?;
        let keys = keys_of(&parts);
        let mut missing: HashMap<_, u32> = keys.iter().zip(0..).collect();
        read_where(mysql, table, &condition(table, &keys), &mut |rows| {
            let found = keys_of(rows.project(&table.key)?.columns()).into_iter().zip(0..);
            let (kept, indexes) =
                found.filter_map(|(key, row): (_, u32)| Some((row, first + i64::from(missing.remove(&key)?)))).unzip();
            give(pick(rows.columns(), kept)?, true, indexes)
        })?;
        let missing: Vec<_> = missing.into_values().collect();
        let absent = pick(&parts, missing.clone())?;
        let value = |column: usize| match table.key.iter().position(|&key| key == column) {
            Some(part) => absent[part].clone(),
            None => new_null_array(schema.field(column).data_type(), missing.len()),
        };
        give(
            (0..table.columns.len()).map(value).collect(),
            false,
            missing.iter().map(|&it| first + i64::from(it)).collect(),
        )?;
    }
    Ok(())
}

fn condition(table: &Table, keys: &[Key]) -> String {
    let &[only] = &table.key[..] else {
        let equal = |(column, part): (&Column, &Part)| format!("{} = {}", ident(&column.name), spell(column, part));
        return join(keys, " OR ", |key| join(table.key_columns().zip(key), " AND ", equal));
    };
    let (column, parts) = (&table.columns[only], || keys.iter().flatten());
    match (parts().min(), parts().max()) {
        // One scan costs less than a descent for each key.
        (Some(Part::Int(low)), Some(Part::Int(high))) if high.abs_diff(*low) < 2 * keys.len() as u64 => {
            format!("{} BETWEEN {low} AND {high}", ident(&column.name))
        }
        _ => format!("{} IN ({})", ident(&column.name), list(parts(), |part| spell(column, part))),
    }
}
