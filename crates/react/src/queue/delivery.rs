//! One row of a queue.

use oncommit_core::sql::list;
use oncommit_core::*;

use super::Queue;

/// The `op` of a row that holds no message, only its `error`.
pub const NOTE: &str = "note";

const SMALL: &str = "seq, at, holder, due, since, tries, done, failed, op, origin, error";
pub const LARGE: [&str; 5] = ["data", "new_image", "old_image", "message", "rendered"];
/// A batch is read with its texts cut to this length, so that a run of large rows cannot fill memory.
const CUT: usize = 8192;

#[derive(Default)]
pub struct Delivery {
    pub seq: i64,
    pub at: i64,
    pub holder: i64,
    /// Zero until its first try has ended.
    pub due: i64,
    /// When it first failed.
    pub since: Option<i64>,
    pub tries: i64,
    /// A bit for each action that succeeded, and for each that failed for good.
    pub done: i64,
    pub failed: i64,
    pub op: Option<String>,
    pub origin: Option<String>,
    pub error: Option<String>,
    /// JSON, where no trigger queued it.
    pub data: Option<String>,
    /// The new row and the old, as a trigger recorded them.
    pub images: [Option<String>; 2],
    /// What a retry could not make again: the message with its lookups, and its email and document.
    pub message: Option<String>,
    pub rendered: Option<String>,
}

impl Delivery {
    pub fn from_row(mut row: Row) -> Self {
        let [seq, at, holder, due, _, tries, done, failed] = std::array::from_fn(|index| row.int(index));
        let since = row.optional_int(4);
        let [op, origin, error, data, new, old, message, rendered] = std::array::from_fn(|it| row.0[8 + it].take());
        Self {
            seq,
            at,
            holder,
            due,
            since,
            tries,
            done,
            failed,
            op,
            origin,
            error,
            data,
            images: [new, old],
            message,
            rendered,
        }
    }

    /// The time tells it from a message with the same `seq` in another database, or before a restore.
    pub fn id(&self, entry: &str) -> String {
        format!("{entry}-{:x}-{}", self.at, self.seq)
    }

    /// The entry, and SQL for the delivery that an id stands for.
    pub fn parse_id(id: &str) -> Option<(&str, String)> {
        let [seq, at, entry] = id.rsplitn(3, '-').collect::<Vec<_>>()[..] else { return None };
        Some((entry, format!("seq = {} AND at = {}", seq.parse::<i64>().ok()?, i64::from_str_radix(at, 16).ok()?)))
    }

    pub fn is_note(&self) -> bool {
        self.op.as_deref() == Some(NOTE)
    }

    fn sizes(&self) -> impl Iterator<Item = usize> {
        [&self.data, &self.images[0], &self.images[1], &self.message, &self.rendered]
            .into_iter()
            .flatten()
            .map(String::len)
    }

    pub fn bytes(&self) -> usize {
        self.sizes().sum()
    }
}

impl Queue<'_> {
    /// A query for [`Delivery::from_row`], whose long texts need [`Queue::complete`]. `rest` follows WHERE.
    pub fn select(&self, rest: &str) -> String {
        // Counting a text's characters costs more than sending it.
        let cut = |it| format!("CASE WHEN octet_length({it}) < {CUT} THEN {it} ELSE substr({it}, 1, {CUT}) END");
        let large = list(LARGE, cut);
        format!("SELECT {SMALL}, {large} FROM {} WHERE {rest}", self.table("queue"))
    }

    pub fn deliveries(&self, rest: &str) -> Result<Vec<Delivery>> {
        Ok(self.connection().select(&self.select(rest))?.into_iter().map(Delivery::from_row).collect())
    }

    pub fn complete(&self, delivery: Delivery) -> Result<Delivery> {
        if delivery.sizes().all(|size| size < CUT) {
            return Ok(delivery);
        }
        let (large, queue) = (LARGE.join(", "), self.table("queue"));
        let whole =
            self.connection().select(&format!("SELECT {SMALL}, {large} FROM {queue} WHERE seq = {}", delivery.seq))?;
        whole.into_iter().next().map(Delivery::from_row).ok_or_else(|| Error::busy("a message went while it was read"))
    }

    /// The new row and the old.
    pub fn rows(&self, delivery: &Delivery) -> Result<[Option<Record>; 2]> {
        let [new, old] = delivery.images.each_ref().map(|it| it.as_deref().map(|image| self.outbox().decode(image)));
        Ok([new.transpose()?, old.transpose()?])
    }
}
