//! The cuckoo table: buckets of four fingerprints, two buckets for each key, and its error model.
//!
//! | Symbol | Meaning |
//! | --- | --- |
//! | n, m | stored fingerprints, and buckets |
//! | f | bits in a fingerprint; the value 0 marks an empty slot |
//!
//! An absent key meets 2n/m fingerprints, and equals each with chance 1 / (2^f - 1).

use libm::{expm1, sqrt};

use crate::keys::digest::{Digest, GOLDEN, ROOT_3, fold, scale};
use crate::store::{Layer, Packed, Shape, Spec};
use crate::types::Forecast;

pub(super) const SLOTS: u64 = 4;

/// A breadth-first search starts to fail near 0.975.
const LOAD: f64 = 0.95;

/// A fingerprint also picks the other bucket. With fewer bits there are too few choices to reach the
/// load in a large table.
const MIN_WIDTH: u64 = 8;
const MAX_BUCKETS: u64 = 1 << 48;

fn rate_at(width: u64, buckets: u64, keys: f64) -> f64 {
    -expm1(-2.0 * keys / buckets as f64 / (u64::MAX >> (64 - width)) as f64)
}

fn shape_of(buckets: u64, width: u64, capacity: u64) -> Shape {
    Shape {
        bytes: Packed::bytes(buckets * SLOTS, width),
        capacity,
        geometry: [buckets, width, 0, 0],
    }
}

pub(super) fn shape(capacity: u64, rate: f64) -> Shape {
    // The extra slots keep the chance that a small table has no place for some key near 1e-9.
    let keys = capacity as f64;
    let slots = (keys / LOAD + 3.0 * sqrt(keys) + 32.0) as u64;
    let buckets = slots.div_ceil(SLOTS).next_multiple_of(2);
    let width = (MIN_WIDTH..64).find(|&width| rate_at(width, buckets, keys) <= 0.99 * rate);
    shape_of(buckets, width.unwrap_or(64), capacity)
}

pub(crate) fn forecast(spec: &Spec, keys: u64) -> Option<Forecast> {
    let Shape { bytes, geometry: [buckets, width, ..], .. } =
        shape(spec.capacity, spec.probe_rate());
    let fits = keys as f64 <= LOAD * (buckets * SLOTS) as f64;
    fits.then(|| Forecast { bytes, rate: rate_at(width, buckets, keys as f64) })
}

pub(crate) fn accepts(shape: &Shape) -> bool {
    let [buckets, width, ..] = shape.geometry;
    (2..=MAX_BUCKETS).contains(&buckets)
        && buckets.is_multiple_of(2)
        && (MIN_WIDTH..=64).contains(&width)
        && shape_of(buckets, width, shape.capacity) == *shape
}

/// The occupied slots.
pub(crate) fn fill(layer: &Layer) -> u64 {
    let table = Table::of(layer);
    (0..table.buckets * SLOTS).filter(|&slot| table.slots.get(slot) != 0).count() as u64
}

/// A key's fingerprint, and the buckets that may hold it.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) fingerprint: u64,
    pub(super) buckets: [u64; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub(super) slots: Packed<'a>,
    buckets: u64,
    width: u64,
    /// Where a bucket fits a word: whole buckets as fields, and the lowest bit of each slot.
    whole: Option<(Packed<'a>, u64)>,
}

impl<'a> Table<'a> {
    #[inline(always)]
    pub(super) fn of(layer: &'a Layer) -> Self {
        let [buckets, width, ..] = layer.shape.geometry;
        let lowest = || (0..SLOTS).fold(0, |bits, slot| bits | 1 << (slot * width));
        let whole =
            (SLOTS * width <= 64).then(|| (Packed::new(&layer.data, SLOTS * width), lowest()));
        Self { slots: Packed::new(&layer.data, width), buckets, width, whole }
    }

    pub(super) fn rate(self, keys: f64) -> f64 {
        rate_at(self.width, self.buckets, keys)
    }

    #[inline(always)]
    pub(super) fn entry(self, digest: Digest) -> Entry {
        let values = u64::MAX >> (64 - self.width);
        let fingerprint = 1 + scale(digest.pattern.wrapping_mul(GOLDEN), values);
        let first = scale(digest.place, self.buckets);
        Entry { fingerprint, buckets: [first, self.other(first, fingerprint)] }
    }

    /// A fingerprint's two buckets add up to a number that it decides, which works for a table of any
    /// even size. That number is odd, so the two always differ.
    #[inline(always)]
    pub(super) fn other(self, bucket: u64, fingerprint: u64) -> u64 {
        let mixed = fold(fingerprint.wrapping_mul(GOLDEN), ROOT_3);
        let sum = scale(mixed, self.buckets) | 1;
        let (difference, wrapped) = sum.overflowing_sub(bucket);
        difference.wrapping_add(self.buckets * u64::from(wrapped))
    }

    /// The first and the last word of a bucket.
    pub(super) fn words_of(self, bucket: u64) -> [usize; 2] {
        let bits = SLOTS * self.width;
        [bucket * bits, (bucket + 1) * bits - 1].map(|bit| (bit / 64) as usize)
    }

    #[inline(always)]
    pub(super) fn prefetch(self, bucket: u64) {
        // A bucket may straddle two cache lines.
        self.slots.prefetch(bucket * SLOTS);
        self.slots.prefetch((bucket + 1) * SLOTS);
    }

    #[inline(always)]
    pub(super) fn holds(self, entry: Entry) -> bool {
        let holds = |bucket: u64| match self.whole {
            Some((buckets, lowest)) => {
                // Only a slot that is zero can borrow first, and so set a top bit that was clear.
                let differences = buckets.get(bucket) ^ (entry.fingerprint * lowest);
                differences.wrapping_sub(lowest) & !differences & lowest << (self.width - 1) != 0
            }
            None => self.slot_with(bucket, entry.fingerprint).is_some(),
        };
        holds(entry.buckets[0]) | holds(entry.buckets[1])
    }

    /// The first slot of a bucket that holds this value.
    #[inline(always)]
    pub(super) fn slot_with(self, bucket: u64, value: u64) -> Option<u64> {
        let first = bucket * SLOTS;
        let matches = (0..SLOTS).fold(0u32, |matches, slot| {
            matches | u32::from(self.slots.get(first + slot) == value) << slot
        });
        (matches != 0).then(|| first + u64::from(matches.trailing_zeros()))
    }
}
