//! Puts a client's parameters into its statement, each as a quoted literal of its type.

use bytes::{Buf, Bytes};
use oncommit_core::render::{self, MICROS_PER_DAY};
use oncommit_core::sql::{join, list, literal, respell};

use crate::cells::{EPOCH_MICROS, is_binary};
use crate::types::{self, Kind, TYPES, Type};
use crate::wire::{Fault, Result};

/// Once they are in.
const MOST_BYTES: usize = 8 << 20;
const OID: u32 = 26;
const JSONB: u32 = 3802;

/// Replaces each `$n`.
fn replace(sql: &str, mut value: impl FnMut(usize) -> String) -> String {
    let mut follows_dollar = false;
    respell(sql, |word, rest| {
        let is_dollar = word == "$" && rest.starts_with(|c: char| c.is_ascii_digit());
        match std::mem::replace(&mut follows_dollar, is_dollar) {
            true => Some(word.parse::<u16>().map_or_else(|_| format!("${word}"), |number| value(number.into()))),
            false => is_dollar.then(String::new),
        }
    })
}

pub fn count(sql: &str) -> usize {
    let mut most = 0;
    replace(sql, |number| {
        most = most.max(number);
        String::new()
    });
    most
}

pub fn bind(sql: &str, types: &[u32], values: &[Option<Bytes>], formats: &[i16]) -> Result<String> {
    if values.len() != types.len() {
        return Err(Fault::new(
            "42P02",
            format!("the statement takes {} parameters, and was given {}", types.len(), values.len()),
        ));
    }
    let one = |(index, (oid, value)): (usize, (&u32, &Option<Bytes>))| {
        let unread = || Fault::new("22P03", format!("cannot read parameter ${} in its type", index + 1));
        spell(*oid, value.as_deref(), is_binary(formats, index)).ok_or_else(unread)
    };
    let (literals, mut bytes) = (types.iter().zip(values).enumerate().map(one).collect::<Result<Vec<_>>>()?, 0);
    let bound = replace(sql, |number| {
        let literal = literals.get(number.wrapping_sub(1)).map_or("$0", String::as_str);
        bytes += literal.len();
        if bytes > MOST_BYTES { String::new() } else { format!("({literal})") }
    });
    if bytes > MOST_BYTES {
        Err(Fault::new("54000", "the statement is too long with its parameters in it"))
    } else {
        Ok(bound)
    }
}

fn spell(oid: u32, bytes: Option<&[u8]>, is_binary: bool) -> Option<String> {
    let (ty, is_array) = types::of_oid(if oid == OID { 20 } else { oid }).unwrap_or((&TYPES[0], false));
    // Binary jsonb starts with a version.
    let bytes = bytes.map(|bytes| bytes.strip_prefix(&[1]).filter(|_| oid == JSONB && is_binary).unwrap_or(bytes));
    let text = |bytes: &[u8]| if is_binary { decode(ty, bytes) } else { String::from_utf8(bytes.into()).ok() };
    match bytes {
        None if is_array => Some(format!("CAST(NULL AS {}[])", ty.duckdb[0])),
        None if oid == 0 => Some("NULL".into()),
        None => Some(format!("CAST(NULL AS {})", ty.duckdb[0])),
        Some(bytes) if is_array => {
            let items = if is_binary { binary_items(bytes, text)? } else { text_items(&text(bytes)?)? };
            let items = items.iter().map(|item| item.as_ref().map_or(Some("NULL".into()), |text| typed(ty, text)));
            Some(format!("[{}]", list(items.collect::<Option<Vec<_>>>()?, |item| item)))
        }
        Some(bytes) => typed(ty, &text(bytes)?),
    }
}

/// Text is left without a type, to take that of what it meets.
fn typed(ty: &Type, text: &str) -> Option<String> {
    let (digits, quoted) = (text.trim_start_matches('-'), Some(literal(text)).filter(|_| !text.contains('\0'))?);
    let (digits, exponent) = digits.split_once(['e', 'E']).unwrap_or((digits, "0"));
    let ((whole, fraction), exponent) =
        (digits.split_once('.').unwrap_or((digits, "")), exponent.parse::<i16>().unwrap_or(i16::MAX));
    let scale = fraction.len().saturating_add_signed(-isize::from(exponent));
    let precision = whole.trim_start_matches('0').len() + exponent.max(0) as usize + scale;
    Some(match ty.kind {
        Kind::Text => quoted,
        Kind::Bytes => format!("unhex({})", literal(text.strip_prefix("\\x")?)),
        Kind::Numeric if digits.contains(char::is_alphabetic) || precision > 38 => {
            format!("CAST({quoted} AS double)")
        }
        Kind::Numeric => format!("CAST({quoted} AS decimal({}, {scale}))", precision.max(1)),
        _ => format!("CAST({quoted} AS {})", ty.duckdb[0]),
    })
}

