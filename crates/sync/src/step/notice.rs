//! Finds a service's local edits, by holding its rows against how they were last seen.

use std::collections::HashMap;
use std::slice::from_ref;

use oncommit_core::*;

use super::{Case, Sight, Step, launch};
use crate::bus::Draft;
use crate::conflicts::Conflict;
use crate::replica::Need;
use crate::store::Phase;
use crate::touches::Touches;

impl Step<'_> {
    /// Reads the rows that may have changed, and locks those that are known to need a write.
    fn read_rows(&mut self) -> Result<HashMap<String, Result<Record>>> {
        let (site, mut rows) = (self.site, HashMap::new());
        let read = |keys: &[&String], locks: bool| {
            let mut found = Vec::new();
            let failed = site.sparing(keys, &mut |keys| site.rows(keys, locks).map(|rows| found.extend(rows)))?;
            let failed = failed.into_iter().map(|(key, error)| (String::clone(key), Err(error)));
            Ok::<_, Error>(Vec::from_iter(found.into_iter().map(|(key, row)| (key, Ok(row))).chain(failed)))
        };
        let mut news = Vec::new();
        for Case { entity, sight, .. } in self.cases.values_mut().filter(|it| it.entity.has_news(&site.role)) {
            // An edit that is not yet noticed must not pass for one made after the news.
            *sight = Sight::Unread;
            let is_behind = matches!(entity.need(&site.role, true), Need::Update(_) | Need::Delete | Need::Retire);
            news.extend((is_behind && site.entry.service().accept.is_none()).then_some(&entity.key));
        }
        for (key, row) in read(&news, true)?.into_iter().filter(|(_, row)| row.is_ok()) {
            self.cases.get_mut(key.as_str()).into_iter().for_each(|case| case.sight = Sight::Locked);
            rows.insert(key, row);
        }
        let unread = self.cases.values().filter(|case| case.sight == Sight::Unread).map(|case| &case.entity.key);
        rows.extend(read(&Vec::from_iter(unread), false)?);
        Ok(rows)
    }

    /// Purges further on in the queue, where one may be why a row is gone.
    fn later_purges(
        &self,
        touches: &Touches,
        rows: &HashMap<String, Result<Record>>,
    ) -> Result<HashMap<String, Record>> {
        let is_unexplained = |Case { entity, sight, .. }: &Case| {
            let (key, edit) = (&entity.key, touches.edited.get(&entity.key));
            let is_gone = *sight == Sight::Unread && !matches!(rows.get(key), Some(Ok(_)));
            let is_explained =
                touches.purged.contains_key(key) || edit.map_or(entity.is_purged, |op| *op == Op::Delete);
            is_gone && (entity.seen.is_some() || edit.is_some()) && !is_explained
        };
        let (by_purge, mut purged) = (sql::literal(Author::PURGE.origin), HashMap::new());
        let mut after = self.cases.values().any(is_unexplained).then_some(0);
        while let Some(seq) = after {
            let page =
                Touches::read(self.site, &format!("AND origin = {by_purge} AND seq > {seq} ORDER BY seq LIMIT 10000"))?;
            after = page.seqs.last().copied();
            purged.extend(page.purged.into_iter().filter(|(key, _)| self.cases.contains_key(key.as_str())));
        }
        Ok(purged)
    }

    pub(super) fn notice(&mut self, touches: &Touches, drafts: &mut Vec<Draft>) -> Result<()> {
        let (site, mut rows) = (self.site, self.read_rows()?);
        let later = self.later_purges(touches, &rows)?;
        for (&key, Case { entity, sight, .. }) in self.cases.iter_mut().filter(|it| it.1.sight != Sight::Current) {
            let (mut row, mut failure) = match rows.remove(key).transpose() {
                Ok(row) => (row, None),
                Err(error) => (None, Some(error)),
            };
            let (is_edited, image) = (touches.edited.contains_key(key), later.get(key).or(touches.purged.get(key)));
            if let Some(image) = image.filter(|_| row.is_none() && is_edited) {
                let mut failed =
                    site.sparing(from_ref(image), &mut |_| site.recall(image).map(|row| entity.parting = row))?;
                failure = failed.pop().map(|(_, error)| error).or(failure);
            }
            entity.is_purged = row.is_none() && (image.is_some() || entity.is_purged && !is_edited);
            // A key that its columns cannot even look for is no trouble once the entity is deleted.
            let is_wanted = entity.state.exists() == Some(true) || entity.seen.is_some() || is_edited;
            entity.aside = failure.filter(|_| is_wanted || entity.messages.is_empty()).map(|it| it.one_line());
            if entity.is_left && touches.inserted.contains(key) {
                (entity.is_left, entity.seen) = (false, None);
            }
            if entity.aside.is_some() || !entity.flying.is_empty() {
                *sight = Sight::Unread;
                continue;
            }
            let parting = entity.parting.take();
            if entity.is_purged {
                row = parting.or_else(|| entity.seen.clone());
            } else if *sight == Sight::Unread {
                *sight = Sight::Current;
            }
            if let Some(row) = row.as_ref().filter(|_| self.phase == Phase::Joining) {
                entity.join(&site.role, row);
            }
            if entity.seen == row {
                continue;
            }
            let seen = entity.seen.clone();
            let put_back = entity.notice(&site.role, row.as_ref(), self.now);
            if launch(self.link, entity, drafts) {
                self.conflicts.extend(put_back.map(|clash| Conflict::new(site.entry, key, clash)));
            } else {
                entity.seen = seen;
            }
        }
        Ok(())
    }
}
