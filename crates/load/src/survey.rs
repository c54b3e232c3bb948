//! Holds the config against both catalogs: which tables are loaded, and what each one lacks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use oncommit_core::*;

use crate::archive::ledger;
use crate::books::Claim;
use crate::concealment::leak_by_table;
use crate::life::{Life, Record};
use crate::mapper::{Mapper, Widened};
use crate::mapping::Mapping;
use crate::relics::Archives;
use crate::{Entry, cascade};
use oncommit_core::install::Step;

#[derive(Default)]
pub struct Survey {
    pub mappings: Vec<Mapping>,
    /// The mappings' tables, for the feed.
    pub tables: Vec<Table>,
    /// What is to be created and dropped in the source.
    pub steps: Vec<Step>,
    /// Records of tables that are no longer loaded.
    pub left: Vec<Record>,
    /// Records that have taken on a replica's ids.
    pub restamped: Vec<Record>,
    /// Tables taken over from a load that the config no longer has.
    pub inherited: Vec<(String, TableName)>,
    /// The warehouse's tables, with their columns.
    pub landed: HashMap<TableName, Vec<String>>,
    /// What is wrong in the config.
    pub mistakes: Vec<Error>,
    /// Every entry that has something installed in the source.
    pub entries: BTreeSet<String>,
    /// The purges among them, each with its ledger's version.
    pub ledgers: BTreeMap<String, i64>,
}

impl Survey {
    /// Whether the warehouse has a table of this mapping's.
    pub fn is_landed(&self, mapping: &Mapping) -> bool {
        mapping.owned().is_some_and(|owned| self.landed.contains_key(owned))
    }
}

/// What a survey is made from, besides the source's catalog.
pub struct Surveyor<'a> {
    pub entry: Entry<'a>,
    pub identity: &'a str,
    /// Whether the source is a replica that took another's place. It has ids of its own for the same
    /// tables, and its log tells of every migration that they would have shown.
    pub is_heir: bool,
    pub warehouse: &'a dyn Warehouse,
    pub widened: &'a Widened,
    pub claims: Vec<Claim>,
    pub landed: HashMap<TableName, Vec<String>>,
}

