//! Sizes and rates worked out in advance, by the code that sizes the filters. Nothing is allocated.

mod needs;
mod solve;

use std::f64::consts::LN_2;
use std::time::Duration;

pub use needs::{Needs, Recommendation};

use crate::blocks::model::textbook_bits;
use crate::keys::rules::Lengths;
use crate::kinds::{bloom, classic, fuse, limit};
use crate::store::Spec;
use crate::types::{Error, Estimate, Forecast, Kind, Options, Result, WhenFull};

/// What a filter made with some options would take and deliver.
///
/// ```
/// use maybeset::{Options, Plan};
///
/// let plan = Plan::new(&Options::new().capacity(1_000_000).rate(0.01))?;
/// assert!(plan.bytes < 1_300_000);
/// assert!(plan.forecast(2_000_000).is_some_and(|overfull| overfull.rate > 0.1));
///
/// let most = Plan::within(1 << 30, &Options::new().rate(0.01))?;
/// assert!(most.capacity > 800_000_000);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    /// The kind.
    pub kind: Kind,
    /// The keys that are expected.
    pub expected_keys: u64,
    /// The keys that there is room for: those, times any headroom.
    pub capacity: u64,
    /// The rate that it promises.
    pub rate: f64,
    /// Its [`Info::bytes`](crate::Info::bytes) at its capacity. For `scalable` that is the first
    /// layer, and for `window` all its generations under steady traffic.
    pub bytes: u64,
    /// For `classic`, the positions for each key.
    pub hashes: Option<u32>,
    spec: Spec,
    when_full: Option<WhenFull>,
}

/// The Bloom filter of the textbooks, for n keys at rate p.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Textbook {
    /// m = -n ln p / (ln 2)^2, rounded up.
    pub bits: u64,
    /// k = (m/n) ln 2, rounded to the nearest.
    pub hashes: u32,
    /// (1 - e^(-kn/m))^k. Rounding k leaves it a little above p.
    pub rate: f64,
}

impl Plan {
    /// The plan for these options, which gives the memory for a capacity and a rate.
    ///
    /// So that one set of options can be tried with each kind, a `window` needs no length here, and a
    /// `static` filter takes the capacity for its key count and ignores headroom.
    pub fn new(options: &Options) -> Result<Self> {
        let definition = options.definition();
        let kind = definition.kind;
        let mut options = options.clone();
        match kind {
            Kind::Window => _ = options.window.get_or_insert(Duration::from_secs(1)),
            Kind::Static => {
                options.headroom = None;
                options.validate()?;
                let refuse = |count: String| {
                    Error::invalid("capacity", count, "up to 3 x 10^9 keys for a static filter")
                };
                options = match options.expected_keys() {
                    Some(keys @ ..=fuse::layout::MAX_KEYS) => options.sized_for(keys),
                    Some(keys) => return Err(refuse(keys.to_string())),
                    None => return Err(refuse("(none)".into())),
                };
            }
            _ => {}
        }
        let spec = definition.spec(&options)?;
        let (digests, capacity, rate) = (spec.capacity, spec.capacity_in_keys(), spec.rate);
        let full = (definition.forecast)(&spec, digests).ok_or(Error::Full { capacity })?;
        let expected_keys =
            options.expected_keys().or(definition.default_keys(&options)).unwrap_or(capacity);
        let hashes =
            (kind == Kind::Classic).then(|| classic::size(digests, spec.probe_rate()).1 as u32);
        Ok(Self {
            kind,
            expected_keys,
            capacity,
            rate,
            bytes: full.bytes,
            hashes,
            spec,
            when_full: options.when_full,
        })
    }

    /// The best plan that takes at most `bytes`.
    ///
    /// Without a capacity in `options`, it has the most keys that keep the rate. With a capacity and
    /// no rate, it has the lowest rate, to three digits. With both, it fails unless they fit.
    pub fn within(bytes: u64, options: &Options) -> Result<Self> {
        match (options.expected_keys(), options.rate) {
            (None, _) => solve::most_keys(bytes, options),
            (Some(_), None) => solve::lowest_rate(bytes, options),
            (Some(_), Some(_)) => solve::fitting(bytes, options),
        }
    }

    /// The size and rate with `keys` distinct keys, or `None` if it would refuse some, as a full
    /// `cuckoo` does. A `window` gets them in each window, and a `static` filter is built of them.
    /// The fixed kinds overfill, as they do in memory, unless [`when_full`](Options::when_full()) is set.
    ///
    /// Under the `domain` and `phrase` rules it is the worst case, with entries of every length.
    pub fn forecast(&self, keys: u64) -> Option<Forecast> {
        let keys = keys.saturating_mul(self.spec.hasher.rule.digests_per_key());
        let forecast = (self.spec.definition.forecast)(&self.spec, keys)?;
        let Forecast { bytes, rate } = match self.when_full {
            Some(WhenFull::Grow) if self.kind == Kind::Bloom => {
                bloom::grown_forecast(&self.spec, keys)?
            }
            Some(WhenFull::Refuse) if forecast.rate > limit::highest_rate(&self.spec) => {
                return None;
            }
            _ => forecast,
        };
        let whole = self.spec.for_a_key(Estimate { keys: keys as f64, rate }, Lengths::ALL);
        Some(Forecast { bytes, rate: whole.rate })
    }

    /// The textbook's answer for this capacity and rate, or under the `domain` and `phrase` rules for
    /// one probe's share of the rate.
    pub fn textbook(&self) -> Textbook {
        let keys = self.spec.capacity as f64;
        let bits = textbook_bits(keys, self.spec.probe_rate()).ceil() as u64;
        let hashes = (bits as f64 / keys * LN_2).round().max(1.0) as u32;
        Textbook { bits, hashes, rate: classic::rate_at(bits, hashes.into(), keys) }
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan")
            .field("kind", &self.kind)
            .field("capacity", &self.capacity)
            .field("rate", &self.rate)
            .field("bytes", &self.bytes)
            .finish_non_exhaustive()
    }
}
