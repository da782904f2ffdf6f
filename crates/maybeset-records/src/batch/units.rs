//! Taking each line or paragraph of a field for a key, and cutting the repeats out of their records.

use std::ops::Range;

use crate::batch::{Batch, Extract, Row, slice};
use crate::gathered::Gathered;
use crate::options::{Unit, Units};
use crate::parquet::reference::{self, Change};
use crate::value::{Origin, Spelling};

/// What became of the records that have a text, when their repeats were cut out.
#[derive(Clone, Copy, Default)]
pub struct Trimmed {
    /// Those that had no repeat.
    pub whole: u64,
    /// Those that lost some of their text.
    pub shortened: u64,
    /// Those that were left with nothing.
    pub emptied: u64,
}

/// A row of a batch whose keys are units.
pub(crate) struct Whole {
    pub bytes: Range<u32>,
    row: Row,
    /// The field's text in the batch's `key_text`.
    text: Range<usize>,
    origin: Origin,
}

/// The lines that are not blank, without their endings.
fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    ends.filter_map(move |end| {
        let line = std::mem::replace(&mut start, end + 1)..end;
        let has_return = text[line.clone()].ends_with(b"\r");
        let is_blank = text[line.clone()].trim_ascii_start().is_empty();
        (!is_blank).then(|| line.start..end - usize::from(has_return))
    })
}

/// The start of the line after the one that goes on or ends at `at`.
fn next_line(text: &[u8], at: usize) -> usize {
    memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |ending| at + ending + 1)
}

impl Unit {
    fn spans(self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let mut lines = lines(text).peekable();
        std::iter::from_fn(move || {
            let mut span = lines.next()?;
            while self == Self::Paragraph
                && let Some(line) = lines.next_if(|line| line.start == next_line(text, span.end))
            {
                span.end = line.end;
            }
            Some(span)
        })
    }

    /// What goes with these spans. A line takes its ending along, and a paragraph the blank lines after it. At
    /// the end of the text they take what parts them from the rest, so that the text ends as it did.
    fn cuts(self, text: &[u8], repeats: &[Range<usize>], cuts: &mut Vec<Range<usize>>) {
        cuts.clear();
        for span in repeats {
            let after = next_line(text, span.end);
            let end = match lines(&text[after..]).next() {
                Some(_) if self == Self::Line => after,
                Some(next) => after + next.start,
                None => return cut_to_the_end(text, span.clone(), cuts),
            };
            cuts.push(span.start..end);
        }
    }

    fn separator(self) -> &'static [u8] {
        if self == Self::Line { b"\n" } else { b"\n\n" }
    }
}

/// Adds the cut of the last unit, which starts where the last line that stays ends.
fn cut_to_the_end(text: &[u8], mut cut: Range<usize>, cuts: &mut Vec<Range<usize>>) {
    loop {
        let from = cuts.last().map_or(0, |earlier| earlier.end);
        if let Some(line) = lines(&text[from..cut.start]).last() {
            return cuts.push(from + line.end..cut.end);
        }
        let Some(earlier) = cuts.pop() else { return cuts.push(0..text.len()) };
        cut.start = earlier.start;
    }
}

fn is_long_enough(text: &[u8], min_length: usize) -> bool {
    let starts = text.trim_ascii().iter().filter(|&&byte| byte & 0xc0 != 0x80);
    starts.take(min_length).count() == min_length
}

