//! Three services edit one entity at random, over a bus that delays, repeats and compacts.
//!
//! The simulation keeps its own account of what each writer had seen, and holds the rule against that.
//! `SEEDS` sets how many histories are tried.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use oncommit_core::{Column, ColumnType, Record, Str, Value};

use crate::packing::{pack, unpack};
use crate::replica::{Entity, Need, OnDelete, OnJoin, Role};
use crate::rule::{Clash, EXISTS, Event, Kind, Policy, State};

/// Each service's name, and the fields that it publishes and subscribes to.
const SERVICES: [(&str, &str, &str); 3] = [("a", "xy", "xyo"), ("b", "xo", "xy"), ("c", "y", "yo")];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    ClaimsToHaveSeenAll,
    ClaimsToHaveSeenNothing,
    TakesRepeats,
    WritesWhileInFlight,
    NeverFills,
}

struct Service {
    role: Role,
    entity: Entity,
    row: Option<Record>,
    cursor: i64,
    has_joined: bool,
    /// Whether it takes only entities whose `y` is no multiple of five.
    is_choosy: bool,
    /// The position that its row was last made to match.
    matched: i64,
}

#[derive(Default)]
struct World {
    flaw: Option<Flaw>,
    clock: i64,
    bus: Vec<(i64, Event)>,
    /// The rule's state over every event, none compacted.
    truth: State,
    /// Each field's last change: its position and origin.
    changed: HashMap<Str, (i64, Str)>,
    /// By origin and `seq`, what each event's writer had really seen. It leaves when it first lands.
    had_seen: HashMap<(Str, Option<i64>), i64>,
    sent: Vec<Event>,
    /// The values that were published, or recorded as put back.
    told: HashSet<Value>,
}

type Verdict = Result<(), String>;

fn require(holds: bool, what: &str) -> Verdict {
    if holds { Ok(()) } else { Err(what.into()) }
}

impl World {
    fn tick(&mut self) -> i64 {
        self.clock += 1;
        self.clock
    }

    fn fresh_row(&mut self, role: &Role) -> Record {
        let fields: Vec<_> = role.published.iter().chain(role.subscribed.keys()).cloned().collect();
        let value = |field: &Str, world: &mut Self| match role.published.contains(field) {
            true => Value::number(world.tick().to_string()),
            false => Value::Null,
        };
        fields.iter().map(|field| (field.clone(), value(field, self))).collect()
    }

    fn publish(&mut self, mut event: Event, policy: &Policy) -> Verdict {
        let (position, before) = (self.tick(), self.truth.clone());
        let had_seen = self.had_seen.remove(&(event.origin.clone(), event.seq));
        match self.flaw {
            Some(Flaw::ClaimsToHaveSeenAll) => event.base = None,
            Some(Flaw::ClaimsToHaveSeenNothing) => event.base = Some(0),
            Some(Flaw::TakesRepeats) if had_seen.is_none() => event.seq = None,
            _ => {}
        }
        self.truth.apply(&event, position, policy);
        self.bus.push((position, event.clone()));
        let Some(had_seen) = had_seen else { return require(before == self.truth, "a repeat took effect") };
        let clash = self.truth.clashes.last().filter(|clash| clash.position == position).cloned().unwrap_or_default();
        let is_unseen =
            |field: &Str| self.changed.get(field).is_some_and(|(at, by)| *at > had_seen && *by != event.origin);
        let is_whole = policy.is_by_entity || clash.loser.1.contains_key(EXISTS) || clash.winner.1.contains_key(EXISTS);
        let has_cause = if is_whole { self.changed.keys().any(is_unseen) } else { clash.loser.1.keys().all(is_unseen) };
        require(clash == Clash::default() || has_cause, "a false conflict")?;
        let mut written = if event.kind == Kind::Fill { Record::default() } else { event.fields.clone() };
        written.extend(
            matches!(event.kind, Kind::Put | Kind::Delete)
                .then(|| (EXISTS.into(), Value::Bool(event.kind == Kind::Put))),
        );
        for (field, value) in &written {
            let (was, is) = (before.get(field), self.truth.get(field));
            let lost = if is != Some(value) { Some(value) } else { was.filter(|_| was != is && is_unseen(field)) };
            require(lost.is_none() || lost == clash.loser.1.get(field), "an unrecorded loss")?;
        }
        let changes = written.keys().filter(|field| before.get(field) != self.truth.get(field));
        self.changed.extend(changes.map(|field| (field.clone(), (position, event.origin.clone()))));
        Ok(())
    }

