//! Picking the key and the time out of CSV, TSV and JSON Lines records.

mod cells;
mod header;
mod json;
mod table;

use std::io::Write;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

pub use header::Columns;
use json::Paths;
use table::Table;

use super::batch::{Batch, part, without_ending};
use super::flags::{BadRecords, Format, Layout};
use super::{Purpose, time};

/// The lines in a batch of JSON that repay the start of a thread.
const WORTH_A_THREAD: usize = 256;

/// What a record turned out to be.
enum Found {
    /// One with every wanted field.
    Values,
    Header(Columns),
    /// An empty row, a title, or the header again.
    Nothing,
    Bad(String),
}

enum Records {
    /// Neither the file's name nor a flag tells, so its first record will.
    Unknown,
    Table(Box<Table>),
    Json(Paths),
}

pub struct Fields {
    layout: Layout,
    purpose: Purpose,
    records: Records,
    /// The text of each wanted field in the record at hand.
    values: Vec<Vec<u8>>,
}

/// The start of some text, for a message.
fn excerpt(text: &[u8]) -> String {
    let more = if text.len() > 100 { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&text[..text.len().min(100)]))
}

impl Fields {
    pub fn new(layout: &Layout, format: Option<Format>, purpose: Purpose) -> Result<Self> {
        ensure!(
            format != Some(Format::Lines),
            "plain lines have no fields or header; give --input csv, tsv or jsonl"
        );
        let records = format.map_or(Records::Unknown, |format| Records::new(format, layout));
        let values = layout.wanted().map(|_| Vec::new()).collect();
        Ok(Self { layout: layout.clone(), purpose, records, values })
    }

    /// Turns the lines of a batch into records, up to any that is an error.
    pub fn read(&mut self, batch: &mut Batch, printed: &mut Option<Columns>) {
        let mut buffer = std::mem::take(&mut batch.buffer);
        let lines = std::mem::take(&mut batch.records);
        batch.records.reserve(lines.len());
        if matches!(self.records, Records::Json(_)) && lines.len() >= WORTH_A_THREAD {
            self.read_json_in_halves(&buffer, &lines, batch);
        } else {
            let mut lines = lines.into_iter().zip(batch.first_line..);
            let read = |(bytes, line)| self.read_line(&mut buffer, bytes, line, batch, printed);
            batch.fault = lines.try_for_each(read).err();
        }
        batch.buffer = buffer;
    }

    /// Parsing JSON takes several times as long as all the other work, and its lines stand alone.
    fn read_json_in_halves(&self, buffer: &[u8], lines: &[Range<u32>], batch: &mut Batch) {
        let read = |lines: &[Range<u32>], batch: &mut Batch| {
            let (mut paths, mut values) = (Paths::new(self.layout.wanted()), self.values.clone());
            let mut lines = lines.iter().zip(batch.first_line..);
            let read = |(bytes, line): (&Range<u32>, _)| {
                let record = part(buffer, bytes);
                let found = paths.read(without_ending(record), &mut values);
                self.settle(found, &values, record, bytes.clone(), line, batch)
            };
            batch.fault = lines.try_for_each(read).err();
        };
        let (first, second) = lines.split_at(lines.len() / 2);
        let mut later = batch.sequel(first.len());
        std::thread::scope(|scope| {
            scope.spawn(|| read(second, &mut later));
            read(first, batch);
        });
        batch.append(later);
    }

    /// Fails if the source has ended too soon.
    pub fn finish(&self, source: &str) -> Result<()> {
        if let Records::Table(table) = &self.records { table.finish(source) } else { Ok(()) }
    }

    fn read_line(
        &mut self,
        buffer: &mut Vec<u8>,
        mut bytes: Range<u32>,
        mut line: u64,
        batch: &mut Batch,
        printed: &mut Option<Columns>,
    ) -> Result<()> {
        if matches!(self.records, Records::Unknown) {
            self.records = match without_ending(part(buffer, &bytes)).trim_ascii_start() {
                [] => return Ok(()),
                [b'{', ..] | [b'[', b'{', ..] | b"[" => Records::new(Format::Jsonl, &self.layout),
                _ => Records::new(Format::Csv, &self.layout),
            };
        }
        let last_line = line;
        let found = match &mut self.records {
            Records::Table(table) => {
                let Some(row) = table.join(buffer, bytes, line, batch)? else { return Ok(()) };
                (bytes, line) = row;
                table.read(without_ending(part(buffer, &bytes)), line, &mut self.values, batch)?
            }
            Records::Json(paths) => {
                paths.read(without_ending(part(buffer, &bytes)), &mut self.values)
            }
            Records::Unknown => Found::Nothing,
        };
        let found = match found {
            Found::Header(columns) if self.purpose.prints() => {
                if let Some(first) = printed {
                    let place = || format!("{}:{line}", batch.source);
                    return columns.expect_same(first).with_context(place);
                }
                *printed = Some(columns);
                batch.push_keyless(bytes, true);
                return Ok(());
            }
            Found::Bad(reason) if line < last_line => {
                Found::Bad(format!("{reason} (the row runs to line {last_line})"))
            }
            found => found,
        };
        self.settle(found, &self.values, part(buffer, &bytes), bytes, line, batch)
    }

    /// Adds a record to the batch, or deals with a bad one.
    fn settle(
        &self,
        found: Found,
        values: &[Vec<u8>],
        record: &[u8],
        bytes: Range<u32>,
        line: u64,
        batch: &mut Batch,
    ) -> Result<()> {
        let reason = match found {
            Found::Values => match self.keep(values, record, &bytes, line, batch) {
                Ok(()) => return Ok(()),
                Err(reason) => reason,
            },
            Found::Header(_) | Found::Nothing => return Ok(()),
            Found::Bad(reason) => reason,
        };
        match self.layout.bad_records {
            BadRecords::Error => return Err(batch.bad_record(line, reason)),
            BadRecords::Skip => {}
            BadRecords::Pass => batch.push_keyless(bytes, false),
        }
        batch.tally.count(|| line, &batch.source, reason);
        Ok(())
    }

    /// Adds a record whose values have been found to the batch, or says what is wrong with it.
    fn keep(
        &self,
        values: &[Vec<u8>],
        record: &[u8],
        bytes: &Range<u32>,
        line: u64,
        batch: &mut Batch,
    ) -> Result<(), String> {
        let (key, time) = values.split_at(self.layout.fields.len());
        let time = time.first().map_or(Ok(0), |text| {
            time::parse(text).ok_or_else(|| {
                let expected = "2024-03-01T12:00:00Z, or epoch seconds or milliseconds";
                format!("{} is not a time such as {expected}", excerpt(text))
            })
        })?;
        let text = &mut batch.picked_text;
        let start = text.len();
        match key {
            [] => text.extend(without_ending(record)),
            [value] => text.extend(value),
            // Saved filters depend on this encoding.
            values => values.iter().for_each(|value| {
                write!(text, "{}:", value.len()).expect("a vector takes any write");
                text.extend(value);
                text.push(b',');
            }),
        }
        if text.len() > start || self.purpose != Purpose::List {
            batch.push(bytes.clone(), start, line, time);
        }
        Ok(())
    }
}

impl Records {
    fn new(format: Format, layout: &Layout) -> Self {
        match format {
            Format::Jsonl => Self::Json(Paths::new(layout.wanted())),
            _ => Self::Table(Box::new(Table::new(layout, format == Format::Tsv))),
        }
    }
}
