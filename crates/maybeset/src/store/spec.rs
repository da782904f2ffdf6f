//! The settings that are fixed when a filter is made, and their words in the header.

use std::path::Path;

use super::header::FORMAT;
use crate::hash::Function;
use crate::options::MAX_CAPACITY;
use crate::rules::{Lengths, Rule};
use crate::{Error, Estimate, Hasher, Info, KeyType, Kind, MatchRule, Result};

/// The words that [`Spec::encode`] fills.
pub(crate) const SPEC_WORDS: usize = 29;

/// Each kind has one layout so far.
const LAYOUT: u64 = 1;

/// The top bits of a digest that may pick its shard.
pub(crate) const MAX_SHARD_BITS: u64 = 12;

#[derive(Clone, Copy)]
pub(crate) struct Spec {
    pub(crate) kind: Kind,
    pub(crate) hasher: Hasher,
    pub(crate) capacity: u64,
    pub(crate) rate: f64,
    /// What the first two mean is up to the kind. The third gives [`Self::shard_bits`].
    pub(crate) parameters: [u64; 4],
}

impl Spec {
    /// The rate that the bits are sized for: one candidate's share of the rate that is promised.
    pub(crate) fn probe_rate(&self) -> f64 {
        self.rate / f64::from(self.hasher.rule.probes(Lengths::ALL))
    }

    /// From the estimate for one digest to that for a key, in a filter whose entries have these lengths.
    pub(crate) fn for_a_key(&self, estimate: Estimate, held: Lengths) -> Estimate {
        let Hasher { function, rule, .. } = self.hasher;
        let one = estimate.plus(Estimate { keys: 0.0, rate: function.floor(estimate.keys) });
        (1..rule.probes(held)).fold(one, |sum, _| sum.plus(Estimate { keys: 0.0, ..one }))
    }

    /// The base-2 logarithm of the shards that were asked for, if any were.
    pub(crate) fn shard_bits(&self) -> Option<u64> {
        self.parameters[2].checked_sub(1)
    }

    pub(crate) fn with_shard_bits(mut self, bits: u64) -> Self {
        self.parameters[2] = bits + 1;
        self
    }

    /// For a kind whose fill counts its new keys. `rate` gives the estimate for one digest.
    pub(crate) fn is_overfull(
        &self,
        fill: u64,
        rate: impl FnOnce() -> Result<f64>,
    ) -> Result<bool> {
        // At a high rate the counter misses so many keys that it may never reach the capacity.
        let promised = self.probe_rate();
        let ceiling = promised * (1.0 + 0.05 * (1.0 - promised));
        Ok(!self.kind.grows() && (fill > self.capacity || promised > 0.01 && rate()? > ceiling))
    }

    /// What the settings alone say of a filter.
    pub(crate) fn info(&self) -> Info {
        let Self { kind, hasher, capacity, rate, .. } = *self;
        Info {
            kind,
            keys: hasher.keys,
            match_rule: hasher.rule.name,
            phrase_length: hasher.rule.phrase_length(),
            capacity,
            rate,
            bytes: 0,
            layers: 0,
            shards: self.shard_bits().map(|bits| 1 << bits),
            hash: hasher.function.name(),
            seed: self.seed(),
            format: FORMAT,
            foreign_format: None,
            version: None,
            overfull: false,
            may_have_lost_writes: false,
            counter_bits: None,
            stuck_counters: None,
            fingerprint_bits: None,
            window: None,
            time: None,
            max_jump: None,
        }
    }

    /// The seed, unless it is a secret.
    pub(crate) fn seed(&self) -> Option<u64> {
        (self.hasher.function != Function::Keyed).then_some(self.hasher.seed[0])
    }

    pub(crate) fn seed_text(&self) -> String {
        self.seed().map_or("a secret".into(), |seed| seed.to_string())
    }

    pub(crate) fn encode(&self) -> [u64; SPEC_WORDS] {
        let Hasher { keys, rule, function, seed, .. } = self.hasher;
        let mut words = [0; SPEC_WORDS];
        words[..4].copy_from_slice(&[self.kind as u64, LAYOUT, keys as u64, function as u64]);
        words[4..6].copy_from_slice(&seed);
        words[6..8].copy_from_slice(&[self.capacity, self.rate.to_bits()]);
        words[8..12].copy_from_slice(&self.parameters);
        words[12..15].copy_from_slice(&rule.encode());
        words
    }

    /// Refuses every id that it does not know: guessing would give wrong answers.
    pub(crate) fn decode(words: [u64; SPEC_WORDS], path: &Path) -> Result<Self> {
        let unknown = |name, id| Error::Unknown { path: path.into(), name, id };
        let [kind, layout, keys, function, seed, more, capacity, rate, rest @ ..] = words;
        let [a, b, c, d, rule, version, parameter, reserved @ ..] = rest;
        let kind =
            *Kind::ALL.iter().find(|&&known| known as u64 == kind).ok_or(unknown("kind", kind))?;
        let keys = KeyType::ALL
            .into_iter()
            .find(|&known| known as u64 == keys)
            .ok_or(unknown("key type", keys))?;
        let function = Function::ALL
            .into_iter()
            .find(|&known| known as u64 == function)
            .ok_or(unknown("hash", function))?;
        let rule =
            Rule::decode([rule, version, parameter]).map_err(|(name, id)| unknown(name, id))?;
        rule.expect_built_in()?;
        if keys == KeyType::Int && rule.name != MatchRule::Exact {
            return Err(unknown("match rule for integers", rule.name as u64));
        }
        let fixed = [("layout", layout, LAYOUT)];
        let reserved = reserved.map(|word| ("setting", word, 0));
        if let Some(&(name, id, _)) = fixed.iter().chain(&reserved).find(|(_, id, ok)| id != ok) {
            return Err(unknown(name, id));
        }
        let rate = f64::from_bits(rate);
        if !(1..=MAX_CAPACITY).contains(&capacity) || !(1e-300..1.0).contains(&rate) {
            return Err(Error::damaged(path, "its capacity or rate is out of range"));
        }
        if !kind.accepts_parameters([a, b, c, d]) {
            return Err(unknown("parameters, starting with", a));
        }
        let hasher = Hasher::new(keys, rule, function, [seed, more]);
        Ok(Self { kind, hasher, capacity, rate, parameters: [a, b, c, d] })
    }
}
