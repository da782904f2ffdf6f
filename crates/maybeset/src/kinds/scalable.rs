//! A filter that grows: layers of [blocks](crate::blocks), each twice the capacity of the last.
//!
//! A lookup asks every layer, so their rates add up. Layer i gets p (1 - r) r^i of the rate p, which
//! sums to less than p however many there are. Keys go into the last layer; the others never change.

use libm::pow;

use crate::blocks::{Blocks, model};
use crate::engine::{Engine, EngineMut, Mode, Stopped};
use crate::hash::Digest;
use crate::store::header::Live;
use crate::store::{FREE, IN_USE, Shape, Spec, Store};
use crate::{Estimate, Kind, Options, Result};

/// Every layer costs an absent key one cache miss, so the first is not small: about 7 MB at 1e-9.
pub(super) const DEFAULT_CAPACITY: u64 = 1_000_000;

/// Enough to grow from one key to 2^48.
pub(super) const MAX_LAYERS: usize = 48;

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
    let rate = spec.rate * (1.0 - TIGHTENING) * pow(TIGHTENING, index as f64);
    // The fill counter misses the keys that were false positives here, so allow for them.
    model::size(capacity + (capacity as f64 * rate) as u64, rate).shape(capacity)
}

impl Scalable {
    /// A filter of byte keys that keeps `rate` however many there are.
    pub fn new(rate: f64) -> Result<Self> {
        Self::from_options(&Options::new().rate(rate))
    }

    /// A filter with the given options. A capacity is that of the first layer.
    pub fn from_options(options: &Options) -> Result<Self> {
        let spec = options.spec(Kind::Scalable)?;
        Self::from_store(Store::new(spec, shape(&spec, 0, spec.capacity))?)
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
            let capacity = self.store.layer(index - 1)?.shape.capacity;
            shape(self.store.spec(), index, capacity.min(1 << 47) * 2)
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
        let epoch = self.store.header().get(Live::Epoch);
        let mut asked = self.last()?;
        self.find_pending(0..asked, digests, pending, &mut found)?;
        let _guard = self.store.locks.all();
        if self.store.header().get(Live::Epoch) != epoch {
            asked = 0;
        }
        while !pending.is_empty() {
            let last = self.last()?;
            self.find_pending(asked..last, digests, pending, &mut found)?;
            asked = last;
            let layer = self.store.layer(last)?;
            let room = layer.shape.capacity.saturating_sub(layer.fill()) as usize;
            if room < pending.len() {
                // Keys that are here already need no room, and must not make the filter grow.
                self.find_pending(last..last + 1, digests, pending, &mut found)?;
            }
            if room == 0 && !pending.is_empty() {
                self.grow(last + 1)?;
                continue;
            }
            let taken = &pending[..room.min(pending.len())];
            let batch: Vec<Digest> = taken.iter().map(|&index| digests[index as usize]).collect();
            let mut answers = vec![false; batch.len()];
            Blocks::of(layer).announce(&self.store, &batch)?;
            Blocks::of(layer).put(None, &batch, &mut answers);
            pending
                .drain(..batch.len())
                .zip(answers)
                .for_each(|(i, answer)| new[i as usize] = answer);
        }
        Ok(())
    }

    fn sum(&self, estimate: impl Fn(Blocks<'_>, u64) -> Estimate) -> Result<Estimate> {
        let layers = self.store.layers_in_use()?;
        let estimates = layers.iter().map(|layer| estimate(Blocks::of(layer), layer.fill()));
        Ok(estimates.fold(Estimate::default(), Estimate::plus))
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

    fn find(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        found.fill(false);
        let mut pending = (0..digests.len() as u32).collect();
        self.find_pending(0..self.last()? + 1, digests, &mut pending, found)
    }

    fn find_one(&self, digest: Digest) -> Result<bool> {
        for index in (0..=self.last()?).rev() {
            if Blocks::of(self.store.layer(index)?).contains(digest) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn scan(&self) -> Result<Estimate> {
        self.sum(|blocks, _| blocks.scan())
    }

    fn tally(&self) -> Result<Estimate> {
        self.sum(|blocks, fill| blocks.tally(fill))
    }
}

impl EngineMut for Scalable {
    fn put(&self, digests: &[Digest], new: &mut [bool], _: Mode) -> Result<(), Stopped> {
        new.fill(false);
        let mut pending = (0..digests.len() as u32).collect();
        self.put_pending(digests, &mut pending, new).map_err(|cause| Stopped {
            done: pending.first().map_or(digests.len(), |&index| index as usize),
            cause,
        })
    }

    fn put_one(&self, digest: Digest, mode: Mode) -> Result<bool> {
        if self.store.file().is_none() {
            let _guard = self.store.locks.all();
            if self.find_one(digest)? {
                return Ok(false);
            }
            let layer = self.store.layer(self.last()?)?;
            if layer.fill() < layer.shape.capacity {
                layer.add_fill(1);
                return Ok(Blocks::of(layer).insert(digest));
            }
        }
        self.put_as_batch(digest, mode)
    }

    fn wipe(&self) -> Result<()> {
        let _guard = self.store.locks.all();
        for index in (1..=self.last()?).rev() {
            self.store.free_layer(self.store.layer(index)?)?;
        }
        self.store.wipe(self.store.layer(0)?);
        Ok(())
    }
}
