//! `oncommit deliveries`.

use oncommit_core::Notation::{Bool, Json, Number, Text};
use oncommit_core::{Error, Result, sql};
use oncommit_react::deliveries::{Action, Delivery, Selection, Stage};

use super::Health;
use crate::config::Config;
use crate::output::{self, Format, Formatted, moment, print, remark, visible};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the deliveries that have not gone, oldest first
    #[command(after_help = "Example: oncommit deliveries list invoice --state dead")]
    List {
        #[command(flatten)]
        which: Which,
        /// How many of each reaction's at most
        #[arg(long, default_value_t = 1000, value_name = "N")]
        limit: usize,
        #[command(flatten)]
        output: Formatted,
    },
    /// Show one, with its message and its email
    #[command(after_help = "Example: oncommit deliveries show invoice-6659f1c2a41b0-7")]
    Show {
        /// As `list` gives it
        id: String,
        /// Print only its PDF
        #[arg(long)]
        document: bool,
        #[command(flatten)]
        output: Formatted,
    },
    /// Make failed and dead ones due now
    #[command(after_help = "Example: oncommit deliveries retry invoice --rerender")]
    Retry {
        #[command(flatten)]
        which: Which,
        /// Write their emails and documents again, from the templates as they are now
        #[arg(long)]
        rerender: bool,
    },
    /// Drop them unsent
    #[command(after_help = "Example: oncommit deliveries discard invoice --state dead")]
    Discard {
        #[command(flatten)]
        which: Which,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// Deliveries by their ids, or all of a reaction's by its name
    #[arg(value_name = "ID|REACTION")]
    names: Vec<String>,
    /// Those of every reaction
    #[arg(long, conflicts_with = "names")]
    all: bool,
    /// Only those in this state
    #[arg(long, value_parser = ["queued", "failed", "dead"])]
    state: Option<String>,
}

impl Which {
    fn select<'a>(&self, config: &'a Config) -> Result<Vec<Selection<'a>>> {
        let stage =
            [Stage::Queued, Stage::Failed, Stage::Dead].into_iter().find(|it| Some(it.name()) == self.state.as_deref());
        let stage = stage.map_or("1 = 1".into(), Stage::condition);
        if self.names.is_empty() {
            return config.reactions().filter_map(|entry| Selection::open(entry, &stage).transpose()).collect();
        }
        let one = |name: &String| match Delivery::parse_id(name).filter(|_| config.reaction(name).is_err()) {
            Some((reaction, id)) => {
                let selection = Selection::open(config.reaction(reaction)?, &format!("{id} AND {stage}"))?;
                if selection.as_ref().map(|it| it.first(1, 0)).transpose()?.is_none_or(|found| found.is_empty()) {
                    let help = "it may have been delivered; `oncommit deliveries list` shows the rest";
                    return Err(Error::refused(format!("there is no delivery {name}")).help(help));
                }
                Ok(selection)
            }
            None => Selection::open(config.reaction(name)?, &stage),
        };
        self.names.iter().filter_map(|name| one(name).transpose()).collect()
    }

    fn change(&self, config: &Config, done: &str, change: impl Fn(&Selection) -> Result<u64>) -> Result<()> {
        if self.names.is_empty() && !self.all && self.state.is_none() {
            return Err(Error::config("say which deliveries").help("give ids or a reaction's name, --state, or --all"));
        }
        let count: u64 = self.select(config)?.iter().map(change).sum::<Result<_>>()?;
        print(format_args!("{done} {}", oncommit_core::count(count, "message")))
    }
}

pub fn run(config: &Config, command: Command) -> Result<Health> {
    match command {
        Command::List { which, limit, output } => list(&which.select(config)?, limit, output.format),
        Command::Show { id, document, output } => {
            show(&Which { names: vec![id], all: false, state: None }.select(config)?, document, output.format)
        }
        Command::Retry { which, rerender } => which.change(config, "`run` will retry", |it| it.retry(rerender)),
        Command::Discard { which } => which.change(config, "discarded", |it| it.discard()),
    }
    .map(|()| Health::Good)
}

const COLUMNS: [(&str, oncommit_core::Notation); 8] = [
    ("id", Text),
    ("reaction", Text),
    ("state", Text),
    ("at", Text),
    ("tries", Number),
    ("next_try", Text),
    ("done", Text),
    ("reason", Text),
];

fn row(reaction: &str, delivery: &Delivery) -> [Option<String>; 8] {
    let (stage, done) = (Stage::of(delivery), Action::ALL.into_iter().filter(|it| delivery.done & it.bit() != 0));
    [
        Some(delivery.id(reaction)),
        Some(reaction.into()),
        Some(stage.name().into()),
        moment(delivery.at),
        Some(delivery.tries.to_string()),
        moment(delivery.due).filter(|_| stage == Stage::Failed),
        Some(sql::list(done, |action| action.name().into())).filter(|done| !done.is_empty()),
        delivery.error.as_ref().map(|error| error.replace('\n', "; ")),
    ]
}

fn list(selections: &[Selection], limit: usize, format: Format) -> Result<()> {
    let mut rows = Vec::new();
    for selection in selections {
        let found = selection.first(limit.saturating_add(1).min(i32::MAX as usize), 0)?;
        if found.len() > limit {
            remark(format_args!("{} has more than these; raise --limit to see them.", selection.name()));
        }
        rows.extend(found.iter().take(limit).map(|delivery| row(selection.name(), delivery)));
    }
    output::list(format, COLUMNS, rows)
}

fn show(selections: &[Selection], document: bool, format: Format) -> Result<()> {
    for selection in selections {
        for delivery in selection.first(1, 0)? {
            let (row, content) = (row(selection.name(), &delivery), selection.content(delivery)?);
            if document {
                return output::print_bytes(&content.pdf.ok_or_else(|| Error::refused("it has no document"))?);
            }
            let more = [content.message.ok(), content.email, content.preview, Some(content.pdf.is_some().to_string())];
            if format != Format::Table {
                let columns = std::array::from_fn(|it| {
                    [&COLUMNS[..], &[("message", Json), ("email", Text), ("preview", Json), ("has_document", Bool)]]
                        .concat()[it]
                });
                return output::list::<12>(
                    format,
                    columns,
                    [std::array::from_fn(|it| row.iter().chain(&more).nth(it)?.clone())],
                );
            }
            for ((name, _), value) in COLUMNS.iter().zip(row) {
                value.map_or(Ok(()), |value| print(format_args!("{name:9}{}", visible(&value))))?;
            }
            more[..2]
                .iter()
                .flatten()
                .try_for_each(|text| print(format_args!("\n{}", sql::join(text.lines(), "\n", visible))))?;
        }
    }
    Ok(())
}
