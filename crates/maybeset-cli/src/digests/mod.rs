//! Telling keys apart exactly, by their digests, where a filter's "maybe" will not do.

mod counter;
mod set;

use maybeset::prelude::*;
use maybeset::{HashedKey, Hasher};

pub use counter::DistinctCounter;
pub use set::DigestSet;

#[inline]
pub fn digest(key: &HashedKey) -> u128 {
    let [high, low, _] = key.to_bytes().map(u64::from_le_bytes);
    u128::from(high) << 64 | u128::from(low)
}

/// A hasher to which two keys are equal if they are to a filter with these options.
pub fn hasher_for(filter: &Options) -> maybeset::Result<Hasher> {
    // So low a rate gets a hash of 128 bits.
    let mut options = Options::new().capacity(1).rate(1e-15);
    (options.keys, options.keyed) = (filter.keys, filter.keyed);
    (options.match_rule, options.phrase_length) = (filter.match_rule, filter.phrase_length);
    Bloom::from_options(&options)?.hasher()
}
