//! Holds the config against both catalogs: which tables are loaded, and what each one lacks.

use std::collections::{BTreeSet, HashMap};

use oncommit_core::*;
use wildmatch::WildMatch;

use crate::books::Claim;
use crate::install::{self, Step};
use crate::life::{Life, Record};
use crate::mapping::{Mapping, Widened};
use crate::{Entry, TableOptions, cascade, poll};

#[derive(Default)]
pub struct Survey {
    pub mappings: Vec<Mapping>,
    /// The mappings' tables, for the feed.
    pub tables: Vec<Table>,
    /// What is to be created and dropped in the source.
    pub steps: Vec<Step>,
    /// Records of tables that are no longer loaded.
    pub left: Vec<Record>,
    /// Tables taken over from a load that the config no longer has.
    pub inherited: Vec<(String, TableName)>,
    /// The warehouse's tables, with their columns.
    pub landed: HashMap<TableName, Vec<String>>,
    /// What is wrong in the config.
    pub mistakes: Vec<Error>,
    /// Every entry that has something installed in the source.
    pub entries: BTreeSet<String>,
}

/// What a survey is made from, besides the source's catalog.
pub struct Surveyor<'a> {
    pub entry: Entry<'a>,
    pub identity: &'a str,
    pub dialect: &'a dyn Dialect,
    pub widened: &'a Widened,
    pub claims: Vec<Claim>,
    pub landed: HashMap<TableName, Vec<String>>,
}

impl Surveyor<'_> {
    pub fn survey(self, source: &dyn Source, feed: &dyn Feed) -> Result<Survey> {
        let Self { entry, dialect, .. } = self;
        let all = source.tables(entry.load.capture)?;
        let own = self.claims.iter().filter(|claim| claim.entry == entry.name);
        let mut records: HashMap<_, _> = own.map(|claim| (claim.record.source.clone(), claim.record.clone())).collect();
        let mut mistakes = unknown_names(entry, &all, &records);

        let globs = |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect::<Vec<_>>();
        let (wanted, skipped) = (entry.load.tables.as_deref().map(globs), globs(&entry.load.skip));
        let chosen = |table: &&Table| wanted.as_ref().is_none_or(|it| matches(it, table)) && !matches(&skipped, table);
        let chosen: Vec<_> = all.iter().filter(chosen).collect();

        // A name outranks an id, so that a table swapped into place keeps its warehouse table.
        let by_name: Vec<_> = chosen.iter().map(|table| records.remove(&table.name)).collect();
        let mut survey = Survey::default();
        for (table, record) in chosen.into_iter().zip(by_name) {
            let record = record.or_else(|| renamed(table, &mut records));
            let options = options_of(entry, table).cloned().unwrap_or_default();
            let mut table = table.clone();
            if record.as_ref().is_none_or(|record| record.target.is_none() || record.source != table.name) {
                table.problem = table.problem.take().or_else(|| self.copy_of_secrets(&table, &all));
            }
            if entry.load.capture == Capture::Poll {
                table.watch = poll::watch(&table, &options);
            }
            survey.mappings.push(Mapping::new(entry, table, options, record, self.widened, dialect, &mut mistakes));
        }
        survey.left = records.into_values().collect();
        survey.mistakes = mistakes;
        self.settle_targets(&mut survey);
        cascade::mark_untraceable(&mut survey.mappings);

        survey.tables = survey.mappings.iter().map(|mapping| mapping.table.clone()).collect();
        let captured: Vec<_> = survey.tables.iter().filter(|table| table.is_captured()).cloned().collect();
        let (wanted, installed) = (feed.wanted(&captured)?, source.installed()?);
        survey.steps = install::steps(entry.name, &wanted, &installed);
        let incarnations = install::incarnations(&wanted, &installed);
        for mapping in &mut survey.mappings {
            let of = |tag| incarnations.get(&tag).map_or("", String::as_str);
            let incarnation = format!("{} {} {}", entry.load.capture, of(None), of(Some(mapping.table.tag())));
            mapping.incarnation = format!("{:016x}", stable_hash(&incarnation));
        }
        survey.landed = self.landed;
        survey.entries = install::entries(&installed);
        Ok(survey)
    }

    /// A backup, a rename or a migration's shadow of a table must not leak what that one excludes.
    fn copy_of_secrets(&self, table: &Table, all: &[Table]) -> Option<Error> {
        let is_first_run = !self.claims.iter().any(|claim| claim.entry == self.entry.name);
        if is_first_run || options_of(self.entry, table).is_some() {
            return None;
        }
        let (original, options) = self.entry.load.table.iter().find(|(name, options)| {
            let present = all.iter().find(|other| other.is_called(name));
            let columns: Vec<&String> = match present {
                Some(original) => original.columns.iter().map(|column| &column.name).collect(),
                None => {
                    let record = self.claims.iter().find(|claim| is_recorded_as(&claim.record.source, name));
                    record.iter().flat_map(|claim| claim.record.live_columns()).map(|it| &it.source).collect()
                }
            };
            let shared = columns.iter().filter(|name| table.column(name).is_some()).count();
            options.exclude.iter().any(|name| table.column(name).is_some()) && 2 * shared > columns.len()
        })?;
        let error = Error::refused(format!("it looks like a copy of {original}, which has excluded columns"));
        let heading = self.entry.heading(&table.name);
        Some(error.help(format!("add it to `skip`, or write {heading} with exclude = {:?}", options.exclude)))
    }

    /// Gives each warehouse table to one mapping at most, and none that someone else made.
    fn settle_targets(&self, survey: &mut Survey) {
        let fold = |name: &TableName| self.dialect.fold(name);
        let landed: HashMap<_, _> = self.landed.keys().map(|name| (fold(name), name)).collect();
        let claims = self.claims.iter().filter_map(|claim| Some((fold(claim.record.target.as_ref()?), claim)));
        let claims: HashMap<_, _> = claims.filter(|(name, _)| landed.contains_key(name)).collect();
        let mut taken = HashMap::new();
        for mapping in &mut survey.mappings {
            let (name, target) = (fold(&mapping.target), mapping.target.clone());
            let refusal = match claims.get(&name) {
                _ if name.schema.is_some() && name.schema == self.dialect.own("loads").schema => {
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
    }

    fn is_abandoned(&self, claim: &Claim, left: &[Record]) -> bool {
        if claim.entry == self.entry.name {
            return left.iter().any(|record| record.source == claim.record.source);
        }
        claim.source == self.identity && !self.entry.all.contains_key(&claim.entry)
    }
}

fn matches(globs: &[WildMatch], table: &Table) -> bool {
    let [short, long] = table.spellings();
    // Without its dot, a glob such as `p*` would match all of `public`.
    globs.iter().any(|glob| glob.matches(&short) || (glob.pattern().contains('.') && glob.matches(&long)))
}

fn options_of<'a>(entry: Entry<'a>, table: &Table) -> Option<&'a TableOptions> {
    entry.load.table.iter().find(|(name, _)| table.is_called(name)).map(|(_, options)| options)
}

/// A record leaves the default schema out, and a config may not.
fn is_recorded_as(source: &TableName, name: &str) -> bool {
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
