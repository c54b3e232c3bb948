//! Takes one batch out of the source and into the archive.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Int32Array, RecordBatch, TimestampMicrosecondArray};
use oncommit_core::*;

use super::family::{Family, is_discarded};
use super::haul::{Haul, Hauler};
use super::site::Site;
use crate::archive::{File, Layout};
use crate::copy::moments;
use crate::keyset::Keyset;
use crate::session::Failure;

const KEYS_PER_DELETE: usize = 10_000;

pub struct Remover<'a> {
    pub site: &'a Site<'a>,
    pub family: &'a Family,
    /// SQL for which parents are due.
    pub due: &'a str,
}

impl Remover<'_> {
    /// Archives and deletes these rows, and says how long it held its locks.
    pub fn remove(&self, haul: &Haul) -> Result<Duration> {
        let (order, writer) = (self.family.deletion_order(), self.site.source.writer());
        let (files, signatures, mut deletes) = (self.archive(haul, &order)?, haul.signatures(), Vec::new());
        for &member in &order {
            let table = &self.family.members[member].table;
            for keys in haul.parts[member].keys(table)?.chunks(KEYS_PER_DELETE) {
                let among = Keyset { writer, table, prefix: "" }.among(keys);
                deletes.push((table, format!("DELETE FROM {} WHERE {among}", table.from), keys.len() as u64));
            }
        }
        let (keys, start) = (haul.parts[0].keys(self.family.root())?, Instant::now());
        let hauler =
            Hauler { source: &*self.site.source, family: self.family, due: self.due, keys: &keys, locks: true };
        self.site.commit(&[], &files, || {
            let locked = hauler.haul().map_err(|failure| match failure {
                Failure::Table(..) => Error::busy("a row changed"),
                failure => failure.into(),
            })?;
            // With the rows locked, no migration can come between this and the commit.
            if !locked.held.is_empty()
                || locked.signatures() != signatures
                || self.site.source.catalog_version()? != self.family.version
            {
                return Err(Error::busy("a row changed"));
            }
            deletes.iter().try_for_each(|(table, delete, rows)| match writer.connection().execute(delete) {
                Ok(deleted) if deleted == *rows => Ok(()),
                Ok(deleted) => Err(Error::refused(format!(
                    "cannot purge {}: deleting {rows} of its rows by key took {deleted}, and was undone",
                    table.name
                ))
                .help("see that its key is unique, and that no trigger deletes or keeps its rows")),
                Err(error) => Err(error.about(format!("cannot purge {}", table.name))),
            })
        })?;
        Ok(start.elapsed())
    }

    fn archive(&self, haul: &Haul, order: &[usize]) -> Result<Vec<File>> {
        let Site { entry, folder, .. } = self.site;
        let (batch, numbers): (_, HashMap<_, i32>) =
            (self.site.ledger().draft()?, haul.parts[0].owners.iter().zip(0..).collect());
        let write = |(rank, &member): (usize, &usize)| {
            let (table, part) = (&self.family.members[member].table, &haul.parts[member]);
            let kept: Vec<_> = (0..table.columns.len())
                .filter(|&it| !is_discarded(&entry.purge.discard, table, &table.columns[it]))
                .collect();
            let layout = Layout::new(&table.project(&kept), folder.root.clone(), rank);
            let ours: [ArrayRef; 2] = [
                moments(TimestampMicrosecondArray::from_value(batch, part.owners.len())),
                Arc::new(Int32Array::from_iter_values(part.owners.iter().map(|owner| numbers[owner]))),
            ];
            let rows = RecordBatch::try_new(
                schema_of(&layout.file_columns()),
                [part.rows.project(&kept)?.columns(), &ours].concat(),
            )?;
            folder.write(layout.into(), batch, batch, &rows)
        };
        let written =
            order.iter().rev().enumerate().filter(|(_, member)| !haul.parts[**member].owners.is_empty()).map(write);
        written.collect::<Result<_>>().inspect_err(|_| drop(super::settle(&self.site.ledger(), folder)))
    }
}
