//! Turns pgoutput's messages into changes.
//!
//! A row goes to the warehouse as it was logged only if the message holds all of it, in today's
//! columns and types. Otherwise its key is read again, and if even that is in doubt the table is
//! recopied.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use oncommit_core::*;

use crate::catalog::Catalog;
use crate::decode::{Cursor, Decoder, EPOCH_MICROS};
use crate::rows::garbled;

const BYTES_PER_SHARE: usize = 8 << 20;

/// Which transactions a snapshot sees.
pub struct Snapshot {
    next: u64,
    running: Vec<u64>,
}

impl Snapshot {
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split([':', ',']).skip(1).filter(|part| !part.is_empty()).map(|part| part.parse().ok());
        Some(Self { next: numbers.next()??, running: numbers.collect::<Option<_>>()? })
    }

    /// The WAL has only the low half of a transaction's id.
    fn sees(&self, xid: u32) -> bool {
        let age = (self.next as u32).wrapping_sub(xid) as i32;
        age > 0 && self.running.binary_search(&self.next.wrapping_sub(age as u64)).is_err()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Value<'a> {
    Known(Option<&'a [u8]>),
    /// Stored out of line and left as it was, or sent as text.
    Unknown,
}

/// Gathers some of a table's columns from its logged rows.
struct Gatherer {
    /// Each column, with its place in a logged row.
    columns: Vec<(Decoder, usize)>,
    batch: BatchBuilder,
}

impl Gatherer {
    /// None unless every column is logged in a form that we can decode.
    fn new(columns: Vec<Column>, logged: &[(&str, i64)], table: &Table, catalog: &Catalog) -> Option<Self> {
        let type_ids = &catalog.layouts.get(&table.name)?.type_ids;
        let find = |column: &Column| {
            let place = logged.iter().position(|(name, id)| *name == column.name && type_ids.get(*name) == Some(id))?;
            Some((Decoder::new(column, catalog.types.wire(column)?), place))
        };
        let found = columns.iter().map(find).collect::<Option<_>>()?;
        Some(Self { columns: found, batch: BatchBuilder::new(&Table { columns, ..Table::default() }.lookup_columns()) })
    }

    fn is_whole(&self, row: &[Value]) -> bool {
        self.columns.iter().all(|(_, place)| matches!(row.get(*place), Some(Value::Known(_))))
    }

    /// None if a value does not fit, which spoils the batch.
    fn push(&mut self, row: &[Value], is_present: bool, at: i64) -> Option<()> {
        for ((decoder, place), builder) in self.columns.iter().zip(&mut self.batch.columns) {
            let Value::Known(value) = row.get(*place)? else { return None };
            decoder.push(builder, *value)?;
        }
        self.batch.end_marked_row(is_present, at, 0);
        Some(())
    }
}

/// A table that is loaded.
struct Relation {
    table: usize,
    rows: Option<Gatherer>,
    /// None once the table is to be recopied.
    keys: Option<Gatherer>,
}

impl Relation {
    fn add(&mut self, row: &[Value], is_present: bool, at: i64) {
        let gatherer = self.rows.as_mut().filter(|rows| rows.is_whole(row)).or(self.keys.as_mut());
        if gatherer.and_then(|gatherer| gatherer.push(row, is_present, at)).is_none() {
            (self.rows, self.keys) = (None, None);
        }
    }

    fn take(&mut self, changes: &mut Vec<Change>) -> Result<()> {
        let table = self.table;
        let Some(keys) = &mut self.keys else {
            changes.push(Change::Whole { table });
            return Ok(());
        };
        if let Some([parts @ .., _, times]) = keys.batch.take()?.as_ref().map(|keys| keys.columns()) {
            let times = times.as_primitive::<Int64Type>().values();
            changes.extend(keys_of(parts).into_iter().zip(times).map(|(key, &at)| Change::Key { table, key, at }));
        }
        let rows = self.rows.as_mut().map(|rows| rows.batch.take()).transpose()?;
        changes.extend(rows.flatten().map(|rows| Change::Rows { table, rows }));
        Ok(())
    }
}

pub struct Reader {
    snapshot: Snapshot,
    previous: Option<Snapshot>,
    /// With whether the batch has had a change to it. None for a table that is not loaded.
    relations: HashMap<i32, Option<(Relation, bool)>>,
    /// The commit time of the transaction being read, if it belongs to the batch.
    at: Option<i64>,
    changes: Vec<Change>,
    bytes: usize,
    pub first_commit: Option<i64>,
    /// Where the first commit that the snapshot does not see begins.
    pub first_unseen: Option<u64>,
}

impl Reader {
    pub fn new(snapshot: Snapshot, previous: Option<Snapshot>) -> Self {
        let (relations, changes) = Default::default();
        Self { snapshot, previous, relations, at: None, changes, bytes: 0, first_commit: None, first_unseen: None }
    }

    /// Says whether a share is ready to take.
    pub fn read(&mut self, message: &[u8], tables: &[Table], catalog: &Catalog) -> Result<bool> {
        self.bytes += message.len();
        let mut message = Cursor(message);
        match message.byte().ok_or_else(garbled)? {
            b'B' => self.begin(message),
            b'R' => {
                let id = message.i32().ok_or_else(garbled)?;
                if let Some(Some((mut old, true))) = self.relations.remove(&id) {
                    old.take(&mut self.changes)?;
                }
                relation(id, message, tables, catalog)
                    .map(|found| drop(self.relations.insert(id, found.map(|it| (it, false)))))
            }
            kind @ (b'I' | b'U' | b'D') => self.change(kind, message),
            // A commit, an origin, a type's name, and a TRUNCATE, which the table's stamp shows.
            b'C' | b'O' | b'Y' | b'T' => Some(()),
            kind => {
                let error = Error::refused(format!(
                    "the slot holds a kind of message that is new to us, {:?}",
                    char::from(kind)
                ));
                return Err(error.help("upgrade oncommit, or set capture = \"triggers\""));
            }
        }
        .ok_or_else(garbled)?;
        Ok(self.bytes >= BYTES_PER_SHARE)
    }

    pub fn take(&mut self) -> Result<Vec<Change>> {
        self.bytes = 0;
        for (relation, has_changed) in self.relations.values_mut().flatten() {
            if std::mem::take(has_changed) {
                relation.take(&mut self.changes)?;
            }
        }
        Ok(std::mem::take(&mut self.changes))
    }

    fn begin(&mut self, mut message: Cursor) -> Option<()> {
        let (commit, at, xid) =
            (message.i64()? as u64, message.i64()?.checked_add(EPOCH_MICROS)?, message.i32()? as u32);
        if !self.snapshot.sees(xid) {
            self.first_unseen.get_or_insert(commit);
        }
        let is_loaded = self.previous.as_ref().is_some_and(|previous| previous.sees(xid));
        self.at = (self.snapshot.sees(xid) && !is_loaded).then_some(at);
        Some(())
    }

    fn change(&mut self, kind: u8, mut message: Cursor) -> Option<()> {
        let Some(at) = self.at else { return Some(()) };
        self.first_commit.get_or_insert(at);
        let Some((relation, has_changed)) = self.relations.get_mut(&message.i32()?)? else { return Some(()) };
        *has_changed = true;
        let old = if message.0.first()? == &b'N' { Vec::new() } else { tuple(&mut message)? };
        if !old.is_empty() {
            relation.add(&old, false, at);
        }
        if kind != b'D' {
            let mut new = tuple(&mut message)?;
            // The old row holds a key that is stored out of line. Its other NULLs may only mean "not logged".
            let kept =
                new.iter_mut().zip(old).filter(|(new, old)| **new == Value::Unknown && *old != Value::Known(None));
            kept.for_each(|(new, old)| *new = old);
            relation.add(&new, true, at);
        }
        Some(())
    }
}

fn relation(id: i32, mut message: Cursor, tables: &[Table], catalog: &Catalog) -> Option<Option<Relation>> {
    let Some(index) = tables.iter().position(|table| table.id == Some((id as u32).into())) else { return Some(None) };
    let (_schema, _name, _identity, table) = (message.name()?, message.name()?, message.byte()?, &tables[index]);
    let (mut logged, mut identity) = (Vec::new(), Vec::new());
    for _ in 0..message.i16()? {
        let (flags, name, type_id, _modifier) =
            (message.byte()?, message.name()?, message.i32()? as u32, message.i32()?);
        logged.push((name, type_id.into()));
        identity.extend((flags & 1 == 1).then_some(name));
    }
    let is_identified = !table.key.is_empty() && table.key_columns().all(|column| identity.contains(&&*column.name));
    let keys = Gatherer::new(table.key_columns().cloned().collect(), &logged, table, catalog).filter(|_| is_identified);
    Some(Some(Relation { table: index, rows: Gatherer::new(table.columns.clone(), &logged, table, catalog), keys }))
}

fn tuple<'a>(message: &mut Cursor<'a>) -> Option<Vec<Value<'a>>> {
    let (_role, count) = (message.byte()?, message.i16()?);
    let mut values = Vec::with_capacity(usize::try_from(count).ok()?);
    for _ in 0..count {
        values.push(match message.byte()? {
            b'n' => Value::Known(None),
            b'b' => Value::Known(message.value()?),
            b'u' => Value::Unknown,
            b't' => message.value().map(|_| Value::Unknown)?,
            _ => return None,
        });
    }
    Some(values)
}

