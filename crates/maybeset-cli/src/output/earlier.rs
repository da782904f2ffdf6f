//! Comparing new output with the file that it would replace.
//!
//! Records keep the order of the input. So one output has all of another's lines if they occur in it in
//! order, which takes one pass and no memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use anyhow::Result;
use maybeset_records::unpack_file;

use super::array;

pub enum Comparison {
    NewHasAll,
    EarlierHasAll,
    EachHasMore,
}

pub struct Earlier {
    /// It is at the first line that the new output has not had.
    awaited: Lines,
    /// It is just past the line that matched the last new one, and `None` if that had no match.
    searched: Option<Lines>,
    /// A line of the file that was read from `awaited`, and has not come yet.
    is_awaiting: bool,
}

impl Earlier {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            awaited: Lines::open(path)?,
            searched: Some(Lines::open(path)?),
            is_awaiting: false,
        })
    }

    /// Says that the new records are the elements of an array, and so should the file's be.
    pub fn expect_array(&mut self) {
        self.searched.iter_mut().chain([&mut self.awaited]).for_each(|lines| lines.is_array = true);
    }

    /// Takes the next whole records of the new output.
    pub fn compare(&mut self, records: &[u8]) -> io::Result<()> {
        let Some(&ending) = records.last() else { return Ok(()) };
        for line in records.split_inclusive(|&byte| byte == ending) {
            if self.is_awaiting || self.awaited.advance(ending)? {
                self.is_awaiting = self.awaited.line != line;
            }
            if let Some(searched) = &mut self.searched
                && !searched.advance_to(line, ending)?
            {
                self.searched = None;
            }
        }
        Ok(())
    }

    /// Takes all the rows of a new output that is Parquet.
    pub fn compare_rows(&mut self, name: &str, new: &File) -> Result<()> {
        let (mut rows, mut row) =
            (BufReader::new(unpack_file(name, new.try_clone()?)?), Vec::new());
        while rows.read_until(b'\n', &mut row)? > 0 {
            self.compare(&row)?;
            row.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Comparison> {
        if !self.is_awaiting && self.awaited.has_ended()? {
            return Ok(Comparison::NewHasAll);
        }
        let Some(mut searched) = self.searched else { return Ok(Comparison::EachHasMore) };
        // A file that is cut short or damaged is no finished output.
        io::copy(&mut searched.reader, &mut io::sink())?;
        Ok(Comparison::EarlierHasAll)
    }
}

struct Lines {
    reader: Box<dyn BufRead>,
    line: Vec<u8>,
    is_array: bool,
}

impl Lines {
    fn open(path: &Path) -> Result<Self> {
        let reader = BufReader::with_capacity(
            64 << 10,
            unpack_file(&path.to_string_lossy(), File::open(path)?)?,
        );
        Ok(Self { reader: Box::new(reader), line: Vec::new(), is_array: false })
    }

    /// Reads a line, or answers `false` at the end.
    fn advance(&mut self, ending: u8) -> io::Result<bool> {
        loop {
            self.line.clear();
            let is_line = self.reader.read_until(ending, &mut self.line)? > 0;
            if !self.is_array || array::to_record(&mut self.line) {
                return Ok(is_line);
            }
        }
    }

    fn has_ended(&mut self) -> io::Result<bool> {
        if self.is_array {
            Ok(!self.advance(b'\n')?)
        } else {
            Ok(self.reader.fill_buf()?.is_empty())
        }
    }

    fn advance_to(&mut self, line: &[u8], ending: u8) -> io::Result<bool> {
        while self.advance(ending)? {
            if self.line == line {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
