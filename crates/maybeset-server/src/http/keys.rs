//! The three ways to send a batch of keys: JSON, lines, and lengths followed by bytes.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use maybeset::{Code, Hasher, Key, KeyRef, Options};
use maybeset_records::Purpose;
use maybeset_records::body::{self, Line};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::call::Received;
use super::media::Format;
use super::response::JSON;
use crate::model::{Error, Result};

/// A key as it was sent.
pub enum RawKey<'a> {
    Bytes(Cow<'a, [u8]>),
    Signed(i64),
    Unsigned(u64),
}

impl Key for RawKey<'_> {
    #[inline(always)]
    fn as_key(&self) -> KeyRef<'_> {
        match self {
            Self::Bytes(bytes) => KeyRef::Bytes(bytes),
            Self::Signed(number) => KeyRef::Signed(*number),
            Self::Unsigned(number) => KeyRef::Unsigned(*number),
        }
    }
}

#[derive(Default)]
pub struct Batch<'a> {
    pub keys: Vec<RawKey<'a>>,
    /// The index of each line that does not hold exactly one key, with the number that it holds.
    irregular_lines: Vec<(usize, usize)>,
    /// The rules and names of a blocklist that cannot be entries.
    pub skipped: usize,
    limit: usize,
}

impl<'a> Batch<'a> {
    /// Reads what [`decode`] gave. With the options and the hasher of a filter to change, lines are read as a list of its entries.
    pub fn parse(
        format: Format,
        bytes: &'a [u8],
        limit: usize,
        list_for: Option<(Options, Hasher)>,
    ) -> Result<Self> {
        let keys = Vec::with_capacity(limit.min(bytes.len() / 32));
        let mut batch = Self { keys, limit, ..Self::default() };
        match format {
            Format::Json => batch.read_json(bytes, true)?,
            Format::Binary => batch.read_binary(bytes)?,
            Format::Lines | Format::Unlabelled | Format::Form => {
                refuse_json(bytes, format == Format::Lines)?;
                if format == Format::Form {
                    refuse_form(bytes)?;
                }
                batch.read_lines(bytes, list_for)?
            }
        }
        Ok(batch)
    }

    #[inline]
    fn check_len(&self, len: usize) -> Result<()> {
        if len <= self.limit {
            return Ok(());
        }
        let most = self.limit;
        let message =
            format!("the batch is over the limit of {most} keys (--max-batch); send smaller ones");
        Err(Error::new(Code::TooLarge, message))
    }

    /// Like the command, it skips what a blocklist has besides entries, unless there is no entry at all or
    /// most lines do not belong in one.
    fn read_lines(&mut self, text: &'a [u8], list_for: Option<(Options, Hasher)>) -> Result<()> {
        let lines = match &list_for {
            Some((filter, _)) => body::lines(text, Purpose::List, filter),
            None => body::lines(text, Purpose::Lookup { prints: false }, &Options::new()),
        };
        let lines = lines.map_err(|message| {
            let cause = message.without_advice();
            Error::invalid(format!("{cause}; to have each taken as it is, send the keys as JSON"))
        })?;
        let (mut first_unfit, mut first_unusable, mut unusable) = (None, None, 0);
        for (index, line) in lines.enumerate() {
            if let Line::Key(key @ [_, ..]) = line {
                self.keys.push(RawKey::Bytes(key.into()));
                self.check_len(self.keys.len().max(index + 1))?;
                continue;
            }
            let before = self.keys.len();
            let mut skip = |why: &dyn fmt::Display, is_unusable: bool| {
                self.skipped += 1;
                unusable += usize::from(is_unusable);
                let first = if is_unusable { &mut first_unusable } else { &mut first_unfit };
                first.get_or_insert_with(|| Error::bad_key(index, why));
            };
            match line {
                Line::Blank | Line::Key(_) => {}
                Line::Phrase(phrase) => self.keys.push(RawKey::Bytes(phrase.into())),
                Line::Unfit(why) | Line::Unusable(why) => skip(
                    &format_args!("the line cannot be an entry: {why}"),
                    matches!(line, Line::Unusable(_)),
                ),
                Line::Hosts { entries, skipped } => {
                    (0..skipped).for_each(|_| skip(&"a name on the line is no host's", false));
                    for host in entries {
                        match list_for.as_ref().map(|(_, hasher)| hasher.check(&[&host])) {
                            Some(Err(error)) => skip(&error, true),
                            _ => self.keys.push(RawKey::Bytes(host.into())),
                        }
                    }
                }
            }
            if self.keys.len() != before + 1 {
                self.irregular_lines.push((index, self.keys.len() - before));
            }
            self.check_len(self.keys.len().max(index + 1))?;
        }
        let is_refused = self.keys.is_empty() || 2 * unusable > self.keys.len() + self.skipped;
        first_unusable.or(first_unfit).filter(|_| is_refused).map_or(Ok(()), Err)
    }

