//! Writes a warehouse's tables as Parquet, as of one moment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use oncommit_core::progress::Progress;
use oncommit_core::sql::{ident, list};
use oncommit_core::*;

use crate::archive::folder_name;
use crate::archive::parquet::Writer;
use crate::books::Books;
use crate::{Store, lock};

/// Gives each file with its number of rows. They get their names only once all are whole.
pub fn export(warehouse: &dyn Warehouse, folder: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let store = <dyn Store>::at(folder)?;
    let failed = |error: &dyn std::fmt::Display| {
        Error::refused(format!("cannot write in {}: {error}", folder.display())).help(store.remedy())
    };
    let moment = lock::one_moment(warehouse)?;
    let (landed, books) = (warehouse.tables()?, Books { warehouse, entry: "" });
    let claims = if books.exist(&landed) { books.claims()? } else { Vec::new() };
    let tables = claims.iter().flat_map(|claim| claim.record.target.iter().chain(&claim.record.history)).cloned();
    let rollups = if books.exist(&landed) { crate::rollup::tables(warehouse)? } else { Vec::new() };
    let tables: BTreeSet<_> = tables.chain(rollups).filter(|table| landed.contains_key(table)).collect();
    if tables.is_empty() {
        return Err(Error::refused("the warehouse has no table of ours yet").help("`oncommit run` loads them"));
    }
    store.draft(folder).and_then(|_| store.probe(folder)).map_err(|error| failed(&error))?;
    let (progress, mut drafts) = (Progress::new("exporting".into(), 0), Vec::new());
    for table in tables {
        let (dialect, before) = (warehouse.dialect(), progress.rows());
        let mut columns = warehouse.describe(&format!("SELECT * FROM {}", dialect.table(&table)))?;
        // Not every warehouse tells bytes from text.
        let records =
            claims.iter().map(|it| &it.record).filter(|it| it.target.iter().chain(&it.history).any(|it| *it == table));
        for bytes in
            records.flat_map(|record| &record.columns).map(|it| it.column()).filter(|it| it.ty == ColumnType::Bytes)
        {
            columns.iter_mut().filter(|column| column.name == bytes.name).for_each(|column| *column = bytes.clone());
        }
        let values = list(&columns, |it| format!("{} AS {}", dialect.cast(&ident(&it.name), &it.ty), ident(&it.name)));
        let draft = store.draft(folder).map_err(|error| failed(&error))?;
        let mut writer = Writer::new(draft, &columns, &[])?;
        let from = format!("(SELECT {values} FROM {}) t", dialect.table(&table));
        let read = warehouse.read(&columns, &from, &mut |rows| {
            progress.add(rows.num_rows());
            stop::check().and_then(|()| writer.write(&rows).map_err(|error| failed(&error)))
        });
        read.map_err(|error| error.about(&table))?;
        let draft = writer.finish().map_err(|error| failed(&error))?;
        let path = folder.join(format!("{}.parquet", folder_name(&table)));
        drafts.push((draft.into_temp_path(), path, progress.rows() - before));
    }
    warehouse.execute("ROLLBACK")?;
    drop(moment);
    let place = |(draft, path, rows): (_, PathBuf, u64)| store.place(draft, &path).map(|()| (path, rows));
    drafts.into_iter().map(place).collect::<std::result::Result<_, _>>().map_err(|error| failed(&error))
}
