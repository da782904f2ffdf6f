//! The keys of a measurement: generated as they are needed, or given by the caller.

use std::io::Write;
use std::ops::Range;

use maybeset::prelude::*;
use maybeset::{Error, Info, KeyRef, Result};

/// The keys that are handled at a time.
const BATCH: u64 = 8192;
/// The most labels of a host that the `domain` rule looks at.
const LABELS: u64 = 16;
/// The most segments of a path that the `url-prefix` rule looks at.
const SEGMENTS: u64 = 16;

/// What a filter takes as keys.
#[derive(Clone)]
pub struct KeyFormat {
    pub keys: KeyType,
    pub rule: MatchRule,
    comparison: Options,
}

/// Keys side by side in one buffer.
#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// The caller's own keys. Only those that are distinct under the match rule are kept, since a repeat
/// would count one false positive twice.
pub struct KeyList {
    keys: Packed,
    seen: Scalable,
    limit: u64,
    key_type: KeyType,
}

/// A sequence of distinct keys.
#[allow(clippy::large_enum_variant)] // A measurement has two.
pub enum Keys {
    /// Endless. No key that is `stored` equals or covers one that is not.
    Generated {
        format: KeyFormat,
        stored: bool,
    },
    Own(Packed),
}

impl Packed {
    fn push(&mut self, key: &[u8]) {
        self.bytes.extend(key);
        self.ends.push(self.bytes.len());
    }

    fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start..self.ends[index]]
    }

    fn part(&self, range: Range<u64>) -> Vec<KeyRef<'_>> {
        range.map(|index| KeyRef::Bytes(self.get(index as usize))).collect()
    }

    fn len(&self) -> u64 {
        self.ends.len() as u64
    }
}

impl KeyList {
    pub(crate) fn new(format: KeyFormat, limit: u64) -> Result<Self> {
        // A text that is looked up need not be fit for an entry.
        let seen = match format.rule {
            MatchRule::Phrase | MatchRule::UrlPrefix => exact_set(Options::new())?,
            MatchRule::Domain => exact_set(format.options().url_hosts())?,
            _ => exact_set(format.options())?,
        };
        Ok(Self { keys: Packed::default(), seen, limit, key_type: format.keys })
    }

    /// The type of key that the list takes.
    pub fn key_type(&self) -> KeyType {
        self.key_type
    }

