//! One client, from its sign-in until it leaves.

use std::collections::HashMap;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use oncommit_core::lanes::locked;
use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};

use crate::extended::{Portal, Prepared};
use crate::listen::random;
use crate::query::{self, Chunk, Job, Piece, Running, Settings, Task};
use crate::statement::{self, REPORTED, SETTINGS, Statement};
use crate::wire::{Fault, Result, Wire};
use crate::{MOST_QUERIES, Port, login};

pub struct Session<'a> {
    port: &'a Arc<Port>,
    pub wire: Wire,
    key: (i32, i32),
    database: String,
    settings: Settings,
    /// In a transaction, the settings that its commit and its rollback would leave.
    transaction: Option<[Settings; 2]>,
    pub prepared: HashMap<String, Prepared>,
    pub portals: HashMap<String, Portal>,
}

/// A query whose columns are known, and how far its rows have been sent.
pub struct Cursor {
    running: Running,
    pub fields: Vec<FieldDescription>,
    chunk: Chunk,
    sent: usize,
}

pub fn attend(port: &Arc<Port>, stream: TcpStream) -> Result<()> {
    let (mut wire, key) =
        (Wire::new(stream)?, (i32::from_be_bytes(random()?) & i32::MAX, i32::from_be_bytes(random()?)));
    let farewell = |wire: &mut Wire, fault: Fault| wire.send(fault.response("FATAL")).and_then(|()| wire.flush());
    let database = match login::log_in(port, &mut wire) {
        Ok(Some(database)) => database,
        Ok(None) => return Ok(()),
        Err(fault) => return farewell(&mut wire, fault),
    };
    let (settings, transaction, prepared, portals) = Default::default();
    let mut session = Session { port, wire, key, database, settings, transaction, prepared, portals };
    let ended = session.converse();
    locked(&port.sessions).remove(&key);
    ended.or_else(|fault| farewell(&mut session.wire, fault))
}

