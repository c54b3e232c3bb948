//! Keeps a table's purged rows equal to the archive's files.
//!
//! A batch reads each ledger in its own snapshot, so it hears of a purge together with that purge's
//! deletes. The rows of a new file first take the place of the live rows with their keys, which
//! leaves the deletes nothing to remove, and a reused key free. The rows of a file that was written
//! anew replace those with its `_purged_at`. A lost warehouse and an edit of the config are mended
//! in the same way, from every file.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use arrow::array::{ArrayRef, RecordBatch};
use oncommit_core::progress::Progress;
use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use crate::apply::{LIVE, Landing, NET};
use crate::archive::File;
use crate::archive::folder::Folder;
use crate::archive::ledger::Ledger;
use crate::conform::conform;
use crate::life::{Life, Need};
use crate::mapping::{Mapping, kept_rows};
use crate::session::{Attempt, Look, Session, blame};

/// A file that a table is to take in.
pub struct Due {
    pub folder: Folder,
    pub file: File,
    /// Whether the warehouse may still hold its rows as live.
    pub is_new: bool,
    /// Whether the warehouse has taken in this very version before.
    pub is_taken: bool,
}

/// What the ledgers hold that the warehouse does not.
#[derive(Default)]
pub struct News {
    /// By the index of their mapping.
    pub files: BTreeMap<usize, Vec<Due>>,
    /// Each ledger's version, which every table has once the batch is published.
    pub versions: BTreeMap<String, i64>,
}

impl News {
    /// To be called in the batch's snapshot, after its last change. `is_all` also gives the files that
    /// the warehouse has.
    pub fn read(session: &Session, look: &Look, is_all: bool) -> Result<Self> {
        let (mut news, mut last) = (Self::default(), None);
        for (purge, &surveyed) in &look.survey.ledgers {
            let ledger = Ledger { source: &*session.source, purge };
            let known =
                |mapping: &Mapping| mapping.record.as_ref().and_then(|it| it.archives.get(purge).copied()).unwrap_or(0);
            let after = |(mapping, need): (&Mapping, &Need)| match need {
                Need::Stop(_) => i64::MAX,
                _ if !mapping.archived.contains_key(purge) => surveyed,
                _ if is_all || matches!(need, Need::Copy(_)) && needs_every_file(look, mapping) => 0,
                _ if mapping.archived.get(purge) <= Some(&known(mapping)) => surveyed,
                _ => known(mapping),
            };
            let afters: Vec<_> = look.survey.mappings.iter().zip(&look.needs).map(after).collect();
            let version = ledger.version()?;
            if version > 0 && look.survey.mappings.iter().any(|mapping| known(mapping) > version) {
                return Err(
                    session.stranger(format!("{} lacks batches of {purge}: it was restored", session.entry.load.from))
                );
            }
            news.versions.insert(purge.clone(), version);
            let Some(&least) = afters.iter().min().filter(|least| **least < version) else { continue };
            let mappings = look.survey.mappings.iter().enumerate();
            let owners: HashMap<_, _> =
                mappings.flat_map(|(index, it)| it.names().map(move |name| (name, index))).collect();
            for file in ledger.files(least)? {
                let Some(&table) = owners.get(&file.layout.table).filter(|&&table| file.version > afters[table]) else {
                    continue;
                };
                let mapping = &look.survey.mappings[table];
                let is_new = file.batch > known(mapping) && look.survey.is_landed(mapping);
                let root = session.entry.folder_of(purge, &file.layout);
                let folder =
                    last.take().filter(|it: &Folder| it.root == root).map_or_else(|| Folder::open(root), Ok)?;
                last = Some(folder.clone());
                let is_taken = file.version <= known(mapping);
                news.files.entry(table).or_default().push(Due { folder, file, is_new, is_taken });
            }
        }
        Ok(news)
    }

