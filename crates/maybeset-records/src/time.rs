//! Reading the time of a record.

use std::time::UNIX_EPOCH;

/// Smaller numbers are seconds. As milliseconds, this is a time in 1973.
const MILLISECONDS_FROM: u64 = 100_000_000_000;
/// Times end in the year 2286, so that `20240301120000` is not taken for milliseconds.
const LATEST: u64 = 10_000_000_000_000;

/// Gives the time in milliseconds since 1970.
pub fn parse(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text).ok()?.trim();
    let time = if text.contains(':') { calendar(text) } else { epoch(text) };
    time.filter(|&time| time < LATEST)
}

fn epoch(text: &str) -> Option<u64> {
    let number = text.parse().ok().filter(|number: &f64| *number >= 0.0 && !is_date(text))?;
    // Rounding to microseconds first keeps 0.007 s from coming out just under 7 ms.
    let in_seconds = number < MILLISECONDS_FROM as f64;
    Some(if in_seconds { (number * 1e6).round() as u64 / 1000 } else { number as u64 })
}

/// As seconds, `20240301` would be in August 1970, and the next day a second later.
fn is_date(text: &str) -> bool {
    let Some(number) = text.parse::<u32>().ok().filter(|_| text.len() == 8) else { return false };
    let (year, month, day) = (number / 10_000, number / 100 % 100, number % 100);
    (1970..2100).contains(&year) && (1..=12).contains(&month) && (1..=31).contains(&day)
}

fn calendar(text: &str) -> Option<u64> {
    // Python's and Java's logs have a comma before the fraction.
    let text = text.to_ascii_uppercase().replace(',', ".");
    // The parser knows only UTC, so the offset is taken off first.
    let (local, ahead) = match text.rfind(['+', '-']).filter(|&at| at > "2000-01-01".len()) {
        Some(at) => (&text[..at], offset(&text[at..])?),
        None => (text.strip_suffix("UTC").unwrap_or(&text), 0),
    };
    let time = humantime::parse_rfc3339_weak(local.trim_end()).ok()?;
    (time.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64).checked_add_signed(-ahead)
}

/// Parses `+08:00`, `+0800` or `+08` into milliseconds.
fn offset(text: &str) -> Option<i64> {
    let (hours, minutes) = text.split_at_checked(3)?;
    let minutes = match minutes.strip_prefix(':').unwrap_or(minutes) {
        "" => 0,
        minutes => minutes.parse::<u8>().ok().filter(|&count| count < 60 && minutes.len() == 2)?,
    };
    let hours = hours[1..].parse::<u8>().ok().filter(|&count| count < 24)?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some(sign * (60 * i64::from(hours) + i64::from(minutes)) * 60_000)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn spellings_of_a_time_agree() {
        for text in [
            "2024-03-01T12:00:00.007Z",
            "2024-03-01t12:00:00.007999z",
            "2024-03-01 12:00:00.007",
            "2024-03-01 12:00:00,007",
            "2024-03-01 12:00:00.007 UTC",
            "2024-03-01T20:00:00.007+08:00",
            "2024-03-01 17:30:00.007 +0530",
            "2024-03-01 07:00:00.007-05",
            "2024-02-29T23:30:00.007-12:30",
            "1709294400.007",
            " 1709294400007 ",
            "1.709294400007e9",
        ] {
            assert_eq!(parse(text.as_bytes()), Some(1_709_294_400_007), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_time() {
        for text in [
            "",
            "-1",
            "NaN",
            "inf",
            "1709294400007000",
            "20240301120000",
            "20240301",
            "2024-03-01",
            "01/03/2024 12:00:00",
            "2024-02-30T12:00:00Z",
            "2024-03-01T12:00:00+25:00",
            "2024-03-01T12:00:00+é",
            "2024-03-01 12:00:00 PST",
        ] {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }
}
