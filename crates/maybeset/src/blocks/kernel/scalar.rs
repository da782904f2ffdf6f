//! The portable kernel, which defines the bits.

use std::sync::atomic::Ordering::Relaxed;

use super::{COUNTS, Operation, Spot};

pub(super) const NAME: &str = "scalar";

/// Stands in for the vector kernel where there is none.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn supported() -> bool {
    false
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) use apply as apply_alone;

#[inline]
pub(super) fn apply<O: Operation>(spot: Spot<'_>) -> bool {
    let mut missing = 0;
    for (lane, bit) in spot.line.0.iter().zip((spot.pattern & COUNTS).to_le_bytes()) {
        let (word, mask) = (lane.load(Relaxed), (1u64 << 63) >> bit);
        crate::store::step::step();
        missing |= mask & !word;
        if O::INSERTS {
            lane.store(word | mask, Relaxed);
        }
    }
    (missing != 0) == O::INSERTS
}