    /// The tables whose captured changes may not tell what these files did to their live rows.
    pub fn in_doubt<'a>(&'a self, mappings: &'a [Mapping]) -> impl Iterator<Item = usize> + 'a {
        let is_in_doubt = |&(&table, files): &(&usize, &Vec<Due>)| {
            mappings[table].table.watch != Watch::All
                || files.iter().any(|due| due.is_new && due.file.version != due.file.batch)
        };
        self.files.iter().filter(is_in_doubt).map(|(&table, _)| table)
    }
}

fn needs_every_file(look: &Look, mapping: &Mapping) -> bool {
    let is_complete = |landed: &Vec<String>| mapping.columns.iter().all(|column| landed.contains(&column.name));
    let landed = mapping.owned().and_then(|owned| look.survey.landed.get(owned));
    !landed.is_some_and(is_complete)
        || mapping.record.as_ref().is_none_or(|record| record.life == Life::NeedsRecopy || mapping.differs_from(record))
}

/// The rows of a file that the table takes: those of its columns that the file can tell, then
/// `_purged_at`. The indexes say which, among the mapping's columns and then its relics.
pub fn land(mapping: &Mapping, due: &Due) -> Result<(Vec<usize>, RecordBatch)> {
    let (layout, rows) = (&due.file.layout, due.folder.read(&due.file)?);
    let value = |found: Option<usize>, column: &Column| found.map(|it| conform(rows.column(it), column)).transpose();
    let inputs =
        mapping.table.columns.iter().enumerate().map(|(index, it)| value(layout.find(&mapping.table, index), it));
    let mut landed = mapping.transform.land(&inputs.collect::<Result<Vec<_>>>()?, rows.num_rows())?;
    for relic in &mapping.relics {
        let found = layout.columns.iter().position(|column| column.name == relic.source);
        landed.columns.push(value(found, &relic.column())?);
    }
    let all = mapping.columns.iter().cloned().chain(mapping.relics.iter().map(|relic| relic.column()));
    let (mut told, mut columns, mut arrays) = (Vec::new(), Vec::new(), Vec::<ArrayRef>::new());
    for (index, (column, array)) in all.zip(landed.columns).enumerate() {
        let Some(array) = array else { continue };
        told.push(index);
        columns.push(column);
        arrays.push(array);
    }
    columns.push(Column::new("_purged_at", ColumnType::TimestampTz));
    arrays.push(rows.column(layout.columns.len()).clone());
    Ok((told, kept_rows(&columns, arrays, landed.kept.as_ref())?))
}

/// The files of one table that tell the same columns, in a scratch table of those columns.
pub struct Group {
    scratch: String,
    columns: Vec<Column>,
    has_key: bool,
    pub is_new: bool,
    batches: BTreeSet<i64>,
}

/// The archived rows that a batch takes in, by the index of their mapping.
pub struct Replay<'a> {
    warehouse: &'a dyn Warehouse,
    groups: BTreeMap<(usize, bool, Vec<usize>), Group>,
    pub news: News,
}

impl<'a> Replay<'a> {
    pub fn stage(entry: &str, warehouse: &'a dyn Warehouse, mappings: &[Mapping], news: News) -> Attempt<Self> {
        let mut replay = Self { warehouse, groups: BTreeMap::new(), news: News::default() };
        let expected = news.files.values().flatten().map(|due| due.file.rows).sum();
        let progress = (expected > 0).then(|| Progress::new(format!("{entry}: reading the archive"), expected));
        for (&table, files) in &news.files {
            for due in files {
                stop::check()?;
                replay.add(table, &mappings[table], due).map_err(blame(&mappings[table].table))?;
                progress.iter().for_each(|progress| progress.add(due.file.rows as usize));
            }
        }
        for group in replay.groups.values() {
            warehouse.execute_all(&warehouse.dialect().analyze(&group.scratch))?;
        }
        replay.news = news;
        Ok(replay)
    }

