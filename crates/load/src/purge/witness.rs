//! The loads that must hold a row, value for value, before it may be purged.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use arrow::array::{ArrayRef, RecordBatch};
use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use super::PurgeEntry;
use super::family::Family;
use super::haul::{Haul, Hauler, Owned};
use crate::Entry;
use crate::archive::ledger;
use crate::digest::hashes;
use crate::life::Need;
use crate::mapping::Mapping;
use crate::session::Session;
use crate::survey::Survey;

const KEYS: &str = "_oncommit_keys";

pub struct Witness<'a> {
    pub entry: Entry<'a>,
    survey: Rc<Survey>,
    warehouse: Rc<dyn Warehouse>,
}

/// Fails unless every load of the family's tables is following them.
pub fn summon<'a>(
    entry: PurgeEntry<'a>,
    source: &dyn Source,
    family: &Family,
    access: Access,
) -> Result<Vec<Witness<'a>>> {
    let installed = source.installed()?;
    let (purges, database) = (ledger::purges(&installed), &entry.purge.database);
    let queues = install::having(&installed, "head");
    let is_known = |name: &String| {
        name == entry.name || purges.contains(name) || queues.contains(name) || entry.loads().any(|it| it.name == name)
    };
    if let Some(name) = install::entries(&installed).into_iter().find(|name| !is_known(name)) {
        let error =
            Error::refused(format!("{name} also loads from {database}, and this config cannot check its warehouse"));
        return Err(error.help(format!("add that load to this config, or remove it with `oncommit uninstall {name}`")));
    }
    let loads = entry.loads().filter(|it| family.members.iter().any(|member| it.load.chooses(&member.table)));
    let witnesses = loads.map(|load| Witness::open(load, family, access).map_err(|error| error.about(load.name)));
    let witnesses = witnesses.collect::<Result<Vec<_>>>()?;
    for table in family.members.iter().map(|member| &member.table) {
        let mut holders = witnesses.iter().filter(|it| it.entry.load.chooses(table));
        if let Some(only) = holders.clone().next().filter(|_| !holders.any(|it| it.warehouse.dialect().has_snapshots()))
        {
            let error = Error::refused(format!("cannot purge {}: only {} holds it", table.name, only.entry.load.to));
            return Err(error.help("load it into a DuckDB, PostgreSQL or MySQL warehouse as well"));
        }
    }
    Ok(witnesses)
}

/// Loads what is pending. A table that is stopped shows when the witnesses are summoned again.
pub fn catch_up<'a>(loads: impl IntoIterator<Item = Entry<'a>>) -> Result<()> {
    loads
        .into_iter()
        .try_for_each(|load| crate::worker::catch_up(load).map(drop).map_err(|error| error.about(load.name)))
}

pub fn refuse_pause(session: &Session) -> Result<()> {
    let paused = || Error::refused("it is paused").help(format!("run `oncommit resume {}` first", session.entry.name));
    if session.head.paused { Err(paused()) } else { Ok(()) }
}

impl<'a> Witness<'a> {
    fn open(entry: Entry<'a>, family: &Family, access: Access) -> Result<Self> {
        let mut session = Session::open(entry, access)?;
        let look = session.observe(|_, look| Ok(look))?;
        refuse_pause(&session)?;
        look.survey.mistakes.first().cloned().map_or(Ok(()), Err)?;
        for (mapping, need) in look.survey.mappings.iter().zip(&look.needs) {
            let refusal = match need {
                _ if family.member(&mapping.table.name).is_none() => continue,
                Need::Stop(error) => error.clone(),
                Need::Copy(why) => {
                    Error::refused(format!("{} may lack some of its rows, because {why}", entry.load.to))
                        .help("`oncommit run --once` mends that; then purge again")
                }
                Need::Follow if mapping.is_keyed() => continue,
                Need::Follow => Error::refused("it is loaded without its key").help("load the key, or state a `key`"),
            };
            return Err(refusal.about(format!("cannot purge {}", mapping.table.name)));
        }
        Ok(Self { entry, survey: look.survey, warehouse: session.warehouse.clone() })
    }

    /// The owners of rows that the warehouse does not hold as they are, each with such a row's table.
    pub fn doubts(&self, hauler: &Hauler, haul: &Haul) -> Result<HashMap<u64, TableName>> {
        let mut doubts = HashMap::new();
        for mapping in &self.survey.mappings {
            let Some(member) =
                hauler.family.member(&mapping.table.name).filter(|&it| !haul.parts[it].owners.is_empty())
            else {
                continue;
            };
            let (table, part, wanted) =
                (&hauler.family.members[member].table, &haul.parts[member], &mapping.table.columns);
            let at_hand =
                wanted.iter().map(|it| table.column(&it.name).filter(|&index| table.columns[index].ty == it.ty));
            let Owned { rows, owners } = match at_hand.collect::<Option<Vec<_>>>() {
                Some(indexes) => Owned { rows: part.rows.project(&indexes)?, owners: part.owners.clone() },
                None => hauler.read(member, wanted, &mapping.table.key)?,
            };
            let (values, kept) = mapping.land(&rows)?;
            let held = self.rows_like(mapping, &values)?;
            for (row, (hash, owner)) in hashes(&values, owners.len()).into_iter().zip(owners).enumerate() {
                if kept.as_ref().is_none_or(|kept| kept.value(row)) && !held.contains(&hash) {
                    doubts.insert(owner, table.name.clone());
                }
            }
        }
        Ok(doubts)
    }

    /// The hashes of the warehouse's live rows that have the keys of these.
    fn rows_like(&self, mapping: &Mapping, values: &[ArrayRef]) -> Result<HashSet<u64>> {
        let (warehouse, key, mut held) = (&*self.warehouse, mapping.key(), HashSet::with_capacity(values[0].len()));
        let (dialect, arrays) = (warehouse.dialect(), mapping.table.key.iter().map(|&index| values[index].clone()));
        warehouse.execute_all(&[dialect.drop_scratch(KEYS), dialect.create_scratch(KEYS, &key)])?;
        warehouse.append(&Place::Scratch(KEYS.into()), &RecordBatch::try_new(schema_of(&key), arrays.collect())?)?;
        warehouse.execute_all(&dialect.analyze(KEYS))?;
        let on = join(&key, " AND ", |column| format!("t.{0} = g.{0}", ident(&column.name)));
        let (names, table) =
            (list(&mapping.columns, |it| format!("t.{0} AS {0}", ident(&it.name))), dialect.table(&mapping.target));
        let from = format!("(SELECT {names} FROM {KEYS} g JOIN {table} t ON {on} WHERE {}) r", mapping.live("t"));
        warehouse.read(&mapping.columns, &from, &mut |rows| {
            held.extend(hashes(rows.columns(), rows.num_rows()));
            Ok(())
        })?;
        Ok(held)
    }
}
