//! Runs a reaction: claims its messages, makes parcels of them, and sends those.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use oncommit_core::crash::Point;
use oncommit_core::lease::LEASE;
use oncommit_core::*;

use crate::claim::{self, Claim, Claimed, Round};
use crate::dispatch::{Dispatcher, Landing, Outcome, Permit};
use crate::parcel::Packer;
use crate::queue::Mode;
use crate::site::Site;
use crate::{ReactionEntry, triage};

/// Between looks at an empty queue: with no hints, and with them.
const POLLS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
/// How long a round waits for half of what is under way. The window follows what lands in that time.
const STRIDE: Duration = Duration::from_millis(60);
const WIDEST_WINDOW: usize = 2048;
const MOST_BYTES: usize = 64 << 20;
const BETWEEN_AUDITS: Duration = Duration::from_secs(1);

/// A single pass fails if any delivery did.
pub fn run(entry: ReactionEntry, until: Until) -> Result<()> {
    let mut worker = Worker::new(entry, until)?;
    let mut patience = Patience::new(entry.name, until);
    loop {
        match stop::check().and_then(|()| Site::open(entry)).and_then(|site| worker.work(site, &mut patience)) {
            Ok(()) => return worker.conclude(),
            Err(error) if error.kind == Kind::Interrupted && until == Until::Stopped => return Ok(()),
            Err(error) => {
                worker.permit.revoke();
                patience.outlast(error)?
            }
        }
    }
}

struct Worker<'a> {
    entry: ReactionEntry<'a>,
    until: Until,
    packer: Packer<'a>,
    dispatcher: Dispatcher,
    token: i64,
    permit: Arc<Permit>,
    past: (i64, i64),
    /// By `seq`, the lanes and size of all that is claimed and has not landed.
    flying: HashMap<i64, (Vec<u16>, usize)>,
    /// Those of them that are not yet packed.
    unpacked: VecDeque<Claim>,
    /// Those that have landed, and are not yet settled.
    landings: Vec<Landing>,
    window: usize,
    /// Whether anything was claimed or settled since the last beat.
    has_moved: bool,
    delivered: u64,
    failed: u64,
    last_told: Option<Instant>,
    last_reason: String,
}

impl<'a> Worker<'a> {
    fn new(entry: ReactionEntry<'a>, until: Until) -> Result<Self> {
        Ok(Self {
            entry,
            until,
            packer: Packer::new(entry)?,
            dispatcher: Dispatcher::new(entry)?,
            token: fastrand::i64(1..),
            permit: Permit::until(Instant::now()),
            past: (-1, 0),
            flying: HashMap::new(),
            unpacked: VecDeque::new(),
            landings: Vec::new(),
            window: 2 * entry.reaction.concurrency,
            has_moved: true,
            delivered: 0,
            failed: 0,
            last_told: None,
            last_reason: String::new(),
        })
    }

    fn work(&mut self, mut site: Site, patience: &mut Patience) -> Result<()> {
        let (is_new, reaction) = (self.past.0 < 0, self.entry.reaction);
        if is_new {
            site.tried_hook().map(drop).or_else(|error| if site.queue().has_run()? { Ok(()) } else { Err(error) })?;
            site.queue().create()?;
        }
        let mistake = self.audit(&site, true)?;
        let is_hinted = reaction.notify && site.table.is_some() && site.source.outbox().listen(self.entry.name)?;
        let (now, start) = (site.source.outbox().idiom().now, Instant::now());
        // A single pass tries each message once.
        let due_by = if self.until == Until::CaughtUp { site.queue().head()?.now.to_string() } else { now.into() };
        if !is_new {
            self.recover(&site)?;
        }
        if self.until == Until::Stopped {
            tracing::info!("{}: following {}", self.entry.name, reaction.database);
        }
        let (mut audited, mut renewed, mut is_called) = (start, start, true);
        loop {
            let is_idle = self.flying.is_empty() && self.landings.is_empty();
            if is_idle && stop::requested() {
                return self.leave(&site).and(stop::check());
            }
            if audited.elapsed() >= BETWEEN_AUDITS && !is_called | !is_idle {
                let has_migrated = site.refresh()?;
                self.audit(&site, has_migrated)?;
                audited = Instant::now();
            }
            let has_untested = site.source.writer().writes_alone() && triage::sift(&site)?;
            let is_due = is_called || !self.landings.is_empty() || renewed.elapsed() > LEASE / 4;
            let (mut has_more, mut is_held_back) = (has_untested, false);
            if is_due || self.room() > 0 && self.has_ripe(&site, &due_by)? {
                renewed = Instant::now();
                let (mode, more, held_back) = self.round(&site, &due_by)?;
                patience.has_worked();
                (has_more, is_held_back) = (has_more || more, held_back);
                if self.flying.is_empty()
                    && (mode == Mode::Dismissed || mode == Mode::Paused && self.until == Until::CaughtUp)
                {
                    tracing::warn!(
                        "{}: {}",
                        self.entry.name,
                        if mode == Mode::Paused { "paused" } else { "uninstalled" }
                    );
                    return self.leave(&site);
                }
            }
            self.pack(&site)?;
            is_called = has_more && self.flying.is_empty();
            if !self.flying.is_empty() {
                self.collect(has_more);
            } else if !has_more && self.landings.is_empty() {
                // What a dead worker holds comes free when its lease ends.
                let awaits = |site: &Site| {
                    Ok::<_, Error>(start.elapsed() < LEASE * 3 / 2 && site.queue().count("holder > 0")?.0 > 0)
                };
                if self.until == Until::CaughtUp && !(is_held_back && reaction.rate.is_some()) && !awaits(&site)? {
                    return self.leave(&site).and(mistake.map_or(Ok(()), Err));
                }
                let poll = POLLS[usize::from(is_hinted && !is_held_back)];
                is_called = site.source.outbox().wait(poll).unwrap_or(false) || self.until == Until::CaughtUp;
            }
        }
    }

