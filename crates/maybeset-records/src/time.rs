//! Reading the time of a record.

use std::ops::{Range, RangeBounds};
use std::time::UNIX_EPOCH;

/// Times end in the year 2286, which keeps the ranges of the epoch's units apart.
const LATEST: u64 = 10_000_000_000_000;

/// The days from 1900 that a spreadsheet writes for the years from 1970 to 2099.
const SPREADSHEET_DAYS: Range<f64> = 25_569.0..73_051.0;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Gives the time in milliseconds since 1970, or says what the text is instead. A count of seconds may
/// pass through a spreadsheet's range of days, so only the first time is refused for lying in it.
pub fn parse(text: &[u8], is_first: bool) -> Result<u64, &'static str> {
    const NO_TIME: &str = "is not a time such as 2024-03-01T12:00:00Z, or one from the epoch";
    let text = str::from_utf8(text).map_err(|_| NO_TIME)?.trim();
    let text = text.trim_start_matches('[').trim_end_matches(']');
    let time = match text.parse::<f64>() {
        Ok(days) if is_first && SPREADSHEET_DAYS.contains(&days) => {
            return Err("looks like a spreadsheet's count of days; format the column as a date, \
                        such as 2024-03-01 12:00:00");
        }
        // As seconds, `20240301` would be in August 1970, and the next day a second later.
        Ok(number) if matches!(text.len(), 8 | 12 | 14) && !text.contains('.') => {
            calendar(text).filter(|_| text < "21").or_else(|| epoch(text, number))
        }
        Ok(number) => epoch(text, number),
        Err(_) if has_day_or_month_first(text) => {
            return Err(
                "is not a time that can be read, as its day and month could be either way \
                        round; put the year first",
            );
        }
        Err(_) => calendar(text),
    };
    time.filter(|&time| time < LATEST).ok_or(NO_TIME)
}

/// Each unit has a range of its own. That of milliseconds starts in 1973, as do those of finer units.
fn epoch(text: &str, number: f64) -> Option<u64> {
    let whole = || text.parse().unwrap_or(number as u64);
    match number {
        // Rounding to microseconds first keeps 0.007 s from coming out just under 7 ms.
        0.0..1e11 => Some((number * 1e6).round() as u64 / 1000),
        1e11..1e14 => Some(whole()),
        1e14..1e17 => Some(whole() / 1000),
        1e17..1e19 => Some(whole() / 1_000_000),
        _ => None,
    }
}

fn has_day_or_month_first(text: &str) -> bool {
    let mut text = Scanner(text);
    let mut part = || text.number(1..=2).is_some() && text.one_of("/.-");
    part() && part()
}

fn calendar(text: &str) -> Option<u64> {
    let mut text = Scanner(text);
    let (year, month, day) = text.date()?;
    let (mut hour, mut minute, mut second, mut millis) = (0, 0, 0, 0);
    if !text.0.is_empty() {
        let _ = text.one_of("Tt:_") || text.spaces();
        hour = text.number(1..=2)?;
        text.one_of(":");
        minute = text.number(2..=2)?;
        if text.one_of(":") || text.0.starts_with(|next: char| next.is_ascii_digit()) {
            second = text.number(2..=2)?;
            // Python's and Java's logs have a comma before the fraction.
            millis = if text.one_of(".,") { text.millis()? } else { 0 };
        }
        text.spaces();
        if let Some(half) = text.word(&["am", "pm"]) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half)?;
        }
    }
    let ahead = text.offset()?;
    let utc = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z");
    let since = humantime::parse_rfc3339(&utc).ok()?.duration_since(UNIX_EPOCH).ok()?;
    (since.as_millis() as u64 + u64::from(millis)).checked_add_signed(-ahead)
}

