//! A CSV or TSV file: its titles, its header and its rows.

use std::ops::Range;
use std::sync::Arc;

use super::cells::{Cell, Dialect, ends_in_quotes};
use super::header::{Columns, Parsed, is_number};
use crate::batch::{Batch, slice};
use crate::lines::MAX_LINE;
use crate::marks::UTF_8_MARK;
use crate::message::{Message, Note, Result, excerpt};
use crate::options::ReadOptions;
use crate::{advice, mistakes};

/// The rows that may stand above a header.
const MAX_TITLES: usize = 10;

pub struct Table {
    options: ReadOptions,
    /// The possible delimiters. The first row leaves only one.
    delimiters: Vec<u8>,
    open_row: Option<OpenRow>,
    has_joined: bool,
    titles: Option<Titles>,
    schema: Option<Schema>,
    cells: Vec<Cell>,
}

/// A row that has reached the end of a line inside quotation marks.
struct OpenRow {
    line: u64,
    /// The first line of the batch in which it starts, and its place in that batch's buffer.
    start: (u64, u32),
    bytes: Vec<u8>,
}

/// Rows that lack the wanted names, and are an error unless a header follows.
struct Titles {
    count: usize,
    widest: usize,
    note: Message,
    error: Message,
}

/// What the first row has shown about the rest.
struct Schema {
    dialect: Dialect,
    /// The column of each wanted field.
    wanted: Vec<usize>,
    header: Option<Vec<u8>>,
    width: usize,
}

impl Table {
    pub fn new(options: &ReadOptions, has_tabs: bool) -> Self {
        let known = options.delimiter.or(has_tabs.then_some(b'\t'));
        Self {
            options: options.clone(),
            delimiters: known.map_or(b",;\t|".into(), |delimiter| vec![delimiter]),
            open_row: None,
            has_joined: false,
            titles: None,
            schema: None,
            cells: Vec::new(),
        }
    }

    /// Takes a line, and gives the bytes and first line of the row that it completes. A row that began
    /// in an earlier batch is put at the end of the buffer.
    pub fn join(
        &mut self,
        buffer: &mut Vec<u8>,
        bytes: Range<u32>,
        line: u64,
        batch: &mut Batch,
    ) -> Result<Option<(Range<u32>, u64)>> {
        let text = slice(buffer, &bytes);
        let padded = self.schema.as_ref().is_some_and(|schema| schema.dialect.padded);
        let is_open = !self.options.no_quotes
            && ends_in_quotes(text, self.open_row.is_some(), &self.delimiters, padded);
        if !is_open && self.open_row.is_none() {
            return Ok(Some((bytes, line)));
        }
        let start = (batch.first_line, bytes.start);
        let row = self.open_row.get_or_insert(OpenRow { line, start, bytes: Vec::new() });
        row.bytes.extend(text);
        if row.bytes.len() > MAX_LINE {
            return Err(unclosed(&batch.source, row.line));
        }
        let Some(row) = self.open_row.take_if(|_| !is_open) else { return Ok(None) };
        // Many programs write TSV with no quoting at all.
        if self.delimiters == b"\t" && !std::mem::replace(&mut self.has_joined, true) {
            let message = Message::new(format!("took lines {} to {line} for one row", row.line));
            let message = message.at(&batch.source, row.line).advise(advice::NO_QUOTES);
            batch.notes.push(Note::Choice(message));
        }
        if row.start.0 == batch.first_line {
            return Ok(Some((row.start.1..bytes.end, row.line)));
        }
        let start = batch.bytes_read;
        buffer.truncate(start);
        buffer.extend(row.bytes);
        batch.bytes_read = buffer.len();
        Ok(Some((start as u32..buffer.len() as u32, row.line)))
    }

    pub fn finish(&self, source: &str) -> Result<()> {
        if let Some(row) = &self.open_row {
            return Err(unclosed(source, row.line));
        }
        self.titles.as_ref().map_or(Ok(()), |titles| Err(titles.error.clone()))
    }

    pub fn read(
        &mut self,
        row: &[u8],
        line: u64,
        values: &mut [Vec<u8>],
        batch: &mut Batch,
    ) -> Result<Parsed> {
        let Some(schema) = &self.schema else {
            return match self.read_header(row, line, batch)? {
                Some(parsed) => Ok(parsed),
                None => self.read(row, line, values, batch),
            };
        };
        if values.is_empty() && schema.header.is_none() && !row.contains(&b'\n') {
            return Ok(Parsed::Record);
        }
        if let Err(reason) = schema.dialect.split(row, &mut self.cells) {
            return Ok(Parsed::Bad(reason));
        }
        let is_blank = |cells: &[Cell]| cells.iter().all(|cell| cell.is_blank(row));
        // Files that were joined with `cat` bring their headers along. But a lone column
        // may hold its own name, as a list of passwords does.
        let unmarked = row.strip_prefix(UTF_8_MARK).unwrap_or(row);
        if is_blank(&self.cells) || schema.width > 1 && schema.header.as_deref() == Some(unmarked) {
            return Ok(Parsed::Nothing);
        }
        let (count, width) = (self.cells.len(), schema.width);
        if let Some(header) = &schema.header
            && !is_blank(self.cells.get(width..).unwrap_or_default())
        {
            let header = excerpt(header);
            return Ok(Parsed::Bad(Message::new(format!(
                "the row has {count} columns, but the header (or title) {header} has {width}"
            ))));
        }
        for ((value, &column), field) in
            values.iter_mut().zip(&schema.wanted).zip(self.options.wanted())
        {
            let Some(cell) = self.cells.get(column) else {
                let reason = format!("the row ends before the field {field:?}");
                return Ok(Parsed::Bad(Message::new(reason)));
            };
            cell.copy(row, value);
        }
        Ok(Parsed::Record)
    }

