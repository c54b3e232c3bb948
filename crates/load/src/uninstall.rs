//! Removes what entries installed in a source.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use oncommit_core::*;

use crate::install;

/// How long the application may keep a table locked before we give up.
const PATIENCE: Duration = Duration::from_secs(30);

/// The names of the entries that have anything installed.
pub fn installed_entries(source: &dyn Source) -> Result<BTreeSet<String>> {
    Ok(source.installed()?.iter().filter_map(|object| entry_of(&object.name)).map(str::to_owned).collect())
}

/// Gives the number of objects removed.
pub fn uninstall(source: &dyn Source, entry: &str) -> Result<usize> {
    let steps = install::steps(entry, &[], &source.installed()?);
    for step in &steps {
        alter(source, &step.statements).map_err(|error| error.about(format!("cannot remove {}", step.object)))?;
    }
    if installed_entries(source)?.is_empty() {
        alter(source, &source.farewell()?)?;
    }
    Ok(steps.len())
}

fn alter(source: &dyn Source, statements: &[String]) -> Result<()> {
    let start = Instant::now();
    loop {
        match source.alter(statements) {
            Err(error) if error.kind == Kind::Busy && start.elapsed() < PATIENCE => {
                stop::sleep(Duration::from_secs(1))?
            }
            done => return done,
        }
    }
}
