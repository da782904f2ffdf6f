//! The [blocked layout](crate::blocks) with a small counter in place of each bit.
//!
//! A counter is above zero exactly where a `bloom` of the same keys has a bit set, so the two share
//! their error model and sizing. The layer's fill is the number of such counters: unlike a count of
//! keys, that does not drift as keys come and go.

use std::sync::atomic::Ordering::Relaxed;

use super::engine::{Engine, Mode};
use super::{bloom, limit};
use crate::batch::pipeline::ahead;
use crate::blocks::{Geometry, model};
use crate::keys::Digest;
use crate::store::{Definition, Layer, Packed, Shape, Spec, Store};
use crate::types::{Abilities, Estimate, Forecast, Info, Kind, Options, Result, Stopped, WhenFull};

pub(super) static DEFINITION: Definition = Definition {
    kind: Kind::Counting,
    abilities: Abilities {
        insert: true,
        remove: true,
        count: true,
        clear: true,
        merge: false,
        set_time: false,
    },
    forgets: true,
    moves_keys: false,
    has_shards: false,
    when_full: &[WhenFull::Refuse, WhenFull::Overfill],
    max_layers: 1,
    keeps_a_layer: true,
    default_capacity: None,
    most_keys: None,
    parameters: |options| Ok([options.counter_bits.unwrap_or(4).into(), 0]),
    accepts_parameters: |parameters| matches!(parameters, [4 | 8, 0]),
    first_shape: |spec| Some(shape(spec)),
    accepts_shape: accepts,
    stripes: |_| 1,
    fill_from_bits: |spec, layer| lanes(layer, width(spec)).sum(),
    forecast: |spec, keys| Some(forecast(spec, keys)),
};

const BLOCK_COUNTERS: u64 = 512;

/// A filter that can remove keys, and estimate how often each was added.
///
/// It takes four times the space of a [`Bloom`](crate::Bloom), or eight with
/// [8-bit counters](Options::counter_bits()). A counter that reaches its top, 15 or 255, sticks there:
/// it never wraps, and never lets a key be lost, but keys that use it may linger after removal.
///
/// ```
/// # use maybeset::prelude::*;
/// let filter = Counting::new(1000, 1e-6)?;
/// filter.insert_many(&["a", "a", "b"])?;
/// filter.remove("b")?;
/// assert_eq!(filter.count_many(&["a", "b"])?, [2, 0]);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Debug)]
pub struct Counting {
    store: Store,
    layer: Layer,
    geometry: Geometry,
}

/// The bits of a counter.
fn width(spec: &Spec) -> u64 {
    spec.parameters[0]
}

/// The shape of the `bloom` that has a bit for each counter.
fn in_bits(spec: &Spec, shape: &Shape) -> Shape {
    Shape { bytes: shape.bytes / width(spec), ..*shape }
}

fn shape(spec: &Spec) -> Shape {
    let bits = bloom::shape(spec);
    Shape { bytes: bits.bytes * width(spec), ..bits }
}

fn accepts(spec: &Spec, shape: &Shape) -> bool {
    shape.bytes.is_multiple_of(64 * width(spec)) && Geometry::accepts(&in_bits(spec, shape))
}

/// The counters above zero in each lane.
fn lanes(layer: &Layer, width: u64) -> impl Iterator<Item = u64> {
    let lowest = u64::MAX / ((1 << width) - 1);
    layer.data.chunks(width as usize).map(move |lane| {
        let above_zero = |word: u64| (0..width).fold(0, |any, bit| any | word >> bit) & lowest;
        lane.iter().map(|word| u64::from(above_zero(word.load(Relaxed)).count_ones())).sum()
    })
}

fn forecast(spec: &Spec, keys: u64) -> Forecast {
    let bits = bloom::forecast(spec, keys);
    Forecast { bytes: bits.bytes * width(spec), ..bits }
}

