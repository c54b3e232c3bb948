//! Conditions that pick a source's rows by key.

use oncommit_core::sql::{ident, join, list, range_of};
use oncommit_core::*;

/// A table's key, in a statement where `prefix` stands before its columns.
pub struct Keyset<'a> {
    pub writer: &'a dyn Writer,
    pub table: &'a Table,
    pub prefix: &'a str,
}

impl Keyset<'_> {
    fn name(&self, column: &Column) -> String {
        format!("{}{}", self.prefix, ident(&column.name))
    }

    pub fn names(&self) -> String {
        list(self.table.key_columns(), |column| self.name(column))
    }

    /// None unless the key is one integer.
    pub fn numbers(&self, keys: &[Key]) -> Option<Vec<i64>> {
        let is_whole = self.table.key_columns().all(|column| column.ty.is_integer());
        keys.iter()
            .map(|key| if let ([Part::Int(it)], true) = (&key[..], is_whole) { Some(*it) } else { None })
            .collect()
    }

    /// True for just these keys, which are at least one.
    pub fn among(&self, keys: &[Key]) -> String {
        let row =
            |key: &Key| list(self.table.key_columns().zip(key), |(column, part)| self.writer.literal(column, part));
        let names = self.names();
        match self.numbers(keys) {
            Some(numbers) => format!("{names} {}", range_of(&numbers).unwrap_or_else(|| self.writer.one_of(&numbers))),
            None if self.table.key.len() == 1 => format!("{names} IN ({})", list(keys, row)),
            None => format!("({names}) IN ({})", self.writer.row_list(&list(keys, |key| format!("({})", row(key))))),
        }
    }

    /// True for the keys that sort after this one. Spelt out, since MySQL would scan for a row's `>`.
    pub fn after(&self, key: &Key) -> String {
        let parts: Vec<_> = self
            .table
            .key_columns()
            .zip(key)
            .map(|(it, part)| (self.name(it), self.writer.literal(it, part)))
            .collect();
        let step = |last: usize| {
            let equal = join(&parts[..last], "", |(name, value)| format!("{name} = {value} AND "));
            format!("{equal}{} > {}", parts[last].0, parts[last].1)
        };
        format!("{} >= {} AND ({})", parts[0].0, parts[0].1, join(0..parts.len(), " OR ", step))
    }
}
