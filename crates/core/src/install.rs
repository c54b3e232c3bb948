//! Compares the objects that an entry wants with those installed.

use std::collections::{BTreeSet, HashMap, HashSet};

use std::time::{Duration, Instant};

use crate::{Installed, Kind, Object, Result, Source, entry_of, role_of, stop};

/// How long the application may keep a table locked before we give up.
const PATIENCE: Duration = Duration::from_secs(30);

/// Statements that go together.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub object: String,
    pub purpose: Purpose,
    pub statements: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Every table needs it.
    Shared,
    /// It captures the table with this tag.
    Table(i64),
    Removal,
}

/// Triggers go before the tables that they write to, and come after them, so that no write of the
/// application's ever meets half an installation.
pub fn steps(entry: &str, wanted: &[Object], installed: &[Installed]) -> Vec<Step> {
    let installed: Vec<_> = installed.iter().filter(|object| entry_of(&object.name) == Some(entry)).collect();
    let by_name: HashMap<_, _> = installed.iter().map(|object| (&object.name, *object)).collect();
    let wanted_names: HashSet<_> = wanted.iter().map(|object| &object.name).collect();
    let removals = |triggers: bool| {
        let unwanted = installed.iter().filter(|object| !wanted_names.contains(&object.name));
        unwanted.filter(move |object| object.is_trigger == triggers).map(|object| Step {
            object: object.name.clone(),
            purpose: Purpose::Removal,
            statements: object.drop.clone(),
        })
    };
    let creations = wanted.iter().filter_map(|object| {
        let drop = match by_name.get(&object.name) {
            Some(found) if found.fingerprint == object.fingerprint => return None,
            Some(found) => &found.drop[..],
            None => &[],
        };
        let purpose = object.tag.map_or(Purpose::Shared, Purpose::Table);
        Some(Step { object: object.name.clone(), purpose, statements: [drop, &object.create].concat() })
    });
    removals(true).chain(removals(false)).chain(creations).collect()
}

/// The names of the entries that these objects belong to.
pub fn entries(installed: &[Installed]) -> BTreeSet<String> {
    installed.iter().filter_map(|object| entry_of(&object.name)).map(str::to_owned).collect()
}

/// The entries that have an object in this role.
pub fn having(installed: &[Installed], role: &str) -> Vec<String> {
    let objects = installed.iter().filter(|object| role_of(&object.name) == role);
    objects.filter_map(|object| entry_of(&object.name)).map(str::to_owned).collect()
}

/// By tag, what is installed of the wanted objects.
pub fn incarnations(wanted: &[Object], installed: &[Installed]) -> HashMap<Option<i64>, String> {
    let installed: HashMap<_, _> = installed.iter().map(|object| (&object.name, object)).collect();
    let mut incarnations = HashMap::<_, String>::new();
    for object in wanted {
        let intact = installed.get(&object.name).filter(|found| found.fingerprint == object.fingerprint);
        *incarnations.entry(object.tag).or_default() += intact.map_or("missing", |found| &found.incarnation);
    }
    incarnations
}

/// Removes all that an entry has installed, and gives the number of objects.
pub fn remove(source: &dyn Source, entry: &str) -> Result<usize> {
    let steps = steps(entry, &[], &source.installed()?);
    for step in &steps {
        alter(source, &step.statements).map_err(|error| error.about(format!("cannot remove {}", step.object)))?;
    }
    if entries(&source.installed()?).is_empty() {
        alter(source, &source.farewell()?)?;
    }
    Ok(steps.len())
}

/// Tries again while the application's locks are in the way.
pub fn alter(source: &dyn Source, statements: &[String]) -> Result<()> {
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
