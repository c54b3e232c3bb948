//! A user's condition on a change, as one expression that every engine reads alike.

use crate::sql::{self, ident, list, mentions};
use crate::{Column, Op, Table};

/// In both, a bare column is the row's: the new one, or the old one of a delete.
#[derive(Clone, Copy)]
pub struct Condition<'a> {
    /// May use `new.` and `old.`.
    pub when: Option<&'a str>,
    /// Must hold of the new row, and not of the old.
    pub becomes: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    New,
    Old,
}

impl Side {
    /// As a trigger calls it.
    pub fn name(self) -> &'static str {
        ["NEW", "OLD"][self as usize]
    }

    pub fn is_in(self, op: Op) -> bool {
        op != [Op::Delete, Op::Insert][self as usize]
    }
}

impl Condition<'_> {
    /// The columns that it may name.
    pub fn columns<'t>(&self, table: &'t Table) -> Vec<&'t Column> {
        let is_named = |column: &&Column| self.when.iter().chain(&self.becomes).any(|it| mentions(it, &column.name));
        table.columns.iter().filter(is_named).collect()
    }

    /// True or false, never NULL. `select` gives a query of one row, with these columns of one side.
    pub fn sql(&self, table: &Table, op: Op, select: impl Fn(Side, &[&Column]) -> String) -> String {
        let columns = self.columns(table);
        let row = |side, alias: &str| match columns.is_empty() {
            true => format!("(SELECT 1 AS _) {alias}"),
            false => format!("({}) {alias}", select(side, &columns)),
        };
        let holds = |condition: &str, side| {
            format!("EXISTS (SELECT 1 FROM {} WHERE ({condition}\n))", row(side, &ident(&table.name.name)))
        };
        let mut parts = Vec::new();
        if let Some(when) = self.when {
            // MySQL would take `new` and `old` for its own, and refuse the one that an event lacks.
            let mut sides = Vec::new();
            let when = sql::respell(when, |word, rest| {
                let side = [Side::New, Side::Old].into_iter().find(|side| side.name().eq_ignore_ascii_case(word));
                let side = side.filter(|_| rest.trim_start().starts_with('.'))?;
                sides.extend((!sides.contains(&side)).then_some(side));
                Some(format!("_{}", side.name()))
            });
            let holds = holds(&when, if op == Op::Delete { Side::Old } else { Side::New });
            let sides = list(sides, |side| row(side, &format!("_{}", side.name())));
            parts.push(if sides.is_empty() { holds } else { format!("EXISTS (SELECT 1 FROM {sides} WHERE {holds})") });
        }
        if let Some(becomes) = self.becomes {
            parts.push(holds(becomes, Side::New));
            parts.extend((op == Op::Update).then(|| format!("NOT {}", holds(becomes, Side::Old))));
        }
        parts.join("\n      AND ")
    }
}
