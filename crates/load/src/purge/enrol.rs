//! Enters in the ledger the files that it lacks: after an `uninstall`, or a restore of the source.

use std::collections::HashSet;

use arrow::array::RecordBatch;
use oncommit_core::*;

use super::restore::{of_owners, owners, present, table_of};
use super::site::Site;

use crate::archive::File;
use crate::archive::folder::Found;

/// A source that was restored has some of their rows again, and those then leave the archive.
/// Unless `adoption` says what happened, only an empty ledger takes files, and none with such rows.
pub fn enrol(site: &Site, found: &[Found], adoption: Option<Adoption>) -> Result<()> {
    let (ledger, database) = (site.ledger(), &site.entry.purge.database);
    let stranger = || {
        Error::refused(format!(
            "{} holds batches that {database} does not know of: it was restored, or is another",
            site.folder.root.display()
        ))
        .help(format!(
            "name another `archive`, or say what happened with `oncommit adopt {database} --as restored|moved`"
        ))
    };
    if adoption.is_none() && ledger.version()? > 0 {
        return Err(stranger());
    }
    let (tables, known, version) = (site.source.tables(Capture::Poll)?, ledger.files(0)?, ledger.draft()?);
    let (mut old, mut whole, mut rewritten) = (Vec::new(), Vec::new(), Vec::new());
    for batch in found.chunk_by(|a, b| a.batch == b.batch) {
        let files: Vec<_> = batch.iter().map(|found| site.folder.examine(found)).collect::<Result<_>>()?;
        let listed =
            |file: &File| known.iter().find(|it| it.batch == file.batch && it.layout.table == file.layout.table);
        let root = files.iter().find(|(file, _)| file.layout.rank == 0).filter(|_| adoption != Some(Adoption::Moved));
        let back = root.map(|(file, rows)| returned(site, &tables, file, rows)).transpose()?.unwrap_or_default();
        for (file, rows) in &files {
            match listed(file) {
                Some(listed) if listed.version >= file.version => continue,
                listed => old.extend(listed),
            }
            match (back.is_empty(), adoption) {
                (true, _) => whole.push(File { version, ..file.clone() }),
                (false, None) => return Err(stranger()),
                (false, Some(_)) => {
                    let rest = of_owners(rows, |owner| !back.contains(&owner))?;
                    rewritten.push(site.folder.write(file.layout.clone(), file.batch, version, &rest)?);
                }
            }
        }
    }
    site.commit(&old, &rewritten, || ledger.enter(&whole))
}

/// The owners of the parents that the source has, with the same key and the same time.
fn returned(site: &Site, tables: &[Table], file: &File, rows: &RecordBatch) -> Result<HashSet<i32>> {
    let Some(table) = table_of(&file.layout, tables) else { return Ok(HashSet::new()) };
    let is_there = present(&*site.source, table, &file.layout, rows, |column| column.name == site.entry.purge.column)?;
    Ok(owners(rows).iter().zip(is_there).filter(|(_, is_there)| *is_there).map(|(owner, _)| *owner).collect())
}
