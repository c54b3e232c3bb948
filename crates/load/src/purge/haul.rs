//! Reads some parents, with every row that would go with them.
//!
//! The source does the joins, so that rows belong together by its own rules of comparison. Each row
//! comes with its owner, which is the hash of its parent's key.

use std::collections::{HashMap, HashSet};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use oncommit_core::sql::{ident, join, list, range_of};
use oncommit_core::*;

use super::family::{Family, Member};
use crate::digest::hashes;
use crate::keyset::Keyset;
use crate::session::{Attempt, blame};

/// More than this is read again with fewer parents.
const MOST_BYTES: usize = 128 << 20;

pub struct Owned {
    pub rows: RecordBatch,
    pub owners: Vec<u64>,
}

impl Owned {
    pub fn of(&self, is_kept: impl Fn(&u64) -> bool) -> Result<Self> {
        let mask = BooleanArray::from_iter(self.owners.iter().map(&is_kept));
        Ok(Self {
            rows: filter_record_batch(&self.rows, &mask)?,
            owners: self.owners.iter().copied().filter(is_kept).collect(),
        })
    }

    pub fn keys(&self, table: &Table) -> Result<Vec<Key>> {
        Ok(keys_of(self.rows.project(&table.key)?.columns()))
    }
}

pub struct Haul {
    /// One for each member.
    pub parts: Vec<Owned>,
    /// The owners that must stay, each with the reason.
    pub held: HashMap<u64, String>,
}

impl Haul {
    /// By owner, a sum that changes with any of its rows.
    pub fn signatures(&self) -> HashMap<u64, u64> {
        let mut signatures = HashMap::<_, u64>::new();
        for (Owned { rows, owners }, member) in self.parts.iter().zip(0..) {
            for (owner, hash) in owners.iter().zip(hashes(rows.columns(), rows.num_rows())) {
                let sum = signatures.entry(*owner).or_default();
                *sum = sum.wrapping_add(hash.rotate_left(member));
            }
        }
        signatures
    }

    pub fn without_held(&self) -> Result<Self> {
        let parts = self.parts.iter().map(|part| part.of(|owner| !self.held.contains_key(owner)));
        Ok(Self { parts: parts.collect::<Result<_>>()?, held: HashMap::new() })
    }

    pub fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.rows.get_array_memory_size()).sum()
    }
}

pub struct Hauler<'a> {
    pub source: &'a dyn Source,
    pub family: &'a Family,
    /// SQL for which parents are due, with their table under its own name.
    pub due: &'a str,
    /// The parents' keys, at least one.
    pub keys: &'a [Key],
    pub locks: bool,
}

