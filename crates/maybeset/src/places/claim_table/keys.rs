//! The digests of one generation's claims, in the order in which they were made.

use crate::backend::{Insert, Query};
use crate::keys::DigestSet;
use crate::kinds::Scalable;
use crate::types::{Options, Result};

/// This many digests take up to 128 MiB. Only `dedup --output` claims more.
const MAX_EXACT: usize = if cfg!(test) { 1000 } else { 1 << 22 };

/// The share of the filter's rate that the older claims may add to it.
const RATE_SHARE: f64 = 1e-3;

pub(super) struct ClaimedKeys {
    recent: DigestSet,
    /// The earlier ones, in a third of the memory, and how many of them are still claimed.
    older: Option<(Scalable, usize)>,
    rate: f64,
}

impl ClaimedKeys {
    /// `rate` is the filter's.
    pub(super) fn new(rate: f64) -> Self {
        Self { recent: DigestSet::default(), older: None, rate: (rate * RATE_SHARE).max(1e-18) }
    }

    pub(super) fn len(&self) -> usize {
        self.recent.len() + self.older.as_ref().map_or(0, |&(_, count)| count)
    }

    pub(super) fn add(&mut self, digests: &[u128]) -> Result<()> {
        if self.recent.len() + digests.len() >= MAX_EXACT {
            let options = Options::new().capacity(MAX_EXACT as u64).rate(self.rate);
            let (filter, count) = match &mut self.older {
                Some(older) => older,
                none => none.insert((Scalable::from_options(&options)?, 0)),
            };
            for digests in self.recent.digests().chunks(4096) {
                filter.insert_many(&as_keys(digests))?;
            }
            *count += std::mem::take(&mut self.recent).len();
        }
        self.recent.insert(digests, |_| {})
    }

    /// Tells `found` the index of each of the digests that is claimed.
    pub(super) fn find(&self, digests: &[u128], mut found: impl FnMut(usize)) -> Result<()> {
        self.recent.find(digests, &mut found);
        if let Some((filter, _)) = &self.older {
            let answers = filter.contains_many(&as_keys(digests))?;
            (0..digests.len()).filter(|&index| answers[index]).for_each(found);
        }
        Ok(())
    }

    /// The older keys all go together. Until then those that are in the filter are still found here.
    pub(super) fn forget_oldest(&mut self, mut count: usize) {
        if let Some((_, older)) = &mut self.older {
            (*older, count) = (older.saturating_sub(count), count.saturating_sub(*older));
        }
        self.older.take_if(|(_, older)| *older == 0);
        self.recent.forget_oldest(count);
    }
}

fn as_keys(digests: &[u128]) -> Vec<[u8; 16]> {
    digests.iter().map(|digest| digest.to_le_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_past_the_exact_table_are_found_until_they_are_forgotten() {
        let all: Vec<u128> =
            (1..=5000).map(|number| number * 0x9e37_79b9_7f4a_7c15_bb67_ae85).collect();
        let mut keys = ClaimedKeys::new(1e-9);
        let found = |keys: &ClaimedKeys| {
            let mut found = Vec::new();
            keys.find(&all, |index| found.push(index)).unwrap();
            found.sort_unstable();
            found
        };
        all[..4000].chunks(100).for_each(|digests| keys.add(digests).unwrap());
        assert_eq!((keys.len(), found(&keys)), (4000, (0..4000).collect()));
        keys.forget_oldest(3990);
        assert_eq!((keys.len(), found(&keys)), (10, (3990..4000).collect()));
    }
}
