//! RedisBloom's digest, for the filters that carry one of its own.

use super::digest::Digest;

const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;

/// MurmurHash64A.
fn murmur(bytes: &[u8], seed: u64) -> u64 {
    let spread = |word: u64| word ^ word >> 47;
    let (words, rest) = bytes.as_chunks();
    let mut state = seed ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    for &word in words {
        let word = spread(u64::from_le_bytes(word).wrapping_mul(MULTIPLIER));
        state = (state ^ word.wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER);
    }
    if !rest.is_empty() {
        let word = rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        state = (state ^ word).wrapping_mul(MULTIPLIER);
    }
    spread(spread(state).wrapping_mul(MULTIPLIER))
}

/// It is never inlined, so that the loops of the other hashes stay small.
#[inline(never)]
pub(super) fn hash(bytes: &[u8]) -> Digest {
    let place = murmur(bytes, MULTIPLIER);
    Digest { place, pattern: murmur(bytes, place) }
}
