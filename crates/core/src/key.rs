//! A row's key, on its way from a change log back to the source.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int16Type, Int32Type, Int64Type};

use crate::render;

pub type Key = Vec<Part>;

/// One column of a key. Parts are equal only when their bytes are, whatever the source's collation.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Part {
    Int(i64),
    /// The bits of a double.
    Real(u64),
    Text(String),
    Bytes(Vec<u8>),
}

/// The keys of rows that hold just the key's columns, in order.
pub fn keys_of(columns: &[ArrayRef]) -> Vec<Key> {
    let rows = columns.first().map_or(0, |column| column.len());
    (0..rows).map(|row| columns.iter().map(|column| Part::at(column, row)).collect()).collect()
}

impl Part {
    pub fn at(array: &ArrayRef, row: usize) -> Self {
        match array.data_type() {
            DataType::Int16 => Self::Int(array.as_primitive::<Int16Type>().value(row).into()),
            DataType::Int32 => Self::Int(array.as_primitive::<Int32Type>().value(row).into()),
            DataType::Int64 => Self::Int(array.as_primitive::<Int64Type>().value(row)),
            DataType::Float64 => Self::Real(array.as_primitive::<Float64Type>().value(row).to_bits()),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).to_vec()),
            _ => Self::Text(render::text(array, row).unwrap_or_default()),
        }
    }
}
