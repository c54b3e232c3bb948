//! What the archives hold of a source's earlier schema: old names, and dropped tables and columns.

use std::collections::{BTreeMap, HashMap};

use oncommit_core::*;

use crate::archive::Layout;
use crate::archive::ledger::Ledger;
use crate::life::{Origin, Record, Stored};
use crate::mapping::Mapping;

pub struct Archives {
    /// Each purge with its ledger's version.
    pub ledgers: BTreeMap<String, i64>,
    /// Each with its purge, and the version of its newest file.
    layouts: Vec<(Layout, String, i64)>,
}

impl Archives {
    pub fn read(source: &dyn Source, purges: Vec<String>) -> Result<Self> {
        let (mut ledgers, mut layouts) = (BTreeMap::new(), Vec::new());
        for purge in purges {
            let found = Ledger { source, purge: &purge }.layouts()?;
            ledgers.insert(purge.clone(), found.iter().map(|(_, version)| *version).max().unwrap_or(0));
            layouts.extend(found.into_iter().map(|(layout, version)| (layout, purge.clone(), version)));
        }
        Ok(Self { ledgers, layouts })
    }

    fn of<'a>(&'a self, name: &TableName, aliases: &[TableName]) -> impl Iterator<Item = &'a (Layout, String, i64)> {
        self.layouts.iter().filter(move |(layout, ..)| layout.table == *name || aliases.contains(&layout.table))
    }

    pub fn layouts(&self, name: &TableName, aliases: &[TableName]) -> Vec<&Layout> {
        self.of(name, aliases).map(|(layout, ..)| layout).collect()
    }

    /// By purge, the version of a table's newest file.
    pub fn versions(&self, name: &TableName, aliases: &[TableName]) -> BTreeMap<String, i64> {
        let mut versions = BTreeMap::new();
        for (_, purge, version) in self.of(name, aliases) {
            versions
                .entry(purge.clone())
                .and_modify(|newest| *newest = i64::max(*newest, *version))
                .or_insert(*version);
        }
        versions
    }

    /// The table's earlier names that no table of `all` has taken since.
    pub fn aliases(&self, table: &Table, record: Option<&Record>, all: &[Table]) -> Vec<TableName> {
        let same = self.layouts.iter().filter(|(layout, ..)| layout.id.is_some() && layout.id == table.id);
        let recorded = record.into_iter().flat_map(|record| record.aliases.iter().chain([&record.source]));
        let names = recorded.chain(same.map(|(layout, ..)| &layout.table)).filter(|name| **name != table.name);
        let free: std::collections::BTreeSet<_> =
            names.filter(|name| all.iter().all(|it| it.name != **name)).cloned().collect();
        free.into_iter().collect()
    }

    /// The archived tables that neither the source nor the warehouse has, each with nothing to read from.
    pub fn dropped_tables(&self, all: &[Table], records: &HashMap<TableName, Record>) -> Vec<Table> {
        let mut dropped = Vec::<Table>::new();
        for (layout, ..) in &self.layouts {
            let is_same = |table: &Table| table.name == layout.table || table.id.is_some() && table.id == layout.id;
            let is_landed =
                |it: &Record| it.target.is_some() && (it.source == layout.table || it.aliases.contains(&layout.table));
            if !all.iter().chain(&dropped).any(is_same) && !records.values().any(is_landed) {
                let watch = Watch::Nothing(Error::refused("only an archive has it"));
                let (name, columns, key) = (layout.table.clone(), layout.table_columns(), layout.key.clone());
                dropped.push(Table { name, id: layout.id, columns, key, watch, ..Table::default() });
            }
        }
        dropped
    }

    /// A table's archived columns that the source no longer has, and that the config does not conceal.
    pub fn dropped_columns(&self, mapping: &Mapping, all: &[Table], dialect: &dyn Dialect) -> Vec<Stored> {
        let (mut dropped, Some(table)) = (Vec::<Stored>::new(), all.iter().find(|it| it.name == mapping.table.name))
        else {
            return Vec::new();
        };
        for layout in self.layouts(&table.name, &mapping.aliases) {
            let kept: Vec<_> = (0..table.columns.len()).filter_map(|column| layout.find(table, column)).collect();
            for (_, column) in layout.columns.iter().enumerate().filter(|(index, _)| !kept.contains(index)) {
                if mapping.options.conceals(&column.name) || dropped.iter().any(|it| it.source == column.name) {
                    continue;
                }
                let name = dialect.place_column(mapping.options.rename.get(&column.name).unwrap_or(&column.name));
                let is_taken =
                    mapping.columns.iter().any(|it| dialect.fold_column(&it.name) == dialect.fold_column(&name));
                let (name, ty) = (if is_taken { name + "_old1" } else { name }, dialect.holds(&column.ty));
                let (source, natural) = (column.name.clone(), ty.clone());
                dropped.push(Stored { name, source, id: None, ty, natural, origin: Origin::Source, gone: true });
            }
        }
        dropped
    }
}
