//! `oncommit report`.

use std::io::IsTerminal;

use jiff::civil::Date;
use oncommit_core::Notation::{Bool, Number, Text};
use oncommit_core::{Answer, Result};
use oncommit_load::rollup::{Figures, Grain, Series};

use super::Health;
use super::figures::{Choice, notation, spell};
use crate::chart::{Chart, Line, sparkline};
use crate::config::Config;
use crate::output::{Format, Printer, print, visible};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// End with the period of this day
    #[arg(long, value_name = "DATE")]
    to: Option<Date>,
    /// Only this measure; may be repeated. A chart shows the first
    #[arg(long, value_name = "NAME")]
    measure: Vec<String>,
    /// How many periods the moving average covers [default: 7 days, 4 weeks or quarters, 3 months or years]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    window: Option<u16>,
}

struct Report {
    figures: Figures,
    grain: Grain,
    window: usize,
    /// The periods to show. Those before them are there to compare with.
    shown: std::ops::Range<usize>,
}

pub fn run(config: &Config, Arguments { choice, to, measure, window }: &Arguments) -> Result<Health> {
    let grain = choice.per;
    let window = window.unwrap_or(match grain {
        Grain::Day => 7,
        Grain::Week | Grain::Quarter => 4,
        Grain::Month | Grain::Year => 3,
    });
    let earliest = choice.from.map(|day| grain.step(Grain::Year.step(day, -1), -i64::from(window)));
    let figures = choice.read(config, measure, [earliest, *to])?;
    let first = choice.from.map_or(0, |day| figures.periods.partition_point(|period| grain.step(*period, 1) <= day));
    let report = Report { shown: first..figures.periods.len(), figures, grain, window: window.into() };
    choice.chart.iter().try_for_each(|path| report.chart(choice.title(&report.figures)).write(path))?;
    report.print(choice.output.format)?;
    if choice.output.format == Format::Table && std::io::stdout().is_terminal() {
        report.print_sparklines()?;
    }
    Ok(Health::Good)
}

impl Report {
    /// In percent of the figure for that earlier period.
    fn change(&self, series: &Series, measure: usize, period: usize, earlier: Date) -> Option<f64> {
        let before =
            series.number(measure, self.figures.periods.binary_search(&earlier).ok()?).filter(|it| *it != 0.0)?;
        Some((series.number(measure, period)? - before) / before.abs() * 100.0)
    }

    /// None until the group has had a whole window.
    fn average(&self, series: &Series, measure: usize, period: usize) -> Option<f64> {
        let first = (period + 1).checked_sub(self.window).filter(|first| *first >= series.first)?;
        let numbers: Vec<_> = (first..=period).filter_map(|period| series.number(measure, period)).collect();
        (!numbers.is_empty()).then(|| numbers.iter().sum::<f64>() / numbers.len() as f64)
    }

    fn print(&self, format: Format) -> Result<()> {
        let (Figures { by, measures, periods, current, .. }, mut printer) = (&self.figures, Printer::new(format, ""));
        let mut columns = vec![("period".to_owned(), Text)];
        columns.extend(by.iter().map(|column| (column.name.clone(), notation(&column.ty))));
        for (measure, _) in measures {
            columns.push((measure.name.clone(), notation(&measure.ty)));
            columns.extend(
                ["change", "year_change", "average"].map(|trend| (format!("{}_{trend}", measure.name), Number)),
            );
        }
        printer.columns(
            [columns, vec![("under_way".into(), if format == Format::Table { Text } else { Bool })]].concat(),
        )?;
        let percent =
            |change: f64| if format == Format::Table { format!("{change:+.1}%") } else { format!("{change:.2}") };
        for (series, period) in
            self.figures.series.iter().flat_map(|series| self.shown.clone().map(move |period| (series, period)))
        {
            let (day, mut row) = (periods[period], [&[Some(periods[period].to_string())], &series.group[..]].concat());
            for measure in 0..measures.len() {
                row.push(series.values[measure][period].clone());
                let earlier = [self.grain.step(day, -1), self.grain.year_before(day)];
                row.extend(earlier.map(|earlier| self.change(series, measure, period, earlier).map(percent)));
                row.push(self.average(series, measure, period).map(spell));
            }
            row.push(if format == Format::Table {
                (day == *current).then(|| "so far".into())
            } else {
                Some((day == *current).to_string())
            });
            printer.row(&row.iter().map(Option::as_deref).collect::<Vec<_>>())?;
        }
        printer.finish()
    }

    fn print_sparklines(&self) -> Result<()> {
        let measures =
            || self.figures.measures.iter().enumerate().filter(|(_, (measure, _))| notation(&measure.ty) == Number);
        for (series, (index, (measure, _))) in
            self.figures.series.iter().flat_map(|series| measures().map(move |it| (series, it)))
        {
            let values: Vec<_> = self.shown.clone().map(|period| series.number(index, period)).collect();
            print(format_args!("{}  {} {}", sparkline(&values, 48), measure.name, visible(&series.label())))?;
        }
        Ok(())
    }

    fn chart(&self, title: String) -> Chart {
        let periods = self.figures.periods[self.shown.clone()].to_vec();
        let ended = self.shown.start
            + periods.iter().position(|period| *period == self.figures.current).unwrap_or(periods.len());
        let line = |series: &Series| {
            let values = |is_shown: &dyn Fn(usize) -> bool| {
                self.shown.clone().map(|it| series.number(0, it).filter(|_| is_shown(it))).collect()
            };
            let average =
                self.shown.clone().map(|period| self.average(series, 0, period).filter(|_| period < ended)).collect();
            let (known, unsure) =
                (values(&|period| period < ended), values(&|period| period + 1 >= ended && ended < self.shown.end));
            Line { label: series.label(), known, unsure, average, ..Line::default() }
        };
        let (mut note, grain) = (String::new(), self.grain);
        note.extend(
            (self.figures.series.len() == 1).then(|| format!("Orange: the average of {} {grain}s. ", self.window)),
        );
        note.extend((ended < self.shown.end).then(|| format!("Dashed: this {grain} is still under way.")));
        Chart { title, note, grain, periods, lines: self.figures.series.iter().map(line).collect() }
    }
}
