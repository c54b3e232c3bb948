//! The config that `init` writes for a database.

use std::collections::HashSet;

use oncommit_core::sql::{join, list};
use oncommit_core::*;
use oncommit_load::heading;
use toml_writer::{ToTomlKey, ToTomlValue};

use crate::output::visible;
use crate::secrets::{is_all_secret, is_secret};

pub const WAREHOUSE: &str = "warehouse";

pub fn skip_reason(table: &Table) -> Option<String> {
    let unloadable = table.columns.is_empty().then(|| "it has no columns".into());
    let secret = || is_all_secret(table).then(|| "it looks like it holds sessions or secrets".into());
    table.problem.as_ref().map(Error::one_line).or(unloadable).or_else(secret)
}

pub fn secrets(table: &Table) -> impl Iterator<Item = &Column> {
    table.columns.iter().filter(|column| is_secret(column))
}

pub fn free_name(name: &str, is_free: impl FnMut(&String) -> bool) -> String {
    std::iter::once(name.to_owned())
        .chain((2..).map(|number| format!("{name}_{number}")))
        .find(is_free)
        .unwrap_or_default()
}

pub fn quoted(text: &str) -> String {
    toml_writer::TomlStringBuilder::new(&text.replace("${", "$${")).as_basic().to_toml_value()
}

pub struct Draft {
    pub url: String,
    pub source: String,
    pub load: String,
    pub capture: Capture,
    pub tables: Vec<Table>,
    pub references: Vec<Reference>,
}

impl Draft {
    pub fn text(&self) -> String {
        let Self { source, load, capture, .. } = self;
        let skipped = self.tables.iter().filter_map(|table| Some((table, skip_reason(table)?)));
        let skipped =
            join(skipped, "", |(table, why)| format!("  {}, # {}\n", quoted(&table.name.to_string()), visible(&why)));
        let skip = if skipped.is_empty() { "# skip = []".into() } else { format!("skip = [\n{skipped}]") };
        let mut text = format!(
            r#"# `oncommit check` tests this file, and `oncommit run` acts on it.
# ${{VAR}} in a string reads the environment. Relative paths start at this folder.

[databases]
{source} = {}
{WAREHOUSE} = "duckdb:{WAREHOUSE}.duckdb"

[loads.{load}]
from = "{source}"
to = "{WAREHOUSE}"
capture = "{capture}" # "triggers", "log" or "poll"
# tables = ["*"] # names or globs; a new table that matches is picked up
# schedule = "0 2 * * *" # without it, continuously
{skip}
"#,
            quoted(&self.url),
        );
        let mut taken = HashSet::new();
        for table in self.tables.iter().filter(|table| skip_reason(table).is_none()) {
            let lines = self.options(table, &mut taken);
            let hint = if lines.iter().all(|line| line.starts_with('#')) { "# " } else { "" };
            if !lines.is_empty() {
                text += &format!("\n{hint}{}\n{}\n", heading(load, &table.name), lines.join("\n"));
            }
        }
        text + &super::suggestions::rollups(self) + &super::suggestions::purges(self)
    }

    /// `taken` holds the names of the tables before it. DuckDB ignores the case of names.
    fn options(&self, table: &Table, taken: &mut HashSet<String>) -> Vec<String> {
        let mut lines = Vec::new();
        let name =
            free_name(&table.name.name, |name| taken.insert(format!("{:?}.{name}", table.name.schema).to_lowercase()));
        if name != table.name.name {
            lines.push(format!("rename_to = {} # the warehouse would take its name for another's", quoted(&name)));
        }
        if secrets(table).next().is_some() {
            lines.push(format!("exclude = [{}] # likely secrets", list(secrets(table), |column| quoted(&column.name))));
        }
        let loaded = || table.columns.iter().filter(|column| !is_secret(column));
        let mut names: HashSet<_> = OUR_COLUMNS.map(String::from).into();
        let renamed = loaded().map(|it| (&it.name, free_name(&it.name, |name| names.insert(name.to_lowercase()))));
        let renamed = list(renamed.filter(|(from, to)| *from != to), |(from, to)| {
            format!("{} = {}", from.to_toml_key(), quoted(&to))
        });
        if !renamed.is_empty() {
            lines.push(format!("rename = {{ {renamed} }} # the warehouse would take these names for others"));
        }
        let stamps = list(loaded().filter(|column| is_stamp(column)), |column| quoted(&column.name));
        if self.capture == Capture::Poll && !stamps.is_empty() {
            lines.push(format!("updated_at = [{stamps}]"));
        }
        let unbounded = loaded().filter(|column| column.native == "numeric" && column.natural == ColumnType::Text);
        let unbounded = list(unbounded, |column| format!("{} = \"decimal(38,10)\"", column.name.to_toml_key()));
        if !unbounded.is_empty() {
            lines.push(format!("# types = {{ {unbounded} }} # without it, numbers of any size are kept as text"));
        }
        lines
    }
}

fn is_stamp(column: &Column) -> bool {
    let name = column.name.to_lowercase();
    matches!(column.natural, ColumnType::Timestamp | ColumnType::TimestampTz)
        && ["update", "modif", "changed", "creat", "added"].iter().any(|word| name.contains(word))
}
