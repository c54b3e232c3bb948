//! A reaction's part in the commands that every entry has.

use oncommit_core::*;

use crate::dispatch::Dispatcher;
use crate::parcel::Packer;
use crate::queue::Mode;
use crate::site::{GAP, Site};
use crate::{ReactionEntry, lookup, triage};

/// Retries for longer than this are a person's business.
const FAILING: i64 = 300_000_000;
const VARIABLES: [&str; 11] = ["id", "reaction", "table", "op", "seq", "at", "origin", "row", "old", "lookup", "rows"];

/// Creates its tables and triggers, and sends nothing.
pub fn install(entry: ReactionEntry) -> Result<()> {
    let site = Site::open(entry)?;
    Packer::new(entry).and(site.tried_hook())?;
    site.queue().create()?;
    if site.queue().admitted()?.mode == Mode::Dismissed { Ok(()) } else { site.mend() }
}

pub fn check(entry: ReactionEntry) -> Vec<Finding> {
    let (reaction, packer) = (entry.reaction, Packer::new(entry));
    let mut problems = Vec::from_iter(Dispatcher::new(entry).and_then(|dispatcher| dispatcher.probe()).err());
    if let Some(document) = &reaction.document {
        let checked = oncommit_document::check(&entry.folder.join(&document.template));
        problems.extend(checked.err().map(|error| entry.blame("document.template", error)));
    }
    let program =
        reaction.command.iter().flatten().next().filter(|it| it.contains('/') && !entry.folder.join(it).is_file());
    problems.extend(program.map(|name| entry.blame("command", Error::config(format!("there is no file {name}")))));
    let in_source = Site::open(entry).and_then(|site| source_problems(&site, packer.as_ref().ok()));
    problems.extend(in_source.unwrap_or_else(|error| vec![error]).into_iter().chain(packer.err()));
    let unsigned = reaction.webhook.as_ref().filter(|webhook| webhook.secret.is_none());
    let notes = unsigned.map(|_| Error::refused("its webhook is not signed").help("give it a `secret`"));
    problems.into_iter().map(Finding::problem).chain(notes.map(Finding::note)).collect()
}

fn source_problems(site: &Site, packer: Option<&Packer>) -> Result<Vec<Error>> {
    let (entry, queue) = (site.entry, site.queue());
    let mut problems = if queue.has_run()? {
        Vec::from_iter(queue.admitted().err())
    } else {
        site.source.obstacles(Capture::Triggers)?
    };
    problems.extend(site.tried_hook().err());
    let table = site.table.as_ref().and_then(|table| table.as_ref().ok());
    let row = table.map(|table| Record::from_iter(table.columns.iter().map(|it| (Str::from(&it.name), Value::Null))));
    if let (Some(table), Some(row)) = (table, &row) {
        let is_hooked = queue.hooking(site.hook()?.as_ref(), &site.source.installed()?)?.is_empty();
        problems.extend(table.obstacle.clone().filter(|_| !is_hooked).map(|error| error.about(&table.name)));
        for (name, query) in &entry.reaction.lookup {
            let tried = in_snapshot(&*site.source, || lookup::look_up(site, query, row));
            problems.extend(tried.err().map(|error| entry.blame(&format!("lookup.{name}"), error)));
        }
    }
    for (key, variable) in packer.iter().flat_map(|packer| packer.templates.variables()) {
        let (name, known): (_, Vec<_>) = match (&variable.split('.').collect::<Vec<_>>()[..], &row) {
            (["row" | "old", column, ..], Some(row)) => (*column, row.keys().map(Str::as_str).collect()),
            (["lookup", name, ..], _) => (*name, entry.reaction.lookup.keys().map(String::as_str).collect()),
            (parts, _) => (parts[0], VARIABLES.into()),
        };
        if !known.contains(&name) {
            let help = nearest(name, &known)
                .map_or(format!("there are {}", known.join(", ")), |it| format!("did you mean {it}?"));
            problems.push(entry.blame(
                &key,
                Error::config(format!("{key} uses {variable}, which a message does not have")).help(help),
            ));
        }
    }
    Ok(problems)
}

