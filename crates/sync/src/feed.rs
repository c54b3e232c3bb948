//! Queues messages for the reactions on a topic, and for the one that emails its conflicts.

use oncommit_core::sql::{literal, optional};
use oncommit_core::*;
use oncommit_react::Reaction;
use oncommit_react::queue::Queue;

use crate::ServiceEntry;
use crate::conflicts::Conflict;
use crate::link::Link;
use crate::rule::{EXISTS, State};
use crate::site::Site;
use crate::store::inserts;

pub struct Change {
    key: String,
    origin: String,
    op: Op,
    /// The new and the old.
    states: [State; 2],
}

fn values(key: &str, state: &State) -> Record {
    let fields =
        state.fields.iter().filter(|(name, _)| *name != EXISTS).map(|(name, field)| (name.clone(), field.0.clone()));
    [("key".into(), Value::Text(key.into()))].into_iter().chain(fields).collect()
}

impl Change {
    /// None where an event changed nothing, or only gave back what a lost topic had.
    pub fn new(key: &str, origin: &str, old: State, new: &State) -> Option<Self> {
        let op = match [&old, new].map(|state| state.exists() == Some(true)) {
            _ if origin.ends_with("+seed") => return None,
            [false, true] => Op::Insert,
            [true, false] => Op::Delete,
            [true, true] if values(key, &old) != values(key, new) => Op::Update,
            _ => return None,
        };
        Some(Self {
            key: key.into(),
            origin: origin.into(),
            op,
            states: [new.clone(), if op == Op::Insert { State::default() } else { old }],
        })
    }
}

/// Those whose queues this service fills.
pub fn reactions<'a>(entry: ServiceEntry<'a>) -> impl Iterator<Item = (&'a String, &'a Reaction)> {
    entry
        .reactions
        .iter()
        .filter(move |(_, it)| it.topic.as_deref() == Some(entry.name) && it.database == entry.database)
}

pub fn create_queues(site: &Site) -> Result<()> {
    let mut names = reactions(site.entry).map(|(name, _)| name.clone()).chain(site.entry.notifier());
    names.try_for_each(|name| Queue { entry: &name, ..site.queue() }.create())
}

/// SQL for whether a reaction is due.
pub fn condition(site: &Site, reaction: &Reaction, key: &str, op: Op, [new, old]: [&State; 2]) -> String {
    let mut parts = vec!["1 = 1".to_owned()];
    parts.extend(reaction.when.iter().chain(&reaction.becomes).map(|it| site.about(it, key, [new, old])));
    parts.extend(
        reaction
            .becomes
            .iter()
            .filter(|_| op == Op::Update)
            .map(|it| format!("NOT {}", site.about(it, key, [old, old]))),
    );
    parts.join(" AND ")
}

pub fn react(site: &Site, changes: &[Change]) -> Result<()> {
    for (name, reaction) in reactions(site.entry) {
        let (changes, mut rows) =
            (Vec::from_iter(changes.iter().filter(|it| reaction.ops().contains(&it.op))), Vec::new());
        let conditions = changes.iter().map(|it| condition(site, reaction, &it.key, it.op, it.states.each_ref()));
        for (Change { key, origin, op, states }, verdict) in changes.iter().zip(site.test(&Vec::from_iter(conditions))?)
        {
            let error = verdict.as_ref().err().map(|error| format!("its condition failed: {}", error.message));
            let data = [Side::New, Side::Old].map(|side| side.is_in(*op).then(|| values(key, &states[side as usize])));
            let [origin, data] = [origin.replace('\0', ""), serde_json::to_string(&data)?].map(|text| literal(&text));
            let (holder, error) =
                (if error.is_some() { holder::DEAD } else { holder::NOBODY }, optional(error.as_deref()));
            rows.extend(
                (verdict != Ok(false)).then(|| format!("('{}', {origin}, {data}, {holder}, {error})", op.name())),
            );
        }
        enqueue(site, name, "op, origin, data, holder, error", &rows)?;
    }
    Ok(())
}

/// Of all the services that see a conflict, the first to claim it on the bus sends its email.
pub fn notify(site: &Site, link: &Link, conflicts: &[Conflict]) -> Result<()> {
    let (Some(notifier), ours, mut rows) = (site.entry.notifier(), site.entry.database, Vec::new()) else {
        return Ok(());
    };
    for conflict in conflicts.iter().filter(|conflict| conflict.kept.is_none() && conflict.error.is_none()) {
        if link
            .claim(&format!("claims.{}", conflict.id), ours.into())?
            .is_some_and(|claim| claim.body == ours.as_bytes())
        {
            rows.push(format!("({})", literal(&serde_json::to_string(conflict)?)));
        }
    }
    enqueue(site, &notifier, "data", &rows)
}

fn enqueue(site: &Site, reaction: &str, columns: &str, rows: &[String]) -> Result<()> {
    let target = format!("{} ({columns})", site.source.writer().own_table(reaction, "queue"));
    site.queue().connection().execute_all(&inserts(&target, rows))
}
