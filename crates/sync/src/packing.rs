//! An entity as text, for its record.
//!
//! Writing records is most of what a database does for sync, so nothing is said twice: fields that
//! were set together share a stamp, and a row is stored by how it differs from the topic's values.

use std::collections::BTreeMap;

use oncommit_core::{Record, Result, Str, Value};

use crate::replica::Entity;
use crate::rule::{Field, State};

pub fn pack(entity: &Entity) -> Result<String> {
    let (State { fields, seqs, clashes }, mut writes) = (&entity.state, Vec::<(_, Vec<_>)>::new());
    for (name, Field(value, position, origin)) in fields {
        match writes.iter_mut().find(|(stamp, _)| *stamp == (position, origin)) {
            Some((_, values)) => values.push((name, value)),
            None => writes.push(((position, origin), vec![(name, value)])),
        }
    }
    let seen = entity.seen.as_ref().map(|row| {
        let lacked = fields.keys().filter(|name| !row.contains_key(*name));
        let differing = row.iter().filter(|(name, value)| entity.state.get(name) != Some(value));
        (Vec::from_iter(lacked), Vec::from_iter(differing))
    });
    Ok(serde_json::to_string(&(entity, writes, seqs, clashes, seen))?)
}

pub fn unpack(body: &str) -> Result<Entity> {
    type Values = Vec<(Str, Value)>;
    type Packed<Seqs, Clashes> = (Entity, Vec<((i64, Str), Values)>, Seqs, Clashes, Option<(Vec<Str>, Values)>);
    // Format 1 has the state and the row spelt out, among the rest.
    if body.starts_with('{') {
        return Ok(serde_json::from_str(body)?);
    }
    let (entity, writes, seqs, clashes, seen): Packed<_, _> = serde_json::from_str(body)?;
    let mut fields = BTreeMap::new();
    for ((position, origin), values) in writes {
        fields.extend(values.into_iter().map(|(name, value)| (name, Field(value, position, origin.clone()))));
    }
    let seen = seen.map(|(lacked, differing)| {
        let mut row = Record::with_capacity_and_hasher(fields.len(), Default::default());
        let shared = fields.iter().filter(|(name, _)| !lacked.contains(name));
        row.extend(shared.map(|(name, field)| (name.clone(), field.0.clone())).chain(differing));
        row
    });
    Ok(Entity { state: State { fields, seqs, clashes }, seen, ..entity })
}