/// The text that is still to be read.
struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    fn one_of(&mut self, characters: &str) -> bool {
        self.0.strip_prefix(|next| characters.contains(next)).map(|rest| self.0 = rest).is_some()
    }

    fn spaces(&mut self) -> bool {
        let len = self.0.len();
        self.0 = self.0.trim_start();
        self.0.len() < len
    }

    /// Takes one of these words in any case, and gives its index.
    fn word(&mut self, words: &[&str]) -> Option<u32> {
        let starts =
            |word: &&str| self.0.get(..word.len()).is_some_and(|s| s.eq_ignore_ascii_case(word));
        let index = words.iter().position(starts)?;
        self.0 = &self.0[words[index].len()..];
        Some(index as u32)
    }

    fn digits(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    /// Takes as many digits as `lengths` allows.
    fn number(&mut self, lengths: impl RangeBounds<usize>) -> Option<u32> {
        let len = (1..=self.digits().min(4)).rfind(|len| lengths.contains(len))?;
        let digits;
        (digits, self.0) = self.0.split_at(len);
        digits.parse().ok()
    }

    fn millis(&mut self) -> Option<u32> {
        let len = self.digits();
        let millis = self.number(1..=3)? * 10_u32.pow(3_usize.saturating_sub(len) as u32);
        self.0 = &self.0[self.digits()..];
        Some(millis)
    }

    /// Takes `2024-03-01`, `2024/3/1`, `20240301`, `01/Mar/2024` or `Fri, 01 Mar 2024`.
    fn date(&mut self) -> Option<(u32, u32, u32)> {
        if self.word(&["mon,", "tue,", "wed,", "thu,", "fri,", "sat,", "sun,"]).is_some() {
            self.spaces();
        }
        if self.digits() <= 2 {
            let day = self.number(1..=2).filter(|_| self.one_of("/- "))?;
            let month = self.word(&MONTHS).filter(|_| self.one_of("/- "))?;
            return Some((self.number(4..=4)?, month + 1, day));
        }
        let year = self.number(4..=4)?;
        if !self.one_of("-/.") {
            return Some((year, self.number(2..=2)?, self.number(2..=2)?));
        }
        let month = self.number(1..=2).filter(|_| self.one_of("-/."))?;
        Some((year, month, self.number(1..=2)?))
    }

    /// Takes all the rest as `Z`, `UTC`, `+08:00`, `+0800`, `+08` or nothing, and gives milliseconds.
    fn offset(&mut self) -> Option<i64> {
        const UTC: [&str; 3] = ["z", "utc", "gmt"];
        self.spaces();
        self.word(&UTC);
        let sign = if self.0.starts_with('-') { -1 } else { 1 };
        let mut minutes = 0;
        if self.one_of("+-") {
            minutes = 60 * self.number(2..=2).filter(|&hours| hours < 24)?;
            if self.one_of(":") || self.digits() > 0 {
                minutes += self.number(2..=2).filter(|&minutes| minutes < 60)?;
            }
            // Go writes the zone's name after its offset.
            if self.spaces() {
                self.0 = self.0.trim_start_matches(|next: char| next.is_ascii_uppercase());
            }
        }
        self.0.is_empty().then_some(sign * i64::from(minutes) * 60_000)
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[track_caller]
    fn assert_all(texts: &[&str], time: u64) {
        for text in texts {
            assert_eq!(parse(text.as_bytes(), true), Ok(time), "{text}");
        }
    }

    #[test]
    fn spellings_of_a_time_agree() {
        let to_the_millisecond = [
            "2024-03-01T12:00:00.007Z",
            "2024-03-01t12:00:00.007999z",
            "2024-03-01 12:00:00.007",
            "2024-03-01 12:00:00,007",
            "2024-03-01 12:00:00.007 UTC",
            "2024-03-01T20:00:00.007+08:00",
            "2024-03-01 17:30:00.007 +0530",
            "2024-03-01 07:00:00.007-05",
            "2024-03-01 13:00:00.007 +0100 CET",
            "2024-02-29T23:30:00.007-12:30",
            "01-Mar-2024 12:00:00.007",
            "1709294400.007",
            " 1709294400007 ",
            "1.709294400007e9",
            "1709294400007999",
            "1709294400007999999",
        ];
        assert_all(&to_the_millisecond, 1_709_294_400_007);
        let to_the_minute = [
            "01/Mar/2024:12:00:00 +0000",
            "[01/Mar/2024:05:00:00 -0700]",
            "Fri, 01 Mar 2024 12:00:00 GMT",
            "2024/03/01 12:00:00",
            "2024-03-01 12:00",
            "2024-03-01T13:00+01:00",
            "2024/3/1 12:00 PM",
            "20240301T120000Z",
            "20240301120000",
            "202403011200",
        ];
        assert_all(&to_the_minute, 1_709_294_400_000);
        let days = ["2024-03-01", "2024/3/1", "20240301", "1 Mar 2024", "2024-03-01 12:00 AM"];
        assert_all(&days, 1_709_251_200_000);
        assert_all(&["2024-03-01 0:00:00.5"], 1_709_251_200_500);
    }

    #[test]
    fn other_text_is_no_time() {
        for text in [
            "",
            "-1",
            "NaN",
            "inf",
            "17092944000070",
            "01/03/2024 12:00:00",
            "Mar  1 12:00:00",
            "2024-03",
            "2024-02-30T12:00:00Z",
            "2024-03-01T12:00:00+25:00",
            "2024-03-01T12:00:00+é",
            "2024-03-01 12:00:00 PST",
            "2024-03-01 13:00 PM",
        ] {
            assert!(parse(text.as_bytes(), true).is_err(), "{text}");
        }
    }

    #[test]
    fn a_spreadsheet_s_days_are_refused_but_seconds_may_pass_through_them() {
        for text in ["45352.5", "45352"] {
            assert!(parse(text.as_bytes(), true).unwrap_err().contains("spreadsheet"));
        }
        assert_eq!(parse(b"45352.5", false), Ok(45_352_500));
    }
}
