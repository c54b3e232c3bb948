//! The types that values travel in. Each engine maps to and from these, never to another engine.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

/// The day that stands for `infinity`. Its negation is `-infinity`.
pub const DATE_INFINITY: i32 = i32::MAX;
/// The microsecond that stands for `infinity`. Its negation is `-infinity`.
pub const TIMESTAMP_INFINITY: i64 = i64::MAX;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String", into = "String")]
pub enum ColumnType {
    Bool,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// Any source can give any column as text, in its own spelling.
    Text,
    /// Text that spells numbers, strings and bytes so that no two are alike.
    Mixed,
    Json,
    Bytes,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    List(Box<ColumnType>),
}

const NAMES: [(&str, ColumnType); 16] = [
    ("boolean", ColumnType::Bool),
    ("smallint", ColumnType::Int16),
    ("integer", ColumnType::Int32),
    ("bigint", ColumnType::Int64),
    ("real", ColumnType::Float32),
    ("double", ColumnType::Float64),
    ("text", ColumnType::Text),
    ("mixed", ColumnType::Mixed),
    ("json", ColumnType::Json),
    ("bytes", ColumnType::Bytes),
    ("uuid", ColumnType::Uuid),
    ("date", ColumnType::Date),
    ("time", ColumnType::Time),
    ("timestamp", ColumnType::Timestamp),
    ("timestamptz", ColumnType::TimestampTz),
    ("interval", ColumnType::Interval),
];

impl ColumnType {
    /// None where 128 bits cannot hold such a decimal.
    pub fn decimal(precision: i64, scale: i64) -> Option<Self> {
        ((1..=38).contains(&precision) && (0..=precision).contains(&scale))
            .then_some(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int16 | Self::Int32 | Self::Int64)
    }

    /// None unless it is an integer type that holds this number.
    pub fn integer(&self, digits: &str) -> Option<i64> {
        match self {
            Self::Int16 => digits.parse::<i16>().ok().map(i64::from),
            Self::Int32 => digits.parse::<i32>().ok().map(i64::from),
            Self::Int64 => digits.parse().ok(),
            _ => None,
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Mixed)
    }

    pub fn field(&self, name: &str) -> Field {
        let data_type = match self {
            Self::Bool => DataType::Boolean,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Text | Self::Mixed | Self::Json => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::List(item) => DataType::List(Arc::new(item.field("item"))),
        };
        let field = Field::new(name, data_type, true);
        match self {
            Self::Uuid => {
                field.with_metadata(HashMap::from([("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())]))
            }
            _ => field,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::List(item) => write!(f, "{item}[]"),
            plain => NAMES.iter().filter(|(_, ty)| ty == plain).try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spelling = text.to_lowercase().replace(' ', "");
        let item = spelling.strip_suffix("[]");
        let name = item.unwrap_or(&spelling);
        let decimal = || {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            Self::decimal(precision.parse().ok()?, scale.parse().ok()?)
        };
        let named = NAMES.iter().find(|(known, _)| *known == name).map(|(_, ty)| ty.clone());
        let ty = named.or_else(decimal).ok_or_else(|| {
            format!("`{text}` is not a type: write \"text\", or \"decimal(P,S)\" with P of at most 38")
        })?;
        Ok(if item.is_some() { Self::List(Box::new(ty)) } else { ty })
    }
}

impl TryFrom<String> for ColumnType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ColumnType> for String {
    fn from(ty: ColumnType) -> Self {
        ty.to_string()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    /// The type to deliver it in.
    pub ty: ColumnType,
    /// A number that survives a rename, where the engine has one.
    pub id: Option<i64>,
    /// The engine's own name for its type.
    pub native: String,
    /// The type that the engine would deliver it in, before anyone asked for another.
    pub natural: ColumnType,
}

pub fn schema_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    Arc::new(Schema::new(columns.into_iter().map(|column| column.ty.field(&column.name)).collect::<Vec<_>>()))
}

impl Column {
    pub fn new(name: impl Into<String>, ty: ColumnType) -> Self {
        Self { name: name.into(), natural: ty.clone(), ty, id: None, native: String::new() }
    }
}
