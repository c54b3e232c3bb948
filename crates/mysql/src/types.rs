//! MySQL's types: which of ours each becomes, and how to select it so that its text is exact.

use oncommit_core::{Column, ColumnType};

/// A column's `native` name: what `information_schema` calls its type, then any character set.
#[derive(Clone, Copy)]
pub struct Native<'a>(pub &'a str);

pub const CHARSET: &str = " charset ";

impl<'a> Native<'a> {
    pub fn of(column: &'a Column) -> Self {
        Self(&column.native)
    }

    pub fn name(self) -> &'a str {
        self.0.split(['(', ' ']).next().unwrap_or_default()
    }

    /// What stands between its brackets.
    pub fn modifiers(self) -> &'a str {
        self.0.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')')).map_or("", |(modifiers, _)| modifiers)
    }

    pub fn is_unsigned(self) -> bool {
        self.charset().is_none() && self.0.contains("unsigned")
    }

    pub fn charset(self) -> Option<&'a str> {
        self.0.rsplit_once(CHARSET).map(|(_, charset)| charset).filter(|charset| *charset != "binary")
    }

    /// The character set of text whose bytes may not be UTF-8.
    pub fn foreign_charset(self) -> Option<&'a str> {
        self.charset().filter(|charset| !charset.starts_with("utf8"))
    }

    pub fn is_date(self) -> bool {
        ["date", "datetime", "timestamp"].contains(&self.name())
    }

    pub fn is_number(self) -> bool {
        let integers = ["tinyint", "smallint", "mediumint", "int", "bigint", "bit", "year"];
        integers.iter().chain(&["decimal", "float", "double"]).any(|name| *name == self.name())
    }

    /// What has no type of ours is kept as the server's text.
    pub fn natural(self) -> ColumnType {
        use ColumnType::*;
        let huge = Decimal { precision: 20, scale: 0 };
        match (self.name(), self.is_unsigned()) {
            ("tinyint" | "year", _) | ("smallint", false) => Int16,
            ("smallint" | "mediumint", _) | ("int", false) => Int32,
            ("int", _) | ("bigint", false) => Int64,
            ("bigint", _) => huge,
            ("bit", _) => {
                if self.modifiers() == "64" {
                    huge
                } else {
                    Int64
                }
            }
            ("float", _) => Float32,
            ("double", _) => Float64,
            ("decimal", _) => format!("decimal({})", self.modifiers()).parse().unwrap_or(Text),
            ("date", _) => Date,
            ("time", _) => Time,
            ("datetime", _) => Timestamp,
            ("timestamp", _) => TimestampTz,
            ("json", _) => Json,
            ("uuid", _) => Uuid,
            ("binary" | "varbinary" | "vector", _) => Bytes,
            (name, _)
                if ["blob", "point", "linestring", "polygon", "geometry", "collection"]
                    .iter()
                    .any(|end| name.ends_with(end)) =>
            {
                Bytes
            }
            _ => Text,
        }
    }

    /// An enum's labels. None if the catalog could not spell one.
    pub fn labels(self) -> Option<Vec<String>> {
        // The catalog has `?` for what it cannot hold, and escapes that differ between versions.
        let labels = Some(self.modifiers()).filter(|labels| !labels.contains(['?', '\\']) && !labels.contains("''"))?;
        Some(labels.strip_prefix('\'')?.strip_suffix('\'')?.split("','").map(str::to_owned).collect())
    }
}

/// A number as an expression whose text is exact, and anything else as it is.
pub fn exact(native: Native, value: &str) -> String {
    match native.name() {
        // The server would print six digits of a float, and as many of a double as were declared.
        "float" | "double" => format!("CAST({value} AS double)"),
        "bit" => format!("CAST({value} AS unsigned)"),
        _ if native.is_number() && native.0.contains("zerofill") => format!("{value} + 0"),
        _ => value.into(),
    }
}

/// What to select for a column whose value is `value`.
pub fn select(column: &Column, value: &str) -> String {
    let (native, raw) = (Native::of(column), format!("CAST({value} AS binary)"));
    match (&column.ty, native.foreign_charset()) {
        (ColumnType::Bytes, Some(_)) => raw,
        (ColumnType::Text, _) if column.natural == ColumnType::Bytes => format!("concat('\\x', lower(hex({value})))"),
        // A byte with no character would come as `?`. This makes it text that cannot be decoded.
        (_, Some(charset)) if charset != "latin1" => {
            let text = format!("CONVERT({value} USING utf8mb4)");
            format!("IF(CAST(CONVERT({text} USING {charset}) AS binary) <> {raw}, x'ff', CAST({text} AS binary))")
        }
        _ => exact(native, value),
    }
}
