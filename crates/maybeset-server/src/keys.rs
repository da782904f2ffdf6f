//! The three ways to send a batch of keys: JSON, lines, and lengths followed by bytes.

use std::borrow::Cow;
use std::fmt;

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use maybeset::{Key, KeyRef};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::refusal::{Code, Refusal, Result};
use crate::{body, mistakes};

/// What `curl --data-binary` calls any body.
const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Lines,
    /// Lines, from a client that has not said what it sends.
    Unlabelled,
    Binary,
}

impl Format {
    pub fn of(headers: &HeaderMap) -> Result<Self> {
        if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            let refusal = Refusal::invalid("no Content-Encoding is read; send the keys unpacked");
            return Err(refusal.with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE));
        }
        let label = headers.get(CONTENT_TYPE).map_or(FORM, |label| label.to_str().unwrap_or("?"));
        let media = label.split(';').next().unwrap_or_default().trim();
        let known = [
            (body::JSON, Self::Json),
            ("text/plain", Self::Lines),
            (body::BINARY, Self::Binary),
            (FORM, Self::Unlabelled),
        ];
        let found = known.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(media));
        found.map(|(_, format)| format).ok_or_else(|| {
            let expected = "application/json, text/plain or application/octet-stream";
            Refusal::invalid(format!("invalid Content-Type {label:?}: expected {expected}"))
                .with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE)
        })
    }
}

/// A key as it was sent.
pub enum Sent<'a> {
    Bytes(Cow<'a, [u8]>),
    Signed(i64),
    Unsigned(u64),
}

impl Key for Sent<'_> {
    #[inline(always)]
    fn as_key(&self) -> KeyRef<'_> {
        match self {
            Self::Bytes(bytes) => KeyRef::Bytes(bytes),
            Self::Signed(number) => KeyRef::Signed(*number),
            Self::Unsigned(number) => KeyRef::Unsigned(*number),
        }
    }
}

pub struct Batch<'a> {
    pub keys: Vec<Sent<'a>>,
    /// The places of the empty lines. They are not keys, but each is answered with a 0.
    blanks: Vec<usize>,
    limit: usize,
}

impl<'a> Batch<'a> {
    pub fn parse(format: Format, bytes: &'a [u8], limit: usize) -> Result<Self> {
        let keys = Vec::with_capacity(limit.min(bytes.len() / 32));
        let mut batch = Self { keys, blanks: Vec::new(), limit };
        match format {
            Format::Json => batch.read_json(text_in(bytes)?, true)?,
            Format::Lines | Format::Unlabelled => {
                let text = text_in(bytes)?;
                mistakes::expect_lines(text, format == Format::Lines)?;
                batch.read_lines(text)?
            }
            Format::Binary => batch.read_binary(bytes)?,
        }
        Ok(batch)
    }

    /// A bare JSON array of keys.
    pub fn parse_array(bytes: &'a [u8], limit: usize) -> Result<Self> {
        let mut batch = Self { keys: Vec::new(), blanks: Vec::new(), limit };
        batch.read_json(bytes, false).map(|()| batch)
    }

    #[inline]
    fn check_room(&self) -> Result<()> {
        if self.keys.len() + self.blanks.len() < self.limit {
            return Ok(());
        }
        let message = format!(
            "the batch is over the limit of {} keys (--max-batch); send smaller ones",
            self.limit
        );
        Err(Refusal::new(Code::TooLarge, message))
    }

