//! PostgreSQL's types: which of ours each becomes, and in what form it crosses the wire.

use std::collections::HashMap;

use oncommit_core::{Column, ColumnType};

/// How a value's bytes are to be read, where its `ColumnType` does not say it all.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Plain,
    /// A number of any size, to be spelt out.
    Numeric,
    /// Text after a version byte.
    Jsonb,
}

/// What the catalog says of each type in use, by its name without `[]`.
#[derive(Default)]
pub struct Types(pub HashMap<String, Traits>);

pub struct Traits {
    /// Whether its binary form is its text.
    pub is_text: bool,
    /// The schema of its own `=`, if it has one.
    pub equality: Option<String>,
}

/// Splits `numeric(12,2)[]` into `numeric` and its modifiers.
fn split(native: &str) -> (String, &str) {
    let item = native.trim_end_matches("[]");
    let parts = item.split_once('(').and_then(|(name, rest)| Some((name, rest.split_once(')')?)));
    parts.map_or((item.into(), ""), |(name, (modifiers, rest))| ([name, rest].concat(), modifiers))
}

impl Types {
    /// What has no type of ours is kept as the server's text.
    pub fn natural(&self, native: &str) -> ColumnType {
        use ColumnType::*;
        let (name, modifiers) = split(native);
        let decimal = || {
            modifiers
                .split_once(',')
                .and_then(|(digits, scale)| ColumnType::decimal(digits.parse().ok()?, scale.parse().ok()?))
        };
        let item = match name.as_str() {
            "boolean" => Bool,
            "smallint" => Int16,
            "integer" => Int32,
            "bigint" | "oid" => Int64,
            "real" => Float32,
            "double precision" => Float64,
            "numeric" => decimal().unwrap_or(Text),
            "money" if !native.ends_with("[]") => Decimal { precision: 21, scale: 2 },
            "json" | "jsonb" => Json,
            "bytea" => Bytes,
            "uuid" => Uuid,
            "date" => Date,
            "time without time zone" => Time,
            "timestamp without time zone" => Timestamp,
            "timestamp with time zone" => TimestampTz,
            name if name == "interval" || name.starts_with("interval ") => Interval,
            _ if self.is_text(native) => Text,
            _ => return Text,
        };
        match native.strip_suffix("[]") {
            None => item,
            Some(inner) if inner.ends_with("[]") => Text,
            Some(_) => List(Box::new(item)),
        }
    }

    fn is_text(&self, native: &str) -> bool {
        self.0.get(native.trim_end_matches("[]")).is_some_and(|traits| traits.is_text)
    }

    /// None where the server must first convert the column.
    pub fn wire(&self, column: &Column) -> Option<Wire> {
        let is_list = column.native.ends_with("[]");
        match (split(&column.native).0.as_str(), &column.ty) {
            (_, ty) if is_list && (*ty != column.natural || *ty == ColumnType::Text) => None,
            ("money", _) => None,
            ("numeric", _) => Some(Wire::Numeric),
            ("jsonb", _) => Some(Wire::Jsonb),
            ("json", _) => Some(Wire::Plain),
            (_, ColumnType::Text) => self.is_text(&column.native).then_some(Wire::Plain),
            (_, ty) => (*ty == column.natural).then_some(Wire::Plain),
        }
    }

    /// What to select for a column whose value is `value`, and how it then comes.
    pub fn select(&self, column: &Column, value: &str) -> (String, Wire) {
        match (self.wire(column), &column.ty) {
            (Some(wire), _) => (value.into(), wire),
            (None, _) if column.native == "money" => (format!("{value}::numeric"), Wire::Numeric),
            (None, ColumnType::Decimal { .. }) => (format!("{value}::text::numeric"), Wire::Numeric),
            // Unlike a cast, concat spells a value as psql shows it.
            (None, _) => (format!("CASE num_nulls({value}) WHEN 0 THEN concat({value}) END"), Wire::Plain),
        }
    }

    /// True where two values of this column are equal by its index, and in their bytes too.
    pub fn identical(&self, column: &Column, left: &str, right: &str) -> String {
        use ColumnType::*;
        let schema = self.0.get(&column.native).and_then(|traits| traits.equality.as_deref()).unwrap_or("pg_catalog");
        // An array of a domain has no `=` with an array of its base type.
        let cast = if column.native.ends_with("[]") { format!("::{}", column.native) } else { String::new() };
        let equal = format!("{left}{cast} OPERATOR({schema}.=) {right}");
        match column.natural {
            Text | List(_) | Json | Interval | Float32 | Float64 => {
                format!("{equal} AND concat({left}) COLLATE \"C\" = concat({right})")
            }
            _ => equal,
        }
    }
}
