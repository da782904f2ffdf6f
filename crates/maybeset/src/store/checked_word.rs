//! Words with a checksum of their own. While a file is open its header has no checksum, but a damaged count
//! of layers or a damaged role would hide keys, so each of those carries its own.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::step::step;
use super::words::acquire;

/// The largest value that such a word holds.
pub(crate) const MAX: u64 = (1 << 48) - 1;

/// The top 16 bits are the other three groups of 16 and a constant, all XORed.
fn encode(value: u64) -> u64 {
    value | (value ^ value >> 16 ^ value >> 32 ^ 0xa55a) << 48
}

pub(crate) fn store(word: &AtomicU64, value: u64) {
    step();
    word.store(encode(value & MAX), Release);
}

/// Sets bits of the value, in a word that other threads may be setting bits of too.
pub(crate) fn or(word: &AtomicU64, bits: u64) {
    let with = |stored: u64| (bits & !stored != 0).then(|| encode((stored | bits) & MAX));
    let _ = word.fetch_update(AcqRel, Acquire, with);
}

/// Reads a word that has passed [`is_intact`], or that only this program has written since.
#[inline]
pub(crate) fn load(word: &AtomicU64) -> u64 {
    acquire(word) & MAX
}

/// The value of a word that need not be set, or 0 if it is damaged.
#[inline]
pub(crate) fn or_zero(stored: u64) -> u64 {
    if encode(stored & MAX) == stored { stored & MAX } else { 0 }
}

pub(crate) fn is_intact(word: &AtomicU64) -> bool {
    let stored = acquire(word);
    encode(stored & MAX) == stored
}
