//! The bits of a RedisBloom filter, carried as the first layer of a `scalable` one.
//!
//! A dump holds no keys, so its *arrays* are probed as RedisBloom probes them. They never change: new keys go to
//! the layers of blocks that follow, and a clear frees the whole layer. The layer is a *directory* of the arrays,
//! and then the arrays end to end.

mod import;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;

pub use import::{Array, Import};

use crate::batch::flags::retain_where;
use crate::batch::pipeline::prefetch;
use crate::keys::Digest;
use crate::store::words::checksum;
use crate::store::{CHUNK, FREE, Layer, Shape, Store};
use crate::types::{Error, Estimate, Result};

/// The directory starts with the number of arrays and their rate. A word for each array follows.
const DIRECTORY_START: usize = 2;

/// The most arrays. RedisBloom halves the rate for each, which a double allows 1,074 times.
pub const MAX_ARRAYS: usize = 2000;
/// The most bits that a key sets in one array. The smallest rate needs 1,075.
pub const MAX_HASHES: u32 = 2000;

/// The keys whose next bit is prefetched before the first of them is read.
const STRIP: usize = 256;

/// Whether a layer is a carried one. A layer of blocks has at least one probe.
pub(super) fn is_carried(shape: &Shape) -> bool {
    matches!(shape.geometry, [0, 0, _, 0])
}

/// One array, by the numbers of its bits in the layer.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: u64,
    bits: u64,
    hashes: u64,
}

impl Span {
    #[inline(always)]
    fn bit(self, digest: Digest, number: u64) -> u64 {
        self.start + digest.place.wrapping_add(number.wrapping_mul(digest.pattern)) % self.bits
    }
}

#[derive(Debug)]
struct Directory {
    /// The newest is first, as it is the largest.
    spans: Vec<Span>,
    rate: f64,
}

impl Directory {
    /// Gives nothing unless it matches the checksum in the layer's geometry, and every array is inside the layer.
    fn read(layer: &Layer) -> Option<Self> {
        let count = layer.data[0].load(Relaxed).min(MAX_ARRAYS as u64) as usize;
        let words = layer.data.get(..DIRECTORY_START + count)?;
        let words = Vec::from_iter(words.iter().map(|word| word.load(Relaxed)));
        let (rate, mut start) = (f64::from_bits(words[1]), 64 * words.len() as u64);
        let mut spans = Vec::with_capacity(count);
        for word in &words[DIRECTORY_START..] {
            let span = Span { start, bits: 8 * (word >> 16), hashes: word & 0xffff };
            (span.bits > 0 && (1..=MAX_HASHES.into()).contains(&span.hashes)).then_some(())?;
            start += span.bits;
            spans.push(span);
        }
        spans.reverse();
        let is_whole = checksum(words) == layer.shape.geometry[2]
            && start <= 8 * layer.shape.bytes
            && (0.0..=1.0).contains(&rate);
        is_whole.then_some(Self { spans, rate })
    }
}

#[derive(Debug)]
pub(super) struct Carried {
    layer: Layer,
    /// It can be read only while the layer is in use.
    directory: OnceLock<Directory>,
}

impl Carried {
    /// The carried layer of a store, if it has one. It refuses one that is out of place.
    pub(super) fn of(store: &Store) -> Result<Option<Self>> {
        let layers = (0..store.layer_count()).map(|index| store.layer(index));
        let layers = layers.collect::<Result<Vec<_>>>()?;
        let (carried, own) = layers.split_at(is_carried(&layers[0].shape).into());
        if own.first().is_none_or(|first| first.role() == FREE)
            || own.iter().any(|layer| is_carried(&layer.shape))
        {
            return Err(Error::damaged(store.path(), "its layers are out of order"));
        }
        let Some(&layer) = carried.first() else { return Ok(None) };
        let carried = Self { layer: layer.clone(), directory: OnceLock::new() };
        carried.directory(store)?;
        Ok(Some(carried))
    }

