//! A service's part in the commands that every entry has.

use oncommit_core::*;
use oncommit_react::queue::Mode;

use crate::link::Link;
use crate::replica::OnDelete;
use crate::rule::State as Shared;
use crate::site::{Site, queue};
use crate::store::{PENDING, Pending, Phase, Place};
use crate::{ServiceEntry, conflicts, feed, survey, writes};

/// The config's SQL that the database refuses.
pub(crate) fn try_sql(site: &Site) -> Result<Vec<Error>> {
    let (service, nothing) = (site.entry.service(), Shared::default());
    let of_rows = |sql: &String| format!("SELECT ({sql}\n) AS _ FROM {} WHERE 1 = 0", site.table.from);
    let alone = |sql: &String| format!("SELECT ({sql}\n) AS _ FROM (SELECT 1 AS _) _ WHERE 1 = 0");
    let mut trials = Vec::from_iter(
        site.slots.iter().filter(|it| it.column.is_none()).map(|it| (format!("publish.{}", it.name), of_rows(&it.sql))),
    );
    trials.extend(service.defaults.iter().map(|(column, sql)| (format!("defaults.{column}"), alone(sql))));
    trials.extend(service.accept.iter().map(|sql| ("accept".into(), alone(&site.about(sql, "", [&nothing; 2])))));
    if let OnDelete::Set(columns) = &service.on_delete {
        trials.extend(columns.values().map(|sql| ("on_delete".into(), of_rows(sql))));
    }
    let refusal = |query: &String| match site.source.outbox().records(query, &mut |_| Ok(())) {
        Err(error) if error.kind == Kind::Refused => Ok(Some(error)),
        tried => tried.map(|()| None),
    };
    let mut problems = Vec::new();
    for (key, query) in &trials {
        problems.extend(refusal(query)?.map(|error| site.entry.blame(key, error)));
    }
    for (name, reaction) in feed::reactions(site.entry) {
        let error = refusal(&alone(&feed::condition(site, reaction, "", Op::Update, [&nothing; 2])))?;
        let key = ["reactions", name, reaction.condition_key()];
        problems.extend(error.map(|error| site.entry.sources.point(&key, Error::config(error.message))));
    }
    Ok(problems)
}

pub fn check(entry: ServiceEntry) -> Vec<Finding> {
    let in_source = || {
        let site = Site::open(entry)?;
        let mut problems = try_sql(&site)?;
        if site.queue().has_run()? {
            problems.extend(site.queue().admitted().and_then(|head| site.place(&head)).err());
        } else {
            problems.extend(site.source.obstacles(Capture::Triggers)?.into_iter().chain(site.table.obstacle.clone()));
        }
        let key = sql::list(site.table.key_columns(), |column| sql::ident(&column.name));
        let filled =
            sql::join(site.table.key_columns(), " AND ", |column| format!("{} IS NOT NULL", sql::ident(&column.name)));
        let twice =
            format!("SELECT 1 AS _ FROM {} WHERE {filled} GROUP BY {key} HAVING count(*) > 1 LIMIT 1", site.table.from);
        let repeated =
            |_| Err(entry.blame("key", Error::config("several rows have one key").help("name unique columns")));
        problems.extend(site.source.outbox().records(&twice, &mut { repeated }).err());
        Ok(problems)
    };
    let on_bus = Link::open(entry, &Place::default(), Access::Read).err();
    let problems = in_source().unwrap_or_else(|error| vec![error]).into_iter().chain(on_bus);
    problems.map(|error| Finding::problem(error.about(entry.database))).collect()
}

pub fn plan(entry: ServiceEntry) -> Result<Plan> {
    let site = Site::open(entry)?;
    let mut plan = site.queue().plan(Some(&site.hook()), site.creation()?)?;
    plan.stops = try_sql(&site)?;
    Ok(plan)
}

pub fn status(entry: ServiceEntry) -> Status {
    Site::open(entry).and_then(|site| describe(&site)).unwrap_or_else(|error| Status::stuck(&error))
}

