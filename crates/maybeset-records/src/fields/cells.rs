//! Quoting in CSV and TSV: where a row ends, and where its cells are.
//!
//! A quotation mark is special only at the start of a cell. The csv crate is not used, as it accepts
//! any text, and so lets one stray mark swallow rows without a word.

use std::ops::Range;

use memchr::{memchr, memchr_iter};

use crate::advice;
use crate::message::Message;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quotes: bool,
    /// Spaces after a delimiter belong to it.
    pub padded: bool,
}

pub struct Cell {
    /// The bytes of the row that it takes, without any quotation marks around them.
    text: Range<usize>,
    is_quoted: bool,
}

impl Cell {
    pub fn is_blank(&self, row: &[u8]) -> bool {
        row[self.text.clone()].trim_ascii().is_empty()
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

/// Whether a line ends inside quotation marks, given whether it starts inside them.
pub fn ends_in_quotes(line: &[u8], mut inside: bool, delimiters: &[u8], padded: bool) -> bool {
    // A doubled mark closes the cell and opens it again.
    let mut reopens_at = 0;
    for at in memchr_iter(b'"', line) {
        if inside {
            (inside, reopens_at) = (false, at + 1);
        } else {
            let before = line[..at].iter().rfind(|&&byte| !padded || byte != b' ');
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
    /// The dialect is padded if the header has a space after each delimiter, as in `id, name, city`.
    pub fn of(header: Option<&[u8]>, delimiter: u8, quotes: bool) -> Self {
        let is_padded = |header: &[u8]| {
            let mut names = header.split(|&byte| byte == delimiter).skip(1).peekable();
            names.peek().is_some() && names.all(|name| name.starts_with(b" "))
        };
        Self { delimiter, quotes, padded: header.is_some_and(is_padded) }
    }

    pub fn split(self, row: &[u8], cells: &mut Vec<Cell>) -> Result<(), Message> {
        cells.clear();
        let mut start = 0;
        while start <= row.len() {
            while self.padded && start > 0 && row.get(start) == Some(&b' ') {
                start += 1;
            }
            let rest = &row[start..];
            if self.quotes && rest.first() == Some(&b'"') {
                let is_last =
                    |&mark: &usize| row.get(mark + 1).is_none_or(|&b| b == self.delimiter);
                if let Some(mark) = closing_mark(row, start + 1).filter(is_last) {
                    cells.push(Cell { text: start + 1..mark, is_quoted: true });
                    start = mark + 2;
                    continue;
                }
                // Much TSV is written without quoting, and has cells such as `"Yes," she said`.
                if self.delimiter != b'\t' || row.contains(&b'\n') {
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
