//! One transaction in which a worker settles what it has tried, renews its lease and claims more.
//!
//! The head's lock lets one worker claim at a time. Each lease lists the lanes whose first tries its
//! worker has under way, and no other worker claims in those. Whoever finds a lease expired frees its
//! messages, and every settlement names its token, so a worker that wakes late changes nothing.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use oncommit_core::lease::LEASE;
use oncommit_core::sql::{join, literal};
use oncommit_core::*;

use crate::dispatch::{Landing, Outcome};
use crate::message::Message;
use crate::queue::{Delivery, Head, Mode};
use crate::site::Site;
use crate::triage::set_aside;

/// Under a `rate`, how far ahead turns are taken.
const AHEAD: i64 = 300_000;
/// A message that this many workers have died with is the likely cause.
const MOST_UNFINISHED: i64 = 20;

pub struct Claim {
    pub delivery: Delivery,
    pub message: Message,
    pub lanes: Vec<u16>,
    pub not_before: Option<Instant>,
}

pub struct Round<'a> {
    pub site: &'a Site<'a>,
    pub token: i64,
    /// The head's epoch, and a beat that it is known to have reached.
    pub past: (i64, i64),
    pub landings: &'a [Landing],
    /// The lanes of what is still under way.
    pub lanes: Vec<u16>,
    /// Whether nothing is under way. Then `room` is one of a few sizes, and the same queries come again.
    pub is_idle: bool,
    /// How many messages to claim at most, and how many bytes.
    pub room: usize,
    pub bytes: usize,
    /// SQL for the latest `due` of a retry.
    pub due_by: &'a str,
    pub start: Instant,
}

pub struct Claimed {
    pub head: Head,
    pub claims: Vec<Claim>,
    /// Whether its lease was still there.
    pub was_held: bool,
    /// Whether another round would likely find more.
    pub has_more: bool,
    /// Whether messages are due that another worker, or the rate, keeps from it.
    pub is_held_back: bool,
}

/// What follows WHERE for fresh messages in order, and for retries that are due.
pub fn waiting(due_by: &str, limit: usize) -> [String; 2] {
    ["due <= 0".into(), format!("due BETWEEN 1 AND {due_by}")]
        .map(|due: String| format!("holder = {} AND {due} ORDER BY due, seq LIMIT {limit}", holder::NOBODY))
}

