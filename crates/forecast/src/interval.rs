//! How far outcomes may lie from a forecast.

use crate::smoother::Ensemble;
use crate::{Estimate, Question, mean, weighted_mean};

/// Errors are measured from at most this many of the latest points.
const MOST_ORIGINS: usize = 400;

/// How many standard deviations on each side hold this share of outcomes, where the deviation was
/// measured on `count` of them. The normal quantile is Abramowitz and Stegun's 26.2.23, and the
/// rest is the start of its series for Student's.
fn reach(level: f64, count: f64) -> f64 {
    let t = (-2.0 * ((1.0 - level) / 2.0).ln()).sqrt();
    let z = t
        - (2.515517 + 0.802853 * t + 0.010328 * t * t) / (1.0 + 1.432788 * t + 0.189269 * t * t + 0.001308 * t.powi(3));
    z + (z.powi(3) + z) / (4.0 * count) + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * count * count)
}

pub fn around_mean(series: &[f64], question: Question) -> Vec<Estimate> {
    let (value, count) = (mean(series.iter().copied()), series.len() as f64);
    let deviation = (series.iter().map(|it| (it - value).powi(2)).sum::<f64>() / (count - 1.0)).sqrt();
    let width = |step: usize| reach(question.level, count - 1.0) * deviation * (1.0 + step as f64 / count).sqrt();
    (1..=question.ahead).map(|step| Estimate { value, low: value - width(step), high: value + width(step) }).collect()
}

/// Half the interval's width at each step ahead.
pub struct Spread(Vec<f64>);

impl Spread {
    /// `freedom` is the share of the series that went into its seasons, which hides as much error.
    pub fn measure(series: &[f64], ensemble: &Ensemble, freedom: f64, question: Question) -> Self {
        let (count, mut deviations) = (series.len(), Vec::<f64>::new());
        let measured = (count / 3).max(1);
        // An error of the past counts as it would at today's level.
        let is_positive = series.iter().all(|value| *value >= 0.0);
        let size = |at: usize| ensemble.predict(at, 0).abs().max(f64::EPSILON);
        let growth = |from: usize| {
            if is_positive { (size(count - 1) / size(from)).clamp(0.25, 4.0) } else { 1.0 }
        };
        for step in 1..=question.ahead {
            let origins = (0..count.saturating_sub(step)).rev().take(MOST_ORIGINS).zip(0..);
            let error = |(from, age): (usize, i32)| {
                (
                    ((series[from + step] - ensemble.predict(from, step)) * growth(from)).powi(2),
                    (-2.0 * f64::from(age) / count.min(MOST_ORIGINS) as f64).exp(),
                )
            };
            deviations.push(match deviations.last() {
                Some(last) if step > measured => last * (step as f64 / (step - 1) as f64).sqrt(),
                last => weighted_mean(origins.map(error)).sqrt().max(last.copied().unwrap_or(0.0)),
            });
        }
        // The smoothers were fitted to these very values, and the further ahead the more that flatters them.
        let width = |(deviation, step): (f64, u32)| {
            let flattery = (1.0 + 2.0 * f64::from(step) / count as f64).sqrt() / (1.0 - freedom).max(0.25).sqrt();
            deviation * flattery * reach(question.level, count as f64 - 2.0)
        };
        Self(deviations.into_iter().zip(1..).map(width).collect())
    }

    pub fn around(&self, value: f64, step: usize) -> Estimate {
        Estimate { value, low: value - self.0[step - 1], high: value + self.0[step - 1] }
    }
}
