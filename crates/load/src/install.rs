//! Compares the objects that an entry wants with those installed.

use std::collections::{BTreeSet, HashMap, HashSet};

use oncommit_core::{Installed, Object, entry_of};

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
