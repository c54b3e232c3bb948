//! Runs a load's statements, each write as an INSERT, and keeps a transaction's out of sight until it commits.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use oncommit_core::crash::Point;
use oncommit_core::sql::{ident, list, respell};
use oncommit_core::*;

use crate::connection::Http;
use crate::session::{Intent, Session};
use crate::statement::{Scope, Statement, is_scratch, view_of};
use crate::stored::{self, GONE, ID, NEW_ID, Stored};

pub struct Writer {
    pub home: Http,
    /// Siblings share it, so that they are fenced off together. A reader never opens it.
    session: Arc<OnceLock<Session>>,
    /// In a transaction, each table that it has written, with the one that holds those writes.
    overlays: RefCell<Option<Vec<(String, String)>>>,
    /// Whether the transaction is to leave no trace of what it removes.
    pub scrubs: Cell<bool>,
    known: RefCell<HashMap<String, Arc<Stored>>>,
}

impl Writer {
    pub fn new(home: Http) -> Self {
        let (session, overlays, scrubs, known) = Default::default();
        Self { home, session, overlays, scrubs, known }
    }

    pub fn sibling(&self) -> Self {
        Self { session: self.session.clone(), ..Self::new(self.home.clone()) }
    }

    pub fn session(&self) -> Result<&Session> {
        match self.session.get() {
            Some(session) => Ok(session),
            None => Session::open(&self.home).map(|opened| self.session.get_or_init(|| opened)),
        }
    }

    /// For a query, which may name a scratch table if there is any.
    pub fn http(&self) -> &Http {
        self.session.get().map_or(&self.home, |session| &session.http)
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.session()?.http.run(sql)
    }

    pub fn stored(&self, table: &str) -> Result<Arc<Stored>> {
        let known = self.known.borrow().get(table).cloned();
        let stored = known.map_or_else(|| Stored::find(self.http(), table, is_scratch(table)).map(Arc::new), Ok)?;
        self.known.borrow_mut().insert(table.into(), stored.clone());
        Ok(stored)
    }

    /// To be called once another process may have rebuilt a table.
    pub fn forget(&self) {
        self.known.take();
    }

    fn overlay(&self, table: &str) -> Option<String> {
        self.overlays.borrow().iter().flatten().find(|(written, _)| written == table).map(|(_, it)| it.clone())
    }

    /// Has a query see what this transaction has written.
    pub fn seeing(&self, sql: &str) -> Result<String> {
        let mut written = Vec::new();
        for (table, overlay) in self.overlays.borrow().iter().flatten().filter(|(table, _)| sql.contains(table)) {
            let stored = self.stored(table)?;
            written.push((table.clone(), format!("(SELECT {} FROM {})", stored.names(), stored.select(Some(overlay)))));
        }
        let mut skipped = 0_u8;
        Ok(respell(sql, |word, rest| {
            let is_named = |table: &str| {
                table.strip_prefix(word).is_some_and(|end| {
                    end.starts_with('.') && rest.strip_prefix(end).is_some_and(|it| !it.starts_with('"'))
                })
            };
            let rows = written.iter().find(|(table, _)| skipped == 0 && is_named(table)).map(|(_, rows)| rows.clone());
            // A name is a database, a dot and a table.
            let is_rest_of_name = skipped > 0;
            skipped = if rows.is_some() { 2 } else { skipped.saturating_sub(1) };
            rows.or(is_rest_of_name.then(String::new))
        }))
    }

    /// Where a table's new rows go.
    fn target(&self, table: &str) -> Result<String> {
        let rows = self.stored(table)?.rows.clone();
        let Some(count) = self.overlays.borrow().as_ref().map(Vec::len).filter(|_| !is_scratch(table)) else {
            return Ok(rows);
        };
        if let Some(overlay) = self.overlay(table) {
            return Ok(overlay);
        }
        let overlay = format!("_oncommit_overlay{count}");
        self.run(&format!("CREATE OR REPLACE TABLE {overlay} AS {rows}"))?;
        self.overlays.borrow_mut().iter_mut().for_each(|all| all.push((table.into(), overlay.clone())));
        Ok(overlay)
    }

    /// What follows FROM, for the rows in scope.
    fn from(&self, Scope { table, other, condition }: &Scope) -> Result<String> {
        let rows = self.stored(table)?.select(self.overlay(table).as_deref());
        let rest = other.map_or(format!("WHERE {condition}"), |other| format!("JOIN {other} ON {condition}"));
        Ok(format!("{rows} t {}", self.seeing(&rest)?))
    }

