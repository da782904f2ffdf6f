//! Seeded choices, so that a failure can be repeated.

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { seed, drawn: 0 }
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.drawn += 1;
        xxh3_64_with_seed(&self.drawn.to_le_bytes(), self.seed) % bound
    }

    /// Up to `most` keys below `bound`, which may repeat.
    pub fn keys(&mut self, most: u64, bound: u64) -> Vec<u64> {
        (0..self.below(most + 1)).map(|_| self.below(bound)).collect()
    }
}
