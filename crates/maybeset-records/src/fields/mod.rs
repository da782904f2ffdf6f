//! Picking the key and the time out of CSV, TSV and JSON Lines records.

mod cells;
mod header;
mod json;
mod table;

use std::io::Write;
use std::ops::Range;

pub use header::Columns;
use header::Parsed;
use json::Paths;
use table::Table;

use crate::batch::{Batch, Row, slice, without_ending};
use crate::message::{Message, Result, excerpt};
use crate::options::{BadRecords, Format, Purpose, ReadOptions};
use crate::{advice, time};

/// A batch of JSON with this many lines repays the start of a second thread.
const MIN_LINES_FOR_A_THREAD: usize = 256;

enum Parser {
    /// Neither the file's name nor a flag tells, so its first record will.
    Unknown,
    Table(Box<Table>),
    Json(Paths),
}

pub struct Fields {
    options: ReadOptions,
    purpose: Purpose,
    parser: Parser,
    /// The text of each wanted field in the record at hand.
    values: Vec<Vec<u8>>,
}

impl Fields {
    pub fn new(options: &ReadOptions, format: Option<Format>, purpose: Purpose) -> Result<Self> {
        if format == Some(Format::Lines) {
            let message = Message::new("plain lines have no fields or header");
            return Err(message.advise(advice::FORMAT));
        }
        let parser = format.map_or(Parser::Unknown, |format| Parser::new(format, options));
        let values = options.wanted().map(|_| Vec::new()).collect();
        Ok(Self { options: options.clone(), purpose, parser, values })
    }

    /// Turns the lines of a batch into records, up to any that is an error.
    pub fn read(&mut self, batch: &mut Batch, printed_header: &mut Option<Columns>) {
        let mut buffer = std::mem::take(&mut batch.buffer);
        let lines = std::mem::take(&mut batch.records);
        batch.records.reserve(lines.len());
        if matches!(self.parser, Parser::Json(_)) && lines.len() >= MIN_LINES_FOR_A_THREAD {
            self.read_json_in_halves(&buffer, &lines, batch);
        } else {
            let mut lines = lines.into_iter().zip(batch.first_line..);
            let read =
                |(bytes, line)| self.read_line(&mut buffer, bytes, line, batch, printed_header);
            batch.error = lines.try_for_each(read).err();
        }
        batch.buffer = buffer;
    }

    /// Parsing JSON takes several times as long as all the other work, and its lines stand alone.
    fn read_json_in_halves(&self, buffer: &[u8], lines: &[Range<u32>], batch: &mut Batch) {
        let read = |lines: &[Range<u32>], batch: &mut Batch| {
            let (mut paths, mut values) = (Paths::new(self.options.wanted()), self.values.clone());
            let mut lines = lines.iter().zip(batch.first_line..);
            let read = |(bytes, line): (&Range<u32>, _)| {
                let record = slice(buffer, bytes);
                let parsed = paths.read(without_ending(record), &mut values);
                self.add_parsed(parsed, &values, record, bytes.clone(), line, batch)
            };
            batch.error = lines.try_for_each(read).err();
        };
        let (first, second) = lines.split_at(lines.len() / 2);
        let mut later = batch.empty_after(first.len());
        std::thread::scope(|scope| {
            scope.spawn(|| read(second, &mut later));
            read(first, batch);
        });
        batch.append(later);
    }

    /// Fails if the source has ended too soon.
    pub fn finish(&self, source: &str) -> Result<()> {
        if let Parser::Table(table) = &self.parser { table.finish(source) } else { Ok(()) }
    }

