//! Exponential smoothers, for a series without seasons.

use crate::{line, mean, weighted_mean};

/// A lower gain wins on the past by luck more often than it holds.
const LEVEL_GAINS: [f64; 10] = [0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0];
const TREND_GAINS: [f64; 4] = [0.01, 0.05, 0.15, 0.5];
const DAMPINGS: [f64; 3] = [0.8, 0.9, 0.98];

/// How a smoother follows its errors, and what its trend does when left alone.
#[derive(Clone, Copy)]
struct Gains {
    level: f64,
    trend: f64,
    damping: f64,
    /// A slope that it never revises.
    drift: f64,
}

struct Smoother {
    gains: Gains,
    /// The level and the trend after each value.
    states: Vec<(f64, f64)>,
    /// Whether it follows the values' logarithms.
    is_relative: bool,
}

/// Gives `see` each state, and returns the sum of squared errors.
fn follow(series: &[f64], (mut level, mut trend): (f64, f64), gains: Gains, mut see: impl FnMut((f64, f64))) -> f64 {
    let step = |value: &f64| {
        trend *= gains.damping;
        let error = value - (level + trend + gains.drift);
        (level, trend) = (level + trend + gains.drift + gains.level * error, trend + gains.level * gains.trend * error);
        see((level, trend));
        error * error
    };
    series.iter().map(step).sum()
}

impl Smoother {
    /// The best of these gains, for any gain of the level.
    fn fit(series: &[f64], choices: &[Gains], is_relative: bool) -> Self {
        let (_, slope) = line(&series[..series.len().min(10)]);
        let start = |gains: Gains| {
            let trend = if gains.trend > 0.0 { slope } else { 0.0 };
            // The higher the gain, the fewer values the first level should rest on.
            let early =
                series.iter().zip(0..).take(50).map(|(value, at)| {
                    (value - (trend + gains.drift) * f64::from(at + 1), (1.0 - gains.level).powi(at))
                });

            (weighted_mean(early), trend)
        };
        let all = choices.iter().flat_map(|gains| LEVEL_GAINS.map(|level| Gains { level, ..*gains }));
        let scored = all.map(|gains| (follow(series, start(gains), gains, drop), gains));
        let (gains, mut states) =
            (scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(choices[0], |(_, gains)| gains), Vec::new());
        follow(series, start(gains), gains, |state| states.push(state));
        Self { gains, states, is_relative }
    }

    fn predict(&self, from: usize, steps: usize) -> f64 {
        let (Gains { damping, drift, .. }, (level, trend)) = (self.gains, self.states[from]);
        let rise = drift * steps as f64 + trend * damping * (1.0 - damping.powi(steps as i32)) / (1.0 - damping);
        // Growth by a share is not trusted to more than quadruple a series.
        if self.is_relative { (level + rise.min(4_f64.ln())).exp() } else { level + rise }
    }
}

pub struct Ensemble(Vec<(Smoother, f64)>);

impl Ensemble {
    pub fn fit(series: &[f64]) -> Self {
        let (flat, (_, slope)) = (Gains { level: 0.0, trend: 0.0, damping: 0.0, drift: 0.0 }, line(series));
        let damped = TREND_GAINS.map(|trend| DAMPINGS.map(|damping| Gains { trend, damping, ..flat })).concat();
        // The trend counts for as much as it stands out from the steps' noise.
        let steps: Vec<_> = series.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let step = mean(steps.iter().copied());
        let noise = mean(steps.iter().map(|it| (it - step).powi(2))) / steps.len() as f64;
        let trust = slope * slope / (slope * slope + 3.0 * noise).max(f64::MIN_POSITIVE);
        let drifting =
            |series: &[f64], drift: f64, is_relative| Smoother::fit(series, &[Gains { drift, ..flat }], is_relative);
        let mut members = vec![
            (drifting(series, slope * trust, false), 1.0),
            (drifting(series, 0.0, false), 0.5),
            (Smoother::fit(series, &damped, false), 1.0),
        ];
        // Half the slope, as in the Theta method. A value near zero would throw logarithms about.
        let (least, most) = series.iter().fold((f64::MAX, 0.0), |(least, most), it| (it.min(least), it.max(most)));
        if least > most / 1000.0 {
            let logs: Vec<_> = series.iter().map(|value| value.ln()).collect();
            members.extend([
                (drifting(&logs, line(&logs).1 / 2.0, true), 1.0),
                (Smoother::fit(&logs, &damped, true), 1.0),
            ]);
        } else {
            members.push((drifting(series, slope / 2.0, false), 1.0));
        }
        Self(members)
    }

    /// What it says of the value `steps` after the one at `from`.
    pub fn predict(&self, from: usize, steps: usize) -> f64 {
        weighted_mean(self.0.iter().map(|(smoother, weight)| (smoother.predict(from, steps), *weight)))
    }
}
