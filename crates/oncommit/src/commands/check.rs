//! `oncommit check`.

use oncommit_core::Notation::Text;
use oncommit_core::{Finding, Kind, Result};

use super::Health;
use crate::config::Config;
use crate::output::{self, Format, print};

pub fn run(config: &Config, format: Format) -> Result<Health> {
    let duties = config.duties(&[])?;
    let mut findings: Vec<_> =
        duties.iter().flat_map(|duty| duty.check().into_iter().map(|it| (duty.name(), it))).collect();
    findings.extend(config.port_errors().map(|(port, error)| (port, Finding { is_problem: true, error })));
    findings.sort_by_key(|(_, finding)| finding.is_problem);
    let level = |finding: &Finding| if finding.is_problem { "error" } else { "note" };
    let problems: Vec<_> = findings.iter().filter(|(_, it)| it.is_problem).map(|(_, it)| &it.error).collect();
    if format == Format::Table {
        // Lines, since a fix is there to be copied.
        findings.iter().try_for_each(|(name, it)| print(format_args!("{}: {name}: {}", level(it), it.error)))?;
        print(match problems.len() {
            0 => "no problems".into(),
            count => oncommit_core::count(count as u64, "problem"),
        })?;
    } else {
        let row = |(name, it): &(&str, Finding)| {
            [Some(name.to_string()), Some(level(it).into()), Some(it.error.message.clone()), it.error.help.clone()]
        };
        output::list(
            format,
            [("name", Text), ("level", Text), ("message", Text), ("help", Text)],
            findings.iter().map(row),
        )?;
    }
    let is_misconfigured = problems.iter().any(|error| error.kind == Kind::Config);
    Ok(if is_misconfigured { Health::Misconfigured } else { Health::failed_if(!problems.is_empty()) })
}