impl Session<'_> {
    fn converse(&mut self) -> Result<()> {
        self.wire.settle(self.port.timeout.max(Duration::from_secs(1)))?;
        for (name, value) in &SETTINGS[..REPORTED] {
            self.wire.send(ParameterStatus::new(name.to_string(), value.to_string()))?;
        }
        self.wire.send(BackendKeyData::new(self.key.0, SecretKey::I32(self.key.1)))?;
        self.ready()?;
        // After an error, the rest of an extended query is dropped.
        let mut is_skipping = false;
        loop {
            match self.wire.receive()? {
                Request::Terminate(_) => return Ok(()),
                Request::Sync(_) => {
                    is_skipping = false;
                    self.ready()?;
                }
                _ if is_skipping => {}
                Request::Query(query) => {
                    let answered = self.simple(&query.query);
                    self.tell(answered).and_then(|_| self.ready())?;
                }
                request => {
                    let answered = self.extended(request);
                    is_skipping = self.tell(answered)?;
                }
            }
        }
    }

    /// Says whether there was an error. None spoils a transaction, since nothing is written.
    fn tell(&mut self, result: Result<()>) -> Result<bool> {
        match result {
            Err(fault) if fault.code != Fault::BROKEN => self.wire.send(fault.response("ERROR")).map(|()| true),
            result => result.map(|()| false),
        }
    }

    fn ready(&mut self) -> Result<()> {
        if self.transaction.is_none() {
            self.portals.clear();
        }
        let status = if self.transaction.is_some() { TransactionStatus::Transaction } else { TransactionStatus::Idle };
        self.wire.send(ReadyForQuery::new(status))
    }

    fn simple(&mut self, sql: &str) -> Result<()> {
        let mut statements = statement::split(sql);
        statements.extend(statements.is_empty().then_some(Statement::Empty));
        statements.into_iter().try_for_each(|statement| {
            let Statement::Select(sql) = statement else {
                if let Statement::Fetch(name, _) = &statement {
                    self.describe_portal(name.clone())?;
                }
                return self.obey(statement);
            };
            let mut cursor = self.open(sql, Task::Run(Vec::new()))?;
            self.describe(&cursor.fields)?;
            self.fetch(&mut cursor, usize::MAX).and_then(|count| self.complete(format!("SELECT {count}")))
        })
    }

    /// Any statement but a SELECT.
    pub fn obey(&mut self, statement: Statement) -> Result<()> {
        let tag = match statement {
            Statement::Empty | Statement::Select(_) => return self.wire.send(EmptyQueryResponse::new()),
            Statement::Ignored(tag) => tag,
            Statement::Declare(name, sql) => {
                self.add_portal(name.clone(), Statement::Select(sql), Vec::new())?;
                self.with_portal(name, |_, _| Ok("DECLARE CURSOR"))?
            }
            Statement::Fetch(name, most) => {
                let count = self.with_portal(name, |session, portal| {
                    portal.cursor.as_mut().map_or(Ok(0), |cursor| session.fetch(cursor, most))
                })?;
                return self.complete(format!("FETCH {count}"));
            }
            Statement::Close(name) => {
                self.portals.retain(|known, _| *known != name && name != "all");
                "CLOSE CURSOR"
            }
            Statement::Begin => {
                self.transaction.get_or_insert_with(|| [self.settings.clone(), self.settings.clone()]);
                "BEGIN"
            }
            Statement::End(tag) => {
                if let Some([committed, undone]) = self.transaction.take() {
                    self.settings = if tag == "COMMIT" { committed } else { undone };
                }
                self.portals.clear();
                tag
            }
            Statement::Deallocate(name) => {
                self.prepared.retain(|known, _| name.as_ref().is_some_and(|name| name != known));
                "DEALLOCATE"
            }
            Statement::Set { name, value, is_local } => {
                let change = |settings: &mut Settings| {
                    settings.remove(name);
                    settings.extend(value.clone().map(|value| (name, value)));
                };
                let before = self.settings.clone();
                change(&mut self.settings);
                let tried = self.open("SELECT 1".into(), Task::Describe);
                match &mut self.transaction {
                    Some([committed, _]) if tried.is_ok() && !is_local => change(committed),
                    transaction if tried.is_err() || is_local && transaction.is_none() => self.settings = before,
                    _ => {}
                }
                tried.map(|_| "SET")?
            }
            Statement::Reset | Statement::Discard => {
                self.settings.clear();
                self.transaction.iter_mut().for_each(|[committed, _]| committed.clear());
                self.prepared.retain(|_, _| matches!(statement, Statement::Reset));
                "RESET"
            }
        };
        self.complete(tag.into())
    }

    pub fn complete(&mut self, tag: String) -> Result<()> {
        self.wire.send(CommandComplete::new(tag))
    }

    pub fn start(&mut self, sql: String, task: Task) -> Result<Running> {
        let cursors = self.portals.values().filter_map(|portal| portal.cursor.as_ref());
        if cursors.filter(|cursor| cursor.running.is_under_way()).count() >= MOST_QUERIES {
            return Err(Fault::new("54000", "the session's cursors leave no room for a query: close one"));
        }
        let running = query::start(
            self.port,
            Job { database: self.database.clone(), settings: self.settings.clone(), sql, task },
        );
        let mut sessions = locked(&self.port.sessions);
        let halts = sessions.entry(self.key).or_default();
        halts.retain(|halt| Arc::strong_count(halt) > 1);
        halts.push(running.halt.clone());
        Ok(running)
    }

    pub fn open(&mut self, sql: String, task: Task) -> Result<Cursor> {
        let running = self.start(sql, task)?;
        let fields = if let Piece::Columns(fields) = running.next(&self.wire)? { fields } else { Vec::new() };
        Ok(Cursor { running, fields, chunk: Chunk::default(), sent: 0 })
    }

    pub fn describe(&mut self, fields: &[FieldDescription]) -> Result<()> {
        let copy = |it: &FieldDescription| {
            FieldDescription::new(it.name.clone(), 0, 0, it.type_id, it.type_size, it.type_modifier, it.format_code)
        };
        self.wire.send(RowDescription::new(fields.iter().map(copy).collect()))
    }

    /// Sends up to `most` rows, and counts them.
    pub fn fetch(&mut self, cursor: &mut Cursor, most: usize) -> Result<usize> {
        let mut count = 0;
        while count < most {
            let (from, ends) = (cursor.sent, &cursor.chunk.ends);
            if from == ends.len() {
                let Piece::Rows(chunk) = cursor.running.next(&self.wire)? else { break };
                (cursor.chunk, cursor.sent) = (chunk, 0);
                continue;
            }
            cursor.sent = ends.len().min(from.saturating_add(most - count));
            count += cursor.sent - from;
            self.wire.send_bytes(
                &cursor.chunk.bytes[from.checked_sub(1).map_or(0, |row| ends[row])..ends[cursor.sent - 1]],
            )?;
        }
        Ok(count)
    }
}
