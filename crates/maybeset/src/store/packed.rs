//! Fields of any width up to 64 bits, packed end to end in words.
//!
//! A field may straddle two words, and is then written in two steps. A reader, or whoever comes after
//! a kill, can see a mixture of its old and new value, but never a change in any other field.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::batch::pipeline::prefetch;

#[derive(Clone, Copy)]
pub(crate) struct Packed<'a> {
    words: &'a [AtomicU64],
    width: u64,
    mask: u64,
}

impl<'a> Packed<'a> {
    /// The bytes of a layer for `count` fields.
    pub(crate) fn bytes(count: u64, width: u64) -> u64 {
        (count * width).max(1).next_multiple_of(512) / 8
    }

    /// `width` is from 1 to 64.
    #[inline(always)]
    pub(crate) fn new(words: &'a [AtomicU64], width: u64) -> Self {
        Self { words, width, mask: u64::MAX >> (64 - width) }
    }

    /// The first word that holds a field.
    #[inline(always)]
    pub(crate) fn word_of(self, index: u64) -> usize {
        (index * self.width / 64) as usize
    }

    #[inline(always)]
    pub(crate) fn prefetch(self, index: u64) {
        prefetch(self.words.as_ptr().wrapping_add(self.word_of(index)));
    }

    #[inline(always)]
    pub(crate) fn get(self, index: u64) -> u64 {
        let (word, shift) = (self.word_of(index), index * self.width % 64);
        // The second load repeats the first unless it is needed, as it might be in another line.
        let next = word + usize::from(shift + self.width > 64);
        let (high, low) = (self.words[next].load(Relaxed), self.words[word].load(Relaxed));
        (low >> shift | high << 1 << (63 - shift)) & self.mask
    }

    /// ORs the values, which fit the width, into the fields from the first on. Nobody else
    /// may be using the words yet.
    pub(crate) fn overlay(self, values: impl Iterator<Item = u64>) {
        let mut words = self.words.iter();
        let mut put = |bits: u64| {
            if let Some(word) = words.next() {
                word.store(word.load(Relaxed) | bits, Relaxed);
            }
        };
        let (mut pending, mut count) = (0, 0);
        for value in values {
            pending |= value << count;
            count += self.width;
            if count >= 64 {
                put(pending);
                count -= 64;
                pending = value >> 1 >> (self.width - count - 1);
            }
        }
        put(pending);
    }

    /// Sets a field to a value that fits the width. The caller excludes other writers.
    #[inline(always)]
    pub(crate) fn set(self, index: u64, value: u64) {
        let (word, shift) = (self.word_of(index), index * self.width % 64);
        let change = self.get(index) ^ value;
        let flip = |word: &AtomicU64, bits: u64| word.store(word.load(Relaxed) ^ bits, Relaxed);
        flip(&self.words[word], change << shift);
        flip(&self.words[word + usize::from(shift + self.width > 64)], change >> 1 >> (63 - shift));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_of_any_width_holds_its_value_and_spares_its_neighbours() {
        for width in 1..=64 {
            let words: Vec<_> =
                (0..Packed::bytes(200, width) / 8).map(|_| AtomicU64::new(0)).collect();
            let fields = Packed::new(&words, width);
            let value = |index: u64, round: u64| {
                (index + round).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - width)
            };
            for round in [1, 1000] {
                (0..200)
                    .map(|step| step * 7 % 200)
                    .for_each(|index| fields.set(index, value(index, round)));
                assert!((0..200).all(|index| fields.get(index) == value(index, round)), "{width}");
            }
        }
    }
}