    fn read_lines(&mut self, bytes: &'a [u8]) -> Result<()> {
        let unended = (!bytes.is_empty() && !bytes.ends_with(b"\n")).then_some(bytes.len());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes).chain(unended) {
            self.check_room()?;
            let line = &bytes[start..end];
            match line.strip_suffix(b"\r").unwrap_or(line) {
                [] => self.blanks.push(self.keys.len() + self.blanks.len()),
                line => self.keys.push(Sent::Bytes(line.into())),
            }
            start = end + 1;
        }
        Ok(())
    }

    fn read_binary(&mut self, mut bytes: &'a [u8]) -> Result<()> {
        while !bytes.is_empty() {
            self.check_room()?;
            let split = bytes
                .split_first_chunk()
                .and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize));
            let Some((key, rest)) = split else {
                let message = "the body ends inside a key: expected each key as its length, in four \
                               little-endian bytes, and then its bytes";
                return Err(Refusal::bad_key(self.keys.len(), message));
            };
            self.keys.push(Sent::Bytes(key.into()));
            bytes = rest;
        }
        Ok(())
    }

    fn read_json(&mut self, bytes: &'a [u8], wrapped: bool) -> Result<()> {
        // One check of the whole body is faster than one for each key.
        let text = str::from_utf8(bytes)
            .map_err(|error| Refusal::invalid(format!("invalid JSON: {error}")))?;
        let mut json = serde_json::Deserializer::from_str(text);
        let mut reader = JsonKeys { batch: self, in_array: false };
        let read = if wrapped {
            json.deserialize_map(&mut reader)
        } else {
            json.deserialize_seq(&mut reader)
        };
        let Err(error) = read.and_then(|()| json.end()) else { return Ok(()) };
        let at_a_key = reader.in_array && error.is_data();
        match self.keys.len() {
            count if count > self.limit => self.check_room(),
            index if at_a_key => Err(Refusal::bad_key(index, error)),
            _ => Err(Refusal::invalid(format!("invalid JSON: {error}"))),
        }
    }

    /// Puts the answers for the keys in line with the lines that were sent.
    pub fn align<T: Default>(&self, answers: Vec<T>) -> Vec<T> {
        if self.blanks.is_empty() {
            return answers;
        }
        let (mut answers, mut blanks) = (answers.into_iter(), self.blanks.iter().peekable());
        let at =
            |place| blanks.next_if_eq(&&place).map(|_| T::default()).or_else(|| answers.next());
        (0..).map_while(at).collect()
    }

    /// The same for the key and the answers that a refusal names.
    pub fn locate(&self, refusal: Refusal) -> Refusal {
        let line =
            |index| self.blanks.iter().fold(index, |at, &blank| at + usize::from(blank <= at));
        let results = refusal.results.map(|results| self.align(results));
        Refusal { index: refusal.index.map(line), results, ..refusal }
    }
}

/// A body of text, without any byte-order mark.
pub fn text_in(bytes: &[u8]) -> Result<&[u8]> {
    mistakes::expect_text(bytes)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// Reads `{"keys": [...]}` or `[...]` into a batch, borrowing the text that has no escapes.
struct JsonKeys<'b, 'a> {
    batch: &'b mut Batch<'a>,
    in_array: bool,
}

impl<'a> DeserializeSeed<'a> for &mut JsonKeys<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'a> Visitor<'a> for &mut JsonKeys<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"an array of keys, as in {"keys": ["a", "b"]}"#)
    }

    fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<(), M::Error> {
        only_field(map, &["keys"], self)
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut keys: S) -> Result<(), S::Error> {
        self.in_array = true;
        while let Some(key) = keys.next_element()? {
            self.batch.keys.push(key);
            if self.batch.keys.len() > self.batch.limit {
                return Err(de::Error::custom("too many keys"));
            }
        }
        self.in_array = false;
        Ok(())
    }
}

/// Reads the value of an object that must have this one field.
fn only_field<'a, M: MapAccess<'a>, S: DeserializeSeed<'a>>(
    mut map: M,
    name: &'static [&'static str; 1],
    seed: S,
) -> Result<S::Value, M::Error> {
    let value = match map.next_key::<String>()? {
        Some(field) if field == name[0] => map.next_value_seed(seed)?,
        Some(field) => return Err(de::Error::unknown_field(&field, name)),
        None => return Err(de::Error::missing_field(name[0])),
    };
    match map.next_key::<String>()? {
        Some(field) if field == name[0] => Err(de::Error::duplicate_field(name[0])),
        Some(field) => Err(de::Error::unknown_field(&field, name)),
        None => Ok(value),
    }
}

impl<'a> Deserialize<'a> for Sent<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(JsonKey)
    }
}

struct JsonKey;

impl<'a> Visitor<'a> for JsonKey {
    type Value = Sent<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a key: text, an integer from -2^63 to 2^64 - 1, or {"base64": "..."}"#)
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Sent<'a>, E> {
        Ok(Sent::Bytes(text.as_bytes().into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Sent<'a>, E> {
        Ok(Sent::Bytes(text.as_bytes().to_vec().into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Sent<'a>, E> {
        Ok(Sent::Signed(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Sent<'a>, E> {
        Ok(Sent::Unsigned(number))
    }

    fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<Sent<'a>, M::Error> {
        let text: String = only_field(map, &["base64"], std::marker::PhantomData)?;
        let bytes = BASE64.decode(text).map_err(|_| de::Error::custom("invalid base64"))?;
        Ok(Sent::Bytes(bytes.into()))
    }
}
