//! `oncommit restore`.

use oncommit_core::Notation::{Number, Text};
use oncommit_core::{Error, Result, count};
use oncommit_load::purge::{self, Age};

use super::Health;
use crate::config::Config;
use crate::output::{self, Formatted, remark};

#[derive(clap::Args)]
pub struct Arguments {
    /// The purge that took the rows
    purge: String,
    /// Which parents, in DuckDB's SQL over the source's columns
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    condition: String,
    /// How long the purge is to leave them alone
    #[arg(long, default_value = "30d", value_name = "TIME")]
    keep: Age,
    #[command(flatten)]
    output: Formatted,
}

pub fn run(config: &Config, Arguments { purge: name, condition, keep, output }: &Arguments) -> Result<Health> {
    let restored = purge::restore(config.purge(name)?, condition, keep).map_err(|error| error.about(name))?;
    let rows = restored.rows.iter().map(|(table, rows)| [Some(table.to_string()), Some(rows.to_string())]);
    output::list(output.format, [("table", Text), ("restored", Number)], rows)?;
    if restored.taken > 0 {
        let error = Error::refused(format!(
            "{} stayed in the archive, since the source has used the key again",
            count(restored.taken, "row")
        ));
        return Err(error.help("read such rows in the warehouse, or free their keys first"));
    }
    if restored.rows.is_empty() {
        remark("No archived row meets that condition.");
    }
    Ok(Health::Good)
}
