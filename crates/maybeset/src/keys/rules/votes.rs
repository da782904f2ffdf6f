//! The arithmetic of the rules that store a text as many *features*, which vote on whether it matches.
//!
//! Under `near` the features are the bands of a MinHash signature, and under `ngram` they are the n-grams.

use libm::{expm1, log, log1p, pow, round};

use super::{Lengths, Rule};
use crate::types::MatchRule;

/// The bands of a text's signature under the `near` rule.
///
/// The usual scheme takes any one band for a match, so each needs the whole rate. Under a vote a band takes 14 bits
/// at 1e-9 and not 52. That pays for 32 bands in the space of 8, and they make the curve steeper.
pub const BANDS: usize = 32;
/// The [tags](super::tally) that a band can be stored under. Of texts that share only a header and are 0.64 alike,
/// a simulation matched 0.27% with four, 0.15% with six and 0.13% with eight. Each costs a text 32 lookups.
pub(super) const TAGS: usize = 6;
/// How many bands must be held under one tag.
pub(super) const VOTES: usize = 6;
/// How many suffice under any tags. A stored text has them all, whichever texts had them first.
pub(super) const VOTES_OF_ALL_TAGS: usize = BANDS / 2;

/// The chance that two texts at the similarity share a band, which is 0.8^8. They then match half of the time.
const SHARED_BAND: f64 = 0.167_772_16;

/// The highest rate for one band. A false band is a vote like any other, so a higher one would move the curve.
const HIGHEST_BAND_RATE: f64 = 0.005;

/// The words of the longest text for which `ngram` keeps its rate, when one n-gram is a match.
const ORDINARY_WORDS: u32 = 10_000;

/// A similarity or an overlap is kept as a whole number of these.
pub(super) const THOUSAND: u16 = 1000;

/// The ways to choose `votes` of the bands.
fn combinations(votes: usize) -> f64 {
    (0..votes).fold(1.0, |ways, index| ways * (BANDS - index) as f64 / (index + 1) as f64)
}

/// The chance that at least `votes` of the bands are found, if each is with the chance `rate`.
fn at_least(votes: usize, rate: f64) -> f64 {
    let exactly = |votes: usize| {
        combinations(votes) * pow(rate, votes as f64) * pow(1.0 - rate, (BANDS - votes) as f64)
    };
    (votes..=BANDS).map(exactly).sum::<f64>().min(1.0)
}

/// The chance of an event under any of the tags, given its chance under one.
fn under_any_tag(chance: f64) -> f64 {
    -expm1(TAGS as f64 * log1p(-chance))
}

impl Rule {
    /// The similarity under `near`, and under `ngram` any overlap.
    pub(super) fn share(self) -> Option<f64> {
        (self.thousandths > 0).then(|| f64::from(self.thousandths) / f64::from(THOUSAND))
    }

    /// The minima in a signature under `near`, over all its bands.
    pub(super) fn minima(self) -> usize {
        round(BANDS as f64 * log(SHARED_BAND) / log(self.share().unwrap_or(SHARED_BAND))) as usize
    }

    /// The digests that one unit of capacity stands for. Users count texts under `near`, and n-grams under `ngram`.
    pub(crate) fn digests_per_key(self) -> u64 {
        if self.name == MatchRule::Near { BANDS as u64 } else { 1 }
    }

    /// The lookups that can each make a text match under `ngram`. With an overlap s, Markov's inequality gives a
    /// text of any length at most 1 / s times the rate of one n-gram.
    pub(super) fn ngram_shares(self, held: Lengths) -> f64 {
        let lookups = || f64::from(ORDINARY_WORDS * held.count(1..=self.longest).max(1));
        self.share().map_or_else(lookups, |overlap| 1.0 / overlap)
    }

    /// The rate that one digest may have, if a key is to have `rate`.
    pub(crate) fn probe_rate(self, rate: f64) -> f64 {
        match self.name {
            MatchRule::Near => {
                let ways = TAGS as f64 * combinations(VOTES);
                pow(rate / ways, 1.0 / VOTES as f64).min(HIGHEST_BAND_RATE)
            }
            _ => rate / self.shares(),
        }
    }

    /// The factor on the rate of one digest that raises that of a key by `factor`.
    pub(crate) fn probe_factor(self, factor: f64) -> f64 {
        if self.name == MatchRule::Near { pow(factor, 1.0 / VOTES as f64) } else { factor }
    }

    /// The chance that a text matches though none of its features is stored, if one digest has this rate.
    pub(crate) fn text_rate(self, rate: f64, held: Lengths) -> f64 {
        match (self.name, self.share()) {
            (MatchRule::Near, _) => {
                // The two ways to match go together, so taking them for independent errs on the safe side.
                let by_one = under_any_tag(at_least(VOTES, rate));
                by_one + (1.0 - by_one) * at_least(VOTES_OF_ALL_TAGS, under_any_tag(rate))
            }
            (_, Some(overlap)) => (rate / overlap).min(1.0),
            (_, None) => -expm1(self.ngram_shares(held) * log1p(-rate)),
        }
    }
}
