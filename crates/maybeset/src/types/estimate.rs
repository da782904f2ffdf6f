//! How full a filter is, or will be.

/// How full a filter is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// About how many distinct keys it holds. A `cuckoo` counts a key once for each insert, and a
    /// `window` once for each generation that it was stored in. Under the `ngram` rule they are n-grams.
    pub keys: f64,
    /// The chance that it reports an absent key, as it is now. Under the `domain` rule that is for a
    /// host with many labels, under `phrase` for each starting position, and under `ngram` for a text of
    /// 10,000 words.
    pub rate: f64,
}

impl Estimate {
    /// The estimate for two parts that hold different keys and are both asked.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self { keys: self.keys + other.keys, rate: self.rate + other.rate - self.rate * other.rate }
    }

    /// The estimate for a textbook Bloom filter that has `ones` of its `bits` set.
    pub fn of_classic(ones: u64, bits: u64, hashes: u64) -> Self {
        let rate = libm::pow(ones.min(bits) as f64 / bits as f64, hashes as f64);
        Self {
            keys: if hashes == 0 { 0.0 } else { Self::keys_from_bits(ones, bits, hashes) },
            rate,
        }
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

/// A planned filter once it holds some number of keys.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The size of its bits.
    pub bytes: u64,
    /// The expected chance that it reports an absent key.
    pub rate: f64,
}

impl Forecast {
    /// The forecast for two layers that are both asked.
    pub(crate) fn plus(self, other: Self) -> Self {
        let rate = self.rate + other.rate - self.rate * other.rate;
        Self { bytes: self.bytes + other.bytes, rate }
    }
}
