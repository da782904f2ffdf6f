//! `--time`: reading the time of a record, and telling it to a window.

use std::sync::Once;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow, bail, ensure};
use humantime::format_duration;
use maybeset::prelude::*;
use maybeset::{Error, Info};

use super::batch::{Batch, Pick};
use super::flags::HEADING;
use crate::messages::say;
use crate::values;

/// A number below this is in seconds, and from it in milliseconds, from 1973.
const MILLISECONDS_FROM: u64 = 100_000_000_000;
/// The year 2286, so that `20240301120000` is not taken for milliseconds.
const LATEST: u64 = 10_000_000_000_000;

/// A window forgets in steps of a quarter of its length, counted from 1970.
const STEPS: u64 = 4;

#[derive(clap::Args)]
pub struct Timing {
    /// Take a window's time from this field, not from the clock: RFC 3339, or epoch seconds or
    /// milliseconds
    #[arg(long, value_name = "FIELD", help_heading = HEADING)]
    pub time: Option<String>,

    /// The furthest that --time may jump ahead from one record to the next [default: ten windows]
    #[arg(long, value_name = "TIME", value_parser = values::duration, requires = "time")]
    #[arg(help_heading = HEADING)]
    max_jump: Option<Duration>,
}

impl Timing {
    /// Refuses a filter that cannot take `--time`, and gives it `--max-jump`.
    pub fn prepare(&self, filter: &impl Expire) -> Result<()> {
        if self.time.is_none() {
            return Ok(());
        }
        let info = filter.info()?;
        ensure!(
            info.window.is_some(),
            "--time needs a filter made with --window, not a {} one",
            info.kind
        );
        ensure!(
            info.max_jump.is_some(),
            "this window follows the clock; to use --time, make a new one with --window and --time"
        );
        Ok(self.max_jump.map_or(Ok(()), |limit| filter.set_max_jump(limit))?)
    }
}

/// Whether it is a window that can take no key until `--time` has given it a time.
pub fn awaits_time(info: &Info) -> bool {
    info.max_jump.is_some() && info.time.is_none()
}

/// In milliseconds since 1970.
pub(super) fn parse(text: &[u8]) -> Option<u64> {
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
    since_1970(time).checked_add_signed(-ahead)
}

/// `+08:00`, `+0800` or `+08`, in milliseconds.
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

fn since_1970(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

pub(super) type Advance<'a> = Box<dyn Fn(SystemTime) -> maybeset::Result<()> + 'a>;

/// Tells a window the time of the first record in view, and ends the view before the first that could
/// make it forget or that jumps too far. The answers are then those of telling it every record's time.
pub(super) fn advance(batch: &mut Batch, info: &Info, advance: &Advance) -> Result<()> {
    let picks = &batch.picks[batch.view.clone()];
    let Some(first) = picks.first() else { return Ok(()) };
    let (Some(window), Some(max_jump)) = (info.window, info.max_jump) else {
        bail!("the filter has been replaced by one that does not take --time");
    };
    let step = |time: u64| time * STEPS / window.as_millis() as u64;
    let now = info.time.map_or(0, since_1970).max(first.time);
    let times = picks.iter().map(|pick| pick.time);
    let near = times.take_while(|&time| {
        step(time) <= step(now) && u128::from(time.saturating_sub(now)) <= max_jump.as_millis()
    });
    let (count, last) = near.fold((0, now), |(count, last), time| (count + 1, last.max(time)));
    let is_late = |pick: &Pick| u128::from(now.saturating_sub(pick.time)) > window.as_millis();
    if let Some(late) = picks[..count].iter().position(is_late) {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            say(format_args!(
                "warning: {}: the time is over a window before the latest, and such records count \
                 as now; if the input is not in order of time, sort it",
                batch.place(late)
            ));
        });
    }
    for time in [now, last] {
        advance(UNIX_EPOCH + Duration::from_millis(time)).map_err(|error| match error {
            Error::TimeJump { jump, limit } => anyhow!(
                "{}: the time jumps {} ahead, past the limit of {}; if it is right, raise the limit \
                 with --max-jump",
                batch.place(0),
                format_duration(jump),
                format_duration(limit)
            ),
            error => error.into(),
        })?;
    }
    batch.view.end = batch.view.start + count;
    Ok(())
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
