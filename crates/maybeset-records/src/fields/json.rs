//! Finding values in a line of JSON by their paths, without building the rest.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::header::Parsed;
use super::{json_scan, json_text};
use crate::advice;
use crate::json_constants::{CONSTANTS, standard_json};
use crate::message::Message;
use crate::options::dotted;
use crate::value::{Origin, Spelling, Value};

/// An object that has more wanted members than this is left to the full parser.
const MAX_SCANNED: usize = 4;

/// Each wanted field as it was given, and as names and indices with a dot before each.
pub struct Paths {
    given: Vec<String>,
    dotted: Vec<String>,
    found: Vec<bool>,
    /// The records are an array's elements, and not lines.
    in_array: bool,
}

impl Paths {
    pub fn new<'a>(fields: impl Iterator<Item = &'a str>, in_array: bool) -> Self {
        let given: Vec<String> = fields.map(String::from).collect();
        Self {
            dotted: given.iter().map(|path| dotted(path)).collect(),
            found: vec![false; given.len()],
            given,
            in_array,
        }
    }

    pub fn read(&mut self, line: &[u8], values: &mut [Value]) -> Parsed {
        if line.trim_ascii_start().is_empty() {
            return Parsed::Nothing;
        }
        let search = |json: &[u8]| {
            self.found.fill(false);
            values.iter_mut().for_each(|value| value.earlier.clear());
            let search = Search {
                record: json,
                paths: &self.dotted,
                depth: 0,
                values,
                found: &mut self.found,
            };
            search.run(json).inspect(|()| relocate(values, json, line))
        };
        if let Err(error) = leniently(line, search) {
            let (text, column) = (without_position(&error), error.column());
            if self.in_array {
                return Parsed::Bad(Message::new(format!("not a JSON record: {text}")));
            }
            let is_cut = error.is_eof() && line.trim_ascii() == b"{";
            let advice = if is_cut { " (`jq -c` puts each record on one line)" } else { "" };
            let reason = format!("not a line of JSON: {text} at column {column}{advice}");
            return Parsed::Bad(with_array_advice(Message::new(reason), line));
        }
        let Some(missing) = self.found.iter().position(|found| !found) else {
            return Parsed::Record;
        };
        let reason = Message::new(format!("the field {:?} is missing", self.given[missing]));
        Parsed::Bad(if self.in_array { reason } else { with_array_advice(reason, line) })
    }
}

/// Whether an object has a member of this name.
pub fn has_member(object: &[u8], name: &str) -> bool {
    let members = || serde_json::from_slice(&standard_json(object)).unwrap_or_default();
    let has = |members: BTreeMap<String, IgnoredAny>| members.contains_key(name);
    let mut found = false;
    let scanned = json_scan::members(object, |member, _| {
        found |= object[member] == *name.as_bytes();
        Some(())
    });
    scanned.map_or_else(|| has(members()), |()| found)
}

fn with_array_advice(reason: Message, line: &[u8]) -> Message {
    if line.trim_ascii_start().starts_with(b"[") { reason.advise(advice::ARRAY) } else { reason }
}

/// Copies out the key of an array's element that is itself the key.
pub fn read_whole(element: &[u8], value: &mut Value) -> Parsed {
    let read = |json: &[u8]| {
        serde_json::from_slice::<IgnoredAny>(json)?;
        copy(json, json, value).inspect(|()| relocate(std::slice::from_mut(value), json, element))
    };
    match leniently(element, read) {
        Ok(()) => Parsed::Record,
        Err(error) => Parsed::Bad(Message::new(format!("not JSON: {}", without_position(&error)))),
    }
}

/// Turns the origins in what [`standard_json`] made of a record into those in the record itself.
#[inline]
fn relocate(values: &mut [Value], standard: &[u8], record: &[u8]) {
    if standard.len() == record.len() {
        return;
    }
    let (mut ours, mut theirs) = (0, 0);
    let mut shift = |offset: u32| {
        if (offset as usize) < ours {
            (ours, theirs) = (0, 0);
        }
        while ours < offset as usize && theirs < record.len() {
            let constant = CONSTANTS.iter().find(|(old, _)| record[theirs..].starts_with(old));
            let constant = constant.filter(|_| standard.get(ours) != record.get(theirs));
            let (old, new) = constant.map_or((1, 1), |(old, new)| (old.len(), new.len()));
            (ours, theirs) = (ours + new, theirs + old);
        }
        theirs as u32
    };
    for Value { origin, earlier, .. } in values {
        let origins = earlier.iter_mut().map(|value| &mut value.origin).chain([origin]);
        for Origin { bytes, .. } in origins {
            *bytes = shift(bytes.start)..shift(bytes.end);
        }
    }
}

/// The parser takes every record for line 1.
fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    text.strip_suffix(&position).unwrap_or(&text).into()
}

/// Parses again with Python's constants replaced, if the first try fails.
fn leniently(
    json: &[u8],
    mut parse: impl FnMut(&[u8]) -> serde_json::Result<()>,
) -> serde_json::Result<()> {
    parse(json).or_else(|error| match standard_json(json) {
        Cow::Owned(standard) => parse(&standard),
        Cow::Borrowed(_) => Err(error),
    })
}

