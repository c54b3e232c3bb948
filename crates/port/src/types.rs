//! The PostgreSQL type that stands for each of DuckDB's.

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Numeric,
    Text,
    Json,
    Bytes,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
}

pub struct Type {
    pub kind: Kind,
    pub oid: u32,
    pub array_oid: u32,
    /// In bytes, or -1 where it varies.
    pub size: i16,
    /// As `pg_type` and as `format_type` call it.
    pub names: [&'static str; 2],
    /// DuckDB's types that it holds exactly. A parameter is cast to the first.
    pub duckdb: &'static [&'static str],
}

const fn ty(
    kind: Kind,
    [oid, array_oid]: [u32; 2],
    size: i16,
    names: [&'static str; 2],
    duckdb: &'static [&'static str],
) -> Type {
    Type { kind, oid, array_oid, size, names, duckdb }
}

/// Text comes first, since it stands for all the rest.
#[rustfmt::skip]
pub static TYPES: [Type; 16] = [
    ty(Kind::Text, [25, 1009], -1, ["text", "text"], &["VARCHAR"]),
    ty(Kind::Bool, [16, 1000], 1, ["bool", "boolean"], &["BOOLEAN"]),
    ty(Kind::Int, [21, 1005], 2, ["int2", "smallint"], &["SMALLINT", "TINYINT", "UTINYINT"]),
    ty(Kind::Int, [23, 1007], 4, ["int4", "integer"], &["INTEGER", "USMALLINT"]),
    ty(Kind::Int, [20, 1016], 8, ["int8", "bigint"], &["BIGINT", "UINTEGER"]),
    ty(Kind::Float, [700, 1021], 4, ["float4", "real"], &["FLOAT"]),
    ty(Kind::Float, [701, 1022], 8, ["float8", "double precision"], &["DOUBLE"]),
    ty(Kind::Numeric, [1700, 1231], -1, ["numeric", "numeric"], &["DECIMAL", "UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM"]),
    ty(Kind::Json, [114, 199], -1, ["json", "json"], &["JSON", "STRUCT", "MAP"]),
    ty(Kind::Bytes, [17, 1001], -1, ["bytea", "bytea"], &["BLOB"]),
    ty(Kind::Uuid, [2950, 2951], 16, ["uuid", "uuid"], &["UUID"]),
    ty(Kind::Date, [1082, 1182], 4, ["date", "date"], &["DATE"]),
    ty(Kind::Time, [1083, 1183], 8, ["time", "time without time zone"], &["TIME"]),
    ty(Kind::Timestamp, [1114, 1115], 8, ["timestamp", "timestamp without time zone"], &["TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS"]),
    ty(Kind::TimestampTz, [1184, 1185], 8, ["timestamptz", "timestamp with time zone"], &["TIMESTAMP WITH TIME ZONE"]),
    ty(Kind::Interval, [1186, 1187], 16, ["interval", "interval"], &["INTERVAL"]),
];

/// For a type that is no list.
pub fn of_duckdb(name: &str) -> &'static Type {
    let name = name.split('(').next().unwrap_or_default();
    TYPES.iter().find(|ty| ty.duckdb.contains(&name)).unwrap_or(&TYPES[0])
}

/// With whether it is an array of that. None for text, and for all that is best read as text.
pub fn of_oid(oid: u32) -> Option<(&'static Type, bool)> {
    const VARCHAR_ARRAY: u32 = 1015;
    let oid = if oid == VARCHAR_ARRAY { TYPES[0].array_oid } else { oid };
    let ty = TYPES.iter().find(|ty| ty.array_oid == oid || ty.oid == oid && ty.kind != Kind::Text)?;
    Some((ty, ty.array_oid == oid))
}
