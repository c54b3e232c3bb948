//! Makes a message ready to send. What a retry could not make again is stored before the first try.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use base64::prelude::*;
use oncommit_core::sql::optional;
use oncommit_core::*;
use serde::{Deserialize, Serialize};

use crate::claim::Claim;
use crate::courier::webhook::Target;
use crate::mail::letter::{self, Letter};
use crate::queue::Delivery;
use crate::site::Site;
use crate::template::{Context, Templates};
use crate::{ReactionEntry, lookup};

/// A batch is stored and sent once packing it has taken this long, or this much.
const PACKING: (Duration, usize) = (Duration::from_millis(200), 8 << 20);

/// The order is stored, in a delivery's `done` and `failed`.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Email,
    Webhook,
    Save,
    Print,
    Command,
}

impl Action {
    pub const ALL: [Self; 5] = [Self::Email, Self::Webhook, Self::Save, Self::Print, Self::Command];

    pub fn bit(self) -> i64 {
        1 << self as u8
    }

    pub fn name(self) -> &'static str {
        ["email", "webhook", "save", "print", "command"][self as usize]
    }
}

pub enum Task {
    Email(Letter),
    Webhook(Target),
    Save(PathBuf, Vec<u8>),
    Print(Vec<u8>),
    Command,
}

pub struct Parcel {
    pub seq: i64,
    pub id: String,
    /// As JSON.
    pub message: String,
    /// An error is one in making it, such as a bad address.
    pub tasks: Vec<(Action, Result<Task>)>,
    pub done: i64,
    pub failed: i64,
    /// Why those failed.
    pub earlier: Vec<String>,
    pub tries: i64,
    /// When retrying ends.
    pub deadline: Instant,
    pub bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Rendered {
    pub letter: Option<Letter>,
    /// In base64, with where to save it.
    pub document: Option<(String, Option<PathBuf>)>,
}

impl Rendered {
    pub fn pdf(&self) -> Vec<u8> {
        self.document.iter().flat_map(|(pdf, _)| BASE64_STANDARD.decode(pdf).unwrap_or_default()).collect()
    }
}

pub struct Packer<'a> {
    entry: ReactionEntry<'a>,
    pub templates: Templates,
    /// Where no message can change it.
    target: Option<Target>,
}

impl<'a> Packer<'a> {
    pub fn new(entry: ReactionEntry<'a>) -> Result<Self> {
        let templates = Templates::new(entry)?;
        Ok(Self { entry, target: Target::fixed(entry, &templates)?, templates })
    }

    /// Takes some claims off the front. After an error, all are still there.
    pub fn pack(&mut self, site: &Site, token: i64, claims: &mut VecDeque<Claim>) -> Result<Vec<(Claim, Parcel)>> {
        let (start, queue) = (Instant::now(), site.queue());
        let (mut parcels, mut stores, mut bytes) = (Vec::new(), Vec::new(), 0);
        if !claims.is_empty() && self.templates.are_stale() {
            self.templates = Templates::new(self.entry).map_err(|error| Error::busy(error.message))?;
        }
        for Claim { delivery, message, .. } in claims.iter_mut() {
            let before = (delivery.message.is_some(), delivery.rendered.as_ref().map(String::len));
            let json = match delivery.message.clone() {
                Some(json) => Ok(json),
                None => lookup::fill(site, message).and_then(|()| Ok(serde_json::to_string(message)?)),
            };
            let parcel = match json {
                Err(error) if error.is_passing() || error.kind == Kind::Interrupted => return Err(error),
                json => self.parcel(delivery, json),
            };
            if before != (delivery.message.is_some(), delivery.rendered.as_ref().map(String::len)) {
                stores.push(store(site, delivery, &format!("holder = {token}")));
            }
            bytes += parcel.bytes;
            parcels.push(parcel);
            if start.elapsed() > PACKING.0 || bytes > PACKING.1 {
                break;
            }
        }
        if !stores.is_empty() {
            transaction(queue.connection(), || queue.connection().select_each(&stores))?;
        }
        Ok(claims.drain(..parcels.len()).zip(parcels).collect())
    }

