//! The text of a value, which is its key. Saved filters depend on these spellings, and those of dates, decimals
//! and UUIDs are also the Python package's.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::schema::types::ColumnDescriptor;

const INFALLIBLE: &str = "a vector takes any write";
const NANOS_A_DAY: i128 = 86_400_000_000_000;
/// The Julian day of 1 January 1970.
const EPOCH_DAY: i128 = 2_440_588;

/// A value as the file has it.
#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Bool(bool),
    Int32(i32),
    Int64(i64),
    Int96(&'a Int96),
    Float(f32),
    Double(f64),
    Bytes(&'a [u8]),
}

macro_rules! stored {
    ($($type:ty => |$value:ident| $stored:expr,)*) => {$(
        impl<'a> From<&'a $type> for Stored<'a> {
            fn from($value: &'a $type) -> Self {
                $stored
            }
        }
    )*};
}

stored! {
    bool => |value| Self::Bool(*value),
    i32 => |value| Self::Int32(*value),
    i64 => |value| Self::Int64(*value),
    Int96 => |value| Self::Int96(value),
    f32 => |value| Self::Float(*value),
    f64 => |value| Self::Double(*value),
    ByteArray => |value| Self::Bytes(value.data()),
    FixedLenByteArray => |value| Self::Bytes(value.data()),
}

/// What a column's annotation says its values are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Plain,
    Unsigned,
    Decimal { scale: u16 },
    Date,
    Time { nanos: i32 },
    Timestamp { nanos: i32, is_utc: bool },
    Uuid,
    Float16,
}

impl Meaning {
    pub fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType as Old;
        let nanos = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(time)), _) => {
                Self::Timestamp { nanos: nanos(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(time)), _) => Self::Time { nanos: nanos(&time.unit) },
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::Float16,
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Self::Unsigned,
            (_, Old::DECIMAL) => Self::Decimal { scale: column.type_scale() as u16 },
            (_, Old::DATE) => Self::Date,
            (_, Old::TIME_MILLIS) => Self::Time { nanos: 1_000_000 },
            (_, Old::TIME_MICROS) => Self::Time { nanos: 1000 },
            (_, Old::TIMESTAMP_MILLIS) => Self::Timestamp { nanos: 1_000_000, is_utc: true },
            (_, Old::TIMESTAMP_MICROS) => Self::Timestamp { nanos: 1000, is_utc: true },
            _ => Self::Plain,
        }
    }

    /// Appends the key of a value. NaN is a missing value, as it is in JSON.
    #[inline]
    pub fn text(self, value: Stored<'_>, text: &mut Vec<u8>) {
        match (self, value) {
            (Self::Plain, Stored::Bytes(bytes)) => text.extend_from_slice(bytes),
            (_, Stored::Float(float)) if float.is_nan() => {}
            (_, Stored::Double(float)) if float.is_nan() => {}
            _ => self.spell(value, text),
        }
    }

    /// Appends a value as JSON. Bytes that are not UTF-8 become `{"base64":"..."}`.
    pub fn json(self, value: Stored<'_>, json: &mut Vec<u8>) {
        match (self, value) {
            (Self::Plain, Stored::Bytes(bytes)) => match str::from_utf8(bytes) {
                Ok(text) => serde_json::to_writer(json, text).expect(INFALLIBLE),
                Err(_) => write!(json, r#"{{"base64":"{}"}}"#, BASE64_STANDARD.encode(bytes))
                    .expect(INFALLIBLE),
            },
            (Self::Date | Self::Time { .. } | Self::Timestamp { .. } | Self::Uuid, _)
            | (_, Stored::Int96(_)) => {
                json.push(b'"');
                self.spell(value, json);
                json.push(b'"');
            }
            _ => self.spell(value, json),
        }
    }

    fn spell(self, value: Stored<'_>, text: &mut Vec<u8>) {
        match (self, value) {
            (_, Stored::Bool(true)) => text.extend(b"true"),
            (_, Stored::Bool(false)) => text.extend(b"false"),
            (Self::Unsigned, Stored::Int32(int)) => number(int.cast_unsigned(), text),
            (Self::Unsigned, Stored::Int64(int)) => number(int.cast_unsigned(), text),
            (_, Stored::Int32(int)) => self.spell(Stored::Int64(int.into()), text),
            (Self::Decimal { scale }, Stored::Int64(int)) => {
                decimal(&int.to_be_bytes(), scale, text)
            }
            (Self::Date, Stored::Int64(days)) => date(days, text),
            (Self::Time { nanos }, Stored::Int64(int)) => {
                time(i128::from(int) * i128::from(nanos), text);
            }
            (Self::Timestamp { nanos, is_utc }, Stored::Int64(int)) => {
                timestamp(i128::from(int) * i128::from(nanos), is_utc, text);
            }
            (_, Stored::Int64(int)) => number(int, text),
            (_, Stored::Int96(int)) => {
                let [low, high, day] = [0, 1, 2].map(|word| i128::from(int.data()[word]));
                timestamp((day - EPOCH_DAY) * NANOS_A_DAY + (high << 32 | low), false, text);
            }
            (_, Stored::Float(float)) if float.is_finite() => number(float, text),
            (_, Stored::Float(float)) => self.spell(Stored::Double(float.into()), text),
            (_, Stored::Double(f64::INFINITY)) => text.extend(b"Infinity"),
            (_, Stored::Double(f64::NEG_INFINITY)) => text.extend(b"-Infinity"),
            (_, Stored::Double(float)) if float.is_nan() => text.extend(b"NaN"),
            (_, Stored::Double(float)) => number(float, text),
            (Self::Decimal { scale }, Stored::Bytes(bytes)) => decimal(bytes, scale, text),
            (Self::Float16, Stored::Bytes(&[low, high])) => {
                self.spell(Stored::Float(half(u16::from_le_bytes([low, high]))), text);
            }
            (Self::Uuid, Stored::Bytes(bytes)) => {
                for (index, byte) in bytes.iter().enumerate() {
                    text.extend(matches!(index, 4 | 6 | 8 | 10).then_some(b'-'));
                    write!(text, "{byte:02x}").expect(INFALLIBLE);
                }
            }
            (_, Stored::Bytes(bytes)) => text.extend_from_slice(bytes),
        }
    }
}

