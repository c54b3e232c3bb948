//! Reads rows by binary COPY, straight into Arrow.

use std::borrow::Cow;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use futures_util::StreamExt;
use oncommit_core::render::array_literal;
use oncommit_core::sql::{ident, join, list, literal};
use oncommit_core::*;
use tokio_postgres::CopyOutStream;

use crate::catalog::Layout;
use crate::connection::{Postgres, translate, translate_stale};
use crate::decode::{Cursor, Decoder};
use crate::types::{Types, Wire};

/// About 32 MB. Outside a snapshot each piece is a short transaction of its own.
const PAGES_PER_PIECE: i64 = 4096;
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// The rows of a query, as they come.
pub struct Stream(Pin<Box<CopyOutStream>>);

impl Stream {
    pub fn open(postgres: &Postgres, select: &str, translate: fn(tokio_postgres::Error) -> Error) -> Result<Self> {
        let copy = format!("COPY ({select}) TO STDOUT (FORMAT binary)");
        postgres.wait(async { Ok(Self(Box::pin(postgres.client.copy_out(&copy).await.map_err(translate)?))) })
    }

    /// Gives `take` each row's values until it says that it is full. False once the rows have ended.
    pub fn pour(&mut self, postgres: &Postgres, mut take: impl FnMut(Cursor) -> Result<bool>) -> Result<bool> {
        postgres.wait(async {
            // The server sends each row as a message of its own.
            while let Some(message) = self.0.next().await {
                let message = message.map_err(translate)?;
                let mut row = Cursor(if message.starts_with(b"P") {
                    message.get(HEADER.len()..).unwrap_or_default()
                } else {
                    &message
                });
                if row.i16().is_some_and(|fields| fields >= 0) && take(row)? {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }
}

pub fn garbled() -> Error {
    Error::new(Kind::Lost, "the server sent a message that ends too soon")
}

/// A select list, and the decoders of what it gives.
pub struct Selection {
    values: String,
    decoders: Vec<Decoder>,
}

impl Selection {
    pub fn new(types: &Types, columns: &[Column], value: impl Fn(usize, &Column) -> String) -> Self {
        let select = |(index, column)| {
            let (sql, wire): (String, Wire) = types.select(column, &value(index, column));
            (sql, Decoder::new(column, wire))
        };
        let (values, decoders): (Vec<_>, _) = columns.iter().enumerate().map(select).unzip();
        Self { values: values.join(", "), decoders }
    }

    pub fn by_name(types: &Types, columns: &[Column]) -> Self {
        Self::new(types, columns, |_, column| ident(&column.name))
    }

    /// Reads from a table that was described a moment ago.
    pub fn read(&self, postgres: &Postgres, from: &str, sink: &mut Rows) -> Result<()> {
        self.drain(
            postgres,
            Stream::open(postgres, &format!("SELECT {} FROM {from}", self.values), translate_stale)?,
            sink,
        )
    }

    /// Reads from SQL that a user wrote, where a missing name is a mistake.
    pub fn read_query(&self, postgres: &Postgres, from: &str, sink: &mut Rows) -> Result<()> {
        self.drain(postgres, Stream::open(postgres, &format!("SELECT {} FROM {from}", self.values), translate)?, sink)
    }

    fn drain(&self, postgres: &Postgres, mut stream: Stream, sink: &mut Rows) -> Result<()> {
        let mut batch =
            BatchBuilder::new(&self.decoders.iter().map(|decoder| decoder.column.clone()).collect::<Vec<_>>());
        loop {
            let has_more = stream.pour(postgres, |mut row| {
                let bytes = row.0.len();
                for (decoder, builder) in self.decoders.iter().zip(&mut batch.columns) {
                    decoder.push(builder, row.value().ok_or_else(garbled)?).ok_or_else(|| decoder.misfit())?;
                }
                Ok(batch.end_row(bytes))
            })?;
            batch.flush(sink)?;
            if !has_more {
                return Ok(());
            }
        }
    }
}

pub fn pages(first: i64, end: i64) -> String {
    format!("ctid >= '({first},0)' AND ctid < '({end},0)'")
}

pub fn copy(
    postgres: &Postgres,
    types: &Types,
    table: &Table,
    layout: &Layout,
    in_snapshot: bool,
    sink: &Sink,
) -> Result<()> {
    let (selection, mut pieces) = (Selection::by_name(types, &table.columns), Vec::new());
    let sizes = postgres.select(&format!(
        "SELECT pg_relation_size(id) / current_setting('block_size')::int FROM unnest('{{{}}}'::oid[]) id",
        list(&layout.heaps, |(id, _)| id.to_string()),
    ))?;
    for ((_, heap), size) in layout.heaps.iter().zip(&sizes) {
        // Few pages can stand for much data, where values are stored out of line.
        let step = (size.int(0) / 16).clamp(256, PAGES_PER_PIECE);
        let piece = |first| format!("ONLY {heap} WHERE {}", pages(first, first + step));
        pieces.extend((0..size.int(0)).step_by(step as usize).map(piece));
    }
    if pieces.len() < 2 {
        return selection.read(postgres, &table.from, &mut |rows| sink(0, rows));
    }

    let snapshot = in_snapshot.then(|| postgres.select_one("SELECT pg_export_snapshot()")).transpose()?;
    let next = AtomicUsize::new(0);
    let step = |postgres: &Postgres, lane| match pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
        Some(piece) => selection.read(postgres, piece, &mut |rows| sink(lane, rows)).map(|()| true),
        None => Ok(false),
    };
    let server = &postgres.server;
    let other = |lane| {
        let postgres = Postgres::connect_politely(server).ok()?;
        if let Some(snapshot) = &snapshot {
            let id = literal(snapshot.text(0));
            postgres
                .execute(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {id}"))
                .ok()?;
        }
        Some(move || step(&postgres, lane))
    };
    lanes::run(|| step(postgres, 0), other)
}

/// A table `k` of these values, as `p0`, `p1` and so on, numbered by `n` from 1.
fn values_table(natives: &[&str], arrays: impl Iterator<Item = String>) -> String {
    // An array cannot hold arrays, and not every type's array is parted by commas.
    let is_direct = |native: &str| ["bigint", "integer", "smallint", "uuid"].contains(&native);
    let arrays = list(natives.iter().zip(arrays), |(native, array)| {
        format!("unnest({}::{}[])", literal(&array), if is_direct(native) { native } else { "text" })
    });
    let casts = list(natives.iter().enumerate(), |(index, native)| format!("p{index}::{native}"));
    let names = list(0..natives.len(), |index| format!("p{index}"));
    format!("(SELECT {casts}, n FROM ROWS FROM ({arrays}) WITH ORDINALITY u({names}, n)) k({names}, n)")
}

pub fn spell(part: &Part) -> Cow<'_, str> {
    match part {
        Part::Int(number) => number.to_string().into(),
        Part::Real(bits) => format!("{:?}", f64::from_bits(*bits)).into(),
        Part::Text(text) => text.into(),
        Part::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
    }
}

pub fn lookup(postgres: &Postgres, types: &Types, table: &Table, keys: &[Key], sink: &mut Rows) -> Result<()> {
    let (natives, on): (Vec<_>, _) = if table.key.is_empty() {
        (vec!["oid", "tid"], "t.tableoid = k.p0 AND t.ctid = k.p1".into())
    } else {
        let same = |(part, column): (usize, &Column)| {
            types.identical(column, &format!("t.{}", ident(&column.name)), &format!("k.p{part}"))
        };
        (
            table.key_columns().map(|column| &*column.native).collect(),
            join(table.key_columns().enumerate(), " AND ", same),
        )
    };
    let arrays = (0..natives.len()).map(|part| array_literal(keys.iter().map(|key| key.get(part).map(spell))));
    let selection = Selection::new(types, &table.lookup_columns(), |index, column| {
        match (table.key.iter().position(|&key| key == index), index.checked_sub(table.columns.len())) {
            (Some(part), _) => format!("k.p{part}"),
            (_, None) => format!("t.{}", ident(&column.name)),
            (_, Some(0)) => "t.tableoid IS NOT NULL".into(),
            (_, Some(_)) => "k.n - 1".into(),
        }
    });
    selection.read(postgres, &format!("{} LEFT JOIN {} t ON {on}", values_table(&natives, arrays), table.from), sink)
}

pub fn within(
    postgres: &Postgres,
    partition: &Partition,
    columns: &[Column],
    rows: &RecordBatch,
) -> Result<BooleanArray> {
    let natives: Vec<_> = columns.iter().map(|column| &*column.native).collect();
    let arrays =
        rows.columns().iter().map(|array| array_literal((0..rows.num_rows()).map(|row| render::text(array, row))));
    let names = list(columns.iter().enumerate(), |(index, column)| format!("p{index} AS {}", ident(&column.name)));
    let from = format!(
        "(SELECT {names}, n AS _oncommit_row FROM {}) t ORDER BY _oncommit_row",
        values_table(&natives, arrays)
    );
    let condition = |_, _: &Column| format!("({}) IS TRUE", partition.condition);
    let mut inside = Vec::new();
    transaction(postgres, || {
        // The condition was stored in the warehouse, so it gets no right to write here.
        postgres.execute("SET TRANSACTION READ ONLY")?;
        Selection::new(&Types::default(), &[Column::new("inside", ColumnType::Bool)], condition).read_query(
            postgres,
            &from,
            &mut |rows| {
                inside.extend(rows.column(0).as_boolean().values());
                Ok(())
            },
        )
    })?;
    Ok(inside.into())
}
