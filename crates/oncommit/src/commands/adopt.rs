//! `oncommit adopt`.

use oncommit_core::Result;
use oncommit_load::Adoption;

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
    let entries = config.entries(&[])?;
    for entry in entries.purges.into_iter().filter(|it| it.purge.database == *database) {
        oncommit_load::purge::adopt(entry, adoption).map_err(|error| error.about(entry.name))?;
        print(format_args!("{}: adopted {database}", entry.name))?;
    }
    for entry in entries.loads.into_iter().filter(|it| [&it.load.from, &it.load.to].contains(&database)) {
        let recopies = oncommit_load::adopt(entry, adoption).map_err(|error| error.about(entry.name))?;
        let next =
            if recopies { "its next batch compares every table and mends it" } else { "it goes on where it was" };
        print(format_args!("{}: adopted {database}; {next}", entry.name))?;
    }
    Ok(Health::Good)
}