    fn read_binary(&mut self, mut bytes: &'a [u8]) -> Result<()> {
        while !bytes.is_empty() {
            self.check_len(self.keys.len() + 1)?;
            let split = bytes
                .split_first_chunk()
                .and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize));
            let Some((key, rest)) = split else {
                let message = "the body ends inside a key: expected each key as its length, in four \
                               little-endian bytes, and then its bytes";
                return Err(Error::bad_key(self.keys.len(), message));
            };
            self.keys.push(RawKey::Bytes(key.into()));
            bytes = rest;
        }
        Ok(())
    }

    fn read_json(&mut self, bytes: &'a [u8], wrapped: bool) -> Result<()> {
        // One check of the whole body is faster than one for each key.
        let text = str::from_utf8(bytes)
            .map_err(|error| Error::invalid(format!("invalid JSON: {error}")))?;
        let mut json = serde_json::Deserializer::from_str(text);
        let mut reader = JsonKeys { batch: self, in_array: false };
        let read = if wrapped {
            json.deserialize_map(&mut reader)
        } else {
            json.deserialize_seq(&mut reader)
        };
        let Err(error) = read.and_then(|()| json.end()) else { return Ok(()) };
        let at_a_key = reader.in_array && error.is_data();
        self.check_len(self.keys.len())?;
        if at_a_key {
            return Err(Error::bad_key(self.keys.len(), error));
        }
        Err(Error::invalid(format!("invalid JSON: {error}")))
    }

    /// Turns the answers for the keys into one for each line, and likewise what an error says of them.
    pub fn by_line<T: Default + Ord>(&self, answers: Result<Vec<T>>) -> Result<Vec<T>> {
        answers.map(|answers| self.align(answers)).map_err(|error| Error {
            // A key's line comes after all those that the earlier keys complete.
            index: error.index.map(|index| self.align(vec![(); index]).len()),
            results: error.results.map(|results| self.align(results)),
            ..error
        })
    }

    /// A line gets the highest of its keys' answers, or 0. It stops at a line that lacks one.
    fn align<T: Default + Ord>(&self, answers: Vec<T>) -> Vec<T> {
        if self.irregular_lines.is_empty() {
            return answers;
        }
        let (mut answers, mut irregular) =
            (answers.into_iter(), self.irregular_lines.iter().peekable());
        let answer = |line| match irregular.next_if(|(index, _)| *index == line) {
            Some(&(_, keys)) if keys > answers.len() => None,
            Some(&(_, keys)) => Some(answers.by_ref().take(keys).max().unwrap_or_default()),
            None => answers.next(),
        };
        (0..).map_while(answer).collect()
    }
}

/// Reads a bare JSON array of keys.
pub fn parse_array(json: &str, limit: usize) -> Result<Vec<RawKey<'_>>> {
    let mut batch = Batch { limit, ..Batch::default() };
    batch.read_json(json.as_bytes(), false).map(|()| batch.keys)
}

/// The bytes that hold a batch's keys.
pub fn decode(format: Format, body: &Received) -> Result<Cow<'_, [u8]>> {
    if format == Format::Binary { Ok(Cow::Borrowed(&body.bytes)) } else { body.text() }
}

/// Refuses what would be taken for one key: a form's fields, or a file that `curl -d` has joined into
/// one line. Neither has a line feed, unless the form was read from a file.
fn refuse_form(text: &[u8]) -> Result<()> {
    let is_suspect = match text.iter().position(|&byte| byte == b'\n') {
        None => !text.is_empty(),
        Some(end) => {
            end + 1 == text.len() && (text.starts_with(b"key=") || text.starts_with(b"keys="))
        }
    };
    if !is_suspect {
        return Ok(());
    }
    Err(Error::invalid(
        "the body looks like a form, or like lines that `curl -d` has joined; send lines that end in a \
         line feed with `curl --data-binary`, or one key with `Content-Type: text/plain`",
    ))
}

/// Refuses JSON that was sent as lines. A batch or an array of strings is refused even if it is `labelled` as `text/plain`,
/// since `fetch` gives that label to any text.
fn refuse_json(text: &[u8], labelled: bool) -> Result<()> {
    let (is_batch, is_nested) = match text.trim_ascii_start() {
        [b'{', inside @ ..] => (inside.trim_ascii_start().starts_with(b"\"keys\""), true),
        start => (false, start.starts_with(b"[")),
    };
    let is_list = || matches!(text.trim_ascii(), list @ [b'[', ..] if list.iter().any(|byte| b"\"\n".contains(byte)));
    let is_json = || serde_json::from_slice::<de::IgnoredAny>(text).is_ok();
    let advice = match labelled {
        true if (is_batch || is_list()) && is_json() => "",
        false if is_batch || is_nested && is_json() => ", or with `text/plain` if it is lines",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!(
        "the body looks like JSON; send {{\"keys\": [...]}} with `Content-Type: {JSON}`{advice}"
    )))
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
        only_field(map, "keys", self)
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
fn only_field<'a, M, S>(mut map: M, name: &str, seed: S) -> Result<S::Value, M::Error>
where
    M: MapAccess<'a>,
    S: DeserializeSeed<'a>,
{
    let refusal = || de::Error::custom(format!("expected an object whose one field is `{name}`"));
    map.next_key::<String>()?.filter(|field| field == name).ok_or_else(refusal)?;
    let value = map.next_value_seed(seed)?;
    if map.next_key::<de::IgnoredAny>()?.is_some() { Err(refusal()) } else { Ok(value) }
}

impl<'a> Deserialize<'a> for RawKey<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(JsonKey)
    }
}

struct JsonKey;

impl<'a> Visitor<'a> for JsonKey {
    type Value = RawKey<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a key: text, an integer from -2^63 to 2^64 - 1, or {"base64": "..."}"#)
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<RawKey<'a>, E> {
        Ok(RawKey::Bytes(text.as_bytes().into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<RawKey<'a>, E> {
        Ok(RawKey::Bytes(text.as_bytes().to_vec().into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<RawKey<'a>, E> {
        Ok(RawKey::Signed(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<RawKey<'a>, E> {
        Ok(RawKey::Unsigned(number))
    }

    fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<RawKey<'a>, M::Error> {
        let text: String = only_field(map, "base64", std::marker::PhantomData)?;
        let bytes = BASE64.decode(text).map_err(|_| de::Error::custom("invalid base64"))?;
        Ok(RawKey::Bytes(bytes.into()))
    }
}
