//! Keeps each version of a row in `TABLE_history`.
//!
//! A key's versions never overlap, and none has the values of the one before it. Their order is
//! that of the changes, and a time is moved by microseconds where a clock would tie or go back. A
//! purge ends no version. It marks the row's versions as it marks the row, which frees the key.

use oncommit_core::Dialect;
use oncommit_core::sql::{ident, join, list};

use crate::apply::{LIVE, Landing};

const EVENTS: &str = "_oncommit_events";
const STEPS: &str = "_oncommit_steps";
const ABSENT: &str = "'-'";

pub struct History<'a> {
    /// The table whose history it is.
    pub of: &'a Landing<'a>,
    pub table: String,
}

/// Which of a scratch table's rows are versions.
#[derive(Clone, Copy)]
pub enum Versions<'a> {
    /// The last of each key.
    Last,
    /// The last of each commit, of those for which `only` holds: those before the key first left
    /// the table, or the others.
    Commits { only: &'a str, before_removal: bool },
}

impl History<'_> {
    fn dialect(&self) -> &dyn Dialect {
        self.of.dialect
    }

    fn names(&self) -> String {
        list(&self.of.mapping.columns, |column| ident(&column.name))
    }

    /// Starts an empty history with each row as it is.
    pub fn start(&self) -> String {
        let (names, shown) = (self.names(), if self.of.mapping.marks { " WHERE _deleted_at IS NULL" } else { "" });
        let select = format!("SELECT {names}, _updated_at, _purged_at FROM {}{shown}", self.of.table);
        format!("INSERT INTO {} ({names}, _valid_from, _purged_at) {select}", self.table)
    }

    /// Marks the versions of the rows that were purged at these times.
    pub fn mark(&self, times: &str) -> String {
        let key = list(self.of.mapping.key(), |column| ident(&column.name));
        let purged = format!(
            "(SELECT {key}, min(_purged_at) AS purged_at FROM {} WHERE _purged_at IN ({times}) GROUP BY {key}) g",
            self.of.table
        );
        let condition = format!("{} AND {LIVE}", self.of.same_key("g"));
        self.dialect().update_matching(&self.table, &purged, &condition, &[("_purged_at", "g.purged_at")])
    }

    /// Unmarks those that were marked at these times, and whose rows no longer are.
    pub fn unmark(&self, times: &str) -> String {
        let row = format!(
            "SELECT 1 FROM {} g WHERE {} AND g._purged_at = t._purged_at",
            self.of.table,
            self.of.same_key("g")
        );
        format!("UPDATE {} t SET _purged_at = NULL WHERE _purged_at IN ({times}) AND NOT EXISTS ({row})", self.table)
    }

    /// Makes the open versions equal to the table, after a copy.
    pub fn reconcile(&self, at: i64) -> Vec<String> {
        let (of, history, dialect) = (self.of, &self.table, self.dialect());
        let values =
            list(of.mapping.columns.iter().enumerate(), |(index, it)| format!("t.{} AS c{index}", ident(&it.name)));
        let (live, same) = (of.mapping.live("t"), of.same_key("g"));
        let is_open = |alias: &str| format!("{alias}._valid_to IS NULL AND {alias}._purged_at IS NULL");
        let differs = of.differs(|_, column| format!("g.{}", ident(&column.name)), "t");
        let events = format!(
            "SELECT u.*, row_number() OVER () AS seq FROM (
               SELECT {values}, TRUE AS present, t._updated_at AS last_at FROM {} t LEFT JOIN {history} g ON {same} AND {}
               WHERE {live} AND (g._valid_from IS NULL OR {differs})
               UNION ALL SELECT {values}, FALSE, {} FROM {history} t
               WHERE {} AND NOT EXISTS (SELECT 1 FROM {} g WHERE {same} AND {})) u",
            of.table,
            is_open("g"),
            dialect.later(&dialect.moment(at), "0"),
            is_open("t"),
            of.table,
            of.mapping.live("g"),
        );
        let (create, drop) = (dialect.fill_scratch(EVENTS, Some("seq"), &events), dialect.drop_scratch(EVENTS));
        [vec![drop.clone(), create], self.add(EVENTS, Versions::Last), vec![drop]].concat()
    }

    /// Adds the versions in a scratch table of changes.
    pub fn add(&self, scratch: &str, versions: Versions) -> Vec<String> {
        let (dialect, history, mapping) = (self.dialect(), &self.table, self.of.mapping);
        let key = list(&mapping.table.key, |index| format!("c{index}"));
        let values: Vec<_> =
            mapping.columns.iter().enumerate().map(|(index, it)| (format!("c{index}"), &it.ty)).collect();
        let (commit, only, phase) = match versions {
            Versions::Last => ("", "TRUE", ""),
            Versions::Commits { only, before_removal } => {
                (", last_at", only, if before_removal { " AND stays = 1" } else { " AND stays = 0" })
            }
        };
        let events = format!(
            "SELECT * FROM (
               SELECT {key}, seq, last_at, CASE WHEN present THEN {} ELSE {ABSENT} END AS digest,
                 row_number() OVER (PARTITION BY {key}{commit} ORDER BY seq DESC) AS age,
                 min(CASE WHEN present THEN 1 ELSE 0 END) OVER (PARTITION BY {key} ORDER BY seq) AS stays
               FROM {scratch} WHERE {only}) a
             WHERE age = 1{phase}",
            dialect.digest(&values),
        );
        let kept = list(&mapping.table.key, |index| format!("e.c{index}")) + ", e.seq, e.last_at, e.digest";
        let with_past = format!(
            "SELECT {kept}, max(coalesce(t._valid_to, t._valid_from)) AS since,
               max(CASE WHEN t._valid_from IS NOT NULL AND t._valid_to IS NULL THEN {} END) AS opened
             FROM ({events}) e LEFT JOIN {history} t ON {} AND {LIVE} GROUP BY {kept}",
            self.of.digest("t"),
            self.of.on_key(|index, _| format!("e.c{index}")),
        );
        let by_key = format!("PARTITION BY {key} ORDER BY seq");
        let changes = format!(
            "SELECT b.*, row_number() OVER ({by_key}) AS step,
               max(last_at) OVER ({by_key} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier
             FROM (SELECT p.*, coalesce(lag(digest) OVER ({by_key}), opened, {ABSENT}) AS was FROM ({with_past}) p) b
             WHERE digest <> was"
        );
        let floor = dialect.later("greatest(coalesce(since, earlier), coalesce(earlier, since))", "step");
        let steps = format!(
            "SELECT d.*, lead(starts) OVER ({by_key}) AS ends
             FROM (SELECT {key}, seq, digest, step, greatest(last_at, coalesce({floor}, last_at)) AS starts FROM ({changes}) c) d"
        );
        let is_ended = format!(
            "{} AND n.step = 1 AND t._valid_to IS NULL AND {LIVE}",
            self.of.on_key(|index, _| format!("n.c{index}"))
        );
        let close = dialect.update_matching(history, &format!("{STEPS} n"), &is_ended, &[("_valid_to", "n.starts")]);
        let insert = format!(
            "INSERT INTO {history} ({}, _valid_from, _valid_to) SELECT {}, n.starts, n.ends
             FROM {STEPS} n JOIN {scratch} s ON s.seq = n.seq WHERE n.digest <> {ABSENT}",
            self.names(),
            join(0..mapping.columns.len(), ", ", |index| format!("s.c{index}")),
        );
        let (create, drop) = (dialect.fill_scratch(STEPS, None, &steps), dialect.drop_scratch(STEPS));
        [vec![drop.clone(), create], dialect.analyze(STEPS), vec![close, insert, drop]].concat()
    }
}
