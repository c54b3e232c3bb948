//! Which period a day is in, in Rust and in SQL.

use std::fmt;
use std::str::FromStr;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use oncommit_core::Dialect;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Grain {
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

impl Grain {
    pub const ALL: [Self; 5] = [Self::Day, Self::Week, Self::Month, Self::Quarter, Self::Year];

    /// The period that is so many after this one.
    pub fn step(self, period: Date, count: i64) -> Date {
        period.saturating_add(match self {
            Self::Day => count.days(),
            Self::Week => count.weeks(),
            Self::Month => count.months(),
            Self::Quarter => (3 * count).months(),
            Self::Year => count.years(),
        })
    }

    /// The lengths of its seasons, shortest first.
    pub fn seasons(self) -> &'static [f64] {
        match self {
            Self::Day => &[7.0, 365.25],
            Self::Week => &[365.25 / 7.0],
            Self::Month => &[12.0],
            Self::Quarter => &[4.0],
            Self::Year => &[],
        }
    }

    /// For a week, that is the one 52 before.
    pub fn year_before(self, period: Date) -> Date {
        if self == Self::Week { self.step(period, -52) } else { Self::Year.step(period, -1) }
    }
}

impl fmt::Display for Grain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Grain {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let named = Self::ALL.into_iter().find(|grain| text.eq_ignore_ascii_case(&grain.to_string()));
        named.ok_or("write day, week, month, quarter or year")
    }
}

pub struct Calendar {
    pub zone: TimeZone,
    /// In days after Monday.
    pub week_start: i8,
    /// In months after January.
    pub year_start: i8,
}

impl Calendar {
    pub fn today(&self) -> Date {
        jiff::ZonedDateTime::new(jiff::Timestamp::now(), self.zone.clone()).date()
    }

    /// The first day of a day's period.
    pub fn period(&self, grain: Grain, day: Date) -> Date {
        let months_into = |length: i8| i64::from((day.month() - 1 - self.year_start).rem_euclid(length));
        match grain {
            Grain::Day => day,
            Grain::Week => Grain::Day
                .step(day, -i64::from((day.weekday().to_monday_zero_offset() - self.week_start).rem_euclid(7))),
            Grain::Month => day.first_of_month(),
            Grain::Quarter => Grain::Month.step(day.first_of_month(), -months_into(3)),
            Grain::Year => Grain::Month.step(day.first_of_month(), -months_into(12)),
        }
    }

    /// As `period`, of SQL for a date.
    pub fn period_sql(&self, dialect: &dyn Dialect, grain: Grain, day: &str) -> String {
        match grain {
            Grain::Day => day.into(),
            Grain::Week => dialect.week_of(day, self.week_start),
            Grain::Month => dialect.first_of("month", day, 0),
            _ => dialect.first_of(&grain.to_string(), day, self.year_start),
        }
    }
}
