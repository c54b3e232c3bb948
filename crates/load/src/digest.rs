//! Hashes rows, the same way for both sides, so that no order and no engine's SQL is trusted.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use oncommit_core::*;
use xxhash_rust::xxh3::xxh3_64_with_seed as mix;

use crate::mapping::Mapping;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Source,
    Warehouse,
}

/// Each row's hash over these columns.
pub fn hashes<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>, rows: usize) -> Vec<u64> {
    let mut hashes = vec![0; rows];
    columns.into_iter().for_each(|column| add(&mut hashes, column));
    hashes
}

/// Each row's hash over its key, or over all of it where there is no key.
pub fn key_hashes(mapping: &Mapping, rows: &RecordBatch) -> Vec<u64> {
    match &mapping.table.key[..] {
        [] => row_hashes(mapping, rows),
        key => hashes(key.iter().map(|&index| rows.column(index)), rows.num_rows()),
    }
}

/// As `key_hashes`, for rows as the source gives them.
pub fn source_key_hashes(mapping: &Mapping, rows: &RecordBatch) -> Vec<u64> {
    let key: Vec<_> =
        mapping.table.key.iter().map(|&index| mapping.transform.conceal(index, rows.column(index))).collect();
    hashes(&key, rows.num_rows())
}

pub fn row_hashes(mapping: &Mapping, rows: &RecordBatch) -> Vec<u64> {
    hashes(&rows.columns()[..mapping.columns.len()], rows.num_rows())
}

fn add(hashes: &mut [u64], column: &ArrayRef) {
    let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
    let mut each = |value: &dyn Fn(usize, u64) -> u64| {
        for (row, hash) in hashes.iter_mut().enumerate() {
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
            *hash = if is_null { mix(&[], !*hash) } else { value(row, *hash) };
        }
    };
    // Engines differ in which NaN they keep.
    let float = |value: f64, seed| mix(&if value.is_nan() { f64::NAN } else { value }.to_le_bytes(), seed);
    match column.data_type() {
        DataType::Boolean => {
            let values = column.as_boolean();
            each(&|row, seed| mix(&[values.value(row).into()], seed));
        }
        DataType::Float32 => {
            let values = column.as_primitive::<Float32Type>();
            each(&|row, seed| float(values.value(row).into(), seed));
        }
        DataType::Float64 => {
            let values = column.as_primitive::<Float64Type>();
            each(&|row, seed| float(values.value(row), seed));
        }
        DataType::Utf8 => {
            let values = column.as_string::<i32>();
            each(&|row, seed| mix(values.value(row).as_bytes(), seed));
        }
        DataType::Binary => {
            let values = column.as_binary::<i32>();
            each(&|row, seed| mix(values.value(row), seed));
        }
        DataType::FixedSizeBinary(_) => each(&|row, seed| mix(column.as_fixed_size_binary().value(row), seed)),
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let (items, ends) = (self::hashes([lists.values()], lists.values().len()), lists.value_offsets());
            let items_of = |row: usize| &items[ends[row] as usize..ends[row + 1] as usize];
            each(&|row, seed| items_of(row).iter().fold(mix(b"[", seed), |seed, item| mix(&item.to_le_bytes(), seed)));
        }
        fixed => {
            let (data, width) = (column.to_data(), fixed.primitive_width().unwrap_or_default());
            let bytes = data.buffers().first().map_or(&[][..], |buffer| &buffer[data.offset() * width..]);
            each(&|row, seed| mix(&bytes[row * width..][..width], seed));
        }
    }
}

/// Gives `sink` every row of the source's table, and every live row of the warehouse's.
pub fn scan(
    source: &dyn Source,
    warehouse: &dyn Warehouse,
    mapping: &Mapping,
    sink: &(dyn Fn(Side, &RecordBatch) + Sync),
) -> Result<()> {
    scan_source(source, mapping, sink)?;
    scan_warehouse(warehouse, mapping, sink)
}

fn scan_source(source: &dyn Source, mapping: &Mapping, sink: &(dyn Fn(Side, &RecordBatch) + Sync)) -> Result<()> {
    source.copy(&mapping.table, &|_, rows| {
        stop::check().and_then(|()| mapping.landed(&rows)).map(|rows| sink(Side::Source, &rows))
    })
}

pub fn scan_warehouse(warehouse: &dyn Warehouse, mapping: &Mapping, sink: &dyn Fn(Side, &RecordBatch)) -> Result<()> {
    let from = format!("{} t WHERE {}", warehouse.dialect().table(&mapping.target), mapping.live("t"));
    warehouse.read(&mapping.columns, &from, &mut |rows| stop::check().map(|()| sink(Side::Warehouse, &rows)))
}

/// As `scan`, with both sides at once. The warehouse is read outside any transaction of the caller's.
pub fn scan_both(
    source: &dyn Source,
    warehouse: &dyn Warehouse,
    mapping: &Mapping,
    sink: &(dyn Fn(Side, &RecordBatch) + Sync),
) -> Result<()> {
    let sibling = warehouse.sibling()?;
    thread::scope(|scope| {
        let reader = scope.spawn(move || scan_warehouse(&*sibling, mapping, sink));
        scan_source(source, mapping, sink).and(lanes::join(reader))
    })
}

impl Side {
    /// Signs a hash, so that a row that both sides hold adds up to nothing.
    pub fn signed(self, hash: u64) -> u64 {
        if self == Self::Source { hash } else { hash.wrapping_neg() }
    }
}

pub fn is_equal(source: &dyn Source, warehouse: &dyn Warehouse, mapping: &Mapping) -> Result<bool> {
    let balance = AtomicU64::new(0);
    scan(source, warehouse, mapping, &|side, rows| {
        let sum = row_hashes(mapping, rows).into_iter().fold(0, u64::wrapping_add);
        balance.fetch_add(side.signed(sum), Ordering::Relaxed);
    })?;
    Ok(balance.into_inner() == 0)
}