fn describe(site: &Site) -> Result<Status> {
    let (queue, name, installed) = (site.queue(), site.entry.name, site.source.installed()?);
    let known = Status { installed: install::entries(&installed), tables: Some(1), ..Status::default() };
    if !queue.has_run()? {
        return Ok(Status { reason: Some("`oncommit run` joins its topic".into()), ..known });
    }
    let head = queue.admitted()?;
    let (place, (queued, oldest)) = (site.place(&head)?, queue.count("1 = 1")?);
    let link = Link::open(site.entry, &place, Access::Read)?.filter(|link| link.offset == place.offset);
    let unread = match &link {
        Some(link) => link.bus.extent().map(|(last, held)| ((last - place.cursor).max(0) as u64).min(held))?,
        None => 0,
    };
    if place.phase == Phase::Reading && !queue.is_attended()? {
        survey::refuse_disagreement(site)?;
    }
    if place.phase == Phase::Joined && place.stamp != site.stamp() && site.keys_after(None, 1)?.is_empty() {
        survey::refuse_emptiness(site)?;
    }
    let mut troubles = Vec::new();
    let aside = site.page(Some(Pending::Aside), None, 100)?;
    if let Some((entity, _)) = aside.iter().find(|(it, _)| it.aside.as_deref() != Some(writes::IN_USE)) {
        let (number, reason) = (site.count_pending(Pending::Aside)?, entity.aside.as_deref().unwrap_or_default());
        troubles.push(format!("{number} set aside, such as {:.100}: {reason}", entity.key));
    }
    if let Some(conflict) = conflicts::select(site, "kept IS NULL AND body NOT LIKE '%\"error\":null}'", 1)?.pop() {
        let error = conflict.error.unwrap_or_default();
        troubles.push(format!(
            "{}: {error} (help: `oncommit conflicts resolve {} --keep winner`)",
            conflict.key, conflict.id
        ));
    }
    let state = match head.mode {
        Mode::Working if !troubles.is_empty() => State::Stuck,
        Mode::Working if !queue.is_attended()? => State::Idle,
        Mode::Working if place.phase == Phase::Joined => State::Following,
        Mode::Working => State::Copying,
        _ => State::Paused,
    };
    let open = queue
        .connection()
        .select_one(&format!("SELECT count(*) FROM {} WHERE kept IS NULL", queue.table("conflicts")))?
        .int(0);
    troubles.extend((state == State::Paused).then(|| format!("`oncommit resume {name}` lets it go on")));
    troubles.extend(
        (link.is_none() && place.offset != 0).then(|| "the bus has lost the topic, which `run` gives back".into()),
    );
    troubles.extend(
        queue.has_gap(&head, &installed).then(|| "its trigger was dropped, so `run` will compare every row".into()),
    );
    troubles.extend((open > 0).then(|| count(open as u64, "open conflict")));
    let changes = Some(queued + unread + site.count_pending(Pending::Flying)?);
    let backlog =
        Backlog { changes, lag_seconds: oldest.map(|at| (head.now - at) as f64 / 1e6), bytes: queue.bytes()? };
    let bids = queue.attendants()?;
    Ok(Status {
        state,
        holders: Vec::from_iter(lease::chosen(bids.iter().map(String::as_str)).map(|it| process::shown(it).into())),
        backlog: Some(backlog),
        unsettled: Some(open as u64),
        reason: Some(troubles.join("; ")).filter(|it| !it.is_empty()),
        ..known
    })
}

pub fn set_paused(entry: ServiceEntry, paused: bool) -> Result<()> {
    let source = entry.sources.source(entry.database)?;
    if !queue(entry, &*source).has_run()? {
        crate::install(entry)?;
    }
    queue(entry, &*source).set_mode(if paused { Mode::Paused } else { Mode::Working })
}

/// Says what it will do next, if it is installed.
pub fn adopt(entry: ServiceEntry, adoption: Adoption) -> Result<Option<&'static str>> {
    let source = entry.sources.source(entry.database)?;
    let queue = queue(entry, &*source);
    if !queue.has_run()? {
        return Ok(None);
    }
    if adoption != Adoption::Copy {
        return queue.adopt(adoption).map(|_| Some("it reads its topic on from where this database had got to"));
    }
    let forget = ["entities", "conflicts", PENDING.0].map(|role| format!("DELETE FROM {}", queue.table(role)));
    queue
        .begun(Vec::new(), |_, _| Ok(((), forget.into_iter().chain([queue.update_head("place = NULL")]).collect())))?;
    queue.adopt(adoption).map(|_| Some("it will join the topic that this config names, as a new service"))
}

pub fn uninstall(entry: ServiceEntry, force: bool) -> Result<usize> {
    let source = entry.sources.source(entry.database)?;
    let queue = queue(entry, &*source);
    if !force && queue.has_run()? {
        let flying = format!("SELECT 1 FROM {} WHERE why = {} LIMIT 1", queue.table(PENDING.0), Pending::Flying as u8);
        if !queue.connection().select(&flying)?.is_empty() {
            let error = Error::refused("it has edits that may not have reached the bus");
            return Err(error.help("`oncommit run --once` publishes them, and --force goes ahead without"));
        }
    }
    queue.uninstall(force)
}
