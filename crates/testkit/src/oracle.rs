//! Compares a warehouse with its source, and shares no decoder with the binary.
//!
//! The warehouse's engine spells each value, the source's engine reads it into a twin of the table,
//! and then spells both tables.

use crate::client::{ident, literal};
use crate::{Client, Engine};

pub struct Table {
    /// In SQL, and the same on both sides.
    pub name: String,
    pub plain_name: String,
    /// Each with its type.
    pub columns: Vec<(String, String)>,
}

pub fn tables(client: &mut Client) -> Vec<Table> {
    let rows = client.select(match client.engine() {
        Engine::Postgres => {
            "SELECT nullif(relnamespace::regnamespace::text, 'public'), relname, attname, atttypid::regtype
             FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
             WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' AND attnum > 0
               AND NOT attisdropped AND relnamespace::regnamespace::text <> 'oncommit' ORDER BY c.oid, attnum"
        }
        Engine::MySql => {
            "SELECT NULL, table_name, column_name, data_type FROM information_schema.columns WHERE table_schema = database()
             AND table_name NOT IN (SELECT table_name FROM information_schema.views WHERE table_schema = database())
             ORDER BY CAST(table_name AS binary), ordinal_position"
        }
        Engine::Sqlite => {
            "SELECT NULL, m.name, c.name, c.type FROM sqlite_master m, pragma_table_xinfo(m.name) c
             WHERE m.type = 'table' AND m.name NOT LIKE 'sqlite_%'"
        }
        Engine::ClickHouse => {
            "SELECT nullif(database, currentDatabase()), table, name, replaceRegexpOne(type, '^Nullable.(.*).$', '\\\\1') FROM system.columns
             WHERE database = currentDatabase() OR NOT match(database, '^(db[0-9]|system|information_schema|INFORMATION_SCHEMA)')
             ORDER BY database, table, position"
        }
        Engine::DuckDb => {
            "SELECT nullif(schema_name, 'main'), table_name, column_name, data_type FROM duckdb_columns()
             WHERE NOT internal AND schema_name <> 'oncommit' ORDER BY table_oid, column_index"
        }
    });
    let table = |rows: &[Vec<Option<String>>]| Table {
        name: rows[0][..2].iter().flatten().map(|name| ident(name)).collect::<Vec<_>>().join("."),
        plain_name: rows[0][..2].iter().flatten().cloned().collect::<Vec<_>>().join("."),
        columns: rows.iter().map(|row| (row[2].clone().unwrap(), row[3].clone().unwrap().to_lowercase())).collect(),
    };
    rows.chunk_by(|a, b| a[..2] == b[..2])
        .map(table)
        .filter(|table| !table.plain_name.starts_with("_oncommit_"))
        .collect()
}

#[track_caller]
pub fn assert_equal(source: &mut Client, warehouse: &mut Client, left_out: &[&str]) {
    let (landed, mut compared) = (tables(warehouse), 0);
    for mut table in tables(source).into_iter().filter(|table| !left_out.contains(&&*table.plain_name)) {
        table.columns.retain(|(column, _)| !left_out.contains(&&*format!("{}.{column}", table.plain_name)));
        let copy =
            landed.iter().find(|it| it.name == table.name).unwrap_or_else(|| panic!("{} is not loaded", table.name));
        fill_twin(source, warehouse, &table, copy);
        let only = if source.engine() == Engine::Postgres && is_parent(source, &table) { "ONLY " } else { "" };
        let [theirs, ours] = [&format!("{only}{}", table.name), "twin"].map(|from| spell(source, &table, from));
        let difference = theirs.iter().zip(&ours).find(|(theirs, ours)| theirs != ours);
        if let Some((theirs, ours)) = difference {
            let column = (0..theirs.len()).find(|&column| theirs[column] != ours[column]).unwrap();
            panic!(
                "{}.{}: source {:.300?}, warehouse {:.300?}",
                table.name, table.columns[column].0, theirs[column], ours[column]
            );
        }
        assert_eq!(theirs.len(), ours.len(), "the rows of {} in source and warehouse", table.name);
        source.run("DROP TABLE twin");
        compared += 1;
    }
    assert!(compared > 0, "there is nothing to compare");
}

fn is_parent(source: &mut Client, table: &Table) -> bool {
    source.value(&format!("SELECT relkind FROM pg_class WHERE oid = {}::regclass", literal(&table.name))) == "r"
}

