//! A CSV or TSV file: its titles, its header and its rows.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cells::{Cell, Dialect, ends_in_quotes};
use super::header::{Columns, is_number};
use super::{Found, excerpt};
use crate::input::batch::{Batch, part};
use crate::input::encoding::UTF_8_MARK;
use crate::input::flags::Layout;
use crate::input::lines::MAX_LINE;
use crate::input::mistakes::BARE_RETURNS;

/// The rows that may stand above a header.
const MAX_TITLES: usize = 10;

pub struct Table {
    layout: Layout,
    /// Those that it may have, until the first row settles it.
    delimiters: Vec<u8>,
    open_row: Option<OpenRow>,
    has_joined: bool,
    titles: Option<Titles>,
    shape: Option<Shape>,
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
    note: String,
    error: String,
}

struct Shape {
    dialect: Dialect,
    /// The column of each wanted field.
    wanted: Vec<usize>,
    header: Option<Vec<u8>>,
    width: usize,
}

impl Table {
    pub fn new(layout: &Layout, has_tabs: bool) -> Self {
        let known = layout.delimiter.or(has_tabs.then_some(b'\t'));
        Self {
            layout: layout.clone(),
            delimiters: known.map_or(b",;\t|".into(), |delimiter| vec![delimiter]),
            open_row: None,
            has_joined: false,
            titles: None,
            shape: None,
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
        let text = part(buffer, &bytes);
        let padded = self.shape.as_ref().is_some_and(|shape| shape.dialect.padded);
        let is_open = !self.layout.no_quotes
            && ends_in_quotes(text, self.open_row.is_some(), &self.delimiters, padded);
        if !is_open && self.open_row.is_none() {
            return Ok(Some((bytes, line)));
        }
        let start = (batch.first_line, bytes.start);
        let row = self.open_row.get_or_insert(OpenRow { line, start, bytes: Vec::new() });
        row.bytes.extend(text);
        ensure!(row.bytes.len() <= MAX_LINE, unclosed(&batch.source, row.line));
        let Some(row) = self.open_row.take_if(|_| !is_open) else { return Ok(None) };
        // Many programs write TSV with no quoting at all.
        if self.delimiters == b"\t" && !std::mem::replace(&mut self.has_joined, true) {
            batch.notes.push(format!(
                "{}:{}: took lines {1} to {line} for one row; if the quotation marks are ordinary \
                 text, give --no-quotes",
                batch.source, row.line
            ));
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
            bail!(unclosed(source, row.line));
        }
        self.titles.as_ref().map_or(Ok(()), |titles| Err(anyhow!(titles.error.clone())))
    }

    pub fn read(
        &mut self,
        row: &[u8],
        line: u64,
        values: &mut [Vec<u8>],
        batch: &mut Batch,
    ) -> Result<Found> {
        let Some(shape) = &self.shape else {
            return match self.read_header(row, line, batch)? {
                Some(found) => Ok(found),
                None => self.read(row, line, values, batch),
            };
        };
        if values.is_empty() && shape.header.is_none() && !row.contains(&b'\n') {
            return Ok(Found::Values);
        }
        if let Err(reason) = shape.dialect.split(row, &mut self.cells) {
            return Ok(Found::Bad(reason.into()));
        }
        let is_blank = |cells: &[Cell]| cells.iter().all(|cell| cell.is_blank(row));
        // Files that were joined with `cat` bring their headers along. But a lone column
        // may hold its own name, as a list of passwords does.
        let unmarked = row.strip_prefix(UTF_8_MARK).unwrap_or(row);
        if is_blank(&self.cells) || shape.width > 1 && shape.header.as_deref() == Some(unmarked) {
            return Ok(Found::Nothing);
        }
        let (count, width) = (self.cells.len(), shape.width);
        if let Some(header) = &shape.header
            && !is_blank(self.cells.get(width..).unwrap_or_default())
        {
            let header = excerpt(header);
            return Ok(Found::Bad(format!(
                "the row has {count} columns, but the header (or title) {header} has {width}"
            )));
        }
        for ((value, &column), field) in
            values.iter_mut().zip(&shape.wanted).zip(self.layout.wanted())
        {
            let Some(cell) = self.cells.get(column) else {
                return Ok(Found::Bad(format!("the row ends before the field {field:?}")));
            };
            cell.copy(row, value);
        }
        Ok(Found::Values)
    }

    /// Settles the shape, if this row can. `None` means that it did, and is a record too.
    fn read_header(&mut self, row: &[u8], line: u64, batch: &mut Batch) -> Result<Option<Found>> {
        let (layout, place) = (&self.layout, format!("{}:{line}", batch.source));
        let has_header = layout.header || !layout.no_header && layout.wanted().next().is_some();
        let has_names = has_header && !layout.wanted().all(is_number);
        ensure!(
            !has_header || row.contains(&b'\n') || !row.trim_ascii().contains(&b'\r'),
            "{place}: {BARE_RETURNS}"
        );
        let missing = |columns: &Columns| {
            layout.wanted().find(|field| columns.matching(field, has_header).is_empty())
        };
        let header = has_header.then_some(row);
        let readings = self.delimiters.iter().rev().filter_map(|&delimiter| {
            Columns::new(&batch.source, row, Dialect::of(header, delimiter, !layout.no_quotes))
        });
        let readings: Vec<_> = readings.collect();
        let fits = |columns: &&Columns| columns.len() > 1 && missing(columns).is_none();
        ensure!(
            has_names
                || layout.wanted().next().is_none()
                || readings.iter().filter(fits).count() < 2,
            "{place}: more than one delimiter splits the first row, {}; give --delimiter",
            excerpt(row)
        );
        let best =
            readings.into_iter().max_by_key(|columns| (missing(columns).is_none(), columns.len()));
        let columns = best.or_else(|| {
            let dialect = Dialect::of(header, self.delimiters[0], false);
            Columns::new(&batch.source, row, dialect)
        });
        let mut columns = columns.context("a row always splits when quotes are ignored")?;
        columns.dialect.quotes = !layout.no_quotes;
        if columns.filled() == 0 {
            let is_key = !has_header && layout.wanted().next().is_none();
            return Ok(Some(if is_key { Found::Values } else { Found::Nothing }));
        }
        if let Some(field) = missing(&columns) {
            let error = format!("{place}: {}", no_column(field, row, has_header));
            ensure!(has_names, error);
            let note = format!("{place}: skipped the title {}, above the header", excerpt(row));
            let titles = self.titles.get_or_insert(Titles { count: 0, widest: 0, note, error });
            (titles.count, titles.widest) = (titles.count + 1, titles.widest.max(columns.filled()));
            ensure!(titles.count <= MAX_TITLES, titles.error.clone());
            return Ok(Some(Found::Nothing));
        }
        if let Some(titles) = self.titles.take() {
            // Under a row as wide as itself, this is a record that happens to hold the name.
            ensure!(titles.widest < columns.filled().max(2), titles.error);
            batch.notes.push(titles.note);
        } else if has_header && !has_names && !layout.header {
            batch.notes.push(format!(
                "{place}: took {} for the header; give --no-header if it is a record or --header if \
                 it is not",
                excerpt(row)
            ));
        }
        let wanted = layout.wanted().map(|field| columns.only(field, has_header));
        self.shape = Some(Shape {
            dialect: columns.dialect,
            wanted: wanted.collect::<Result<_>>().context(place)?,
            header: header.map(Vec::from),
            width: columns.len(),
        });
        self.delimiters = vec![columns.dialect.delimiter];
        Ok(has_header.then_some(Found::Header(columns)))
    }
}

fn unclosed(source: &str, line: u64) -> String {
    format!(
        "{source}:{line}: a quotation mark in this row is never closed; if the marks are ordinary \
         text, give --no-quotes"
    )
}

fn no_column(field: &str, row: &[u8], has_header: bool) -> String {
    let advice = if row.contains(&0) {
        "it looks like UTF-16; give --encoding utf-16le or utf-16be"
    } else if str::from_utf8(row).is_err() {
        "it is not UTF-8; give its --encoding"
    } else if !has_header && !is_number(field) {
        "without a header, give the field's number, from 1"
    } else {
        "check the field and the --delimiter, and remove this row if it is a title"
    };
    format!("there is no column {field:?} in the first row, {}; {advice}", excerpt(row))
}
