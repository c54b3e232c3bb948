//! Reads a rollup's table as a series for each group, with no period left out.

use indexmap::IndexMap;
use jiff::civil::Date;
use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use super::query::Query;
use super::state::Register;
use super::{Grain, RollupEntry, inspect};

/// Periods times groups.
const MOST_CELLS: usize = 20_000_000;

#[derive(Default)]
pub struct Selection {
    /// None stands for all.
    pub measures: Vec<String>,
    /// Each a `by` column with a value. Of those for one column, any will do.
    pub groups: Vec<(String, String)>,
    /// The days whose periods are the first and the last.
    pub from: Option<Date>,
    pub to: Option<Date>,
}

pub struct Figures {
    /// From the rollup's first period with data to its last, or as far as was selected.
    pub periods: Vec<Date>,
    /// The period that today is in.
    pub current: Date,
    /// Whether the rows start so late in the first period that it is not whole.
    pub starts_late: bool,
    pub by: Vec<Column>,
    /// Each with whether a period without rows has 0 of it.
    pub measures: Vec<(Column, bool)>,
    pub series: Vec<Series>,
}

pub struct Series {
    pub group: Vec<Option<String>>,
    /// The index of its first period with rows.
    pub first: usize,
    /// By measure and then by period, as the warehouse spells them.
    pub values: Vec<Vec<Option<String>>>,
}

impl Series {
    pub fn number(&self, measure: usize, period: usize) -> Option<f64> {
        self.values[measure].get(period)?.as_ref()?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn label(&self) -> String {
        join(&self.group, " / ", |value| value.clone().unwrap_or("(none)".into()))
    }
}

fn require(entry: RollupEntry, known: &IndexMap<String, String>, noun: &str, name: &str) -> Result<usize> {
    known.get_index_of(name).ok_or_else(|| {
        let known = if known.is_empty() { "none".into() } else { list(known.keys(), String::clone) };
        Error::config(format!("{} has no {noun} called {name}", entry.name)).help(format!("it has {known}"))
    })
}

pub fn figures(entry: RollupEntry, grain: Grain, selection: &Selection) -> Result<Figures> {
    let (rollup, query, warehouse) = (entry.rollup, Query::parse(entry)?, inspect::open(entry, Access::Read)?);
    let mut chosen: Vec<_> = selection
        .measures
        .iter()
        .map(|name| require(entry, &rollup.measures, "measure", name))
        .collect::<Result<_>>()?;
    chosen.extend((0..rollup.measures.len()).filter(|_| selection.measures.is_empty()));
    selection.groups.iter().try_for_each(|(name, _)| require(entry, &rollup.by, "`by` column", name).map(drop))?;
    let (dialect, calendar) = (warehouse.dialect(), rollup.calendar());
    warehouse.execute(dialect.begin_reading())?;
    let state = Register(&*warehouse, entry).read(&warehouse.tables()?)?;
    if !state.is_current {
        let help =
            state.note.unwrap_or(format!("`oncommit {}` works it out", if state.is_paused { "resume" } else { "run" }));
        return Err(Error::refused(format!("{} is not up to date", entry.name)).help(help));
    }

    let [table, days] = [grain, Grain::Day].map(|grain| dialect.table(&entry.table(grain, dialect)));
    let columns = warehouse.describe(&format!("SELECT * FROM {table}"))?;
    let (by, measures) = columns[1..].split_at(rollup.by.len());
    let measures: Vec<_> =
        chosen.iter().map(|&index| (measures[index].clone(), query.counts_from_zero(index))).collect();
    let ends = warehouse.select_one(&format!("SELECT min(period), max(period), count(DISTINCT period) FROM {days}"))?;
    let [first_day, last_day] = [0, 1].map(|end| ends.text(end).parse::<Date>().ok());
    let [first, last] =
        [selection.from.or(first_day), selection.to.or(last_day)].map(|day| day.map(|day| calendar.period(grain, day)));
    let periods: Vec<_> = std::iter::successors(first, |it| Some(grain.step(*it, 1)).filter(|next| next > it))
        .take_while(|it| Some(*it) <= last)
        .collect();
    // Rows that are far apart, such as one for each month, say nothing of when the records began.
    let starts_late = first_day.zip(last_day).is_some_and(|(first, last)| {
        let (gap, missed) = (
            last.duration_since(first) / ends.int(2).max(1) as i32,
            first.duration_since(calendar.period(grain, first)),
        );
        selection.from.is_none() && missed > gap * 2 && missed * 10 > grain.step(first, 1).duration_since(first)
    });

    let names = by.iter().chain(measures.iter().map(|(column, _)| column));
    let values = join(names, "", |column| format!(", CAST({} AS varchar)", ident(&column.name)));
    let is_chosen = |name: &String| {
        let values =
            list(selection.groups.iter().filter(|(column, _)| column == name), |(_, value)| dialect.literal(value));
        if values.is_empty() {
            values
        } else {
            format!(" AND coalesce(CAST({} AS varchar), '') IN ({values})", ident(name))
        }
    };
    let order = join(by, "", |column| format!("t.{}, ", ident(&column.name)));
    let select = format!(
        "SELECT period{values} FROM {table} t WHERE TRUE{} ORDER BY {order}1",
        join(rollup.by.keys(), "", is_chosen)
    );
    let (rows, mut series) = (warehouse.select(&select)?, Vec::new());
    for rows in rows.chunk_by(|a, b| a.0[1..=by.len()] == b.0[1..=by.len()]) {
        if (series.len() + 1) * periods.len() > MOST_CELLS {
            let help = "choose fewer with --from, --group or a longer --per";
            return Err(Error::refused(format!("that is more than {MOST_CELLS} figures")).help(help));
        }
        let mut values: Vec<_> =
            measures.iter().map(|(_, is_zero)| vec![is_zero.then(|| "0".to_owned()); periods.len()]).collect();
        let place = |row: &Row| periods.binary_search(&row.text(0).parse().unwrap_or_default());
        for (row, period) in rows.iter().filter_map(|row| Some((row, place(row).ok()?))) {
            values
                .iter_mut()
                .zip(&row.0[1 + by.len()..])
                .filter(|(_, it)| it.is_some())
                .for_each(|(values, it)| values[period] = it.clone());
        }
        series.push(Series {
            group: rows[0].0[1..=by.len()].to_vec(),
            first: place(&rows[0]).unwrap_or_else(|next| next),
            values,
        });
    }
    Ok(Figures {
        periods,
        current: calendar.period(grain, calendar.today()),
        starts_late,
        by: by.to_vec(),
        measures,
        series,
    })
}
