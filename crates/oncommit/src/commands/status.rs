//! `oncommit status`.

use indexmap::IndexSet;
use indicatif::HumanBytes;
use oncommit_core::Notation::{Number, Text};
use oncommit_core::Sources;
use oncommit_core::{Result, State, Status};

use super::Health;
use crate::config::Config;
use crate::output::{self, Format};

pub fn run(config: &Config, format: Format) -> Result<Health> {
    let duties = config.duties(&[])?;
    let statuses: Vec<_> = duties.iter().map(|duty| ((duty.name(), duty.databases()[0]), duty.status())).collect();
    let mut rows: Vec<_> = statuses.iter().map(|(names, status)| row(*names, status, format)).collect();
    let mut strangers = IndexSet::new();
    for ((_, source), status) in &statuses {
        strangers.extend(status.installed.iter().map(|name| (*source, name.clone())));
    }
    for (name, _) in config
        .databases
        .iter()
        .filter(|(name, _)| !config.setup().loads().any(|it| [&it.load.from, &it.load.to].contains(name)))
    {
        let installed = config.source(name).and_then(|source| oncommit_load::installed_entries(&*source));
        strangers.extend(installed.into_iter().flatten().map(|entry| (name.as_str(), entry)));
    }
    for (database, name) in strangers.into_iter().filter(|(_, name)| !duties.iter().any(|duty| duty.name() == name)) {
        let reason = format!("installed in {database}, but not in this config; `oncommit uninstall {name}` removes it");
        rows.push([
            Some(name),
            Some("unknown".into()),
            None,
            None,
            None,
            None,
            None,
            Some(reason),
            Some(database.into()),
        ]);
    }
    let [lag, held] = if format == Format::Table { ["lag", "held"] } else { ["lag_seconds", "held_bytes"] };
    let columns = [
        ("name", Text),
        ("state", Text),
        ("tables", Number),
        ("backlog", Number),
        (lag, Number),
        (held, Number),
        ("loaded_at", Text),
        ("reason", Text),
        ("database", Text),
    ];
    output::list(format, columns, rows)?;
    let is_misconfigured = statuses.iter().any(|(_, status)| status.is_misconfigured);
    let is_stuck = statuses.iter().any(|(_, status)| status.state == State::Stuck);
    Ok(if is_misconfigured { Health::Misconfigured } else { Health::failed_if(is_stuck) })
}

fn row((name, database): (&str, &str), status: &Status, format: Format) -> [Option<String>; 9] {
    let (backlog, is_for_people) = (status.backlog.unwrap_or_default(), format == Format::Table);
    let lag = |seconds: f64| if is_for_people { format!("{seconds:.1} s") } else { format!("{seconds:.3}") };
    let held = |bytes: u64| if is_for_people { HumanBytes(bytes).to_string() } else { bytes.to_string() };
    [
        Some(name.into()),
        Some(status.state.to_string()),
        status.tables.map(|count| count.to_string()),
        backlog.changes.map(|count| count.to_string()),
        backlog.lag_seconds.map(lag),
        status.backlog.map(|backlog| held(backlog.bytes)),
        status.loaded_at.and_then(output::moment),
        status.reason.clone(),
        Some(database.into()),
    ]
}
