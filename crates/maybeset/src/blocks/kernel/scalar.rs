//! The portable kernel, which defines the bits.

use std::sync::atomic::Ordering::Relaxed;

use super::{COUNTS, KeyLock, Operation, Spot};

pub(super) const NAME: &str = "scalar";

/// Stands in for the vector kernel where there is none.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn supported() -> bool {
    false
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) use apply as apply_alone;

/// The batch loop.
pub(super) fn sweep<'a, O: Operation, I, const PROBES: usize, L: KeyLock>(
    inputs: &[I],
    answers: &mut [bool],
    locate: impl FnMut(&I) -> ([Spot<'a>; PROBES], L),
) {
    let apply = |spots: &[Spot<'a>; PROBES]| super::each::<O>(spots, apply::<O>);
    super::sweep(inputs, answers, locate, apply, |four| four);
}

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
