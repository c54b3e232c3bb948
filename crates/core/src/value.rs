//! Single values, for the work that goes row by row: messages and events.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use crate::{Error, Result};

/// Most names and values are short, and this holds those without an allocation.
pub type Str = compact_str::CompactString;

/// A row, by its columns' names.
pub type Record = IndexMap<Str, Value, foldhash::fast::RandomState>;

/// As JSON has it, but that a number keeps its digits. Bytes are text that starts with `\x`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Str),
    Text(Str),
    Bytes(Vec<u8>),
    /// An array or an object, unparsed.
    Json(Str),
}

/// What is inside an array or an object.
pub enum Nested {
    List(Vec<Value>),
    Record(Record),
}

impl Value {
    /// None for a plain value, and for one so deep that it is better left as text.
    pub fn nested(&self, depth: usize) -> Option<Nested> {
        match self {
            Self::Json(_) if depth >= 32 => None,
            Self::Json(json) if json.starts_with('[') => serde_json::from_str(json).ok().map(Nested::List),
            Self::Json(json) => serde_json::from_str(json).ok().map(Nested::Record),
            _ => None,
        }
    }
    /// Text, where JSON has no such number.
    pub fn number(digits: impl Into<Str>) -> Self {
        let digits = digits.into();
        let is_number = digits.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && serde_json::from_str::<de::IgnoredAny>(&digits).is_ok();
        if is_number { Self::Number(digits) } else { Self::Text(digits) }
    }

    pub fn from_json(json: &str) -> Result<Self> {
        Ok(serde_json::from_str(json)?)
    }

    /// None for NULL.
    pub fn text(&self) -> Option<Str> {
        match self {
            Self::Null => None,
            Self::Bool(flag) => Some(if *flag { "true" } else { "false" }.into()),
            Self::Number(text) | Self::Text(text) | Self::Json(text) => Some(text.clone()),
            Self::Bytes(bytes) => Some(format!("\\x{}", hex::encode(bytes)).into()),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            Self::Bool(flag) => flag.serialize(out),
            Self::Text(text) => text.serialize(out),
            Self::Number(json) | Self::Json(json) => {
                serde_json::from_str::<&RawValue>(json).map_err(ser::Error::custom)?.serialize(out)
            }
            Self::Null | Self::Bytes(_) => self.text().serialize(out),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(input)?.get();
        Ok(match json.as_bytes()[0] {
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool(json == "true"),
            b'"' if !json.contains('\\') => Self::Text(json[1..json.len() - 1].into()),
            b'"' => Self::Text(serde_json::from_str(json).map_err(de::Error::custom)?),
            b'[' | b'{' => Self::Json(json.into()),
            _ => Self::Number(json.into()),
        })
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::refused(format!("cannot read it as JSON: {error}"))
    }
}