    /// Only an UPDATE of one table gives its number of rows.
    pub fn execute(&self, sql: &str) -> Result<u64> {
        match (sql, Statement::of(sql)) {
            ("BEGIN", _) => drop(self.overlays.replace(Some(Vec::new()))),
            ("COMMIT" | "ROLLBACK", _) => self.end(sql == "COMMIT")?,
            (_, Statement::Insert { table, rest }) => {
                let rest = self.seeing(rest)?;
                self.run(&format!("INSERT INTO {} {rest}", self.target(table)?))?
            }
            (_, Statement::Update { scope, set }) => return self.update(&scope, &set),
            (_, Statement::Delete(scope)) => self.delete(&scope)?,
            (_, Statement::Drop(table) | Statement::Create { table, .. }) if is_scratch(table) => {
                self.known.borrow_mut().remove(table);
                self.run(&self.seeing(sql)?)?
            }
            (_, Statement::Drop(view)) => self.replace(view, None, &[sql])?,
            (_, Statement::Create { table, steps }) => {
                self.replace(steps.last().and_then(|step| view_of(step)).unwrap_or(table), Some(table), &steps)?
            }
            (_, Statement::Other) => self.run(sql).inspect(|()| self.forget())?,
        }
        Ok(0)
    }

    fn delete(&self, scope: &Scope) -> Result<()> {
        let Scope { table, other, condition } = scope;
        if is_scratch(table) {
            let rest = other
                .map_or(format!("WHERE ({condition}) IS NOT TRUE"), |it| format!("LEFT ANTI JOIN {it} ON {condition}"));
            let (names, rest) =
                (list(&self.stored(table)?.columns, |it| format!("t.{0} AS {0}", ident(it))), self.seeing(&rest)?);
            return self.run(&format!(
                "CREATE OR REPLACE TABLE {table} ENGINE = Memory AS SELECT {names} FROM {table} t {rest}"
            ));
        }
        let (from, identity) = (self.from(scope)?, &self.stored(table)?.identity);
        let (names, values) = (identity.join(", "), list(identity, |name| format!("t.{name}")));
        self.run(&format!("INSERT INTO {} ({names}, {GONE}) SELECT {values}, true FROM {from}", self.target(table)?))
    }

    fn update(&self, scope: &Scope, set: &[(&str, &str)]) -> Result<u64> {
        let (from, stored) = (self.from(scope)?, self.stored(scope.table)?);
        let count =
            scope.other.is_none().then(|| self.http().select(&format!("SELECT count() FROM {from}"))).transpose()?;
        let count = count.and_then(|rows| Some(rows.first()?.int(0) as u64));
        if count == Some(0) {
            return Ok(0);
        }
        let value = |name: &String| {
            set.iter().find(|(it, _)| it == name).map_or(format!("t.{}", ident(name)), |(_, it)| it.to_string())
        };
        let values = list(&stored.columns, value);
        // A purged row leaves its key, and so its id, to the next.
        let rows = match set.iter().any(|(column, _)| *column == "_purged_at") {
            true => format!("if(arrayJoin([true, false]), t.{ID}, {NEW_ID}), arrayJoin([true, false])"),
            false => format!("t.{ID}, false"),
        };
        let (target, names) = (self.target(scope.table)?, stored.names());
        self.run(&format!("INSERT INTO {target} ({names}, {ID}, {GONE}) SELECT {values}, {rows} FROM {from}"))?;
        Ok(count.unwrap_or_default())
    }

    /// Runs statements that change which table a view is over, and drops the one that it is not.
    fn replace(&self, view: &str, new: Option<&str>, steps: &[&str]) -> Result<()> {
        self.forget();
        let tables = stored::under(self.http(), view)?.into_iter().chain(new.map(str::to_owned));
        let intent = Intent { spares: tables.map(|rows| (rows, view.into())).collect(), ..Intent::default() };
        let run = || steps.iter().try_for_each(|step| self.run(step));
        if intent.spares.is_empty() { run() } else { self.session()?.intend(&intent, run) }
    }

    fn end(&self, commits: bool) -> Result<()> {
        let (overlays, scrubs) = (self.overlays.take().unwrap_or_default(), self.scrubs.take());
        let moves =
            overlays.iter().filter(|_| commits).map(|(table, it)| Ok((it.clone(), self.stored(table)?.rows.clone())));
        let moves: Vec<_> = moves.collect::<Result<_>>()?;
        let scrubs = moves.iter().filter(|_| scrubs).map(|(_, rows)| rows.clone()).collect();
        let intent = Intent { moves, scrubs, ..Intent::default() };
        if !intent.moves.is_empty() {
            self.session()?.check()?;
            self.session()?.intend(&intent, || {
                Point::Intended.reached();
                Ok(())
            })?;
        }
        overlays.iter().try_for_each(|(_, overlay)| self.run(&format!("DROP TABLE {overlay}")))
    }
}
