//! What a service's queue says of the rows that changed.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use oncommit_core::*;

use crate::site::Site;

#[derive(Default)]
pub struct Touches {
    pub seqs: Vec<i64>,
    /// By key, the last thing that the application did to each.
    pub edited: IndexMap<String, Op>,
    pub inserted: HashSet<String>,
    /// By key, each purged row as it was.
    pub purged: HashMap<String, Record>,
}

impl Touches {
    /// `rest` follows a condition on the queue.
    pub fn read(site: &Site, rest: &str) -> Result<Self> {
        let (queue, mut touches) = (site.queue(), Self::default());
        for delivery in queue.deliveries(&format!("holder = {} {rest}", holder::NOBODY))? {
            let delivery = queue.complete(delivery)?;
            let (op, [new, old]) = (delivery.op.as_deref().and_then(Op::named), queue.rows(&delivery)?);
            let [new_key, old_key] = [&new, &old].map(|row| site.key_of(row.as_ref()?));
            touches.seqs.push(delivery.seq);
            if op == Some(Op::Delete) && delivery.origin.as_deref() == Some(Author::PURGE.origin) {
                touches.purged.extend(old_key.zip(old));
                continue;
            }
            new_key.iter().for_each(|key| drop(touches.purged.remove(key)));
            let is_new = new_key != old_key && delivery.origin.is_none();
            touches.inserted.extend(new_key.clone().filter(|_| is_new));
            touches
                .edited
                .extend(old_key.map(|key| (key, Op::Delete)).into_iter().chain(new_key.map(|key| (key, Op::Update))));
        }
        Ok(touches)
    }
}
