//! Compares a table's purged rows with the files that they came from.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::TimestampMicrosecondType;
use oncommit_core::*;

use crate::digest::{Side, hashes};
use crate::mapping::Mapping;
use crate::replay::{Due, land};

/// The files whose rows differ. One that is missing or damaged is an error.
pub fn unequal_batches(warehouse: &dyn Warehouse, mapping: &Mapping, files: &[Due]) -> Result<Vec<PathBuf>> {
    let add = |balances: &mut HashMap<i64, u64>, side: Side, rows: &RecordBatch| {
        let batches = rows.column(rows.num_columns() - 1).as_primitive::<TimestampMicrosecondType>().values();
        for (batch, hash) in batches.iter().zip(hashes(rows.columns(), rows.num_rows())) {
            balances.entry(*batch).and_modify(|balance| *balance = balance.wrapping_add(side.signed(hash)));
        }
    };
    let mut groups = BTreeMap::<Vec<usize>, HashMap<i64, u64>>::new();
    for due in files {
        stop::check()?;
        let (told, rows) = land(mapping, due)?;
        if due.is_taken {
            let balances = groups.entry(told).or_default();
            balances.insert(due.file.batch, 0);
            add(balances, Side::Source, &rows);
        }
    }
    let from = format!("{} t WHERE _purged_at IS NOT NULL", warehouse.dialect().table(&mapping.target));
    for (told, balances) in &mut groups {
        let told = told.iter().map(|&index| mapping.columns[index].clone());
        let columns: Vec<_> = told.chain([Column::new("_purged_at", ColumnType::TimestampTz)]).collect();
        warehouse.read(&columns, &from, &mut |rows| stop::check().map(|()| add(balances, Side::Warehouse, &rows)))?;
    }
    let differs = |due: &&Due| groups.values().any(|balances| balances.get(&due.file.batch).is_some_and(|it| *it != 0));
    Ok(files.iter().filter(differs).map(|due| due.folder.path(&due.file)).collect())
}