    /// Gives a mistake that leaves the triggers as they were. What they have queued still goes out.
    fn audit(&mut self, site: &Site, has_migrated: bool) -> Result<Option<Error>> {
        let queue = site.queue();
        let (mut head, mut mistake) = (queue.admitted()?, None);
        if head.epoch == self.past.0 && head.beat < self.past.1 {
            return Err(queue.stranger());
        }
        if has_migrated && head.mode != Mode::Dismissed {
            match queue.create().and_then(|()| site.mend()) {
                Err(error) if error.kind == Kind::Config => mistake = Some(error),
                mended => mended?,
            }
        }
        if let Some(mistake) = mistake.as_ref().filter(|_| self.until == Until::Stopped) {
            tracing::warn!("{}: {}", self.entry.name, mistake.one_line());
        }
        if queue.outbox().unmute()? {
            queue
                .warn("a transaction was committed with reactions still muted, and writes since then queued nothing")?;
        }
        if std::mem::take(&mut self.has_moved) {
            head = queue.beat()?;
        }
        self.past = (head.epoch, head.beat);
        Ok(mistake)
    }

    /// After a lost connection, only the database knows which claims took effect.
    fn recover(&mut self, site: &Site) -> Result<()> {
        while !self.flying.is_empty() {
            self.pack(site)?;
            self.collect(false);
        }
        self.round(site, "0")?;
        site.queue().leave(self.token)
    }

    fn leave(&mut self, site: &Site) -> Result<()> {
        site.queue().leave(self.token)?;
        if self.has_moved { site.queue().beat().map(drop) } else { Ok(()) }
    }

    fn room(&self) -> usize {
        let may_claim = !stop::requested() && (self.flying.is_empty() || self.permit.holds());
        if may_claim { self.window.saturating_sub(self.flying.len()) } else { 0 }
    }

