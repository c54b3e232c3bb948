//! The config as text: reading it, and pointing at a line of it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use oncommit_core::{Error, Result, lookalike, nearest, read_text};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::variables;

/// Whether it is safer not to repeat. A URL that is wrong can have its password anywhere.
pub fn may_hold_secret(text: &str) -> bool {
    ["@", ":/", "pas", "pwd", "secret", "hash_key", "auth", "token", "headers"]
        .iter()
        .any(|sign| text.to_lowercase().contains(sign))
}

pub struct Text {
    path: PathBuf,
    text: String,
}

impl Text {
    pub fn read(path: &Path) -> Result<Self> {
        let help = || Some("`oncommit init URL` writes a config, and --config names another".into());
        let text = read_text(path).map_err(|error| Error { help: error.help.clone().or_else(help), ..error })?;
        Ok(Self { path: path.into(), text })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let mut table = DeTable::parse(&self.text).map_err(|error| Error {
            help: lookalike(self.line_at(&error.span().unwrap_or_default()).1),
            ..self.explain(&error)
        })?;
        table.get_mut().iter_mut().try_for_each(|(_, value)| self.expand(value))?;
        T::deserialize(Deserializer::from(table)).map_err(|error| self.explain(&error))
    }

    fn expand(&self, value: &mut Spanned<DeValue>) -> Result<()> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) => {
                *text = variables::expand(text).map_err(|error| self.point_at(span, error))?.into();
                Ok(())
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.expand(item)),
            DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| self.expand(value)),
            _ => Ok(()),
        }
    }

    fn explain(&self, error: &toml::de::Error) -> Error {
        let message =
            error.message().replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
        // serde puts the name that it met, and then those that it knows, in backticks.
        let names: Vec<_> = message.split('`').skip(1).step_by(2).collect();
        let explained = match (message.split_once(", expected"), &names[..]) {
            (Some((fact, _)), [typed, known @ ..]) if fact.starts_with("unknown") => Error::config(fact).help(
                nearest(typed, known)
                    .map_or_else(|| format!("write one of {}", known.join(", ")), |it| format!("did you mean `{it}`?")),
            ),
            (None, [key]) if message.starts_with("missing field") => {
                Error::config(format!("the key `{key}` is missing")).help("add it under this heading")
            }
            // The value may be a secret.
            _ if let Some(found) = message.strip_prefix("invalid type: ") => Error::config(format!(
                "this is {}, where oncommit expects{}",
                match found.split([' ', ',']).next().unwrap_or_default() {
                    "string" => "a string",
                    "integer" | "floating" => "a number",
                    "boolean" => "a boolean",
                    "sequence" => "a list",
                    _ => "a table",
                },
                match message.rsplit(", expected").next().unwrap_or_default() {
                    " usize" => " a whole number",
                    expected => expected,
                }
            )),
            _ => Error::config(&message),
        };
        self.point_at(error.span().unwrap_or_default(), explained)
    }

    /// As `point_at`, for the line that has this key, or as much of it as is written.
    pub fn point(&self, key: &[&str], error: Error) -> Error {
        let (root, mut span) = (DeTable::parse(&self.text).ok().map(Spanned::into_inner), 0..0);
        let mut table = root.as_ref();
        for (name, value) in key.iter().map_while(|part| {
            let found = table?.iter().find(|(name, _)| name.get_ref() == part)?;
            table = found.1.get_ref().as_table();
            Some(found)
        }) {
            span = if value.get_ref().is_table() { name.span() } else { value.span() };
        }
        self.point_at(span, error)
    }

    /// With its number.
    fn line_at(&self, span: &Range<usize>) -> (usize, &str) {
        let index = self.text[..self.text.floor_char_boundary(span.start)].matches('\n').count();
        (index + 1, self.text.lines().nth(index).unwrap_or_default())
    }

    /// Adds the file, the line's number and the line, less any password.
    fn point_at(&self, span: Range<usize>, mut error: Error) -> Error {
        let (number, line) = self.line_at(&span);
        let key = line.split_once('=').map(|(key, _)| key).filter(|key| !key.contains(['@', ':']));
        let line =
            if may_hold_secret(line) { key.map_or("…".into(), |key| format!("{key}= …")) } else { line.to_owned() };
        error.message = format!("{}:{number}: {}\n  {number} | {line:.160}", self.path.display(), error.message);
        error
    }
}
