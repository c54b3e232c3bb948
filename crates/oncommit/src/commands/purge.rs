//! `oncommit purge`.

use oncommit_core::Notation::{Number, Text};
use oncommit_core::Result;
use oncommit_load::purge;

use super::Health;
use crate::config::Config;
use crate::output::{self, Formatted, remark};

#[derive(clap::Args)]
pub struct Arguments {
    /// A purge of the config
    name: String,
    /// Archive and delete the rows, and not only count them
    #[arg(long)]
    execute: bool,
    /// List the files of its past batches, newest first
    #[arg(long, conflicts_with = "execute")]
    batches: bool,
    #[command(flatten)]
    output: Formatted,
}

pub fn run(config: &Config, Arguments { name, execute, batches, output }: &Arguments) -> Result<Health> {
    let entry = config.purge(name)?;
    if *batches {
        let row = |it: purge::Batch| {
            [
                output::moment(it.at),
                Some(it.table.to_string()),
                Some(it.rows.to_string()),
                Some(it.file.display().to_string()),
            ]
        };
        let rows = purge::batches(entry).map_err(|error| error.about(name))?.into_iter().map(row);
        return output::list(output.format, [("at", Text), ("table", Text), ("rows", Number), ("file", Text)], rows)
            .map(|()| Health::Good);
    }
    let tally =
        if *execute { purge::execute(entry) } else { purge::rehearse(entry) }.map_err(|error| error.about(name))?;
    let [goes, stays] = if *execute { ["purged", "stayed"] } else { ["would go", "would stay"] };
    let going = tally.going.iter().map(|(table, rows)| (table, rows, goes, None));
    let staying = tally
        .going
        .keys()
        .take(1)
        .flat_map(|root| tally.staying.iter().map(move |(why, rows)| (root, rows, stays, Some(why.clone()))));
    let rows = going
        .chain(staying)
        .map(|(table, rows, fate, why)| [Some(table.to_string()), Some(rows.to_string()), Some(fate.into()), why]);
    output::list(output.format, [("table", Text), ("rows", Number), ("result", Text), ("reason", Text)], rows)?;
    if !execute {
        remark("Nothing was changed. Add --execute to purge.");
    }
    Ok(Health::Good)
}
