//! `oncommit query`.

use indexmap::IndexSet;
use oncommit_core::{Access, Error, Result};
use oncommit_load::Databases;

use super::Health;
use crate::config::Config;
use crate::database::Database;
use crate::output::{Formatted, Printer};

#[derive(clap::Args)]
pub struct Arguments {
    /// One SELECT, in the warehouse's own SQL
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// The warehouse, where the config has several
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    #[command(flatten)]
    output: Formatted,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<Health> {
    let warehouse = config.warehouse(choose(config, arguments.database.as_deref())?, Access::Read)?;
    let mut printer = Printer::new(arguments.output.format, "NULL");
    warehouse.answer(&arguments.sql, &mut printer)?;
    printer.finish().map(|()| Health::Good)
}

fn choose<'a>(config: &'a Config, named: Option<&'a str>) -> Result<&'a str> {
    let files = config.databases.iter().filter(|(_, it)| matches!(it, Database::DuckDb { .. })).map(|(name, _)| name);
    let all: IndexSet<_> = config.loads.values().map(|load| &load.to).chain(files).map(String::as_str).collect();
    let all: Vec<_> = all.into_iter().collect();
    let message = match (named, &all[..]) {
        (Some(name), _) if all.contains(&name) => return Ok(name),
        (None, [only]) => return Ok(only),
        (_, []) => return Err(Error::config("the config has no warehouse").help("add a load")),
        (Some(name), _) => config.database(name).map(|_| format!("{name} is not a warehouse"))?,
        (None, _) => "the config has several warehouses".into(),
    };
    Err(Error::config(message).help(format!("add --database {}", all.join(", or "))))
}