/// The paths to the values in a JSON object that are neither objects nor arrays.
pub fn paths_in(record: &[u8]) -> Vec<String> {
    let members: BTreeMap<String, Box<RawValue>> =
        serde_json::from_slice(&standard_json(record)).unwrap_or_default();
    let mut paths = Vec::new();
    for (name, value) in members {
        match value.get().as_bytes() {
            json @ [b'{', ..] if json.len() < 4096 => {
                paths.extend(paths_in(json).iter().map(|path| format!("{name}.{path}")));
            }
            [b'{' | b'[', ..] => {}
            _ => paths.push(name),
        }
    }
    paths
}

/// A visit to an object or an array, which the first `depth` bytes of the paths have led to.
struct Search<'a> {
    record: &'a [u8],
    paths: &'a [String],
    depth: usize,
    values: &'a mut [Value],
    found: &'a mut [bool],
}

impl Search<'_> {
    #[inline]
    fn run(mut self, json: &[u8]) -> serde_json::Result<()> {
        let (mut wanted, mut count) = ([(&json[..0], &json[..0]); MAX_SCANNED], 0);
        let scanned = json_scan::members(json, |name, value| {
            if self.wants(&json[name.clone()]) {
                let value = &json[value];
                (value.is_ascii() || str::from_utf8(value).is_ok()).then_some(())?;
                *wanted.get_mut(count)? = (&json[name], value);
                count += 1;
            }
            Some(())
        });
        match scanned {
            Some(()) => wanted[..count].iter().try_for_each(|(name, value)| self.take(name, value)),
            None => self.parse(json),
        }
    }

    #[inline(never)]
    fn parse(self, json: &[u8]) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_slice(json);
        parser.deserialize_any(self)?;
        parser.end()
    }

    /// Whether a path goes on with this name. The name may have dots of its own, as in flattened logs.
    #[inline]
    fn follows(&self, path: &str, name: &[u8]) -> bool {
        let rest = &path.as_bytes()[self.depth + 1..];
        // Most names fail on their length, and the rest are too short for a call to compare them.
        rest.get(name.len()).map_or(rest.len() == name.len(), |&next| next == b'.')
            && rest.iter().zip(name).all(|(ours, theirs)| ours == theirs)
    }

    #[inline]
    fn wants(&self, name: &[u8]) -> bool {
        self.paths.iter().any(|path| self.follows(path, name))
    }

    fn take(&mut self, name: &[u8], json: &[u8]) -> serde_json::Result<()> {
        let depth = self.depth + 1 + name.len();
        for (index, path) in self.paths.iter().enumerate() {
            if !self.follows(path, name) {
                continue;
            }
            if depth == path.len() {
                if std::mem::replace(&mut self.found[index], true) {
                    self.values[index].set_aside();
                }
                copy(json, self.record, &mut self.values[index])?;
            } else if json == b"null" && !self.found[index] {
                // Every field of a null is null.
                self.found[index] = true;
                self.values[index].clear();
            } else if matches!(json, [b'{' | b'[', ..]) {
                let (values, found) = (&mut self.values[index..], &mut self.found[index..]);
                Search {
                    record: self.record,
                    paths: &self.paths[index..=index],
                    depth,
                    values,
                    found,
                }
                .run(json)?;
            }
        }
        Ok(())
    }
}

/// A string stands for its text, null for no text, and any other value for its JSON as it is written.
fn copy(json: &[u8], record: &[u8], value: &mut Value) -> serde_json::Result<()> {
    let start = json.as_ptr().addr() - record.as_ptr().addr();
    value.origin = match json {
        [b'"', ..] => Origin::new(start + 1..start + json.len() - 1, Spelling::JsonString),
        _ => Origin::new(start..start + json.len(), Spelling::Json),
    };
    let value = &mut value.text;
    value.clear();
    match json {
        b"null" => {}
        [b'"', text @ .., b'"'] if memchr::memchr(b'\\', text).is_none() => value.extend(text),
        [b'"', text @ .., b'"'] if json_text::unescape(text, value).is_some() => {}
        [b'"', ..] => *value = serde_json::from_slice::<Text>(json)?.0.into(),
        _ => value.extend(json),
    }
    Ok(())
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some(Text(name)) = members.next_key()? {
            if self.wants(&name) {
                let value: &RawValue = members.next_value()?;
                self.take(&name, value.get().as_bytes()).map_err(Error::custom)?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        for index in 0_usize.. {
            let Some(item) = items.next_element::<&RawValue>()? else { break };
            self.take(index.to_string().as_bytes(), item.get().as_bytes())
                .map_err(Error::custom)?;
        }
        Ok(())
    }
}

/// A string with its escapes decoded. As bytes, it may hold half of a surrogate pair.
struct Text<'de>(Cow<'de, [u8]>);

impl<'de> Deserialize<'de> for Text<'de> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_bytes(Text(Cow::Borrowed(&[])))
    }
}

impl<'de> Visitor<'de> for Text<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, text: &'de [u8]) -> Result<Self, E> {
        Ok(Self(text.into()))
    }

    fn visit_bytes<E>(self, text: &[u8]) -> Result<Self, E> {
        Ok(Self(text.to_vec().into()))
    }
}
