//! What a declared type promises. SQLite holds no column to it, so each value is checked too.

use oncommit_core::ColumnType;

/// Whether the column keeps the number 1 and the text '1' apart.
pub fn is_typeless(declared: &str) -> bool {
    let declared = declared.to_uppercase();
    let converts = ["INT", "CHAR", "CLOB", "TEXT"].iter().any(|word| declared.contains(word));
    declared.is_empty() || declared == "ANY" || (declared.contains("BLOB") && !converts)
}

/// A key must lead back to the very value that is stored, so it gets no type that respells it.
pub fn natural(declared: &str, is_key: bool) -> ColumnType {
    let declared = declared.to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match () {
        () if has(&["INT"]) => ColumnType::Int64,
        () if has(&["CHAR", "CLOB", "TEXT", "JSON", "UUID", "STRING"]) => ColumnType::Text,
        () if has(&["BLOB", "BINARY"]) => ColumnType::Bytes,
        () if has(&["REAL", "FLOA", "DOUB"]) => ColumnType::Float64,
        () if declared == "DATE" => ColumnType::Date,
        () if is_key => ColumnType::Int64,
        () if has(&["DATETIME", "TIMESTAMP"]) => ColumnType::Timestamp,
        () if has(&["BOOL"]) => ColumnType::Bool,
        () if has(&["DEC", "NUM"]) => decimal(&declared).unwrap_or(ColumnType::Int64),
        () => ColumnType::Int64,
    }
}

fn decimal(declared: &str) -> Option<ColumnType> {
    let (precision, scale) = declared.split_once('(')?.1.strip_suffix(')')?.split_once(',')?;
    ColumnType::decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
}

/// The types to try, in order, for a column with a value that `ty` cannot hold.
pub fn wider_than(ty: &ColumnType, is_key: bool) -> &'static [ColumnType] {
    use ColumnType::*;
    static LADDER: [ColumnType; 7] = [Timestamp, TimestampTz, Int64, Float64, Bytes, Text, Mixed];
    match LADDER.iter().position(|rung| rung == ty) {
        Some(rung) => &LADDER[rung + 1..],
        None if *ty == Date && !is_key => &LADDER,
        None => &LADDER[2..],
    }
}