impl Counting {
    /// A filter of byte keys with 4-bit counters, that keeps `rate` with up to `capacity` distinct
    /// keys at a time.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Self::from_options(&Options::new().capacity(capacity).rate(rate))
    }

    /// A filter with the given options, which must include a capacity.
    pub fn from_options(options: &Options) -> Result<Self> {
        Self::from_store(DEFINITION.empty_store(options)?)
    }

    #[inline(always)]
    fn counters(&self) -> Packed<'_> {
        Packed::new(&self.layer.data, width(self.store.spec()))
    }

    fn top(&self) -> u64 {
        (1 << width(self.store.spec())) - 1
    }

    /// Calls `visit` with the index of each of a key's counters.
    #[inline(always)]
    fn for_counters(&self, digest: Digest, mut visit: impl FnMut(u64)) {
        for probe in 0..self.geometry.probes {
            let (block, pattern) = self.geometry.locate(digest, probe);
            for (lane, byte) in (0..).zip(pattern.to_le_bytes()) {
                visit(block as u64 * BLOCK_COUNTERS + lane * 64 + u64::from(byte & 63));
            }
        }
    }

    #[inline(always)]
    fn least(&self, digest: Digest) -> u64 {
        let (counters, mut least) = (self.counters(), u64::MAX);
        self.for_counters(digest, |index| least = least.min(counters.get(index)));
        least
    }

    /// Answers for each digest in turn, with its counters prefetched.
    #[inline(always)]
    fn each<A: Copy>(
        &self,
        digests: &[Digest],
        answers: &mut [A],
        mut answer: impl FnMut(Digest) -> A,
    ) {
        let counters = self.counters();
        let locate = |&digest: &Digest| {
            self.for_counters(digest, |index| counters.prefetch(index));
            digest
        };
        ahead(digests, answers, locate, |&digest| answer(digest));
    }

    /// Moves each counter of a key one step, unless it is stuck. A kill part-way leaves counters too
    /// high for this key, and right for every other.
    fn step(&self, digest: Digest, up: bool) {
        let (counters, top) = (self.counters(), self.top());
        let (mut fill, mut stuck) = (self.layer.fill(), self.layer.extra());
        self.for_counters(digest, |index| {
            let old = counters.get(index);
            let new = if up || old == top { top.min(old + 1) } else { old.saturating_sub(1) };
            counters.set(index, new);
            fill = fill.saturating_add(u64::from(new > 0)).saturating_sub(u64::from(old > 0));
            stuck = stuck.saturating_add(u64::from(new == top && old != top));
        });
        self.layer.set_fill(fill);
        self.layer.set_extra(stuck);
    }

    fn change_each(
        &self,
        digests: &[Digest],
        answers: &mut [bool],
        answer: impl FnMut(Digest) -> bool,
    ) -> Result<()> {
        for probe in 0..self.geometry.probes {
            // A block never straddles two chunks.
            let first = |&digest| self.geometry.locate(digest, probe).0 as u64 * BLOCK_COUNTERS;
            let words = digests.iter().map(|digest| self.counters().word_of(first(digest)));
            self.store.mark_dirty(&self.layer, words)?;
        }
        self.each(digests, answers, answer);
        Ok(())
    }
}

impl Engine for Counting {
    fn from_store(store: Store) -> Result<Self> {
        store.expect_kind(Kind::Counting)?;
        let layer = store.layer(0)?.clone();
        Ok(Self { geometry: Geometry::of(&in_bits(store.spec(), &layer.shape)), layer, store })
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn into_store(self) -> Store {
        self.store
    }

    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        self.each(digests, found, |digest| self.least(digest) > 0);
        Ok(())
    }

    fn words_read(&self, _: &Layer, digests: &[Digest], visit: &mut dyn FnMut(usize)) {
        let counters = self.counters();
        for &digest in digests {
            self.for_counters(digest, |index| visit(counters.word_of(index)));
        }
    }

    fn estimate_from_bits(&self) -> Result<Estimate> {
        Ok(self.geometry.scan(lanes(&self.layer, width(self.store.spec()))))
    }

    fn estimate_from_fill(&self) -> Result<Estimate> {
        let keys = self.geometry.keys_for(self.layer.fill());
        Ok(Estimate { keys, rate: model::rate(self.geometry, keys) })
    }

    fn describe(&self, info: &mut Info) -> Result<()> {
        info.overfull = self.estimate_from_fill()?.rate > self.store.spec().probe_rate();
        info.counter_bits = Some(width(self.store.spec()) as u32);
        info.stuck_counters = Some(self.layer.extra());
        Ok(())
    }

    fn put_digests(&self, digests: &[Digest], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        let put = |digests: &[Digest], new: &mut [bool]| {
            self.change_each(digests, new, |digest| {
                let new = self.least(digest) == 0;
                if new || mode == Mode::Always {
                    self.step(digest, true);
                }
                new
            })
        };
        let _held = self.store.locks.all();
        match self.store.overfills() {
            true => Ok(put(digests, new)?),
            false => limit::put_or_refuse(
                self,
                |keys| model::rate(self.geometry, keys),
                digests,
                new,
                put,
            ),
        }
    }

    fn remove_digests(&self, digests: &[Digest], removed: &mut [bool]) -> Result<(), Stopped> {
        let _held = self.store.locks.all();
        Ok(self.change_each(digests, removed, |digest| {
            let present = self.least(digest) > 0;
            if present {
                self.step(digest, false);
            }
            present
        })?)
    }

    fn count_digests(&self, digests: &[Digest], counts: &mut [u32]) -> Result<()> {
        self.each(digests, counts, |digest| self.least(digest) as u32);
        Ok(())
    }
}
