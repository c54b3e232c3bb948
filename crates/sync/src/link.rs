//! A service's connection to its topic.
//!
//! A topic's first message gives its offset. A bus that expires or drops messages takes that one
//! first, so another offset means that the topic was lost.

use oncommit_core::{Access, Error, Kind, Result, now};
use xxhash_rust::xxh3::xxh3_64;

use crate::bus::{Bus, Draft, Message};
use crate::rule::{Event, Policy};
use crate::store::Place;
use crate::{ServiceEntry, envelope};

const OFFSET: &str = "claims.offset";
const POLICY: &str = "claims.policy";

pub struct Link<'a> {
    entry: ServiceEntry<'a>,
    pub bus: Box<dyn Bus>,
    pub offset: i64,
    /// The `seq` of the message that gave the offset. Any before it are left from a lost topic.
    pub start: i64,
}

pub struct Incoming {
    pub key: String,
    pub position: i64,
    pub event: Result<Event>,
}

impl<'a> Link<'a> {
    /// None where it only reads, and no service has begun the topic.
    pub fn open(entry: ServiceEntry<'a>, place: &Place, access: Access) -> Result<Option<Self>> {
        let Some(bus) = entry.bus.cloned().unwrap_or_default().open(entry.name, entry.folder, access)? else {
            return Ok(None);
        };
        let mut link = Self { entry, bus, offset: 0, start: 0 };
        let policy = entry.topic.policy();
        let (offset, stored) = match access {
            Access::Read => (link.bus.last_on(OFFSET)?, link.bus.last_on(POLICY)?),
            Access::Write => (
                link.claim(OFFSET, now().max(place.offset + place.cursor + 1).to_string())?,
                link.claim(POLICY, serde_json::to_string(&policy)?)?,
            ),
        };
        let Some(offset) = offset else { return Ok(None) };
        (link.offset, link.start) = (serde_json::from_slice(&offset.body)?, offset.seq);
        match stored.map(|stored| serde_json::from_slice::<Policy>(&stored.body)).transpose()? {
            Some(stored) if stored != policy => {
                let on_conflict =
                    stored.authority.map_or("\"first\"".into(), |name| format!("{{ authority = {name:?} }}"));
                let detect = if stored.is_by_entity { "entity" } else { "fields" };
                let error = Error::config(format!(
                    "the topic was begun with on_conflict = {on_conflict} and detect = \"{detect}\""
                ));
                Err(entry
                    .sources
                    .point(&["topics", entry.name], error.help("write the same, or give the topic another name")))
            }
            _ => Ok(Some(link)),
        }
    }

    /// The first value that anyone gave this subject stands.
    pub fn claim(&self, subject: &str, value: String) -> Result<Option<Message>> {
        if let Some(claimed) = self.bus.last_on(subject)? {
            return Ok(Some(claimed));
        }
        self.bus.append(&[Draft { subject: subject.into(), body: value, replaces: Some(Vec::new()) }])?;
        self.bus.last_on(subject)
    }

    pub fn check(&self) -> Result<()> {
        if self.bus.last_on(OFFSET)?.is_some_and(|offset| offset.seq == self.start) {
            Ok(())
        } else {
            Err(begun_again())
        }
    }

    /// Whether the bus lacks messages that it had given this service.
    pub fn has_lost_its_end(&self, place: &Place) -> Result<bool> {
        if place.offset != self.offset || place.cursor == self.start {
            return Ok(false);
        }
        match self.bus.at(place.cursor)? {
            Some(last) => Ok(xxh3_64(&last.body) != place.mark),
            // A later message may have taken its place.
            None => Ok(self.bus.extent()?.0 <= place.cursor),
        }
    }

    /// Moves `place` past what it gives.
    pub fn read(&self, place: &mut Place, most: usize) -> Result<Vec<Incoming>> {
        let (messages, mut events) = (self.bus.read(place.cursor, most)?, Vec::new());
        for Message { seq, subject, body } in messages {
            if subject == OFFSET || place.offset != self.offset {
                return Err(begun_again());
            }
            (place.cursor, place.mark) = (seq, xxh3_64(&body));
            if !subject.starts_with("claims.") {
                let key = envelope::key(&subject).unwrap_or_else(|| subject.clone());
                let event = envelope::read(&subject, &key, &body, self.offset)?;
                events.push(Incoming { key, position: self.offset + seq, event });
            }
        }
        Ok(events)
    }

    /// Fails where the bus would not take it.
    pub fn draft(&self, key: &str, event: &Event) -> Result<Draft> {
        let (body, largest) = (envelope::write(self.entry.name, key, event, self.offset)?, self.bus.largest_body());
        if body.len() > largest {
            return Err(Error::refused(format!("its event has {} bytes, and the bus takes {largest}", body.len())));
        }
        if key.len() > envelope::LONGEST_KEY || key.contains('\0') {
            return Err(Error::refused(format!(
                "its key is longer than {} bytes, or has a NUL",
                envelope::LONGEST_KEY
            )));
        }
        Ok(Draft { subject: envelope::subject(key), body, replaces: None })
    }

    pub fn publish(&self, drafts: &[Draft]) -> Result<()> {
        if drafts.is_empty() { Ok(()) } else { self.bus.append(drafts) }
    }
}

pub fn begun_again() -> Error {
    Error::new(Kind::Lost, "the topic was lost or begun again")
}
