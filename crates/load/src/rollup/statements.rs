//! The SQL that works a rollup's periods out.

use std::collections::{BTreeSet, HashMap};

use jiff::civil::Date;
use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use super::query::{Query, Substitute};
use super::{Calendar, Grain, RollupEntry};

/// Past this many, runs of periods are not worth telling apart.
const MOST_RANGES: usize = 30;

pub struct Statements<'a> {
    entry: RollupEntry<'a>,
    dialect: &'a dyn Dialect,
    calendar: Calendar,
    from: String,
    /// A date, or a timestamp with or without a zone, and which.
    time: (String, ColumnType),
    filter: String,
    by: Vec<String>,
    measures: Vec<String>,
    over_days: Option<Vec<String>>,
}

/// The name under which the warehouse lists the table that SQL names so, with its columns.
pub fn find<'t>(
    dialect: &dyn Dialect,
    landed: &'t HashMap<TableName, Vec<String>>,
    name: &TableName,
) -> Option<(&'t TableName, &'t Vec<String>)> {
    let name = dialect.fold(&dialect.place(name.clone()));
    landed.get_key_value(&name).or_else(|| landed.iter().find(|(other, _)| dialect.fold(other) == name))
}

/// Puts a table's full name in its place, less the rows that are marked deleted.
pub fn unmarked(dialect: &dyn Dialect, landed: &HashMap<TableName, Vec<String>>, name: &TableName) -> Option<String> {
    let (name, columns) = find(dialect, landed, name)?;
    let unmarked = if columns.iter().any(|column| column == "_deleted_at") { " WHERE _deleted_at IS NULL" } else { "" };
    Some(format!("SELECT * FROM {}{unmarked}", dialect.table(name)))
}

impl<'a> Statements<'a> {
    /// Has the warehouse check each part. A mistake points at its line.
    pub fn new(
        entry: RollupEntry<'a>,
        query: &Query,
        warehouse: &'a dyn Warehouse,
        substitute: &mut Substitute,
        explains: bool,
    ) -> Result<Self> {
        let from = list(&query.from, |from| Query::spell(from, substitute));
        let mut spell = |part| format!("({})", Query::spell(part, substitute));
        let (time, filter) = (spell(&query.time), query.filter.as_ref().map_or("TRUE".into(), &mut spell));
        let (by, measures): (Vec<_>, Vec<_>) =
            (query.by.iter().map(&mut spell).collect(), query.measures.iter().map(&mut spell).collect());
        let ask = |key: &[&str], select: String| {
            warehouse.describe(&select).map_err(|error| match error.kind {
                Kind::Refused => entry.mistake(
                    key,
                    Error { help: error.help.or(Some("write the warehouse's SQL, with its names".into())), ..error },
                ),
                _ => error,
            })
        };
        if explains {
            ask(&["from"], format!("SELECT 1 FROM {from}"))?;
            ask(&["where"], format!("SELECT 1 FROM {from} WHERE {filter}"))?;
            ask(&["time"], format!("SELECT {time} FROM {from}"))?;
            for (name, value) in entry.rollup.by.keys().zip(&by) {
                ask(&["by", name], format!("SELECT {value} FROM {from} GROUP BY 1"))?;
            }
            let groups = join(&by, "", |value| format!(", {value}"));
            for (name, value) in entry.rollup.measures.keys().zip(&measures) {
                ask(&["measures", name], format!("SELECT {value} FROM {from} GROUP BY {time} IS NULL{groups}"))?;
            }
        }
        let time = match ask(&["time"], format!("SELECT {time} FROM {from}"))?.remove(0).ty {
            ty @ (ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz) => (time, ty),
            ColumnType::Text => (warehouse.dialect().cast(&time, &ColumnType::TimestampTz), ColumnType::TimestampTz),
            ty => {
                let help = "give a date or a timestamp; for seconds since 1970, write to_timestamp(COLUMN)";
                return Err(
                    entry.mistake(&["time"], Error::config(format!("it is of the type {ty}, and no time")).help(help))
                );
            }
        };
        let (calendar, over_days) =
            (entry.rollup.calendar(), query.joined().and_then(|_| query.over_days(entry.rollup.measures.keys())));
        Ok(Self { entry, dialect: warehouse.dialect(), calendar, from, time, filter, by, measures, over_days })
    }

    fn day(&self) -> String {
        match &self.time {
            (day, ColumnType::Date) => day.clone(),
            (time, ty) => self.dialect.day(time, ty, self.calendar.zone.iana_name().filter(|zone| *zone != "UTC")),
        }
    }

