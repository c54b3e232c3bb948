//! `oncommit plan`.

use oncommit_core::Notation::Text;
use oncommit_core::Result;

use super::Health;
use crate::config::Config;
use crate::output::{self, Format, Formatted, print, visible};
use crate::report;

#[derive(clap::Args)]
pub struct Arguments {
    /// Entries of the config [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print only what runs on this database
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    #[command(flatten)]
    output: Formatted,
}

struct Step<'a> {
    database: &'a str,
    entry: &'a str,
    purpose: String,
    statements: Vec<String>,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<Health> {
    arguments.database.iter().try_for_each(|name| config.database(name).map(drop))?;
    let (mut steps, mut stops) = (Vec::new(), Vec::new());
    let duties = config.duties(&arguments.names)?;
    for duty in &duties {
        let (entry, [from, to]) = (duty.name(), duty.databases());
        let plan = duty.plan().map_err(|error| error.about(entry))?;
        stops.extend(plan.stops.into_iter().map(|stop| stop.about(entry)));
        for (database, groups) in [(from, plan.source), (to, plan.warehouse)] {
            steps.extend(groups.into_iter().map(|(purpose, statements)| Step { database, entry, purpose, statements }));
        }
    }
    steps.retain(|step| arguments.database.as_ref().is_none_or(|name| name == step.database));
    steps.sort_by_key(|step| config.databases.get_index_of(step.database));
    match arguments.output.format {
        Format::Table => script(&steps)?,
        format => {
            let rows = steps.iter().flat_map(|step| {
                step.statements
                    .iter()
                    .map(|sql| [step.database, step.entry, &step.purpose, sql].map(|it| Some(it.into())))
            });
            output::list(format, [("database", Text), ("name", Text), ("purpose", Text), ("sql", Text)], rows)?;
        }
    }
    Ok(Health::worst(stops.iter().map(report)))
}

fn script(steps: &[Step]) -> Result<()> {
    if steps.is_empty() {
        return print("-- Nothing to install or change.");
    }
    for steps in steps.chunk_by(|a, b| a.database == b.database) {
        print(format_args!("-- On {}\n", visible(steps[0].database)))?;
        for step in steps {
            // A line break in a table's name must not end the comment.
            print(format_args!("-- {}: {}", step.entry, visible(&step.purpose)))?;
            step.statements.iter().try_for_each(|statement| print(format_args!("{statement};")))?;
            print("")?;
        }
    }
    Ok(())
}
