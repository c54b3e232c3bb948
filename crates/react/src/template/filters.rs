//! Money and dates in templates.

use jiff::tz::TimeZone;
use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind, State, Value};

use super::context::spell;

pub fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.into())
}

fn text(state: &State, value: &Value) -> Result<String, Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(spell(state, value)) }
}

/// `1,234.50`, rounded half away from zero on the digits themselves.
pub fn money(state: &State, value: &Value, places: Option<usize>, options: Kwargs) -> Result<String, Error> {
    let (amount, places) = (text(state, value)?, places.or(options.get("places")?).unwrap_or(2).min(18));
    let thousands = options.get::<Option<&str>>("thousands")?.unwrap_or(",");
    let point = options.get::<Option<&str>>("point")?.unwrap_or(".");
    options.assert_all_used()?;
    if amount.is_empty() {
        return Ok(amount);
    }
    let amount = amount.parse::<f64>().ok().filter(|_| amount.contains(['e', 'E'])).map_or(amount, |it| it.to_string());
    let (whole, fraction) =
        amount.trim_start_matches('-').split_once('.').unwrap_or((amount.trim_start_matches('-'), ""));
    let scaled = format!("{whole}{fraction:0<width$.width$}", width = places + 1).parse::<u128>();
    let rounded = scaled.map_err(|_| invalid("money takes a number"))?.saturating_add(5) / 10;
    let digits = format!("{rounded:0width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let sign = if amount.starts_with('-') && rounded > 0 { "-" } else { "" };
    Ok([sign, &groups.join(thousands), if places > 0 { point } else { "" }, fraction].concat())
}

/// Takes a date, a time or seconds since 1970. A time with no offset is taken as UTC.
pub fn date(state: &State, value: &Value, format: Option<&str>, zone: Option<&str>) -> Result<String, Error> {
    let text = text(state, value)?;
    if text.is_empty() {
        return Ok(text);
    }
    let zone = zone.filter(|_| text.len() != "2027-01-05".len() || value.is_integer());
    let format = || {
        let moment = match (value.as_i64(), text.parse::<jiff::Timestamp>()) {
            (Some(seconds), _) => jiff::Timestamp::from_second(seconds)?,
            (_, Ok(moment)) => moment,
            _ => jiff::tz::Offset::UTC.to_timestamp(text.parse()?)?,
        };
        let zoned = jiff::ZonedDateTime::new(moment, zone.map_or(Ok(TimeZone::UTC), TimeZone::get)?);
        jiff::fmt::strtime::format(format.unwrap_or("%-d %B %Y"), &zoned)
    };
    format().map_err(|error| invalid(error.to_string()))
}
