//! What a person does with messages that have not gone: list, show, retry and discard.

use oncommit_core::sql::list;
use oncommit_core::*;

use crate::mail::letter::Letter;
use crate::message::Message;
pub use crate::parcel::Action;
use crate::parcel::{self, Packer, Rendered};
pub use crate::queue::Delivery;
use crate::site::Site;
use crate::{ReactionEntry, lookup, triage};

const PAGE: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Queued,
    /// It will be tried again.
    Failed,
    Dead,
}

impl Stage {
    pub fn of(delivery: &Delivery) -> Self {
        match (delivery.holder, delivery.since) {
            (holder::DEAD, _) => Self::Dead,
            (_, Some(_)) => Self::Failed,
            _ => Self::Queued,
        }
    }

    pub fn name(self) -> &'static str {
        ["queued", "failed", "dead"][self as usize]
    }

    pub fn condition(self) -> String {
        match self {
            Self::Queued => "holder >= 0 AND since IS NULL".into(),
            Self::Failed => "holder >= 0 AND since IS NOT NULL".into(),
            Self::Dead => format!("holder = {}", holder::DEAD),
        }
    }
}

/// Those of one reaction's deliveries that meet a condition.
pub struct Selection<'a> {
    site: Site<'a>,
    condition: String,
}

pub struct Content {
    pub message: Result<String>,
    pub email: Option<String>,
    /// The email as its reader would see it, in JSON.
    pub preview: Option<String>,
    pub pdf: Option<Vec<u8>>,
}

impl<'a> Selection<'a> {
    /// None where the reaction has never run.
    pub fn open(entry: ReactionEntry<'a>, condition: &str) -> Result<Option<Self>> {
        let site = Site::open(entry)?;
        let has_run = site.queue().has_run()?;
        while has_run && triage::sift(&site)? {}
        Ok(has_run.then(|| Self { site, condition: format!("holder >= {} AND ({condition})", holder::DEAD) }))
    }

    pub fn name(&self) -> &str {
        self.site.entry.name
    }

    /// The oldest, after this `seq`.
    pub fn first(&self, most: usize, after: i64) -> Result<Vec<Delivery>> {
        self.site.queue().deliveries(&format!("{} AND seq > {after} ORDER BY seq LIMIT {most}", self.condition))
    }

    /// What is stored of it, and for the rest, what a try would make now.
    pub fn content(&self, delivery: Delivery) -> Result<Content> {
        let mut delivery = self.site.queue().complete(delivery)?;
        let message = self.message(&delivery);
        if let (Ok(packer), true) = (Packer::new(self.site.entry), message.is_ok()) {
            delivery.failed = 0;
            packer.parcel(&mut delivery, message.clone());
        }
        let rendered: Rendered =
            delivery.rendered.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
        let (letter, pdf) = (rendered.letter.as_ref(), rendered.document.as_ref().map(|_| rendered.pdf()));
        // A lookup may be what failed, and the row is still worth seeing.
        let message = message.or_else(|_| Ok(serde_json::to_string(&Message::of(&self.site, &delivery)?)?));
        Ok(Content { message, email: letter.map(Letter::for_file), preview: letter.and_then(Letter::preview), pdf })
    }

    fn message(&self, delivery: &Delivery) -> Result<String> {
        let fresh = || {
            let mut message = Message::of(&self.site, delivery)?;
            lookup::fill(&self.site, &mut message).and_then(|()| Ok(serde_json::to_string(&message)?))
        };
        delivery.message.clone().map_or_else(fresh, Ok)
    }

    /// Gives each page of those that no worker has in hand to `change`, and counts them.
    fn each(&self, mut change: impl FnMut(Vec<Delivery>) -> Result<usize>) -> Result<u64> {
        let (mut after, mut count) = (0, 0);
        loop {
            stop::check()?;
            let page = self.first(PAGE, after)?;
            let Some(last) = page.last() else { return Ok(count) };
            after = last.seq;
            count += change(page.into_iter().filter(|delivery| delivery.holder <= 0).collect())? as u64;
        }
    }

    pub fn discard(&self) -> Result<u64> {
        let queue = self.site.queue();
        self.each(|page| {
            let seqs: Vec<_> = page.iter().map(|delivery| delivery.seq).collect();
            queue.begun(Vec::new(), |_, _| Ok((seqs.len(), queue.remove(&seqs, "holder <= 0"))))
        })
    }

    /// Makes them due now, for the actions that have not succeeded.
    pub fn retry(&self, rerenders: bool) -> Result<u64> {
        let (queue, packer) = (self.site.queue(), rerenders.then(|| Packer::new(self.site.entry)).transpose()?);
        self.each(|mut page| {
            page.retain(|delivery| !delivery.is_note() && Stage::of(delivery) != Stage::Queued);
            let (count, seqs) = (page.len(), list(page.iter().map(|it| it.seq).chain([0]), |seq| seq.to_string()));
            if let Some(packer) = &packer {
                page.into_iter().try_for_each(|delivery| self.rerender(packer, queue.complete(delivery)?))?;
            }
            let update = format!(
                "UPDATE {} SET holder = 0, due = 1, since = NULL, tries = 0, failed = 0 WHERE seq IN ({seqs}) AND holder <= 0",
                queue.table("queue")
            );
            queue.begun(Vec::new(), |_, _| Ok((count, vec![update])))
        })
    }

    /// Here and now, so that a mended config needs no restart and a mistake shows at once.
    fn rerender(&self, packer: &Packer, mut delivery: Delivery) -> Result<()> {
        let message = self.message(&delivery);
        (delivery.rendered, delivery.failed) = (None, 0);
        let parcel = packer.parcel(&mut delivery, message);
        parcel.tasks.into_iter().try_for_each(|(_, task)| task.map(drop)).map_err(|error| error.about(parcel.id))?;
        self.site.queue().connection().execute(&parcel::store(&self.site, &delivery, "holder <= 0")).map(drop)
    }
}
