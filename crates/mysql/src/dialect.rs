//! MySQL's SQL, as a warehouse. A schema is a database of its own.

use oncommit_core::sql::{ident, list, literal};
use oncommit_core::{Column, ColumnType, Dialect, Indexed, Reshape, TableName, render};

pub const CLOCK: &str = "timestampdiff(microsecond, '1970-01-01', utc_timestamp(6))";
const INDEX: &str = "_oncommit_key";
const LONGEST_NAME: usize = 64;
/// How many characters of text an index holds, over all its columns.
const INDEXED_TEXT: usize = 500;

pub struct MySqlDialect {
    pub database: String,
    pub folds_names: bool,
    pub is_mariadb: bool,
}

fn shorten(name: &str) -> String {
    name.chars().take(LONGEST_NAME).collect()
}

impl Dialect for MySqlDialect {
    fn clock(&self) -> Option<&'static str> {
        Some(CLOCK)
    }

    fn table(&self, name: &TableName) -> String {
        name.schema.iter().map(|schema| ident(schema) + ".").chain([ident(&name.name)]).collect()
    }

    fn own(&self, name: &str) -> TableName {
        TableName::new(None, format!("_oncommit_{name}"))
    }

    fn place(&self, name: TableName) -> TableName {
        let TableName { schema, name } = self.fold(&name);
        TableName {
            schema: schema.as_deref().map(shorten).filter(|schema| *schema != self.database),
            name: shorten(&name),
        }
    }

    fn place_column(&self, name: &str) -> String {
        shorten(name)
    }

    fn fold(&self, name: &TableName) -> TableName {
        let fold = |name: &str| if self.folds_names { name.to_lowercase() } else { name.into() };
        TableName { schema: name.schema.as_deref().map(fold), name: fold(&name.name) }
    }

    fn fold_column(&self, name: &str) -> String {
        name.to_lowercase()
    }

    /// Its own JSON type would respell a document.
    fn holds(&self, ty: &ColumnType) -> ColumnType {
        use ColumnType::*;
        match ty {
            Json | Uuid | Interval | List(_) | Decimal { scale: 31.., .. } => Text,
            held => held.clone(),
        }
    }

    fn type_name(&self, ty: &ColumnType) -> String {
        // These collations tell any two strings apart.
        let collation = if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        match ty {
            ColumnType::Float32 => "float".into(),
            ColumnType::Text | ColumnType::Mixed => format!("longtext CHARACTER SET utf8mb4 COLLATE {collation}"),
            ColumnType::Bytes => "longblob".into(),
            ColumnType::Time => "time(6)".into(),
            ColumnType::Timestamp | ColumnType::TimestampTz => "datetime(6)".into(),
            named_as_ours => named_as_ours.to_string(),
        }
    }

    fn create(&self, table: &TableName, columns: &[Column], _key: &[String]) -> String {
        format!("CREATE TABLE {} ({}) ENGINE = InnoDB", self.table(table), self.definitions(columns))
    }

    /// Not unique, since a key that was purged can be used again.
    fn index(&self, table: &TableName, key: &[Column]) -> Vec<String> {
        let part = |column: &Column| match column.ty.is_text() || column.ty == ColumnType::Bytes {
            true => format!("{}({})", ident(&column.name), INDEXED_TEXT / key.len()),
            false => ident(&column.name),
        };
        let (table, key) = (self.table(table), &key[..key.len().min(16)]);
        let index = (!key.is_empty()).then(|| format!("ALTER TABLE {table} ADD INDEX {INDEX} ({})", list(key, part)));
        index.into_iter().collect()
    }

    /// MySQL has no DROP INDEX IF EXISTS.
    fn unindex(&self, table: &TableName) -> Vec<String> {
        let [schema, name] = [table.schema.as_ref().unwrap_or(&self.database), &table.name].map(|name| literal(name));
        let found = format!("table_schema = {schema} AND table_name = {name} AND index_name = '{INDEX}'");
        let drop = literal(&format!("ALTER TABLE {} DROP INDEX {INDEX}", self.table(table)));
        let choose = format!(
            "SET @unindex = IF(EXISTS (SELECT 1 FROM information_schema.statistics WHERE {found}), {drop}, 'DO 0')"
        );
        vec![choose, "PREPARE unindex FROM @unindex".into(), "EXECUTE unindex".into()]
    }

    /// MariaDB joins by nested loops, and adding an index later would commit.
    fn create_scratch(&self, scratch: &str, columns: &[Column]) -> String {
        let index = if columns.last().is_some_and(|column| column.name == "seq") { ", INDEX (seq)" } else { "" };
        format!("CREATE TEMPORARY TABLE {} ({}{index})", ident(scratch), self.definitions(columns))
    }

    fn fill_scratch(&self, scratch: &str, joined_on: Option<&str>, select: &str) -> String {
        let index = joined_on.map_or(String::new(), |column| format!("(INDEX ({column})) "));
        format!("CREATE TEMPORARY TABLE {} {index}AS {select}", ident(scratch))
    }

    fn drop_scratch(&self, scratch: &str) -> String {
        format!("DROP TEMPORARY TABLE IF EXISTS {}", ident(scratch))
    }

    fn ddl_commits(&self) -> bool {
        true
    }

    fn moment(&self, micros: i64) -> String {
        literal(&render::moment(micros, ""))
    }

    fn later(&self, moment: &str, micros: &str) -> String {
        format!("{moment} + INTERVAL {micros} MICROSECOND")
    }

    /// Every value comes as text anyway.
    fn cast(&self, value: &str, _ty: &ColumnType) -> String {
        value.into()
    }

    fn begin_reading(&self) -> &'static str {
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
    }

    fn differs(&self, left: &str, right: &str, _ty: &ColumnType) -> String {
        format!("NOT ({left} <=> {right})")
    }

    fn spelling(&self, value: &str, ty: &ColumnType) -> String {
        if *ty == ColumnType::Float32 { format!("CAST({value} AS double)") } else { value.into() }
    }

    /// The server's statistics lag, and the wrong order would scan one side for each row of the other.
    fn delete_matching(&self, table: &str, other: &str, condition: &str, indexed: Indexed) -> String {
        match indexed {
            Indexed::Table => format!("DELETE t FROM {other} STRAIGHT_JOIN {table} t ON {condition}"),
            Indexed::Other => format!("DELETE t FROM {table} t STRAIGHT_JOIN {other} ON {condition}"),
        }
    }

    fn update_matching(&self, table: &str, other: &str, condition: &str, set: &[(&str, &str)]) -> String {
        let set = list(set, |(column, value)| format!("t.{column} = {value}"));
        format!("UPDATE {other} STRAIGHT_JOIN {table} t ON {condition} SET {set}")
    }

    fn delete_where(&self, table: &str, condition: &str) -> String {
        format!("DELETE t FROM {table} t WHERE {condition}")
    }

    fn rename(&self, from: &TableName, to: &TableName) -> String {
        format!("RENAME TABLE {} TO {}", self.table(from), self.table(to))
    }

    /// Alters the table in place, to keep the indexes and grants that users gave it.
    fn reshape(&self, table: &TableName, _spare: &TableName, reshape: &Reshape) -> Vec<String> {
        let table = self.table(table);
        let alter =
            |actions: Vec<String>| (!actions.is_empty()).then(|| format!("ALTER TABLE {table} {}", actions.join(", ")));
        let mut renames: Vec<_> = reshape.dropped.iter().map(|name| format!("DROP {}", ident(name))).collect();
        let (mut blanks, mut types, mut place) = (Vec::new(), Vec::new(), "FIRST".to_owned());
        for column in &reshape.columns {
            let name = ident(&column.name);
            renames.extend(
                column
                    .from
                    .iter()
                    .filter(|from| **from != column.name)
                    .map(|from| format!("RENAME COLUMN {} TO {name}", ident(from))),
            );
            if let Some(ty) = &column.ty {
                types.push(format!(
                    "{} {name} {} {place}",
                    if column.from.is_some() { "MODIFY" } else { "ADD" },
                    self.type_name(ty)
                ));
                blanks.extend((column.from.is_some() && !column.casts).then(|| format!("{name} = NULL")));
            }
            place = format!("AFTER {name}");
        }
        let blank = (!blanks.is_empty())
            .then(|| format!("UPDATE {table} SET {} WHERE NOT ({})", blanks.join(", "), reshape.retained));
        [alter(renames), blank, alter(types)].into_iter().flatten().collect()
    }
}
