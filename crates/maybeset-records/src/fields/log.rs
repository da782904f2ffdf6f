//! A log: fields between runs of blanks as awk finds them, or those that a `#fields` line declares.

use super::header::{Columns, Parsed, is_comment, is_directive, is_number};
use crate::advice;
use crate::batch::Batch;
use crate::cells::{Cell, Dialect, split_at_blanks};
use crate::message::{Message, Result, excerpt};
use crate::options::ReadOptions;
use crate::value::Value;

/// A time may take this many fields, as `2024-03-01 10:00:00 +0100` does.
const TIME_FIELDS: usize = 3;

#[derive(Clone)]
pub struct Log {
    options: ReadOptions,
    /// The column of each wanted field, once that is known.
    wanted: Option<Vec<usize>>,
    /// A first row that names the columns.
    header: Option<Vec<u8>>,
    declared: Option<Declared>,
    /// Whether every line that starts with `#` is a directive.
    has_directives: bool,
    cells: Vec<Cell>,
}

/// What a `#fields` line says of the rows under it.
#[derive(Clone)]
struct Declared {
    /// `None` for the W3C's format, whose rows may have tabs or spaces whatever the header has.
    dialect: Option<Dialect>,
    width: usize,
}

/// Whether a line is one of those by which Zeek and web servers declare their columns.
pub fn declares_columns(line: &[u8]) -> bool {
    line.starts_with(b"#separator ") || field_names(line).is_some()
}

/// What follows `#fields`, from its colon or separator on.
fn field_names(line: &[u8]) -> Option<&[u8]> {
    let (word, rest) = line.split_at_checked("#fields".len())?;
    (word.eq_ignore_ascii_case(b"#fields") && b":\t |".contains(rest.first()?)).then_some(rest)
}

impl Log {
    pub fn new(options: &ReadOptions) -> Self {
        Self {
            options: options.clone(),
            wanted: None,
            header: None,
            declared: None,
            has_directives: false,
            cells: Vec::new(),
        }
    }

