//! The conflict rule: a pure function from an entity's state and its next event to its next state.
//!
//! A write clashes with what another service changed after the version that the writer had seen. The
//! clash is recorded with both sides, and the earlier write stands unless the later is the authority's.

use std::collections::BTreeMap;

use oncommit_core::{Record, Str, Value};
use serde::{Deserialize, Serialize};

use crate::values::alike;

/// The field that says whether the entity exists. A deleted one keeps its other fields.
pub const EXISTS: &str = "_exists";
/// A state carries its latest clashes, for services that read it in place of the events.
const CLASHES_KEPT: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub authority: Option<String>,
    /// Whether any two concurrent edits of an entity clash, and not just those of one field.
    pub is_by_entity: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The entity exists, with these values.
    Put,
    Delete,
    /// An edit of a row that outlived its entity, which does not bring that back.
    Amend,
    /// Sets fields that have no value yet, and the writer's own. It never clashes.
    #[default]
    Fill,
    /// All that the events before it came to. The bus drops those.
    State,
    /// What one service knew when the bus lost the topic. Field by field, the newest stands.
    Seed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub kind: Kind,
    pub origin: Str,
    /// Rises with each of an origin's events about an entity. Without it, a repeat is not noticed.
    pub seq: Option<i64>,
    /// The position up to which its writer had seen the entity. Without it, all.
    pub base: Option<i64>,
    pub fields: Record,
    /// Those of them that the writer publishes without subscribing.
    pub own: Vec<Str>,
    pub state: Option<State>,
    /// The position of a clash, and the side that a person kept.
    pub resolves: Option<(i64, Side)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Winner,
    Loser,
}

/// A value, the position at which it was set, and by whom. A fill leaves the position as it was.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Field(pub Value, pub i64, pub Str);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub fields: BTreeMap<Str, Field>,
    pub seqs: BTreeMap<Str, i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clashes: Vec<Clash>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Clash {
    pub position: i64,
    /// Each is an origin and its values.
    pub winner: (Str, Record),
    pub loser: (Str, Record),
    pub kept: Option<Side>,
}

impl State {
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.fields.get(field).map(|field| &field.0)
    }

    /// None where nothing is known of it.
    pub fn exists(&self) -> Option<bool> {
        self.get(EXISTS).map(|exists| *exists == Value::Bool(true))
    }

    pub fn has_applied(&self, event: &Event) -> bool {
        event.seq.is_some_and(|seq| self.seqs.get(&event.origin) >= Some(&seq))
    }

    pub fn apply(&mut self, event: &Event, position: i64, policy: &Policy) {
        if self.has_applied(event) {
            return;
        }
        match (event.kind, &event.state) {
            (Kind::State, Some(state)) => *self = state.clone(),
            (Kind::Seed, Some(seed)) => self.merge(seed),
            (Kind::Put | Kind::Delete | Kind::Amend, _) => self.write(event, position, policy),
            _ => {
                for (name, value) in &event.fields {
                    if !self.fields.contains_key(name) || event.own.contains(name) {
                        self.fields.entry(name.clone()).or_default().0 = value.clone();
                    }
                }
            }
        }
        self.seqs.extend(event.seq.map(|seq| (event.origin.clone(), seq)));
        if let Some((at, side)) = event.resolves {
            self.clashes.iter_mut().filter(|clash| clash.position == at).for_each(|clash| clash.kept = Some(side));
        }
    }

    fn write(&mut self, event: &Event, position: i64, policy: &Policy) {
        let exists = (event.kind != Kind::Amend).then(|| (EXISTS.into(), Value::Bool(event.kind == Kind::Put)));
        let mut changes: Record = event.fields.clone().into_iter().chain(exists).collect();
        changes.retain(|name, value| self.get(name).is_none_or(|now| !alike(now, value)));
        let is_unseen =
            |Field(_, at, origin): &Field| event.base.is_some_and(|base| *at > base) && *origin != event.origin;
        let unseen: BTreeMap<_, _> = self.fields.iter().filter(|(_, field)| is_unseen(field)).collect();
        let is_whole = policy.is_by_entity || changes.contains_key(EXISTS);
        let clashes =
            |name: &Str| !event.own.contains(name) && (unseen.contains_key(name) || is_whole && !unseen.is_empty());
        let ours: Record = changes.clone().into_iter().filter(|(name, _)| clashes(name)).collect();

        if !ours.is_empty() {
            let is_theirs = |name: &Str| ours.contains_key(name) || is_whole && unseen.contains_key(name);
            let rival = unseen.iter().filter(|(name, _)| is_theirs(name)).max_by_key(|(_, field)| field.1);
            let theirs =
                self.fields.iter().filter(|(name, _)| is_theirs(name)).map(|(name, it)| (name.clone(), it.0.clone()));
            let theirs = (rival.map(|(_, field)| field.2.clone()).unwrap_or_default(), theirs.collect());
            let (winner, loser) = if policy.authority.as_deref() == Some(&event.origin) {
                ((event.origin.clone(), ours), theirs)
            } else {
                changes.retain(|name, _| !ours.contains_key(name));
                (theirs, (event.origin.clone(), ours))
            };
            self.clashes.drain(..(self.clashes.len() + 1).saturating_sub(CLASHES_KEPT));
            self.clashes.push(Clash { position, winner, loser, kept: None });
        }
        self.fields
            .extend(changes.into_iter().map(|(name, value)| (name, Field(value, position, event.origin.clone()))));
    }

    pub fn merge(&mut self, seed: &Self) {
        for (name, field) in &seed.fields {
            if self.fields.get(name).is_none_or(|ours| ours.1 < field.1) {
                self.fields.insert(name.clone(), field.clone());
            }
        }
        for (origin, seq) in &seed.seqs {
            self.seqs.insert(origin.clone(), *seq.max(self.seqs.get(origin).unwrap_or(seq)));
        }
    }
}
