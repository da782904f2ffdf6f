//! A JSON array whose elements are the records: telling it from lines, and cutting it up as it comes.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use serde::de::IgnoredAny;

use crate::advice;
use crate::json_constants::standard_json;
use crate::marks::{Stream, UTF_8_MARK};
use crate::message::Message;

/// Ends each element. JSON cannot hold this byte.
pub const END: u8 = 0;

/// A first line that is still an open array after this many bytes is taken for one.
const LOOKAHEAD: usize = 1 << 20;

/// How sure the caller is that a source holds JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    /// It may be lines that someone awaits, so a blank first line is not held up.
    Lines,
    /// It may be anything.
    Anything,
    /// It is an array or JSON Lines.
    Json,
}

/// Says whether a text is a JSON array, and gives the text back whole. It reads no further than the
/// grammar needs, which for most text is one byte.
pub fn recognise(mut stream: Stream, expected: Expected) -> (bool, Stream) {
    let (mut start, mut has_ended, mut failure) = (Vec::new(), false, None);
    let is_array = loop {
        let len = start.len();
        start.resize(if start.contains(&b'[') { len + (64 << 10) } else { len + 1 }, 0);
        let read = stream.read(&mut start[len..]);
        start.truncate(len + *read.as_ref().unwrap_or(&0));
        match read {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => (has_ended, failure) = (true, Some(error)),
            Ok(count) => has_ended |= count == 0,
        }
        if let Some(is_array) = verdict(&start, has_ended, expected) {
            break is_array;
        }
    };
    // A terminal would wait for more if it were read again.
    let rest = if has_ended { Box::new(Ended(failure)) } else { stream };
    (is_array, Box::new(Cursor::new(start).chain(rest)))
}

/// The end of a stream, with the error that ended it.
struct Ended(Option<io::Error>);

impl Read for Ended {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Whether a text that starts so is one array, or `None` if that takes more of it.
fn verdict(start: &[u8], has_ended: bool, expected: Expected) -> Option<bool> {
    let (is_json, is_long) = (expected == Expected::Json, start.len() >= LOOKAHEAD);
    let text = match start.trim_ascii_start() {
        text @ [b'[', ..] => text,
        [] if expected == Expected::Lines && start.contains(&b'\n') => return Some(false),
        [] if !has_ended && start.len() < 1024 => return None,
        _ => return Some(false),
    };
    let line_end = match memchr::memchr(b'\n', text) {
        Some(end) => end,
        None if has_ended => text.len(),
        // The last token may be cut short.
        None if is_long => memchr::memrchr(b',', text).unwrap_or(text.len()),
        None => return None,
    };
    let (first_line, rest) = text.split_at(line_end);
    match serde_json::from_slice::<IgnoredAny>(&standard_json(first_line)) {
        Ok(_) if !rest.trim_ascii().is_empty() => return Some(false),
        Ok(_) => return (has_ended || is_long).then_some(true),
        Err(error) if is_json || !error.is_eof() => return Some(is_json),
        Err(_) if is_long => return Some(true),
        Err(_) => {}
    }
    // The first line leaves an array open, so the first element decides.
    let whole_lines = if has_ended { text.len() } else { memchr::memrchr(b'\n', text)? };
    let inside = standard_json(&text[1..whole_lines]);
    let mut values = serde_json::Deserializer::from_slice(&inside).into_iter::<IgnoredAny>();
    let next = match values.next() {
        Some(Ok(_)) => inside[values.byte_offset()..].trim_ascii_start().first(),
        Some(Err(error)) if !error.is_eof() => return Some(inside.trim_ascii() == b"]"),
        _ => None,
    };
    match next {
        Some(byte) => Some(matches!(byte, b',' | b']')),
        None => has_ended.then(|| inside.contains(&b'"')),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Before an array, or after one.
    Outside,
    /// In an array, and not in a string.
    Inside,
    InString,
    AfterBackslash,
}

/// Gives each element without the spaces between its tokens, and then [`END`]. The line feeds since
/// the last element's start come before it, so that lines can still be counted. The start of an array
/// gives an empty element.
///
/// It only matches brackets and strings. Whoever reads an element checks the rest of its grammar.
pub struct Elements {
    reader: BufReader<Stream>,
    splitter: Splitter,
    unread: Cursor<Vec<u8>>,
    failure: Option<Message>,
}

struct Splitter {
    name: String,
    place: Place,
    /// The brackets that are open within the element.
    depth: usize,
    line: u64,
    /// The line that the output has reached.
    line_given: u64,
    /// The element's last byte so far, and whether a space has followed it.
    last: Option<(u8, bool)>,
    /// The line on which the latest array opened.
    opened_on: u64,
    /// Arrays that each take one line may be JSON Lines, unless the user has said otherwise.
    takes_any_arrays: bool,
    takes_another: bool,
}

impl Elements {
    pub fn new(name: &str, stream: Stream, was_asked_for: bool) -> Self {
        let splitter = Splitter {
            name: name.into(),
            place: Place::Outside,
            depth: 0,
            line: 1,
            line_given: 1,
            last: None,
            opened_on: 0,
            takes_any_arrays: was_asked_for,
            takes_another: true,
        };
        let reader = BufReader::with_capacity(128 << 10, stream);
        Self { reader, splitter, unread: Cursor::default(), failure: None }
    }
}

impl Read for Elements {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.fill_buf()?.is_empty() {
            if let Some(message) = self.failure.clone() {
                return Err(io::Error::other(message));
            }
            let bytes = match self.reader.fill_buf() {
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Err(io::Error::other(self.splitter.here(error)));
                }
                bytes => bytes?,
            };
            if bytes.is_empty() && self.splitter.place == Place::Outside {
                return Ok(0);
            }
            self.unread.set_position(0);
            self.unread.get_mut().clear();
            self.failure = match bytes {
                [] => Some(self.splitter.here("the JSON array is never closed")),
                _ => self.splitter.split(bytes, self.unread.get_mut()).err(),
            };
            let len = bytes.len();
            self.reader.consume(len);
        }
        self.unread.read(buffer)
    }
}

