//! `oncommit export` and `oncommit backup`: a warehouse as of one moment.

use std::path::PathBuf;

use oncommit_core::Notation::{Number, Text};
use oncommit_core::{Access, Error, Result};
use oncommit_load::Databases;

use super::Health;
use crate::config::Config;
use crate::output::{self, Formatted, print};

#[derive(clap::Args)]
pub struct Export {
    /// The folder, or s3://BUCKET/PREFIX, that gets a Parquet file for each table
    dir: PathBuf,
    /// The warehouse, where the config has several
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    #[command(flatten)]
    output: Formatted,
}

#[derive(clap::Args)]
pub struct Backup {
    /// A DuckDB file that is not there yet
    file: PathBuf,
    /// The warehouse, where the config has several
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
}

pub fn export(config: &Config, Export { dir, database, output }: &Export) -> Result<Health> {
    let warehouse = config.warehouse(config.choose_warehouse(database.as_deref())?, Access::Read)?;
    let files = oncommit_load::export(&*warehouse, dir)?;
    let rows = files.iter().map(|(path, rows)| [path.display().to_string(), rows.to_string()].map(Some));
    output::list(output.format, [("file", Text), ("rows", Number)], rows).map(|()| Health::Good)
}

pub fn backup(config: &Config, Backup { file, database }: &Backup) -> Result<Health> {
    if file.exists() {
        return Err(
            Error::config(format!("{} is already there", file.display())).help("name a new file, or remove that one")
        );
    }
    let name = config.choose_warehouse(database.as_deref())?;
    config.warehouse(name, Access::Read)?.back_up(file).map_err(|error| error.about(name))?;
    print(format_args!("Wrote {}.", file.display())).map(|()| Health::Good)
}
