//! Reads a table's rows into Arrow.

use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;
use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;

use crate::catalog::Layout;
use crate::connection::{Sqlite, translate};
use crate::decode::Decoder;
use crate::index::Term;
use crate::types::is_typeless;

struct Reader<'a> {
    decoders: Vec<Decoder<'a>>,
    batch: BatchBuilder,
    /// The columns, as a select list.
    names: String,
}

impl<'a> Reader<'a> {
    fn new(columns: &'a [Column], key: &[usize], delivered: &[Column]) -> Self {
        let decoders = columns.iter().enumerate().map(|(index, column)| Decoder::new(column, key.contains(&index)));
        // Unqualified, a column that was just dropped would be read as a string.
        let names = list(columns, |column| format!("t.{}", ident(&column.name)));
        Self { decoders: decoders.collect(), batch: BatchBuilder::new(delivered), names }
    }

    /// Gives the row's size.
    fn push(&mut self, row: &rusqlite::Row) -> Result<usize> {
        let mut bytes = 0;
        for (index, (decoder, builder)) in self.decoders.iter().zip(&mut self.batch.columns).enumerate() {
            let value = row.get_ref(index).map_err(translate)?;
            bytes += if let ValueRef::Text(value) | ValueRef::Blob(value) = value { value.len() } else { 8 };
            decoder.push(builder, value)?;
        }
        Ok(bytes)
    }
}

pub fn read(sqlite: &Sqlite, columns: &[Column], key: &[usize], from: &str, sink: &mut Rows) -> Result<()> {
    let mut reader = Reader::new(columns, key, columns);
    let mut statement =
        sqlite.handle.prepare(&format!("SELECT {} FROM (SELECT * FROM {from}) t", reader.names)).map_err(translate)?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next().map_err(translate)? {
        let bytes = reader.push(row)?;
        if reader.batch.end_row(bytes) {
            reader.batch.flush(sink)?;
        }
    }
    reader.batch.flush(sink)
}

/// Each batch is a read of its own, so that outside a snapshot no writer waits for long.
pub fn copy(sqlite: &Sqlite, table: &Table, layout: &Layout, sink: &mut Rows) -> Result<()> {
    let order = layout.rowid.as_ref().map_or(&layout.key[..], std::slice::from_ref);
    if order.is_empty() || order.iter().any(|term| term.is_descending) {
        return read(sqlite, &table.columns, &table.key, &table.from, sink);
    }
    let mut reader = Reader::new(&table.columns, &table.key, &table.columns);
    let terms = list(order, |term| term.sql.clone());
    let sorted = if layout.rowid.is_some() { terms.clone() } else { list(order, Term::collated) };
    let select = format!("SELECT {}, {terms} FROM {} t", reader.names, table.from);
    let last = list(order, |term| format!("? COLLATE {}", ident(&term.collation)));
    let mut after: Vec<Stored> = Vec::new();
    loop {
        let condition = if after.is_empty() { String::new() } else { format!("WHERE ({terms}) > ({last})") };
        let mut statement =
            sqlite.handle.prepare_cached(&format!("{select} {condition} ORDER BY {sorted}")).map_err(translate)?;
        let mut rows = statement
            .query(params_from_iter(std::mem::take(&mut after).iter().map(Stored::bound)))
            .map_err(translate)?;
        while let Some(row) = rows.next().map_err(translate)? {
            let bytes = reader.push(row)?;
            if reader.batch.end_row(bytes) {
                let value = |index| row.get_ref(table.columns.len() + index).map(Stored::from).map_err(translate);
                after = (0..order.len()).map(value).collect::<Result<_>>()?;
                break;
            }
        }
        drop(rows);
        reader.batch.flush(sink)?;
        if after.is_empty() {
            return Ok(());
        }
    }
}

/// A value that outlives its row. Unlike rusqlite's own, it can hold text that is not UTF-8.
struct Stored(ValueRef<'static>, Vec<u8>);

impl From<ValueRef<'_>> for Stored {
    fn from(value: ValueRef) -> Self {
        match value {
            ValueRef::Null => Self(ValueRef::Null, Vec::new()),
            ValueRef::Integer(number) => Self(ValueRef::Integer(number), Vec::new()),
            ValueRef::Real(number) => Self(ValueRef::Real(number), Vec::new()),
            ValueRef::Text(bytes) => Self(ValueRef::Text(&[]), bytes.to_vec()),
            ValueRef::Blob(bytes) => Self(ValueRef::Blob(&[]), bytes.to_vec()),
        }
    }
}

impl Stored {
    fn bound(&self) -> ValueRef<'_> {
        match self.0 {
            ValueRef::Text(_) => ValueRef::Text(&self.1),
            ValueRef::Blob(_) => ValueRef::Blob(&self.1),
            number => number,
        }
    }
}

pub fn lookup(sqlite: &Sqlite, table: &Table, layout: &Layout, keys: &[Key], sink: &mut Rows) -> Result<()> {
    let mut reader = Reader::new(&table.columns, &table.key, &table.lookup_columns());
    let condition = match &layout.rowid {
        Some(rowid) if table.key.is_empty() || layout.is_keyed_by_rowid => format!("{} = ?1", rowid.sql),
        // The config states this key, and the table has none.
        _ if layout.key.is_empty() => join(table.key_columns().zip(1..), " AND ", |(column, number)| {
            format!("{0} = ?{number} AND {0} = ?{number} COLLATE BINARY", ident(&column.name))
        }),
        // The index's collation finds the row, and its bytes decide whether it is this one.
        _ => join(layout.key.iter().zip(table.key_columns()).zip(1..), " AND ", |((term, column), number)| {
            let is_classed = column.ty == ColumnType::Mixed && is_typeless(&column.native);
            let class =
                if is_classed { format!(" AND typeof({}) = typeof(?{number})", term.sql) } else { String::new() };
            format!("{} = ?{number} AND {} = ?{number} COLLATE BINARY{class}", term.collated(), term.sql)
        }),
    };
    let sql = format!("SELECT {} FROM {} t WHERE {condition}", reader.names, table.from);
    let mut statement = sqlite.handle.prepare_cached(&sql).map_err(translate)?;
    let mut values = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        values.clear();
        match (&table.key[..], &key[..]) {
            ([], [Part::Int(rowid)]) => values.push((*rowid).into()),
            (columns, parts) => {
                values.extend(columns.iter().zip(parts).map(|(&column, part)| reader.decoders[column].value(part)))
            }
        }
        let mut rows = statement.query(params_from_iter(&values)).map_err(translate)?;
        let found = rows.next().map_err(translate)?.map(|row| reader.push(row)).transpose()?;
        if found.is_none() {
            for (column, (decoder, builder)) in reader.decoders.iter().zip(&mut reader.batch.columns).enumerate() {
                let part = table.key.iter().position(|&index| index == column);
                decoder.push(builder, part.map_or(ValueRef::Null, |part| (&values[part]).into()))?;
            }
        }
        if reader.batch.end_marked_row(found.is_some(), index as i64, found.unwrap_or_default()) {
            reader.batch.flush(sink)?;
        }
    }
    reader.batch.flush(sink)
}
