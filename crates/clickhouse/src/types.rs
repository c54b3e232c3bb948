//! ClickHouse's types, and rows in the forms that it takes and gives.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options, max, min};
use arrow::datatypes::{DataType, Date32Type, Schema, SchemaRef, TimestampMicrosecondType};
use arrow::ipc::writer::StreamWriter;
use oncommit_core::render::MICROS_PER_DAY;
use oncommit_core::{ColumnType, Error, Kind, Result};

/// From 0001-01-01 to 9999-12-31.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

const NAMES: [(&str, ColumnType); 12] = [
    ("Bool", ColumnType::Bool),
    ("Int16", ColumnType::Int16),
    ("Int32", ColumnType::Int32),
    ("Int64", ColumnType::Int64),
    ("Float32", ColumnType::Float32),
    ("Float64", ColumnType::Float64),
    ("UUID", ColumnType::Uuid),
    ("Date32", ColumnType::Date),
    ("Time64(6)", ColumnType::Time),
    // Every timestamp has a zone here, so its other name marks those that had none.
    ("DateTime64(6, 'Etc/UTC')", ColumnType::Timestamp),
    ("DateTime64(6, 'UTC')", ColumnType::TimestampTz),
    ("String", ColumnType::Text),
];

pub fn name(ty: &ColumnType) -> String {
    match ty {
        ColumnType::Decimal { precision, scale } => format!("Nullable(Decimal({precision}, {scale}))"),
        _ => format!("Nullable({})", NAMES.iter().find(|(_, it)| it == ty).map_or("String", |(name, _)| name)),
    }
}

/// A type's name without what only says how it is stored.
pub fn bare(name: &str) -> &str {
    let inner = ["Nullable(", "LowCardinality("].iter().find_map(|it| name.strip_prefix(it)?.strip_suffix(')'));
    inner.map_or(name, bare)
}

/// The nearest type of ours.
pub fn called(name: &str) -> ColumnType {
    match (bare(name), NAMES.iter().find(|(known, _)| *known == bare(name))) {
        (_, Some((_, ty))) => ty.clone(),
        ("Int8" | "UInt8", _) => ColumnType::Int16,
        ("UInt16" | "UInt32", _) => ColumnType::Int64,
        ("UInt64", _) => ColumnType::Decimal { precision: 38, scale: 0 },
        ("Date", _) => ColumnType::Date,
        (name, _) if name.starts_with("DateTime") => ColumnType::TimestampTz,
        (name, _) if name.starts_with("Decimal") => name.parse().unwrap_or(ColumnType::Text),
        _ => ColumnType::Text,
    }
}

/// Rows as an ArrowStream, under a table's own names for their columns.
pub fn encode(rows: &RecordBatch, names: &[String]) -> Result<Vec<u8>> {
    let fields = rows.schema_ref().fields().iter();
    if let Some((field, _)) = fields.clone().zip(rows.columns()).find(|(_, array)| !fits(array)) {
        let message = format!("the column {} holds a date that ClickHouse cannot keep", field.name());
        return Err(Error::new(Kind::Misfit { column: field.name().clone(), wider: ColumnType::Text }, message));
    }
    let schema =
        Arc::new(Schema::new(Vec::from_iter(fields.zip(names).map(|(it, name)| (**it).clone().with_name(name)))));
    let mut writer = StreamWriter::try_new(Vec::with_capacity(rows.get_array_memory_size()), &schema)?;
    writer.write(&RecordBatch::try_new(schema.clone(), rows.columns().to_vec())?)?;
    Ok(writer.into_inner()?)
}

fn fits(array: &ArrayRef) -> bool {
    let days = match array.data_type() {
        DataType::Date32 => [min, max].map(|end| end(array.as_primitive::<Date32Type>()).map(i64::from)),
        DataType::Timestamp(..) => [min, max].map(|end| {
            end(array.as_primitive::<TimestampMicrosecondType>()).map(|it: i64| it.div_euclid(MICROS_PER_DAY))
        }),
        _ => return true,
    };
    days.iter().flatten().all(|day| DAYS.contains(day))
}

/// Rows from the server, in our own Arrow types. Its strings come as bytes.
pub fn decode(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let arrays =
        rows.columns().iter().zip(schema.fields()).map(|(array, field)| match (array.data_type(), field.data_type()) {
            // Both are in UTC already.
            (DataType::Timestamp(..), DataType::Timestamp(_, zone)) => {
                Ok(Arc::new(array.as_primitive::<TimestampMicrosecondType>().clone().with_timezone_opt(zone.clone()))
                    as _)
            }
            (_, wanted) => cast_with_options(array, wanted, &strictly),
        });
    Ok(RecordBatch::try_new(schema.clone(), arrays.collect::<std::result::Result<_, _>>()?)?)
}
