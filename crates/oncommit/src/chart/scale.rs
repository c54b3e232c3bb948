//! Where an axis has its ticks, and what they say.

use jiff::civil::Date;
use oncommit_load::rollup::Grain;

/// Round numbers that span these values and zero, each with its label.
pub fn numbers(values: impl Iterator<Item = f64>, about: usize) -> Vec<(f64, String)> {
    let (low, high) = values.fold((0.0, 0.0), |(low, high), value| (value.min(low), value.max(high)));
    let rough = if high > low { (high - low) / about as f64 } else { 1.0 };
    let power = 10_f64.powf(rough.log10().floor());
    let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0);
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    let (unit, suffix) = units.into_iter().find(|(unit, _)| high.max(-low) >= 2.0 * unit).unwrap_or((1.0, ""));
    let decimals = (-(step / unit).log10().floor()).max(0.0) as usize;
    let first = (low / step).floor() as i64;
    let tick = |count: i64| {
        (
            count as f64 * step,
            if count == 0 { "0".into() } else { format!("{:.decimals$}{suffix}", count as f64 * step / unit) },
        )
    };
    (first..=((high / step).ceil() as i64).max(first + 1)).map(tick).collect()
}

/// The indexes of at most so many periods, each with its label. They start years or months where they can.
pub fn dates(periods: &[Date], grain: Grain, most: usize) -> Vec<(usize, String)> {
    let starts = |of: fn(Date) -> Date| {
        (0..periods.len()).filter(move |&it| of(periods[it]) != of(grain.step(periods[it], -1))).collect::<Vec<_>>()
    };
    let (years, months) = (starts(Date::first_of_year), starts(Date::first_of_month));
    let (ticks, format) = match () {
        () if years.len() >= 3 || grain == Grain::Year => (years, "%Y"),
        () if months.len() >= 3 || matches!(grain, Grain::Month | Grain::Quarter) => (months, "%b %Y"),
        () => ((0..periods.len()).collect(), "%-d %b %Y"),
    };
    let every = ticks.len().div_ceil(most).max(1);
    ticks.into_iter().step_by(every).map(|index| (index, periods[index].strftime(format).to_string())).collect()
}