impl Splitter {
    fn here(&self, text: impl std::fmt::Display) -> Message {
        Message::new(text).at(&self.name, self.line)
    }

    fn split(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        loop {
            if self.place == Place::InString {
                let is_special = |&byte: &u8| matches!(byte, b'"' | b'\\' | b'\n' | END);
                let plain;
                (plain, bytes) =
                    bytes.split_at(bytes.iter().position(is_special).unwrap_or(bytes.len()));
                out.extend_from_slice(plain);
            }
            let Some((&byte, rest)) = bytes.split_first() else { return Ok(()) };
            bytes = rest;
            match (self.place, byte) {
                (_, END) => return Err(self.here("the JSON has a NUL byte")),
                (Place::InString | Place::AfterBackslash, b'\n') => {
                    return Err(self.here("a JSON string is not closed on its line"));
                }
                (Place::InString | Place::AfterBackslash, _) => {
                    out.push(byte);
                    self.place = match (self.place, byte) {
                        (Place::InString, b'"') => Place::Inside,
                        (Place::InString, _) => Place::AfterBackslash,
                        _ => Place::InString,
                    };
                }
                (_, b' ' | b'\t' | b'\r' | b'\n') => {
                    self.line += u64::from(byte == b'\n');
                    self.last = self.last.map(|(last, _)| (last, true));
                }
                (Place::Outside, _) => self.outside(byte, out)?,
                (Place::Inside, b',' | b']') if self.depth == 0 => {
                    if self.last.take().is_some() {
                        out.push(END);
                    }
                    if byte == b']' {
                        self.place = Place::Outside;
                        self.takes_another = self.takes_any_arrays || self.line > self.opened_on;
                    }
                }
                (Place::Inside, _) => self.token(byte, out),
            }
        }
    }

    fn outside(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), Message> {
        match byte {
            b'[' if self.takes_another => {
                (self.place, self.opened_on) = (Place::Inside, self.line);
                out.push(END);
                Ok(())
            }
            _ if UTF_8_MARK.contains(&byte) => Ok(()),
            _ if self.opened_on == 0 => {
                Err(self.here("it is not a JSON array").advise(advice::NOT_AN_ARRAY))
            }
            _ => Err(self.here("text follows the JSON array").advise(advice::NOT_AN_ARRAY)),
        }
    }

    /// Takes a byte of an element that is not in a string.
    fn token(&mut self, byte: u8, out: &mut Vec<u8>) {
        let is_bare = |byte: u8| !b"[]{},:\"".contains(&byte);
        match self.last.replace((byte, false)) {
            None => {
                out.extend((self.line_given..self.line).map(|_| b'\n'));
                self.line_given = self.line;
            }
            // `1 2` must not become the valid `12`.
            Some((last, true)) if is_bare(last) && is_bare(byte) => out.push(b' '),
            Some(_) => {}
        }
        out.push(byte);
        match byte {
            b'"' => self.place = Place::InString,
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}