    fn between(&self, first: &str, end: &str) -> String {
        let (time, ty) = &self.time;
        format!("{time} >= {} AND {time} < {}", self.dialect.midnight(first, ty), self.dialect.midnight(end, ty))
    }

    /// True for the rows of these periods, give or take a day. It lets the warehouse skip the others.
    fn near(&self, grain: Grain, periods: &BTreeSet<Date>) -> String {
        let mut ranges = Vec::<(Date, Date)>::new();
        for (first, end) in
            periods.iter().map(|period| (Grain::Day.step(*period, -1), Grain::Day.step(grain.step(*period, 1), 1)))
        {
            match ranges.last_mut() {
                Some(last) if last.1 >= first => last.1 = end,
                _ => ranges.push((first, end)),
            }
        }
        let between = |(first, end): &(Date, Date)| self.between(&first.to_string(), &end.to_string());
        let all = between(&(ranges[0].0, ranges[ranges.len() - 1].1));
        if (2..=MOST_RANGES).contains(&ranges.len()) {
            format!("{all} AND ({})", join(&ranges, " OR ", between))
        } else {
            all
        }
    }

    /// Leaves out what has no time, and what no calendar has.
    fn is_dated(&self) -> String {
        self.between("0002-01-01", "9998-01-01")
    }

    /// The days of the joined rows for which `condition` holds.
    pub fn days(&self, condition: &str) -> String {
        format!("SELECT DISTINCT {} FROM {} WHERE {condition} AND {}", self.day(), self.from, self.is_dated())
    }

    fn grouped(&self, period: &str, values: &[String], from: &str) -> String {
        let names = self.entry.rollup.by.keys().chain(self.entry.rollup.measures.keys());
        let values = join(values.iter().zip(names), "", |(value, name)| format!(", {value} AS {}", ident(name)));
        format!(
            "SELECT {period} AS period{values} FROM {from} GROUP BY {}",
            list(1..=1 + self.by.len(), |it| it.to_string())
        )
    }

    /// The figures from the rows: of these periods, or of all.
    pub fn select(&self, grain: Grain, periods: Option<&BTreeSet<Date>>) -> String {
        let period = self.calendar.period_sql(self.dialect, grain, &self.day());
        let chosen = periods.map_or(String::new(), |periods| {
            format!(" AND {} AND {period} IN ({})", self.near(grain, periods), dates(periods))
        });
        let from = format!("{} WHERE {} AND {}{chosen}", self.from, self.filter, self.is_dated());
        self.grouped(&period, &[&self.by[..], &self.measures].concat(), &from)
    }

    pub fn table(&self, grain: Grain) -> String {
        self.dialect.table(&self.entry.table(grain, self.dialect))
    }

    /// A table could not be seen in step with its rows in a warehouse without snapshots.
    pub fn are_views(&self) -> bool {
        !self.dialect.has_snapshots()
    }

    pub fn create(&self, grain: Grain) -> String {
        if self.are_views() {
            return self.dialect.create_view(&self.entry.table(grain, self.dialect), &self.select(grain, None));
        }
        format!("CREATE TABLE {} AS {} LIMIT 0", self.table(grain), self.select(grain, None))
    }

    /// Works out again the periods of these days, or all.
    pub fn fill(&self, days: Option<&BTreeSet<Date>>) -> Vec<String> {
        let fill = |grain: Grain| {
            let periods =
                days.map(|days| days.iter().map(|day| self.calendar.period(grain, *day)).collect::<BTreeSet<_>>());
            let chosen = |period: &str| {
                periods.as_ref().map_or(String::new(), |periods| format!(" WHERE {period} IN ({})", dates(periods)))
            };
            let select = match self.over_days.as_ref().filter(|_| grain != Grain::Day) {
                Some(measures) => {
                    let (period, by) = (
                        self.calendar.period_sql(self.dialect, grain, "d.period"),
                        self.entry.rollup.by.keys().map(|it| ident(it)),
                    );
                    self.grouped(
                        &period,
                        &by.chain(measures.clone()).collect::<Vec<_>>(),
                        &format!("{} d{}", self.table(Grain::Day), chosen(&period)),
                    )
                }
                None => self.select(grain, periods.as_ref()),
            };
            [
                format!("DELETE FROM {}{}", self.table(grain), chosen("period")),
                format!("INSERT INTO {} {select}", self.table(grain)),
            ]
        };
        if self.are_views() { Vec::new() } else { Grain::ALL.map(fill).concat() }
    }
}

fn dates(dates: &BTreeSet<Date>) -> String {
    list(dates, |date| format!("DATE '{date}'"))
}
