//! Counts, rates, sizes and times as people type them. The core checks their ranges.

use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Parses a decimal number times 10^`shift`, rounding once, so that `0.1%` equals `0.001` exactly.
fn shifted(text: &str, shift: i32) -> Option<f64> {
    let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    format!("{digits}e{}", exponent.parse::<i32>().ok()?.checked_add(shift)?).parse().ok()
}

/// `1000000`, `1_000_000`, `1,000,000`, `1e6` or `1M`.
pub fn count(text: &str) -> Result<u64, String> {
    let (number, shift) = match text.chars().last().map(|last| last.to_ascii_uppercase()) {
        Some('K') => (&text[..text.len() - 1], 3),
        Some('M') => (&text[..text.len() - 1], 6),
        Some('G' | 'B') => (&text[..text.len() - 1], 9),
        Some('T') => (&text[..text.len() - 1], 12),
        _ => (text, 0),
    };
    // A comma anywhere else is a decimal comma, and `1,5M` must not become fifteen million.
    let grouped = number.split(',').skip(1).all(|group| group.len() == 3);
    shifted(&number.replace(['_', ','], ""), shift)
        .filter(|count| grouped && count.fract() == 0.0 && (0.0..u64::MAX as f64).contains(count))
        .map(|count| count as u64)
        .ok_or_else(|| "expected a whole number from 1 to 10^13, such as 1000000, 1e6 or 1M".into())
}

/// `0.01`, `1e-2` or `1%`.
pub fn rate(text: &str) -> Result<f64, String> {
    let rate = text.strip_suffix('%').map_or(text.parse().ok(), |percent| shifted(percent, -2));
    rate.ok_or_else(|| "expected a number such as 0.01, 1e-2 or 1%".into())
}

/// `500ms`, `90s`, `10m`, `1h30m` or `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    // The parser takes a capital M for months, and whoever types it means minutes.
    humantime::parse_duration(&text.to_ascii_lowercase()).map_err(|_| {
        "expected a length of time with its unit, such as 90s, 10m, 1h30m or 7d".into()
    })
}

/// `4096`, `100M`, `100MB` or `1.5GiB`, in bytes.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let expected = "expected a size from 64 bytes to 16,000 PiB, such as 4096, 100MB or 1.5GiB";
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000u64), |unit| (unit, 1024));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|&known| known == prefix);
    let scale = base.pow(power.ok_or(expected)? as u32);
    let bytes = number.trim().parse::<f64>().map_err(|_| expected)? * scale as f64;
    if (0.0..u64::MAX as f64).contains(&bytes) { Ok(bytes.round() as u64) } else { Err(expected) }
}

/// One of `all`, by its name.
pub fn choice<T>(all: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + FromStr<Err = maybeset::Error> + Send + Sync,
{
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(|name| name.parse())
}

/// A rate or an expectation, to three significant digits.
pub fn brief(number: f64) -> String {
    format!("{:?}", format!("{number:.2e}").parse().unwrap_or(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_count_agree() {
        for text in ["2500000", "2_500_000", "2,500,000", "2.5e6", "2.5M", "2500k", "0.0025G"] {
            assert_eq!(count(text), Ok(2_500_000), "{text}");
        }
        for text in ["", "M", "-1", "1.5", "1,5M", "1e30", "ten", "NaN", "infM", "é"] {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_is_decimal_unless_its_unit_has_an_i() {
        for text in ["1500000", "1.5e6", "1.5M", "1.5 MB", "1500kb", "1500000B"] {
            assert_eq!(size(text), Ok(1_500_000), "{text}");
        }
        assert_eq!(size("1.5GiB"), Ok(3 << 29));
        for text in ["", "MB", "-1", "1,5M", "1e30", "NaN", "inf", "3 bits", "é"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn spellings_of_a_rate_agree() {
        for text in ["0.0007", "7e-4", "0.07%", "7E-2%", ".07 %"] {
            assert_eq!(rate(text), Ok(0.0007), "{text}");
        }
        assert!(rate("%").is_err() && rate("0,01").is_err());
    }
}