impl Batch {
    /// Puts the units of each key in its place.
    pub(crate) fn cut_into(&mut self, Units { unit, min_length }: Units) {
        self.set_view(0..self.record_count());
        let mut wholes = std::mem::take(&mut self.wholes);
        let all = vec![true; self.len()];
        wholes.extend(self.selected_bytes(&all, true).map(|(row, bytes)| {
            let (text, origin) = match row {
                Row::Keyed(index) => {
                    (self.extracts[index].key.clone(), self.extracts[index].origin.clone())
                }
                _ => Default::default(),
            };
            Whole { bytes: bytes.clone(), row, text, origin }
        }));
        let (fields, records) =
            (std::mem::take(&mut self.extracts), std::mem::take(&mut self.records));
        let mut spans = Vec::new();
        for (field, record) in fields.into_iter().zip(records) {
            let text = &self.key_text[field.key.clone()];
            // Nothing can be cut out of a number or an object.
            match field.origin.spelling {
                Spelling::Json => spans.push(0..text.len()),
                _ => spans.extend(unit.spans(text)),
            }
            spans.retain(|span| is_long_enough(&text[span.clone()], min_length));
            let has_returns = memchr::memchr(b'\r', text).is_some();
            for span in spans.drain(..) {
                let mut key = field.key.start + span.start..field.key.start + span.end;
                if has_returns && unit == Unit::Paragraph {
                    key = self.add_without_returns(key);
                }
                self.records.push(record.clone());
                self.extracts.push(Extract {
                    key,
                    origin: Origin::new(span, Spelling::Plain),
                    ..field
                });
            }
        }
        self.forget_keyless();
        (self.wholes, self.unit) = (wholes, Some(unit));
    }

    /// LF and CRLF give the same key.
    fn add_without_returns(&mut self, key: Range<usize>) -> Range<usize> {
        let start = self.key_text.len();
        for at in key.clone() {
            if !self.key_text[at..key.end].starts_with(b"\r\n") {
                self.key_text.push(self.key_text[at]);
            }
        }
        start..self.key_text.len()
    }

    /// Whether its keys are the [units](crate::ReadOptions::units) of its records.
    pub fn has_units(&self) -> bool {
        self.unit.is_some()
    }

    /// Gathers the records without the units that are not `new`. Those that are left empty go to `emptied`, as
    /// they were. With a [mark](crate::ReadOptions::mark) every record stays whole, and the mark has its repeats.
    /// It stops at the first record that has a unit without a flag.
    pub fn gather_trimmed(
        &self,
        new: &[bool],
        kept: &mut Gathered,
        emptied: &mut Gathered,
    ) -> Trimmed {
        let (mut counts, mut next) = (Trimmed::default(), 0);
        let (mut repeats, mut cuts, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        kept.clear();
        emptied.clear();
        let Some(unit) = self.unit else { return counts };
        for Whole { bytes, row, text, origin } in &self.wholes {
            let (record, text) = (slice(&self.buffer, bytes), &self.key_text[text.clone()]);
            repeats.clear();
            while self.records.get(next) == Some(bytes) {
                let Some(is_new) = new.get(next) else { return counts };
                let span = &self.extracts[next].origin.bytes;
                repeats.extend((!is_new).then_some(span.start as usize..span.end as usize));
                next += 1;
            }
            unit.cuts(text, &repeats, &mut cuts);
            let is_emptied = cuts.first() == Some(&(0..text.len()));
            match row {
                Row::Keyed(_) if is_emptied => counts.emptied += 1,
                Row::Keyed(_) if cuts.is_empty() => counts.whole += 1,
                Row::Keyed(_) => counts.shortened += 1,
                Row::Header => emptied.push(record),
                Row::Passed | Row::EmptyKey => {}
            }
            if self.marking.is_some() {
                let texts: Vec<_> = repeats.iter().map(|span| &text[span.clone()]).collect();
                kept.push(self.marked((*row, bytes), &texts.join(unit.separator()), &mut scratch));
            } else if is_emptied {
                emptied.push(record);
            } else if cuts.is_empty() {
                kept.push(record);
            } else {
                scratch.clear();
                if self.has_references() {
                    let mut rest = Vec::new();
                    Origin::new(0..text.len(), Spelling::Plain).cut(text, text, &cuts, &mut rest);
                    reference::change(record, Change::Text, &rest, &mut scratch);
                } else {
                    origin.cut(record, text, &cuts, &mut scratch);
                }
                kept.push(&scratch);
            }
        }
        counts
    }
}
