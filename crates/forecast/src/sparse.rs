//! Demand that comes now and then. Its forecast is a rate, and its interval is that of its own
//! recent values, since no bell curve fits them.

use crate::season::Seasons;
use crate::{Estimate, Question, mean, weighted_mean};

/// A series with a larger share of zeros, beyond those of its seasons, is sparse.
const ZEROS: f64 = 0.3;
const RECENT: usize = 100;

/// None for a series that is not sparse.
pub fn forecast(series: &[f64], question: Question) -> Option<Vec<Estimate>> {
    let is_sparse = |values: &[f64]| mean(values.iter().map(|value| f64::from(*value == 0.0))) > ZEROS;
    if series.iter().any(|value| *value < 0.0) || !is_sparse(series) {
        return None;
    }
    let (seasons, adjusted) = Seasons::take_out(series, question.periods);
    let mut recent = adjusted[adjusted.len().saturating_sub(RECENT)..].to_vec();
    if !is_sparse(&recent) {
        return None;
    }
    let rate =
        mean([0.98, 0.95, 0.85].map(|decay: f64| {
            weighted_mean(adjusted.iter().rev().zip(0..).map(|(value, age)| (*value, decay.powi(age))))
        }));
    recent.sort_by(f64::total_cmp);
    let outside = ((1.0 - question.level) / 2.0 * recent.len() as f64) as usize;
    let (low, high) = (recent[outside].min(rate), recent[recent.len() - 1 - outside].max(rate));
    let estimate = |at: usize| Estimate {
        value: seasons.put_back(at, rate),
        low: seasons.put_back(at, low),
        high: seasons.put_back(at, high),
    };
    Some((series.len()..series.len() + question.ahead).map(estimate).collect())
}