    /// Its directory, unless the filter has been cleared.
    fn directory(&self, store: &Store) -> Result<Option<&Directory>> {
        if self.layer.role() == FREE {
            return Ok(None);
        }
        if let Some(directory) = self.directory.get() {
            return Ok(Some(directory));
        }
        let read = Directory::read(&self.layer);
        // Another process may have cleared the filter meanwhile.
        fence(Acquire);
        match read {
            Some(read) => Ok(Some(self.directory.get_or_init(|| read))),
            None if self.layer.role() == FREE => Ok(None),
            None => Err(Error::damaged(store.path(), "its list of RedisBloom's layers is wrong")),
        }
    }

    fn spans(&self, store: &Store) -> Result<&[Span]> {
        Ok(self.directory(store)?.map_or(&[], |directory| &directory.spans))
    }

    #[inline(always)]
    fn is_set(&self, bit: u64) -> bool {
        self.layer.data[(bit / 64) as usize].load(Relaxed) >> (bit % 64) & 1 == 1
    }

    #[inline(never)]
    pub(super) fn contains(&self, store: &Store, digest: Digest) -> Result<bool> {
        let holds = |span: &Span| (0..span.hashes).all(|i| self.is_set(span.bit(digest, i)));
        Ok(self.spans(store)?.iter().any(holds))
    }

    /// Sets `found` for those `pending` digests that are here, and takes them off that list.
    #[inline(never)]
    pub(super) fn find_pending(
        &self,
        store: &Store,
        digests: &[Digest],
        pending: &mut Vec<u32>,
        found: &mut [bool],
    ) -> Result<()> {
        for &span in self.spans(store)? {
            pending.chunks(STRIP).for_each(|keys| self.find_in(span, digests, keys, found));
            let flags = Vec::from_iter(pending.iter().map(|&key| found[key as usize]));
            retain_where(pending, &flags, false);
        }
        Ok(())
    }

    /// Each round tests one more bit of the keys whose bits have all been set so far.
    fn find_in(&self, span: Span, digests: &[Digest], keys: &[u32], found: &mut [bool]) {
        let (mut passing, mut bits, mut left) = ([0; STRIP], [0; STRIP], keys.len());
        passing[..left].copy_from_slice(keys);
        for number in 0..span.hashes {
            for (bit, &key) in bits.iter_mut().zip(&passing[..left]) {
                *bit = span.bit(digests[key as usize], number);
                prefetch(self.layer.data.as_ptr().wrapping_add((*bit / 64) as usize));
            }
            let mut kept = 0;
            for index in 0..left {
                passing[kept] = passing[index];
                kept += usize::from(self.is_set(bits[index]));
            }
            left = kept;
            if left == 0 {
                return;
            }
        }
        passing[..left].iter().for_each(|&key| found[key as usize] = true);
    }

    /// Names a word in each chunk that a lookup of these digests may read.
    pub(super) fn words_read(
        &self,
        store: &Store,
        digests: &[Digest],
        visit: &mut dyn FnMut(usize),
    ) {
        // A lookup reports a directory that is wrong.
        for &span in self.spans(store).unwrap_or_default() {
            let (first, last) = (span.start / 64, (span.start + span.bits - 1) / 64);
            let mut visit = |word: u64| visit(word as usize);
            if span.bits / (8 * CHUNK as u64) < digests.len() as u64 * span.hashes {
                (first..last).step_by(CHUNK / 8).chain([last]).for_each(visit);
                continue;
            }
            for &digest in digests {
                (0..span.hashes).for_each(|number| visit(span.bit(digest, number) / 64));
            }
        }
    }

    /// The keys that RedisBloom counted, unless the filter has been cleared.
    pub(super) fn keys(&self) -> Option<u64> {
        (self.layer.role() != FREE).then(|| self.layer.fill())
    }

    /// Its keys, and the rate that its bits give. It is `None` after a clear.
    pub(super) fn estimate(&self, store: &Store) -> Result<Option<Estimate>> {
        let keys = self.layer.fill() as f64;
        Ok(self.directory(store)?.map(|directory| Estimate { keys, rate: directory.rate }))
    }

    /// Forgets its keys, for a caller that excludes other writers.
    pub(super) fn free(&self, store: &Store) -> Result<()> {
        if self.layer.role() == FREE { Ok(()) } else { store.free_layer(&self.layer) }
    }
}
