//! What a caller may ask of a new filter, with the defaults and the valid ranges.

use std::fmt::Display;

use crate::hash::{self, Function};
use crate::store::Spec;
use crate::{Error, Hasher, KeyType, Kind, Result};

pub(crate) const MAX_CAPACITY: u64 = 10_000_000_000_000;
pub(crate) const MIN_RATE: f64 = 1e-18;
const DEFAULT_RATE: f64 = 1e-6;
const DEFAULT_GROWING_RATE: f64 = 1e-9;

/// How to make a filter. What is left unset takes its default.
///
/// ```
/// # use maybeset::prelude::*;
/// let ids = Bloom::from_options(&Options::new().capacity(10_000).rate(0.01).keys(KeyType::Int))?;
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) kind: Option<Kind>,
    pub(crate) capacity: Option<u64>,
    pub(crate) rate: Option<f64>,
    keys: Option<KeyType>,
    seed: Option<u64>,
    keyed: bool,
}

impl Options {
    /// All defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The kind that [`Filter::from_options`](crate::Filter::from_options) makes. Default: `bloom`.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = Some(kind);
        self
    }

    /// The distinct keys to make room for, from 1 to 10^13. Only a `scalable` filter does without
    /// it; there it is the room before the first growth, by default 1,000,000.
    pub fn capacity(mut self, capacity: u64) -> Self {
        self.capacity = Some(capacity);
        self
    }

    /// The chance that an absent key is reported: at least 1e-18 and below 1. Default: 1e-6.
    pub fn rate(mut self, rate: f64) -> Self {
        self.rate = Some(rate);
        self
    }

    /// The type of the keys. Default: bytes.
    pub fn keys(mut self, keys: KeyType) -> Self {
        self.keys = Some(keys);
        self
    }

    /// The seed of the fast hash. Default: 0, so that builds are reproducible and can be merged.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Hashes with SipHash under a random 128-bit secret, for keys that strangers choose. With the
    /// fast hash, whatever its seed, they could work out keys that are false positives.
    pub fn keyed(mut self) -> Self {
        self.keyed = true;
        self
    }

    /// Fills in the defaults for de-duplication: a `scalable` filter at rate 1e-9.
    pub fn or_growing(mut self) -> Self {
        self.kind.get_or_insert(Kind::Scalable);
        self.rate.get_or_insert(DEFAULT_GROWING_RATE);
        self
    }

    /// Whether a filter can be made only once a capacity is set.
    pub fn needs_capacity(&self) -> bool {
        self.capacity.is_none() && self.kind.unwrap_or_default().default_capacity().is_none()
    }

    /// Sets the capacity for `count` keys that are at hand, with a fifth more for later ones.
    pub fn sized_for(self, count: u64) -> Self {
        self.capacity(count.saturating_add(count.div_ceil(5)).max(1))
    }

    /// Refuses values that are out of range or contradict each other. Every constructor does this.
    pub fn validate(&self) -> Result<()> {
        if let Some(capacity) = self.capacity.filter(|n| !(1..=MAX_CAPACITY).contains(n)) {
            return Err(Error::invalid("capacity", capacity, "1 to 10^13 keys"));
        }
        if let Some(rate) = self.rate.filter(|rate| !(MIN_RATE..1.0).contains(rate)) {
            return Err(Error::invalid("rate", format!("{rate:?}"), "at least 1e-18 and below 1"));
        }
        if let Some(seed) = self.seed.filter(|_| self.keyed) {
            return Err(Error::invalid("seed", seed, "none, as a keyed filter draws a secret"));
        }
        Ok(())
    }

    /// Settles every choice for a new filter of `kind`.
    pub(crate) fn spec(&self, kind: Kind) -> Result<Spec> {
        self.validate()?;
        Error::unless_equal("kind", kind, self.kind.unwrap_or(kind))?;
        let rate = self.rate.unwrap_or(DEFAULT_RATE);
        let capacity = self.capacity.or(kind.default_capacity()).ok_or_else(|| {
            Error::invalid("capacity", "(none)", format!("a key count for a {kind} filter"))
        })?;
        let (function, seed) = if self.keyed {
            (Function::Keyed, hash::random()?)
        } else {
            // A filter cannot hash its keys again, so one that grows starts with the wide hash.
            let most = if kind.grows() { u64::MAX } else { capacity };
            (Function::fast_for(most, rate), [self.seed.unwrap_or(0), 0])
        };
        let hasher = Hasher::new(self.keys.unwrap_or_default(), function, seed);
        Ok(Spec { kind, hasher, capacity, rate, parameters: [0; 4] })
    }

    /// Refuses an existing filter that differs in any option that is set.
    pub(crate) fn expect(&self, spec: &Spec) -> Result<()> {
        fn same<T: Display>(name: &'static str, found: impl Display, set: Option<T>) -> Result<()> {
            set.map_or(Ok(()), |wanted| Error::unless_equal(name, found, wanted))
        }
        self.validate()?;
        same("kind", spec.kind, self.kind)?;
        same("key type", spec.hasher.keys, self.keys)?;
        same("capacity", spec.capacity, self.capacity)?;
        same("rate", format!("{:?}", spec.rate), self.rate.map(|rate| format!("{rate:?}")))?;
        same("hash", spec.hasher.function.name(), self.keyed.then_some(Function::Keyed.name()))?;
        same("seed", spec.seed_text(), self.seed)
    }
}

/// Finds the value that prints as `text`, in any letter case.
pub(crate) fn by_name<T: Copy + Display>(name: &'static str, text: &str, all: &[T]) -> Result<T> {
    let names: Vec<String> = all.iter().map(T::to_string).collect();
    match names.iter().position(|name| name.eq_ignore_ascii_case(text)) {
        Some(index) => Ok(all[index]),
        None => Err(Error::invalid(name, format!("{text:?}"), names.join(", "))),
    }
}
