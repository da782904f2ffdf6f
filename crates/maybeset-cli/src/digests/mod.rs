//! Telling keys apart exactly, by their digests, where a filter's "maybe" will not do.

mod counter;

use maybeset::integration::HashedKeyBytes;
use maybeset::prelude::*;
use maybeset::{HashedKey, Hasher};

pub use counter::{DistinctCounter, Sample};
pub use maybeset::integration::DigestSet;

#[inline]
pub fn digest(key: &HashedKey) -> u128 {
    let [high, low, _] = key.to_bytes().map(u64::from_le_bytes);
    u128::from(high) << 64 | u128::from(low)
}

/// A hasher to which two keys are equal if they are to a filter with these options. It has
/// 64 bits, which are faster, unless a `rate` this low needs 128.
pub fn hasher_for(filter: &Options, rate: f64) -> maybeset::Result<Hasher> {
    let mut options = filter.comparison().capacity(1).rate(rate);
    options.keyed = filter.keyed;
    Bloom::from_options(&options)?.hasher()
}
