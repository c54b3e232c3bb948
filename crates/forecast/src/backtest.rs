//! How forecasts would have done on a series' own past.

use crate::{Question, forecast, mean};

const ROUNDS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Backtest {
    /// How many values were forecast.
    pub periods: usize,
    /// The mean absolute error.
    pub error: f64,
    /// That of repeating the value of a season before, or the last one where there is no season yet.
    pub naive_error: f64,
    /// The share of values that their interval held.
    pub covered: f64,
}

/// Holds back the last values in up to three rounds, each of `ahead`, and never more than half of
/// the series. None if there is not room for one.
pub fn backtest(series: &[f64], question: Question) -> Option<Backtest> {
    let mut outcomes = Vec::new();
    for held in (1..=ROUNDS).map(|round| round * question.ahead).filter(|held| 2 * held <= series.len()) {
        let (past, future) = series.split_at(series.len() - held);
        let Some((_, estimates)) = forecast(past, question) else { continue };
        let season =
            question.periods.first().map(|period| *period as usize).filter(|it| *it <= past.len()).unwrap_or(1);
        let naive = past[past.len() - season..].iter().cycle();
        outcomes.extend(estimates.into_iter().zip(future).zip(naive).map(|((it, value), naive)| {
            [(it.value - value).abs(), (naive - value).abs(), f64::from((it.low..=it.high).contains(value))]
        }));
    }
    let [error, naive_error, covered] = [0, 1, 2].map(|part| mean(outcomes.iter().map(|outcome| outcome[part])));
    (!outcomes.is_empty()).then_some(Backtest { periods: outcomes.len(), error, naive_error, covered })
}
