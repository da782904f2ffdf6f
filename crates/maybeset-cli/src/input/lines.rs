//! Cutting a stream of bytes into batches of whole lines.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};

use super::batch::{part, without_ending};
use super::flags::Layout;
use super::{Batch, compression, encoding, endings};
use crate::magic::NoFilter;

/// The longest line, without its ending.
pub const MAX_LINE: usize = 256 << 20;

/// About 4,000 URLs: enough to prefetch over, and still in the cache when they are written.
const READ_SIZE: usize = 256 << 10;

pub struct Lines {
    name: Arc<str>,
    reader: Box<dyn Read>,
    /// The bytes taken from the source since the last batch.
    taken: Rc<Cell<u64>>,
    terminator: u8,
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    ends: Vec<u32>,
    read_size: usize,
    next_line: u64,
    ended: bool,
}

impl Lines {
    /// Waits for the first bytes, which tell how the rest is packed and encoded.
    pub fn new(name: Arc<str>, source: Box<dyn Read>, layout: &Layout) -> Result<Self> {
        let taken = Rc::default();
        let source = Metered { source, taken: Rc::clone(&taken) };
        // A download may have been packed a second time on its way.
        let reader = compression::unpacked(Box::new(source))
            .and_then(compression::unpacked)
            .and_then(|bytes| encoding::decoded(Box::new(NoFilter::new(bytes)), layout.encoding))
            .map_err(|error| anyhow!("{name}: cannot read: {error}"))?;
        Ok(Self {
            name,
            reader,
            taken,
            terminator: layout.terminator(),
            unfinished: Vec::new(),
            ends: Vec::new(),
            read_size: READ_SIZE,
            next_line: 1,
            ended: false,
        })
    }

    /// Whether the end has been met. After a batch with a line, that line had no ending.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Limits the next reads. A longer line takes several.
    pub fn read_at_most(&mut self, bytes: u64) {
        self.read_size = bytes.min(READ_SIZE as u64) as usize;
    }

    /// Fills `batch` with the lines that have arrived, waiting only if none has. `false` at the end.
    pub fn read(&mut self, batch: &mut Batch, skip_empty: bool) -> Result<bool> {
        let end = self.read_whole_lines(&mut batch.buffer)?;
        batch.start(self.name.clone(), self.next_line, end);
        batch.progress = self.taken.take();
        let mut start = 0;
        let ends = endings::after(self.terminator, &batch.buffer[..end], &mut self.ends);
        batch.records.extend(ends.iter().map(|&end| std::mem::replace(&mut start, end)..end));
        self.next_line += ends.len() as u64;
        if skip_empty {
            batch.records.retain(|line| !without_ending(part(&batch.buffer, line)).is_empty());
        }
        Ok(end > 0)
    }

    /// Gives the length of the whole lines now at the front of `buffer`. A last line without an
    /// ending gets one, so that it cannot run into the next file's first.
    fn read_whole_lines(&mut self, buffer: &mut Vec<u8>) -> Result<usize> {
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
            let fresh = match self.reader.read(&mut buffer[len..len + self.read_size]) {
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
                    bail!("{}:{}: {error}", self.name, self.next_line);
                }
                Err(error) => return Err(anyhow!("{}: cannot read: {error}", self.name)),
            };
            len = fresh.end;
            // Only the first line can be longer than one read.
            let first = memchr::memchr(self.terminator, &buffer[fresh.clone()])
                .map(|at| fresh.start + at + 1);
            if without_ending(&buffer[..first.unwrap_or(len)]).len() > MAX_LINE {
                bail!("{}:{}: the line is longer than 256 MiB", self.name, self.next_line);
            }
            if let Some(last) = first.and_then(|_| memchr::memrchr(self.terminator, &buffer[..len]))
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

struct Metered {
    source: Box<dyn Read>,
    taken: Rc<Cell<u64>>,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&len| self.taken.set(self.taken.get() + len as u64))
    }
}
