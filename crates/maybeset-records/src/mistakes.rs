//! Sources that are not the lines they are taken for. Any bytes can be cut into lines, so each of these
//! would give keys that match nothing.

use crate::advice;
use crate::json_constants::standard_json;
use crate::marks::{Mark, UNMARKED};
use crate::message::{Message, Result};

pub const ONE_OBJECT: &str = "it is one JSON object, not a list; pick out its array with `jq`";

/// Why data with this mark cannot be read.
pub fn unreadable(mark: Mark) -> Message {
    let remedy = match mark {
        Mark::Filter => return Message::new(format!("it is {mark}")).advise(advice::FILTER),
        Mark::Unread { remedy, .. } => remedy,
        Mark::Utf32 => "convert it with `iconv`",
        _ => "unpack it first",
    };
    Message::new(format!("it is {mark}; {remedy}"))
}

/// A complaint, if a source is not text and its extension is that of a format without a mark.
pub fn unmarked(name: &str, text: &[u8]) -> Option<Message> {
    let (_, mark) = UNMARKED.iter().find(|(extension, _)| name.ends_with(extension))?;
    str::from_utf8(text).is_err().then(|| unreadable(*mark))
}

/// A complaint, if a source starts as UTF-16 without a mark does: with ASCII between NULs, or with line feeds
/// that all have a NUL for their other half. UTF-32 has those too.
pub fn unnamed_utf_16(text: &[u8]) -> Option<Message> {
    let pairs = text[..text.len().min(2048)].as_chunks::<2>().0;
    let is_wide = |pair: &[u8; 2]| (pair[0] == 0) != (pair[1] == 0);
    // A letter may have the byte of a line feed too, as 上 has.
    let has_wide_endings = |ending: &[u8; 2]| {
        let wide = pairs.iter().filter(|&pair| pair == ending).count();
        let narrow = pairs.iter().filter(|&pair| pair != ending && pair.contains(&b'\n')).count();
        wide >= 2 && wide > narrow
    };
    (pairs.get(..3)?.iter().all(is_wide) || [b"\n\0", b"\0\n"].into_iter().any(has_wide_endings))
        .then(|| Message::new("it looks like UTF-16").advise(advice::UTF_16).advise(advice::BYTES))
}

/// How a source spells what is not ASCII, for a rule that reads UTF-8.
#[derive(Default)]
pub struct Spellings {
    valid: usize,
    invalid: usize,
}

impl Spellings {
    /// The characters beyond ASCII, or the attempts at one, that decide a source's encoding.
    const SAMPLE: usize = 64;

    /// Takes the next whole lines. It fails once most of the sample is not UTF-8, unless `takes_any_bytes`, and
    /// gives a warning for the first stray byte.
    pub fn check(&mut self, text: &[u8], takes_any_bytes: bool) -> Result<Option<Message>> {
        let has_warned = self.invalid > 0;
        let is_open = |this: &Self| !takes_any_bytes && this.valid + this.invalid < Self::SAMPLE;
        if text.is_ascii() || !is_open(self) && (has_warned || str::from_utf8(text).is_ok()) {
            return Ok(None);
        }
        let message =
            || Message::new("it is not UTF-8, so matches may be missed").advise(advice::ENCODING);
        for chunk in text.utf8_chunks() {
            self.valid += chunk.valid().chars().filter(|char| !char.is_ascii()).count();
            let decides = is_open(self);
            self.invalid += usize::from(!chunk.invalid().is_empty());
            if decides && self.invalid >= 4 && self.invalid > self.valid {
                return Err(message().advise(advice::BYTES));
            }
        }
        Ok((!has_warned && self.invalid > 0).then(message))
    }
}

/// A complaint, if a list that is named as JSON, and is no array, is not JSON Lines either.
pub fn not_json_lines(text: &[u8]) -> Option<Message> {
    let mut lines = text.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let first = standard_json(lines.next()?.trim_ascii());
    let is_object = first.starts_with(b"{");
    let cause = match serde_json::from_slice::<serde::de::IgnoredAny>(&first) {
        Ok(_) if is_object && first.contains(&b'[') && lines.next().is_none() => ONE_OBJECT,
        Ok(_) => return None,
        Err(error) if is_object && error.is_eof() => ONE_OBJECT,
        Err(_) => "it starts with neither a JSON array nor a line of JSON",
    };
    Some(Message::new(cause).advise(advice::LINES))
}

/// A complaint, if what was taken for one line is several that end with CR alone.
pub fn bare_returns(line: &[u8]) -> Option<Message> {
    let line = line.trim_ascii_end();
    (!line.contains(&b'\n') && line.contains(&b'\r'))
        .then(|| Message::new("the lines end with a bare CR; convert them with `tr '\\r' '\\n'`"))
}

/// A complaint, if what was taken for the only line is records that end with NUL.
pub fn unnamed_zeros(line: &[u8]) -> Option<Message> {
    line.ends_with(b"\0\n").then(|| {
        Message::new("its records end with NUL").advise(advice::ZEROS).advise(advice::BYTES)
    })
}

pub fn mark_is_taken(name: &str) -> Message {
    Message::new(format!("there is a field {name:?} already; give the mark another name"))
}

pub fn unmarkable(what: &str) -> Message {
    Message::new(format!("{what} cannot take a mark, as JSON objects, tables and Parquet can"))
}
