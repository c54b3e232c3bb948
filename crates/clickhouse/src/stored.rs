//! How a table is kept: a view that users read, over a ReplacingMergeTree that we append to.
//!
//! A row is known by its key and an id. The id of a live row with a key is 0, so its next version
//! replaces it and leaves nothing behind. Other rows, which may share a key, each have their own.
//! The view's comment names the table under it, so that renaming or replacing the view is all that
//! a migration has to do at once.

use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use crate::connection::Http;
use crate::dialect::literal;

pub const PREFIX: &str = "_oncommit_rows_";
pub const ID: &str = "_oncommit_id";
pub const GONE: &str = "_oncommit_gone";
pub const NEW_ID: &str = "generateSnowflakeID()";
/// The source forgets a change once we have committed it, so it must be on disk.
const SETTINGS: &str =
    "allow_nullable_key = 1, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1";

/// The statements that make a table.
pub struct Blueprint<'a> {
    view: String,
    rows: String,
    columns: Vec<&'a str>,
    key: &'a [String],
}

impl<'a> Blueprint<'a> {
    pub fn new(database: &str, view: String, columns: Vec<&'a str>, key: &'a [String]) -> Self {
        Self { view, rows: format!("{}.\"{PREFIX}{:016x}\"", ident(database), fastrand::u64(..)), columns, key }
    }

    pub fn create(&self, definitions: &str) -> String {
        let (rows, id) = (&self.rows, self.id());
        let hidden = format!("{ID} UInt64 DEFAULT {id}, {GONE} Bool DEFAULT false");
        format!("CREATE TABLE {rows} ({definitions}, {hidden}) {};\nCREATE {}", self.engine(), self.view())
    }

    /// `values` are over the view as it is now, called `t`.
    pub fn rebuild(&self, values: &str) -> String {
        let Self { view, rows, .. } = self;
        format!(
            "CREATE TABLE {rows} {} AS SELECT {values}, {NEW_ID} AS {ID}, false AS {GONE} FROM {view} t;\n\
             ALTER TABLE {rows} MODIFY COLUMN {ID} DEFAULT {};\nCREATE OR REPLACE {}",
            self.engine(),
            self.id(),
            self.view(),
        )
    }

    fn id(&self) -> String {
        match (self.key.is_empty() || self.columns.contains(&"_valid_from"), self.columns.contains(&"_purged_at")) {
            (true, _) => NEW_ID.into(),
            (_, true) => format!("if(_purged_at IS NULL, 0, {NEW_ID})"),
            _ => "0".into(),
        }
    }

    fn engine(&self) -> String {
        let key = join(self.key, "", |name| ident(name) + ", ");
        format!("ENGINE = ReplacingMergeTree ORDER BY ({key}{ID}) SETTINGS {SETTINGS}")
    }

    fn view(&self) -> String {
        let (Self { view, rows, .. }, names) = (self, list(&self.columns, |name| ident(name)));
        format!("VIEW {view} AS SELECT {names} FROM {rows} FINAL WHERE NOT {GONE} COMMENT {}", literal(rows))
    }
}

/// What the server has under a name.
pub struct Stored {
    /// The table that takes its rows, in SQL.
    pub rows: String,
    /// Those that users see.
    pub columns: Vec<String>,
    /// What it is sorted by, in SQL, with the id last. Empty for a scratch table.
    pub identity: Vec<String>,
}

/// SQL for which rows of a system table are about the table with this name, which is in SQL.
fn is_about(name: &str, column: &str) -> String {
    let mut parts = vec!["currentDatabase()".to_owned()];
    sql::respell(name, |word, _| {
        parts.extend((word != ".").then(|| {
            literal(&word.strip_prefix('"').map_or(word.into(), |it| it[..it.len() - 1].replace("\"\"", "\"")))
        }));
        None
    });
    format!("database = {} AND {column} = {}", parts[parts.len() - 2], parts[parts.len() - 1])
}

/// The table under a view of ours.
pub fn under(http: &Http, view: &str) -> Result<Option<String>> {
    let found = http.select(&format!("SELECT comment FROM system.tables WHERE {}", is_about(view, "name")))?;
    Ok(found.first().map(|row| row.text(0).to_owned()).filter(|comment| comment.contains(PREFIX)))
}

impl Stored {
    /// `name` is in SQL. One with no database is a scratch table.
    pub fn find(http: &Http, name: &str, is_scratch: bool) -> Result<Self> {
        let missing = || Error::refused(format!("{name} is missing, or is not as oncommit made it"));
        let rows = if is_scratch { name.into() } else { under(http, name)?.ok_or_else(missing)? };
        let about = is_about(&rows, "table");
        let all = http
            .select(&format!("SELECT name, is_in_sorting_key FROM system.columns WHERE {about} ORDER BY position"))?;
        let columns =
            Vec::from_iter(all.iter().map(|row| row.text(0).to_owned()).filter(|name| name != ID && name != GONE));
        let identity = all.iter().filter(|row| row.flag(1)).map(|row| ident(row.text(0))).collect();
        if columns.is_empty() { Err(missing()) } else { Ok(Self { rows, columns, identity }) }
    }

    pub fn names(&self) -> String {
        list(&self.columns, |name| ident(name))
    }

    /// A subquery of its rows and their ids, as they will be once `overlay` is moved in.
    pub fn select(&self, overlay: Option<&str>) -> String {
        let shown = |table: &str| format!("SELECT {}, {ID} FROM {table} FINAL WHERE NOT {GONE}", self.names());
        let (Some(overlay), identity) = (overlay, self.identity.join(", ")) else {
            return format!("({})", shown(&self.rows));
        };
        format!(
            "(SELECT * FROM ({} AND ({identity}) NOT IN (SELECT {identity} FROM {overlay}) SETTINGS transform_null_in = 1) UNION ALL {})",
            shown(&self.rows),
            shown(overlay),
        )
    }
}
