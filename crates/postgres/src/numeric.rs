//! The binary form of `numeric`: digits in base 10,000, with the weight of the first.

use std::fmt::Write;

pub struct Numeric<'a> {
    weight: i32,
    sign: u16,
    scale: usize,
    digits: &'a [[u8; 2]],
}

const NEGATIVE: u16 = 0x4000;

impl<'a> Numeric<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let [_count, weight, sign, scale, digits @ ..] = bytes.as_chunks().0 else { return None };
        let (weight, scale) = (i16::from_be_bytes(*weight).into(), u16::from_be_bytes(*scale).into());
        Some(Self { weight, sign: u16::from_be_bytes(*sign), scale, digits })
    }

    /// The value times ten to the `scale`, if that is a whole number that fits.
    pub fn scaled(&self, scale: u8) -> Option<i128> {
        if self.sign > NEGATIVE {
            return None;
        }
        let (mut value, mut room) = (0_i128, 4 * (self.weight + 1) + i32::from(scale));
        for digit in self.digits.iter().map(|digit| u16::from_be_bytes(*digit)) {
            // Of its four places, those past the scale must be zeros.
            let kept = u32::try_from(room.min(4)).ok()?;
            let dropped = 10_u16.pow(4 - kept);
            if digit % dropped != 0 {
                return None;
            }
            value = value.checked_mul(10_u16.pow(kept).into())?.checked_add((digit / dropped).into())?;
            room -= kept as i32;
        }
        if room > 0 && value != 0 {
            value = value.checked_mul(10_i128.checked_pow(room as u32)?)?;
        }
        Some(if self.sign == NEGATIVE { -value } else { value })
    }

    /// As the server spells it.
    pub fn text(&self) -> Option<String> {
        let mut text = String::from(match self.sign {
            0 => "",
            NEGATIVE => "-",
            0xD000 => return Some("Infinity".into()),
            0xF000 => return Some("-Infinity".into()),
            _ => return Some("NaN".into()),
        });
        let digit = |weight: i32| {
            let found = usize::try_from(self.weight - weight).ok().and_then(|index| self.digits.get(index));
            found.map_or(0, |digit| u16::from_be_bytes(*digit))
        };
        write!(text, "{}", digit(self.weight.max(0))).ok()?;
        (0..self.weight).rev().try_for_each(|weight| write!(text, "{:04}", digit(weight))).ok()?;
        if self.scale > 0 {
            text.push('.');
            let end = text.len() + self.scale;
            (1..=self.scale.div_ceil(4) as i32).try_for_each(|place| write!(text, "{:04}", digit(-place))).ok()?;
            text.truncate(end);
        }
        Some(text)
    }
}
