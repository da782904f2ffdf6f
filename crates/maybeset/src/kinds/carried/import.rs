//! Making a filter that carries RedisBloom's arrays, and choosing the rate of its own layers.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libm::{expm1, pow};

use super::{DIRECTORY_START, MAX_ARRAYS, MAX_HASHES};
use crate::keys::Hasher;
use crate::keys::rules::Rule;
use crate::kinds::scalable;
use crate::kinds::{Engine, Filter};
use crate::store::words::{Words, checksum, ones};
use crate::store::{IN_USE, Shape, Spec, Store};
use crate::types::options::MIN_RATE;
use crate::types::{Error, Estimate, HashFunction, KeyType, Options, Result};

/// The most bytes in all arrays.
const MAX_BYTES: u64 = 1 << 40;

/// The share of the rate that new keys get even if the arrays have used all of it.
const LEAST_SHARE: f64 = 0.01;

/// The first layer for new keys takes about a page at this capacity.
const LEAST_CAPACITY: u64 = 1000;

/// One of the layers of a RedisBloom filter, as its header describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array {
    /// The size of its bits.
    pub bytes: u64,
    /// The bits that a key sets.
    pub hashes: u32,
    /// The keys that it was made for.
    pub capacity: u64,
    /// The keys that it holds.
    pub keys: u64,
}

impl Array {
    fn bits(&self) -> f64 {
        8.0 * self.bytes as f64
    }

    /// Its rate once this share of its bits is set.
    ///
    /// The second term is for the keys whose positions fall on only a few bits, as their step is near a simple
    /// fraction of the size. It was fitted to simulated arrays with 8 to 31 hashes, and is within a factor of about
    /// two. It dominates at low rates: 3,000 keys that are sized for 5e-10 give 1e-6.
    fn rate_at(&self, share: f64) -> f64 {
        let hashes = f64::from(self.hashes);
        (pow(share, hashes) + 20.0 * share * share / (hashes * self.bits())).min(1.0)
    }

    fn expected_rate(&self) -> f64 {
        self.rate_at(-expm1(-f64::from(self.hashes) * self.keys as f64 / self.bits()))
    }
}

/// A `scalable` filter in the making, which is to carry the arrays of a RedisBloom filter.
pub struct Import {
    arrays: Vec<Array>,
    spec: Spec,
    /// The shape of the carried layer, still without the checksum of its directory.
    shape: Shape,
    /// That layer, once anything has been written.
    extent: Option<Words>,
}

impl Import {
    /// Plans the filter, and allocates nothing large. `rate` is the one that was asked of RedisBloom.
    pub fn new(arrays: Vec<Array>, rate: f64) -> Result<Self> {
        let (bytes, capacity) =
            (sum(&arrays, |array| array.bytes), sum(&arrays, |array| array.capacity));
        let is_possible =
            |array: &Array| array.bytes > 0 && (1..=MAX_HASHES).contains(&array.hashes);
        if !(1..=MAX_ARRAYS).contains(&arrays.len())
            || !arrays.iter().all(is_possible)
            || bytes > MAX_BYTES
        {
            let expected =
                format!("at most 1 TiB, {MAX_ARRAYS} layers, and {MAX_HASHES} hashes for a key");
            return Err(Error::invalid("size", "of a RedisBloom filter", expected));
        }
        let rate = rate.max(MIN_RATE);
        // The size bounds the capacity, so that a forged one cannot ask for more memory.
        let own_capacity = LEAST_CAPACITY.max(capacity.min(bytes) / 4);
        let options = Options::new().capacity(own_capacity).rate(rate);
        let mut spec = scalable::DEFINITION.spec(&options)?;
        let rule = Rule::from_options(&options)?;
        spec.hasher = Hasher::new(KeyType::Bytes, rule, HashFunction::RedisBloom, [0; 2]);
        // Only half of what is left is spent, as the bits may be fuller than the counts suggest.
        let left = rate - arrays.iter().map(Array::expected_rate).sum::<f64>();
        spec.parameters[0] = (left / 2.0).max(rate * LEAST_SHARE).to_bits();
        let bytes = (8 * (DIRECTORY_START + arrays.len()) as u64 + bytes).next_multiple_of(64);
        let shape = Shape { bytes, capacity: capacity.max(1), geometry: [0; 4] };
        Ok(Self { arrays, spec, shape, extent: None })
    }

