//! The filters that race, one file each, behind two traits.
//!
//! A trait call covers a whole slice of keys, so the loop over them is compiled for its filter and
//! key type, with whatever inlining a user's own loop would get.

pub mod boost;
pub mod cuckoofilter;
pub mod fastbloom;
pub mod floor;
pub mod growable;
pub mod maybeset;
pub mod qfilter;
pub mod sbbf;
pub mod xorf;

use anyhow::Result;

use crate::keys::Keys;

/// The false-positive rate that contenders are sized for, where they can be.
pub const RATE: f64 = 0.01;

/// Keys in one batch call.
pub const BATCH: usize = 16_384;

pub trait Lookup {
    fn name(&self) -> String;

    /// The size of the filter.
    fn bits(&self) -> Result<u64>;

    /// Counts the keys that the filter reports.
    fn lookup(&self, keys: Keys) -> Result<u64>;
}

/// A filter that takes keys after it is made.
pub trait Contender: Lookup {
    /// Empties the filter and keeps its memory if it can.
    fn clear(&mut self) -> Result<()>;

    /// Inserts every key, and consumes the answers if the filter gives any.
    fn insert(&mut self, keys: Keys) -> Result<()>;
}

/// Consumes a batch's answers. Summing in bytes vectorises well, which keeps the harness's share
/// out of a figure of two nanoseconds a key.
pub fn count_true(answers: &[bool]) -> u64 {
    answers
        .chunks(128)
        .map(|chunk| u64::from(chunk.iter().map(|&answer| u8::from(answer)).sum::<u8>()))
        .sum()
}
