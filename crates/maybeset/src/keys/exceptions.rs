//! The entries that a filter never reports: an exact set, fixed when the filter is made.
//!
//! Each is kept as 128 bits of SipHash, so the file does not show it, and nobody can work out another text
//! that would be excused with it.

use std::sync::Arc;

use siphasher::sip128::SipHasher13;

use super::rules::{Lengths, Scratch};
use super::{Hasher, Key};
use crate::types::allocation::reserve;
use crate::types::{Error, Result};

pub(crate) const MAX_EXCEPTIONS: u64 = 10_000_000;

#[derive(Clone, Default)]
pub(crate) struct Exceptions {
    /// In ascending order.
    digests: Arc<Vec<u128>>,
    pub(crate) lengths: Lengths,
    /// Equal sets have equal ids, whatever the filter's secret. It has 48 bits.
    pub(crate) id: u64,
}

fn digest(hasher: &Hasher, text: &[u8]) -> u128 {
    SipHasher13::new_with_keys(hasher.seed[0], hasher.seed[1]).hash(text).as_u128()
}

impl Exceptions {
    /// Each is read as an entry of a filter with this hasher.
    pub(crate) fn new(hasher: &Hasher, entries: impl IntoIterator<Item: Key>) -> Result<Self> {
        let hasher = hasher.with_rule(hasher.rule.for_exceptions());
        let (mut digests, mut lengths) = (Vec::new(), Lengths::default());
        let mut scratch = Scratch::default();
        for (index, entry) in entries.into_iter().enumerate() {
            hasher.rule.name.expect_whole_keys("have exceptions")?;
            reserve(&mut digests, 1)?;
            hasher.as_entry(index, entry.as_key(), &mut scratch, |text, own| {
                digests.push((digest(&hasher, text), SipHasher13::new().hash(text).h1));
                lengths = lengths.with(Lengths::of_entry(own));
            })?;
        }
        digests.sort_unstable();
        digests.dedup();
        if digests.len() as u64 > MAX_EXCEPTIONS {
            return Err(Error::invalid(
                "number of exceptions",
                digests.len(),
                "at most 10,000,000",
            ));
        }
        let id = digests.iter().fold(0, |sum: u64, &(_, own)| sum.wrapping_add(own)) >> 16;
        let digests = Vec::from_iter(digests.into_iter().map(|(digest, _)| digest));
        Ok(Self { digests: digests.into(), lengths, id })
    }

    /// Reads [`Self::bytes`].
    pub(crate) fn from_bytes(bytes: &[u8], lengths: Lengths, id: u64) -> Self {
        let digests = bytes.as_chunks().0.iter().copied().map(u128::from_le_bytes);
        Self { digests: Vec::from_iter(digests).into(), lengths, id }
    }

    pub(crate) fn bytes(&self) -> impl Iterator<Item = u8> {
        self.digests.iter().flat_map(|digest| digest.to_le_bytes())
    }

    pub(crate) fn len(&self) -> usize {
        self.digests.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.digests.is_empty()
    }

    pub(super) fn has(&self, hasher: &Hasher, text: &[u8]) -> bool {
        self.digests.binary_search(&digest(hasher, text)).is_ok()
    }

    pub(crate) fn has_all(&self, other: &Self) -> bool {
        other.digests.iter().all(|digest| self.digests.binary_search(digest).is_ok())
    }
}
