//! `oncommit adopt`.

use oncommit_core::{Adoption, Result};

use super::Health;
use crate::config::Config;
use crate::output::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// A source or a warehouse of the config
    database: String,
    /// What it is
    #[arg(long = "as", value_enum, value_name = "WHAT")]
    what: What,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum What {
    /// The same database in a new place
    Moved,
    /// The same database, taken back to a backup
    Restored,
    /// A copy, such as staging, which drops the work that it inherited
    Copy,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<Health> {
    let database = &arguments.database;
    config.database(database)?;
    let adoption = match arguments.what {
        What::Moved => Adoption::Moved,
        What::Restored => Adoption::Restored,
        What::Copy => Adoption::Copy,
    };
    for duty in config.duties(&[])?.iter().filter(|duty| duty.databases().contains(&database.as_str())) {
        if let Some(next) = duty.adopt(adoption).map_err(|error| error.about(duty.name()))? {
            print(format_args!("{}: adopted {database}; {next}", duty.name()))?;
        }
    }
    Ok(Health::Good)
}
