//! `oncommit erase`.

use oncommit_core::Notation::{Number, Text};
use oncommit_core::{Result, count};
use oncommit_load::purge::{self, Erasure};

use super::{Health, assignment};
use crate::config::Config;
use crate::output::{self, Formatted, remark};

#[derive(clap::Args)]
pub struct Arguments {
    /// A table, as the source calls it
    table: String,
    /// Which rows, in DuckDB's SQL over the source's columns
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    condition: String,
    /// Keep the rows, and give this column a new value; may be repeated
    #[arg(long, value_name = "COLUMN=SQL", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Only this source's table, where several have one of that name
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Change the rows, and not only count them
    #[arg(long)]
    execute: bool,
    #[command(flatten)]
    output: Formatted,
}

pub fn run(
    config: &Config,
    Arguments { table, condition, set, database, execute, output }: &Arguments,
) -> Result<Health> {
    database.iter().try_for_each(|name| config.database(name).map(drop))?;
    let is_chosen = |source: &String| database.as_ref().is_none_or(|it| it == source);
    let loads: Vec<_> = config.setup().loads().filter(|entry| is_chosen(&entry.load.from)).collect();
    let purges: Vec<_> = config.setup().purges().filter(|entry| is_chosen(&entry.purge.database)).collect();
    let erased = purge::erase(&Erasure { table, condition, sets: set, execute: *execute }, &loads, &purges, config)?;
    let result =
        format!("{}{}", if *execute { "" } else { "would be " }, if set.is_empty() { "removed" } else { "blanked" });
    let rows = erased.places.iter().map(|(place, rows)| [place.clone(), rows.to_string(), result.clone()].map(Some));
    output::list(output.format, [("place", Text), ("rows", Number), ("result", Text)], rows)?;
    if erased.live > 0 {
        remark(format_args!(
            "The source still has {} like that. Change those there, then erase again.",
            count(erased.live, "row")
        ));
    }
    if !execute {
        remark("Nothing was changed. Add --execute to erase.");
    }
    Ok(Health::Good)
}