    /// Puts in `delivery` what must be stored.
    pub fn parcel(&self, delivery: &mut Delivery, message: Result<String>) -> Parcel {
        let (reaction, id) = (self.entry.reaction, delivery.id(self.entry.name));
        let actions: Vec<_> =
            reaction.actions().filter(|action| (delivery.done | delivery.failed) & action.bit() == 0).collect();
        let mut rendered: Rendered =
            delivery.rendered.as_deref().and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let context = Context::new(message.as_deref().unwrap_or("{}"), &id, delivery.at);
        let mut task =
            |action| message.as_ref().map_err(Error::clone).and_then(|_| self.task(action, &context, &mut rendered));
        let tasks = actions.into_iter().map(|action| (action, task(action))).collect();
        if rendered.letter.is_some() || rendered.document.is_some() {
            delivery.rendered = serde_json::to_string(&rendered).ok();
        }
        if !reaction.lookup.is_empty() {
            delivery.message = message.as_ref().ok().cloned();
        }
        let is_lasting =
            |line: &&str| Action::ALL.iter().any(|it| delivery.failed & it.bit() != 0 && line.starts_with(it.name()));
        let failing = Duration::from_micros(delivery.since.map_or(0, |since| (now() - since).max(0)) as u64);
        Parcel {
            seq: delivery.seq,
            message: message.clone().unwrap_or_default(),
            tasks,
            done: delivery.done,
            failed: delivery.failed,
            earlier: delivery.error.iter().flat_map(|error| error.lines()).filter(is_lasting).map(Into::into).collect(),
            tries: delivery.tries,
            deadline: Instant::now() + reaction.retry_for.0.saturating_sub(failing),
            bytes: delivery.bytes(),
            id: id.clone(),
        }
    }

    fn task(&self, action: Action, context: &Context, rendered: &mut Rendered) -> Result<Task> {
        let (entry, templates) = (self.entry, &self.templates);
        let needs_document =
            matches!(action, Action::Email | Action::Save | Action::Print) && rendered.document.is_none();
        if let Some(document) = entry.reaction.document.as_ref().filter(|_| needs_document) {
            let path = document.save.as_ref().map(|_| templates.path("document.save", context)).transpose()?;
            let pdf =
                oncommit_document::render(&entry.folder.join(&document.template), &context.record()?, context.at)?;
            rendered.document = Some((BASE64_STANDARD.encode(pdf), path));
        }
        let path = rendered.document.as_ref().and_then(|(_, path)| path.clone());
        Ok(match action {
            Action::Email => {
                let name =
                    path.as_ref().and_then(|path| path.file_name()).map(|name| name.to_string_lossy().into_owned());
                let pdf =
                    rendered.document.as_ref().map(|_| (name.unwrap_or(format!("{}.pdf", entry.name)), rendered.pdf()));
                let letter =
                    rendered.letter.take().map_or_else(|| letter::write(entry, templates, context, pdf), Ok)?;
                Task::Email(rendered.letter.insert(letter).clone())
            }
            Action::Webhook => {
                Task::Webhook(self.target.clone().map_or_else(|| Target::new(entry, templates, context), Ok)?)
            }
            Action::Save => {
                let path = path.map_or_else(|| templates.path("document.save", context), Ok)?;
                Task::Save(entry.folder.join(path), rendered.pdf())
            }
            Action::Print => Task::Print(rendered.pdf()),
            Action::Command => Task::Command,
        })
    }
}

/// SQL that stores what packing made of a delivery, if that still meets a condition.
pub fn store(site: &Site, delivery: &Delivery, and: &str) -> String {
    let [message, rendered] = [&delivery.message, &delivery.rendered].map(|text| optional(text.as_deref()));
    let (queue, seq) = (site.queue().table("queue"), delivery.seq);
    format!("UPDATE {queue} SET message = {message}, rendered = {rendered} WHERE seq = {seq} AND {and}")
}