fn fill_twin(source: &mut Client, warehouse: &mut Client, table: &Table, copy: &Table) {
    let kept_as = |(name, _): &(String, String)| {
        copy.columns
            .iter()
            .find(|(other, _)| other == name)
            .unwrap_or_else(|| panic!("{}.{name} is not loaded", table.name))
    };
    let is_bytes = |ty: &str| ty.ends_with("blob") || ty == "bytea";
    // ClickHouse has one type for text and bytes.
    let is_binary = |ty: &str| {
        is_bytes(ty)
            || ty.ends_with("binary")
            || ["geometry", "point"].contains(&ty) && source.engine() == Engine::MySql
    };
    let told = |column: &(String, String)| match kept_as(column).clone() {
        (name, ty) if ty == "string" && is_binary(&column.1) => (name, "blob".into()),
        kept => kept,
    };
    let kept: Vec<_> = table.columns.iter().map(told).collect();
    let is_clickhouse = warehouse.engine() == Engine::ClickHouse;
    let escaped = |sql: String| if is_clickhouse { sql.replace('\\', "\\\\") } else { sql };
    let value = |(name, ty): &(String, String)| match (warehouse.engine(), ident(name)) {
        (Engine::Postgres, name) if is_bytes(ty) => format!("encode({name}, 'hex')"),
        (_, name) if is_bytes(ty) => format!("hex({name})"),
        (Engine::DuckDb, name) if ty == "blob[]" => {
            format!("to_json(list_transform({name}, lambda b: '\\x' || hex(b)))")
        }
        (Engine::DuckDb, name) if ty.ends_with("[]") => {
            format!("to_json(list_transform({name}, lambda it: '' || CAST(it AS varchar)))")
        }
        (Engine::MySql, name) if ty == "float" => format!("CAST({name} AS double)"),
        (_, name) => name,
    };
    let values = kept.iter().map(value).collect::<Vec<_>>().join(", ");
    let rows = warehouse.select(&escaped(format!("SELECT {values} FROM {} WHERE _purged_at IS NULL", table.name)));

    let names = table.columns.iter().map(|(name, _)| format!("t.{}", ident(name))).collect::<Vec<_>>().join(", ");
    source.run(&format!(
        "CREATE TEMPORARY TABLE twin AS SELECT {names} FROM (SELECT 1) one LEFT JOIN {} t ON 1 = 0 LIMIT 0",
        table.name
    ));
    let (engine, is_duckdb) = (source.engine(), warehouse.engine() == Engine::DuckDb);
    let spell = |text: &Option<String>, kept: &str, native: &str| {
        let Some(text) = text else { return "NULL".into() };
        let text = if kept.starts_with("date") || kept.starts_with("time") {
            respell_moment(text, engine)
        } else {
            text.clone()
        };
        match engine {
            Engine::Postgres if is_bytes(kept) => format!("'\\x{text}'"),
            _ if is_bytes(kept) => format!("x'{text}'"),
            Engine::Postgres if is_duckdb && kept.ends_with("[]") => {
                let items: Vec<Option<String>> = serde_json::from_str(&text).unwrap();
                let item = |item: &Option<String>| {
                    item.as_ref()
                        .map_or("NULL".into(), |it| format!("\"{}\"", it.replace('\\', "\\\\").replace('"', "\\\"")))
                };
                literal(&format!("{{{}}}", items.iter().map(item).collect::<Vec<_>>().join(",")))
            }
            Engine::MySql if ["bit", "year"].contains(&native) => text,
            Engine::Sqlite if kept.starts_with("bool") => u8::from(text.starts_with('t')).to_string(),
            _ => literal(&text),
        }
    };
    for rows in rows.chunks(500) {
        let row = |row: &Vec<_>| {
            let values: Vec<_> = (0..row.len()).map(|it| spell(&row[it], &kept[it].1, &table.columns[it].1)).collect();
            format!("({})", values.join(", "))
        };
        source.run(&format!("INSERT INTO twin VALUES {}", rows.iter().map(row).collect::<Vec<_>>().join(", ")));
    }
}

/// Only PostgreSQL reads a zone, and SQLite keeps the very text.
fn respell_moment(text: &str, source: Engine) -> String {
    match source {
        Engine::Postgres => text.into(),
        _ => text.trim_end_matches("+00").trim_end_matches(".000000").into(),
    }
}

fn spell(source: &mut Client, table: &Table, from: &str) -> Vec<Vec<Option<String>>> {
    let value = |(name, ty): &(String, String)| match (source.engine(), ty.as_str(), ident(name)) {
        (Engine::MySql, "float" | "double", name) => format!("CAST({name} AS double)"),
        (Engine::MySql, "date" | "datetime" | "timestamp", name) => format!("IF({name} + 0 = 0, NULL, concat({name}))"),
        (_, _, name) => name,
    };
    let values = table.columns.iter().map(value).collect::<Vec<_>>().join(", ");
    let mut rows = source.select(&format!("SELECT {values} FROM {from}"));
    rows.sort();
    rows
}
