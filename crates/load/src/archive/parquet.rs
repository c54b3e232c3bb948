//! Rows to Parquet and back.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use oncommit_core::*;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::ChunkReader;

use crate::conform::conform;

const ROW_GROUP_BYTES: usize = 64 << 20;

fn failed(error: ParquetError) -> Error {
    Error::refused(error.to_string())
}

/// Parquet's own interval stops at milliseconds, and has no sign.
fn storable(ty: &ColumnType) -> ColumnType {
    match ty {
        ColumnType::Interval => ColumnType::Text,
        ColumnType::List(item) => ColumnType::List(storable(item).into()),
        other => other.clone(),
    }
}

fn conformed(rows: &RecordBatch, columns: &[Column], schema: &SchemaRef) -> Result<RecordBatch> {
    let arrays = rows.columns().iter().zip(columns).map(|(array, column)| conform(array, column));
    Ok(RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?)
}

pub struct Writer<W: Write + Send> {
    writer: ArrowWriter<W>,
    columns: Vec<Column>,
    schema: SchemaRef,
}

impl<W: Write + Send> Writer<W> {
    /// `notes` go in the footer.
    pub fn new(out: W, columns: &[Column], notes: &[(&str, String)]) -> Result<Self> {
        let columns: Vec<_> = columns.iter().map(|it| Column::new(&it.name, storable(&it.ty))).collect();
        let notes = notes.iter().map(|(name, note)| KeyValue::new(name.to_string(), note.clone())).collect();
        let properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_key_value_metadata(Some(notes));
        let schema = schema_of(&columns);
        let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties.build())).map_err(failed)?;
        Ok(Self { writer, columns, schema })
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.writer.write(&conformed(rows, &self.columns, &self.schema)?).map_err(failed)?;
        if self.writer.memory_size() > ROW_GROUP_BYTES { self.writer.flush().map_err(failed) } else { Ok(()) }
    }

    pub fn finish(self) -> Result<W> {
        self.writer.into_inner().map_err(failed)
    }
}

pub struct Reader<R: ChunkReader>(ParquetRecordBatchReaderBuilder<R>);

impl<R: ChunkReader + 'static> Reader<R> {
    pub fn new(file: R) -> Result<Self> {
        ParquetRecordBatchReaderBuilder::try_new(file).map(Self).map_err(failed)
    }

    pub fn note(&self, name: &str) -> &str {
        let mut notes = self.0.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        notes.find(|note| note.key == name).and_then(|note| note.value.as_deref()).unwrap_or_default()
    }

    /// Every row, given the columns that it was written with.
    pub fn rows(self, columns: &[Column]) -> Result<RecordBatch> {
        let schema = Arc::clone(self.0.schema());
        let batches: Vec<_> =
            self.0.with_batch_size(1 << 20).build().map_err(failed)?.collect::<std::result::Result<_, _>>()?;
        conformed(&concat_batches(&schema, &batches)?, columns, &schema_of(columns))
    }
}
