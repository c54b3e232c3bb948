//! `oncommit forecast`.

use std::thread;

use jiff::civil::Date;
use oncommit_core::Notation::{Number, Text};
use oncommit_core::{Answer, Error, Notation, Result, count, lanes};
use oncommit_forecast::{Estimate, Method, Question, SHORTEST, backtest, forecast};
use oncommit_load::rollup::{Figures, Series};

use super::Health;
use super::figures::{Choice, notation, spell};
use crate::chart::{Chart, Line};
use crate::config::Config;
use crate::output::{Printer, remark};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// What to forecast [default: the rollup's only measure]
    #[arg(long, value_name = "NAME")]
    measure: Option<String>,
    /// How many periods
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    ahead: u16,
    /// How many outcomes in a hundred should lie between `low` and `high`
    #[arg(long, value_name = "PERCENT", default_value_t = 80, value_parser = clap::value_parser!(u8).range(1..=99))]
    level: u8,
    /// Show how such forecasts would have done on the history, beside repeating the last season
    #[arg(long, conflicts_with = "chart")]
    backtest: bool,
}

/// A series' values, up to the last period that has ended.
struct History<'a> {
    series: &'a Series,
    values: Vec<f64>,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<Health> {
    let Arguments { choice, measure, ahead, level, .. } = arguments;
    let figures = choice.read(config, measure.as_slice(), [choice.from, None])?;
    if figures.measures.len() > 1 || notation(&figures.measures[0].0.ty) != Number {
        let numbers =
            figures.measures.iter().filter(|(it, _)| notation(&it.ty) == Number).map(|(it, _)| it.name.as_str());
        let help = Some(numbers.collect::<Vec<_>>().join(", or "))
            .filter(|names| !names.is_empty())
            .map(|names| format!("add --measure {names}"));
        return Err(Error { help, ..Error::config("a forecast needs one measure that is a number") });
    }
    let ended = figures.periods.partition_point(|period| *period < figures.current);
    let (histories, short): (Vec<_>, Vec<_>) =
        figures.series.iter().map(|it| history(&figures, it, ended)).partition(|it| it.values.len() >= SHORTEST);
    let shortness = format!("fewer than {} that have ended", count(SHORTEST as u64, &choice.per.to_string()));
    if histories.is_empty() {
        return Err(Error::refused(format!("{} has too short a history: {shortness}", choice.rollup))
            .help("try a shorter --per"));
    }
    tell(&short, &format!("no forecast, with {shortness}"));
    let question = Question { periods: choice.per.seasons(), ahead: (*ahead).into(), level: f64::from(*level) / 100.0 };
    let mut printer = Printer::new(choice.output.format, "");
    let columns = |more: &[(&str, Notation)]| {
        let by = figures.by.iter().map(|column| (column.name.clone(), notation(&column.ty)));
        by.chain(more.iter().map(|(name, notation)| (name.to_string(), *notation))).collect()
    };
    let row = |printer: &mut Printer, history: &History, more: &[String]| {
        printer.row(
            &history
                .series
                .group
                .iter()
                .map(Option::as_deref)
                .chain(more.iter().map(|it| Some(it.as_str())))
                .collect::<Vec<_>>(),
        )
    };

    if arguments.backtest {
        let tests: Vec<_> = histories.iter().zip(each(&histories, |values| backtest(values, question))).collect();
        if tests.iter().all(|(_, test)| test.is_none()) {
            return Err(
                Error::refused("the history is too short to hold back that many periods").help("try a smaller --ahead")
            );
        }
        tell(
            tests.iter().filter(|(_, test)| test.is_none()).map(|(history, _)| *history),
            "too short a history to test",
        );
        printer.columns(columns(&["periods", "error", "naive_error", "within_interval"].map(|name| (name, Number))))?;
        for (history, test) in tests.iter().filter_map(|(history, test)| Some((history, (*test)?))) {
            row(
                &mut printer,
                history,
                &[
                    test.periods.to_string(),
                    spell(test.error),
                    spell(test.naive_error),
                    format!("{:.0}", test.covered * 100.0),
                ],
            )?;
        }
        return printer.finish().map(|()| Health::Good);
    }

    let forecasts: Vec<_> =
        histories.iter().zip(each(&histories, |values| forecast(values, question)).into_iter().flatten()).collect();
    tell(
        forecasts.iter().filter(|(_, (method, _))| *method == Method::Mean).map(|(it, _)| *it),
        "so short a history that the forecast is its mean",
    );
    let coming: Vec<_> =
        (1..=i64::from(*ahead)).map(|step| choice.per.step(figures.periods[ended - 1], step)).collect();
    if let Some(path) = &choice.chart {
        let shown =
            ended.min((8 * coming.len()).max(24)).min(histories.iter().map(|it| it.values.len()).max().unwrap_or(0));
        let lines = forecasts.iter().map(|(history, (_, estimates))| line(history, estimates, shown)).collect();
        let note = format!("Dashed: the forecast. Shaded: where {level}% of outcomes should lie.");
        let periods: Vec<Date> = [&figures.periods[ended - shown..ended], &coming].concat();
        Chart { title: choice.title(&figures), note, grain: choice.per, periods, lines }.write(path)?;
    }
    printer.columns(columns(&[("period", Text), ("forecast", Number), ("low", Number), ("high", Number)]))?;
    for (history, (_, estimates)) in &forecasts {
        for (period, Estimate { value, low, high }) in coming.iter().zip(estimates) {
            row(&mut printer, history, &[period.to_string(), spell(*value), spell(*low), spell(*high)])?;
        }
    }
    printer.finish().map(|()| Health::Good)
}

/// A period with no figure, as of a mean over no rows, takes the one before.
fn history<'a>(figures: &Figures, series: &'a Series, ended: usize) -> History<'a> {
    let first = series.first.max((figures.starts_late && ended > SHORTEST).into());
    let carry = |last: &mut Option<f64>, period| {
        *last = series.number(0, period).or(*last);
        Some(*last)
    };
    History { series, values: (first..ended).scan(None, carry).flatten().collect() }
}

fn each<T: Send>(histories: &[History], work: impl Fn(&[f64]) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let (work, shares) = (&work, histories.chunks(histories.len().div_ceil(lanes::count())));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(move || share.iter().map(|it| work(&it.values)).collect::<Vec<_>>()))
            .collect();
        threads.into_iter().flat_map(lanes::join).collect()
    })
}

fn tell<'a>(histories: impl IntoIterator<Item = &'a History<'a>>, fact: &str) {
    let labels: Vec<_> = histories.into_iter().map(|history| crate::output::visible(&history.series.label())).collect();
    match &labels[..] {
        [] => {}
        [only] => remark(format_args!("note: {} has {fact}", if only.is_empty() { "it" } else { only })),
        [first, rest @ ..] => {
            remark(format_args!("note: {first} and {} have {fact}", count(rest.len() as u64, "more group")))
        }
    }
}

/// With the last `shown` periods of the history.
fn line(history: &History, estimates: &[Estimate], shown: usize) -> Line {
    let known: Vec<_> =
        (1..=shown).rev().map(|back| history.values.len().checked_sub(back).map(|it| history.values[it])).collect();
    let last = history.values[history.values.len() - 1];
    let ahead = [&[Estimate { value: last, low: last, high: last }], estimates].concat();
    let ahead = || std::iter::repeat_n(None, shown - 1).chain(ahead.iter().map(Some));
    let (unsure, band) =
        (ahead().map(|it| Some(it?.value)).collect(), ahead().map(|it| Some((it?.low, it?.high))).collect());
    Line { label: history.series.label(), known, unsure, band, ..Line::default() }
}