    /// Adds a key, unless it is a repeat, it can be no entry, or the list is full.
    pub fn add(&mut self, key: &[u8]) -> Result<()> {
        match self.seen.insert(key) {
            Ok(true) if !self.is_full() => self.keys.push(key),
            Ok(_) | Err(Error::NotAnEntry { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Whether the measurement has no use for more keys.
    pub fn is_full(&self) -> bool {
        self.len() >= self.limit
    }

    pub(crate) fn len(&self) -> u64 {
        self.keys.len()
    }

    pub(crate) fn into_keys(self) -> Keys {
        Keys::Own(self.keys)
    }

    /// Gives the first `count` keys to be stored, and those of the rest that they do not cover.
    pub(crate) fn split(self, count: u64, format: KeyFormat) -> Result<[Keys; 2]> {
        drop(self.seen);
        let (mut keys, stored, mut absent) =
            (self.keys, exact_set(format.options())?, Packed::default());
        if format.rule.covers() {
            stored.insert_many(&keys.part(0..count))?;
        }
        for key in (count..keys.len()).map(|index| keys.get(index as usize)) {
            if !stored.contains(key)? {
                absent.push(key);
            }
        }
        keys.ends.truncate(count as usize);
        Ok([Keys::Own(keys), Keys::Own(absent)])
    }
}

/// A filter that is as good as an exact set.
fn exact_set(comparison: Options) -> Result<Scalable> {
    Scalable::from_options(&comparison.capacity(100_000).rate(1e-15))
}

impl KeyFormat {
    pub fn of(info: &Info) -> Result<Self> {
        if info.match_rule == MatchRule::Ngram {
            // Its rate is for a text of 10,000 words, so a verdict would take 10^11 lookups.
            return Err(Error::UnsupportedByRule { rule: info.match_rule, action: "be measured" });
        }
        Ok(Self { keys: info.keys, rule: info.match_rule, comparison: info.options().comparison() })
    }

    pub fn options(&self) -> Options {
        self.comparison.clone()
    }

    /// Writes the worst case that the promise covers: entries have every length, and an absent key
    /// has one candidate of each length, which it shares with no other key.
    fn write(&self, number: u64, stored: bool, text: &mut Vec<u8>) -> std::io::Result<()> {
        let name = if stored { "stored" } else { "absent" };
        let length = |longest: u64| if stored { 1 + number % longest } else { longest };
        match (self.rule, self.comparison.phrase_length) {
            (MatchRule::Domain | MatchRule::UrlPrefix, _) => {
                text.extend(if stored { &b"*."[..] } else { b"" });
                text.extend((1..length(LABELS)).flat_map(|_| b"a."));
                write!(text, "measure-{name}-{number}")?;
                if self.rule == MatchRule::UrlPrefix {
                    // One more than the most segments stands for a query and a route.
                    let depth = if stored { number % (SEGMENTS + 3) } else { SEGMENTS + 1 };
                    text.extend((0..depth.min(SEGMENTS)).flat_map(|_| b"/a"));
                    text.extend(if depth > SEGMENTS { &b"?a#/a"[..] } else { b"" });
                }
                Ok(())
            }
            (MatchRule::Near, _) => write!(text, "{name}{number}"),
            // Every run of one repeated word is also a run from the first position.
            (_, Some(longest)) => {
                let start = text.len();
                write!(text, "{name}{number} ")?;
                let word = start..text.len();
                for _ in 1..length(longest.into()) {
                    text.extend_from_within(word.clone());
                }
                Ok(())
            }
            _ => write!(text, "https://measure.invalid/{name}/{number}"),
        }
    }
}

impl Keys {
    pub fn len(&self) -> u64 {
        match self {
            Self::Generated { .. } => u64::MAX,
            Self::Own(list) => list.len(),
        }
    }

    /// Calls `visit` once, with the keys at these indices.
    pub fn with<T>(
        &self,
        range: Range<u64>,
        visit: impl FnOnce(&[KeyRef<'_>]) -> Result<T>,
    ) -> Result<T> {
        match *self {
            Self::Own(ref list) => visit(&list.part(range)),
            Self::Generated { format: KeyFormat { keys: KeyType::Int, .. }, stored } => {
                // Two runs, far from each other and from the numbers that people use.
                let first: u64 = if stored { 0x9d3a_61c5 << 32 } else { 0xb7e1_5163 << 32 };
                visit(&range.map(|number| KeyRef::Unsigned(first + number)).collect::<Vec<_>>())
            }
            Self::Generated { ref format, stored } => {
                let mut list = Packed::default();
                for number in range {
                    format
                        .write(number, stored, &mut list.bytes)
                        .expect("a vector takes any write");
                    list.ends.push(list.bytes.len());
                }
                visit(&list.part(0..list.len()))
            }
        }
    }

    /// Calls `visit` with the keys at these indices, a batch at a time.
    pub fn each(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(&[KeyRef<'_>]) -> Result<()>,
    ) -> Result<()> {
        for start in range.clone().step_by(BATCH as usize) {
            self.with(start..range.end.min(start + BATCH), &mut visit)?;
        }
        Ok(())
    }

    /// How many of the keys at these indices the filter reports.
    pub fn found_in(&self, filter: &impl Query, range: Range<u64>) -> Result<u64> {
        let mut count = 0;
        self.each(range, |keys| {
            count += filter.contains_many(keys)?.into_iter().filter(|&found| found).count() as u64;
            Ok(())
        })?;
        Ok(count)
    }
}
