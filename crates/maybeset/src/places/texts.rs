//! Deciding a whole batch of texts before any is stored, as claims and servers must.

use crate::backend::Claimed;
use crate::keys::rules::{Lengths, Rule, Scratch, Tally};
use crate::keys::{Digest, Hasher, Keys, Repeats};
use crate::types::{Error, Result};

/// What is known of one digest before a batch is decided.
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
    distinct: Vec<Digest>,
    /// The digests that are looked up for each of those in turn.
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
        let (rule, distinct) = (hasher.rule, std::mem::take(&mut digests));
        rule.tagged(&distinct, &mut digests);
        Ok(Self { rule, distinct, digests, features, ends, lengths })
    }

    /// Whether what is stored for a text depends on the texts before it. A commit must then decide that again, by
    /// what is stored alone.
    pub fn depend_on_order(hasher: &Hasher) -> bool {
        hasher.rule.has_tags()
    }

    /// The digests to look up, which are distinct.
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
        let (rule, mut is_taken) = (self.rule, vec![false; self.digests.len()]);
        let (tags, mut own) = (rule.tags(), Vec::new());
        for (features, answer) in self.each().zip(answers) {
            let (mut certain, mut possible) = (Tally::default(), Tally::default());
            for (place, &feature) in features.iter().enumerate() {
                for (tag, index) in (feature as usize * tags..).take(tags).enumerate() {
                    if is_taken[index] || presence[index] != Presence::Absent {
                        possible.note(place * tags + tag);
                        if is_taken[index] || presence[index] != Presence::Held {
                            certain.note(place * tags + tag);
                        }
                    }
                }
            }
            *answer = match [certain, possible].map(|tally| rule.is_match(&tally, features.len())) {
                [true, _] => Claimed::Seen,
                [false, true] => Claimed::Held,
                [false, false] => Claimed::New,
            };
            if takes_all || *answer == Claimed::New {
                own.clear();
                own.extend(features.iter().map(|&feature| self.distinct[feature as usize]));
                for (&feature, index) in features.iter().zip(rule.chosen(possible, &own)) {
                    is_taken[feature as usize * tags + index % tags] = true;
                }
            }
        }
        (0..is_taken.len()).filter(|&index| is_taken[index]).collect()
    }

    /// The features of each new text in turn.
    pub(crate) fn of_new(&self, answers: &[Claimed]) -> impl Iterator<Item = Digest> {
        let new = self.each().zip(answers).filter(|&(_, &answer)| answer == Claimed::New);
        new.flat_map(|(features, _)| features).map(|&feature| self.distinct[feature as usize])
    }

    fn each(&self) -> impl Iterator<Item = &[u32]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.features[std::mem::replace(&mut start, end)..end])
    }
}
