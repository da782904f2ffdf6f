//! A filter that grows: layers of [blocks](crate::blocks), each twice the capacity of the last.
//!
//! A lookup asks every layer, so their rates add up. Layer i gets p (1 - r) r^i of the rate p, which
//! sums to less than p however many there are. Keys go into the last layer; the others never change.

use libm::pow;

use super::engine::{Engine, Mode};
use super::series;
use crate::blocks::{Blocks, Geometry, model};
use crate::keys::Digest;
use crate::store::header::HeaderWord;
use crate::store::{Definition, FREE, IN_USE, Layer, Shape, Spec, Store};
use crate::types::{Abilities, Estimate, Forecast, Kind, Options, Result, Stopped};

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
    has_shards: true,
    max_layers: MAX_LAYERS,
    keeps_a_layer: true,
    default_capacity: Some(series::DEFAULT_CAPACITY),
    most_keys: Some(u64::MAX),
    parameters: |_| Ok([0; 2]),
    accepts_parameters: |parameters| parameters == [0; 2],
    first_shape: |spec| Some(next_shape(spec, 0, None)),
    accepts_shape: |_, shape| Geometry::accepts(shape),
    stripes: |_| 1,
    fill_from_bits: series::fill_from_bits,
    forecast,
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
}

fn shape(spec: &Spec, index: usize, capacity: u64) -> Shape {
    let rate = spec.probe_rate() * (1.0 - TIGHTENING) * pow(TIGHTENING, index as f64);
    series::shape(spec, capacity, rate)
}

fn next_capacity(capacity: u64) -> u64 {
    series::MAX_KEYS.min(capacity * 2)
}

/// The shape of the layer at `index`, given the one before.
pub(crate) fn next_shape(spec: &Spec, index: usize, before: Option<&Shape>) -> Shape {
    shape(spec, index, before.map_or(spec.capacity, |before| next_capacity(before.capacity)))
}

fn forecast(spec: &Spec, keys: u64) -> Option<Forecast> {
    let (mut sum, mut left, mut capacity) = (Forecast { bytes: 0, rate: 0.0 }, keys, spec.capacity);
    for index in 0..MAX_LAYERS {
        let held = left.min(capacity);
        sum = sum.plus(model::forecast(&shape(spec, index, capacity), held as f64));
        (left, capacity) = (left - held, next_capacity(capacity));
        if left == 0 {
            return Some(sum);
        }
    }
    None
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

    /// The index of the layer that takes keys. Only a cleared filter has free layers after it.
    #[inline]
    fn last(&self) -> Result<usize> {
        let mut last = self.store.layer_count().saturating_sub(1);
        while last > 0 && self.store.layer(last)?.role() == FREE {
            last -= 1;
        }
        Ok(last)
    }

    /// Takes the keys that are in the given layers off `pending`. The largest is asked first.
    fn find_pending(
        &self,
        layers: std::ops::Range<usize>,
        digests: &[Digest],
        pending: &mut Vec<u32>,
        found: &mut [bool],
    ) -> Result<()> {
        for index in layers.rev() {
            Blocks::of(self.store.layer(index)?).find_pending(digests, pending, found);
        }
        Ok(())
    }

    fn grow(&self, index: usize) -> Result<()> {
        let shape = if index < self.store.layer_count() {
            self.store.layer(index)?.shape
        } else {
            next_shape(self.store.spec(), index, Some(&self.store.layer(index - 1)?.shape))
        };
        self.store.add_layer(shape, IN_USE).map(drop)
    }

    /// Stores the `pending` keys, taking each off that list as it is answered.
    fn put_pending(
        &self,
        digests: &[Digest],
        pending: &mut Vec<u32>,
        new: &mut [bool],
    ) -> Result<()> {
        // Full layers never change, so they are asked before the lock is taken, unless the filter
        // is cleared meanwhile.
        let mut found = vec![false; digests.len()];
        let epoch = self.store.header().get(HeaderWord::Epoch);
        let mut asked = self.last()?;
        self.find_pending(0..asked, digests, pending, &mut found)?;
        let _held = self.store.locks.all();
        if self.store.header().get(HeaderWord::Epoch) != epoch {
            asked = 0;
        }
        let mut last = self.last()?;
        self.find_pending(asked..last, digests, pending, &mut found)?;
        loop {
            series::put_what_fits(&self.store, self.store.layer(last)?, digests, pending, new)?;
            if pending.is_empty() {
                return Ok(());
            }
            last += 1;
            self.grow(last)?;
        }
    }

    fn sum(&self, estimate: fn(&Layer) -> Estimate) -> Result<Estimate> {
        let layers = self.store.layers_in_use()?;
        Ok(layers.into_iter().map(estimate).fold(Estimate::default(), Estimate::plus))
    }
}

impl Engine for Scalable {
    fn from_store(store: Store) -> Result<Self> {
        store.expect_kind(Kind::Scalable)?;
        Ok(Self { store })
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        found.fill(false);
        let mut pending = (0..digests.len() as u32).collect();
        self.find_pending(0..self.last()? + 1, digests, &mut pending, found)
    }

    fn find_digest(&self, digest: Digest) -> Result<bool> {
        for index in (0..=self.last()?).rev() {
            if Blocks::of(self.store.layer(index)?).contains(digest) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn estimate_from_bits(&self) -> Result<Estimate> {
        self.sum(series::estimate_from_bits)
    }

    fn estimate_from_fill(&self) -> Result<Estimate> {
        self.sum(series::estimate_from_fill)
    }

    fn put_digests(&self, digests: &[Digest], new: &mut [bool], _: Mode) -> Result<(), Stopped> {
        new.fill(false);
        let mut pending = (0..digests.len() as u32).collect();
        self.put_pending(digests, &mut pending, new)
            .map_err(|cause| series::stopped(cause, &pending, digests.len()))
    }

    fn put_digest(&self, digest: Digest, mode: Mode) -> Result<bool> {
        if self.store.file().is_none() {
            let _held = self.store.locks.all();
            if self.find_digest(digest)? {
                return Ok(false);
            }
            let layer = self.store.layer(self.last()?)?;
            if series::room(layer) > 0 {
                layer.add_fill(1);
                return Ok(Blocks::of(layer).insert(digest));
            }
        }
        self.put_as_batch(digest, mode)
    }

    fn grown_bytes(&self, keys: u64) -> Result<Option<u64>> {
        let mut index = self.last()?;
        let last = self.store.layer(index)?;
        let (mut shape, mut room, mut bytes) = (last.shape, series::room(last) as u64, 0);
        while room < keys {
            index += 1;
            shape = next_shape(self.store.spec(), index, Some(&shape));
            (room, bytes) = (room + shape.capacity, bytes + shape.bytes);
        }
        Ok((bytes > 0).then_some(self.store.info()?.bytes + bytes))
    }

    fn clear_layers(&self) -> Result<()> {
        let _held = self.store.locks.all();
        for index in (1..=self.last()?).rev() {
            self.store.free_layer(self.store.layer(index)?)?;
        }
        self.store.clear_layer(self.store.layer(0)?);
        Ok(())
    }
}
