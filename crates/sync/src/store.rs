//! What a service keeps in its own database: its place on the bus, and a record of each entity.

use std::collections::HashMap;

use oncommit_core::sql::{list, literal};
use oncommit_core::*;
use serde::{Deserialize, Serialize};

use crate::packing::{pack, unpack};
use crate::replica::Entity;
use crate::site::Site;

pub const TABLES: [(&str, &str); 2] = [
    ("entities", "id varchar(64) PRIMARY KEY, body text"),
    ("conflicts", "id varchar(100) PRIMARY KEY, at bigint, kept varchar(8), body text"),
];
/// Those entities that have work left, which are few.
pub const PENDING: (&str, &str) = ("pending", "id varchar(64) PRIMARY KEY, why int");
/// With so many messages on the bus, an entity's state takes their place.
const BULKY: usize = 3;
const BYTES_PER_INSERT: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It reads the topic, and touches no row.
    #[default]
    Reading,
    Joining,
    Joined,
}

/// Stored in the head.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub service: String,
    pub key: Vec<String>,
    pub phase: Phase,
    pub offset: i64,
    /// The `seq` of the last message read, and the hash of its body.
    pub cursor: i64,
    pub mark: u64,
    /// Of the table and the mapping, when all rows were last compared.
    pub stamp: String,
    /// Counts transactions, so that of two processes only one can go on from a place.
    pub turn: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pending {
    Flying,
    Aside,
    Bulky,
}

impl Pending {
    pub fn of(entity: &Entity) -> Option<Self> {
        let reasons = [
            (!entity.flying.is_empty(), Self::Flying),
            (entity.aside.is_some(), Self::Aside),
            (entity.messages.len() >= BULKY, Self::Bulky),
        ];
        reasons.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why)
    }
}

/// An entity as its tables have it. The default is that of one with no record.
#[derive(Default)]
pub struct Stored {
    pub body: String,
    why: Option<Pending>,
}

/// A key itself where every engine compares it exactly, which keeps neighbours together.
fn id(key: &str) -> String {
    let is_plain = (1..=64).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#');
    if is_plain { key.into() } else { format!("#{:032x}", xxhash_rust::xxh3::xxh3_128(key.as_bytes())) }
}

impl Site<'_> {
    fn select_entities(&self, rest: &str) -> Result<Vec<(Entity, Stored)>> {
        let read = |mut row: Row| {
            let body = row.0.pop().flatten().unwrap_or_default();
            let entity = unpack(&body)?;
            let why = Pending::of(&entity);
            Ok((entity, Stored { body, why }))
        };
        let select = format!("SELECT body FROM {} e {rest}", self.queue().table("entities"));
        self.queue().connection().select(&select)?.into_iter().map(read).collect()
    }

    /// Those of these that have a record.
    pub fn records<'k>(&self, keys: impl IntoIterator<Item = &'k String>) -> Result<Vec<(Entity, Stored)>> {
        let ids = list(keys, |key| literal(&id(key)));
        if ids.is_empty() { Ok(Vec::new()) } else { self.select_entities(&format!("WHERE id IN ({ids})")) }
    }

    pub fn entities<'k>(&self, keys: impl IntoIterator<Item = &'k String>) -> Result<HashMap<String, Entity>> {
        Ok(self.records(keys)?.into_iter().map(|(entity, _)| (entity.key.clone(), entity)).collect())
    }

    /// A page of all entities, or of those with this work left, after the one with this key.
    pub fn page(&self, why: Option<Pending>, after: Option<&str>, most: usize) -> Result<Vec<(Entity, Stored)>> {
        let (after, pending) = (literal(&after.map(id).unwrap_or_default()), self.queue().table(PENDING.0));
        self.select_entities(&match why {
            None => format!("WHERE id > {after} ORDER BY id LIMIT {most}"),
            Some(why) => format!(
                "JOIN (SELECT id FROM {pending} WHERE why = {} AND id > {after} ORDER BY id LIMIT {most}) p ON p.id = e.id ORDER BY e.id",
                why as u8
            ),
        })
    }

    pub fn count_pending(&self, why: Pending) -> Result<u64> {
        let select = format!("SELECT count(*) FROM {} WHERE why = {}", self.queue().table(PENDING.0), why as u8);
        Ok(self.queue().connection().select_one(&select)?.int(0) as u64)
    }

    /// Each entity comes with how it is stored, which is brought up to date.
    pub fn store<'e>(&self, entities: impl Iterator<Item = (&'e Entity, &'e mut Stored)>) -> Result<()> {
        let (mut bodies, mut begun, mut ended) = (Vec::new(), Vec::new(), Vec::new());
        for (entity, was) in entities {
            let is_blank = entity.position() == 0 && entity.seen.is_none() && entity.aside.is_none();
            let (id, is) = (literal(&id(&entity.key)), Stored { body: pack(entity)?, why: Pending::of(entity) });
            if is.body == was.body || is_blank && was.body.is_empty() {
                continue;
            }
            bodies.push(format!("({id}, {})", literal(&is.body)));
            if is.why != was.why {
                begun.extend(is.why.map(|why| format!("({id}, {})", why as u8)));
                ended.extend(was.why.map(|_| id));
            }
            *was = is;
        }
        let (queue, upsert) = (self.queue(), self.source.outbox().idiom().new_body);
        let bodies = inserts(&queue.table("entities"), &bodies).into_iter().map(|insert| insert + upsert);
        queue.connection().execute_all(&Vec::from_iter(bodies))?;
        self.replace(PENDING.0, &ended, &begun)
    }

    /// Deletes by id from one of our tables, and then inserts. Both are SQL.
    pub fn replace(&self, role: &str, ids: &[String], rows: &[String]) -> Result<()> {
        let (table, connection) = (self.queue().table(role), self.queue().connection());
        if !ids.is_empty() {
            connection.execute(&format!("DELETE FROM {table} WHERE id IN ({})", ids.join(", ")))?;
        }
        connection.execute_all(&inserts(&table, rows))
    }
}

/// `target` is a table and any list of its columns, and each of `rows` is in its brackets.
pub fn inserts(target: &str, rows: &[String]) -> Vec<String> {
    let mut bytes = 0;
    let groups = rows.split_inclusive(|row| {
        bytes = if bytes >= BYTES_PER_INSERT { row.len() } else { bytes + row.len() };
        bytes >= BYTES_PER_INSERT
    });
    groups.map(|rows| format!("INSERT INTO {target} VALUES {}", rows.join(", "))).collect()
}
