//! How a load is doing.

use std::collections::BTreeSet;
use std::fmt;

use oncommit_core::sql::join;
use oncommit_core::*;

use crate::Entry;
use crate::books::{self, Lock};
use crate::life::{Life, Need};
use crate::session::{Look, Session};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum State {
    /// It has never run.
    #[default]
    New,
    Copying,
    Following,
    /// No `run` is following it.
    Idle,
    Paused,
    /// It, or one of its tables, needs a person.
    Stuck,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Default)]
pub struct Status {
    pub state: State,
    pub tables: Option<usize>,
    pub backlog: Option<Backlog>,
    pub loaded_at: Option<i64>,
    pub reason: Option<String>,
    pub is_misconfigured: bool,
    /// Every entry that has something installed in its source.
    pub installed: BTreeSet<String>,
}

pub fn status(entry: Entry) -> Status {
    let read = || Session::open(entry, Access::Read)?.observe(describe);
    read().unwrap_or_else(|error| Status::stuck(&error))
}

impl Status {
    pub(crate) fn stuck(error: &Error) -> Self {
        Self {
            state: State::Stuck,
            reason: Some(error.one_line()),
            is_misconfigured: error.kind == Kind::Config,
            ..Self::default()
        }
    }
}

fn describe(session: &mut Session, look: Look) -> Result<Status> {
    let backlog = session.feed.backlog()?;
    let (head, name) = (&session.head, session.entry.name);
    let is_held = |lock: String| Lock::is_held(&*session.warehouse, &lock);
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
        () if !copies.is_empty() && is_held(books::turn(name))? => (State::Copying, copies),
        () if head.loaded_at.is_none() => (State::New, vec!["`oncommit run` makes the first copy".into()]),
        () if is_held(books::watch(name))? => (State::Following, copies),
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
        is_misconfigured: !look.survey.mistakes.is_empty(),
        installed: look.survey.entries.clone(),
    })
}
