//! Reads SQL's own spellings of dates, times and decimals, and only where that is exact.
//!
//! These run for every value of a copy, and must refuse what a general parser would round or guess.

use jiff::civil::{Date, DateTime, Time};

use crate::render::MICROS_PER_DAY;

fn digits(text: &[u8]) -> Option<i32> {
    text.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + i32::from(digit - b'0')))
}

/// `2027-01-05`, as days since 1970.
pub fn day(text: &[u8]) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text else { return None };
    let date = Date::new(digits(&text[..4])? as i16, digits(&text[5..7])? as i8, digits(&text[8..])? as i8).ok()?;
    Some(DateTime::from(date).duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_hours() / 24)
}

/// `18:46`, with any seconds and fraction, as microseconds since midnight.
pub fn clock(text: &[u8]) -> Option<i64> {
    let (second, fraction) = match text {
        [_, _, b':', _, _] => (0, &[][..]),
        [_, _, b':', _, _, b':', _, _] => (digits(&text[6..])?, &[][..]),
        [_, _, b':', _, _, b':', _, _, b'.', fraction @ ..] if (1..=9).contains(&fraction.len()) => {
            (digits(&text[6..8])?, fraction)
        }
        _ => return None,
    };
    let nanos = Some(digits(fraction)? * 10_i32.pow(9 - fraction.len() as u32)).filter(|nanos| nanos % 1000 == 0)?;
    let time = Time::new(digits(&text[..2])? as i8, digits(&text[3..5])? as i8, second as i8, nanos).ok()?;
    Some(time.duration_since(Time::midnight()).as_micros() as i64)
}

/// A day and any time of it, as microseconds since 1970.
pub fn moment(text: &[u8]) -> Option<i64> {
    let (date, rest) = text.split_at_checked(10)?;
    let time = match rest {
        [] => 0,
        [b' ' | b'T', time @ ..] => clock(time)?,
        _ => return None,
    };
    Some(day(date)? * MICROS_PER_DAY + time)
}

/// `-12.50`, times ten to the `scale`, if that is a whole number.
pub fn decimal(text: &[u8], scale: u8) -> Option<i128> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let mut parts = text.splitn(2, |byte| *byte == b'.');
    let (whole, fraction) = (parts.next().filter(|whole| !whole.is_empty())?, parts.next().unwrap_or_default());
    let (kept, dropped) = fraction.split_at(fraction.len().min(scale.into()));
    let add = |value: i128, digit: &u8| value.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    let value = whole.iter().chain(kept).try_fold(0, add).filter(|_| dropped.iter().all(|digit| *digit == b'0'))?;
    value.checked_mul(sign * 10_i128.pow(u32::from(scale) - kept.len() as u32))
}

#[test]
fn fuzz_dates_and_numbers() {
    oncommit_fuzz::bytes(&["2027-01-05 18:46:07.123456", "0000-00-00", "18:46", "-12.50"], |text| {
        _ = (clock(text), decimal(text, 0), decimal(text, 38));
        if let Some(micros) = moment(text).filter(|_| !text.starts_with(b"0000")) {
            assert_eq!(moment(crate::render::moment(micros, "").as_bytes()), Some(micros));
        }
    });
}
