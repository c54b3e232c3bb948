//! Finds the rows that a foreign key's cascade changed without telling any capture.
//!
//! The warehouse still shows which rows referred to a parent before the batch, and a row that came
//! to refer to it since is among the batch's changes. So those rows are read again, and then the
//! rows that refer to them.

use oncommit_core::sql::{ident, join};
use oncommit_core::*;

use crate::evaluate::reads;
use crate::mapping::Mapping;
use crate::session::{Attempt, blame};
use crate::stage::{Stage, distinct};

/// Past this many rows, a recopy costs less than reading each again.
const MOST_SUSPECTS: usize = 500_000;

/// Each of the child's columns with the parent's, as indexes, where the warehouse can join them.
fn joinable(child: &Mapping, cascade: &Cascade, parent: &Mapping) -> Option<Vec<(usize, usize)>> {
    let pair = |(ours, theirs): &(String, String)| Some((child.plain_column(ours)?, parent.plain_column(theirs)?));
    let pairs: Vec<_> = cascade.columns.iter().map(pair).collect::<Option<_>>()?;
    let usable = |&(ours, theirs): &(usize, usize)| {
        parent.table.key.contains(&theirs) && child.columns[ours].ty == parent.columns[theirs].ty
    };
    // A row that `where` left out may come in, and the warehouse has not heard of it.
    let can_come_in =
        |(ours, _): &(String, String)| child.transform.filter.as_ref().is_some_and(|sql| reads(sql, ours));
    (child.has_plain_key() && !cascade.columns.iter().any(can_come_in) && pairs.iter().all(usable)).then_some(pairs)
}

/// Leaves to comparison the cascades that a batch may not hear of.
pub fn mark_untraceable(mappings: &mut [Mapping]) {
    let untraceable = |child: &Mapping, mappings: &[Mapping]| {
        child.table.cascades.iter().find_map(|cascade| {
            let parent = mappings.iter().find(|it| it.table.name == cascade.parent && it.table.is_captured());
            let parent = parent.filter(|parent| parent.table.watch == Watch::All);
            let is_heard = parent.is_some_and(|parent| {
                // A collation may match text that the warehouse does not.
                let is_exact = |name: &str| parent.table.key_columns().any(|it| it.name == name && !it.ty.is_text());
                cascade.columns.iter().all(|(_, theirs)| is_exact(theirs))
            });
            (!is_heard).then(|| Error::refused(format!("not every cascade from {} can be traced", cascade.parent)))
        })
    };
    let next = |mappings: &[Mapping]| {
        let mut watched = mappings.iter().enumerate().filter(|(_, child)| child.table.watch == Watch::All);
        watched.find_map(|(index, child)| Some((index, untraceable(child, mappings)?)))
    };
    while let Some((index, caveat)) = next(mappings) {
        mappings[index].table.watch = Watch::Most(caveat);
    }
}

/// `follows` says which tables the batch changes by key. The others are copied whole.
pub fn trace(
    source: &dyn Source,
    warehouse: &dyn Warehouse,
    mappings: &[Mapping],
    follows: &[bool],
    stage: &mut Stage,
    copied: impl Iterator<Item = usize>,
) -> Attempt<()> {
    let mut parents: Vec<_> =
        stage.removals.iter().map(|(table, _)| table).chain(&stage.whole).copied().chain(copied).collect();
    let mut heard = parents.clone();
    while let Some(parent) = parents.pop() {
        for (child, mapping) in mappings.iter().enumerate() {
            for cascade in mapping.table.cascades.iter().filter(|it| it.parent == mappings[parent].table.name) {
                if stage.whole.contains(&child) {
                    continue;
                }
                let by_key = follows[child] && follows[parent] && !stage.whole.contains(&parent);
                // A row whose own key the cascade changed cannot be found under its old one.
                let has_moved = |pairs: &Vec<(usize, usize)>| {
                    stage.removals.contains(&(parent, Removal::Moved))
                        && pairs.iter().any(|(ours, _)| mapping.table.key.contains(ours))
                };
                let pairs = joinable(mapping, cascade, &mappings[parent]).filter(|pairs| by_key && !has_moved(pairs));
                let suspects = match pairs {
                    Some(pairs) => {
                        suspects(warehouse, stage, (child, mapping), parent, &pairs).map_err(blame(&mapping.table))?
                    }
                    None => None,
                };
                let is_news = suspects.as_ref().is_none_or(|keys| !keys.is_empty()) || !heard.contains(&child);
                match suspects {
                    None => drop(stage.whole.insert(child)),
                    Some(keys) if keys.is_empty() => {}
                    Some(keys) => {
                        let at = now();
                        stage.doubtful.insert(child);
                        stage.look_up(
                            source,
                            child,
                            mapping,
                            distinct(keys.into_iter().map(|key| (key, at, at)).collect()),
                        )?;
                    }
                }
                if is_news {
                    heard.push(child);
                    parents.push(child);
                }
            }
        }
    }
    Ok(())
}

/// The keys, not yet staged, of the child's rows that referred to a changed parent. None if they
/// are too many.
fn suspects(
    warehouse: &dyn Warehouse,
    stage: &Stage,
    (child, mapping): (usize, &Mapping),
    parent: usize,
    pairs: &[(usize, usize)],
) -> Result<Option<Vec<Key>>> {
    let Some(parents) = stage.scratch(parent) else { return Ok(Some(Vec::new())) };
    let name = |index: usize| ident(&mapping.columns[index].name);
    let refers = join(pairs, " AND ", |&(ours, theirs)| match mapping.columns[ours].ty.is_text() {
        true => format!("lower(rtrim(t.{})) = lower(rtrim(p.c{theirs}))", name(ours)),
        false => format!("t.{} = p.c{theirs}", name(ours)),
    });
    let read = |columns: &[Column], from: &str, keys: &mut Vec<Key>| {
        warehouse.read(columns, &format!("{from} LIMIT {MOST_SUSPECTS}"), &mut |rows| {
            keys.extend(keys_of(rows.columns()));
            Ok(())
        })
    };
    let (table, mut keys, mut known) = (warehouse.dialect().table(&mapping.target), Vec::new(), Vec::new());
    read(
        &mapping.key(),
        &format!("{table} t WHERE {} AND EXISTS (SELECT 1 FROM {parents} p WHERE {refers})", mapping.live("t")),
        &mut keys,
    )?;
    // A statement of its own, since not every warehouse can open a scratch table twice in one.
    if let Some(staged) = stage.scratch(child).filter(|_| !keys.is_empty()) {
        let column = |&index: &usize| Column::new(format!("c{index}"), mapping.columns[index].ty.clone());
        read(&mapping.table.key.iter().map(column).collect::<Vec<_>>(), &staged, &mut known)?;
    }
    if keys.len().max(known.len()) == MOST_SUSPECTS {
        return Ok(None);
    }
    known.sort_unstable();
    keys.retain(|key| known.binary_search(key).is_err());
    Ok(Some(keys))
}
