//! Reads the rows that go with a message.

use oncommit_core::*;

use crate::message::Message;
use crate::site::Site;

const MOST_ROWS: usize = 100_000;

/// Runs a query with each `:column` bound to that column of the row.
pub fn look_up(site: &Site, query: &str, row: &Record) -> Result<Vec<Record>> {
    let (outbox, mut unbound, mut rows) = (site.source.outbox(), None, Vec::new());
    let query = sql::respell(query.trim_end().trim_end_matches(';'), |word, _| {
        let name = word.strip_prefix(':').filter(|name| name.starts_with(|c: char| c.is_alphabetic() || c == '_'))?;
        let value = row.get(name).or_else(|| row.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1));
        unbound = unbound.take().or(value.is_none().then(|| name.to_owned()));
        value.map(|value| outbox.literal(value))
    });
    if let Some(name) = unbound {
        let help = nearest(&name, row.keys()).map(|likely| format!("did you mean :{likely}?"));
        return Err(Error { help, ..Error::refused(format!("it binds :{name}, which the row does not have")) });
    }
    outbox.records(&query, &mut |row| {
        rows.push(row);
        let too_many = || Error::refused(format!("it gives more than {MOST_ROWS} rows")).help("narrow it");
        if rows.len() > MOST_ROWS { Err(too_many()) } else { Ok(()) }
    })?;
    Ok(rows)
}

pub fn fill(site: &Site, message: &mut Message) -> Result<()> {
    let lookups = &site.entry.reaction.lookup;
    let one = |(name, query): (&String, &String)| {
        Ok((name.clone(), look_up(site, query, &message.row).map_err(|error| error.about(format!("lookup.{name}")))?))
    };
    if !lookups.is_empty() {
        message.lookup = in_snapshot(&*site.source, || lookups.iter().map(one).collect())?;
    }
    Ok(())
}
