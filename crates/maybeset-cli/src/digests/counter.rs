//! Counting distinct keys in a few megabytes, by adaptive sampling.

use maybeset::{HashedKey, Result};

use super::{DigestSet, digest};

/// The count is exact up to here. Past it, the sample is halved whenever it grows to this size.
const MAX_SAMPLE: usize = 1 << 17;

/// The standard deviations that an estimate is raised by. That adds 1.4% to 2%, and leaves one estimate
/// in three million too low.
const MARGIN: f64 = 5.0;

#[derive(Default)]
pub struct DistinctCounter {
    /// The digests that start with `level` zeros.
    sample: DigestSet,
    level: u32,
    keys: u64,
}

impl DistinctCounter {
    pub fn add(&mut self, keys: &[HashedKey]) -> Result<()> {
        self.keys += keys.len() as u64;
        self.add_digests(keys.iter().map(digest))?;
        while self.sample.len() > MAX_SAMPLE {
            self.level += 1;
            let larger = std::mem::take(&mut self.sample);
            self.add_digests(larger.digests().iter().copied())?;
        }
        Ok(())
    }

    fn add_digests(&mut self, digests: impl Iterator<Item = u128>) -> Result<()> {
        let sampled: Vec<u128> =
            digests.filter(|&digest| digest <= u128::MAX >> self.level).collect();
        self.sample.insert(&sampled, |_| {})
    }

    /// The number of distinct keys, or a little more, but no more than the keys that were given.
    pub fn at_most(&self) -> u64 {
        let sampled = self.sample.len() as f64;
        let margin = if self.level == 0 { 0.0 } else { MARGIN * sampled.sqrt() };
        self.keys.min(((sampled + margin) * f64::from(self.level).exp2()) as u64)
    }
}
