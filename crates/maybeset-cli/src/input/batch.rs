//! Some records of the input, as they were read, with their keys.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use anyhow::anyhow;
use maybeset::{Error, HashedKey};

use super::flags::BadRecords;
use super::hashing::Hashing;
use super::tally::Tally;

/// Evaluates an expression for a batch's keys, as a slice in the form that its filter takes.
macro_rules! with_keys {
    ($batch:expr, |$keys:ident| $body:expr) => {
        match $batch.hashed() {
            Some($keys) => $body,
            None => {
                let $keys = &$batch.texts().collect::<Vec<_>>()[..];
                $body
            }
        }
    };
}
pub(crate) use with_keys;

#[derive(Default)]
pub struct Batch {
    pub(super) buffer: Vec<u8>,
    /// The bytes in the buffer of each record that has a key, with its ending.
    pub(super) records: Vec<Range<u32>>,
    /// One for each record, unless the records are plain lines and so their own keys.
    pub(super) picks: Vec<Pick>,
    pub(super) picked_text: Vec<u8>,
    pub(super) keyless: Vec<Keyless>,
    keys: Vec<HashedKey>,
    /// The filter must be asked with the keys' text.
    as_text: bool,
    /// The records that the command is shown now.
    pub(super) view: Range<usize>,
    /// Why no record follows these, if that is an error.
    pub(super) fault: Option<anyhow::Error>,
    pub(super) tally: Tally,
    pub(super) notes: Vec<String>,
    pub(super) source: Arc<str>,
    pub(super) first_line: u64,
    pub(super) bytes_read: usize,
    /// The bytes that were taken from the source, which may be compressed.
    pub(super) progress: u64,
}

/// What was found in a record.
pub(super) struct Pick {
    /// The key, in the picked text.
    pub key: Range<usize>,
    pub line: u64,
    /// In milliseconds since 1970.
    pub time: u64,
}

/// A header, or a bad record that is passed on.
pub(super) struct Keyless {
    pub bytes: Range<u32>,
    /// How many records with keys come before it.
    pub after: usize,
    pub is_header: bool,
}

/// One of the things that a batch may print.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Row {
    Header,
    Passed,
    /// The record with this key of the batch.
    Keyed(usize),
}

/// Every record has an ending. LF and CRLF give the same key.
#[inline]
pub(super) fn without_ending(record: &[u8]) -> &[u8] {
    match record {
        [text @ .., b'\r', b'\n'] | [text @ .., _] => text,
        [] => record,
    }
}

#[inline]
pub(super) fn part<'a>(buffer: &'a [u8], range: &Range<u32>) -> &'a [u8] {
    &buffer[range.start as usize..range.end as usize]
}

impl Batch {
    /// An empty batch for the records that start this many lines into this one.
    pub(super) fn sequel(&self, lines: usize) -> Self {
        let first_line = self.first_line + lines as u64;
        Self { source: self.source.clone(), first_line, ..Self::default() }
    }

    /// Takes the records of its sequel, unless an error comes before them.
    pub(super) fn append(&mut self, later: Self) {
        if self.fault.is_some() {
            return;
        }
        let (records, text) = (self.records.len(), self.picked_text.len());
        let moved = |pick: Pick| Pick { key: text + pick.key.start..text + pick.key.end, ..pick };
        self.picks.extend(later.picks.into_iter().map(moved));
        let moved = |row: Keyless| Keyless { after: records + row.after, ..row };
        self.keyless.extend(later.keyless.into_iter().map(moved));
        self.records.extend(later.records);
        self.picked_text.extend(later.picked_text);
        self.tally.add(later.tally);
        self.fault = later.fault;
    }

    pub(super) fn start(&mut self, source: Arc<str>, first_line: u64, bytes_read: usize) {
        (self.source, self.first_line, self.bytes_read) = (source, first_line, bytes_read);
        self.records.clear();
        self.picks.clear();
        self.picked_text.clear();
        self.keyless.clear();
        self.notes.clear();
        self.tally = Tally::default();
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read as u64
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.view.len()
    }

    /// The hashed keys, unless the filter must be asked with their text. See [`with_keys`].
    pub fn hashed(&self) -> Option<&[HashedKey]> {
        (!self.as_text).then(|| &self.keys[self.view.clone()])
    }

