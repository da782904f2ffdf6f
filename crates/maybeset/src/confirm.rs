//! Telling true matches from false positives, by one pass over the list that a filter was built from.

use std::collections::HashMap;

use crate::backend::Query;
use crate::keys::rules::{Lengths, Scratch};
use crate::keys::{Hasher, Key};
use crate::types::allocation::expect_reserve;
use crate::types::{Error, Result};

/// Makes a filter's "maybe" exact, in memory that grows with the matches and not with the list.
///
/// Name the keys that the filter reported, then every entry of its list, and then ask.
///
/// ```
/// # use maybeset::{Confirmation, prelude::*};
/// let list = ["example.com", "ads.example"];
/// let filter = Static::from_options(list, &Options::new().match_rule(MatchRule::Domain))?;
/// let mut exact = Confirmation::new(&filter)?;
/// exact.suspect("https://www.example.com/")?;
/// list.iter().try_for_each(|entry| exact.listed(entry))?;
/// assert!(exact.is_confirmed("https://www.example.com/")?);
/// # Ok::<(), maybeset::Error>(())
/// ```
pub struct Confirmation<'a, Q> {
    filter: &'a Q,
    hasher: Hasher,
    /// The suspects' candidates that the filter reports, and whether the list has each.
    candidates: Candidates,
    scratch: Scratch,
}

#[derive(Default)]
struct Candidates {
    is_listed: HashMap<Box<[u8]>, bool>,
    /// About how many bytes have been allocated since memory was last known to be left.
    allocated: usize,
}

impl Candidates {
    fn add(&mut self, text: &[u8]) -> Result<()> {
        if self.is_listed.contains_key(text) {
            return Ok(());
        }
        let (room, mut copy) = (self.is_listed.capacity(), Vec::new());
        let entry = size_of::<(Box<[u8]>, bool)>();
        let refused = |_| Error::OutOfMemory { bytes: (2 * room * entry + text.len()) as u64 };
        self.is_listed
            .try_reserve(1)
            .and_then(|()| copy.try_reserve_exact(text.len()))
            .map_err(refused)?;
        copy.extend_from_slice(text);
        self.is_listed.insert(copy.into(), false);
        self.allocated += text.len() + entry * (1 + self.is_listed.capacity() - room);
        if self.allocated > 1 << 20 {
            self.allocated = 0;
            expect_reserve()?;
        }
        Ok(())
    }
}

impl<'a, Q: Query> Confirmation<'a, Q> {
    /// With no suspects yet.
    pub fn new(filter: &'a Q) -> Result<Self> {
        let hasher = filter.hasher()?;
        hasher.rule.name.expect_whole_keys("have its matches confirmed")?;
        Ok(Self { filter, hasher, candidates: Candidates::default(), scratch: Scratch::default() })
    }

    /// Notes a key that the filter reported. Do so before the first [`listed`](Self::listed).
    pub fn suspect(&mut self, key: impl Key) -> Result<()> {
        let Self { filter, hasher, candidates, scratch } = self;
        let mut result = Ok(());
        hasher.as_text(0, key.as_key(), |key| {
            hasher.rule.each_candidate(key, Lengths::ALL, scratch, &mut |text, _| {
                if result.is_ok() {
                    let found = filter.contains(hasher.candidate(text));
                    result =
                        found.and_then(|found| if found { candidates.add(text) } else { Ok(()) });
                }
            });
        })?;
        result
    }

    /// Notes an entry of the list. One that the filter would refuse is refused here too.
    pub fn listed(&mut self, entry: impl Key) -> Result<()> {
        self.hasher.as_entry(0, entry.as_key(), &mut self.scratch, |text, _| {
            if let Some(listed) = self.candidates.is_listed.get_mut(text) {
                *listed = true;
            }
        })
    }

    /// Whether a listed entry matches this suspect, in a place that no exception excuses.
    pub fn is_confirmed(&mut self, key: impl Key) -> Result<bool> {
        let Self { filter, hasher, candidates, scratch } = self;
        hasher.as_text(0, key.as_key(), |key| {
            // A text may have been reported for a false positive, beside a listed entry that is excused.
            let may_be_excused = hasher.rule.has_exceptions && hasher.rule.name.covers();
            let matches = may_be_excused.then(|| filter.matches(&[key])).transpose()?;
            let mut confirmed = false;
            hasher.rule.each_candidate(key, Lengths::ALL, scratch, &mut |text, place| {
                confirmed = confirmed
                    || candidates.is_listed.get(text) == Some(&true)
                        && matches.as_ref().is_none_or(|matches| {
                            matches.overlapping(0).any(|span| place.is_shown_at(&span))
                        });
            });
            Ok(confirmed)
        })?
    }
}

impl<Q> std::fmt::Debug for Confirmation<'_, Q> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Confirmation").finish_non_exhaustive()
    }
}
