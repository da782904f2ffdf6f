//! The keys of a measurement: generated as they are needed, or read from the user's files.

use std::io::Write;
use std::ops::{ControlFlow, Range};

use anyhow::Result;
use maybeset::KeyRef;
use maybeset::prelude::*;

use crate::input::Input;

/// The keys that are handled at a time.
const BATCH: u64 = 8192;
/// The most labels of a host that the `domain` rule looks at.
const LABELS: u64 = 16;

/// What a filter takes as keys.
#[derive(Clone, Copy)]
pub struct Form {
    pub keys: KeyType,
    pub rule: MatchRule,
    pub phrase_length: Option<u32>,
}

/// Keys side by side in one buffer.
#[derive(Default)]
pub struct List {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// A sequence of distinct keys.
pub enum Keys {
    /// Endless. No key that is `stored` equals or covers one that is not.
    Generated {
        form: Form,
        stored: bool,
    },
    Own(List),
}

impl List {
    fn push(&mut self, key: &[u8]) {
        self.bytes.extend(key);
        self.ends.push(self.bytes.len());
    }

    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    fn part(&self, range: Range<u64>) -> Vec<KeyRef<'_>> {
        range.map(|index| KeyRef::Bytes(self.get(index as usize))).collect()
    }

    pub fn len(&self) -> u64 {
        self.ends.len() as u64
    }

    /// Reads up to `most` keys that are distinct under the match rule, since a repeat would count
    /// one false positive twice.
    pub fn read(input: Input, form: Form, most: u64) -> Result<Self> {
        // A text that is looked up may be longer than any phrase.
        let rule = if form.rule == MatchRule::Phrase { MatchRule::Exact } else { form.rule };
        let seen = Form { rule, phrase_length: None, ..form }.reference()?;
        // With this the reader refuses what is not an integer, and leaves other keys as they are.
        let plain = Bloom::from_options(&Options::new().capacity(1).keys(form.keys))?;
        let mut list = Self::default();
        input.for_each(&plain, |batch| {
            for key in batch.texts() {
                match seen.insert(key) {
                    Ok(true) if list.len() < most => list.push(key),
                    Ok(_) | Err(maybeset::Error::NotAnEntry { .. }) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(if list.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(list)
    }

    /// Splits off the first `count` keys to be stored, and those of the rest that they do not cover.
    pub fn split(mut self, count: u64, form: Form) -> Result<(Self, Self)> {
        let (stored, mut absent) = (form.reference()?, Self::default());
        if form.rule.covers() {
            stored.insert_many(&self.part(0..count))?;
        }
        for key in (count..self.len()).map(|index| self.get(index as usize)) {
            if !stored.contains(key)? {
                absent.push(key);
            }
        }
        self.ends.truncate(count as usize);
        Ok((self, absent))
    }
}

impl Form {
    pub fn of(info: &maybeset::Info) -> Self {
        Self { keys: info.keys, rule: info.match_rule, phrase_length: info.phrase_length }
    }

    pub fn options(self) -> Options {
        let options = Options::new().keys(self.keys).match_rule(self.rule);
        self.phrase_length.into_iter().fold(options, Options::phrase_length)
    }

    /// A filter that is as good as an exact set.
    fn reference(self) -> Result<Scalable> {
        Ok(Scalable::from_options(&self.options().capacity(100_000).rate(1e-16))?)
    }

    /// Writes the worst case that the promise covers: entries have every length, and an absent key
    /// has one candidate of each length, which it shares with no other key.
    fn write(self, number: u64, stored: bool, text: &mut Vec<u8>) -> std::io::Result<()> {
        let name = if stored { "stored" } else { "absent" };
        let length = |longest: u64| if stored { 1 + number % longest } else { longest };
        match (self.rule, self.phrase_length) {
            (MatchRule::Domain, _) => {
                text.extend((1..length(LABELS)).flat_map(|_| b"a."));
                write!(text, "measure-{name}-{number}")
            }
            // Every run of one repeated word is also a run from the first position.
            (_, Some(longest)) => {
                let start = text.len();
                write!(text, "{name}_{number} ")?;
                let word = start..text.len();
                (1..length(longest.into())).for_each(|_| text.extend_from_within(word.clone()));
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

    /// Calls `visit` once, with the keys at these places.
    pub fn with<T>(
        &self,
        range: Range<u64>,
        visit: impl FnOnce(&[KeyRef<'_>]) -> Result<T>,
    ) -> Result<T> {
        match *self {
            Self::Own(ref list) => visit(&list.part(range)),
            Self::Generated { form: Form { keys: KeyType::Int, .. }, stored } => {
                // Two runs, far from each other and from the numbers that people use.
                let first: u64 = if stored { 0x9d3a_61c5 << 32 } else { 0xb7e1_5163 << 32 };
                visit(&range.map(|number| KeyRef::Unsigned(first + number)).collect::<Vec<_>>())
            }
            Self::Generated { form, stored } => {
                let mut list = List::default();
                for number in range {
                    form.write(number, stored, &mut list.bytes)?;
                    list.ends.push(list.bytes.len());
                }
                visit(&list.part(0..list.len()))
            }
        }
    }

    /// Calls `visit` with the keys at these places, a batch at a time.
    pub fn each(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(&[KeyRef<'_>]) -> Result<()>,
    ) -> Result<()> {
        let mut starts = range.clone().step_by(BATCH as usize);
        starts.try_for_each(|start| self.with(start..range.end.min(start + BATCH), &mut visit))
    }

    /// How many of the keys at these places the filter reports.
    pub fn found_in(&self, filter: &impl Query, range: Range<u64>) -> Result<u64> {
        let mut count = 0;
        self.each(range, |keys| {
            count += filter.contains_many(keys)?.into_iter().filter(|&found| found).count() as u64;
            Ok(())
        })?;
        Ok(count)
    }
}