fn number(number: impl serde::Serialize, text: &mut Vec<u8>) {
    serde_json::to_writer(text, &number).expect(INFALLIBLE);
}

fn half(bits: u16) -> f32 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f32::from(bits & 1023));
    let size = match exponent {
        0 => fraction / (1 << 24) as f32,
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        _ => (1024.0 + fraction) * (1 << exponent) as f32 / (1 << 25) as f32,
    };
    if bits >> 15 == 1 { -size } else { size }
}

/// `unscaled` is a big-endian integer of any length, in two's complement. Final zeros after the point are left out,
/// so that a number is the same key at any scale.
fn decimal(unscaled: &[u8], scale: u16, text: &mut Vec<u8>) {
    let (mut size, scale) = (unscaled.to_vec(), usize::from(scale));
    if size.first().is_some_and(|first| first >> 7 == 1) {
        text.push(b'-');
        let mut carries = true;
        for byte in size.iter_mut().rev() {
            (*byte, carries) = (!*byte).overflowing_add(carries.into());
        }
    }
    let mut digits = Vec::new();
    while digits.len() <= scale || size.iter().any(|&byte| byte != 0) {
        let mut rest = 0;
        for byte in &mut size {
            let dividend = rest << 8 | u16::from(*byte);
            (*byte, rest) = ((dividend / 10) as u8, dividend % 10);
        }
        digits.push(b'0' + rest as u8);
    }
    digits.insert(scale, b'.');
    let zeros = digits.iter().take_while(|&&digit| digit == b'0').count();
    text.extend(digits[zeros + usize::from(zeros == scale)..].iter().rev());
}

/// The years here start on 1 March, so that a leap day is the last of its year.
fn date(days_since_1970: i64, text: &mut Vec<u8>) {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    let days = days_since_1970 + 719_468;
    let (era, day) = (days.div_euclid(DAYS_IN_400_YEARS), days.rem_euclid(DAYS_IN_400_YEARS));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    let day = day - (153 * month + 2) / 5 + 1;
    let (year, month) = (400 * era + year + i64::from(month >= 10), (month + 2) % 12 + 1);
    write!(text, "{year:04}-{month:02}-{day:02}").expect(INFALLIBLE);
}

/// A fraction has three, six or nine digits, so that a time is the same key in any unit.
fn time(nanos: i128, text: &mut Vec<u8>) {
    let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    write!(text, "{hour:02}:{minute:02}:{second:02}").expect(INFALLIBLE);
    if fraction > 0 {
        write!(text, ".{fraction:09}").expect(INFALLIBLE);
        while text.ends_with(b"000") {
            text.truncate(text.len() - 3);
        }
    }
}

fn timestamp(nanos: i128, is_utc: bool, text: &mut Vec<u8>) {
    date(nanos.div_euclid(NANOS_A_DAY) as i64, text);
    text.push(b'T');
    time(nanos.rem_euclid(NANOS_A_DAY), text);
    text.extend(is_utc.then_some(b'Z'));
}
