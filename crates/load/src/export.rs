//! Writes a warehouse's tables as Parquet, as of one moment.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use oncommit_core::progress::Progress;
use oncommit_core::sql::{ident, list};
use oncommit_core::*;

use crate::archive::folder_name;
use crate::archive::parquet::Writer;
use crate::books::Books;

/// Gives each file with its number of rows. They get their names only once all are whole.
pub fn export(warehouse: &dyn Warehouse, folder: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let failed = |error: &dyn std::fmt::Display| {
        Error::refused(format!("cannot write in {}: {error}", folder.display())).help("see to its rights and its space")
    };
    warehouse.execute(warehouse.dialect().begin_reading())?;
    let (landed, books) = (warehouse.tables()?, Books { warehouse, entry: "" });
    let claims = if books.exist(&landed) { books.claims()? } else { Vec::new() };
    let tables = claims.into_iter().flat_map(|claim| claim.record.target.into_iter().chain(claim.record.history));
    let rollups = if books.exist(&landed) { crate::rollup::tables(warehouse)? } else { Vec::new() };
    let tables: BTreeSet<_> = tables.chain(rollups).filter(|table| landed.contains_key(table)).collect();
    if tables.is_empty() {
        return Err(Error::refused("the warehouse has no table of ours yet").help("`oncommit run` loads them"));
    }
    fs::create_dir_all(folder).map_err(|error| failed(&error))?;
    let (progress, mut drafts) = (Progress::new("exporting".into(), 0), Vec::new());
    for table in tables {
        let (dialect, before) = (warehouse.dialect(), progress.rows());
        let columns = warehouse.describe(&format!("SELECT * FROM {}", dialect.table(&table)))?;
        let values = list(&columns, |it| format!("{} AS {}", dialect.cast(&ident(&it.name), &it.ty), ident(&it.name)));
        let draft = tempfile::NamedTempFile::new_in(folder).map_err(|error| failed(&error))?;
        let mut writer = Writer::new(draft, &columns, &[])?;
        let from = format!("(SELECT {values} FROM {}) t", dialect.table(&table));
        let read = warehouse.read(&columns, &from, &mut |rows| {
            progress.add(rows.num_rows());
            stop::check().and_then(|()| writer.write(&rows).map_err(|error| failed(&error)))
        });
        read.map_err(|error| error.about(&table))?;
        let draft = writer.finish().map_err(|error| failed(&error))?;
        draft.as_file().sync_all().map_err(|error| failed(&error))?;
        let path = folder.join(format!("{}.parquet", folder_name(&table)));
        drafts.push((draft.into_temp_path(), path, progress.rows() - before));
    }
    warehouse.execute("ROLLBACK")?;
    let place = |(draft, path, rows): (tempfile::TempPath, PathBuf, u64)| draft.persist(&path).map(|()| (path, rows));
    drafts.into_iter().map(place).collect::<std::result::Result<_, _>>().map_err(|error| failed(&error))
}
