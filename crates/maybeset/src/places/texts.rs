//! Deciding a whole batch of texts before any is stored, as claims and servers must.

use crate::backend::Claimed;
use crate::keys::rules::{Lengths, Rule, Scratch};
use crate::keys::{Digest, Hasher, Keys, Repeats};
use crate::types::{Error, Result};

/// What is known of one feature before a batch is decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It is neither stored nor claimed.
    Absent,
    /// The filter reports it.
    Stored,
    /// Whoever asks has claimed it already.
    Own,
    /// Someone else has claimed it.
    Held,
}

/// The features of a batch of texts, under a rule that [has them](crate::MatchRule::has_features).
pub struct Texts {
    rule: Rule,
    /// The distinct ones, in the order in which they first come.
    digests: Vec<Digest>,
    /// The features of each text in turn, as indices into those.
    features: Vec<u32>,
    ends: Vec<usize>,
    pub(crate) lengths: Lengths,
}

impl Texts {
    /// Hashes the keys.
    pub fn new(hasher: &Hasher, keys: Keys<'_>) -> Result<Self> {
        let (mut digests, mut ends, mut lengths) = (Vec::new(), Vec::new(), Lengths::default());
        let mut scratch = Scratch::default();
        for key in keys.iter() {
            lengths = lengths.with(hasher.feature_digests(key, &mut scratch, &mut digests)?);
            ends.push(digests.len());
        }
        if u32::try_from(digests.len()).is_err() {
            return Err(Error::invalid("batch size", digests.len(), "fewer than 2^32 features"));
        }
        let features = Repeats::default().number(&mut digests)?;
        Ok(Self { rule: hasher.rule, digests, features, ends, lengths })
    }

    /// The distinct features.
    pub fn digests(&self) -> &[Digest] {
        &self.digests
    }

    /// The lengths of the entries, as a header holds them.
    pub fn lengths(&self) -> u64 {
        self.lengths.0
    }

    /// Answers for each text in order, given the presence of each of the [digests](Self::digests). The features
    /// of a new text count for the later ones, and with `takes_all` so do those of any other. It gives the indices
    /// of the digests that were taken in that way.
    pub fn decide(
        &self,
        presence: &[Presence],
        takes_all: bool,
        answers: &mut [Claimed],
    ) -> Vec<usize> {
        let (mut is_taken, mut start) = (vec![false; self.digests.len()], 0);
        for (&end, answer) in self.ends.iter().zip(answers) {
            let features = &self.features[std::mem::replace(&mut start, end)..end];
            let (mut certain, mut held) = (0, 0);
            for &feature in features {
                match (is_taken[feature as usize], presence[feature as usize]) {
                    (false, Presence::Absent) => {}
                    (false, Presence::Held) => held += 1,
                    _ => certain += 1,
                }
            }
            *answer = match self.rule.votes_needed(features.len()) {
                needed if certain >= needed => Claimed::Seen,
                needed if certain + held >= needed => Claimed::Held,
                _ => Claimed::New,
            };
            if takes_all || *answer == Claimed::New {
                features.iter().for_each(|&feature| is_taken[feature as usize] = true);
            }
        }
        (0..is_taken.len()).filter(|&index| is_taken[index]).collect()
    }
}
