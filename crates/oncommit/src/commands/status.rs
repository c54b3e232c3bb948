//! `oncommit status`.

use indexmap::IndexSet;
use indicatif::HumanBytes;
use oncommit_core::Notation::{Number, Text};
use oncommit_core::{Answer, Error, Notation, Result, Sources, State, Status, meter};

use super::Health;
use crate::config::Config;
use crate::duty::Duty;
use crate::output::{self, Format, Formatted, Printer};

#[derive(clap::Args)]
pub struct Arguments {
    /// Entries of the config [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// List each table of the loads
    #[arg(long)]
    tables: bool,
    #[command(flatten)]
    output: Formatted,
}

/// An entry with its status.
pub struct Line<'a> {
    pub name: &'a str,
    pub kind: &'static str,
    pub database: &'a str,
    pub status: Status,
}

impl<'a> Line<'a> {
    pub fn of(duty: &'a dyn Duty, status: Status) -> Self {
        Self { name: duty.name(), kind: duty.kind(), database: duty.databases()[0], status }
    }

    pub fn handled(&self) -> u64 {
        meter::with(self.name, self.database, |reading| reading.handled)
    }

    fn row(&self, format: Format) -> Vec<Option<String>> {
        let (status, is_for_people) = (&self.status, format == Format::Table);
        let backlog = status.backlog.unwrap_or_default();
        let lag = |seconds: f64| if is_for_people { format!("{seconds:.1} s") } else { format!("{seconds:.3}") };
        let held = |bytes: u64| if is_for_people { HumanBytes(bytes).to_string() } else { bytes.to_string() };
        vec![
            Some(self.name.into()),
            Some(status.state.to_string()),
            status.tables.map(|count| count.to_string()),
            backlog.changes.map(|count| count.to_string()),
            backlog.lag_seconds.map(lag),
            status.backlog.map(|backlog| held(backlog.bytes)),
            status.loaded_at.and_then(output::moment),
            status.reason.clone(),
            Some(self.database.into()),
            Some(status.holders.join(", ")).filter(|holders| !holders.is_empty()),
        ]
    }
}

pub fn run(config: &Config, Arguments { names, tables, output }: &Arguments) -> Result<Health> {
    let (duties, format) = (config.duties(names)?, output.format);
    if *tables {
        return list_tables(config, &duties, format);
    }
    let mut lines: Vec<_> = duties.iter().map(|duty| Line::of(&**duty, duty.status())).collect();
    let strangers = if names.is_empty() { strangers(config, &lines) } else { IndexSet::new() };
    lines.extend(strangers.iter().map(|(database, name)| {
        let reason = format!("installed in {database}, but not in this config; `oncommit uninstall {name}` removes it");
        Line {
            name,
            kind: "",
            database,
            status: Status { state: State::Unknown, reason: Some(reason), ..Status::default() },
        }
    }));
    print(format, &[], lines.iter().map(|line| line.row(format)))?;
    let is_misconfigured = lines.iter().any(|line| line.status.is_misconfigured);
    let is_stuck = lines.iter().any(|line| line.status.state == State::Stuck);
    Ok(if is_misconfigured { Health::Misconfigured } else { Health::failed_if(is_stuck) })
}

/// By database, what is installed that the config does not name.
fn strangers<'a>(config: &'a Config, lines: &[Line<'a>]) -> IndexSet<(&'a str, String)> {
    let mut found = IndexSet::new();
    for line in lines {
        found.extend(line.status.installed.iter().map(|name| (line.database, name.clone())));
    }
    let is_unseen = |name: &&String| !config.setup().loads().any(|it| [&it.load.from, &it.load.to].contains(name));
    for name in config.databases.keys().filter(is_unseen) {
        let installed = config.source(name).and_then(|source| oncommit_load::installed_entries(&*source));
        found.extend(installed.into_iter().flatten().map(|entry| (name.as_str(), entry)));
    }
    found.retain(|(_, name)| !lines.iter().any(|line| line.name == name));
    found
}

/// As JSON, with what a running process can add.
pub fn print_live(lines: &[Line]) -> Result<()> {
    let row = |line: &Line| {
        let more =
            [Some(line.kind.into()), Some(line.handled().to_string()), line.status.unsettled.map(|it| it.to_string())];
        [line.row(Format::Json), more.into()].concat()
    };
    print(Format::Json, &[("kind", Text), ("handled", Number), ("unsettled", Number)], lines.iter().map(row))
}

fn print(format: Format, more: &[(&str, Notation)], mut rows: impl Iterator<Item = Vec<Option<String>>>) -> Result<()> {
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
        ("held_by", Text),
    ];
    let mut printer = Printer::new(format, "");
    printer.columns(columns.iter().chain(more).map(|(name, notation)| (name.to_string(), *notation)).collect())?;
    rows.try_for_each(|row| printer.row(&Vec::from_iter(row.iter().map(Option::as_deref))))?;
    printer.finish()
}

fn list_tables(config: &Config, duties: &[Box<dyn Duty + '_>], format: Format) -> Result<Health> {
    let loads: Vec<_> =
        config.setup().loads().filter(|load| duties.iter().any(|duty| duty.name() == load.name)).collect();
    if loads.is_empty() {
        return Err(Error::config("only a load has tables").help("name one"));
    }
    let (mut rows, mut is_stuck) = (Vec::new(), false);
    for load in loads {
        for it in oncommit_load::tables(load).map_err(|error| error.about(load.name))? {
            is_stuck |= it.state == State::Stuck;
            let [table, target, state, about] =
                [it.table.to_string(), it.target.to_string(), it.state.to_string(), it.rows.to_string()].map(Some);
            let key = Some(it.key.join(", ")).filter(|key| !key.is_empty());
            rows.push([
                Some(load.name.into()),
                table,
                target,
                state,
                about,
                Some(it.columns.to_string()),
                key,
                it.reason,
            ]);
        }
    }
    let columns = [
        ("name", Text),
        ("table", Text),
        ("lands_as", Text),
        ("state", Text),
        ("estimated_rows", Number),
        ("columns", Number),
        ("key", Text),
        ("reason", Text),
    ];
    output::list(format, columns, rows).map(|()| Health::failed_if(is_stuck))
}
