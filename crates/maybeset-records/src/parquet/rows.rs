//! Reading the rows of a file into blocks.
//!
//! Each row is a *frame* of parts, and a frame and each of its parts come after their length. The parts are the
//! record, the text of each wanted leaf, and the JSON of the other wanted columns unless the record has that.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use parquet::errors::{ParquetError, Result as ParquetResult};

use super::column::Cursor;
use super::file::{ParquetFile, guarded, rows_in};
use super::json::Node;
use super::pages::Pages;
use super::projection::{Projection, Wanted};
use super::reference;
use crate::limits::MAX_BLOCK;
use crate::limits::MAX_LINE;
use crate::message::Result;

/// The most rows that are decoded at once.
pub const MAX_DECODED: usize = 2048;

pub struct Rows {
    projection: Arc<Projection>,
    json: Node,
    /// The leaves that the JSON is made of, and the other ones that are read.
    in_json: Vec<usize>,
    others: Vec<usize>,
    /// One for each leaf that is read, in the row group in hand.
    cursors: Vec<Option<Cursor>>,
    next_group: usize,
    next_row: u64,
    /// The row before which the cursors' values end.
    decoded: u64,
}

impl Rows {
    pub fn new(projection: Arc<Projection>) -> Result<Self> {
        let file = projection.file.clone();
        let mut json = guarded(&file.name, || Ok(Node::root(file.schema().root_schema())))?;
        let in_json = json.narrow(|column| projection.has_in_json(column));
        let mut others: Vec<_> =
            leaves(&projection).filter(|leaf| !in_json.contains(leaf)).collect();
        others.sort_unstable();
        others.dedup();
        let cursors = (0..file.schema().num_columns()).map(|_| None).collect();
        Ok(Self {
            projection,
            json,
            in_json,
            others,
            cursors,
            next_group: 0,
            next_row: 0,
            decoded: 0,
        })
    }

    /// The rows of a file as JSON Lines.
    pub fn json_lines(file: Arc<ParquetFile>) -> Result<impl Read + Send> {
        Ok(JsonLines(Self::new(Projection::whole(file).into())?, io::Cursor::default()))
    }

    fn total(&self) -> u64 {
        self.projection.file.starts.last().copied().unwrap_or(0)
    }

    pub fn has_ended(&self) -> bool {
        self.next_row == self.total()
    }

    /// The share of the file's bytes that the rows so far stand for.
    pub fn bytes_done(&self) -> u64 {
        let len = u128::from(self.projection.file.len());
        (len * u128::from(self.next_row)).checked_div(self.total().into()).unwrap_or(len) as u64
    }

    /// Appends frames until they take `limit` bytes, and gives their number.
    pub fn read(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Result<usize> {
        let (file, first, end) =
            (self.projection.file.clone(), self.next_row, buffer.len() + limit);
        guarded(&file.name, || {
            while buffer.len() < end && !self.has_ended() {
                if self.next_row == self.decoded {
                    self.decode(&file)?;
                }
                self.write_frame(buffer);
                if buffer.len() > end + MAX_LINE {
                    let row = self.next_row;
                    return Err(ParquetError::NYI(format!("row {row} is longer than 256 MiB")));
                }
            }
            Ok((self.next_row - first) as usize)
        })
    }

    fn decode(&mut self, file: &ParquetFile) -> ParquetResult<()> {
        let leaves = || self.in_json.iter().chain(&self.others).copied();
        while self.next_row == file.starts[self.next_group] {
            self.next_group += 1;
            for leaf in leaves().filter(|_| self.next_row < file.starts[self.next_group]) {
                let group = self.next_group - 1;
                let mut pages = Pages::after(None, file.pages(group, leaf)?);
                if let Some(kept) = &self.projection.kept {
                    pages = pages.keeping_in(kept, (group, leaf));
                }
                self.cursors[leaf] = Some(Cursor::new(file.schema().column(leaf), pages));
            }
        }
        let group = file.metadata.row_group(self.next_group - 1);
        let rows = rows_in(MAX_BLOCK as u64, group, leaves()).min(MAX_DECODED) as u64;
        self.decoded = (self.next_row + rows).min(file.starts[self.next_group]);
        let rows = (self.decoded - self.next_row) as usize;
        self.cursors.iter_mut().flatten().try_for_each(|cursor| cursor.read(rows))
    }

    #[inline]
    fn write_frame(&mut self, buffer: &mut Vec<u8>) {
        let Self { projection, json, cursors, .. } = self;
        let write_leaves = |cursors: &[Option<Cursor>], buffer: &mut Vec<u8>| {
            for cursor in leaves(projection).filter_map(|leaf| cursors[leaf].as_ref()) {
                sized(buffer, |text| {
                    cursor.value().into_iter().for_each(|value| cursor.meaning.text(value, text));
                });
            }
        };
        sized(buffer, |frame| {
            if projection.prints_json {
                // The JSON moves the cursors on, so it is written last and then put first.
                let start = frame.len();
                write_leaves(cursors, frame);
                let len = frame.len() - start;
                sized(frame, |record| {
                    json.write(cursors, record);
                    record.push(b'\n');
                });
                return frame[start..].rotate_left(len);
            }
            sized(frame, |record| reference::write(projection.file.id, self.next_row, record));
            write_leaves(cursors, frame);
            if !self.in_json.is_empty() {
                sized(frame, |text| json.write(cursors, text));
            }
        });
        for &leaf in &self.others {
            self.cursors[leaf].iter_mut().for_each(Cursor::advance);
        }
        self.next_row += 1;
    }
}

fn leaves(projection: &Projection) -> impl Iterator<Item = usize> {
    projection.wanted.iter().filter_map(|wanted| match wanted {
        Wanted::Leaf { leaf, .. } => Some(*leaf),
        _ => None,
    })
}

/// Puts the length of what `write` appends before it.
#[inline(always)]
fn sized(buffer: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    buffer.extend_from_slice(&[0; 4]);
    let start = buffer.len();
    write(buffer);
    let len = (buffer.len() - start) as u32;
    buffer[start - 4..start].copy_from_slice(&len.to_le_bytes());
}

/// The bytes whose length stands at `at`.
#[inline]
fn part(buffer: &[u8], at: usize) -> Option<Range<usize>> {
    let len = u32::from_le_bytes(*buffer.get(at..)?.first_chunk()?);
    Some(at + 4..at + 4 + len as usize)
}

/// The record of each frame from `start` to the end of the buffer.
pub fn frames(buffer: &[u8], mut start: usize) -> impl Iterator<Item = Range<u32>> {
    std::iter::from_fn(move || {
        let frame = part(buffer, start)?;
        start = frame.end;
        part(buffer, frame.start).map(|record| record.start as u32..record.end as u32)
    })
}

/// The parts that follow a record. Take no more than its frame has.
#[inline]
pub fn values_after<'a>(
    buffer: &'a [u8],
    record: &Range<u32>,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let mut at = record.end as usize;
    std::iter::from_fn(move || {
        let value = part(buffer, at)?;
        at = value.end;
        buffer.get(value)
    })
}

struct JsonLines(Rows, io::Cursor<Vec<u8>>);

impl Read for JsonLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(rows, lines) = self;
        if lines.position() == lines.get_ref().len() as u64 {
            let mut block = Vec::new();
            rows.read(&mut block, MAX_BLOCK).map_err(io::Error::other)?;
            let records =
                frames(&block, 0).map(|record| &block[record.start as usize..record.end as usize]);
            *lines = io::Cursor::new(records.collect::<Vec<_>>().concat());
        }
        lines.read(buffer)
    }
}
