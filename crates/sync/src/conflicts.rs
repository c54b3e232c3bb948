//! The record of conflicts, which every service keeps, and how a person settles one.

use oncommit_core::sql::{literal, optional};
use oncommit_core::*;
use serde::{Deserialize, Serialize};

use crate::ServiceEntry;
use crate::link::Link;
pub use crate::rule::Side;
use crate::rule::{Clash, EXISTS, Event, Kind};
use crate::site::Site;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Conflict {
    pub id: String,
    pub topic: String,
    pub key: String,
    /// When this service saw it.
    pub at: i64,
    /// Zero where it is one service's alone: an edit that it may not publish.
    position: i64,
    pub winner: String,
    pub winner_values: Record,
    pub loser: String,
    pub loser_values: Record,
    pub kept: Option<Side>,
    /// Why a message was no event at all.
    pub error: Option<String>,
}

impl Side {
    pub fn name(self) -> &'static str {
        ["winner", "loser"][self as usize]
    }
}

impl Conflict {
    pub(crate) fn id(entry: ServiceEntry, position: i64) -> String {
        format!("{}-{position:x}", entry.name)
    }

    pub(crate) fn new(entry: ServiceEntry, key: &str, Clash { position, winner, loser, kept }: Clash) -> Self {
        Self {
            id: Self::id(entry, if position == 0 { fastrand::i64(0..) } else { position }),
            topic: entry.name.into(),
            key: key.into(),
            at: now(),
            position,
            winner: winner.0.into(),
            winner_values: winner.1,
            loser: loser.0.into(),
            loser_values: loser.1,
            kept,
            error: None,
        }
    }

    pub(crate) fn malformed(entry: ServiceEntry, key: &str, position: i64, error: &Error) -> Self {
        let error = Some(format!("a malformed event was passed over: {:.300}", error.message));
        Self { error, ..Self::new(entry, key, Clash { position, ..Clash::default() }) }
    }
}

pub(crate) fn record(site: &Site, conflicts: &[Conflict]) -> Result<()> {
    let mut rows = indexmap::IndexMap::new();
    for conflict in conflicts {
        let (id, body) = (literal(&conflict.id), literal(&serde_json::to_string(conflict)?));
        rows.insert(
            id.clone(),
            format!("({id}, {}, {}, {body})", conflict.at, optional(conflict.kept.map(Side::name))),
        );
    }
    let (ids, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    site.replace("conflicts", &ids, &rows)
}

pub(crate) fn mark(site: &Site, id: &str, side: Side) -> Result<()> {
    let update =
        format!("UPDATE {} SET kept = '{}' WHERE id = {}", site.queue().table("conflicts"), side.name(), literal(id));
    site.queue().connection().execute(&update).map(drop)
}

pub(crate) fn select(site: &Site, condition: &str, most: usize) -> Result<Vec<Conflict>> {
    let select = format!(
        "SELECT body, kept FROM {} WHERE {condition} ORDER BY at DESC LIMIT {most}",
        site.queue().table("conflicts")
    );
    let read = |row: &Row| {
        let kept = [Side::Winner, Side::Loser].into_iter().find(|side| side.name() == row.text(1));
        Ok(Conflict { kept, ..serde_json::from_str(row.text(0))? })
    };
    site.queue().connection().select(&select)?.iter().map(read).collect()
}

/// The newest that one service knows of: with this id, or all that are open, or all.
pub fn list(entry: ServiceEntry, id: Option<&str>, all: bool, most: usize) -> Result<Vec<Conflict>> {
    let site = Site::open(entry)?;
    let condition = id.map_or(if all { "1 = 1" } else { "kept IS NULL" }.into(), |id| format!("id = {}", literal(id)));
    if site.queue().has_run()? { select(&site, &condition, most) } else { Ok(Vec::new()) }
}

/// Tells every service, by an event that is based on the entity as this one knows it.
pub fn resolve(entry: ServiceEntry, conflict: &Conflict, side: Side) -> Result<()> {
    let (site, Conflict { key, position, .. }) = (Site::open(entry)?, conflict);
    if let Some(kept) = conflict.kept.filter(|kept| *kept == Side::Loser || side == Side::Winner) {
        return Err(Error::refused(format!("it is already resolved, for the {}", kept.name())));
    }
    if side == Side::Loser && (*position == 0 || conflict.error.is_some()) {
        let error = Error::refused("its loser is no write that the topic can take");
        return Err(
            error.help("make the edit in a service that publishes the field, then resolve this with --keep winner")
        );
    }
    if *position > 0 {
        let place = site.place(&site.queue().admitted()?)?;
        let link = Link::open(entry, &place, Access::Read)?.ok_or_else(crate::link::begun_again)?;
        let entity = site.entities([key])?.remove(key).unwrap_or_default();
        let mut fields = if side == Side::Loser { conflict.loser_values.clone() } else { Record::default() };
        let kind = match fields.shift_remove(EXISTS) {
            _ if side == Side::Winner => Kind::Fill,
            Some(Value::Bool(false)) => Kind::Delete,
            Some(_) => Kind::Put,
            None => Kind::Amend,
        };
        let (origin, base, resolves) =
            (Str::from(entry.database) + "+person", Some(entity.position()), Some((*position, side)));
        link.publish(&[link.draft(key, &Event { kind, origin, base, fields, resolves, ..Event::default() })?])?;
    }
    mark(&site, &conflict.id, side)
}