    /// Sets the schema, if this row shows it. `None` means that it does, and is a record too.
    fn read_header(&mut self, row: &[u8], line: u64, batch: &mut Batch) -> Result<Option<Parsed>> {
        let options = &self.options;
        let here = |message: Message| message.at(&batch.source, line);
        let has_header = options.header.unwrap_or(options.wants_fields());
        let has_names = has_header && !options.wanted().all(is_number);
        if has_header && let Some(message) = mistakes::bare_returns(row.trim_ascii_start()) {
            return Err(here(message));
        }
        let columns =
            self.split_first_row(&batch.source, row, has_header, has_names).map_err(here)?;
        if columns.named_count() == 0 {
            let is_key = !has_header && !options.wants_fields();
            return Ok(Some(if is_key { Parsed::Record } else { Parsed::Nothing }));
        }
        if let Some(field) = missing_field(options, &columns, has_header) {
            let error = here(no_column(field, row, has_header));
            if !has_names {
                return Err(error);
            }
            let note =
                here(Message::new(format!("skipped the title {}, above the header", excerpt(row))));
            let titles = self.titles.get_or_insert(Titles { count: 0, widest: 0, note, error });
            titles.count += 1;
            titles.widest = titles.widest.max(columns.named_count());
            if titles.count > MAX_TITLES {
                return Err(titles.error.clone());
            }
            return Ok(Some(Parsed::Nothing));
        }
        if let Some(titles) = self.titles.take() {
            // Under a row as wide as itself, this is a record that happens to hold the name.
            if titles.widest >= columns.named_count().max(2) {
                return Err(titles.error);
            }
            batch.notes.push(Note::Choice(titles.note));
        } else if has_header && !has_names && options.header.is_none() {
            let text = format!("the first row, {}, may be a header or a record", excerpt(row));
            return Err(here(Message::new(text)).advise(advice::HEADER));
        }
        let wanted = options.wanted().map(|field| columns.find(field, has_header));
        self.schema = Some(Schema {
            dialect: columns.dialect,
            wanted: wanted.collect::<Result<_, _>>().map_err(here)?,
            header: has_header.then(|| row.into()),
            width: columns.len(),
        });
        self.delimiters = vec![columns.dialect.delimiter];
        Ok(has_header.then_some(Parsed::Header(columns)))
    }

    /// Splits a row by the delimiter that finds every wanted field, or else the most columns.
    fn split_first_row(
        &self,
        source: &Arc<str>,
        row: &[u8],
        has_header: bool,
        has_names: bool,
    ) -> Result<Columns, Message> {
        let (header, quotes) = (has_header.then_some(row), !self.options.no_quotes);
        let split =
            |delimiter, quotes| Columns::new(source, row, Dialect::of(header, delimiter, quotes));
        let has_fields =
            |columns: &Columns| missing_field(&self.options, columns, has_header).is_none();
        // Of equally good splits the last is taken, so the likeliest delimiter goes last.
        let splits: Vec<_> = self
            .delimiters
            .iter()
            .rev()
            .filter_map(|&delimiter| split(delimiter, quotes))
            .collect();
        let fitting = splits.iter().filter(|columns| columns.len() > 1 && has_fields(columns));
        if !has_names && self.options.wants_fields() && fitting.count() > 1 {
            let text = format!("more than one delimiter splits the first row, {}", excerpt(row));
            return Err(Message::new(text).advise(advice::DELIMITER));
        }
        let best = splits.into_iter().max_by_key(|columns| (has_fields(columns), columns.len()));
        let mut columns = best
            .or_else(|| split(self.delimiters[0], false))
            .expect("a row always splits when quotation marks are ignored");
        columns.dialect.quotes = quotes;
        Ok(columns)
    }
}

fn missing_field<'a>(
    options: &'a ReadOptions,
    columns: &Columns,
    has_header: bool,
) -> Option<&'a str> {
    options.wanted().find(|field| columns.matching(field, has_header).is_empty())
}

fn unclosed(source: &str, line: u64) -> Message {
    let message = Message::new("a quotation mark in this row is never closed");
    message.at(source, line).advise(advice::NO_QUOTES)
}

fn no_column(field: &str, row: &[u8], has_header: bool) -> Message {
    let text = format!("there is no column {field:?} in the first row, {}", excerpt(row));
    if row.contains(&0) {
        Message::new(text + "; it looks like UTF-16").advise(advice::UTF_16)
    } else if str::from_utf8(row).is_err() {
        Message::new(text + "; it is not UTF-8").advise(advice::ENCODING)
    } else if !has_header && !is_number(field) {
        Message::new(text + "; without a header, give the field's number, from 1")
    } else {
        Message::new(text).advise(advice::CHECK_FIELD)
    }
}