impl Hauler<'_> {
    /// A misfit comes with its table.
    pub fn haul(&self) -> Attempt<Haul> {
        let read = |(index, member): (usize, &Member)| match self.read(index, &member.table.columns, &member.table.key)
        {
            Err(error @ Error { kind: Kind::Misfit { .. }, .. }) => Err(blame(&member.table)(error)),
            read => Ok(read?),
        };
        let mut parts: Vec<_> = self.family.members.iter().enumerate().map(read).collect::<Attempt<_>>()?;
        // A parent may have stopped being due since its key was read.
        if parts[0].owners.len() < self.keys.len() {
            let due: HashSet<_> = parts[0].owners.iter().copied().collect();
            parts = parts.iter().map(|part| part.of(|owner| due.contains(owner))).collect::<Result<_>>()?;
        }
        Ok(Haul { held: self.referred(&parts)?, parts })
    }

    /// Any columns of a member's rows.
    pub fn read(&self, member: usize, columns: &[Column], key: &[usize]) -> Result<Owned> {
        let root = self.family.root();
        if member == 0 {
            let among = Keyset { writer: self.source.writer(), table: root, prefix: "" }.among(self.keys);
            return self.select(columns, key, ["", ""], &format!("{} WHERE {among} AND {}", root.from, self.due));
        }
        self.select(columns, key, [&format!("t{member}."), "t0."], &self.joined(member, ""))
    }

    /// The tables from the root down to a member, then `more`, for our parents.
    fn joined(&self, member: usize, more: &str) -> String {
        let root = Keyset { writer: self.source.writer(), table: self.family.root(), prefix: "t0." };
        let range = root.numbers(self.keys).and_then(|numbers| range_of(&numbers));
        let (mut joins, mut at) = (more.to_owned(), member);
        while let Member { table, link: Some(link) } = &self.family.members[at] {
            let on = join(&link.columns, " AND ", |(ours, theirs)| {
                // In a column of no type, SQLite keeps text that equals a key and yet lies in no range.
                let is_whole = |it: &Column| it.natural.is_integer() && it.native.to_lowercase().contains("int");
                let is_whole = table.column(ours).is_some_and(|index| is_whole(&table.columns[index]));
                let (ours, theirs) = (format!("t{at}.{}", ident(ours)), format!("t{}.{}", link.parent, ident(theirs)));
                // Only with this does a server read the children in one sweep of their index.
                let implied = range.as_ref().filter(|_| is_whole && theirs == root.names());
                format!("{ours} = {theirs}{}", join(implied, "", |range| format!(" AND {ours} {range}")))
            });
            joins = format!(" JOIN {} t{at} ON {on}{joins}", table.from);
            at = link.parent;
        }
        format!("{} t0{joins} WHERE {}", root.table.from, root.among(self.keys))
    }

    fn select(&self, columns: &[Column], key: &[usize], [prefix, root_prefix]: [&str; 2], from: &str) -> Result<Owned> {
        let root = self.family.root();
        let owner =
            |(part, column): (usize, &Column)| Column { name: format!("_oncommit_owner{part}"), ..column.clone() };
        let all: Vec<_> = columns.iter().cloned().chain(root.key_columns().enumerate().map(owner)).collect();
        let values = columns.iter().map(|it| (prefix, it)).chain(root.key_columns().map(|it| (root_prefix, it)));
        let values = list(values.zip(&all), |((prefix, it), named)| {
            format!("{prefix}{} AS {}", ident(&it.name), ident(&named.name))
        });
        let lock = if self.locks { self.source.writer().for_update() } else { "" };
        let key = key.iter().copied().chain(columns.len()..all.len()).collect();
        let query = Table { key, ..Table::query(all, format!("(SELECT {values} FROM {from}{lock}) r")) };
        let (mut batches, mut bytes) = (Vec::new(), 0);
        self.source.read(&query, &mut |rows| {
            bytes += rows.get_array_memory_size();
            batches.push(rows);
            if bytes > MOST_BYTES && self.keys.len() > 1 {
                Err(Error::busy("too many rows for one batch"))
            } else {
                Ok(())
            }
        })?;
        let rows = concat_batches(&schema_of(&query.columns), &batches)?;
        let owners = hashes(&rows.columns()[columns.len()..], rows.num_rows());
        Ok(Owned { rows: rows.project(&Vec::from_iter(0..columns.len()))?, owners })
    }

    /// The owners of rows that are referred to by a row which would not go with them.
    fn referred(&self, parts: &[Owned]) -> Result<HashMap<u64, String>> {
        let mut held = HashMap::new();
        for (reference, parent) in &self.family.referrers {
            let on = join(&reference.columns, " AND ", |(ours, theirs)| {
                format!("x.{} = t{parent}.{}", ident(ours), ident(theirs))
            });
            let from = self.joined(*parent, &format!(" JOIN {} x ON {on}", reference.from));
            let member = self.family.member(&reference.table);
            let key: Vec<_> =
                member.iter().flat_map(|&it| self.family.members[it].table.key_columns().cloned()).collect();
            // The parents' locks keep new referrers out, and we may have no right to lock these.
            let found =
                Self { locks: false, ..*self }.select(&key, &Vec::from_iter(0..key.len()), ["x.", "t0."], &from)?;
            let mut going = HashSet::new();
            if let Some(member) = member {
                let Owned { rows, owners } = &parts[member];
                let key = self.family.members[member].table.key.iter().map(|&index| rows.column(index));
                going.extend(hashes(key, rows.num_rows()).into_iter().zip(owners.iter().copied()));
            }
            for (row, owner) in hashes(found.rows.columns(), found.owners.len()).into_iter().zip(found.owners) {
                if !going.contains(&(row, owner)) {
                    held.entry(owner).or_insert_with(|| format!("referenced by {}", reference.table));
                }
            }
        }
        Ok(held)
    }
}
