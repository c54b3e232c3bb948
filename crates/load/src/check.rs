//! Finds everything that would stop a load, and changes nothing.

use oncommit_core::*;

use crate::Entry;
use crate::life::Life;
use crate::session::{Look, Session};

pub fn check(entry: Entry) -> Vec<Finding> {
    let (from, to) = (&entry.load.from, &entry.load.to);
    let (source, warehouse) =
        match (entry.setup.databases.source(from), entry.setup.databases.warehouse(to, Access::Read)) {
            (Ok(source), Ok(warehouse)) => (source, warehouse),
            (source, warehouse) => {
                return [source.err(), warehouse.err()].into_iter().flatten().map(Finding::problem).collect();
            }
        };
    let listed = |name: &str, found: Result<Vec<Error>>| -> Vec<_> {
        found.unwrap_or_else(|error| vec![error]).into_iter().map(|error| Finding::problem(error.about(name))).collect()
    };
    let mut findings = listed(from, source.obstacles(entry.load.capture));
    let is_obstructed = !findings.is_empty();
    findings.extend(listed(to, warehouse.obstacles()));
    match Session::on(entry, source, warehouse).and_then(|mut session| session.observe(inspect)) {
        Ok(found) => findings.extend(found),
        // The obstacles have said it better.
        Err(_) if is_obstructed => {}
        Err(error) => findings.push(Finding::problem(error)),
    }
    findings
}

fn inspect(session: &mut Session, look: Look) -> Result<Vec<Finding>> {
    let (survey, load) = (&look.survey, session.entry.load);
    let mut findings: Vec<_> = survey.mistakes.iter().cloned().chain(look.stops()).map(Finding::problem).collect();
    let uninstalled = survey.tables.iter().filter(|table| table.is_captured() && look.awaits_install(table));
    findings.extend(uninstalled.filter_map(|table| Some(Finding::problem(table.obstacle.clone()?.about(&table.name)))));
    let mut note = |error| findings.push(Finding::note(error));
    session.source.caveats(load.capture)?.into_iter().for_each(|caveat| note(caveat.about(&load.from)));
    if survey.mappings.is_empty() {
        note(
            Error::refused(format!("no table of {} is chosen", session.entry.load.from))
                .help("see `tables` and `skip`"),
        );
    }
    for table in survey.tables.iter().filter(|table| table.problem.is_none()) {
        let mut caveat = match &table.watch {
            Watch::Most(_) if session.entry.load.capture == Capture::Poll => continue,
            Watch::Most(why) => {
                Error { message: format!("{}, so it is also compared whole now and then", why.message), ..why.clone() }
            }
            Watch::Nothing(why) => {
                Error { message: format!("{}, so it loads by comparison", why.message), ..why.clone() }
            }
            Watch::All if table.key.is_empty() => Error::refused("it has no key, so an update or a delete recopies it")
                .help("give it a primary key, or state a `key`"),
            Watch::All => continue,
        };
        caveat = caveat.about(&table.name);
        note(caveat);
    }
    for (mapping, table) in survey.mappings.iter().zip(&survey.tables).filter(|(_, table)| table.problem.is_none()) {
        if let Some(Life::Stopped(why)) = mapping.record.as_ref().map(|record| &record.life) {
            findings.push(Finding::problem(Error::refused(format!("{}: its last batch failed: {why}", table.name))));
        }
    }
    if session.entry.load.capture == Capture::Poll && survey.mistakes.is_empty() {
        findings.extend(session.feed.next(&survey.tables).err().map(Finding::problem));
    }
    Ok(findings)
}
