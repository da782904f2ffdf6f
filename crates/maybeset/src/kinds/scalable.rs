//! A filter that grows: layers of [blocks](crate::blocks), each twice the capacity of the last.
//!
//! A lookup asks every layer, so their rates add up. Layer i gets p (1 - r) r^i of the rate p, which
//! sums to less than p however many there are. Keys go into the last layer; the others never change.
//!
//! One that was made from a RedisBloom filter [carries](super::carried) that as a further layer. Its first
//! parameter is then the part of the rate that is left for its own layers, which stands for p.

use libm::pow;

use super::carried::{Carried, is_carried};
use super::engine::{Engine, Mode};
use super::series::{self, Growth, Series};
use crate::blocks::{Blocks, Geometry};
use crate::keys::Digest;
use crate::store::{Definition, Layer, Shape, Spec, Store};
use crate::types::{
    Abilities, Estimate, Info, Kind, MatchRule, Options, Result, Stopped, WhenFull,
};

pub(super) static DEFINITION: Definition = Definition {
    kind: Kind::Scalable,
    abilities: Abilities {
        insert: true,
        remove: false,
        count: false,
        clear: true,
        merge: false,
        set_time: false,
    },
    forgets: false,
    moves_keys: false,
    has_shards: true,
    when_full: &[WhenFull::Grow],
    max_layers: MAX_LAYERS,
    keeps_a_layer: true,
    default_capacity: Some(series::DEFAULT_CAPACITY),
    most_keys: Some(u64::MAX),
    parameters: |_| Ok([0; 2]),
    accepts_parameters: |[own_rate, second]| {
        second == 0 && (own_rate == 0 || (1e-300..1.0).contains(&f64::from_bits(own_rate)))
    },
    first_shape: |spec| Some(first_shape(spec)),
    accepts_shape: |spec, shape| {
        Geometry::accepts(shape) || spec.has_redisbloom_hash() && is_carried(shape)
    },
    stripes: |_| 1,
    fill_from_bits: |spec, layer| match is_carried(&layer.shape) {
        true => layer.fill(),
        false => series::fill_from_bits(spec, layer),
    },
    forecast: |spec, keys| series::forecast(spec, first_shape(spec), next_shape, keys),
};

/// Enough to grow from one key to 2^47.
const MAX_LAYERS: usize = 48;

/// The r above. The last layers hold most of the keys, and 0.9 leaves the most for the tenth.
const TIGHTENING: f64 = 0.9;

/// A filter that needs no capacity, and keeps its rate at every size.
///
/// It doubles whenever it is full, so it takes between one and two times the memory that its keys
/// need. Two of them cannot be merged.
///
/// ```
/// # use maybeset::prelude::*;
/// let seen = Scalable::new(1e-9)?;
/// assert_eq!(seen.insert_many(&[1, 2, 1])?, [true, true, false]);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Debug)]
pub struct Scalable {
    store: Store,
    carried: Option<Box<Carried>>,
}

fn shape(spec: &Spec, index: usize, capacity: u64) -> Shape {
    let whole = match spec.parameters[0] {
        0 => spec.probe_rate(),
        own_rate => f64::from_bits(own_rate),
    };
    let rate = whole * (1.0 - TIGHTENING) * pow(TIGHTENING, index as f64);
    series::shape(spec, capacity, rate)
}

pub(crate) fn first_shape(spec: &Spec) -> Shape {
    shape(spec, 0, spec.capacity)
}

/// The shape of the layer at `index`, given the one before.
pub(crate) fn next_shape(spec: &Spec, index: usize, before: &Shape) -> Option<Shape> {
    // A text under `near` takes 70 to 90 bytes, and doubling would leave half of them unused. So once the filter
    // is large, each layer adds half of what there is, and later about a third, as its texts take more.
    let grows_gently = spec.hasher.rule.name == MatchRule::Near;
    let capacity = match before.capacity {
        first @ series::DEFAULT_CAPACITY.. if grows_gently && index == 1 => first / 2,
        keys @ 32_000_000.. if grows_gently => keys + keys / 3,
        keys if grows_gently && keys >= series::DEFAULT_CAPACITY / 2 => keys + keys / 2,
        keys => 2 * keys,
    };
    Some(shape(spec, index, series::MAX_KEYS.min(capacity)))
}

impl Scalable {
    /// A filter of byte keys that keeps `rate` however many there are.
    pub fn new(rate: f64) -> Result<Self> {
        Self::from_options(&Options::new().rate(rate))
    }

    /// A filter with the given options. A capacity is that of the first layer.
    pub fn from_options(options: &Options) -> Result<Self> {
        Self::from_store(DEFINITION.empty_store(options)?)
    }

    #[inline(always)]
    fn series(&self) -> Series<'_> {
        Series { store: &self.store, carried: self.carried.as_deref() }
    }

    #[inline]
    fn growth(&self) -> Growth {
        Growth { first_limit: self.store.spec().capacity, next_shape }
    }
}

impl Engine for Scalable {
    fn from_store(store: Store) -> Result<Self> {
        store.expect_kind(Kind::Scalable)?;
        Ok(Self { carried: Carried::of(&store)?.map(Box::new), store })
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn into_store(self) -> Store {
        self.store
    }

    fn empty_store(&self) -> Result<Store> {
        self.empty_store_from(self.series().first())
    }

    fn describe(&self, info: &mut Info) -> Result<()> {
        if let Some(carried) = &self.carried {
            info.redisbloom_keys = carried.keys();
        }
        self.describe_fill(info)
    }

    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        self.series().find(digests, found)
    }

    fn find_digest(&self, digest: Digest) -> Result<bool> {
        self.series().contains(digest)
    }

    fn words_read(&self, layer: &Layer, digests: &[Digest], visit: &mut dyn FnMut(usize)) {
        match &self.carried {
            Some(carried) if is_carried(&layer.shape) => {
                carried.words_read(&self.store, digests, visit);
            }
            _ => Blocks::of(layer).words(digests).for_each(visit),
        }
    }

    fn estimate_from_bits(&self) -> Result<Estimate> {
        self.series().sum(series::estimate_from_bits)
    }

    fn estimate_from_fill(&self) -> Result<Estimate> {
        self.series().sum(series::estimate_from_fill)
    }

    fn put_digests(&self, digests: &[Digest], new: &mut [bool], _: Mode) -> Result<(), Stopped> {
        self.series().put(self.growth(), digests, new)
    }

    fn put_absent(&self, digests: &[Digest]) -> Result<()> {
        self.series().put_absent(self.growth(), digests)
    }

    fn put_digest(&self, digest: Digest, mode: Mode) -> Result<bool> {
        match self.series().try_put_one(self.growth(), digest)? {
            Some(new) => Ok(new),
            None => self.put_as_batch(digest, mode),
        }
    }

    fn grown_bytes(&self, keys: u64) -> Result<Option<u64>> {
        self.series().grown_bytes(self.growth(), keys)
    }

    fn clear_layers(&self) -> Result<()> {
        self.series().clear()
    }
}
