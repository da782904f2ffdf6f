//! What a caller may ask of a new filter, with the defaults and the valid ranges.

use std::fmt::Display;
use std::time::Duration;

use crate::hash::{self, Function};
use crate::kinds::window::time;
use crate::rules::{Lengths, Rule};
use crate::store::{MAX_SHARD_BITS, Spec};
use crate::{Error, Hasher, Info, KeyType, Kind, MatchRule, Result};

pub(crate) const MAX_CAPACITY: u64 = 10_000_000_000_000;
pub(crate) const MIN_RATE: f64 = 1e-18;
pub(crate) const DEFAULT_RATE: f64 = 1e-6;
const DEFAULT_GROWING_RATE: f64 = 1e-9;
const DEFAULT_HEADROOM: f64 = 1.2;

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
    /// The capacity is a count of keys that are at hand.
    pub(crate) counted: bool,
    pub(crate) headroom: Option<f64>,
    pub(crate) rate: Option<f64>,
    pub(crate) keys: Option<KeyType>,
    pub(crate) match_rule: Option<MatchRule>,
    pub(crate) phrase_length: Option<u32>,
    pub(crate) seed: Option<u64>,
    pub(crate) keyed: bool,
    /// The fast hash was asked for, and is not just the default.
    pub(crate) unkeyed: bool,
    pub(crate) counter_bits: Option<u32>,
    pub(crate) window: Option<Duration>,
    pub(crate) caller_time: bool,
    pub(crate) shards: Option<u32>,
    /// Takes the place of the hash that the other options would choose.
    hasher: Option<Hasher>,
}

