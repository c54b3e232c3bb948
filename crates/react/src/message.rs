//! What a template sees, and the body of a webhook.

use indexmap::IndexMap;
use oncommit_core::*;
use serde::Serialize;

use crate::ReactionEntry;
use crate::queue::Delivery;
use crate::site::Site;

/// The `op` of a message whose `data` is the rows of many.
pub const DIGEST: &str = "digest";

#[derive(Default, Serialize)]
pub struct Message {
    pub id: String,
    reaction: String,
    table: Option<String>,
    op: String,
    seq: i64,
    at: String,
    origin: Option<String>,
    pub row: Record,
    pub old: Option<Record>,
    pub lookup: IndexMap<String, Vec<Record>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<Record>>,
}

impl Message {
    pub fn new(entry: ReactionEntry, delivery: &Delivery, row: Record) -> Self {
        Self {
            id: delivery.id(entry.name),
            reaction: entry.name.into(),
            table: entry.reaction.table.clone(),
            op: delivery.op.clone().unwrap_or_else(|| Op::Insert.name().into()),
            seq: delivery.seq,
            at: jiff::Timestamp::from_microsecond(delivery.at).unwrap_or_default().to_string(),
            origin: delivery.origin.clone(),
            row,
            ..Self::default()
        }
    }

    /// Without its lookups.
    pub fn of(site: &Site, delivery: &Delivery) -> Result<Self> {
        let new = |row| Self::new(site.entry, delivery, row);
        let [row, old] = match (&delivery.data, delivery.op.as_deref()) {
            (Some(data), None) => [Some(serde_json::from_str(data)?), None],
            (Some(data), Some(DIGEST)) => {
                let rows: Vec<Record> = serde_json::from_str(data)?;
                let first = rows.first().cloned().unwrap_or_default();
                return Ok(Self { rows: Some(rows), ..new(first) });
            }
            (Some(data), Some(_)) => serde_json::from_str(data)?,
            (None, _) => site.queue().rows(delivery)?,
        };
        let row = row.or_else(|| old.clone()).ok_or_else(|| Error::refused("it holds no row").help("discard it"))?;
        Ok(Self { old, ..new(row) })
    }

    /// Messages that share a lane have their first tries in order. Rows may share one by chance.
    pub fn lanes(&self, site: &Site) -> Vec<u16> {
        let key: Vec<_> = match &site.table {
            Some(Ok(table)) => table.key_columns().map(|column| column.name.as_str()).collect(),
            _ => site.entry.reaction.topic.as_ref().map(|_| "key").into_iter().collect(),
        };
        let lane = |row: &Record| stable_hash(&sql::list(&key, |name| format!("{:?}", row.get(*name)))) as u16;
        let mut lanes: Vec<_> = self.old.iter().chain([&self.row]).filter(|_| !key.is_empty()).map(lane).collect();
        lanes.dedup();
        lanes
    }
}
