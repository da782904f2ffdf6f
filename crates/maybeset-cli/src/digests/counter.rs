//! Counting distinct keys in a few megabytes, by adaptive sampling.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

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
    sampler: Sampler,
    keys: u64,
}

/// Picks the keys that may belong in a counter's sample, on any thread.
#[derive(Clone, Default)]
pub struct Sampler {
    /// The counter's level, or an earlier one.
    level: Arc<AtomicU32>,
}

/// What a counter needs to know of some keys.
#[derive(Default)]
pub struct Sample {
    keys: u64,
    digests: Vec<u128>,
}

impl Sampler {
    pub fn sample(&self, keys: &[HashedKey]) -> Sample {
        let last = u128::MAX >> self.level.load(Relaxed);
        let digests = keys.iter().map(digest).filter(|&digest| digest <= last).collect();
        Sample { keys: keys.len() as u64, digests }
    }
}

impl DistinctCounter {
    pub fn sampler(&self) -> Sampler {
        self.sampler.clone()
    }

    pub fn add(&mut self, sample: &Sample) -> Result<()> {
        self.keys += sample.keys;
        self.add_digests(sample.digests.iter().copied())?;
        while self.sample.len() > MAX_SAMPLE {
            self.level += 1;
            self.sampler.level.store(self.level, Relaxed);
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