    /// The [size](crate::Info::bytes) of the filter that it will make.
    pub fn bytes(&self) -> u64 {
        self.shape.bytes + scalable::first_shape(&self.spec).bytes
    }

    /// Allocates the carried layer, unless that has been done.
    pub fn reserve(&mut self) -> Result<()> {
        self.extent().map(drop)
    }

    fn extent(&mut self) -> Result<Words> {
        let extent = self.extent.take().map_or_else(|| Words::zeroed(self.shape.extent()), Ok)?;
        Ok(self.extent.insert(extent).clone())
    }

    /// Sets the bits that are set in `bytes`, from an offset in the arrays laid end to end. It says whether
    /// `bytes` has every bit that was set there before.
    ///
    /// # Panics
    ///
    /// It may if the bytes reach past the last array.
    pub fn add(&mut self, offset: u64, bytes: &[u8]) -> Result<bool> {
        let extent = self.extent()?;
        let words = &extent[DIRECTORY_START + self.arrays.len()..];
        let mut missing = 0;
        for (word, mask, bits) in pieces(words, offset, bytes) {
            let old = word.load(Relaxed);
            missing |= old & mask & !bits;
            // Pages that stay zero take no memory.
            if bits & !old != 0 {
                word.store(old | bits, Relaxed);
            }
        }
        Ok(missing == 0)
    }

    /// The filter, with whatever bits have been added.
    pub fn finish(mut self) -> Result<Filter> {
        let extent = self.extent()?;
        let (directory, words) = extent.split_at(DIRECTORY_START + self.arrays.len());
        let (mut start, mut estimate) = (0, Estimate::default());
        for array in &self.arrays {
            let ones = ones_in(words, start..start + array.bytes);
            let rate = array.rate_at(ones as f64 / array.bits());
            estimate = estimate.plus(Estimate { keys: 0.0, rate });
            start += array.bytes;
        }
        let mut entries = vec![self.arrays.len() as u64, estimate.rate.min(1.0).to_bits()];
        entries.extend(self.arrays.iter().map(|array| array.bytes << 16 | u64::from(array.hashes)));
        directory.iter().zip(&entries).for_each(|(word, &entry)| word.store(entry, Relaxed));

        let shape = Shape { geometry: [0, 0, checksum(entries), 0], ..self.shape };
        let own = scalable::first_shape(&self.spec);
        let store = Store::new(self.spec, None)?;
        store.adopt_layer(shape, extent)?.set_fill(sum(&self.arrays, |array| array.keys));
        store.add_layer(own, IN_USE)?;
        Filter::from_store(store)
    }
}

fn sum(arrays: &[Array], field: fn(&Array) -> u64) -> u64 {
    arrays.iter().map(field).fold(0, u64::saturating_add)
}

/// For each word that `bytes` reaches from a byte `offset`: the word, the mask of those bytes in it, and their bits.
fn pieces<'a>(
    words: &'a [AtomicU64],
    offset: u64,
    bytes: &'a [u8],
) -> impl Iterator<Item = (&'a AtomicU64, u64, u64)> {
    let (first, skip) = ((offset / 8) as usize, (offset % 8) as usize);
    let (head, rest) = bytes.split_at(bytes.len().min(8 - skip));
    let parts = [(skip, head)].into_iter().chain(rest.chunks(8).map(|part| (0, part)));
    parts.zip(first..).map(move |((skip, part), index)| {
        if let Ok(whole) = part.try_into() {
            return (&words[index], u64::MAX, u64::from_le_bytes(whole));
        }
        let bits = part.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        (&words[index], ((1 << (8 * part.len())) - 1) << (8 * skip), bits << (8 * skip))
    })
}

/// The set bits in a range of bytes, which is not empty.
fn ones_in(words: &[AtomicU64], bytes: std::ops::Range<u64>) -> u64 {
    let words = &words[(bytes.start / 8) as usize..bytes.end.div_ceil(8) as usize];
    let before = words[0].load(Relaxed) & !(u64::MAX << (8 * (bytes.start % 8)));
    let after = words[words.len() - 1].load(Relaxed) >> 8 >> (8 * ((bytes.end - 1) % 8));
    ones(words) - u64::from(before.count_ones() + after.count_ones())
}