    /// As one transaction of the worker's, which reads up to `most` events.
    fn step(&mut self, service: &mut Service, most: usize) -> Verdict {
        let (Service { role, entity, row, cursor, has_joined, is_choosy, matched }, now) = (service, self.tick());
        let most = if *has_joined { most } else { usize::MAX };
        for (position, event) in self.bus.iter().filter(|(at, _)| at > cursor).take(most).collect::<Vec<_>>() {
            entity.receive(event, *position, &role.policy);
            *cursor = *position;
        }
        if let (false, Some(row)) = (std::mem::replace(has_joined, true), &row) {
            entity.join(role, row);
            *matched = if role.on_join == OnJoin::Give { entity.position() } else { 0 };
            self.told.extend(row.values().cloned());
        }
        let was_flying = !entity.flying.is_empty();
        self.told
            .extend(entity.notice(role, row.as_ref(), now).into_iter().flat_map(|clash| clash.loser.1.into_values()));
        self.told.extend(entity.flying.iter().flat_map(|event| event.fields.values().cloned()));
        let had_seen = *matched;
        let mut judged = entity.clone();
        judged.flying.retain(|_| self.flaw != Some(Flaw::WritesWhileInFlight));
        let need = judged.need(role, !*is_choosy || accepts(&entity.state));
        let old = row.clone();
        match &need {
            Need::Insert => {
                *row = Some(
                    self.fresh_row(role)
                        .into_iter()
                        .map(|(field, value)| {
                            let value = entity
                                .state
                                .get(&field)
                                .filter(|_| role.subscribed.contains_key(&field))
                                .cloned()
                                .unwrap_or(value);
                            self.told.insert(value.clone());
                            (field, value)
                        })
                        .collect(),
                )
            }
            Need::Update(values) => row.iter_mut().for_each(|row| row.extend(values.clone())),
            Need::Delete => *row = None,
            _ => {}
        }
        for (field, value) in old.iter().flatten().filter(|(field, _)| role.published.contains(field)) {
            let is_kept = row.as_ref().is_some_and(|row| row[field] == *value) || self.told.contains(value);
            require(is_kept, "a local edit was overwritten unheard")?;
        }
        if need != Need::Wait {
            entity.settle(role, row.clone(), now);
            entity.flying.retain(|event| event.kind != Kind::Fill || self.flaw != Some(Flaw::NeverFills));
            *matched = entity.position();
        }
        for event in entity.flying.iter().filter(|_| !was_flying) {
            self.had_seen.insert((event.origin.clone(), event.seq), had_seen);
            self.sent.push(event.clone());
        }
        require(pack(entity).and_then(|body| unpack(&body)).as_ref() == Ok(entity), "its record is another entity")
    }

    fn compact(&mut self, service: &Service) {
        if self.bus.last().is_some_and(|(position, _)| *position == service.entity.position()) {
            let state = Event { kind: Kind::State, state: Some(service.entity.state.clone()), ..Event::default() };
            self.bus = vec![(self.tick(), state)];
        }
    }

    fn assert_converged(&self, service: &Service) -> Verdict {
        let Service { role, entity, row, .. } = service;
        require(entity.state == self.truth && entity.flying.is_empty(), "states differ")?;
        match (self.truth.exists(), row) {
            (Some(true), _) if service.is_choosy && !accepts(&self.truth) => Ok(()),
            (Some(true), Some(row)) => {
                let differs = |(field, value): (&Str, &Value)| match self.truth.get(field) {
                    Some(shared) => shared != value,
                    None => role.published.contains(field),
                };
                require(!row.iter().any(differs), "a row differs from its topic")
            }
            (Some(true), None) => Err("a row is missing".into()),
            (exists, row) => {
                require(row.is_none() || exists.is_some() && role.on_delete != OnDelete::Delete, "a row is extra")
            }
        }
    }
}

fn accepts(state: &State) -> bool {
    !state.get("y").and_then(Value::text).is_some_and(|y| y.ends_with(['0', '5']))
}

fn simulate(seed: u64, flaw: Option<Flaw>) -> Verdict {
    let (mut rng, mut world) = (Rng::with_seed(seed), World { flaw, ..World::default() });
    let policy = Policy { authority: rng.bool().then(|| "a".into()), is_by_entity: rng.u8(..3) == 0 };
    let mut services = SERVICES.map(|(name, published, subscribed)| {
        let slot = |field: Str| (field.clone(), (field.clone(), Column::new(field, ColumnType::Int64)));
        let fields = |letters: &'static str| letters.chars().map(|letter| Str::from_iter([letter]));
        let role = Role {
            name: name.into(),
            policy: policy.clone(),
            published: fields(published).collect(),
            subscribed: fields(subscribed).map(slot).collect(),
            on_delete: [OnDelete::Delete, OnDelete::Ignore, OnDelete::Set(Default::default())][rng.usize(..3)].clone(),
            on_join: [OnJoin::Stop, OnJoin::Take, OnJoin::Give][rng.usize(..3)],
        };
        let row = rng.bool().then(|| world.fresh_row(&role));
        Service {
            role,
            entity: Entity::default(),
            row,
            cursor: 0,
            has_joined: false,
            is_choosy: rng.u8(..4) == 0,
            matched: 0,
        }
    });
    for _ in 0..120 {
        let service = &mut services[rng.usize(..3)];
        match (rng.u8(..20), &mut service.row) {
            (0..4, Some(row)) => {
                let field = rng.usize(..row.len());
                row[field] = Value::number(world.tick().to_string());
            }
            (0..2, None) => service.row = Some(world.fresh_row(&service.role)),
            (4, _) => service.row = None,
            (5..13, _) => world.step(service, rng.usize(..4))?,
            (13..18, _) => service.entity.flying.iter().try_for_each(|event| world.publish(event.clone(), &policy))?,
            (18, _) if !world.sent.is_empty() => {
                world.publish(world.sent[rng.usize(..world.sent.len())].clone(), &policy)?
            }
            _ => world.compact(service),
        }
    }
    for index in (0..3).cycle().take(30) {
        world.step(&mut services[index], usize::MAX)?;
        services[index].entity.flying.iter().try_for_each(|event| world.publish(event.clone(), &policy))?;
    }
    services.iter().try_for_each(|service| world.assert_converged(service))
}

#[test]
fn services_converge_with_no_unrecorded_loss_and_no_false_conflict() {
    for seed in 0..std::env::var("SEEDS").map_or(500, |seeds| seeds.parse().unwrap()) {
        assert_eq!(simulate(seed, None), Ok(()), "with the seed {seed}");
    }
}

#[test]
fn a_broken_rule_is_caught() {
    use Flaw::*;
    for flaw in [ClaimsToHaveSeenAll, ClaimsToHaveSeenNothing, TakesRepeats, WritesWhileInFlight, NeverFills] {
        assert!((0..500).any(|seed| simulate(seed, Some(flaw)).is_err()), "{flaw:?} went unnoticed");
    }
}
