//! `oncommit verify`.

use oncommit_core::Notation::{Number, Text};
use oncommit_core::{Result, Verdict, Verified, count};

use super::Health;
use crate::config::Config;
use crate::duty::Duty;
use crate::output::{self, Format, Formatted, remark};
use crate::report;

/// CSV and JSON name every key.
const KEYS_IN_A_TABLE: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Entries of the config [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Mend what differs, then compare again
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    output: Formatted,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<Health> {
    let (mut rows, mut health, format) = (Vec::new(), Health::Good, arguments.output.format);
    for duty in config.duties(&arguments.names)? {
        let name = duty.name();
        match verify(&*duty, arguments.repair) {
            Ok(tables) => {
                for (table, is_repaired) in &tables {
                    let is_wrong = matches!(table.verdict, Verdict::Differs { .. } | Verdict::Failed(_));
                    health = health.max(Health::failed_if(is_wrong && !is_repaired));
                    rows.extend(describe(table, *is_repaired, format).into_iter().map(|(result, detail)| {
                        [
                            Some(name.into()),
                            Some(table.table.to_string()),
                            Some(table.rows.to_string()),
                            Some(result),
                            detail,
                        ]
                    }));
                }
            }
            Err(error) => health = health.max(report(&error.about(name))),
        }
    }
    if !rows.is_empty() || health == Health::Good {
        output::list(
            format,
            [("name", Text), ("table", Text), ("rows", Number), ("result", Text), ("detail", Text)],
            rows,
        )?;
        if health == Health::Failed && !arguments.repair {
            remark("help: `oncommit verify --repair` mends what differs");
        }
    }
    Ok(health)
}

/// Each table's verdict, and whether what it found has been mended.
fn verify(duty: &dyn Duty, repair: bool) -> Result<Vec<(Verified, bool)>> {
    let found = duty.verify(None)?;
    let wrong: Vec<_> = found.iter().filter(|it| it.verdict != Verdict::Equal).map(|it| it.table.clone()).collect();
    let mut again = Vec::new();
    if repair && !wrong.is_empty() {
        duty.repair(&wrong)?;
        again = duty.verify(Some(&wrong))?;
    }
    let settle = |found: Verified| {
        let again = again.iter().position(|it| it.table == found.table).map(|index| again.swap_remove(index));
        match (again, &found.verdict) {
            (Some(Verified { verdict: Verdict::Equal, .. }), Verdict::Differs { .. }) => (found, true),
            (again, _) => (again.unwrap_or(found), false),
        }
    };
    Ok(found.into_iter().map(settle).collect())
}

/// A result and a detail for each line.
fn describe(table: &Verified, is_repaired: bool, format: Format) -> Vec<(String, Option<String>)> {
    let (rows, complete) = match &table.verdict {
        Verdict::Equal => return vec![("equal".into(), None)],
        Verdict::Waiting(why) => return vec![("waiting".into(), Some(why.clone()))],
        Verdict::Failed(why) => return vec![("failed".into(), Some(why.clone()))],
        Verdict::Differs { rows, complete } => (rows, *complete),
    };
    let shown = if format == Format::Table { KEYS_IN_A_TABLE.min(rows.len()) } else { rows.len() };
    let rest = match (rows.len() - shown, complete) {
        (0, true) => None,
        (_, false) => Some("and more rows than can be named".into()),
        (more, true) => Some(format!("and {}, which --format csv names", count(more as u64, "more row"))),
    };
    let named = rows[..shown].iter().map(|(difference, key)| (format!("{difference:?}").to_lowercase(), key.clone()));
    let line = |(result, detail)| (if is_repaired { format!("{result}, repaired") } else { result }, Some(detail));
    named.chain(rest.map(|rest| ("differs".into(), rest))).map(line).collect()
}
