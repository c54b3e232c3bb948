//! The statements that bring a table up to date, as sets. They are the same for every warehouse.
//!
//! A changed row is deleted and inserted again, taking along what the source does not feed. Only
//! rows that are not purged have an identity, since keys get reused.

use oncommit_core::sql::{ident, join, list};
use oncommit_core::{Column, Dialect, Indexed, now};

use crate::mapping::Mapping;

pub const LIVE: &str = "t._purged_at IS NULL";
/// A scratch table for what one table's statements work out.
pub const NET: &str = "_oncommit_net";

/// A table to write to, which the statements call `t`.
pub struct Landing<'a> {
    pub dialect: &'a dyn Dialect,
    pub mapping: &'a Mapping,
    pub table: String,
    pub carried: &'a [String],
}

impl Landing<'_> {
    /// Applies a scratch table of changes.
    pub fn changes(&self, scratch: &str) -> Vec<String> {
        if !self.mapping.is_keyed() {
            return vec![self.insert(
                "s.first_at, s.last_at",
                &[],
                &format!("{scratch} s WHERE s.present"),
                scratch_column,
            )];
        }
        let (table, on) = (&self.table, self.on_key(|index, _| format!("n.c{index}")));
        let net = format!(
            "SELECT n.*, t._inserted_at AS since{} FROM ({}) n LEFT JOIN {table} t ON {on} AND {LIVE}",
            self.carry(),
            self.last_states(scratch),
        );
        let from = last_rows(scratch);
        let insert = self.insert("coalesce(n.since, n.first_at), n.last_at", self.carried, &from, scratch_column);
        if !self.mapping.marks {
            return self.with_net(&net, [self.delete(&format!("{NET} n"), &on), insert]);
        }
        let is_marked = format!("{on} AND n.deleted = 1 AND {}", self.mapping.live("t"));
        let mark =
            self.dialect.update_matching(table, &format!("{NET} n"), &is_marked, &[("_deleted_at", "n.last_at")]);
        self.with_net(&net, [mark, self.delete(&format!("{NET} n"), &format!("{on} AND n.deleted = 0")), insert])
    }

    /// Applies a scratch table of changes to a fuzzy copy, which may hold a changed key twice.
    pub fn patch(&self, scratch: &str) -> Vec<String> {
        let on = self.on_key(|index, _| format!("n.c{index}"));
        let from = last_rows(scratch);
        let insert = self.insert("n.first_at, n.last_at", &[], &from, scratch_column);
        self.with_net(&self.last_states(scratch), [self.delete(&format!("{NET} n"), &on), insert])
    }

    /// Takes the rows that the table already holds out of a scratch table, so that they keep their
    /// times. Sound only where every row was read in one snapshot.
    pub fn drop_unchanged(&self, scratch: &str) -> String {
        let key = join(&self.mapping.table.key, " AND ", |&index| format!("t.c{index} = o.{}", self.name(index)));
        let differs = self.differs(|index, _| format!("t.c{index}"), "o");
        let condition = format!("t.present AND {key} AND {} AND NOT ({differs})", self.mapping.live("o"));
        self.dialect.delete_matching(scratch, &format!("{} o", self.table), &condition, Indexed::Other)
    }

    /// Where deletes are marked, a copy also names the rows that `where` leaves out, since those go.
    pub fn drop_filtered(&self, copy: &str) -> Vec<String> {
        if !self.mapping.marks || self.mapping.transform.filter.is_none() || !self.mapping.is_keyed() {
            return Vec::new();
        }
        let filtered = format!("{} AND g._deleted_at IS NOT NULL", self.same_key("g"));
        vec![self.delete(&format!("{copy} g"), &filtered), self.dialect.delete_where(copy, "t._deleted_at IS NOT NULL")]
    }

    /// Makes the table equal to `copy`, touching only the rows that differ.
    pub fn merge(&self, copy: &str) -> Vec<String> {
        if self.mapping.is_keyed() { self.merge_by_key(copy) } else { self.merge_by_count(copy) }
    }

    fn merge_by_key(&self, copy: &str) -> Vec<String> {
        let (table, key) = (&self.table, &self.mapping.table.key);
        let (on, live) = (self.same_key("g"), self.mapping.live("t"));
        let differs = self.differs(|_, column| format!("g.{}", ident(&column.name)), "t");
        let (names, first) = (list(key, |&index| format!("t.{}", self.name(index))), self.name(key[0]));
        let doubled = format!("(SELECT {names} FROM {table} t WHERE {LIVE} GROUP BY {names} HAVING count(*) > 1) g");
        let values = list(0..self.mapping.columns.len(), |index| format!("g.{} AS c{index}", self.name(index)));
        let net = format!(
            "SELECT {values}, coalesce(t._inserted_at, g._inserted_at) AS since, g._updated_at AS last_at{}
             FROM {copy} g LEFT JOIN {table} t ON {on} AND {LIVE} WHERE t.{first} IS NULL OR NOT ({live}) OR {differs}",
            self.carry(),
        );
        let is_gone = format!("{live} AND NOT {}", self.found_in(copy));
        let changes = [
            self.delete(&format!("{NET} n"), &self.on_key(|index, _| format!("n.c{index}"))),
            match self.mapping.marks {
                true => format!("UPDATE {table} t SET _deleted_at = {} WHERE {is_gone}", self.dialect.moment(now())),
                false => self.dialect.delete_where(table, &is_gone),
            },
            self.insert("n.since, n.last_at", self.carried, &format!("{NET} n"), |index| format!("n.c{index}")),
        ];
        [vec![self.delete(&doubled, &on)], self.with_net(&net, changes)].concat()
    }

    /// Rows without a key are replaced wherever the two sides hold different numbers of them.
    fn merge_by_count(&self, copy: &str) -> Vec<String> {
        let (table, ours, theirs, live) = (&self.table, self.digest("t"), self.digest("g"), self.mapping.live("t"));
        let net = format!(
            "SELECT digest, sum(n) AS surplus FROM (SELECT {theirs} AS digest, -1 AS n FROM {copy} g
             UNION ALL SELECT {ours}, 1 FROM {table} t WHERE {live}) u GROUP BY digest HAVING sum(n) <> 0"
        );
        let from = format!("{copy} g JOIN {NET} n ON n.digest = {theirs}");
        let insert =
            self.insert("g._inserted_at, g._updated_at", &[], &from, |index| format!("g.{}", self.name(index)));
        let (names, at) = (list(0..self.mapping.columns.len(), |index| self.name(index)), self.dialect.moment(now()));
        let mark = self.mapping.marks.then(|| format!(
            "INSERT INTO {table} ({names}, _inserted_at, _updated_at, _deleted_at) SELECT {names}, _inserted_at, _updated_at, {at}
             FROM (SELECT t.*, n.surplus AS _oncommit_surplus, row_number() OVER (PARTITION BY n.digest) AS _oncommit_row
               FROM {table} t JOIN {NET} n ON n.digest = {ours} WHERE {live}) d WHERE _oncommit_row <= _oncommit_surplus"
));
        let delete = self.delete(&format!("{NET} n"), &format!("n.digest = {ours} AND {live}"));
        self.with_net(&net, mark.into_iter().chain([delete, insert]))
    }

    /// True for a row of the table that `copy` has.
    pub fn found_in(&self, copy: &str) -> String {
        let same = if self.mapping.is_keyed() {
            self.same_key("g")
        } else {
            format!("{} = {}", self.digest("t"), self.digest("g"))
        };
        format!("EXISTS (SELECT 1 FROM {copy} g WHERE {same})")
    }

    fn last_states(&self, scratch: &str) -> String {
        let key = list(&self.mapping.table.key, |index| format!("c{index}"));
        let deleted = ", CASE WHEN max(CASE WHEN deleted THEN seq END) = max(seq) THEN 1 ELSE 0 END AS deleted";
        let (times, deleted) =
            ("min(first_at) AS first_at, max(last_at) AS last_at", if self.mapping.marks { deleted } else { "" });
        format!("SELECT {key}, max(seq) AS seq, {times}{deleted} FROM {scratch} GROUP BY {key}")
    }

    pub fn with_net(&self, select: &str, statements: impl IntoIterator<Item = String>) -> Vec<String> {
        let (joined_on, statements) =
            (select.starts_with("SELECT digest").then_some("digest"), Vec::from_iter(statements));
        let (create, drop) = (self.dialect.fill_scratch(NET, joined_on, select), self.dialect.drop_scratch(NET));
        [&[drop.clone(), create], &self.dialect.analyze(NET)[..], &statements, &[drop]].concat()
    }

    fn delete(&self, other: &str, on: &str) -> String {
        let indexed = if self.mapping.is_keyed() { Indexed::Table } else { Indexed::Other };
        self.dialect.delete_matching(&self.table, other, &format!("{on} AND {LIVE}"), indexed)
    }

    fn insert(&self, times: &str, carried: &[String], from: &str, value: impl FnMut(usize) -> String) -> String {
        let count = self.mapping.columns.len();
        let (names, values) = (list(0..count, |index| self.name(index)), list(0..count, value));
        let carried_names = join(carried, "", |name| format!(", {}", ident(name)));
        let carried_values = join(0..carried.len(), "", |index| format!(", n.carried{index}"));
        format!(
            "INSERT INTO {} ({names}, _inserted_at, _updated_at{carried_names}) SELECT {values}, {times}{carried_values} FROM {from}",
            self.table,
        )
    }

    fn carry(&self) -> String {
        join(self.carried.iter().enumerate(), "", |(index, name)| format!(", t.{} AS carried{index}", ident(name)))
    }

    fn name(&self, index: usize) -> String {
        ident(&self.mapping.columns[index].name)
    }

    /// True where a row of the table has the key of the row called `alias`.
    pub fn same_key(&self, alias: &str) -> String {
        self.on_key(|_, column| format!("{alias}.{}", ident(&column.name)))
    }

    pub fn on_key(&self, other: impl Fn(usize, &Column) -> String) -> String {
        let equal = |&index: &usize| format!("t.{} = {}", self.name(index), other(index, &self.mapping.columns[index]));
        join(&self.mapping.table.key, " AND ", equal)
    }

    pub fn differs(&self, other: impl Fn(usize, &Column) -> String, alias: &str) -> String {
        join(self.mapping.columns.iter().enumerate(), " OR ", |(index, column)| {
            self.dialect.differs(&format!("{alias}.{}", ident(&column.name)), &other(index, column), &column.ty)
        })
    }

    pub fn digest(&self, alias: &str) -> String {
        let columns =
            self.mapping.columns.iter().map(|column| (format!("{alias}.{}", ident(&column.name)), &column.ty));
        self.dialect.digest(&columns.collect::<Vec<_>>())
    }
}

fn scratch_column(index: usize) -> String {
    format!("s.c{index}")
}

/// Each key's last state, where that is a row. The condition names both sides so that it is tested
/// after the join. Otherwise DuckDB takes the wide side for the small one, and holds it in memory.
fn last_rows(scratch: &str) -> String {
    format!("{scratch} s JOIN {NET} n ON n.seq = s.seq WHERE s.present OR n.seq IS NULL")
}
