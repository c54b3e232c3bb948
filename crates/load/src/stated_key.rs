//! Checks a key that only the config vouches for. Two rows with one key would load as one.

use oncommit_core::sql::{ident, join};
use oncommit_core::*;

use crate::keyset::Keyset;

pub fn check_table(source: &dyn Source, table: &Table) -> Result<()> {
    check(source, table, "1 = 1")
}

pub fn check_keys(source: &dyn Source, table: &Table, keys: &[Key]) -> Result<()> {
    let keyset = Keyset { writer: source.writer(), table, prefix: "" };
    keys.chunks(5000).try_for_each(|keys| check(source, table, &keyset.among(keys)))
}

fn check(source: &dyn Source, table: &Table, condition: &str) -> Result<()> {
    let key = Keyset { writer: source.writer(), table, prefix: "" }.names();
    let is_null = join(table.key_columns(), "", |column| format!(" OR {} IS NULL", ident(&column.name)));
    let select =
        format!("SELECT 1 FROM {} WHERE {condition} GROUP BY {key} HAVING count(*) > 1{is_null} LIMIT 1", table.from);
    if source.writer().connection().select(&select)?.is_empty() {
        return Ok(());
    }
    let error = Error::refused(format!("its stated key, {key}, is NULL in some row or the same in two"));
    Err(error.help("mend those rows, or state another `key`"))
}
