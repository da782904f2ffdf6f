//! Cutting blocks into lines. Each block is split by itself, and then joined to the one before it.

use std::io::{self, ErrorKind};
use std::ops::Range;

use crate::batch::{Batch, slice, without_ending};
use crate::endings;
use crate::limits::MAX_LINE;
use crate::marks::{UTF_8_MARK, without_marks};
use crate::message::{Message, Result};
use crate::text::{Block, HEADROOM, Layout};

impl Batch {
    /// Empties the batch, and gives its memory as a block to read into.
    pub fn take_block(&mut self) -> Block {
        self.clear();
        Block { buffer: std::mem::take(&mut self.buffer), ..Block::default() }
    }

    /// Takes the text of a block, and finds the lines that end in it. Blocks may be split in any order. The
    /// batch then goes to [`Reader::admit`](crate::Reader::admit).
    pub fn split(&mut self, block: Block) {
        self.clear();
        Block { buffer: self.buffer, source_bytes: self.source_bytes, contents: self.block } =
            block;
        let Some(Layout { terminator, projection, .. }) = self.block.layout.as_deref() else {
            return;
        };
        let text = &self.buffer[..HEADROOM + self.block.len];
        if projection.is_some() {
            return self.records.extend(crate::parquet::frames(text, HEADROOM));
        }
        let (mut start, mut may_be_marked) = (HEADROOM as u32, false);
        let ends = endings::find(*terminator, &text[HEADROOM..], &mut self.ends);
        self.records.extend(ends.iter().map(|&end| {
            may_be_marked |= text.get(start as usize) == Some(&UTF_8_MARK[0]);
            let end = end + HEADROOM as u32;
            std::mem::replace(&mut start, end)..end
        }));
        if may_be_marked {
            self.records.iter_mut().for_each(|line| skip_marks(text, line));
        }
    }
}

/// Files that were joined with `cat` bring their byte-order marks along.
fn skip_marks(buffer: &[u8], line: &mut Range<u32>) {
    let text = slice(buffer, line);
    if text.ends_with(b"\n") {
        line.start = line.end - without_marks(text).len() as u32;
    }
}

/// What one block of a source leaves for the next.
pub struct Lines {
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    next_line: u64,
    lacks_last_ending: bool,
}

impl Lines {
    pub fn new() -> Self {
        Self { unfinished: Vec::new(), next_line: 1, lacks_last_ending: false }
    }

    /// Whether the source has ended in the middle of a line.
    pub fn lacks_last_ending(&self) -> bool {
        self.lacks_last_ending
    }

    /// Gives the first line of a batch its start, and keeps what follows the last.
    pub fn join(&mut self, batch: &mut Batch, layout: &Layout) -> Result<()> {
        (batch.source, batch.first_line) = (layout.name.clone(), self.next_line);
        if let Some(error) = batch.block.failure.take() {
            return Err(self.unreadable(error, layout));
        }
        if layout.projection.is_some() {
            (batch.text_start, batch.bytes_read) = (HEADROOM, batch.block.len);
            self.next_line += batch.records.len() as u64;
            return Ok(());
        }
        let mut end = HEADROOM + batch.block.len;
        if batch.block.is_last {
            end = self.end_last_line(batch, end, layout.terminator);
        }
        let too_long =
            |line| Message::new("the line is longer than 256 MiB").at(&layout.name, line);
        let Some(last) = batch.records.last() else {
            self.unfinished.extend_from_slice(&batch.buffer[HEADROOM..end]);
            let is_too_long = without_ending(&self.unfinished).len() > MAX_LINE;
            return if is_too_long { Err(too_long(self.next_line)) } else { Ok(()) };
        };
        let tail = end - last.end as usize;
        let text = self.put_in_front(batch, end);
        (batch.text_start, batch.bytes_read) = (text.start, text.len() - tail);
        self.unfinished.clear();
        self.unfinished.extend_from_slice(&batch.buffer[text.end - tail..text.end]);

        // Only the first line can be longer than a block.
        let first = &mut batch.records[0];
        first.start = text.start as u32;
        if without_ending(slice(&batch.buffer, first)).len() > MAX_LINE {
            return Err(too_long(self.next_line));
        }
        skip_marks(&batch.buffer, first);
        self.next_line += batch.records.len() as u64;
        Ok(())
    }

    /// Gives an ending to a last line that has none, so that it cannot run into the next file's first.
    /// `end` is that of the text, and the new one is returned.
    fn end_last_line(&mut self, batch: &mut Batch, end: usize, terminator: u8) -> usize {
        let start = batch.records.last().map_or(HEADROOM as u32, |last| last.end);
        self.lacks_last_ending =
            (start as usize) < end || batch.records.is_empty() && !self.unfinished.is_empty();
        if !self.lacks_last_ending {
            return end;
        }
        batch.buffer[end] = terminator;
        let mut line = start..end as u32 + 1;
        skip_marks(&batch.buffer, &mut line);
        batch.records.push(line);
        end + 1
    }

    /// Puts the unfinished line before a batch's text, which runs to `end`, and gives the place of the whole.
    fn put_in_front(&mut self, batch: &mut Batch, end: usize) -> Range<usize> {
        if let Some(start) = HEADROOM.checked_sub(self.unfinished.len()) {
            batch.buffer[start..HEADROOM].copy_from_slice(&self.unfinished);
            return start..end;
        }
        let shift = (self.unfinished.len() - HEADROOM) as u32;
        self.unfinished.extend_from_slice(&batch.buffer[HEADROOM..end]);
        std::mem::swap(&mut batch.buffer, &mut self.unfinished);
        for line in &mut batch.records {
            *line = line.start + shift..line.end + shift;
        }
        0..batch.buffer.len()
    }

    fn unreadable(&self, error: io::Error, layout: &Layout) -> Message {
        if error.kind() == ErrorKind::InvalidData {
            return Message::new(error).at(&layout.name, self.next_line);
        }
        let in_words = |error| Message::new(error).within("cannot read").within(&layout.name);
        error.downcast().unwrap_or_else(in_words)
    }
}
