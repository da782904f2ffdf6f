//! Cutting a stream of bytes into batches of whole lines.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::array::{self, Elements, Expected};
use crate::batch::{Batch, slice, without_ending};
use crate::decoding::open_text;
use crate::endings;
use crate::marks::{Stream, UTF_8_MARK, without_marks};
use crate::message::{Message, Result};
use crate::options::ReadOptions;

/// The longest line, without its ending.
pub const MAX_LINE: usize = 256 << 20;

/// This holds about 4,000 URLs: enough for prefetching, and few enough to be in the cache when printed.
const READ_SIZE: usize = 256 << 10;

pub struct Lines {
    name: Arc<str>,
    reader: Stream,
    /// The bytes taken from the source since the last batch.
    taken: Arc<AtomicU64>,
    terminator: u8,
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    ends: Vec<u32>,
    next_line: u64,
    ended: bool,
}

impl Lines {
    /// Waits for the first bytes, which tell how the rest is packed and encoded.
    pub fn new(name: Arc<str>, source: Stream, options: &ReadOptions) -> Result<Self> {
        let taken = Arc::default();
        let source = Metered { source, taken: Arc::clone(&taken) };
        let reader = open_text(Box::new(source), options.encoding)
            .map_err(|error| error.within("cannot read").within(&name))?;
        Ok(Self {
            name,
            reader,
            taken,
            terminator: options.terminator(),
            unfinished: Vec::new(),
            ends: Vec::new(),
            next_line: 1,
            ended: false,
        })
    }

    /// If the text is a JSON array, makes its elements the records, and says so. With nothing
    /// `expected`, it has to be one.
    pub fn split_array(&mut self, expected: Option<Expected>) -> bool {
        let text = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        let is_array;
        (is_array, self.reader) = match expected {
            Some(expected) => array::recognise(text, expected),
            None => (true, text),
        };
        if is_array {
            let text = std::mem::replace(&mut self.reader, Box::new(io::empty()));
            self.reader = Box::new(Elements::new(&self.name, text, expected.is_none()));
            self.terminator = array::END;
        }
        is_array
    }

    /// Whether the end has been met. After a batch with a line, that line had no ending.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Fills `batch` with the lines that have arrived, reading up to `limit` bytes at a time. It waits
    /// only if no line is whole, and gives `false` at the end.
    pub fn read(&mut self, batch: &mut Batch, limit: usize) -> Result<bool> {
        let end = self.read_whole_lines(&mut batch.buffer, limit.min(READ_SIZE))?;
        batch.start(self.name.clone(), self.next_line, end);
        batch.source_bytes = self.taken.swap(0, Relaxed);
        let (text, mut start, mut may_be_marked) = (&batch.buffer[..end], 0, false);
        let ends = endings::find(self.terminator, text, &mut self.ends);
        batch.records.extend(ends.iter().map(|&end| {
            may_be_marked |= text.get(start as usize) == Some(&UTF_8_MARK[0]);
            std::mem::replace(&mut start, end)..end
        }));
        // Files that were joined with `cat` bring their byte-order marks along.
        if may_be_marked && self.terminator == b'\n' {
            for line in &mut batch.records {
                line.start = line.end - without_marks(slice(text, line)).len() as u32;
            }
        }
        self.next_line += ends.len() as u64;
        Ok(end > 0)
    }

    /// Gives the length of the whole lines now at the front of `buffer`. A last line without an
    /// ending gets one, so that it cannot run into the next file's first.
    fn read_whole_lines(&mut self, buffer: &mut Vec<u8>, read_size: usize) -> Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let mut len = self.unfinished.len();
        if buffer.len() > 4 * READ_SIZE {
            *buffer = Vec::new();
        }
        make_room(buffer, len);
        buffer[..len].copy_from_slice(&self.unfinished);
        loop {
            make_room(buffer, len);
            let fresh = match self.reader.read(&mut buffer[len..len + read_size]) {
                Ok(0) => {
                    self.ended = true;
                    if len == 0 {
                        return Ok(0);
                    }
                    buffer[len] = self.terminator;
                    len..len + 1
                }
                Ok(count) => len..len + count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Err(Message::new(error).at(&self.name, self.next_line));
                }
                Err(error) => {
                    return Err(error.downcast().unwrap_or_else(|error| {
                        Message::new(error).within("cannot read").within(&self.name)
                    }));
                }
            };
            len = fresh.end;
            // Only the first line can be longer than one read.
            let first = memchr::memchr(self.terminator, &buffer[fresh.clone()])
                .map(|at| fresh.start + at + 1);
            if without_ending(&buffer[..first.unwrap_or(len)]).len() > MAX_LINE {
                let message = Message::new("the line is longer than 256 MiB");
                return Err(message.at(&self.name, self.next_line));
            }
            if first.is_some()
                && let Some(last) = memchr::memrchr(self.terminator, &buffer[..len])
            {
                self.unfinished.clear();
                self.unfinished.extend_from_slice(&buffer[last + 1..len]);
                return Ok(last + 1);
            }
        }
    }
}

fn make_room(buffer: &mut Vec<u8>, used: usize) {
    if buffer.len() < used + READ_SIZE {
        buffer.resize(used + READ_SIZE, 0);
    }
}

/// Counts the bytes that are read from a source.
struct Metered {
    source: Stream,
    taken: Arc<AtomicU64>,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        self.taken.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}