    /// The keys as they were read.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.view.clone().map(|index| self.text(index))
    }

    #[inline]
    fn text(&self, index: usize) -> &[u8] {
        match self.picks.get(index) {
            Some(pick) => &self.picked_text[pick.key.clone()],
            None => without_ending(part(&self.buffer, &self.records[index])),
        }
    }

    /// Adds a record whose key is the picked text from `key_start` on.
    pub(super) fn push(&mut self, record: Range<u32>, key_start: usize, line: u64, time: u64) {
        self.records.push(record);
        self.picks.push(Pick { key: key_start..self.picked_text.len(), line, time });
    }

    pub(super) fn push_keyless(&mut self, bytes: Range<u32>, is_header: bool) {
        self.keyless.push(Keyless { bytes, after: self.records.len(), is_header });
    }

    /// Hashes the keys if the hasher takes them all, and says whether it did.
    pub(super) fn hash(&mut self, hashing: &Hashing) -> bool {
        self.as_text = hashing.as_text;
        let Some(hasher) = &hashing.hasher else { return true };
        let mut keys = std::mem::take(&mut self.keys);
        keys.clear();
        keys.reserve(self.records.len());
        let texts = (0..self.records.len()).map(|index| self.text(index));
        let all_taken = hasher.hash_into(texts, &mut keys).is_ok();
        self.keys = keys;
        all_taken
    }

    /// Hashes the keys, and takes out the records whose key is refused: quietly if it is blank, and
    /// otherwise as `action` says.
    pub(super) fn hash_and_sift(&mut self, hashing: &Hashing, action: BadRecords) {
        self.as_text = hashing.as_text;
        let Some(hasher) = &hashing.hasher else { return };
        let (mut keys, mut kept) = (Vec::new(), Vec::new());
        let mut keyless = std::mem::take(&mut self.keyless).into_iter().peekable();
        for index in 0..=self.records.len() {
            while let Some(row) = keyless.next_if(|row| row.after == index) {
                self.keyless.push(Keyless { after: keys.len(), ..row });
            }
            let Some(bytes) = self.records.get(index).cloned() else { break };
            let error = match hasher.hash(self.text(index)) {
                Ok(key) => {
                    keys.push(key);
                    kept.push(true);
                    continue;
                }
                Err(error) => error,
            };
            kept.push(false);
            if without_ending(part(&self.buffer, &bytes)).trim_ascii().is_empty() {
                continue;
            }
            if action == BadRecords::Error {
                self.fault = Some(self.bad_record(self.line(index), error));
                break;
            }
            if action == BadRecords::Pass {
                self.keyless.push(Keyless { bytes, after: keys.len(), is_header: false });
            }
            let mut tally = std::mem::take(&mut self.tally);
            tally.count(|| self.line(index), &self.source, error);
            self.tally = tally;
        }
        retain(&mut self.records, &kept);
        retain(&mut self.picks, &kept);
        self.keys = keys;
    }

    pub(super) fn bad_record(&self, line: u64, reason: impl Display) -> anyhow::Error {
        anyhow!("{}:{line}: {reason}; --bad-records skips or passes such records", self.source)
    }

    fn line(&self, index: usize) -> u64 {
        if let Some(pick) = self.picks.get(index) {
            return pick.line;
        }
        let record = &self.records[index];
        let terminator = self.buffer[record.end as usize - 1];
        let before = &self.buffer[..record.start as usize];
        self.first_line + memchr::memchr_iter(terminator, before).count() as u64
    }

    /// The file and line of a key's record.
    pub fn place(&self, index: usize) -> String {
        format!("{}:{}", self.source, self.line(self.view.start + index))
    }

    /// The key at which a change stopped, if the error tells.
    pub fn stopped_at(error: &Error) -> Option<usize> {
        match error {
            // What became of the request in flight is not known.
            Error::Partial { cause, .. } if matches!(**cause, Error::Io { .. }) => None,
            Error::Partial { answers, .. } => Some(answers.len()),
            Error::Full { .. } | Error::Repeated => Some(0),
            _ => None,
        }
    }

    /// If a change stopped at one of the keys, adds its place and the `outcome` to the error.
    pub fn locate(&self, error: Error, outcome: &str) -> anyhow::Error {
        let Some(index) = Self::stopped_at(&error) else { return error.into() };
        let outcome = match &error {
            Error::Partial { cause, .. } if matches!(**cause, Error::Scattered { .. }) => {
                &outcome.replace("and no others", "and so were those")
            }
            _ => outcome,
        };
        anyhow!("{}: {error}; {outcome}", self.place(index))
    }

    /// The records whose flag equals `wanted`, in order with those that have no key.
    pub fn selected(
        &self,
        flags: &[bool],
        wanted: bool,
    ) -> impl Iterator<Item = (Row, &[u8])> + Clone {
        let mut chosen = maybeset::flags::positions(flags, wanted).into_iter();
        // A row without a key is shown with the record before it.
        let start = self.view.start;
        let first = self.keyless.partition_point(|row| start > 0 && row.after <= start);
        let end = self.keyless.partition_point(|row| row.after <= start + flags.len());
        let mut keyless = &self.keyless[first..end];
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if let [row, rest @ ..] = keyless
                    && chosen
                        .as_slice()
                        .first()
                        .is_none_or(|&index| row.after <= start + index as usize)
                {
                    keyless = rest;
                    let kind = if row.is_header { Row::Header } else { Row::Passed };
                    return Some((kind, part(&self.buffer, &row.bytes)));
                }
                let index = chosen.next()? as usize;
                Some((Row::Keyed(index), part(&self.buffer, &self.records[start + index])))
            },
        )
    }
}

/// Items past the end of the flags go too.
fn retain<T>(items: &mut Vec<T>, flags: &[bool]) {
    let mut flags = flags.iter();
    items.retain(|_| flags.next() == Some(&true));
}
