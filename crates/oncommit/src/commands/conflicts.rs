//! `oncommit conflicts`.

use indexmap::IndexMap;
use oncommit_core::Notation::{Json, Text};
use oncommit_core::{Error, Record, Result};
use oncommit_sync::ServiceEntry;
use oncommit_sync::conflicts::{self, Conflict, Side};

use super::Health;
use crate::config::Config;
use crate::output::{self, Format, Formatted, moment, print};
use crate::report;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the conflicts that no one has resolved, newest first
    #[command(after_help = "Example: oncommit conflicts list customer")]
    List {
        /// A topic of the config [default: all]
        topic: Option<String>,
        /// The resolved ones too
        #[arg(long)]
        all: bool,
        /// How many at most
        #[arg(long, default_value_t = 1000, value_name = "N")]
        limit: u32,
        #[command(flatten)]
        output: Formatted,
    },
    /// Show one, field by field
    #[command(after_help = "Example: oncommit conflicts show customer-6659f1c2a41b7")]
    Show {
        /// As `list` gives it
        id: String,
        #[command(flatten)]
        output: Formatted,
    },
    /// Accept how one was settled, or reverse it in every service
    #[command(after_help = "Example: oncommit conflicts resolve customer-6659f1c2a41b7 --keep loser")]
    Resolve {
        /// As `list` gives it
        id: String,
        /// Whose values are to stand
        #[arg(long, value_parser = ["winner", "loser"])]
        keep: String,
    },
}

pub fn run(config: &Config, command: Command) -> Result<Health> {
    match command {
        Command::List { topic, all, limit, output } => {
            config.duties(topic.as_slice())?;
            let (mut found, mut health) = (IndexMap::<String, Conflict>::new(), Health::Good);
            for entry in config.services().filter(|entry| topic.as_ref().is_none_or(|topic| topic == entry.name)) {
                // One service may have heard of a resolution before another.
                let read = |all| conflicts::list(entry, None, all, limit as usize);
                match read(true).and_then(|newest| Ok([newest, read(false)?].concat())) {
                    Ok(known) => known.into_iter().for_each(|it| {
                        let kept = it.kept;
                        let conflict = found.entry(it.id.clone()).or_insert(it);
                        conflict.kept = conflict.kept.or(kept);
                    }),
                    Err(error) => health = health.max(report(&error.about(entry.label()))),
                }
            }
            found.retain(|_, conflict| all || conflict.kept.is_none());
            found.sort_by(|_, a, _, b| b.at.cmp(&a.at));
            list(found.values().take(limit as usize), output.format).map(|()| health)
        }
        Command::Show { id, output } => show(&find(config, &id)?.1, output.format).map(|()| Health::Good),
        Command::Resolve { id, keep } => {
            let (entry, conflict) = find(config, &id)?;
            conflicts::resolve(entry, &conflict, if keep == "winner" { Side::Winner } else { Side::Loser })
                .map_err(|it| it.about(&id))?;
            print(format_args!("{id}: kept the {keep}; each service takes that in when it next runs"))
                .map(|()| Health::Good)
        }
    }
}

/// In the first service that has it and can be reached.
fn find<'a>(config: &'a Config, id: &str) -> Result<(ServiceEntry<'a>, Conflict)> {
    let mut error =
        Error::refused(format!("there is no conflict {id}")).help("`oncommit conflicts list --all` gives the ids");
    for entry in config.services().filter(|entry| id.starts_with(entry.name)) {
        match conflicts::list(entry, Some(id), true, 1).map(|mut found| found.pop()) {
            Ok(Some(conflict)) => return Ok((entry, conflict)),
            Ok(None) => {}
            Err(unreached) => error = unreached,
        }
    }
    Err(error)
}

fn list<'a>(conflicts: impl Iterator<Item = &'a Conflict>, format: Format) -> Result<()> {
    let columns = [
        ("id", Text),
        ("topic", Text),
        ("key", Text),
        ("at", Text),
        ("winner", Text),
        ("winner_values", Json),
        ("loser", Text),
        ("loser_values", Json),
        ("kept", Text),
        ("error", Text),
    ];
    let row = |it: &Conflict| {
        let [id, topic, key, winner, loser] =
            [&it.id, &it.topic, &it.key, &it.winner, &it.loser].map(|text| Some(text.clone()));
        let [won, lost] = [&it.winner_values, &it.loser_values].map(|values| serde_json::to_string(values).ok());
        [
            id,
            topic,
            key,
            moment(it.at),
            winner,
            won,
            loser,
            lost,
            it.kept.map(|side| side.name().into()),
            it.error.clone(),
        ]
    };
    output::list(format, columns, conflicts.map(row))
}

fn show(conflict: &Conflict, format: Format) -> Result<()> {
    let Conflict { topic, key, winner, winner_values, loser, loser_values, .. } = conflict;
    if format != Format::Table || conflict.error.is_some() {
        return list([conflict].into_iter(), format);
    }
    let state = conflict.kept.map_or("open".into(), |side| format!("resolved for the {}", side.name()));
    print(output::visible(&format!("{topic} {key}, at {}: {state}", moment(conflict.at).unwrap_or_default())))?;
    let fields: indexmap::IndexSet<_> = loser_values.keys().chain(winner_values.keys()).collect();
    let value = |values: &Record, field| values.get(field).map(|value| value.text().unwrap_or("NULL".into()));
    let rows = fields.into_iter().map(|field| {
        [Some(field.clone()), value(winner_values, field), value(loser_values, field)]
            .map(|cell| cell.map(String::from))
    });
    output::list(
        format,
        [("field", Text), (&format!("winner: {winner}"), Text), (&format!("loser: {loser}"), Text)],
        rows,
    )
}
