//! Telling true matches from false positives, by one pass over the list that a filter was built from.

use std::collections::HashMap;

use crate::backend::Query;
use crate::keys::rules::{Lengths, Scratch};
use crate::keys::{Hasher, Key};
use crate::types::Result;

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
    candidates: HashMap<Box<[u8]>, bool>,
    scratch: Scratch,
}

impl<'a, Q: Query> Confirmation<'a, Q> {
    /// With no suspects yet.
    pub fn new(filter: &'a Q) -> Result<Self> {
        let hasher = filter.hasher()?;
        Ok(Self { filter, hasher, candidates: HashMap::new(), scratch: Scratch::default() })
    }

    /// Notes a key that the filter reported. Do so before the first [`listed`](Self::listed).
    pub fn suspect(&mut self, key: impl Key) -> Result<()> {
        let Self { filter, hasher, candidates, scratch } = self;
        let mut result = Ok(());
        hasher.as_text(0, key.as_key(), |key| {
            hasher.rule.candidates(key, Lengths::ALL, scratch, |text| {
                match filter.contains(hasher.candidate(text)) {
                    Ok(true) => _ = candidates.entry(text.into()).or_default(),
                    Ok(false) => {}
                    Err(error) => result = Err(error),
                }
            });
        })?;
        result
    }

    /// Notes an entry of the list. One that the filter would refuse is refused here too.
    pub fn listed(&mut self, entry: impl Key) -> Result<()> {
        self.hasher.as_entry(0, entry.as_key(), &mut self.scratch, |text, _| {
            if let Some(listed) = self.candidates.get_mut(text) {
                *listed = true;
            }
        })
    }

    /// Whether a listed entry matches this suspect.
    pub fn is_confirmed(&mut self, key: impl Key) -> Result<bool> {
        let mut confirmed = false;
        self.hasher.as_text(0, key.as_key(), |key| {
            self.hasher.rule.candidates(key, Lengths::ALL, &mut self.scratch, |text| {
                confirmed |= self.candidates.get(text) == Some(&true);
            });
        })?;
        Ok(confirmed)
    }
}

impl<Q> std::fmt::Debug for Confirmation<'_, Q> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Confirmation").finish_non_exhaustive()
    }
}
