//! Finds seasons, takes them out and puts them back.
//!
//! A season is shrunk by the share of it that noise would explain, so a series without one is left
//! as it is, and no test has to decide.

use crate::{line, mean, weighted_mean};

/// A value in a phase with a smaller factor, such as a day on which the shop is shut, says nothing of the level.
const LEAST_FACTOR: f64 = 0.05;

/// Seasons drift, so a round of one counts for this share of the next. A week counts by fours.
const DECAY: f64 = 0.8;

struct Season {
    period: f64,
    /// For each phase, how far it lies from the trend: as a share of that, or as an amount.
    effects: Vec<f64>,
    /// How many numbers were in effect fitted for it.
    freedom: f64,
}

pub struct Seasons {
    /// Whether seasons grow with the level, as they do for what cannot be negative.
    are_factors: bool,
    all: Vec<Season>,
    length: usize,
}

impl Season {
    fn phase(period: f64, at: usize) -> usize {
        ((at as f64 % period).round() as usize) % period as usize
    }

    fn effect(&self, at: usize) -> f64 {
        self.effects[Self::phase(self.period, at)]
    }

    fn find(series: &[f64], period: f64, are_factors: bool) -> Self {
        let (trend, phases) = (trend(series, period as usize), period as usize);
        let mut seen = vec![Vec::new(); phases];
        for (at, (value, trend)) in
            series.iter().zip(trend).enumerate().filter(|(_, (_, it))| !are_factors || *it > 0.0)
        {
            let weight = DECAY.powf((series.len() - at) as f64 / if phases == 7 { 28.0 } else { period });
            seen[Self::phase(period, at)].push((if are_factors { value / trend - 1.0 } else { value - trend }, weight));
        }
        // A day of the year is seen too seldom to stand alone, so it shares with its neighbours.
        let reach = phases / 100;
        let pooled = |phase: usize| {
            (0..=2 * reach).flat_map(|near| seen[(phase + phases + near - reach) % phases].clone()).collect()
        };
        let pooled: Vec<Vec<_>> = (0..phases).map(pooled).collect();
        let mut effects: Vec<_> = pooled.iter().map(|seen| weighted_mean(seen.iter().copied())).collect();
        let doubt = |(seen, effect): (&Vec<(f64, f64)>, &f64)| {
            let worth =
                seen.iter().map(|it| it.1).sum::<f64>().powi(2) / seen.iter().map(|it| it.1 * it.1).sum::<f64>();
            (worth > 1.01).then(|| {
                weighted_mean(seen.iter().map(|(it, weight)| ((it - effect).powi(2), *weight))) / (worth - 1.0)
            })
        };
        let (noise, centre) = (mean(pooled.iter().zip(&effects).filter_map(doubt)), mean(effects.iter().copied()));
        let signal = mean(effects.iter().map(|effect| (effect - centre).powi(2)));
        let kept = if signal > 0.0 { (1.0 - noise / signal).max(0.0) } else { 0.0 };
        let scale = if are_factors { (1.0 + centre).max(f64::EPSILON) } else { 1.0 };
        let is_shut =
            |seen: &[(f64, f64)]| are_factors && seen.len() > 3 && seen.iter().all(|(effect, _)| *effect == -1.0);
        for (effect, seen) in effects.iter_mut().zip(&pooled) {
            *effect = if is_shut(seen) { -1.0 } else { kept * (*effect - centre) / scale };
        }
        Self { period, effects, freedom: kept * (phases / (2 * reach + 1)) as f64 }
    }
}

/// A centred moving average, carried on to both ends along its slope there.
fn trend(series: &[f64], window: usize) -> Vec<f64> {
    let half = window / 2;
    let average = |run: &[f64]| {
        (run.iter().sum::<f64>() - if window.is_multiple_of(2) { (run[0] + run[2 * half]) / 2.0 } else { 0.0 })
            / window as f64
    };
    let middle: Vec<_> = series.windows(2 * half + 1).map(average).collect();
    let (near, last) = (window.min(middle.len()), middle.len() - 1);
    let (early, late) = (line(&middle[..near]).1, line(&middle[middle.len() - near..]).1);
    let before = (1..=half).rev().map(|steps| middle[0] - early * steps as f64);
    before.chain(middle.iter().copied()).chain((1..=half).map(|steps| middle[last] + late * steps as f64)).collect()
}

impl Seasons {
    /// Also gives the series without them. A season must have been seen twice.
    pub fn take_out(series: &[f64], periods: &[f64]) -> (Self, Vec<f64>) {
        let (are_factors, mut adjusted) = (series.iter().all(|value| *value >= 0.0), series.to_vec());
        let mut all = Vec::new();
        for &period in periods.iter().filter(|period| series.len() >= 2 * **period as usize) {
            let season = Season::find(&adjusted, period, are_factors);
            let mut last = mean(adjusted.iter().copied().take(period as usize));
            for (at, value) in adjusted.iter_mut().enumerate() {
                last = match season.effect(at) {
                    effect if !are_factors => *value - effect,
                    effect if 1.0 + effect < LEAST_FACTOR => last,
                    effect => *value / (1.0 + effect),
                };
                *value = last;
            }
            all.push(season);
        }
        (Self { are_factors, all, length: series.len() }, adjusted)
    }

    pub fn put_back(&self, at: usize, value: f64) -> f64 {
        let effects = self.all.iter().map(|season| season.effect(at));
        effects.fold(
            value,
            |value, effect| if self.are_factors { value * (1.0 + effect).max(0.0) } else { value + effect },
        )
    }

    /// The share of the series' values that went into fitting them.
    pub fn freedom(&self) -> f64 {
        self.all.iter().map(|season| season.freedom).sum::<f64>() / self.length as f64
    }
}
