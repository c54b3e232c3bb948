//! `oncommit uninstall`.

use oncommit_core::{Result, Sources, count};
use oncommit_load::installed_entries;

use oncommit_react::queue::Queue;

use super::Health;
use crate::config::Config;
use crate::duty::Duty;
use crate::output::print;
use crate::report;

#[derive(clap::Args)]
pub struct Arguments {
    /// Entries of the config, or those that `status` shows as unknown [default: all of the config's]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Go ahead even where captured changes are not loaded or delivered yet
    #[arg(long)]
    force: bool,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<Health> {
    let names = if arguments.names.is_empty() {
        let mut names: Vec<_> = config.duties(&[])?.iter().map(|duty| duty.name().to_owned()).collect();
        // A topic writes to the queues of reactions.
        names.sort_by_key(|name| config.reaction(name).is_ok());
        names.dedup();
        names
    } else {
        arguments.names.clone()
    };
    let one =
        |name: &String| uninstall(config, name, arguments.force).map_or_else(|error| report(&error), |()| Health::Good);
    Ok(Health::worst(names.iter().map(one)))
}

fn uninstall(config: &Config, name: &str, force: bool) -> Result<()> {
    let tell = |database: &str, removed: Result<usize>| match removed.map_err(|error| error.about(name))? {
        0 => print(format_args!("{name}: nothing is installed in {database}")),
        removed => print(format_args!("{name}: removed {} from {database}", count(removed as u64, "object"))),
    };
    let unknown = match config.duties(&[name.into()]) {
        Ok(duties) => {
            let one = |duty: &dyn Duty| {
                duty.uninstall(force).transpose().map_or(Ok(()), |removed| tell(duty.databases()[0], removed))
            };
            return duties.iter().try_for_each(|duty| one(&**duty));
        }
        Err(unknown) => unknown,
    };
    let mut outcome = Err(unknown);
    for (database, _) in config.databases.iter().filter(|(_, it)| it.can_be_source()) {
        let source = config.source(database)?;
        if installed_entries(&*source)?.contains(name) {
            let queue = Queue { source: &*source, entry: name, database, folder: &config.folder };
            let removed = if queue.is_installed()? {
                queue.uninstall(force)
            } else {
                oncommit_load::uninstall_unknown(&*source, name, force)
            };
            outcome = Ok(tell(database, removed)?);
        }
    }
    outcome
}
