//! The few things that can be asked of a DuckDB file, and how the process that holds it does them.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, ListArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use duckdb::Connection;
use oncommit_core::{ColumnType, Error, Kind, Place, Result, Rows, render, stop};
use serde::{Deserialize, Serialize};

use crate::error::{is_fatal, translate};
use crate::holder::{CATALOG, Instance};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Gives the number of rows changed.
    Execute(String),
    Stream(String),
    Append(Place),
    /// Gives 1 if it was taken.
    Lock(String, Duration),
    Unlock(String),
    /// Gives 1 if the memory limit was raised.
    MakeRoom(u32),
    /// Has every session let go of the file, so that it is closed.
    Close,
}

pub trait Session: Send {
    /// `rows` go with an append, and `sink` takes a stream.
    fn ask(&self, request: Request, rows: Option<&RecordBatch>, sink: &mut Rows) -> Result<u64>;

    fn canceller(&self) -> Arc<stop::Cancel>;
}

pub struct Local {
    connection: Connection,
    pub cancel: Arc<stop::Cancel>,
    locks: RefCell<Vec<String>>,
    is_copying: Cell<bool>,
    /// Keeps the memory limit raised.
    claim: Cell<Option<Arc<()>>>,
    /// Whether the session may be set to keep rows in order, as no INSERT may be.
    keeps_order: Cell<bool>,
    instance: Arc<Instance>,
}

impl Local {
    pub fn new(instance: &Arc<Instance>) -> Result<Self> {
        let connection = instance.connect()?;
        let running = connection.interrupt_handle();
        let cancel = stop::cancel_with(move || running.interrupt());
        Ok(Self {
            connection,
            cancel,
            locks: RefCell::default(),
            is_copying: Cell::new(false),
            claim: Cell::new(None),
            keeps_order: Cell::new(false),
            instance: instance.clone(),
        })
    }

    fn fail(&self, error: duckdb::Error) -> Error {
        self.instance.is_broken.fetch_or(is_fatal(&error.to_string()), Relaxed);
        stop::check().err().unwrap_or_else(|| translate(error))
    }

    fn keep_order(&self, keeps: bool) -> Result<()> {
        if keeps || self.keeps_order.get() {
            self.keeps_order.set(true);
            let set = self.connection.execute_batch(&format!("SET SESSION preserve_insertion_order = {keeps}"));
            set.map_err(|error| self.fail(error))?;
            self.keeps_order.set(keeps);
        }
        Ok(())
    }

    fn stream(&self, sql: &str, sink: &mut Rows) -> Result<u64> {
        let _running = self.instance.queries.read();
        // Without this, DuckDB's threads hand over even sorted rows in any order.
        if oncommit_core::sql::mentions(sql, "order") {
            self.keep_order(true)?;
        }
        let mut statement = self.connection.prepare(sql).map_err(|error| self.fail(error))?;
        for rows in statement.stream_arrow([]).map_err(|error| self.fail(error))? {
            sink(rows.map_err(|error| self.fail(error))?)?;
        }
        Ok(0)
    }

    fn append(&self, place: &Place, rows: RecordBatch) -> duckdb::Result<()> {
        let (catalog, schema, table) = match place {
            Place::Table(table) => (CATALOG, table.schema.as_deref(), &table.name),
            Place::Scratch(name) => ("temp", None, name),
        };
        let mut appender = self.connection.appender_to_catalog_and_db(table, catalog, schema.unwrap_or("main"))?;
        appender.append_record_batch(rows)?;
        // Dropping it would flush too, and swallow the error.
        appender.flush()
    }
}

impl Session for Local {
    fn canceller(&self) -> Arc<stop::Cancel> {
        self.cancel.clone()
    }
    fn ask(&self, request: Request, rows: Option<&RecordBatch>, sink: &mut Rows) -> Result<u64> {
        // A load unlocks after every batch, and all the while that it is idle.
        if matches!(request, Request::Unlock(_)) && self.instance.memory.is_raised_in_vain() {
            self.instance.rest();
        }
        let _active = self.instance.activity.read();
        // A transaction that has failed takes nothing but its ROLLBACK.
        if matches!(&request, Request::Execute(sql) if sql != "ROLLBACK") || matches!(request, Request::Append(_)) {
            self.keep_order(false)?;
        }
        match request {
            Request::Execute(sql) => {
                self.instance.memory.count_write();
                let done = self.connection.execute(&sql, []).map(|rows| rows as u64).map_err(|it| self.fail(it));
                // In DuckDB 2.0.0, a DELETE that runs out of memory can leave rows locked until the file is closed.
                let is_stuck = sql.starts_with("DELETE") && done.as_ref().is_err_and(|it| it.kind == Kind::Cramped);
                self.instance.is_spent.fetch_or(is_stuck, Relaxed);
                done
            }
            Request::Stream(sql) => self.stream(&sql, sink),
            Request::Append(place) => {
                if matches!(place, Place::Table(_)) && !self.is_copying.replace(true) {
                    self.instance.count_copier(1);
                }
                let rows = rows.map(with_intervals_as_text).transpose()?;
                rows.map_or(Ok(()), |rows| self.append(&place, rows)).map(|()| 0).map_err(|error| self.fail(error))
            }
            Request::Lock(name, wait) => {
                let taken = self.instance.lock(&name, wait);
                self.locks.borrow_mut().extend(taken.then_some(name));
                Ok(taken.into())
            }
            Request::MakeRoom(_) if self.instance.is_spent.load(Relaxed) => {
                Err(Error::busy("the file is being closed"))
            }
            Request::MakeRoom(steps) => {
                self.claim.set(Some(self.instance.memory.claim.clone()));
                self.instance.make_room(steps).map(u64::from)
            }
            Request::Close => {
                self.instance.is_spent.store(true, Relaxed);
                Ok(0)
            }
            Request::Unlock(name) => {
                self.locks
                    .borrow_mut()
                    .extract_if(.., |held| *held == name)
                    .for_each(|name| self.instance.unlock(&name));
                Ok(0)
            }
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // Whoever takes a lock next must not meet our transaction. There may be none.
        self.connection.execute_batch("ROLLBACK").ok();
        if self.is_copying.get() {
            self.instance.count_copier(-1);
        }
        self.locks.get_mut().iter().for_each(|name| self.instance.unlock(name));
    }
}

/// The driver's appender turns a NULL interval into zero, so intervals go as text for DuckDB to cast.
fn with_intervals_as_text(rows: &RecordBatch) -> Result<RecordBatch> {
    let spell = |array: &ArrayRef| -> ArrayRef {
        Arc::new(StringArray::from_iter((0..array.len()).map(|row| render::text(array, row))))
    };
    let (mut fields, mut arrays) = (rows.schema_ref().fields().to_vec(), rows.columns().to_vec());
    for (field, array) in fields.iter_mut().zip(&mut arrays) {
        *array = match array.data_type() {
            DataType::Interval(_) => spell(array),
            DataType::List(item) if matches!(item.data_type(), DataType::Interval(_)) => {
                let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
                Arc::new(ListArray::try_new(ColumnType::Text.field("item").into(), offsets, spell(&items), nulls)?)
            }
            _ => continue,
        };
        *field = Field::new(field.name(), array.data_type().clone(), true).into();
    }
    Ok(RecordBatch::try_new(Schema::new(fields).into(), arrays)?)
}
