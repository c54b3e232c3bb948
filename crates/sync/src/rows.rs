//! Reads a service's rows by their shared keys.

use std::collections::HashMap;

use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use crate::rule::State;
use crate::site::Site;
use crate::values::{fit, shared};

/// Keeps an expression within SQLite's depth, and a list of columns within PostgreSQL's length.
const TERMS_PER_QUERY: usize = 400;

impl Site<'_> {
    /// One column's text, or a JSON array of several. None where a part is NULL: such a row is not shared.
    fn key<'v>(&self, values: impl Iterator<Item = Option<&'v Value>>) -> Option<String> {
        let part = |(column, value): (&Column, Option<&Value>)| shared(value?.clone(), Some(column)).text();
        let mut parts = self.table.key_columns().zip(values).map(part).collect::<Option<Vec<_>>>()?;
        if parts.len() == 1 { parts.pop().map(String::from) } else { serde_json::to_string(&parts).ok() }
    }

    /// Of a row that has its columns' own names.
    pub fn key_of(&self, row: &Record) -> Option<String> {
        self.key(self.table.key_columns().map(|column| row.get(column.name.as_str())))
    }

    /// A key's parts in SQL. One with too few has NULL for the rest, and finds no row.
    pub fn key_literals(&self, key: &str) -> Vec<String> {
        let parts: Vec<Str> =
            if self.table.key.len() == 1 { vec![key.into()] } else { serde_json::from_str(key).unwrap_or_default() };
        let parts = parts.into_iter().map(Value::Text).chain(std::iter::repeat(Value::Null));
        self.table.key_columns().zip(parts).map(|(column, part)| self.literal(&part, column)).collect()
    }

    pub fn literal(&self, value: &Value, column: &Column) -> String {
        self.source.outbox().literal(&fit(value, column))
    }

    fn is_key(&self, key: &str) -> String {
        let parts = self.table.key_columns().zip(self.key_literals(key));
        join(parts, " AND ", |(column, part)| format!("{} = {part}", ident(&column.name)))
    }

    pub fn among(&self, keys: &[&String]) -> String {
        let numbers = |column: &Column| keys.iter().map(|key| column.natural.integer(key)).collect::<Option<Vec<_>>>();
        match self.table.key_columns().collect::<Vec<_>>()[..] {
            [column] if let Some(numbers) = numbers(column) => {
                format!("{} {}", ident(&column.name), self.source.writer().one_of(&numbers))
            }
            [column] => format!("{} IN ({})", ident(&column.name), list(keys, |key| self.key_literals(key).concat())),
            _ => join(keys, " OR ", |key| self.is_key(key)),
        }
    }

    /// `from` follows FROM. Gives each row with its key.
    pub fn select(&self, from: &str) -> Result<Vec<(Option<String>, Record)>> {
        let values =
            self.table.key_columns().map(|it| ident(&it.name)).chain(self.slots.iter().map(|it| it.sql.clone()));
        let (values, mut rows) = (list(values.enumerate(), |(index, sql)| format!("{sql} AS _{index}")), Vec::new());
        self.source.outbox().records(&format!("SELECT {values} FROM {from}"), &mut |row| {
            let key = self.key(row.values().map(Some));
            let values = self.slots.iter().zip(row.into_values().skip(self.table.key.len()));
            rows.push((
                key,
                values.map(|(slot, value)| (slot.name.clone(), shared(value, slot.column.as_ref()))).collect(),
            ));
            Ok(())
        })?;
        Ok(rows)
    }

    /// With `locks`, a row that the application has in hand is left out.
    pub fn rows(&self, keys: &[&String], locks: bool) -> Result<HashMap<String, Record>> {
        let (lock, mut rows) = (if locks { self.source.outbox().idiom().try_lock } else { "" }, HashMap::new());
        for keys in keys.chunks(if self.table.key.len() == 1 { usize::MAX } else { TERMS_PER_QUERY }) {
            let found = self.select(&format!("{} WHERE {}{lock}", self.table.from, self.among(keys)))?;
            let count = found.len();
            let found: HashMap<_, _> = found.into_iter().filter_map(|(key, row)| Some((key?, row))).collect();
            if found.len() < count {
                return Err(Error::refused("several rows have this key").help("make the key's columns unique"));
            }
            rows.extend(found);
        }
        Ok(rows)
    }

    /// A row that is gone, from what a trigger recorded of it.
    pub fn recall(&self, image: &Record) -> Result<Option<Record>> {
        let value = |it: &Column| {
            format!("{} AS {}", self.literal(image.get(it.name.as_str()).unwrap_or(&Value::Null), it), ident(&it.name))
        };
        let from = format!("(SELECT {}) {}", list(&self.table.columns, value), ident(&self.table.name.name));
        Ok(self.select(&from)?.pop().map(|(_, row)| row))
    }

    /// The next keys in the table's own order.
    pub fn keys_after(&self, after: Option<&String>, most: usize) -> Result<Vec<String>> {
        let names = list(self.table.key_columns(), |column| ident(&column.name));
        let condition =
            match after {
                Some(key) => format!("({names}) > ({}) AND ", self.key_literals(key).join(", ")),
                None => String::new(),
            } + &join(self.table.key_columns(), " AND ", |column| format!("{} IS NOT NULL", ident(&column.name)));
        let (select, mut keys) = (
            format!("SELECT {names} FROM {} WHERE {condition} ORDER BY {names} LIMIT {most}", self.table.from),
            Vec::new(),
        );
        self.source.outbox().records(&select, &mut |row| {
            keys.extend(self.key_of(&row));
            Ok(())
        })?;
        Ok(keys)
    }

    /// A condition over shared fields, with an entity's values in their place. `old.` is another state's.
    pub fn about(&self, condition: &str, key: &str, [new, old]: [&State; 2]) -> String {
        let services = self.entry.topic.services.values();
        let named: Vec<_> = services.flat_map(|it| it.publish.keys().chain(it.subscribe.keys())).collect();
        let mut side = None;
        let respelt = sql::respell(condition, |word, rest| {
            let chosen =
                ["new", "old"].iter().position(|it| it.eq_ignore_ascii_case(word)).filter(|_| rest.starts_with('.'));
            if chosen.is_some() || side.is_some() && word == "." {
                side = side.or(chosen);
                return Some(String::new());
            }
            let is_field = side.is_some() || new.get(word).is_some() || named.iter().any(|field| *field == word);
            let value = match [new, old][side.take().unwrap_or(0)].get(word) {
                _ if word == "key" => &Value::Text(key.into()),
                value => value.unwrap_or(&Value::Null),
            };
            ((is_field || word == "key") && !rest.starts_with('(')).then(|| self.source.outbox().literal(value))
        });
        format!("coalesce(({respelt}\n), false)")
    }

    /// Whether each holds, or why it could not be tested.
    pub fn test(&self, conditions: &[String]) -> Result<Vec<Result<bool>>> {
        let (numbered, mut verdicts) =
            (Vec::from_iter(conditions.iter().enumerate()), vec![Ok(false); conditions.len()]);
        for part in numbered.chunks(TERMS_PER_QUERY) {
            let failed = self.sparing(part, &mut |part| {
                let select = list(part, |(index, condition)| format!("CASE WHEN {condition} THEN 1 END AS _{index}"));
                self.source.outbox().records(&format!("SELECT {select}"), &mut |row| {
                    part.iter()
                        .zip(row.values())
                        .for_each(|((index, _), value)| verdicts[*index] = Ok(*value != Value::Null));
                    Ok(())
                })
            })?;
            failed.into_iter().for_each(|((index, _), error)| verdicts[*index] = Err(error));
        }
        Ok(verdicts)
    }

    /// By `accept`, for each of these.
    pub fn accepts<'e>(&self, entities: impl Iterator<Item = &'e crate::replica::Entity>) -> Result<Vec<Result<bool>>> {
        let Some(accept) = &self.entry.service().accept else { return Ok(entities.map(|_| Ok(true)).collect()) };
        self.test(&Vec::from_iter(entities.map(|it| self.about(accept, &it.key, [&it.state; 2]))))
    }
}
