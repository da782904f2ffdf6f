//! What a filter reports about itself.

use std::time::{Duration, SystemTime};

use crate::prelude::*;
use crate::{Hasher, Result};

/// A filter's settings and state. It never holds a secret.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Info {
    /// The kind.
    pub kind: Kind,
    /// The type of its keys.
    pub keys: KeyType,
    /// How it compares them.
    pub match_rule: MatchRule,
    /// For the `phrase` rule, the most words that an entry may have.
    pub phrase_length: Option<u32>,
    /// The capacity that it was made with. A filter that grows started at this.
    pub capacity: u64,
    /// The rate that it promises.
    pub rate: f64,
    /// The size of its bits, without the header and checksums that a file adds.
    pub bytes: u64,
    /// The arrays that make it up: one, unless it grows or is a window.
    pub layers: usize,
    /// The shards that it has on Valkey. Elsewhere, those [that it was made for](Options::shards), if any.
    pub shards: Option<u32>,
    /// The hash function: `fast64`, `fast128` or `keyed`.
    pub hash: &'static str,
    /// The seed, unless the filter is keyed.
    pub seed: Option<u64>,
    /// The version of the file format.
    pub format: u32,
    /// For another tool's file, the name of its format. Then [`format`](Self::format) is that tool's
    /// version or strategy, and [`hash`](Self::hash) is its own.
    pub foreign_format: Option<&'static str>,
    /// For a [`FilterFile`](crate::FilterFile), a number that changes with the contents.
    /// Versions are equal or not; they have no order.
    pub version: Option<u64>,
    /// It holds more keys than its capacity, so its rate is above the promise.
    pub overfull: bool,
    /// The machine stopped or the disk failed while the file had unflushed writes, so keys added since
    /// the last flush may be missing, and in a `cuckoo` filter the earlier ones that those moved.
    /// See [`accept_lost_writes`](crate::FilterFile::accept_lost_writes).
    pub may_have_lost_writes: bool,
    /// For `counting`, the bits of a counter.
    pub counter_bits: Option<u32>,
    /// For `counting`, the counters that have reached their top and will stay there.
    pub stuck_counters: Option<u64>,
    /// For `cuckoo` and `static`, the bits of a fingerprint.
    pub fingerprint_bits: Option<u32>,
    /// For `window`, its length.
    pub window: Option<Duration>,
    /// For `window`, its time, if it has one yet.
    pub time: Option<SystemTime>,
    /// For a `window` whose time comes from the caller, the furthest that it may jump at once.
    pub max_jump: Option<Duration>,
}

impl Info {
    /// A hasher that refuses the same keys as the filter does, unless it takes any. Its hashes are of
    /// no use.
    #[doc(hidden)]
    pub fn key_checker(&self) -> Result<Option<Hasher>> {
        if self.keys != KeyType::Int && !self.match_rule.covers() {
            return Ok(None);
        }
        let options = Options::new().capacity(1).keys(self.keys).match_rule(self.match_rule);
        let options = self.phrase_length.into_iter().fold(options, Options::phrase_length);
        Bloom::from_options(&options)?.hasher().map(Some)
    }
}

/// How full a filter is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// About how many distinct keys it holds. A `cuckoo` counts a key once for each insert, and a
    /// `window` once for each generation that it was stored in.
    pub keys: f64,
    /// The chance that it reports an absent key, as it is now. Under the `domain` rule that is for a
    /// host with many labels, and under `phrase` for each starting position.
    pub rate: f64,
}

impl Estimate {
    /// The estimate for two parts that hold different keys and are both asked.
    pub(crate) fn plus(self, other: Self) -> Self {
        Self { keys: self.keys + other.keys, rate: self.rate + other.rate - self.rate * other.rate }
    }

    /// The keys that leave `ones` of `bits` set, when each sets `per_key` at random.
    pub(crate) fn keys_from_bits(ones: u64, bits: u64, per_key: u64) -> f64 {
        // With every bit set the count is unbounded; report the point where that becomes likely.
        let share = (ones as f64).min(bits as f64 - 0.5) / bits as f64;
        -libm::log1p(-share) * bits as f64 / per_key as f64
    }

    /// The estimate after `fill` keys were answered "new", where `rate_at` is the error model.
    ///
    /// A false positive is not counted as new, so each counted key stands for 1 / (1 - rate).
    pub(crate) fn from_fill(fill: u64, rate_at: impl Fn(f64) -> f64) -> Self {
        const STEPS: u32 = 32;
        let fill = fill as f64;
        let rate = rate_at(fill);
        if rate < 1e-3 {
            return Self { keys: fill, rate };
        }
        let step = fill / f64::from(STEPS);
        let stride = |keys: f64| step / (1.0 - rate_at(keys)).max(1e-3);
        let keys = (0..STEPS).fold(0.0, |keys, _| keys + stride(keys + stride(keys) / 2.0));
        Self { keys, rate: rate_at(keys) }
    }
}
