use super::*;

fn ask(series: &[f64], periods: &[f64], ahead: usize) -> (Method, Vec<Estimate>) {
    forecast(series, Question { periods, ahead, level: 0.8 }).unwrap()
}

/// Even in 0 to 1, and the same at each run.
fn noise(at: usize) -> f64 {
    ((at as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(31).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 11)
        as f64
        / (1_u64 << 53) as f64
}

#[test]
fn a_season_that_grows_with_its_series_goes_on_growing() {
    let value = |at: usize| (100.0 + 5.0 * at as f64) * if at % 12 == 11 { 2.0 } else { 1.0 };
    let (_, estimates) = ask(&Vec::from_iter((0..60).map(value)), &[12.0], 12);
    assert!(estimates.iter().zip(60..).all(|(it, at)| (it.value / value(at) - 1.0).abs() < 0.05), "{estimates:?}");
}

#[test]
fn weekly_and_yearly_seasons_are_found_together() {
    let value = |at: usize| [1.0, 1.0, 1.0, 1.0, 1.5, 2.0, 0.0][at % 7] * if at % 365 > 335 { 300.0 } else { 100.0 };
    let series = Vec::from_iter((0..1040).map(|at| value(at) * (0.9 + 0.2 * noise(at))));
    let (_, estimates) = ask(&series, &[7.0, 365.25], 50);
    assert!(
        [5, 6, 40, 41]
            .iter()
            .all(|&step| (estimates[step].value - value(1040 + step)).abs() <= 0.15 * value(1040 + step))
    );
}

#[test]
fn sparse_demand_gets_its_rate() {
    let (method, estimates) =
        ask(&Vec::from_iter((0..200).map(|at| if noise(at) < 0.2 { 10.0 } else { 0.0 })), &[7.0], 14);
    assert_eq!(method, Method::Sparse);
    assert!(
        (1.0..3.5).contains(&mean(estimates.iter().map(|it| it.value))) && estimates.iter().all(|it| it.low == 0.0)
    );
}

#[test]
fn any_series_gets_finite_numbers_in_order() {
    let shapes: [fn(usize) -> f64; 8] = [
        |_| 0.0,
        |_| 7.0,
        |at| noise(at) - 0.5,
        |at| (40.0 - at as f64).max(0.0),
        |at| f64::from(at == 3),
        |at| 1e300 * noise(at),
        |at| 1.5_f64.powi(at as i32),
        |at| f64::from(at % 12 == 0),
    ];
    for (shape, length) in shapes.iter().flat_map(|shape| (2..60).map(move |length| (shape, length))) {
        let series = Vec::from_iter((0..length).map(shape));
        let floor = if series.iter().all(|value| *value >= 0.0) { 0.0 } else { f64::MIN };
        for periods in [&[][..], &[4.0], &[7.0, 365.25], &[12.0]] {
            let is_sound =
                |it: &Estimate| floor <= it.low && it.low <= it.value && it.value <= it.high && it.high.is_finite();
            assert!(ask(&series, periods, 30).1.iter().all(is_sound), "{series:?}");
        }
    }
}