    /// A copy to read these lines with, unless they may say something about the later ones.
    pub fn fork<'a>(&self, mut lines: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        (self.wanted.is_some() && !lines.any(|line| line.starts_with(b"#"))).then(|| self.clone())
    }

    pub fn read(
        &mut self,
        row: &[u8],
        line: u64,
        values: &mut [Value],
        batch: &Batch,
    ) -> Result<Parsed> {
        let here = |message: Message| message.at(&batch.source, line);
        if row.starts_with(b"#") {
            if let Some(names) = field_names(row) {
                self.declare(names, batch).map_err(here)?;
            }
            self.has_directives |= declares_columns(row);
            let is_early = self.wanted.is_none();
            if self.has_directives
                || is_early && (is_directive(row) || self.has_header() && is_comment(row))
            {
                return Ok(Parsed::Comment);
            }
        }
        if self.header.as_deref() == Some(row) {
            return Ok(Parsed::Nothing);
        }
        // To awk a blank line is a record, but it can be no header and has no time.
        let needs_cells = self.has_header() || self.has_directives || self.options.time.is_some();
        if needs_cells && row.trim_ascii().is_empty() {
            return Ok(Parsed::Nothing);
        }
        if self.wanted.is_none() && self.has_header() {
            split_at_blanks(row, usize::MAX, &mut self.cells);
            let columns = Columns::of_cells(&batch.source, row, &self.cells, Dialect::SPACES);
            self.find_fields(&columns, row).map_err(here)?;
            self.header = Some(row.into());
            return Ok(Parsed::Header(columns));
        }
        let numbers = self.options.wanted().filter_map(super::header::number);
        let wanted = self.wanted.get_or_insert_with(|| numbers.collect());
        match &self.declared {
            Some(declared) => {
                if let Err(reason) = declared.split(row, wanted, &mut self.cells) {
                    return Ok(Parsed::Bad(reason));
                }
            }
            None => {
                let last = wanted.iter().max().map_or(0, |last| last.saturating_add(TIME_FIELDS));
                split_at_blanks(row, last, &mut self.cells);
            }
        }
        for (value, &column) in values.iter_mut().zip(&*wanted) {
            value.clear();
            if let Some(cell) = self.cells.get(column) {
                cell.read(row, value);
            }
            // These formats write a mark where a value is missing.
            if self.declared.is_some() && matches!(&value.text[..], b"-" | b"(empty)") {
                value.clear();
            }
        }
        if let (Some(_), Some(Value { text: time, .. }), Some(&column)) =
            (&self.options.time, values.last_mut(), wanted.last())
        {
            let later = self.cells.iter().skip(column).skip(1).take(TIME_FIELDS - 1);
            for part in later.map(|cell| cell.text(row)) {
                if !continues(time, part) {
                    break;
                }
                time.push(b' ');
                time.extend(part);
            }
        }
        Ok(Parsed::Record)
    }

    fn has_header(&self) -> bool {
        self.options.header == Some(true) || !self.options.wanted().all(is_number)
    }

    fn declare(&mut self, names: &[u8], batch: &Batch) -> Result<()> {
        let (first, names) = (names[0], names[1..].trim_ascii());
        let dialect = match first {
            b'\t' | b'|' => Some(Dialect { delimiter: first, quotes: false, padded: false }),
            _ if names.contains(&b',') => Some(Dialect::of(names, b',', !self.options.no_quotes)),
            _ => None,
        };
        match dialect {
            Some(dialect) => dialect.split(names, &mut self.cells)?,
            None => split_at_blanks(names, usize::MAX, &mut self.cells),
        }
        let columns = Columns::of_cells(&batch.source, names, &self.cells, Dialect::SPACES);
        self.declared = Some(Declared { dialect, width: columns.len() });
        self.find_fields(&columns, names)
    }

    fn find_fields(&mut self, columns: &Columns, header: &[u8]) -> Result<()> {
        let by_name = self.options.header != Some(false) || self.declared.is_some();
        let find = |field| {
            if columns.matching(field, by_name).is_empty() {
                let text = format!("there is no column {field:?} in {}", excerpt(header));
                return Err(Message::new(text).advise(advice::LOG_FIELD));
            }
            columns.find(field, by_name)
        };
        self.wanted = Some(self.options.wanted().map(find).collect::<Result<_>>()?);
        Ok(())
    }
}

impl Declared {
    fn split(&self, row: &[u8], wanted: &[usize], cells: &mut Vec<Cell>) -> Result<()> {
        match self.dialect {
            Some(dialect) => dialect.split(row, cells)?,
            None if row.contains(&b'\t') => Dialect::TABS.split(row, cells)?,
            None => {
                split_at_blanks(row, usize::MAX, cells);
                // Some servers quote a value that has spaces, and others escape the spaces.
                let is_quoted = |cell: &Cell| matches!(cell.text(row), [b'"', .., b'"']);
                if cells.len() != self.width || cells.iter().any(is_quoted) {
                    Dialect::SPACES.split(row.trim_ascii_end(), cells)?;
                }
            }
        }
        let (count, width) = (cells.len(), self.width);
        let has_extra = cells.iter().skip(width).any(|cell| !cell.is_blank(row));
        if has_extra || wanted.iter().any(|&column| column >= count) {
            let reason = format!("the row has {count} columns, but its #fields line has {width}");
            return Err(Message::new(reason));
        }
        Ok(())
    }
}

/// Whether a field is the time of day of a date, or the offset from UTC of a local time.
fn continues(time: &[u8], field: &[u8]) -> bool {
    let is_digits = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit);
    let has_date = time.iter().any(|byte| b"-/".contains(byte));
    let has_clock = time.contains(&b':');
    match *field.strip_suffix(b"]").unwrap_or(field) {
        _ if !has_date || !time.last().is_some_and(u8::is_ascii_digit) => false,
        [b'+' | b'-', a, b, c, d] | [b'+' | b'-', a, b, b':', c, d] => {
            has_clock && is_digits(&[a, b, c, d])
        }
        [a, b, b':', c, d, ..] => !has_clock && is_digits(&[a, b, c, d]),
        _ => false,
    }
}
