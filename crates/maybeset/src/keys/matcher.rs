//! Lookups that go by a key's candidates: whether any is reported, where, and which the exceptions excuse.

use std::cmp::Reverse;
use std::ops::Range;

use super::rules::{Lengths, Place, Scratch};
use super::{Digest, Exceptions, Hasher, Key, KeyRef};
use crate::types::allocation::reserve;
use crate::types::{Error, Result};

/// The candidates that are probed at a time. Their digests and places stay in the second-level cache.
const STRIP: usize = 4096;

/// Where an entry matches in one key of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    /// The key's index.
    pub key: usize,
    /// Its bytes that match.
    pub span: Range<usize>,
}

/// A candidate that the filter reports: its key, its place and the answer.
type Hit<A> = (usize, Place, A);

/// What a lookup must know of a filter, apart from its bits. Those it reaches through a function `ask`, which
/// answers for digests.
pub(crate) struct Matcher<'a> {
    pub(crate) hasher: &'a Hasher,
    pub(crate) exceptions: &'a Exceptions,
    /// The lengths of the filter's entries.
    pub(crate) held: Lengths,
}

impl Matcher<'_> {
    /// Gives each key the greatest answer of any of its candidates.
    #[inline(never)]
    pub(crate) fn answer<K: Key, A: Copy + Default + Ord, E: From<Error>>(
        &self,
        keys: &[K],
        answers: &mut [A],
        ask: impl FnMut(&[Digest], &mut [A]) -> Result<(), E>,
    ) -> Result<(), E> {
        answers.fill(A::default());
        let mut note = |key: usize, answer: A| answers[key] = answers[key].max(answer);
        if self.exceptions.is_empty() {
            return self.probe(
                keys,
                ask,
                |_| (),
                |key, (), answer| {
                    note(key, answer);
                    Ok(())
                },
            );
        }
        self.hits(keys, ask)?.into_iter().for_each(|(key, _, answer)| note(key, answer));
        Ok(())
    }

    /// Every match, by key and then by start, with the longest first.
    pub(crate) fn matches<K: Key, E: From<Error>>(
        &self,
        keys: &[K],
        ask: impl FnMut(&[Digest], &mut [bool]) -> Result<(), E>,
    ) -> Result<Vec<Match>, E> {
        let mut hits = self.hits(keys, ask)?;
        hits.dedup_by_key(|(key, place, _)| (*key, place.bounds()));
        let matches = hits.into_iter().map(|(key, place, _)| Match { key, span: place.span() });
        let mut matches = Vec::from_iter(matches);
        matches.sort_by_key(|Match { key, span }| (*key, span.start, Reverse(span.end)));
        Ok(matches)
    }

    /// The hits that no exception excuses, by key and then by their bounds.
    fn hits<K: Key, A: Copy + Default + Ord, E: From<Error>>(
        &self,
        keys: &[K],
        ask: impl FnMut(&[Digest], &mut [A]) -> Result<(), E>,
    ) -> Result<Vec<Hit<A>>, E> {
        let mut hits = Vec::new();
        self.probe(
            keys,
            ask,
            |place| place,
            |key, place, answer| reserve(&mut hits, 1).map(|()| hits.push((key, place, answer))),
        )?;
        // It is stable, so that a host's first reading stays first.
        hits.sort_by_key(|(key, place, _)| (*key, place.bounds()));
        if !self.exceptions.is_empty() {
            let mut scratch = Scratch::default();
            for hits in hits.chunk_by_mut(|a, b| a.0 == b.0) {
                self.excuse(keys[hits[0].0].as_key(), hits, &mut scratch)?;
            }
            hits.retain(|hit| hit.2 != A::default());
        }
        Ok(hits)
    }

    /// Clears the answers of one key's hits that lie within an exception.
    fn excuse<A: Default>(
        &self,
        key: KeyRef<'_>,
        hits: &mut [Hit<A>],
        scratch: &mut Scratch,
    ) -> Result<()> {
        // It asks about one entry, and not about a text.
        if let KeyRef::Hashed(_) = key {
            return Ok(());
        }
        self.hasher.as_text(0, key, |key| {
            self.hasher.rule.candidates(key, self.exceptions.lengths, scratch, |text, place| {
                let (start, end) = place.bounds();
                let first = hits.partition_point(|hit| hit.1.bounds().0 < start);
                let near = hits[first..].iter_mut().take_while(|hit| hit.1.bounds().0 <= end);
                let mut within = near.filter(|hit| hit.1.bounds().1 <= end).peekable();
                if within.peek().is_some() && self.exceptions.has(self.hasher, text) {
                    within.for_each(|hit| hit.2 = A::default());
                }
            });
        })
    }

    /// Tells `hit` of each candidate that has an answer, with what `keep` kept of its place.
    #[inline(always)]
    fn probe<K: Key, A: Copy + Default + Ord, P: Copy, E: From<Error>>(
        &self,
        keys: &[K],
        mut ask: impl FnMut(&[Digest], &mut [A]) -> Result<(), E>,
        keep: impl Fn(Place) -> P,
        mut hit: impl FnMut(usize, P, A) -> Result<()>,
    ) -> Result<(), E> {
        let (mut digests, mut owners) = (Vec::with_capacity(64), Vec::with_capacity(64));
        let mut answers = Vec::new();
        let mut ask_strip = |digests: &[Digest], owners: &[(usize, P)]| -> Result<(), E> {
            answers.resize(digests.len(), A::default());
            ask(digests, &mut answers)?;
            let mut hits =
                owners.iter().zip(&answers).filter(|(_, answer)| **answer != A::default());
            Ok(hits.try_for_each(|(&(key, place), &answer)| hit(key, place, answer))?)
        };
        let (mut scratch, mut result) = (Scratch::default(), Ok(()));
        for (index, key) in keys.iter().enumerate() {
            self.hasher.candidates(
                (index, key.as_key()),
                self.held,
                &mut scratch,
                #[inline(always)]
                |digest, place| {
                    digests.push(digest);
                    owners.push((index, keep(place)));
                    if digests.len() == STRIP {
                        if result.is_ok() {
                            result = ask_strip(&digests, &owners);
                        }
                        digests.clear();
                        owners.clear();
                    }
                },
            )?;
        }
        result.and_then(|()| ask_strip(&digests, &owners))
    }
}
