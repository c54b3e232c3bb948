//! The statements that the next `run` would start with.

use oncommit_core::*;

use crate::Entry;
use crate::arrival::arrival;
use crate::life::Need;
use crate::session::{Look, Session};

pub fn plan(entry: Entry) -> Result<Plan> {
    Session::open(entry, Access::Read)?.observe(describe)
}

fn describe(session: &mut Session, look: Look) -> Result<Plan> {
    let (survey, dialect) = (&look.survey, session.warehouse.dialect());
    if let Some(mistake) = survey.mistakes.first() {
        return Err(mistake.clone());
    }
    let mut plan = Plan { stops: look.stops(), ..Plan::default() };
    for step in &survey.steps {
        plan.source.push((step.object.clone(), session.source.script(&step.statements)));
    }
    let books = session.books().creation(&survey.landed);
    if !books.is_empty() {
        plan.warehouse.push(("oncommit's own tables".into(), books));
    }
    for (mapping, need) in survey.mappings.iter().zip(&look.needs) {
        let Need::Copy(reason) = need else { continue };
        let arrival = arrival(session.entry.name, dialect, survey, mapping);
        let mut statements = dialect.create_schema(&mapping.target);
        if arrival.shape.is_none() {
            statements.push(dialect.create(&mapping.target, &mapping.landing_columns(), &mapping.key_names()));
            statements.extend(dialect.index(&mapping.target, &mapping.key()));
        }
        statements.extend(arrival.statements);
        plan.warehouse.push((format!("{} is copied, because {reason}", mapping.table.name), statements));
    }
    Ok(plan)
}
