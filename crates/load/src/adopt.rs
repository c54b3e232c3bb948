//! Lets a load go on with a database that has an unexpected identity or past.

use oncommit_core::*;

use crate::Entry;
use crate::life::{Life, Record};
use crate::lock::{self, Lock};
use crate::session::Session;

/// Says whether the load's tables must now be compared and mended, which the next batch does.
pub fn adopt(entry: Entry, adoption: Adoption) -> Result<bool> {
    let mut session = Session::open(entry, Access::Write)?;
    let warehouse = session.warehouse.clone();
    let _turn = Lock::take(&*warehouse, &lock::turn(entry.name))?;
    if !session.read_head()? {
        return Ok(false);
    }
    let head = session.head.clone();
    let continuity = session.snapshot(|session| session.feed.resume(head.position.as_deref()))?;
    let is_proved = adoption == Adoption::Moved && continuity == Continuity::Intact && session.feed.survives_a_move();
    let books = session.books();
    let mut records = Vec::new();
    if !is_proved {
        // What the capture holds belongs to another past.
        install::remove(&*session.source, entry.name)?;
        let own =
            books.claims()?.into_iter().filter(|claim| claim.entry == entry.name && claim.record.life != Life::Gone);
        // The source's ids may mean other things now.
        let renewed = |record| Record { life: Life::NeedsRecopy, id: None, ..record };
        records = own.map(|claim| renewed(claim.record)).collect();
    }
    transaction(&*warehouse, || {
        books.advance(&head, Some(&session.identity), head.position.as_deref().filter(|_| is_proved))?;
        books.write(&records)
    })?;
    Ok(!is_proved)
}
