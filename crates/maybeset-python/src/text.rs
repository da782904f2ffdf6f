//! The text that a date or a decimal stands for, whichever library holds it. Saved filters depend on it.

use std::io::Write;
use std::ops::{Range, RangeInclusive};

use arrow_array::temporal_conversions::date32_to_datetime;
use maybeset::KeyRef;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

/// The years 1 to 9999, in days since 1970. Programs write the others in different ways.
const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

pub fn expect_day(days: i64) -> PyResult<i32> {
    let refusal = || PyValueError::new_err("a date must be in the years 1 to 9999 to be a key");
    DAYS.contains(&days).then_some(days as i32).ok_or_else(refusal)
}

pub fn a_time() -> PyErr {
    PyTypeError::new_err(
        "a key must be a date, and not a time, which programs write in different ways; convert it to \
         a date, or to text in the one format that the filter's users agree on",
    )
}

/// Appends `2024-03-01` for a day that has passed [`expect_day`].
pub fn date(text: &mut Vec<u8>, days: i32) {
    let date = date32_to_datetime(days).expect("the day is in range").date();
    write!(text, "{date}").expect("a vector takes any write");
}

/// Appends `integer` times ten to the `exponent`, with no exponent and no zeros that it does not need. So
/// equal numbers are one key, and a whole number is the key of that integer.
pub fn decimal(text: &mut Vec<u8>, integer: &str, exponent: i64) {
    let all = integer.trim_start_matches(['-', '0']);
    let digits = all.trim_end_matches('0').as_bytes();
    if digits.is_empty() {
        return text.push(b'0');
    }
    if integer.starts_with('-') {
        text.push(b'-');
    }
    let zeros = |count: i64| std::iter::repeat_n(&b'0', count as usize);
    match all.len() as i64 + exponent {
        point if point <= 0 => text.extend(b"0.".iter().chain(zeros(-point)).chain(digits)),
        point if point < digits.len() as i64 => {
            let (whole, fraction) = digits.split_at(point as usize);
            text.extend(whole.iter().chain(b".").chain(fraction));
        }
        point => text.extend(digits.iter().chain(zeros(point - digits.len() as i64))),
    }
}

/// Rows that are each some text or a null.
#[derive(Default)]
pub struct Texts {
    bytes: Vec<u8>,
    rows: Vec<Option<Range<usize>>>,
}

impl Texts {
    /// Adds the row that `write` appends, or a null if it says `false`.
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>) -> bool) {
        let start = self.bytes.len();
        let has_text = write(&mut self.bytes);
        self.rows.push(has_text.then_some(start..self.bytes.len()));
    }

    pub fn push(&mut self, key: Option<KeyRef<'_>>) {
        self.push_with(|text| match key {
            Some(KeyRef::Bytes(bytes)) => text.write_all(bytes).is_ok(),
            Some(KeyRef::Signed(int)) => write!(text, "{int}").is_ok(),
            Some(KeyRef::Unsigned(int)) => write!(text, "{int}").is_ok(),
            _ => false,
        });
    }

    pub fn byte_count(&self) -> usize {
        self.bytes.len()
    }

    pub fn or_empty(&self, row: usize) -> &[u8] {
        &self.bytes[self.rows[row].clone().unwrap_or_default()]
    }

    pub fn keys(&self) -> impl Iterator<Item = Option<KeyRef<'_>>> {
        self.rows.iter().map(|row| row.clone().map(|bytes| KeyRef::Bytes(&self.bytes[bytes])))
    }
}
