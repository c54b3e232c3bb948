//! One query on a thread of its own, and the limits that keep it from stalling a load.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use oncommit_core::sql::{list, literal};
use oncommit_core::{Connection, Error, stop};
use oncommit_duckdb::DuckDb;
use pgwire::messages::data::FieldDescription;

use crate::cells::{self, Shape};
use crate::wire::{Fault, Result, Wire};
use crate::{Port, catalog, types};

const GLANCE: Duration = Duration::from_millis(20);
/// Sorts, joins and groupings spill to disk beyond this share of the warehouse's memory.
const SHARE: u64 = 8;
/// DuckDB does not count every value. A query is stopped once the process has grown by the first of
/// these under it, and is the second above the warehouse's own limit.
const UNCOUNTED: [u64; 2] = [200 << 20, 500 << 20];

pub enum Task {
    Describe,
    /// The types of so many parameters.
    Infer(usize),
    /// With the formats that the client wants its columns in.
    Run(Vec<i16>),
}

pub type Settings = HashMap<&'static str, String>;

pub struct Job {
    pub database: String,
    pub settings: Settings,
    pub sql: String,
    pub task: Task,
}

pub enum Piece {
    Parameters(Vec<u32>),
    Columns(Vec<FieldDescription>),
    Rows(Chunk),
    End,
}

/// Rows as the protocol has them, and where each ends.
#[derive(Default)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
}

/// Why a query must end early. The first reason stands.
#[derive(Default)]
pub struct Halt(OnceLock<Fault>);

impl Halt {
    pub fn halt(&self, fault: Fault) {
        self.0.set(fault).ok();
    }

    fn check(&self) -> Result<()> {
        self.0.get().cloned().map_or(Ok(stop::check()?), Err)
    }
}

/// Dropping it ends the query.
pub struct Running {
    pieces: Receiver<Piece>,
    thread: JoinHandle<()>,
    pub halt: Arc<Halt>,
}

impl Running {
    pub fn is_under_way(&self) -> bool {
        !self.thread.is_finished()
    }
    pub fn next(&self, wire: &Wire) -> Result<Piece> {
        loop {
            self.halt.check()?;
            match self.pieces.recv_timeout(GLANCE * 5) {
                Ok(piece) => return Ok(piece),
                Err(RecvTimeoutError::Disconnected) => return self.halt.check().map(|()| Piece::End),
                Err(RecvTimeoutError::Timeout) if wire.has_hung_up() => {
                    return Err(Fault::broken("the client has gone"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.halt.halt(Fault::new("57014", "it was closed"));
    }
}

pub fn start(port: &Arc<Port>, job: Job) -> Running {
    let ((sender, pieces), halt) = (mpsc::sync_channel(4), Arc::<Halt>::default());
    let query = Query { port: port.clone(), deadline: Instant::now() + port.timeout, halt: halt.clone(), sender };
    let thread = thread::spawn(move || query.run(job).unwrap_or_else(|fault| query.halt.halt(fault)));
    Running { pieces, thread, halt }
}

struct Query {
    port: Arc<Port>,
    deadline: Instant,
    halt: Arc<Halt>,
    sender: SyncSender<Piece>,
}

impl Query {
    fn check(&self) -> Result<()> {
        if Instant::now() > self.deadline {
            let error =
                Error::refused(format!("canceling statement due to statement timeout, of {:?}", self.port.timeout));
            self.halt.halt(Fault { code: "57014", error: error.help("narrow it, or raise `timeout` in [sql]") });
        }
        self.halt.check()
    }

    fn send(&self, mut piece: Piece) -> Result<()> {
        let mut pause = Duration::from_micros(100);
        while let Err(TrySendError::Full(unsent)) = self.sender.try_send(piece) {
            self.check()?;
            thread::sleep(pause);
            (piece, pause) = (unsent, (pause * 2).min(GLANCE));
        }
        self.check()
    }

    fn run(&self, job: Job) -> Result<()> {
        let _seat = loop {
            if let Some(seat) = self.check().map(|()| self.port.seats.take(GLANCE))? {
                break seat;
            }
        };
        let (file, access) = &self.port.warehouses[&job.database];
        let duck = DuckDb::open(file, *access)?;
        let limit = duck.select_one("SELECT parse_formatted_bytes(current_setting('memory_limit'))")?.int(0) as u64;
        duck.execute(&format!("SET operator_memory_limit = '{}B'", limit / SHARE))?;
        let (cancel, (done, ended), before) = (duck.canceller(), mpsc::channel::<()>(), resident_bytes());
        thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
                    if resident_bytes() > (before + UNCOUNTED[0]).max(limit + UNCOUNTED[1]) {
                        self.halt.halt(Fault::new("53200", "the query took too much memory: narrow it"));
                    }
                    // Again and again, since one that comes between two statements is lost.
                    self.check().unwrap_or_else(|_| cancel());
                }
            });
            let answered = self.answer(&duck, job);
            drop(done);
            answered
        })
    }

    fn answer(&self, duck: &DuckDb, job: Job) -> Result<()> {
        let sql = catalog::translate(duck, &job)?;
        for (name, value) in &job.settings {
            let value = if *name == "search_path" { catalog::search_path(duck, value)? } else { value.clone() };
            duck.execute(&format!("SET SESSION {name} = {}", literal(&value)))?;
        }
        let select = duck.admit(&sql)?;
        if let Task::Infer(count) = job.task {
            let found = duck.parameters_of(&select)?;
            let oid = |number| types::of_duckdb(found.get(&number).map_or("", String::as_str)).oid;
            return self.send(Piece::Parameters((1..=count).map(oid).collect()));
        }
        let (columns, formats) =
            (duck.headings_of(&select)?, if let Task::Run(formats) = &job.task { &formats[..] } else { &[] });
        let shapes: Vec<_> = columns
            .iter()
            .enumerate()
            .map(|(index, (_, ty))| Shape::new(ty, cells::is_binary(formats, index)))
            .collect();
        self.send(Piece::Columns(
            columns.into_iter().zip(&shapes).map(|((name, _), shape)| shape.field(name)).collect(),
        ))?;
        if matches!(job.task, Task::Describe) {
            return Ok(());
        }
        let values = list(shapes.iter().zip(1..), |(shape, number)| shape.select(&format!("#{number}")));
        Ok(duck.stream_of(&select, &values, &mut |rows| {
            self.send(Piece::Rows(cells::encode(&shapes, &rows)?)).map_err(|it| it.error)
        })?)
    }
}

/// Zero where the system does not say.
fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    kilobytes.unwrap_or_default() << 10
}
