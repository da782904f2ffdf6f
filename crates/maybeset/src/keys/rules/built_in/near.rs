//! The `near` rule: a text as the bands of its MinHash signature.
//!
//! Each n-gram is hashed once, to one of the signature's bins, and a bin keeps the least that it gets. So two
//! texts agree in a bin with a chance of their Jaccard similarity. While any bin is empty, as in a short text,
//! the n-grams are hashed again, to values above all earlier ones. Filling a bin from its neighbour instead would
//! make whole bands depend on one n-gram, and matched 78% of the short copies that were under 0.6.

use super::ngram::{Sum, Sums};
use crate::keys::digest::{GOLDEN, ROOT_3, fold, scale};
use crate::keys::rules::{BANDS, Feature};

const EMPTY: u64 = u64::MAX;

/// The bits of a bin's value that come from its n-gram. The round is above them.
const VALUE_BITS: u32 = 44;

#[derive(Default)]
pub(super) struct Signature {
    grams: Vec<u64>,
    bins: Vec<u64>,
}

impl Signature {
    /// Visits the bands of a text's words. One that has fewer than `length` is compared whole.
    pub(super) fn each_band(
        &mut self,
        words: &[u64],
        (length, minima): (usize, usize),
        sums: &mut Sums,
        mut visit: impl FnMut(Feature),
    ) {
        if words.len() < length {
            let whole = |band| Feature { sum: Sum::of(words).0, salt: (BANDS + band) as u64 };
            return (0..BANDS).filter(|_| !words.is_empty()).map(whole).for_each(visit);
        }
        sums.fill(words);
        self.grams.clear();
        self.grams.extend(sums.runs(length).map(|sum| sum.0[0]));
        self.fill_bins(minima);
        for band in 0..BANDS {
            let bins = &self.bins[band * minima / BANDS..(band + 1) * minima / BANDS];
            visit(Feature { sum: Sum::of(bins).0, salt: band as u64 });
        }
    }

    fn fill_bins(&mut self, count: usize) {
        self.bins.clear();
        self.bins.resize(count, EMPTY);
        let (bins, mut empty) = (&mut self.bins[..], count);
        // Even one n-gram fills the largest signature in a tenth of these rounds.
        for round in 0..EMPTY >> VALUE_BITS {
            let step = round.wrapping_mul(GOLDEN);
            for &gram in &self.grams {
                let hash = fold(gram.wrapping_add(step), gram.wrapping_add(step) ^ ROOT_3);
                let bin = &mut bins[scale(hash, count as u64) as usize];
                empty -= usize::from(*bin == EMPTY);
                *bin = (round << VALUE_BITS | hash & ((1 << VALUE_BITS) - 1)).min(*bin);
            }
            if empty == 0 {
                return;
            }
            // A long text that repeats a few n-grams would be read a thousand times.
            if round == 0 && self.grams.len() > 8 * (count - empty) {
                self.grams.sort_unstable();
                self.grams.dedup();
            }
        }
    }
}