    fn read_line(
        &mut self,
        buffer: &mut Vec<u8>,
        mut bytes: Range<u32>,
        mut line: u64,
        batch: &mut Batch,
        printed_header: &mut Option<Columns>,
    ) -> Result<()> {
        if matches!(self.parser, Parser::Unknown) {
            self.parser = match without_ending(slice(buffer, &bytes)).trim_ascii_start() {
                [] => return Ok(()),
                [b'{', ..] | [b'[', b'{', ..] | b"[" => Parser::new(Format::Jsonl, &self.options),
                _ => Parser::new(Format::Csv, &self.options),
            };
        }
        let last_line = line;
        let parsed = match &mut self.parser {
            Parser::Table(table) => {
                let Some(row) = table.join(buffer, bytes, line, batch)? else { return Ok(()) };
                (bytes, line) = row;
                table.read(without_ending(slice(buffer, &bytes)), line, &mut self.values, batch)?
            }
            Parser::Json(paths) => {
                paths.read(without_ending(slice(buffer, &bytes)), &mut self.values)
            }
            Parser::Unknown => Parsed::Nothing,
        };
        let parsed = match parsed {
            Parsed::Header(columns) if self.purpose.prints() => {
                if let Some(first) = printed_header {
                    return columns
                        .expect_same(first)
                        .map_err(|error| error.at(&batch.source, line));
                }
                *printed_header = Some(columns);
                batch.push_keyless(bytes, Row::Header);
                return Ok(());
            }
            Parsed::Bad(mut reason) if line < last_line => {
                reason.text += &format!(" (the row runs to line {last_line})");
                Parsed::Bad(reason)
            }
            parsed => parsed,
        };
        self.add_parsed(parsed, &self.values, slice(buffer, &bytes), bytes, line, batch)
    }

    /// Adds a record to the batch, or deals with a bad one.
    fn add_parsed(
        &self,
        parsed: Parsed,
        values: &[Vec<u8>],
        record: &[u8],
        bytes: Range<u32>,
        line: u64,
        batch: &mut Batch,
    ) -> Result<()> {
        let reason = match parsed {
            Parsed::Record => match self.add_record(values, record, &bytes, line, batch) {
                Ok(()) => return Ok(()),
                Err(reason) => Message::new(reason),
            },
            Parsed::Header(_) | Parsed::Nothing => return Ok(()),
            Parsed::Bad(reason) => reason,
        };
        let reason = reason.at(&batch.source, line);
        match self.options.bad_records {
            BadRecords::Error => return Err(reason.advise(advice::BAD_RECORDS)),
            BadRecords::Skip => {}
            BadRecords::Pass => batch.push_keyless(bytes, Row::Passed),
        }
        batch.tally.record(|| reason);
        Ok(())
    }

    /// Adds a record whose values have been found to the batch, or says what is wrong with it.
    fn add_record(
        &self,
        values: &[Vec<u8>],
        record: &[u8],
        bytes: &Range<u32>,
        line: u64,
        batch: &mut Batch,
    ) -> Result<(), String> {
        let (key, time) = values.split_at(self.options.fields.len());
        let time = match time.first() {
            None => 0,
            Some(text) => time::parse(text).ok_or_else(|| {
                let expected = "2024-03-01T12:00:00Z, or epoch seconds or milliseconds";
                format!("{} is not a time such as {expected}", excerpt(text))
            })?,
        };
        if !key.is_empty() && key.iter().all(Vec::is_empty) {
            batch.push_keyless(bytes.clone(), Row::EmptyKey);
            batch.empty_keys.record(|| Message::new(format_args!("{}:{line}", batch.source)));
            return Ok(());
        }
        let text = &mut batch.key_text;
        let start = text.len();
        match key {
            [] => text.extend(without_ending(record)),
            [value] => text.extend(value),
            // Saved filters depend on this encoding.
            values => {
                for value in values {
                    write!(text, "{}:", value.len()).expect("a vector takes any write");
                    text.extend(value);
                    text.push(b',');
                }
            }
        }
        if text.len() > start || self.purpose != Purpose::List {
            batch.push(bytes.clone(), start, line, time);
        }
        Ok(())
    }
}

impl Parser {
    fn new(format: Format, options: &ReadOptions) -> Self {
        match format {
            Format::Jsonl => Self::Json(Paths::new(options.wanted())),
            _ => Self::Table(Box::new(Table::new(options, format == Format::Tsv))),
        }
    }
}
