//! XXH3, without its branch on whether a key is over 64 bytes long.
//!
//! The lengths of URLs lie on both sides of that, so the branch is mispredicted for up to half of them, which
//! takes as long as the hash does. Keys of 33 to 96 bytes are hashed here, and all others by `xxhash-rust`.

use std::hint::select_unpredictable;
use std::ops::RangeInclusive;

use xxhash_rust::const_xxh3::const_custom_default_secret;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::digest::fold;

const LENGTHS: RangeInclusive<usize> = 33..=96;

// The specification's PRIME64_1, PRIME64_2, PRIME64_4 and PRIME_MX1.
const PRIME_1: u64 = 0x9e37_79b1_85eb_ca87;
const PRIME_2: u64 = 0xc2b2_ae3d_27d4_eb4f;
const PRIME_4: u64 = 0x85eb_ca77_c2b2_ae63;
const PRIME_MX1: u64 = 0x1656_6791_9e37_79f9;

/// Sixteen bytes of a key or of the secret.
type Pair = [u64; 2];

/// The hash with one seed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Xxh3 {
    seed: u64,
    /// For each round, the seeded secret for the bytes from the key's front and for those from its back.
    secrets: [[Pair; 2]; 3],
}

#[inline(always)]
fn pair(bytes: &[u8], offset: usize) -> Pair {
    let words = bytes[offset..offset + 16].as_chunks().0;
    [u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1])]
}

/// The bytes that each round reads. A key of up to 64 bytes has no third round, and gets any of its bytes.
#[inline(always)]
fn rounds(key: &[u8]) -> [[Pair; 2]; 3] {
    let len = key.len();
    [
        [pair(key, 0), pair(key, len - 16)],
        [pair(key, 16), pair(key, len - 32)],
        [pair(key, (len - 16).min(32)), pair(key, len.saturating_sub(48))],
    ]
}

#[inline(always)]
fn mix(bytes: Pair, secret: Pair) -> u64 {
    fold(bytes[0] ^ secret[0], bytes[1] ^ secret[1])
}

#[inline(always)]
fn avalanche(hash: u64) -> u64 {
    let hash = (hash ^ hash >> 37).wrapping_mul(PRIME_MX1);
    hash ^ hash >> 32
}

impl Xxh3 {
    pub(super) fn new(seed: u64) -> Self {
        let secret = const_custom_default_secret(seed);
        Self { seed, secrets: [0, 32, 64].map(|at| [pair(&secret, at), pair(&secret, at + 16)]) }
    }

    #[inline(always)]
    pub(super) fn hash64(&self, key: &[u8]) -> u64 {
        if !LENGTHS.contains(&key.len()) {
            return xxh3_64_with_seed(key, self.seed);
        }
        let rounds = rounds(key);
        let sum = (key.len() as u64)
            .wrapping_mul(PRIME_1)
            .wrapping_add(self.round64(0, rounds[0]))
            .wrapping_add(self.round64(1, rounds[1]));
        let third = select_unpredictable(key.len() > 64, self.round64(2, rounds[2]), 0);
        avalanche(sum.wrapping_add(third))
    }

    #[inline(always)]
    fn round64(&self, round: usize, [front, back]: [Pair; 2]) -> u64 {
        mix(front, self.secrets[round][0]).wrapping_add(mix(back, self.secrets[round][1]))
    }

    #[inline(always)]
    pub(super) fn hash128(&self, key: &[u8]) -> u128 {
        if !LENGTHS.contains(&key.len()) {
            return xxh3_128_with_seed(key, self.seed);
        }
        let (rounds, len) = (rounds(key), key.len() as u64);
        let start = [len.wrapping_mul(PRIME_1), 0];
        let third = self.round128(2, rounds[2], start);
        let sums = [
            select_unpredictable(len > 64, third[0], start[0]),
            select_unpredictable(len > 64, third[1], start[1]),
        ];
        let [low, high] = self.round128(0, rounds[0], self.round128(1, rounds[1], sums));
        let top = low
            .wrapping_mul(PRIME_1)
            .wrapping_add(high.wrapping_mul(PRIME_4))
            .wrapping_add(len.wrapping_sub(self.seed).wrapping_mul(PRIME_2));
        u128::from(avalanche(top).wrapping_neg()) << 64
            | u128::from(avalanche(low.wrapping_add(high)))
    }

    #[inline(always)]
    fn round128(&self, round: usize, [front, back]: [Pair; 2], [low, high]: Pair) -> Pair {
        [
            low.wrapping_add(mix(front, self.secrets[round][0])) ^ back[0].wrapping_add(back[1]),
            high.wrapping_add(mix(back, self.secrets[round][1])) ^ front[0].wrapping_add(front[1]),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_and_seed_gives_the_hash_of_the_library() {
        let mut random = fastrand::Rng::with_seed(1);
        let seeds = Vec::from_iter((0..50).map(|_| random.u64(..)).chain([0, 1, u64::MAX]));
        for seed in seeds {
            let ours = Xxh3::new(seed);
            for len in 0..300 {
                let key = Vec::from_iter((0..len).map(|_| random.u8(..)));
                assert_eq!(ours.hash64(&key), xxh3_64_with_seed(&key, seed), "{len}");
                assert_eq!(ours.hash128(&key), xxh3_128_with_seed(&key, seed), "{len}");
            }
        }
    }
}