impl Round<'_> {
    /// `before_commit` may take the claims, which no one else can while the lock is held.
    pub fn run(mut self, before_commit: impl FnOnce(&mut Claimed) -> Result<()>) -> Result<Claimed> {
        let (queue, token) = (self.site.queue(), self.token);
        let (table, leases, mut first) = (queue.table("queue"), queue.table("leases"), self.settlements());
        let settled = first.len();
        let [fresh, retries] = waiting(self.due_by, self.room).map(|rest| queue.select(&rest));
        for select in [format!("SELECT token, until, lanes FROM {leases}"), fresh, retries] {
            first.push(if self.is_idle { queue.outbox().prepared(select)? } else { select });
        }
        queue.begun(first, |head, mut results| {
            if head.epoch == self.past.0 && head.beat < self.past.1 {
                return Err(queue.stranger());
            }
            let [held, fresh, retries] = std::array::from_fn(|index| std::mem::take(&mut results[settled + index]));
            let (own, others): (Vec<_>, Vec<_>) = held.iter().partition(|lease| lease.int(0) == token);
            let mut last = Vec::new();
            for lapsed in others.iter().filter(|lease| lease.int(1) < head.now) {
                last.extend(queue.release(lapsed.int(0)));
            }
            let lanes = others.iter().flat_map(|lease| lease.text(2).split(' ')).filter_map(|it| it.parse().ok());
            let (was_held, has_more) = (!own.is_empty(), !last.is_empty());
            let mut claimed = Claimed { head, claims: Vec::new(), was_held, has_more, is_held_back: false };
            if claimed.head.mode == Mode::Working && claimed.head.epoch == self.past.0 && !has_more {
                self.choose([fresh, retries], lanes.collect(), &mut claimed, &mut last)?;
            }
            if !claimed.claims.is_empty() {
                let seqs =
                    queue.source.writer().one_of(&Vec::from_iter(claimed.claims.iter().map(|it| it.delivery.seq)));
                last.push(format!("UPDATE {table} SET holder = {token}, tries = tries + 1 WHERE seq {seqs}"));
            }
            let until = claimed.head.now + LEASE.as_micros() as i64;
            let lanes = format!("{}{}", process::name(), join(&self.lanes, "", |lane| format!(" {lane}")));
            last.push(match was_held {
                true => format!("UPDATE {leases} SET until = {until}, lanes = '{lanes}' WHERE token = {token}"),
                false => format!("INSERT INTO {leases} VALUES ({token}, {until}, '{lanes}')"),
            });
            before_commit(&mut claimed).map(|()| (claimed, last))
        })
    }

    fn choose(
        &mut self,
        [fresh, retries]: [Vec<Row>; 2],
        mut closed: HashSet<u16>,
        claimed: &mut Claimed,
        last: &mut Vec<String>,
    ) -> Result<()> {
        let (queue, reaction, now) = (self.site.queue(), self.site.entry.reaction, claimed.head.now);
        let is_ripe = |it: &Delivery| {
            reaction.digest.is_none() && (reaction.delay.0.is_zero() || it.at + reaction.delay.micros() <= now)
        };
        // The database's clock was read before the wait for the lock, and a turn must not be taken in the past.
        let clock = now + self.start.elapsed().as_micros() as i64;
        let (is_full, mut slot) = (fresh.len().max(retries.len()) == self.room, claimed.head.slot.max(clock));
        let fresh = fresh.into_iter().map(Delivery::from_row).take_while(is_ripe);
        for delivery in retries.into_iter().map(Delivery::from_row).chain(fresh) {
            if slot > clock + AHEAD && reaction.rate.is_some() || self.bytes == 0 {
                claimed.is_held_back = true;
                break;
            }
            let delivery = queue.complete(delivery)?;
            let message = match Message::of(self.site, &delivery) {
                _ if delivery.tries >= MOST_UNFINISHED && delivery.since.is_none() => {
                    Err(Error::refused(format!("{} workers ended while they had it", delivery.tries)))
                }
                message => message,
            };
            let Ok(message) = message.map_err(|error| last.push(set_aside(self.site, delivery.seq, &error.one_line())))
            else {
                claimed.has_more = true;
                continue;
            };
            let lanes = if delivery.due == 0 { message.lanes(self.site) } else { Vec::new() };
            if lanes.iter().any(|lane| closed.contains(lane)) {
                closed.extend(lanes);
                claimed.is_held_back = true;
                continue;
            }
            let not_before = reaction.rate.map(|_| Instant::now() + Duration::from_micros((slot - clock) as u64));
            slot += reaction.rate.map_or(0, |rate| rate.0.micros());
            self.bytes = self.bytes.saturating_sub(delivery.bytes());
            self.lanes.extend(&lanes);
            claimed.claims.push(Claim { delivery, message, lanes, not_before });
        }
        claimed.has_more |= is_full && !claimed.claims.is_empty();
        last.extend(reaction.rate.map(|_| queue.update_head(&format!("slot = {slot}"))));
        Ok(())
    }

    fn settlements(&self) -> Vec<String> {
        let (queue, ours) = (self.site.queue(), format!("holder = {}", self.token));
        let (table, now) = (queue.table("queue"), queue.outbox().idiom().now);
        let (mut delivered, mut statements) = (Vec::new(), Vec::new());
        for Landing { seq, outcome } in self.landings {
            let changes = match outcome {
                Outcome::Delivered => {
                    delivered.push(*seq);
                    continue;
                }
                Outcome::Unsent => format!("holder = {}, tries = tries - 1", holder::NOBODY),
                Outcome::Failed { done, failed, reason, again_in } => format!(
                    "holder = {}, due = {now} + {}, since = coalesce(since, {now}), done = {done}, failed = {failed}, error = {}",
                    if again_in.is_some() { holder::NOBODY } else { holder::DEAD },
                    again_in.unwrap_or_default().as_micros(),
                    literal(&reason.replace('\0', "")),
                ),
            };
            statements.push(format!("UPDATE {table} SET {changes} WHERE seq = {seq} AND {ours}"));
        }
        [statements, queue.remove(&delivered, &ours)].concat()
    }
}
