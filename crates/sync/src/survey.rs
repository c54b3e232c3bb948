//! Holds all of a service's rows against its topic, and changes nothing.

use std::collections::HashSet;

use oncommit_core::*;

use crate::ServiceEntry;
use crate::replica::{Need, OnJoin};
use crate::site::Site;
use crate::step::MESSAGES_PER_STEP as PAGE;
use crate::store::Phase;
use crate::touches::Touches;

/// The queue is read again for each page that seems to differ.
const MOST_QUEUED: u64 = 10_000;
const MOST_NAMED: usize = 100_000;

fn each_page_of_rows(site: &Site, mut work: impl FnMut(&[String]) -> Result<()>) -> Result<()> {
    let mut keys = site.keys_after(None, PAGE)?;
    while !keys.is_empty() {
        stop::check()?;
        in_snapshot(&*site.source, || work(&keys))?;
        keys = site.keys_after(keys.last(), PAGE)?;
    }
    Ok(())
}

fn each_page_of_entities(site: &Site, mut work: impl FnMut(&[String]) -> Result<()>) -> Result<()> {
    let page = |after: Option<&str>| {
        Ok::<_, Error>(Vec::from_iter(site.page(None, after, PAGE)?.into_iter().map(|(entity, _)| entity.key)))
    };
    let mut keys = page(None)?;
    while !keys.is_empty() {
        stop::check()?;
        in_snapshot(&*site.source, || work(&keys))?;
        keys = page(keys.last().map(String::as_str))?;
    }
    Ok(())
}

/// For a service that has read its topic, and is about to join.
pub fn refuse_disagreement(site: &Site) -> Result<()> {
    let (mut count, mut named) = (0, Vec::new());
    if site.role.on_join != OnJoin::Stop || site.page(None, None, 1)?.is_empty() {
        return Ok(());
    }
    each_page_of_rows(site, |keys| {
        let (entities, mut rows) = (site.entities(keys)?, std::collections::HashMap::new());
        site.sparing(&Vec::from_iter(entities.keys()), &mut |keys| {
            site.rows(keys, false).map(|found| rows.extend(found))
        })?;
        let known = keys.iter().filter_map(|key| entities.get(key).zip(rows.get(key)));
        for ((entity, row), is_accepted) in known.clone().zip(site.accepts(known.map(|(entity, _)| entity))?) {
            if is_accepted != Ok(false) && entity.disagrees(&site.role, row) {
                count += 1;
                let fields = sql::list(entity.lacking(&site.role, row).into_keys(), String::from);
                named.extend(
                    (count <= 5)
                        .then(|| format!("{} ({})", entity.key, if fields.is_empty() { "deleted" } else { &fields })),
                );
            }
        }
        Ok(())
    })?;
    if count == 0 {
        return Ok(());
    }
    let error = Error::refused(format!(
        "it disagrees with the topic in {}, such as {}",
        oncommit_core::count(count, "row"),
        named.join(", ")
    ));
    Err(error.help("set on_join = \"take\" for the topic's values, or \"give\" for its own"))
}

/// For a table that is empty. If no trigger saw its rows go, it may be half way through a migration.
pub fn refuse_emptiness(site: &Site) -> Result<()> {
    let (ServiceEntry { name, database, .. }, mut lost) = (site.entry, false);
    each_page_of_entities(site, |keys| {
        lost = lost || compare(site, keys)?.iter().any(|(difference, _)| *difference == Difference::Missing);
        Ok(())
    })?;
    let help = format!(
        "`oncommit verify {name} --repair` tells the topic, and `oncommit adopt {database} --as copy` fills it again"
    );
    if lost {
        Err(Error::refused(format!("{} was emptied with no trigger firing", site.table.name)).help(help))
    } else {
        Ok(())
    }
}

/// Within a snapshot. An edit that is still in the queue, or in flight, is no difference.
fn compare(site: &Site, keys: &[String]) -> Result<Vec<(Difference, String)>> {
    let (mut stored, mut rows, mut found) = (site.entities(keys)?, std::collections::HashMap::new(), Vec::new());
    site.sparing(&Vec::from_iter(keys), &mut |keys| site.rows(keys, false).map(|read| rows.extend(read)))?;
    let entities = Vec::from_iter(keys.iter().map(|key| stored.remove(key).unwrap_or_default()));
    for ((key, entity), is_accepted) in keys.iter().zip(&entities).zip(site.accepts(entities.iter())?) {
        let (row, need) = (rows.get(key), entity.need(&site.role, is_accepted == Ok(true)));
        let difference = match (row, &entity.seen, need) {
            _ if !entity.flying.is_empty() || entity.is_purged && row.is_none() => continue,
            (None, Some(_), _) | (None, _, Need::Insert) => Difference::Missing,
            (Some(_), None, _) | (.., Need::Delete) => Difference::Extra,
            (.., Need::Update(_) | Need::Retire) => Difference::Changed,
            (Some(row), _, Need::Nothing) if !entity.is_left && !entity.unshared(&site.role, row).is_empty() => {
                Difference::Changed
            }
            (row, seen, _) if row != seen.as_ref() || entity.aside.is_some() => Difference::Changed,
            _ => continue,
        };
        found.push((difference, key.clone()));
    }
    if !found.is_empty() {
        let queued = Touches::read(site, "")?;
        found.retain(|(_, key)| !queued.edited.contains_key(key) && !queued.purged.contains_key(key));
    }
    Ok(found)
}

pub fn verify(entry: ServiceEntry) -> Result<Verified> {
    let site = Site::open(entry)?;
    let table = TableName::new(Some(entry.database), site.table.name.to_string());
    let (mut rows, mut found, mut named) = (0, Vec::new(), HashSet::new());
    if !site.queue().has_run()? || site.place(&site.queue().admitted()?)?.phase != Phase::Joined {
        return Ok(Verified { table, rows, verdict: Verdict::Waiting("it has not joined its topic".into()) });
    }
    let (queued, _) = site.queue().count("1 = 1")?;
    if queued > MOST_QUEUED {
        return Ok(Verified {
            table,
            rows,
            verdict: Verdict::Waiting(format!("{queued} changes are still to be published")),
        });
    }
    let mut note = |keys: &[String]| {
        let differences = compare(&site, keys)?.into_iter();
        found.extend(differences.filter(|(_, key)| named.len() < MOST_NAMED && named.insert(key.clone())));
        Ok(())
    };
    each_page_of_rows(&site, |keys| note(keys).inspect(|()| rows += keys.len() as u64))?;
    each_page_of_entities(&site, note)?;
    let complete = found.len() < MOST_NAMED;
    Ok(Verified {
        table,
        rows,
        verdict: if found.is_empty() { Verdict::Equal } else { Verdict::Differs { rows: found, complete } },
    })
}