impl Options {
    /// All defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The kind that [`Filter::from_options`](crate::Filter::from_options) makes. Default: `bloom`,
    /// unless another option belongs to one kind alone.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = Some(kind);
        self
    }

    /// The distinct keys to make room for, from 1 to 10^13. For `scalable` it is the room before
    /// the first growth, and for `window` the keys in one window, both by default 1,000,000. A
    /// `static` filter takes none, and the other kinds need it.
    pub fn capacity(mut self, capacity: u64) -> Self {
        (self.capacity, self.counted) = (Some(capacity), false);
        self
    }

    /// Multiplies the capacity by a factor from 1 to 1,000, rounding up. Default: 1, but see
    /// [`sized_for`](Self::sized_for). A `static` filter takes none.
    pub fn headroom(mut self, factor: f64) -> Self {
        self.headroom = Some(factor);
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

    /// How keys are compared. Default: exactly, unless a phrase length is set.
    pub fn match_rule(mut self, rule: MatchRule) -> Self {
        self.match_rule = Some(rule);
        self
    }

    /// For the `phrase` rule, the most words that an entry may have, from 1 to 48. In a script
    /// without spaces each character is a word. Default: 16.
    pub fn phrase_length(mut self, words: u32) -> Self {
        self.phrase_length = Some(words);
        self
    }

    fn chosen_rule(&self) -> Option<MatchRule> {
        self.match_rule.or(self.phrase_length.map(|_| MatchRule::Phrase))
    }

    pub(crate) fn rule(&self) -> Result<Rule> {
        Rule::new(self.chosen_rule().unwrap_or_default(), self.phrase_length)?.expect_built_in()
    }

    /// The seed of the fast hash. Default: 0, so that builds are reproducible and can be merged.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Hashes with SipHash under a random 128-bit secret, for keys that strangers choose. With the
    /// fast hash, whatever its seed, they could work out keys that are false positives.
    pub fn keyed(self) -> Self {
        self.keyed_if(true)
    }

    /// With `false` it asks for the fast hash, even of a server, whose default is the keyed one.
    #[doc(hidden)]
    pub fn keyed_if(mut self, keyed: bool) -> Self {
        (self.keyed, self.unkeyed) = (keyed, !keyed);
        self
    }

    /// For `counting`, the bits of a counter: 4 or 8. Default: 4.
    pub fn counter_bits(mut self, bits: u32) -> Self {
        self.counter_bits = Some(bits);
        self
    }

    /// For `window`, how long a key is reported: from 10 ms to 3,650 days, rounded up to a millisecond.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = Some(window);
        self
    }

    /// For `window`, takes the time from [`advance_to`](crate::Expire::advance_to) and never from the
    /// clock, as replaying a log needs.
    pub fn caller_time(mut self) -> Self {
        self.caller_time = true;
        self
    }

    /// For `bloom`, `scalable` and `window`, the shards that it will have on Valkey or Redis: from 1 to
    /// 4,096, rounded up to a power of two. Elsewhere it is laid out so that a copy can have that many.
    pub fn shards(mut self, count: u32) -> Self {
        self.shards = Some(count);
        self
    }

    /// The options of an existing filter, but for its capacity and with another hasher.
    pub(crate) fn like(spec: &Spec, hasher: Hasher) -> Self {
        let window = (spec.kind == Kind::Window).then(|| time::settings(spec));
        Self {
            counter_bits: (spec.kind == Kind::Counting).then_some(spec.parameters[0] as u32),
            window: window.map(|(window, _)| window),
            caller_time: window.is_some_and(|(_, by_caller)| by_caller),
            shards: spec.info().shards,
            hasher: Some(hasher),
            ..Self::new().kind(spec.kind).rate(spec.rate)
        }
    }

    /// The kind that was set, or that another option implies.
    pub(crate) fn chosen_kind(&self) -> Option<Kind> {
        self.kind.or(self.kind_options().next().map(|(_, kind)| kind))
    }

    /// The options that are set and belong to one kind.
    fn kind_options(&self) -> impl Iterator<Item = (&'static str, Kind)> {
        let all = [
            (self.window.is_some(), "a window", Kind::Window),
            (self.caller_time, "a time", Kind::Window),
            (self.counter_bits.is_some(), "counter bits", Kind::Counting),
        ];
        all.into_iter().filter(|&(set, ..)| set).map(|(_, name, kind)| (name, kind))
    }

    /// Fills in the defaults for de-duplication: a `scalable` filter at rate 1e-9.
    #[doc(hidden)]
    pub fn or_growing(mut self) -> Self {
        self.kind = self.chosen_kind().or(Some(Kind::Scalable));
        self.rate.get_or_insert(DEFAULT_GROWING_RATE);
        self
    }

    /// Whether a filter can be made only once a capacity is set.
    #[doc(hidden)]
    pub fn needs_capacity(&self) -> bool {
        self.capacity.is_none()
            && self.chosen_kind().unwrap_or_default().default_capacity().is_none()
    }

    /// Sets the capacity for `count` keys that are at hand. The [headroom](Self::headroom) for later
    /// ones is then 1.2 by default, unless the kind is `static` or can grow.
    pub fn sized_for(self, count: u64) -> Self {
        Self { counted: true, ..self.capacity(count.max(1)) }
    }

    /// The capacity that was set, or else the kind's own, times the headroom.
    pub(crate) fn capacity_for(&self, kind: Kind) -> Option<u64> {
        let fixed = self.counted && !kind.grows() && kind != Kind::Static;
        let factor = self.headroom.unwrap_or(if fixed { DEFAULT_HEADROOM } else { 1.0 });
        let keys = self.capacity.or(kind.default_capacity())? as f64;
        // 100 x 1.1 comes out a hair above 110, which must not round up.
        Some((keys * factor * (1.0 - 2.0 * f64::EPSILON)).ceil() as u64)
    }

    /// Refuses values that are out of range or contradict each other. Every constructor does this.
    pub fn validate(&self) -> Result<()> {
        if let Some(capacity) = self.capacity.filter(|n| !(1..=MAX_CAPACITY).contains(n)) {
            return Err(Error::invalid("capacity", capacity, "1 to 10^13 keys"));
        }
        if let Some(rate) = self.rate.filter(|rate| !(MIN_RATE..1.0).contains(rate)) {
            return Err(Error::invalid("rate", format!("{rate:?}"), "at least 1e-18 and below 1"));
        }
        let rule = self.rule()?;
        if self.keys == Some(KeyType::Int) && rule.name != MatchRule::Exact {
            return Err(Error::invalid("match rule", rule.name, "exact, as the keys are integers"));
        }
        let least = MIN_RATE * f64::from(rule.probes(Lengths::ALL));
        if let Some(rate) = self.rate.filter(|&rate| rate < least) {
            let expected = format!("at least {least:.1e} under the {} rule", rule.name);
            return Err(Error::invalid("rate", format!("{rate:?}"), expected));
        }
        if let Some(seed) = self.seed.filter(|_| self.keyed) {
            return Err(Error::invalid("seed", seed, "none, as a keyed filter draws a secret"));
        }
        if let Some(bits) = self.counter_bits.filter(|bits| !matches!(bits, 4 | 8)) {
            return Err(Error::invalid("counter bits", bits, "4 or 8"));
        }
        if let Some(window) = self.window {
            time::parameters(window, self.caller_time)?;
        }
        let chosen = self.chosen_kind().unwrap_or_default();
        if let Some(factor) = self.headroom {
            let refuse = |expected| Err(Error::invalid("headroom", factor, expected));
            if !(1.0..=1000.0).contains(&factor) {
                return refuse("a factor from 1 to 1000");
            }
            if chosen == Kind::Static {
                return refuse("none, as a static filter fits its keys");
            }
        }
        if let Some(capacity) = self.capacity_for(chosen).filter(|&keys| keys > MAX_CAPACITY) {
            return Err(Error::invalid("capacity with headroom", capacity, "1 to 10^13 keys"));
        }
        if let Some(count) = self.shards {
            if !(1..=1 << MAX_SHARD_BITS).contains(&count) {
                return Err(Error::invalid("shards", count, "1 to 4096"));
            }
            if !chosen.is_blocked() {
                return Err(Error::invalid(
                    "kind",
                    chosen,
                    "bloom, scalable or window, for shards",
                ));
            }
        }
        if let Some((name, kind)) = self.kind_options().find(|&(_, kind)| kind != chosen) {
            return Err(Error::invalid(
                "kind",
                chosen,
                format!("{kind}, the only one that takes {name}"),
            ));
        }
        Ok(())
    }

    /// Settles every choice for a new filter of `kind`.
    pub(crate) fn spec(&self, kind: Kind) -> Result<Spec> {
        Error::unless_equal("kind", kind, self.kind.unwrap_or(kind))?;
        self.clone().kind(kind).validate()?;
        let [first, second] = match (kind, self.window, self.capacity) {
            (Kind::Counting, ..) => [self.counter_bits.unwrap_or(4).into(), 0],
            (Kind::Window, Some(window), _) => time::parameters(window, self.caller_time)?,
            (Kind::Window, None, _) => {
                return Err(Error::invalid("window", "(none)", "a length of time"));
            }
            (Kind::Static, _, Some(capacity)) if !self.counted => {
                return Err(Error::invalid(
                    "capacity",
                    capacity,
                    "none, as a static filter fits its keys",
                ));
            }
            _ => [0; 2],
        };
        let rate = self.rate.unwrap_or(DEFAULT_RATE);
        let capacity = self.capacity_for(kind).ok_or_else(|| {
            Error::invalid("capacity", "(none)", format!("a key count for a {kind} filter"))
        })?;
        let rule = self.rule()?;
        let (function, seed) = if self.keyed {
            (Function::Keyed, hash::random()?)
        } else {
            let probe_rate = rate / f64::from(rule.probes(Lengths::ALL));
            (Function::fast_for(kind.most_keys(capacity), probe_rate), [self.seed.unwrap_or(0), 0])
        };
        let hasher = Hasher::new(self.keys.unwrap_or_default(), rule, function, seed);
        let (hasher, parameters) = (self.hasher.unwrap_or(hasher), [first, second, 0, 0]);
        let spec = Spec { kind, hasher, capacity, rate, parameters };
        let bits = self.shards.map(|count| count.next_power_of_two().ilog2().into());
        Ok(bits.into_iter().fold(spec, Spec::with_shard_bits))
    }

    /// Fails with [`Error::Mismatch`] if an existing filter differs in any option that is set.
    #[doc(hidden)]
    pub fn expect(&self, info: &Info) -> Result<()> {
        fn same<T: Display>(name: &'static str, found: impl Display, set: Option<T>) -> Result<()> {
            set.map_or(Ok(()), |wanted| Error::unless_equal(name, found, wanted))
        }
        self.validate()?;
        same("kind", info.kind, self.chosen_kind())?;
        same("key type", info.keys, self.keys)?;
        same("match rule", info.match_rule, self.chosen_rule())?;
        same("phrase length", info.phrase_length.unwrap_or(0), self.phrase_length)?;
        same("capacity", info.capacity, self.capacity.and(self.capacity_for(info.kind)))?;
        same("rate", format!("{:?}", info.rate), self.rate.map(|rate| format!("{rate:?}")))?;
        same("hash", info.hash, self.keyed.then_some(Function::Keyed.name()))?;
        let is_keyed = info.hash == Function::Keyed.name();
        same("hash", info.hash, (self.unkeyed && is_keyed).then_some("unkeyed"))?;
        same("seed", info.seed.map_or("a secret".into(), |seed| seed.to_string()), self.seed)?;
        same("shards", info.shards.unwrap_or(1), self.shards.map(u32::next_power_of_two))?;
        same("counter bits", info.counter_bits.unwrap_or(0), self.counter_bits)?;
        let wanted = self.window.map(|window| format!("{:?}", time::rounded(window)));
        same("window", format!("{:?}", info.window.unwrap_or_default()), wanted)?;
        // A caller that names a window and no source of time expects the clock.
        let source = |by_caller| if by_caller { "the caller" } else { "the clock" };
        let asked = self.window.is_some() || self.caller_time;
        let by_caller = info.max_jump.is_some();
        same("source of time", source(by_caller), asked.then(|| source(self.caller_time)))
    }
}

/// Finds the value that prints as `text`, in any letter case.
pub fn by_name<T: Copy + Display>(name: &'static str, text: &str, all: &[T]) -> Result<T> {
    let names: Vec<String> = all.iter().map(T::to_string).collect();
    match names.iter().position(|name| name.eq_ignore_ascii_case(text)) {
        Some(index) => Ok(all[index]),
        None => Err(Error::invalid(name, format!("{text:?}"), names.join(", "))),
    }
}
