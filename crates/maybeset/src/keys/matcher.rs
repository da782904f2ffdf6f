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

/// Candidates that are waiting to be probed.
struct Strip {
    digests: Vec<Digest>,
    /// The index of each one's key.
    keys: Vec<usize>,
    /// Empty unless they were asked for.
    places: Vec<Place>,
}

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
            return self.probe(keys, false, ask, |strip, index, answer| {
                note(strip.keys[index], answer);
                Ok(())
            });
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
        self.probe(keys, true, ask, |strip, index, answer| {
            reserve(&mut hits, 1)
                .map(|()| hits.push((strip.keys[index], strip.places[index], answer)))
        })?;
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
            self.hasher.rule.for_exceptions().each_candidate(
                key,
                self.exceptions.lengths,
                scratch,
                &mut |text, place| {
                    let (start, end) = place.bounds();
                    let first = hits.partition_point(|hit| hit.1.bounds().0 < start);
                    let near = hits[first..].iter_mut().take_while(|hit| hit.1.bounds().0 <= end);
                    let mut within = near.filter(|hit| hit.1.bounds().1 <= end).peekable();
                    if within.peek().is_some() && self.exceptions.has(self.hasher, text) {
                        within.for_each(|hit| hit.2 = A::default());
                    }
                },
            );
        })
    }

    /// Tells `hit` the strip, the index and the answer of each candidate that has an answer.
    fn probe<K: Key, A: Copy + Default + Ord, E: From<Error>>(
        &self,
        keys: &[K],
        with_places: bool,
        mut ask: impl FnMut(&[Digest], &mut [A]) -> Result<(), E>,
        mut hit: impl FnMut(&Strip, usize, A) -> Result<()>,
    ) -> Result<(), E> {
        let (mut answers, mut result) = (Vec::new(), Ok(()));
        let mut ask_strip = |strip: &Strip| -> Result<(), E> {
            answers.resize(strip.digests.len(), A::default());
            ask(&strip.digests, &mut answers)?;
            let mut hits =
                answers.iter().enumerate().filter(|(_, answer)| **answer != A::default());
            Ok(hits.try_for_each(|(index, &answer)| hit(strip, index, answer))?)
        };
        self.each_strip(&mut keys.iter().map(Key::as_key), with_places, &mut |strip| {
            if result.is_ok() {
                result = ask_strip(strip);
            }
        })?;
        result
    }

    /// All the rules are inlined here, so it must not be generic: it would be compiled anew for each type of
    /// key and each kind.
    #[inline(never)]
    fn each_strip(
        &self,
        keys: &mut dyn Iterator<Item = KeyRef<'_>>,
        with_places: bool,
        take: &mut dyn FnMut(&Strip),
    ) -> Result<()> {
        // A text of a few lines fits, and so needs no second allocation.
        let room = if with_places { 512 } else { 32 };
        let mut strip = Strip {
            digests: Vec::with_capacity(room),
            keys: Vec::with_capacity(room),
            places: Vec::with_capacity(if with_places { room } else { 0 }),
        };
        let mut scratch = Scratch::default();
        for (index, key) in keys.enumerate() {
            self.hasher.candidates(
                (index, key),
                self.held,
                &mut scratch,
                #[inline(always)]
                |digest, place| {
                    strip.digests.push(digest);
                    strip.keys.push(index);
                    if with_places {
                        strip.places.push(place);
                    }
                    if strip.digests.len() == STRIP {
                        take(&strip);
                        strip.digests.clear();
                        strip.keys.clear();
                        strip.places.clear();
                    }
                },
            )?;
        }
        take(&strip);
        Ok(())
    }
}