impl Surveyor<'_> {
    pub fn survey(self, source: &dyn Source, feed: &dyn Feed) -> Result<Survey> {
        let Self { entry, warehouse, widened, .. } = self;
        let (mut all, installed) = (source.tables(entry.load.capture)?, source.installed()?);
        let archives = Archives::read(source, ledger::purges(&installed))?;
        let own = self.claims.iter().filter(|claim| claim.entry == entry.name);
        let mut records: HashMap<_, _> = own.map(|claim| (claim.record.source.clone(), claim.record.clone())).collect();
        all.extend(archives.dropped_tables(&all, &records));
        let mut mapper =
            Mapper { entry, warehouse, widened, evaluator: None, mistakes: unknown_names(entry, &all, &records) };

        let chosen: Vec<_> = all.iter().filter(|table| entry.load.chooses(table)).collect();

        // A name outranks an id, so that a table swapped into place keeps its warehouse table.
        let by_name: Vec<_> = chosen.iter().map(|table| records.remove(&table.name)).collect();
        let mut survey = Survey::default();
        for (table, record) in chosen.into_iter().zip(by_name) {
            let record = record.or_else(|| renamed(table, &mut records));
            let mut table = table.clone();
            if record.as_ref().is_none_or(|record| record.target.is_none() || record.source != table.name) {
                table.problem = table.problem.take().or_else(|| leak_by_table(entry, &self.claims, &table, &all));
            }
            let aliases = archives.aliases(&table, record.as_ref(), &all);
            let layouts = archives.layouts(&table.name, &aliases);
            let mapping = mapper.map(table, record, &layouts)?;
            survey.mappings.push(Mapping {
                archived: archives.versions(&mapping.table.name, &aliases),
                aliases,
                ..mapping
            });
        }
        survey.left = records.into_values().collect();
        survey.mistakes = mapper.mistakes;
        self.settle_targets(&mut survey);
        for mapping in survey.mappings.iter_mut().filter(|it| it.owned().is_none_or(|it| !self.landed.contains_key(it)))
        {
            mapping.relics = archives.dropped_columns(mapping, &all, warehouse.dialect());
        }
        survey.ledgers = archives.ledgers;
        cascade::mark_untraceable(&mut survey.mappings);

        survey.tables = survey.mappings.iter().map(|mapping| mapping.table.clone()).collect();
        let captured: Vec<_> = survey.tables.iter().filter(|table| table.is_captured()).cloned().collect();
        let wanted = feed.wanted(&captured)?;
        survey.steps = install::steps(entry.name, &wanted, &installed);
        let incarnations = install::incarnations(&wanted, &installed);
        for mapping in &mut survey.mappings {
            let of = |tag| incarnations.get(&tag).map_or("", String::as_str);
            let incarnation = format!("{} {} {}", entry.load.capture, of(None), of(Some(mapping.table.tag())));
            mapping.incarnation = format!("{:016x}", stable_hash(&incarnation));
            if let Some(record) = mapping.record.as_mut().filter(|_| self.is_heir) {
                let Table { id, stamp, .. } = mapping.table.clone();
                *record = Record { id, stamp, incarnation: mapping.incarnation.clone(), ..record.clone() };
                survey.restamped.push(record.clone());
            }
        }
        survey.landed = self.landed;
        survey.entries = install::entries(&installed);
        Ok(survey)
    }

    /// Gives each warehouse table to one mapping at most, and none that someone else made.
    fn settle_targets(&self, survey: &mut Survey) {
        let dialect = self.warehouse.dialect();
        let fold = |name: &TableName| dialect.fold(name);
        let landed: HashMap<_, _> = self.landed.keys().map(|name| (fold(name), name)).collect();
        let claims = self.claims.iter().filter_map(|claim| Some((fold(claim.record.target.as_ref()?), claim)));
        let claims: HashMap<_, _> = claims.filter(|(name, _)| landed.contains_key(name)).collect();
        let mut taken = HashMap::new();
        for mapping in &mut survey.mappings {
            let (name, target) = (fold(&mapping.target), mapping.target.clone());
            let refusal = match claims.get(&name) {
                _ if name.schema.is_some() && name.schema == dialect.own("loads").schema => {
                    Some("that schema is oncommit's own".to_owned())
                }
                Some(_) if mapping.owned().map(fold).as_ref() == Some(&name) => None,
                Some(claim) if mapping.owned().is_none() && self.is_abandoned(claim, &survey.left) => {
                    survey.left.retain(|left| claim.entry != self.entry.name || left.source != claim.record.source);
                    survey.inherited.push((claim.entry.clone(), claim.record.source.clone()));
                    mapping.record = Some(Record { life: Life::NeedsRecopy, ..claim.record.clone() });
                    None
                }
                Some(claim) => Some(format!("the load {} keeps {} there", claim.entry, claim.record.source)),
                None if landed.contains_key(&name) => Some("it holds a table that oncommit did not make".into()),
                None => taken.insert(name, mapping.table.name.clone()).map(|other| format!("{other} lands there")),
            };
            if let Some(refusal) = refusal {
                let heading = self.entry.heading(&mapping.table.name);
                let help = format!("add rename_to = \"{}_2\" to {heading}, or give the load a `schema`", target.name);
                let error = Error::refused(format!("it cannot land in {target}: {refusal}")).help(help);
                mapping.table.problem.get_or_insert(error);
            }
        }
        let targets: HashMap<_, _> =
            survey.mappings.iter().map(|it| (fold(&it.target), it.table.name.clone())).collect();
        for mapping in &mut survey.mappings {
            let Some(history) = mapping.history.clone() else { continue };
            let is_ours =
                mapping.record.as_ref().and_then(|it| it.history.as_ref()).is_some_and(|it| fold(it) == fold(&history));
            if !is_ours && (landed.contains_key(&fold(&history)) || targets.contains_key(&fold(&history))) {
                let help = format!(
                    "add a `rename_to` to {}, or to the table of that name",
                    self.entry.heading(&mapping.table.name)
                );
                let error =
                    Error::refused(format!("its history cannot land in {history}: that name is taken")).help(help);
                mapping.table.problem.get_or_insert(error);
            }
        }
    }

    fn is_abandoned(&self, claim: &Claim, left: &[Record]) -> bool {
        if claim.entry == self.entry.name {
            return left.iter().any(|record| record.source == claim.record.source);
        }
        claim.source == self.identity && !self.entry.setup.loads.contains_key(&claim.entry)
    }
}

/// A record leaves the default schema out, and a config may not.
pub fn is_recorded_as(source: &TableName, name: &str) -> bool {
    name == source.to_string() || name.ends_with(&format!(".{source}"))
}

/// The record that this table had under another name.
fn renamed(table: &Table, records: &mut HashMap<TableName, Record>) -> Option<Record> {
    let same = |record: &&Record| record.id.is_some() && record.id == table.id && record.life != Life::Gone;
    let old = records.values().find(same)?.source.clone();
    records.remove(&old)
}

/// A table that was loaded once may be dropped later, so only names never seen are mistakes.
fn unknown_names(entry: Entry, all: &[Table], records: &HashMap<TableName, Record>) -> Vec<Error> {
    let load = entry.load;
    let literal = |name: &&String| !name.contains(['*', '?']);
    let listed = load.tables.iter().flatten().filter(literal).map(|name| ("`tables`".to_owned(), name));
    let skipped = load.skip.iter().filter(literal).filter(|_| records.is_empty()).map(|name| ("`skip`".into(), name));
    let configured = load.table.keys().map(|name| (entry.heading(name), name));
    let seen = |name: &str| {
        all.iter().any(|table| table.is_called(name)) || records.keys().any(|source| is_recorded_as(source, name))
    };
    let mistake = |(place, name): (String, &String)| {
        let likely = nearest(name, all.iter().map(|table| table.name.to_string()));
        Error::config(format!("{place} names the table {name}, which {} does not have", load.from)).help(
            likely.map_or("write another schema's table as schema.table".into(), |it| format!("did you mean {it}?")),
        )
    };
    listed.chain(skipped).chain(configured).filter(|(_, name)| !seen(name)).map(mistake).collect()
}
