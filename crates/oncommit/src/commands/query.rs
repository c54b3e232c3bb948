//! `oncommit query`.

use oncommit_core::{Access, Result};
use oncommit_load::Databases;

use super::Health;
use crate::config::Config;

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
    let warehouse = config.warehouse(config.choose_warehouse(arguments.database.as_deref())?, Access::Read)?;
    let mut printer = Printer::new(arguments.output.format, "NULL");
    warehouse.answer(&arguments.sql, &mut printer)?;
    printer.finish().map(|()| Health::Good)
}
