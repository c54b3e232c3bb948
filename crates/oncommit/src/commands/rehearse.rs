//! `oncommit try`.

use std::path::PathBuf;

use oncommit_core::Result;
use oncommit_react::Sample;

use super::Health;
use crate::config::Config;
use crate::output::{print, remark};
use crate::report;

#[derive(clap::Args)]
pub struct Arguments {
    /// A reaction of the config
    reaction: String,
    /// Which rows of its table, in the source's SQL
    #[arg(long = "where", value_name = "SQL", default_value = "1 = 1", allow_hyphen_values = true)]
    condition: String,
    /// One row, in place of the table's
    #[arg(long, value_name = "JSON", conflicts_with = "condition")]
    row: Option<String>,
    /// How many rows at most
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
    /// The folder for each row's message, email and document
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(config: &Config, Arguments { reaction, condition, row, limit, out }: &Arguments) -> Result<Health> {
    let sample = row.as_deref().map_or(Sample::Rows(condition, *limit), Sample::Given);
    let files =
        oncommit_react::rehearse(config.reaction(reaction)?, sample, out).map_err(|error| error.about(reaction))?;
    if files.is_empty() {
        remark("No row meets that condition.");
    }
    let tell = |file: Result<PathBuf>| {
        file.and_then(|path| print(path.display())).map_or_else(|it| report(&it), |()| Health::Good)
    };
    Ok(Health::worst(files.into_iter().map(tell)))
}