pub fn plan(entry: ReactionEntry) -> Result<Plan> {
    let site = Site::open(entry)?;
    site.queue().plan(site.tried_hook()?.as_ref(), Vec::new())
}

pub fn status(entry: ReactionEntry) -> Status {
    Site::open(entry).and_then(|site| describe(&site)).unwrap_or_else(|error| Status::stuck(&error))
}

fn describe(site: &Site) -> Result<Status> {
    let (queue, name, installed) = (site.queue(), site.entry.name, site.source.installed()?);
    let mistake = Packer::new(site.entry).and(site.tried_hook()).err();
    let known =
        Status { installed: install::entries(&installed), is_misconfigured: mistake.is_some(), ..Status::default() };
    if !queue.has_run()? {
        return mistake.map_or(Ok(Status { reason: Some("`oncommit run` installs it".into()), ..known }), Err);
    }
    let head = queue.admitted()?;
    for _ in 0..10 {
        triage::sift(site)?;
    }
    let (is_dead, is_failing) = (format!("holder = {}", holder::DEAD), "holder >= 0 AND since IS NOT NULL");
    let (waiting, oldest) = queue.count(&format!("holder <> {}", holder::DEAD))?;
    let mut troubles = Vec::from_iter(mistake.map(|error| error.one_line()));
    troubles.extend(queue.has_gap(&head, &installed).then(|| GAP.into()));
    let mut is_stuck = !troubles.is_empty();
    for (condition, what) in [(is_dead.as_str(), "dead"), (is_failing, "failing")] {
        let Some(first) = queue.deliveries(&format!("{condition} ORDER BY seq LIMIT 1"))?.pop() else { continue };
        is_stuck |= first.holder == holder::DEAD || first.since.is_some_and(|since| head.now - since > FAILING);
        let (number, reason) = (queue.count(condition)?.0, first.error.unwrap_or_default().replace('\n', "; "));
        troubles.push(format!("{number} {what}: {reason} (help: `oncommit deliveries list {name}`)"));
    }
    let holders = Vec::from_iter(queue.attendants()?.iter().map(|it| process::shown(lease::bidder(it)).to_owned()));
    let state = match head.mode {
        Mode::Working if is_stuck => State::Stuck,
        Mode::Working if !holders.is_empty() => State::Following,
        Mode::Working => State::Idle,
        _ => State::Paused,
    };
    troubles.extend((state == State::Paused).then(|| format!("`oncommit resume {name}` lets it go on")));
    let backlog = Backlog {
        changes: Some(waiting),
        lag_seconds: oldest.map(|at| (head.now - at) as f64 / 1e6),
        bytes: queue.bytes()?,
    };
    let reason = Some(troubles.join("; ")).filter(|reason| !reason.is_empty());
    Ok(Status {
        state,
        tables: site.table.as_ref().map(|_| 1),
        backlog: Some(backlog),
        reason,
        holders,
        unsettled: Some(queue.count(&is_dead)?.0),
        ..known
    })
}

pub fn set_paused(entry: ReactionEntry, paused: bool) -> Result<()> {
    let site = Site::open(entry)?;
    site.queue().create().and_then(|()| site.queue().set_mode(if paused { Mode::Paused } else { Mode::Working }))
}

/// Says what it will do next, if it is installed.
pub fn adopt(entry: ReactionEntry, adoption: Adoption) -> Result<Option<&'static str>> {
    let site = Site::open(entry)?;
    if !site.queue().has_run()? {
        return Ok(None);
    }
    Ok(Some(match (site.queue().adopt(adoption)?, adoption) {
        (0, _) => "its queue is empty",
        (_, Adoption::Copy) => "it dropped the messages that it inherited",
        _ => "it will send what its queue holds, under the same ids",
    }))
}

pub fn uninstall(entry: ReactionEntry, force: bool) -> Result<usize> {
    let site = Site::open(entry)?;
    while !force && site.queue().has_run()? && triage::sift(&site)? {}
    site.queue().uninstall(force)
}
