//! Forecasts a series of numbers, with an interval. Pure arithmetic.
//!
//! Seasons are taken out, several smoothers follow what is left, and their mean gets the seasons
//! back. No one model is picked, since on short series a mean beats the pick. The interval comes
//! from the errors that this mean would have made from each point of the series' own past.

mod backtest;
mod interval;
mod season;
mod smoother;
mod sparse;

pub use backtest::{Backtest, backtest};
use interval::Spread;
use season::Seasons;
use smoother::Ensemble;

/// With fewer values there is nothing to measure an interval by.
pub const SHORTEST: usize = 2;
/// With fewer than this, a trend or a season would be guesswork.
const SHORTEST_FOR_TREND: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    /// The mean of the few values that there are.
    Mean,
    /// A smoothed rate, for a series that is mostly zeros.
    Sparse,
    Smoothing,
}

#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// The lengths of the seasons that it may have, shortest first.
    pub periods: &'a [f64],
    pub ahead: usize,
    /// The share of outcomes that the interval should hold, between 0 and 1.
    pub level: f64,
}

/// None for a series that is too short. Its values must be finite.
pub fn forecast(series: &[f64], question: Question) -> Option<(Method, Vec<Estimate>)> {
    if series.len() < SHORTEST {
        return None;
    }
    // Squares of the values as they are could overflow.
    let unit = series.iter().fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most));
    let series: Vec<_> = series.iter().map(|value| value / unit).collect();
    let floor = if series.iter().all(|value| *value >= 0.0) { 0.0 } else { f64::MIN };
    let (method, estimates) = if series.len() < SHORTEST_FOR_TREND {
        (Method::Mean, interval::around_mean(&series, question))
    } else if let Some(estimates) = sparse::forecast(&series, question) {
        (Method::Sparse, estimates)
    } else {
        (Method::Smoothing, smooth(&series, question))
    };
    let restore = |number: f64| (number * unit).clamp(floor, f64::MAX);
    let restored = |it: Estimate| Estimate { value: restore(it.value), low: restore(it.low), high: restore(it.high) };
    Some((method, estimates.into_iter().map(restored).collect()))
}

fn smooth(series: &[f64], question: Question) -> Vec<Estimate> {
    let (seasons, adjusted) = Seasons::take_out(series, question.periods);
    let ensemble = Ensemble::fit(&adjusted);
    let (spread, last) = (Spread::measure(&adjusted, &ensemble, seasons.freedom(), question), series.len() - 1);
    let estimate = |step: usize| {
        let Estimate { value, low, high } = spread.around(ensemble.predict(last, step), step);
        let [value, low, high] = [value, low, high].map(|number| seasons.put_back(last + step, number));
        Estimate { value, low, high }
    };
    (1..=question.ahead).map(estimate).collect()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    weighted_mean(values.into_iter().map(|value| (value, 1.0)))
}

/// Zero where there is no weight.
fn weighted_mean(values: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let (sum, weight) =
        values.into_iter().fold((0.0, 0.0), |(sum, all), (value, weight)| (sum + value * weight, all + weight));
    if weight > 0.0 { sum / weight } else { 0.0 }
}

/// The value at 0 and the slope of the line that fits best.
fn line(values: &[f64]) -> (f64, f64) {
    let (middle, level) = ((values.len() as f64 - 1.0) / 2.0, mean(values.iter().copied()));
    let slopes = values.iter().enumerate().map(|(at, value)| (at as f64 - middle, value - level));
    let slope = weighted_mean(slopes.filter(|(run, _)| *run != 0.0).map(|(run, rise)| (rise / run, run * run)));
    (level - slope * middle, slope)
}

#[cfg(test)]
mod tests;