/// A binary value as text.
fn decode(ty: &Type, mut bytes: &[u8]) -> Option<String> {
    let integer = |bytes: &[u8]| {
        (1..=8)
            .contains(&bytes.len())
            .then(|| bytes.iter().fold(-i64::from(bytes[0] >> 7), |it, byte| it << 8 | i64::from(*byte)))
    };
    let moment = |micros: Option<i64>, zone| Some(render::moment(micros?.checked_add(EPOCH_MICROS)?, zone));
    match ty.kind {
        Kind::Text | Kind::Json => String::from_utf8(bytes.into()).ok(),
        Kind::Bool => Some((integer(bytes)? != 0).to_string()),
        Kind::Int => Some(integer(bytes)?.to_string()),
        Kind::Float if ty.size == 4 => Some(format!("{:?}", bytes.try_get_f32().ok()?)),
        Kind::Float => Some(format!("{:?}", bytes.try_get_f64().ok()?)),
        Kind::Bytes => Some(format!("\\x{}", hex::encode(bytes))),
        Kind::Uuid => Some(hex::encode(bytes)),
        Kind::Date => moment(integer(bytes)?.checked_mul(MICROS_PER_DAY), ""),
        Kind::Time => Some(render::moment(integer(bytes)?, "").split_once(' ')?.1.into()),
        Kind::Timestamp => moment(integer(bytes), ""),
        Kind::TimestampTz => moment(integer(bytes), "+00"),
        Kind::Interval => {
            let (micros, days, months) =
                (bytes.try_get_i64().ok()?, bytes.try_get_i32().ok()?, bytes.try_get_i32().ok()?);
            Some(format!("{months} months {days} days {micros} microseconds"))
        }
        Kind::Numeric => {
            let numbers: Vec<_> = bytes.chunks(2).map(integer).collect::<Option<_>>()?;
            let [_, weight @ -20..20, sign @ (0 | 0x4000), scale @ 0..80, ref groups @ ..] = numbers[..] else {
                return None;
            };
            let group = |power: i64| format!("{:04}", groups.get((weight - power) as usize).unwrap_or(&0));
            let (whole, fraction) =
                (join((0..=weight).rev(), "", group), join(1..=(scale + 3) / 4, "", |place| group(-place)));
            let (sign, point) = (if sign == 0 { "" } else { "-" }, if scale == 0 { "" } else { "." });
            Some(format!("{sign}{:0>1}{point}{}", whole.trim_start_matches('0'), fraction.get(..scale as usize)?))
        }
    }
}

/// Of an array with one dimension.
fn binary_items(mut bytes: &[u8], text: impl Fn(&[u8]) -> Option<String>) -> Option<Vec<Option<String>>> {
    let mut items = Vec::new();
    bytes = match bytes.try_get_i32().ok()? {
        0 => &[],
        1 => bytes.get(16..)?,
        _ => return None,
    };
    while let Ok(length) = bytes.try_get_i32() {
        let item = usize::try_from(length).ok().map(|length| text(bytes.split_off(..length)?));
        items.push(item.map_or(Some(None), |item| item.map(Some))?);
    }
    Some(items)
}

pub fn text_items(array: &str) -> Option<Vec<Option<String>>> {
    let inside = array.strip_prefix('{')?.strip_suffix('}').filter(|inside| !inside.starts_with('{'))?;
    let (mut items, mut item, mut characters) =
        (Vec::new(), String::new(), inside.chars().chain((!inside.is_empty()).then_some(',')));
    let (mut is_quoted, mut was_quoted) = (false, false);
    while let Some(character) = characters.next() {
        match character {
            '\\' => item.extend(characters.next()),
            '"' => (is_quoted, was_quoted) = (!is_quoted, true),
            ',' if !is_quoted => {
                items.push(Some(std::mem::take(&mut item)).filter(|it| std::mem::take(&mut was_quoted) || it != "NULL"))
            }
            _ => item.push(character),
        }
    }
    Some(items)
}

#[test]
fn fuzz_statements_and_parameters() {
    let samples = [
        &b"SET a TO 'b'; DECLARE c CURSOR FOR SELECT '{1,\"x\"}'::int[], $1; FETCH 5 FROM c"[..],
        b"\0\x02\0\0\x40\0\0\x02\0\x0c\x13\x88",
        b"\0\0\0\x01\0\0\0\0\0\0\0\x14\0\0\0\x01\0\0\0\x01\0\0\0\x08\0\0\0\0\0\0\0\x07",
        b"{a,\"b\",NULL}",
        &[1; 16],
        &[1; 8],
    ];
    oncommit_fuzz::bytes(&samples, |input| {
        let (sql, value) = (String::from_utf8_lossy(input), [Some(Bytes::copy_from_slice(input))]);
        _ = (
            crate::statement::split(&sql),
            crate::literals::translate(&sql),
            count(&sql),
            bind(&sql, &[25], &value, &[0]),
        );
        for oid in [16, 17, 20, 23, 701, 1016, 1009, 1082, 1083, 1114, 1184, 1186, 1700, 2950, 3802] {
            _ = [0, 1].map(|format| bind("SELECT $1", &[oid], &value, &[format]));
        }
    });
}
