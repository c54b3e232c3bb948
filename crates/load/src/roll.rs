//! The processes that stand ready for a load, each with a bid in its warehouse.
//!
//! A thread of its own renews ours, since a batch can take hours.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use oncommit_core::lanes::locked;
use oncommit_core::lease::{LEASE, RENEWAL};
use oncommit_core::*;

use crate::Entry;
use crate::books::Books;
use crate::session::Session;

#[derive(Default)]
pub struct Roll {
    rival: Mutex<Option<String>>,
    is_doubted: AtomicBool,
}

impl Roll {
    /// Runs `work` while this process bids for the load.
    pub fn attend<T>(&self, entry: Entry, work: impl FnOnce() -> T) -> T {
        if !entry.setup.databases.is_server(&entry.load.to) {
            return work();
        }
        thread::scope(|scope| {
            let ((working, done), (unheard, heard)) = (mpsc::channel::<()>(), mpsc::channel::<()>());
            scope.spawn(move || {
                let (mut bidder, mut unheard) = (None, Some(unheard));
                while unheard.is_some() || done.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                    let trusted = bidder.take().filter(|_| !self.is_doubted.swap(false, Relaxed));
                    let renewed = trusted.map_or_else(|| Bidder::open(entry), Ok).and_then(Bidder::renew);
                    // In doubt it is ours: the worker then meets the same trouble, and reports it.
                    (bidder, *locked(&self.rival)) = renewed.map(|(it, rival)| (Some(it), rival)).unwrap_or_default();
                    unheard = None;
                }
                bidder.map(|bidder| bidder.withdraw(&bidder.ours))
            });
            heard.recv().ok();
            let _working = working;
            work()
        })
    }

    /// Lets our bid lapse unless both databases still answer us, since they may answer a rival.
    pub fn doubt(&self) {
        self.is_doubted.store(true, Relaxed);
    }

    /// The other process that holds the load, if one does.
    pub fn rival(&self) -> Option<String> {
        locked(&self.rival).clone()
    }
}

struct Bidder<'a> {
    entry: &'a str,
    warehouse: Box<dyn Warehouse>,
    bid: String,
    /// SQL for which row is ours.
    ours: String,
}

impl<'a> Bidder<'a> {
    fn open(entry: Entry<'a>) -> Result<Self> {
        // A wrong URL for the source must leave nothing in the warehouse.
        entry.setup.databases.source(&entry.load.from)?;
        let warehouse = entry.setup.databases.warehouse(&entry.load.to, Access::Write)?;
        Books { warehouse: &*warehouse, entry: entry.name }.open()?;
        let bid =
            warehouse.dialect().literal(&lease::bid(entry.setup.loads.get_index_of(entry.name).unwrap_or_default()));
        Ok(Self { entry: entry.name, warehouse, ours: format!("bid = {bid}"), bid })
    }

    fn books(&self) -> Books<'_> {
        Books { warehouse: &*self.warehouse, entry: self.entry }
    }

    /// Also gives the rival that holds the load.
    fn renew(self) -> Result<(Self, Option<String>)> {
        let (Self { warehouse, bid, ours, .. }, books) = (&self, self.books());
        let (leases, entry, now) = (books.table("leases"), books.literal(self.entry), clock(&books));
        let until = format!("{now} + {}", LEASE.as_micros());
        if warehouse.execute(&format!("UPDATE {leases} SET until = {until} WHERE entry = {entry} AND {ours}"))? == 0 {
            self.withdraw(&format!("until < {now}"))?;
            warehouse.execute(&format!("INSERT INTO {leases} (entry, bid, until) SELECT {entry}, {bid}, {until}"))?;
        }
        let rival = chosen(&books)?.filter(|name| name != process::name());
        Ok((self, rival.map(|name| process::shown(&name).into())))
    }

    fn withdraw(&self, which: &str) -> Result<()> {
        let (leases, entry) = (self.books().table("leases"), self.books().literal(self.entry));
        self.warehouse.execute(&format!("DELETE FROM {leases} WHERE entry = {entry} AND {which}")).map(drop)
    }
}

fn clock(books: &Books) -> &'static str {
    books.warehouse.dialect().clock().unwrap_or_default()
}

fn chosen(books: &Books) -> Result<Option<String>> {
    let (leases, entry, now) = (books.table("leases"), books.literal(books.entry), clock(books));
    let bids = books.warehouse.select(&format!("SELECT bid FROM {leases} WHERE entry = {entry} AND until > {now}"))?;
    Ok(lease::chosen(bids.iter().map(|row| row.text(0))).map(str::to_owned))
}

/// The process that holds the load, where its warehouse has leases.
pub fn holder(session: &Session) -> Result<Option<String>> {
    let (warehouse, dialect) = (&session.warehouse, session.warehouse.dialect());
    if dialect.clock().is_none() || !warehouse.tables()?.contains_key(&dialect.own("leases")) {
        return Ok(None);
    }
    Ok(chosen(&session.books())?.map(|name| process::shown(&name).into()))
}

/// Gives every process the time to hear that it is dismissed.
pub fn await_empty(session: &Session) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < LEASE && holder(session)?.is_some() {
        stop::sleep(Duration::from_millis(100))?;
    }
    Ok(())
}
