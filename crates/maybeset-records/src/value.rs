//! A field's text, and the way back from it to the bytes of its record.

use std::ops::Range;

/// What a parser found for a wanted field.
#[derive(Clone, Default)]
pub struct Value {
    pub text: Vec<u8>,
    pub origin: Origin,
    /// The values that come before it under the same path, in a JSON record that repeats a name.
    pub earlier: Vec<Value>,
}

impl Value {
    pub fn clear(&mut self) {
        self.text.clear();
    }

    /// Keeps it among the earlier values, as another is about to take its place.
    #[cold]
    pub fn set_aside(&mut self) {
        let (text, origin) = (std::mem::take(&mut self.text), self.origin.clone());
        self.earlier.push(Self { text, origin, earlier: Vec::new() });
    }
}

/// Where a text stands in its record, without any quotation marks around it.
#[derive(Clone, Default)]
pub struct Origin {
    pub bytes: Range<u32>,
    pub spelling: Spelling,
}

/// How a record writes a text.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Spelling {
    #[default]
    Plain,
    /// With its quotation marks doubled.
    QuotedCell,
    /// With JSON's escapes.
    JsonString,
    /// The text is that of a JSON number, object or the like.
    Json,
}

impl Origin {
    #[inline]
    pub fn new(bytes: Range<usize>, spelling: Spelling) -> Self {
        Self { bytes: bytes.start as u32..bytes.end as u32, spelling }
    }

    /// Appends the record without these ranges of the text, which are in order and do not overlap. The rest keeps
    /// its spelling.
    pub fn cut(&self, record: &[u8], text: &[u8], cuts: &[Range<usize>], shorter: &mut Vec<u8>) {
        let escape = match self.spelling {
            Spelling::QuotedCell => Some(b'"'),
            Spelling::JsonString => Some(b'\\'),
            Spelling::Plain | Spelling::Json => None,
        };
        let (mut written, mut read) = (self.bytes.start as usize, 0);
        let mut locate = |offset: usize| {
            while read < offset {
                let ahead = &record[written..written + offset - read];
                let plain = escape.and_then(|escape| memchr::memchr(escape, ahead));
                let (more_written, more_read) = match plain.unwrap_or(ahead.len()) {
                    0 => self.spelling.first_lengths(&record[written..], text.get(read)),
                    plain => (plain, plain),
                };
                (written, read) = (written + more_written, read + more_read);
            }
            written
        };
        let mut done = 0;
        for cut in cuts {
            shorter.extend_from_slice(&record[done..locate(cut.start)]);
            done = locate(cut.end);
        }
        shorter.extend_from_slice(&record[done..]);
    }

    /// Appends its bytes of the record, with a star for each character in these ranges of the text, which are in order and
    /// do not overlap. The record stays well-formed, so tabs, line endings and JSON's punctuation stay.
    pub fn mask(
        &self,
        record: &[u8],
        text: &[u8],
        ranges: impl Iterator<Item = Range<usize>>,
        masked: &mut Vec<u8>,
    ) {
        let raw = &record[self.bytes.start as usize..self.bytes.end as usize];
        let (mut raw, mut at, mut ranges) = (raw, 0, ranges.peekable());
        let is_json = self.spelling == Spelling::Json;
        let (mut in_string, mut added_string_end) = (!is_json, None);
        while !raw.is_empty() {
            let (written, read) = self.spelling.first_lengths(raw, text.get(at));
            let (unit, rest) = raw.split_at(written.min(raw.len()));
            while ranges.next_if(|range| range.end <= at).is_some() {}
            if !in_string {
                // Stars are no number, so one that has a match becomes a string.
                let is_scalar = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                let end = at + raw.iter().take_while(is_scalar).count();
                if end > at && ranges.peek().is_some_and(|range| range.start < end) {
                    masked.push(b'"');
                    (in_string, added_string_end) = (true, Some(end));
                } else if end > at {
                    masked.extend_from_slice(&raw[..end - at]);
                    (raw, at) = (&raw[end - at..], end);
                    continue;
                }
            }
            let is_mark = is_json && unit == b"\"";
            let is_covered = ranges.peek().is_some_and(|range| range.start < at + read);
            match text.get(at).filter(|_| is_covered && in_string && !is_mark) {
                None | Some(b'\t' | b'\n' | b'\r') => masked.extend_from_slice(unit),
                Some(0x80..=0xbf) => {}
                Some(_) => masked.push(b'*'),
            }
            (raw, at, in_string) = (rest, at + read, in_string ^ is_mark);
            if added_string_end.take_if(|end| *end == at).is_some() {
                masked.push(b'"');
                in_string = false;
            }
        }
    }
}

impl Spelling {
    /// The length of the first byte or escape as it is written, and as it is in the text, where it starts with
    /// `first`.
    fn first_lengths(self, raw: &[u8], first: Option<&u8>) -> (usize, usize) {
        match (self, raw) {
            (Self::QuotedCell, [b'"', ..]) => (2, 1),
            (Self::JsonString, [b'\\', b'u', ..]) => {
                match first.map_or(0, |first| first.leading_ones()) {
                    4 => (12, 4),
                    length => (6, length.max(1) as usize),
                }
            }
            (Self::JsonString, [b'\\', ..]) => (2, 1),
            (Self::Json, [b'\\', b'u', ..]) => (6, 6),
            (Self::Json, [b'\\', ..]) => (2, 2),
            _ => (1, 1),
        }
    }
}
