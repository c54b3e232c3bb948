//! How a load is doing.

use oncommit_core::sql::join;
use oncommit_core::*;

use crate::life::{Life, Need};
use crate::lock;
use crate::mapping::Mapping;
use crate::session::{Look, Session};
use crate::{Entry, roll};

pub fn status(entry: Entry) -> Status {
    let read = || Session::open(entry, Access::Read)?.observe(describe);
    read().unwrap_or_else(|error| Status::stuck(&error))
}

pub struct TableStatus {
    pub table: TableName,
    pub target: TableName,
    pub state: State,
    /// The source's estimate.
    pub rows: u64,
    pub columns: usize,
    pub key: Vec<String>,
    pub reason: Option<String>,
}

pub fn tables(entry: Entry) -> Result<Vec<TableStatus>> {
    Session::open(entry, Access::Read)?.observe(|session, look| {
        let is_held = |lock: fn(&str) -> String| session.warehouse.is_locked(&lock(entry.name));
        let (is_followed, is_in_hand) = (is_held(lock::watch)?, is_held(lock::turn)?);
        let one = |(mapping, need): (&Mapping, &Need)| {
            let (state, reason) = match (need, mapping.record.as_ref().map(|record| &record.life)) {
                (Need::Stop(error), _) => (State::Stuck, Some(error.one_line())),
                (Need::Copy(_), Some(Life::Stopped(why))) => (State::Stuck, Some(why.clone())),
                _ if session.head.paused => (State::Paused, None),
                (Need::Copy(why), _) => {
                    (if is_in_hand { State::Copying } else { State::New }, Some(format!("needs a copy: {why}")))
                }
                (Need::Follow, _) => (if is_followed { State::Following } else { State::Idle }, None),
            };
            let (Table { name, rows, .. }, key) =
                (&mapping.table, mapping.table.key_columns().map(|it| it.name.clone()).collect());
            TableStatus {
                table: name.clone(),
                target: mapping.target.clone(),
                state,
                rows: *rows,
                columns: mapping.columns.len(),
                key,
                reason,
            }
        };
        Ok(look.survey.mappings.iter().zip(&look.needs).map(one).collect())
    })
}

fn describe(session: &mut Session, look: Look) -> Result<Status> {
    let backlog = session.feed.backlog()?;
    let (head, name) = (&session.head, session.entry.name);
    let is_held = |lock: String| session.warehouse.is_locked(&lock);
    let mut troubles: Vec<_> = look.survey.mistakes.iter().chain(&look.stops()).map(Error::one_line).collect();
    troubles.extend(head.note.clone());
    let mut copies = Vec::new();
    for (mapping, need) in look.survey.mappings.iter().zip(&look.needs) {
        match (need, mapping.record.as_ref().map(|record| &record.life)) {
            (Need::Copy(_), Some(Life::Stopped(why))) => troubles.push(format!("{}: {why}", mapping.table.name)),
            (Need::Copy(why), _) => copies.push(format!("{} needs a copy: {why}", mapping.table.name)),
            _ => {}
        }
    }
    let (state, reasons) = match () {
        () if head.paused => (State::Paused, vec![format!("`oncommit resume {name}` lets it go on")]),
        () if !troubles.is_empty() => (State::Stuck, troubles),
        () if !copies.is_empty() && is_held(lock::turn(name))? => (State::Copying, copies),
        () if head.loaded_at.is_none() => (State::New, vec!["`oncommit run` makes the first copy".into()]),
        () if is_held(lock::watch(name))? => (State::Following, copies),
        () => (State::Idle, copies),
    };
    let more = (reasons.len() > 3).then(|| format!("and {} more", reasons.len() - 3));
    let reason = Some(join(reasons.into_iter().take(3).chain(more), "; ", |reason| reason)).filter(|it| !it.is_empty());
    Ok(Status {
        state,
        tables: Some(look.needs.len()),
        backlog: Some(backlog),
        loaded_at: head.loaded_at,
        reason,
        holders: Vec::from_iter(roll::holder(session)?),
        is_misconfigured: !look.survey.mistakes.is_empty(),
        installed: look.survey.entries.clone(),
        unsettled: None,
    })
}
