//! Quoting in CSV and TSV: where a row ends, and where its cells are.
//!
//! A quotation mark is special only at the start of a cell. The csv crate is not used, as it accepts
//! any text, and so lets one stray mark swallow rows without a word.

use std::ops::Range;

use memchr::{memchr, memchr_iter};

use crate::advice;
use crate::blocks::{self, Block};
use crate::message::Message;
use crate::value::{Origin, Spelling, Value};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quotes: bool,
    /// Spaces after a delimiter belong to it.
    pub padded: bool,
}

#[derive(Clone)]
pub struct Cell {
    /// The bytes of the row that it takes, without any quotation marks around them.
    text: Range<usize>,
    is_quoted: bool,
}

impl Cell {
    /// Its bytes, with any doubled quotation marks left doubled.
    pub fn text<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        &row[self.text.clone()]
    }

    pub fn is_blank(&self, row: &[u8]) -> bool {
        row[self.text.clone()].trim_ascii().is_empty()
    }

    #[inline]
    pub fn read(&self, row: &[u8], value: &mut Value) {
        let spelling = if self.is_quoted { Spelling::QuotedCell } else { Spelling::Plain };
        value.origin = Origin::new(self.text.clone(), spelling);
        self.copy(row, &mut value.text);
    }

    pub fn copy(&self, row: &[u8], value: &mut Vec<u8>) {
        value.clear();
        let mut rest = &row[self.text.clone()];
        while self.is_quoted
            && let Some(mark) = memchr(b'"', rest)
        {
            value.extend(&rest[..=mark]);
            rest = &rest[mark + 2..];
        }
        value.extend(rest);
    }
}

/// Finds the first `limit` fields as awk does: between runs of blanks, whatever the quotation marks.
pub fn split_at_blanks(row: &[u8], limit: usize, cells: &mut Vec<Cell>) {
    cells.clear();
    let mut start = 0;
    for field in row.split(|byte| matches!(byte, b' ' | b'\t' | b'\n')) {
        if cells.len() == limit {
            break;
        }
        if !field.is_empty() {
            cells.push(Cell { text: start..start + field.len(), is_quoted: false });
        }
        start += field.len() + 1;
    }
}

/// Beside such a delimiter, the spaces around a quoted cell are no part of it.
fn is_visible(delimiter: u8) -> bool {
    !matches!(delimiter, b' ' | b'\t')
}

fn spaces(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte == b' ').count()
}

/// Whether a line ends inside quotation marks, given whether it starts inside them.
pub fn ends_in_quotes(line: &[u8], mut inside: bool, delimiters: &[u8], padded: bool) -> bool {
    let is_padded = || padded || delimiters.iter().any(|&delimiter| is_visible(delimiter));
    // A doubled mark closes the cell and opens it again.
    let mut reopens_at = 0;
    for at in memchr_iter(b'"', line) {
        if inside {
            (inside, reopens_at) = (false, at + 1);
        } else {
            let before = line[..at].iter().rfind(|&&byte| byte != b' ' || !is_padded());
            inside = at == reopens_at || before.is_some_and(|byte| delimiters.contains(byte));
        }
    }
    inside
}

/// The place of the mark that closes a cell whose text starts at `at`.
fn closing_mark(row: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr(b'"', &row[at..])?;
        if row.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

impl Dialect {
    pub const SPACES: Self = Self { delimiter: b' ', quotes: true, padded: true };
    pub const TABS: Self = Self { delimiter: b'\t', quotes: true, padded: false };

    /// The dialect is padded if the first row has a space after each delimiter, as in `id, name, city`.
    pub fn of(first_row: &[u8], delimiter: u8, quotes: bool) -> Self {
        let (padded, mut cells) = (Self { delimiter, quotes, padded: true }, Vec::new());
        let is_padded =
            |cell: &Cell| first_row[cell.text.start - 1 - usize::from(cell.is_quoted)] == b' ';
        let fits = delimiter != b' '
            && padded.split(first_row, &mut cells).is_ok()
            && cells[1..].iter().any(is_padded)
            && cells[1..].iter().all(|cell| is_padded(cell) || cell.text.is_empty());
        Self { padded: fits, ..padded }
    }

    #[inline]
    pub fn split(self, row: &[u8], cells: &mut Vec<Cell>) -> Result<(), Message> {
        if !self.padded && self.split_plain(row, cells) {
            Ok(())
        } else {
            self.split_any(row, cells)
        }
    }

    /// Splits a row at every delimiter, and says whether that was right, as it has no quoting.
    #[inline]
    fn split_plain(self, row: &[u8], cells: &mut Vec<Cell>) -> bool {
        cells.clear();
        let mut start = 0;
        for at in (0..row.len()).step_by(blocks::LEN) {
            let block = Block::at(row, at);
            if self.quotes && block.matching(|byte| byte == b'"') != 0 {
                return false;
            }
            let mut delimiters = block.matching(|byte| byte == self.delimiter);
            while delimiters != 0 {
                let end = at + delimiters.trailing_zeros() as usize;
                cells.push(Cell { text: start..end, is_quoted: false });
                (start, delimiters) = (end + 1, delimiters & (delimiters - 1));
            }
        }
        cells.push(Cell { text: start..row.len(), is_quoted: false });
        true
    }

    fn split_any(self, row: &[u8], cells: &mut Vec<Cell>) -> Result<(), Message> {
        cells.clear();
        let around_quotes = |at| if is_visible(self.delimiter) { spaces(&row[at..]) } else { 0 };
        let mut start = 0;
        while start <= row.len() {
            if self.padded && start > 0 {
                start += spaces(&row[start..]);
            }
            let rest = &row[start..];
            let opening = if start > 0 { start + around_quotes(start) } else { 0 };
            if self.quotes && row.get(opening) == Some(&b'"') {
                if let Some(mark) = closing_mark(row, opening + 1)
                    && let end = mark + 1 + around_quotes(mark + 1)
                    && row.get(end).is_none_or(|&byte| byte == self.delimiter)
                {
                    cells.push(Cell { text: opening + 1..mark, is_quoted: true });
                    start = end + 1;
                    continue;
                }
                // Much TSV is written without quoting, and has cells such as `"Yes," she said`.
                if self.delimiter != b'\t' && opening == start || row.contains(&b'\n') {
                    let message =
                        Message::new("text follows the quotation mark that closes a cell");
                    return Err(message.advise(advice::NO_QUOTES));
                }
            }
            let end = start + memchr(self.delimiter, rest).unwrap_or(rest.len());
            cells.push(Cell { text: start..end, is_quoted: false });
            start = end + 1;
        }
        Ok(())
    }
}

/// What it takes to add a cell to a row.
pub struct TableForm {
    pub dialect: Dialect,
    pub width: usize,
    pub has_header: bool,
}

impl TableForm {
    pub fn delimiter(&self) -> u8 {
        self.dialect.delimiter
    }

    pub fn has_quotes(&self) -> bool {
        self.dialect.quotes
    }

    pub fn count_cells(&self, row: &[u8]) -> usize {
        let mut cells = Vec::new();
        self.dialect.split(row, &mut cells).map_or(self.width, |()| cells.len())
    }
}