    /// Reads only, so that an idle worker writes nothing but its lease.
    fn has_ripe(&self, site: &Site, due_by: &str) -> Result<bool> {
        let (queue, reaction) = (site.queue(), self.entry.reaction);
        let (table, [fresh, retry]) = (queue.table("queue"), claim::waiting(due_by, 1));
        let (now, wait) = (queue.outbox().idiom().now, reaction.digest.unwrap_or(reaction.delay).micros());
        let select = format!(
            "SELECT 1 FROM {} WHERE mode = 0 AND ((SELECT at FROM {table} WHERE {fresh}) <= {now} - {wait}
             OR (SELECT seq FROM {table} WHERE {retry}) > 0)",
            queue.table("head")
        );
        Ok(!queue.connection().select(&select)?.is_empty())
    }

    /// Gives the head's mode, whether more is waiting, and whether any was held back.
    fn round(&mut self, site: &Site, due_by: &str) -> Result<(Mode, bool, bool)> {
        let (start, is_idle) = (Instant::now(), self.flying.is_empty());
        let room = if due_by == "0" { 0 } else { self.room() };
        self.entry.reaction.digest.iter().try_for_each(|digest| triage::gather(site, digest.micros()))?;
        let lanes = self.flying.values().flat_map(|(lanes, _)| lanes).copied().collect();
        let bytes = MOST_BYTES.saturating_sub(self.flying.values().map(|(_, bytes)| bytes).sum());
        let (token, past, landings) = (self.token, self.past, std::mem::take(&mut self.landings));
        // With nothing to store first, a message after a lull need not wait for its claim's round trip.
        let is_hurried = is_idle && !self.entry.reaction.stores();
        let round = Round { site, token, past, landings: &landings, lanes, is_idle, room, bytes, due_by, start };
        let claimed = round.run(|claimed| if is_hurried { self.take(site, claimed, start) } else { Ok(()) });
        self.has_moved |= !landings.is_empty();
        let mut claimed = claimed.inspect_err(|_| self.landings.extend(landings))?;
        if !is_hurried {
            self.take(site, &mut claimed, start)?;
        }
        Ok((claimed.head.mode, claimed.has_more, claimed.is_held_back))
    }

    /// `start` is when the round began.
    fn take(&mut self, site: &Site, claimed: &mut Claimed, start: Instant) -> Result<()> {
        match (self.flying.is_empty(), claimed.was_held && claimed.head.mode == Mode::Working) {
            (true, _) => self.permit = Permit::until(start + LEASE),
            (false, true) => self.permit.extend(start + LEASE),
            (false, false) => self.permit.revoke(),
        }
        for claim in claimed.claims.drain(..) {
            if self.flying.insert(claim.delivery.seq, (claim.lanes.clone(), claim.delivery.bytes())).is_none() {
                self.has_moved = true;
                self.unpacked.push_back(claim);
                Point::Claimed.reached();
            }
        }
        self.pack(site)
    }

    /// Packs and sends for a short while, since a lease must be renewed and a document can be slow.
    fn pack(&mut self, site: &Site) -> Result<()> {
        if !self.permit.holds() {
            let unsent = self.unpacked.drain(..).map(|it| Landing { seq: it.delivery.seq, outcome: Outcome::Unsent });
            let unsent = unsent.collect();
            self.land(unsent);
        }
        for (claim, parcel) in self.packer.pack(site, self.token, &mut self.unpacked)? {
            self.flying.entry(parcel.seq).and_modify(|(_, bytes)| *bytes += parcel.bytes);
            self.dispatcher.send(parcel, &claim.lanes, claim.not_before, self.permit.clone());
        }
        Ok(())
    }

    fn collect(&mut self, has_more: bool) {
        let (half, start) = (self.flying.len().div_ceil(2), Instant::now());
        let landed = self.dispatcher.collect(half, if self.unpacked.is_empty() { STRIDE } else { Duration::ZERO });
        if has_more && landed.len() >= half && start.elapsed() < STRIDE / 2 {
            self.window = (self.window * 2).min(WIDEST_WINDOW);
        } else if landed.len() < self.window / 8 {
            self.window = (self.window / 2).max(2 * self.entry.reaction.concurrency);
        }
        self.land(landed);
    }

    fn land(&mut self, landed: Vec<Landing>) {
        let before = self.delivered;
        for Landing { seq, outcome } in &landed {
            Point::Sent.reached();
            self.flying.remove(seq);
            self.delivered += u64::from(matches!(outcome, Outcome::Delivered));
            let Outcome::Failed { reason, again_in, .. } = outcome else { continue };
            (self.failed, self.last_reason) = (self.failed + 1, reason.replace('\n', "; "));
            if self.until == Until::Stopped && self.last_told.is_none_or(|told| told.elapsed() > LEASE) {
                let next = if again_in.is_some() { "will try again" } else { "set a delivery aside" };
                tracing::warn!("{}: {next}: {}", self.entry.name, self.last_reason);
                self.last_told = Some(Instant::now());
            }
        }
        meter::add(self.entry.name, &self.entry.reaction.database, self.delivered - before);
        self.landings.extend(landed);
    }

    fn conclude(&self) -> Result<()> {
        tracing::info!("{}: delivered {}", self.entry.name, count(self.delivered, "message"));
        if self.failed == 0 || self.until == Until::Stopped {
            return Ok(());
        }
        let error = Error::refused(format!("{} failed: {}", count(self.failed, "message"), self.last_reason));
        Err(error.help(format!("`oncommit deliveries list {}` shows what is left", self.entry.name)))
    }
}
