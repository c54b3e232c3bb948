//! What one service does about one entity, as pure functions.
//!
//! A local edit is whatever differs between the row and how it was last seen, so a write of ours is
//! never published again. One event is in flight at a time. Until it comes back from the bus the row
//! and `base` are left alone, and so `base` is always the version that the row's writer had seen.

use indexmap::IndexMap;
use oncommit_core::{Column, Record, Str, Value};
use serde::{Deserialize, Serialize};

use crate::rule::{Clash, EXISTS, Event, Kind, Policy, State};
use crate::values::{alike, same};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnJoin {
    #[default]
    Stop,
    Take,
    Give,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnDelete {
    #[default]
    Ignore,
    Delete,
    /// SQL for each column.
    Set(IndexMap<String, String>),
}

/// A row is read as a record that has each published field under its name.
#[derive(Clone, Default)]
pub struct Role {
    pub name: Str,
    pub policy: Policy,
    pub published: Vec<Str>,
    /// By field, the name that its column has in such a record, and the column.
    pub subscribed: IndexMap<Str, (Str, Column)>,
    pub on_delete: OnDelete,
    pub on_join: OnJoin,
}

/// What a row needs to match its entity.
#[derive(Debug, PartialEq)]
pub enum Need {
    /// It must be left alone for now.
    Wait,
    Nothing,
    Insert,
    /// With the topic's values, by field.
    Update(Record),
    Delete,
    /// It stays, with the values of `on_delete`.
    Retire,
}

/// [`crate::packing`] spells its `state` and `seen`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entity {
    pub key: String,
    #[serde(skip_serializing)]
    pub state: State,
    /// The positions of the messages that it has on the bus.
    pub messages: Vec<i64>,
    pub base: i64,
    #[serde(skip_serializing)]
    pub seen: Option<Record>,
    #[serde(skip_serializing_if = "is_default")]
    pub flying: Vec<Event>,
    /// Whether its row has outlived it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_left: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_purged: bool,
    /// A purged row as it was, where it had edits that are not yet published.
    #[serde(skip_serializing_if = "is_default")]
    pub parting: Option<Record>,
    /// The last fill, which is not sent twice, lest two services that both own a field never stop.
    #[serde(skip_serializing_if = "is_default")]
    pub filled: Record,
    /// Why it is set aside.
    #[serde(skip_serializing_if = "is_default")]
    pub aside: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Entity {
    /// Of its last message, or 0.
    pub fn position(&self) -> i64 {
        self.messages.last().copied().unwrap_or_default()
    }

    /// Gives the clashes that are new, or newly resolved.
    pub fn receive(&mut self, event: &Event, position: i64, policy: &Policy) -> Vec<Clash> {
        let known = self.state.clashes.clone();
        self.state.apply(event, position, policy);
        self.messages.retain(|_| event.kind != Kind::State);
        self.messages.push(position);
        self.flying.retain(|event| !self.state.has_applied(event));
        self.state.clashes.iter().filter(|clash| !known.contains(clash)).cloned().collect()
    }

    /// Whether another service has changed it since the version that its row was made to match.
    pub fn has_news(&self, role: &Role) -> bool {
        self.state.fields.values().any(|field| field.1 > self.base && field.2 != role.name)
    }

    /// The topic's values for the subscribed columns that do not have them.
    pub fn lacking(&self, role: &Role, row: &Record) -> Record {
        let lacks = |(field, (slot, column)): (&Str, &(Str, Column))| {
            Some((field.clone(), self.state.get(field).filter(|value| !same(column, &row[slot], value))?.clone()))
        };
        role.subscribed.iter().filter_map(lacks).collect()
    }

    /// Whether joining would cost this row a value, or the row itself.
    pub fn disagrees(&self, role: &Role, row: &Record) -> bool {
        match self.state.exists() {
            Some(true) => self.lacking(role, row).keys().any(|field| row[&role.subscribed[field].0] != Value::Null),
            exists => exists.is_some() && role.on_delete == OnDelete::Delete,
        }
    }

    /// Deals with a row that was there before the service joined. `notice` then publishes what is left.
    pub fn join(&mut self, role: &Role, row: &Record) {
        match role.on_join {
            _ if self.seen.is_some() || self.state.exists().is_none() => {}
            OnJoin::Give if !role.published.is_empty() => self.base = self.position(),
            OnJoin::Stop if self.disagrees(role, row) => {}
            _ => self.seen = Some(row.clone()),
        }
    }

    /// Puts the row's local edits in flight. Gives those that cannot be published, and will be put back.
    pub fn notice(&mut self, role: &Role, row: Option<&Record>, now: i64) -> Option<Clash> {
        if !self.flying.is_empty() || self.seen.as_ref() == row {
            return None;
        }
        let seen = std::mem::replace(&mut self.seen, row.cloned());
        // A field that the config has just gained was not edited.
        let is_edited = |slot: &Str| {
            seen.as_ref().is_none_or(|seen| seen.get(slot).is_some_and(|was| Some(was) != row.map(|it| &it[slot])))
        };
        let edited: Vec<_> = role.published.iter().filter(|field| is_edited(field)).collect();
        let (mut ours, mut theirs) = (Record::default(), Record::default());
        match row {
            None if self.is_left => {}
            None if role.published.is_empty() => {
                (ours, theirs) =
                    [false, true].map(|exists| Record::from_iter([(EXISTS.into(), Value::Bool(exists))])).into();
            }
            None => self.send(role, Kind::Delete, Record::default(), now),
            Some(row) => {
                let sent = role.published.iter().filter(|field| role.policy.is_by_entity || edited.contains(field));
                let fields = sent.map(|field| (field.clone(), row[field].clone())).collect();
                if !edited.is_empty() {
                    self.send(role, if self.is_left && seen.is_some() { Kind::Amend } else { Kind::Put }, fields, now);
                }
                for (field, value) in self.lacking(role, row) {
                    let slot = &role.subscribed[&field].0;
                    if is_edited(slot) && !edited.contains(&&field) && (seen.is_some() || row[slot] != Value::Null) {
                        ours.insert(field.clone(), row[slot].clone());
                        theirs.insert(field, value);
                    }
                }
            }
        }
        let owner = theirs.keys().next().and_then(|field| self.state.fields.get(field)).map(|field| field.2.clone());
        let owner = owner.filter(|_| self.state.exists() == Some(true))?;
        Some(Clash { position: 0, winner: (owner, theirs), loser: (role.name.clone(), ours), kept: None })
    }

    /// `seq` follows the clock, so that it still rises after a restore or a new join.
    fn send(&mut self, role: &Role, kind: Kind, fields: Record, now: i64) {
        let seq = self.state.seqs.get(&role.name).map_or(now, |last| now.max(last + 1));
        let own = fields.keys().filter(|field| !role.subscribed.contains_key(*field)).cloned().collect();
        self.filled = if kind == Kind::Fill { fields.clone() } else { Record::default() };
        let origin = role.name.clone();
        self.flying.push(Event {
            kind,
            origin,
            seq: Some(seq),
            base: Some(self.base),
            fields,
            own,
            ..Event::default()
        });
    }

    /// For the row as last noticed.
    pub fn need(&self, role: &Role, is_accepted: bool) -> Need {
        match (self.state.exists(), &self.seen) {
            _ if !self.flying.is_empty() || self.is_purged => Need::Wait,
            (None, _) => Need::Wait,
            (Some(true), _) if !is_accepted => Need::Wait,
            (Some(true), None) if role.subscribed.is_empty() => Need::Wait,
            (Some(true), None) => Need::Insert,
            (Some(true), Some(row)) => {
                Some(self.lacking(role, row)).filter(|it| !it.is_empty()).map_or(Need::Nothing, Need::Update)
            }
            (Some(false), Some(_)) if role.on_delete == OnDelete::Delete => Need::Delete,
            (Some(false), Some(_)) if role.on_delete != OnDelete::Ignore && !self.is_left => Need::Retire,
            (Some(false), _) => Need::Nothing,
        }
    }

    /// The row's values for the fields that the topic lacks, and for its own that differ.
    pub fn unshared(&self, role: &Role, row: &Record) -> Record {
        let differs = |field: &&Str| match self.state.get(field) {
            None => row[*field] != Value::Null,
            Some(value) => !role.subscribed.contains_key(*field) && !alike(value, &row[*field]),
        };
        role.published.iter().filter(differs).map(|field| (field.clone(), row[field].clone())).collect()
    }

    /// Once its need is met, with the row as it then is.
    pub fn settle(&mut self, role: &Role, row: Option<Record>, now: i64) {
        (self.base, self.is_left) = (self.position(), row.is_some() && self.state.exists() == Some(false));
        let fill = row.as_ref().filter(|_| !self.is_left).map(|row| self.unshared(role, row)).unwrap_or_default();
        if fill.is_empty() {
            self.filled.clear();
        } else if fill != self.filled {
            self.send(role, Kind::Fill, fill, now);
        }
        self.seen = row;
    }

    /// The bus has lost the topic and begun it again at `offset`, so what we knew goes back on it.
    pub fn reseed(&mut self, role: &Role, offset: i64) {
        let mut state = std::mem::take(&mut self.state);
        self.flying
            .extract_if(.., |event| event.kind == Kind::Seed)
            .flat_map(|it| it.state)
            .for_each(|it| state.merge(&it));
        state.clashes.clear();
        let origin = role.name.clone() + "+seed";
        self.flying
            .insert(0, Event { kind: Kind::Seed, origin, seq: Some(offset), state: Some(state), ..Event::default() });
        self.messages.clear();
    }
}