    fn add(&mut self, table: usize, mapping: &Mapping, due: &Due) -> Result<()> {
        let (told, rows) = land(mapping, due)?;
        let (id, scratch) = ((table, due.is_new, told), format!("_oncommit_archived{}", self.groups.len()));
        if !self.groups.contains_key(&id) {
            let all: Vec<_> =
                mapping.columns.iter().cloned().chain(mapping.relics.iter().map(|it| it.column())).collect();
            let columns: Vec<_> = id.2.iter().map(|&index| all[index].clone()).collect();
            let with_time = [&columns[..], &[Column::new("_purged_at", ColumnType::TimestampTz)]].concat();
            self.warehouse.execute(&self.warehouse.dialect().create_scratch(&scratch, &with_time))?;
            let has_key = mapping.is_keyed() && mapping.table.key.iter().all(|part| id.2.contains(part));
            self.groups
                .insert(id.clone(), Group { scratch, columns, has_key, is_new: due.is_new, batches: BTreeSet::new() });
        }
        let Some(group) = self.groups.get_mut(&id) else { return Ok(()) };
        group.batches.insert(due.file.batch);
        self.warehouse.append(&Place::Scratch(group.scratch.clone()), &rows)
    }

    pub fn groups(&self, table: usize) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(move |((of, ..), _)| *of == table).map(|(_, group)| group)
    }
}

impl Drop for Replay<'_> {
    fn drop(&mut self) {
        for group in self.groups.values() {
            // If this fails the connection is lost, and its scratch tables with it.
            self.warehouse.execute(&self.warehouse.dialect().drop_scratch(&group.scratch)).ok();
        }
    }
}

impl Group {
    /// The `_purged_at` of its rows, as a list in SQL.
    pub fn times(&self, dialect: &dyn Dialect) -> String {
        list(&self.batches, |batch| dialect.moment(*batch))
    }

    /// A row keeps its times, and what the files cannot tell.
    pub fn statements(&self, landing: &Landing) -> Vec<String> {
        let (Landing { dialect, table, mapping, .. }, scratch) = (landing, &self.scratch);
        let is_told = |name: &&String| self.columns.iter().any(|column| column.name == **name);
        let untold = mapping.columns.iter().map(|column| &column.name).chain(landing.carried).filter(|it| !is_told(it));
        let untold: Vec<_> = untold.map(|name| ident(name)).collect();
        let told = |alias: &str| join(&self.columns, "", |column| format!("{alias}{}, ", ident(&column.name)));
        let same_key = if self.has_key { landing.same_key("g") } else { "1 = 0".into() };
        let same = format!("{same_key} AND t._purged_at = g._purged_at");
        let differs = join(&self.columns, "", |it| {
            format!(
                " OR {}",
                dialect.differs(&format!("t.{}", ident(&it.name)), &format!("g.{}", ident(&it.name)), &it.ty)
            )
        });
        let net = format!(
            "SELECT {}{}coalesce(t._inserted_at, g._purged_at) AS _inserted_at, coalesce(t._updated_at, g._purged_at) AS _updated_at,
               g._purged_at FROM {scratch} g LEFT JOIN {table} t ON {same}{}",
            told("g."),
            join(&untold, "", |name| format!("t.{name}, ")),
            if self.is_new { format!(" WHERE t._purged_at IS NULL{differs}") } else { String::new() },
        );
        let names =
            format!("{}{}_inserted_at, _updated_at, _purged_at", told(""), join(&untold, "", |it| format!("{it}, ")));
        let insert = format!("INSERT INTO {table} ({names}) SELECT {names} FROM {NET}");
        if !self.is_new || !self.has_key {
            let delete = dialect.delete_where(table, &format!("t._purged_at IN ({})", self.times(*dialect)));
            return landing.with_net(&net, [delete, insert]);
        }
        let key = list(mapping.key(), |column| ident(&column.name));
        let first = format!("(SELECT {key}, min(_purged_at) AS purged_at FROM {scratch} GROUP BY {key}) g");
        let set = [("_purged_at", "g.purged_at"), ("_deleted_at", "NULL")];
        let mark = dialect.update_matching(
            table,
            &first,
            &format!("{same_key} AND {LIVE}"),
            &set[..1 + usize::from(mapping.marks)],
        );
        let delete = dialect.delete_matching(table, &format!("{NET} g"), &same, Indexed::Table);
        [vec![mark], landing.with_net(&net, [delete, insert])].concat()
    }
}
