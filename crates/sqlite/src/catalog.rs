//! Describes an SQLite file's tables.

use oncommit_core::sql::{ident, literal};
use oncommit_core::*;

use crate::connection::Sqlite;
use crate::index::{Term, Unique, uniques};
use crate::triggers::KEY_COLUMNS;
use crate::types;

/// What reading and capturing a table need to know besides its [`Table`].
#[derive(Debug, Clone, Default)]
pub struct Layout {
    /// A name for the rowid. None in a table without one, or where columns have taken them all.
    pub rowid: Option<Term>,
    /// Whether the key is the rowid under another name.
    pub is_keyed_by_rowid: bool,
    pub key: Vec<Term>,
    pub uniques: Vec<Unique>,
    /// Every column, loaded or not.
    pub columns: Vec<String>,
}

/// Views and virtual tables are left out, since they can have no triggers of ours.
pub fn tables(sqlite: &Sqlite) -> Result<Vec<(Table, Layout)>> {
    let stamp = sqlite.schema_version()?.to_string();
    let listed = sqlite.select(
        "SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND type = 'table'
         AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_oncommit_*' ORDER BY name",
    )?;
    listed.iter().map(|row| describe(sqlite, row.text(0), !row.flag(1), &stamp)).collect()
}

fn describe(sqlite: &Sqlite, name: &str, has_rowid: bool, stamp: &str) -> Result<(Table, Layout)> {
    let described =
        sqlite.select(&format!("SELECT name, type, \"notnull\", pk FROM pragma_table_xinfo({})", literal(name)))?;
    let columns: Vec<_> = described.iter().map(|row| row.text(0).to_owned()).collect();
    let position = |term: &Term| columns.iter().position(|name| Some(name) == term.column.as_ref());
    let plain = |name: &str| Term {
        column: Some(name.into()),
        sql: ident(name),
        collation: "BINARY".into(),
        is_descending: false,
    };
    let uniques = uniques(sqlite, name)?;

    // A primary key that has no index is the rowid.
    let alias = described.iter().find(|row| row.int(3) > 0).filter(|_| !uniques.iter().any(|it| it.is_primary));
    let alias = alias.map(|row| plain(row.text(0)));
    let is_free = |name: &&str| has_rowid && !columns.iter().any(|column| column.eq_ignore_ascii_case(name));
    let rowid = alias.clone().or_else(|| ["rowid", "_rowid_", "oid"].into_iter().find(is_free).map(plain));
    let identifies = |unique: &&Unique| {
        let is_filled = |term| position(term).is_some_and(|index| unique.is_primary || described[index].flag(2));
        unique.condition.is_none() && unique.terms.len() <= KEY_COLUMNS && unique.terms.iter().all(is_filled)
    };
    let key_terms =
        alias.clone().map(|alias| vec![alias]).or_else(|| Some(uniques.iter().find(identifies)?.terms.clone()));
    let key_terms = key_terms.unwrap_or_default();
    let key: Vec<_> = key_terms.iter().filter_map(position).collect();

    let column = |(index, row): (usize, &Row)| Column {
        native: row.text(1).into(),
        ..Column::new(row.text(0), types::natural(row.text(1), key.contains(&index)))
    };
    let span = |rowid: &Term| {
        format!("SELECT (SELECT max({0}) FROM {1}) - (SELECT min({0}) FROM {1}) + 1", rowid.sql, ident(name))
    };
    let rows = rowid.as_ref().and_then(|rowid| sqlite.select_one(&span(rowid)).ok()?.optional_int(0));
    let table = Table {
        name: TableName::new(None, name),
        schema: "main".into(),
        from: ident(name),
        columns: described.iter().enumerate().map(column).collect(),
        key,
        // Nothing else shows that a table was rebuilt, or was without its triggers for a while.
        stamp: stamp.into(),
        // Rowids that are far apart say nothing.
        rows: rows.filter(|rows| *rows < 1 << 32).unwrap_or_default() as u64,
        ..Table::default()
    };
    Ok((table, Layout { rowid, is_keyed_by_rowid: alias.is_some(), key: key_terms, uniques, columns }))
}
