//! Arrow builders for the engines' decoders to write straight into.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{FieldRef, SchemaRef};

use crate::{Column, ColumnType, Result, Rows, schema_of};

const BATCH_ROWS: usize = 32 * 1024;
const BATCH_BYTES: usize = 4 << 20;

pub enum Builder {
    Bool(BooleanBuilder),
    Int16(Int16Builder),
    Int32(Int32Builder),
    Int64(Int64Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    /// Holds the value times ten to the `scale`, which must be below `limit` in magnitude.
    Decimal {
        values: Decimal128Builder,
        scale: u8,
        limit: i128,
    },
    Text(StringBuilder),
    Bytes(BinaryBuilder),
    Uuid(FixedSizeBinaryBuilder),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Interval(IntervalMonthDayNanoBuilder),
    List {
        items: Box<Builder>,
        field: FieldRef,
        lengths: Vec<usize>,
        nulls: NullBufferBuilder,
    },
}

/// Runs one expression on whichever flat builder this is, and another on a list.
macro_rules! each_builder {
    ($builder:expr, $flat:ident => $action:expr, $list:pat => $on_list:expr) => {
        match $builder {
            Builder::Bool($flat) => $action,
            Builder::Int16($flat) => $action,
            Builder::Int32($flat) => $action,
            Builder::Int64($flat) => $action,
            Builder::Float32($flat) => $action,
            Builder::Float64($flat) => $action,
            Builder::Decimal { values: $flat, .. } => $action,
            Builder::Text($flat) => $action,
            Builder::Bytes($flat) => $action,
            Builder::Uuid($flat) => $action,
            Builder::Date($flat) => $action,
            Builder::Time($flat) => $action,
            Builder::Timestamp($flat) => $action,
            Builder::Interval($flat) => $action,
            $list => $on_list,
        }
    };
}

impl Builder {
    fn new(ty: &ColumnType) -> Self {
        let data_type = ty.field("").data_type().clone();
        match ty {
            ColumnType::Bool => Self::Bool(Default::default()),
            ColumnType::Int16 => Self::Int16(Default::default()),
            ColumnType::Int32 => Self::Int32(Default::default()),
            ColumnType::Int64 => Self::Int64(Default::default()),
            ColumnType::Float32 => Self::Float32(Default::default()),
            ColumnType::Float64 => Self::Float64(Default::default()),
            ColumnType::Decimal { precision, scale } => Self::Decimal {
                values: Decimal128Builder::new().with_data_type(data_type),
                scale: *scale,
                limit: 10_i128.pow((*precision).into()),
            },
            ColumnType::Text | ColumnType::Mixed | ColumnType::Json => Self::Text(Default::default()),
            ColumnType::Bytes => Self::Bytes(Default::default()),
            ColumnType::Uuid => Self::Uuid(FixedSizeBinaryBuilder::new(16)),
            ColumnType::Date => Self::Date(Default::default()),
            ColumnType::Time => Self::Time(Default::default()),
            ColumnType::Timestamp | ColumnType::TimestampTz => {
                Self::Timestamp(TimestampMicrosecondBuilder::new().with_data_type(data_type))
            }
            ColumnType::Interval => Self::Interval(Default::default()),
            ColumnType::List(item) => Self::List {
                items: Box::new(Self::new(item)),
                field: Arc::new(item.field("item")),
                lengths: Vec::new(),
                nulls: NullBufferBuilder::new(0),
            },
        }
    }

    pub fn append_null(&mut self) {
        each_builder!(self, flat => flat.append_null(), Self::List { lengths, nulls, .. } => {
            lengths.push(0);
            nulls.append_null();
        });
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(each_builder!(self, flat => Arc::new(flat.finish()), Self::List { items, field, lengths, nulls } => {
            let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
            Arc::new(ListArray::try_new(field.clone(), offsets, items.finish()?, nulls.finish())?)
        }))
    }
}

/// Gathers rows into batches that are bounded in bytes as well as in rows.
pub struct BatchBuilder {
    pub columns: Vec<Builder>,
    schema: SchemaRef,
    rows: usize,
    bytes: usize,
}

impl BatchBuilder {
    pub fn new(columns: &[Column]) -> Self {
        Self {
            columns: columns.iter().map(|column| Builder::new(&column.ty)).collect(),
            schema: schema_of(columns),
            rows: 0,
            bytes: 0,
        }
    }

    /// Counts a row that every column has been given, and says whether the batch is now full.
    pub fn end_row(&mut self, bytes: usize) -> bool {
        self.rows += 1;
        self.bytes += bytes;
        self.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    /// As `end_row`, where the last two columns are a row's presence and a number, still to be given.
    pub fn end_marked_row(&mut self, is_present: bool, number: i64, bytes: usize) -> bool {
        if let [.., Builder::Bool(presence), Builder::Int64(numbers)] = &mut self.columns[..] {
            presence.append_value(is_present);
            numbers.append_value(number);
        }
        self.end_row(bytes)
    }

    /// Takes the rows gathered so far, if there are any.
    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        if self.rows == 0 {
            return Ok(None);
        }
        (self.rows, self.bytes) = (0, 0);
        let arrays = self.columns.iter_mut().map(Builder::finish).collect::<Result<_>>()?;
        Ok(Some(RecordBatch::try_new(self.schema.clone(), arrays)?))
    }

    /// Hands the rows gathered so far to `sink`.
    pub fn flush(&mut self, sink: &mut Rows) -> Result<()> {
        self.take()?.map_or(Ok(()), sink)
    }
}
