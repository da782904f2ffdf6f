//! Some records of the input, as they were read, with their hashed keys.

use std::ops::Range;
use std::sync::Arc;

use anyhow::anyhow;
use maybeset::{Error, HashedKey, Hasher};

#[derive(Default)]
pub struct Batch {
    pub(super) buffer: Vec<u8>,
    /// Each record's bytes in the buffer, with its line ending.
    pub(super) records: Vec<Range<u32>>,
    keys: Vec<HashedKey>,
    /// Why the keys stop short of the records, if they do.
    pub(super) refusal: Option<anyhow::Error>,
    source: Arc<str>,
    first_line: u64,
    bytes_read: usize,
}

/// LF and CRLF endings give the same key.
#[inline]
pub(super) fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

impl Batch {
    pub(super) fn start(&mut self, source: Arc<str>, first_line: u64, bytes_read: usize) {
        (self.source, self.first_line, self.bytes_read) = (source, first_line, bytes_read);
        self.records.clear();
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read as u64
    }

    pub fn keys(&self) -> &[HashedKey] {
        &self.keys
    }

    /// The same keys as they were read, before hashing.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.records[..self.keys.len()].iter().map(|record| without_ending(self.bytes(record)))
    }

    #[inline]
    fn bytes(&self, record: &Range<u32>) -> &[u8] {
        &self.buffer[record.start as usize..record.end as usize]
    }

    pub(super) fn drop_empty_lines(&mut self) {
        self.records.retain(|record| {
            !without_ending(&self.buffer[record.start as usize..record.end as usize]).is_empty()
        });
    }

    /// Hashes the keys, up to the first that is refused.
    pub(super) fn hash(&mut self, hasher: &Hasher) {
        self.refusal = None;
        self.keys.clear();
        self.keys.reserve(self.records.len());
        for record in &self.records {
            match hasher.hash(without_ending(self.bytes(record))) {
                Ok(key) => self.keys.push(key),
                Err(error) => {
                    self.refusal = Some(anyhow!("{}: {error}", self.place(self.keys.len())));
                    return;
                }
            }
        }
    }

    /// The file and line of a record.
    pub fn place(&self, index: usize) -> String {
        let before = &self.buffer[..self.records[index].start as usize];
        let line = self.first_line + memchr::memchr_iter(b'\n', before).count() as u64;
        format!("{}:{line}", self.source)
    }

    /// If a change stopped at one of the keys, adds its place and the `outcome` to the error.
    pub fn locate(&self, error: Error, outcome: &str) -> anyhow::Error {
        let index = match &error {
            Error::Partial { answers, .. } => answers.len(),
            Error::Full { .. } | Error::Repeated => 0,
            _ => return error.into(),
        };
        anyhow!("{}: {error}; {outcome}", self.place(index))
    }

    /// The records whose flag equals `wanted`.
    pub fn selected(&self, flags: &[bool], wanted: bool) -> impl Iterator<Item = &[u8]> {
        // The flags are often a coin toss, so they are sifted without a branch.
        let (mut chosen, mut count) = (vec![0..0; flags.len()], 0);
        for (record, &flag) in self.records.iter().zip(flags) {
            chosen[count] = record.clone();
            count += usize::from(flag == wanted);
        }
        chosen.into_iter().take(count).map(|record| self.bytes(&record))
    }
}
