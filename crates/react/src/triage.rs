//! What is done to messages before any can be claimed: testing conditions, and gathering digests.

use oncommit_core::sql::{list, literal};
use oncommit_core::*;

use crate::message::{DIGEST, Message};
use crate::site::Site;

const TESTS_AT_ONCE: usize = 1000;
const ROWS_PER_DIGEST: usize = 5000;
const BYTES_PER_DIGEST: usize = 4 << 20;

/// SQL that keeps a message for a person.
pub fn set_aside(site: &Site, seq: i64, error: &str) -> String {
    let (queue, error) = (site.queue().table("queue"), literal(&error.replace('\0', "")));
    format!("UPDATE {queue} SET holder = {}, error = {error} WHERE seq = {seq}", holder::DEAD)
}

/// Tests some conditions that a trigger left to us, outside any lock. Says whether more may wait.
pub fn sift(site: &Site) -> Result<bool> {
    let (queue, untested) = (site.queue(), format!("holder = {}", holder::UNTESTED));
    let found = queue.deliveries(&format!("{untested} ORDER BY due, seq LIMIT {TESTS_AT_ONCE}"))?;
    let (is_full, mut statements, mut by_verdict) =
        (found.len() == TESTS_AT_ONCE, Vec::new(), [Vec::new(), Vec::new()]);
    if found.is_empty() {
        return Ok(false);
    }
    for delivery in found {
        let delivery = queue.complete(delivery)?;
        let (op, images) =
            (delivery.op.as_deref().and_then(Op::named), delivery.images.each_ref().map(Option::as_deref));
        match site
            .hook()
            .and_then(|hook| hook.zip(op).map_or(Ok(true), |(hook, op)| queue.outbox().judge(&hook, op, images)))
        {
            Ok(holds) => by_verdict[usize::from(holds)].push(delivery.seq),
            Err(error) if error.is_passing() => return Err(error),
            Err(error) => {
                statements.push(set_aside(site, delivery.seq, &format!("its condition failed: {}", error.message)))
            }
        }
    }
    let [unmet, met] = by_verdict;
    statements.extend(queue.remove(&unmet, &untested));
    let (table, met) = (queue.table("queue"), list(met.iter().chain(&[0]), i64::to_string));
    statements.push(format!("UPDATE {table} SET holder = {} WHERE seq IN ({met}) AND {untested}", holder::NOBODY));
    queue.begun(Vec::new(), |_, _| Ok((is_full, statements)))
}

/// Once the oldest fresh message has waited `micros`, puts the rows of all in it, and makes it due.
pub fn gather(site: &Site, micros: i64) -> Result<()> {
    let (queue, fresh) = (site.queue(), format!("holder = {} AND due <= 0", holder::NOBODY));
    let select = queue.select(&format!("{fresh} ORDER BY due, seq LIMIT {ROWS_PER_DIGEST}"));
    queue.begun(vec![select], |head, mut found| {
        let (mut rows, mut seqs, mut statements, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for delivery in found.swap_remove(0).into_iter().map(crate::queue::Delivery::from_row) {
            if rows.is_empty() && delivery.at + micros > head.now || bytes > BYTES_PER_DIGEST {
                break;
            }
            let delivery = queue.complete(delivery)?;
            bytes += delivery.bytes();
            match Message::of(site, &delivery) {
                Ok(message) => {
                    rows.push(message.row);
                    seqs.push(delivery.seq);
                }
                Err(error) => statements.push(set_aside(site, delivery.seq, &error.message)),
            }
        }
        if let [first, others @ ..] = &seqs[..] {
            let (table, rows) = (queue.table("queue"), literal(&serde_json::to_string(&rows)?));
            statements.push(format!(
                "UPDATE {table} SET op = '{DIGEST}', data = {rows}, new_image = NULL, old_image = NULL, due = 1 WHERE seq = {first}"
            ));
            statements.extend(queue.remove(others, &fresh));
        }
        Ok(((), statements))
    })
}
