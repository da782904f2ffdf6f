//! The `ngram` rule: a text as its runs of words.

use std::ops::Range;

use super::tokens::Tokens;
use crate::keys::digest::{GOLDEN, ROOT_3};
use crate::keys::rules::{Feature, Lengths};

/// A polynomial over a list of hashes, in two lanes. With one, the collisions among a billion n-grams would be
/// above the rate that each has.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum(pub(super) [u64; 2]);

impl Sum {
    const BASES: [u64; 2] = [GOLDEN, ROOT_3];

    pub(super) fn of(hashes: &[u64]) -> Self {
        hashes.iter().fold(Self::default(), |sum, &hash| sum.followed_by(hash))
    }

    #[inline(always)]
    fn followed_by(self, hash: u64) -> Self {
        let [first, second] = self.times(Self::BASES);
        Self([first.wrapping_add(hash), second.wrapping_add(hash.rotate_left(32))])
    }

    #[inline(always)]
    fn times(self, factors: [u64; 2]) -> [u64; 2] {
        [self.0[0].wrapping_mul(factors[0]), self.0[1].wrapping_mul(factors[1])]
    }
}

/// The sum of each start of a text, from which that of any run takes one multiplication in each lane.
#[derive(Default)]
pub(super) struct Sums(Vec<Sum>);

impl Sums {
    pub(super) fn fill(&mut self, hashes: &[u64]) {
        let mut sum = Sum::default();
        self.0.clear();
        self.0.push(sum);
        self.0.extend(hashes.iter().map(|&hash| {
            sum = sum.followed_by(hash);
            sum
        }));
    }

    /// The sum of each run of `length` words, in order.
    #[inline(always)]
    pub(super) fn runs(&self, length: usize) -> impl Iterator<Item = Sum> {
        let powers = Sum::BASES.map(|base| base.wrapping_pow(length as u32));
        self.0.iter().zip(self.0.get(length..).unwrap_or_default()).map(move |(start, end)| {
            let [first, second] = start.times(powers);
            Sum([end.0[0].wrapping_sub(first), end.0[1].wrapping_sub(second)])
        })
    }
}

/// Visits the runs of each of these lengths, with their spans if the tokens have any.
#[inline(always)]
pub(super) fn each_run(
    tokens: &Tokens,
    lengths: Lengths,
    sums: &mut Sums,
    mut visit: impl FnMut(Feature, Range<usize>),
) {
    sums.fill(&tokens.hashes);
    for length in lengths.iter() {
        for (index, sum) in sums.runs(length).enumerate() {
            let last = tokens.spans.get(index + length - 1);
            let span = last.map_or(0..0, |last| tokens.spans[index].start..last.end);
            visit(Feature { sum: sum.0, salt: length as u64 }, span);
        }
    }
}
