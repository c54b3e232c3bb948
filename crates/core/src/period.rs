//! Lengths of time and rates, as a config writes them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::Deserialize;

const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

impl Period {
    pub fn micros(self) -> i64 {
        self.0.as_micros() as i64
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<Span>();
        let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
        let length = length.and_then(|length| Duration::try_from(length).ok()).filter(|length| *length <= LONGEST);
        length.map(Self).ok_or_else(|| format!("`{text}` is no length of time: write one such as 30s, 15m, 2h or 3d"))
    }
}

/// The time between one message and the next.
#[derive(Debug, Clone, Copy, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Rate(pub Period);

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let read = || {
            let (count, period) = text.split_once('/')?;
            let one = if period.trim().starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
            let gap = Period::try_from(format!("{one}{period}")).ok()?.0.checked_div(count.trim().parse().ok()?)?;
            Some(Self(Period(gap))).filter(|rate| rate.0.micros() > 0)
        };
        read().ok_or_else(|| format!("`{text}` is no rate: write one such as 10/s, 100/min or 500/day"))
    }
}

#[test]
fn periods_and_rates_are_read_as_people_write_them() {
    let seconds = |text: &str| Period::try_from(text.to_owned()).ok().map(|it| it.0.as_secs());
    assert_eq!(
        ["15m", "3D", "1h 30min", "30", "-1s", "1mo"].map(seconds),
        [Some(900), Some(259_200), Some(5400), None, None, None]
    );
    let gap = |text: &str| Rate::try_from(text.to_owned()).ok().map(|it| it.0.0.as_millis());
    assert_eq!(
        ["100/min", "5 / 10s", "24/day", "0/s", "9"].map(gap),
        [Some(600), Some(2000), Some(3_600_000), None, None]
    );
}

#[test]
fn fuzz_periods_and_rates() {
    oncommit_fuzz::text(&["1h 30min", "3d", "PT5S", "100/min", "5 / 10s"], |text| {
        _ = (Period::try_from(text.to_owned()), Rate::try_from(text.to_owned()));
    });
}