#[test]
fn fuzz_messages() {
    let column = |name, native: &str, ty| Column { native: native.into(), ..Column::new(name, ty) };
    let columns = vec![column("id", "integer", ColumnType::Int32), column("v", "text", ColumnType::Text)];
    let tables = [Table { id: Some(7), columns, key: vec![0], ..Table::default() }];
    let layout =
        crate::catalog::Layout { type_ids: [("id".into(), 23), ("v".into(), 25)].into(), ..Default::default() };
    let catalog = Catalog { layouts: [(tables[0].name.clone(), layout)].into(), ..Catalog::default() };
    let messages: [&[u8]; 4] = [
        b"B\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\x05",
        b"R\0\0\0\x07s\0t\0d\0\x02\x01id\0\0\0\0\x17\xff\xff\xff\xff\0v\0\0\0\0\x19\xff\xff\xff\xff",
        b"I\0\0\0\x07N\0\x02b\0\0\0\x04\0\0\0\x01b\0\0\0\x01a",
        b"U\0\0\0\x07K\0\x02b\0\0\0\x04\0\0\0\x01nN\0\x02b\0\0\0\x04\0\0\0\x02u",
    ];
    let read = |stream: &[u8]| {
        let mut reader = Reader::new(Snapshot::parse("9:9:").unwrap(), None);
        stream.split(|byte| *byte == b'|').try_for_each(|message| reader.read(message, &tables, &catalog).map(drop))?;
        reader.take()
    };
    assert_eq!(read(&messages.join(&b'|')).unwrap().len(), 3);
    oncommit_fuzz::bytes(&[messages.join(&b'|')], |stream| _ = read(stream));
}
