//! The default kind: one layer of [blocks](crate::blocks), sized in advance.

use super::engine::{Engine, Mode, STRIP, in_strips};
use super::series;
use crate::blocks::{Blocks, Geometry, Kernel, Vector, model};
use crate::keys::{Digest, HashPath, Key, KeyRef};
use crate::store::{Definition, Layer, Shape, Spec, Store};
use crate::types::{Abilities, Estimate, Forecast, Kind, Options, Result, Stopped};

pub(super) static DEFINITION: Definition = Definition {
    kind: Kind::Bloom,
    abilities: Abilities {
        insert: true,
        remove: false,
        count: false,
        clear: true,
        merge: true,
        set_time: false,
    },
    forgets: false,
    has_shards: true,
    max_layers: 1,
    keeps_a_layer: true,
    default_capacity: None,
    most_keys: None,
    parameters: |_| Ok([0; 2]),
    accepts_parameters: |parameters| parameters == [0; 2],
    first_shape: |spec| Some(shape(spec)),
    accepts_shape: |_, shape| Geometry::accepts(shape),
    stripes: |shape| Geometry::of(shape).stripes(),
    fill_from_bits: series::fill_from_bits,
    forecast: |spec, keys| Some(forecast(spec, keys)),
};

/// The fastest filter, for a key count that is known in advance.
///
/// A key touches one cache line at rate 1e-2, two at 1e-4 and three at 1e-9. From 10,000 keys up it
/// takes at most 1.15 times the bits of a textbook Bloom filter, for rates from 0.03 to 1e-9.
///
/// Past its capacity it still takes keys and loses none, but its rate rises; [`Info::overfull`] and
/// [`Query::quick_estimate`] tell.
///
/// [`Info::overfull`]: crate::Info::overfull
/// [`Query::quick_estimate`]: crate::Query::quick_estimate
#[derive(Debug)]
pub struct Bloom {
    store: Store,
    layer: Layer,
    fast_path: FastPath,
}

/// The cases in which a single call is a few dozen instructions, inlined behind one test: one probe,
/// the cheapest hash, and the vector kernel.
#[derive(Clone, Copy, Debug)]
enum FastPath {
    Int(Vector),
    Bytes(Vector),
    None,
}

/// Keeps the general case out of the caller's loop.
#[cold]
#[inline(never)]
fn slow_path(call: impl FnOnce() -> Result<bool>) -> Result<bool> {
    call()
}

/// Whether the first key is an integer. For most key types the compiler knows, and so drops the loops
/// that they cannot use.
#[inline(always)]
fn is_int<K: Key>(keys: &[K]) -> bool {
    matches!(keys.first().map(Key::as_key), Some(KeyRef::Signed(_) | KeyRef::Unsigned(_)))
}

#[inline(always)]
fn is_bytes<K: Key>(keys: &[K]) -> bool {
    matches!(keys.first().map(Key::as_key), Some(KeyRef::Bytes(_)))
}

pub(crate) fn shape(spec: &Spec) -> Shape {
    let shard_bits = spec.shard_bits().unwrap_or(0);
    model::size_in_shards(spec.capacity, spec.probe_rate(), shard_bits).shape(spec.capacity)
}

pub(super) fn forecast(spec: &Spec, keys: u64) -> Forecast {
    model::forecast(&shape(spec), keys as f64)
}

impl Bloom {
    /// A filter of byte keys that keeps `rate` with up to `capacity` keys.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Self::from_options(&Options::new().capacity(capacity).rate(rate))
    }

    /// A filter with the given options, which must include a capacity.
    pub fn from_options(options: &Options) -> Result<Self> {
        Self::from_store(DEFINITION.empty_store(options)?)
    }

    /// [`insert`](crate::Insert::insert) without the lock, for a filter that is not shared.
    #[inline(always)]
    pub fn insert_mut(&mut self, key: impl Key) -> Result<bool> {
        let new = match self.fast_path(key.as_key()) {
            Some((vector, digest)) => self.blocks().insert_first(vector, digest),
            None => slow_path(|| Ok(self.blocks().insert(self.store.prepare_key(key)?)))?,
        };
        self.store.locks.count_alone(new);
        Ok(new)
    }

    #[inline(always)]
    fn fast_path(&self, key: KeyRef<'_>) -> Option<(Vector, Digest)> {
        let (vector, path) = match (key, self.fast_path) {
            (KeyRef::Signed(_) | KeyRef::Unsigned(_), FastPath::Int(vector)) => {
                (vector, HashPath::Int64)
            }
            (KeyRef::Bytes(_), FastPath::Bytes(vector)) => (vector, HashPath::Bytes64),
            _ => return None,
        };
        Some((vector, self.store.hasher().digest_by(path, key)))
    }

    #[inline(always)]
    fn blocks(&self) -> Blocks<'_> {
        Blocks::of(&self.layer)
    }

    /// Its way of hashing and its number of probes. For the commonest pairs the batch loop does the
    /// hashing itself, so that hashing overlaps the cache misses.
    fn path(&self) -> (HashPath, u64) {
        (self.store.hasher().path, self.blocks().geometry.probes)
    }

    /// Inserts with hashing inside the loop.
    #[inline(always)]
    fn put_directly<K: Key, const PROBES: usize>(
        &self,
        keys: &[K],
        new: &mut [bool],
        digest: impl Fn(&K) -> Digest + Copy,
    ) {
        for (keys, new) in keys.chunks(4 * STRIP).zip(new.chunks_mut(4 * STRIP)) {
            self.blocks().put_probes::<_, PROBES>(Some(&self.store.locks), keys, new, digest);
        }
    }
}

impl Engine for Bloom {
    fn from_store(store: Store) -> Result<Self> {
        store.expect_kind(Kind::Bloom)?;
        let mut bloom = Self { layer: store.layer(0)?.clone(), store, fast_path: FastPath::None };
        bloom.fast_path = match (bloom.path(), Kernel::current().0) {
            ((HashPath::Int64, 1), Some(vector)) => FastPath::Int(vector),
            ((HashPath::Bytes64, 1), Some(vector)) => FastPath::Bytes(vector),
            _ => FastPath::None,
        };
        Ok(bloom)
    }

    #[inline(always)]
    fn store(&self) -> &Store {
        &self.store
    }

    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        self.blocks().find(digests, found);
        Ok(())
    }

    fn estimate_from_bits(&self) -> Result<Estimate> {
        Ok(self.blocks().scan())
    }

    fn estimate_from_fill(&self) -> Result<Estimate> {
        Ok(model::estimate(self.blocks().geometry, self.store.fill()?))
    }

    #[inline(always)]
    fn find_digest(&self, digest: Digest) -> Result<bool> {
        Ok(self.blocks().contains(digest))
    }

    #[inline(always)]
    fn find_key(&self, key: impl Key) -> Result<bool> {
        match self.fast_path(key.as_key()) {
            Some((vector, digest)) => Ok(self.blocks().contains_first(vector, digest)),
            None => Ok(slow_path(move || self.hash_and_find(key))?),
        }
    }

    fn find_keys<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<(), Stopped> {
        let (hasher, blocks) = (*self.store.hasher(), self.blocks());
        match self.path() {
            (HashPath::Int64, _) if is_int(keys) => {
                for (keys, found) in keys.chunks(4 * STRIP).zip(found.chunks_mut(4 * STRIP)) {
                    blocks.find_by(keys, found, move |key| {
                        hasher.digest_by(HashPath::Int64, key.as_key())
                    });
                }
            }
            (HashPath::Bytes64, 1) if is_bytes(keys) => {
                blocks.find_first(keys, found, move |key| {
                    hasher.digest_by(HashPath::Bytes64, key.as_key())
                });
            }
            _ => {
                in_strips(&hasher, keys, found, |digests, found| {
                    Ok(self.find_digests(digests, found)?)
                })?;
            }
        }
        Ok(())
    }

    fn put_digests(&self, digests: &[Digest], new: &mut [bool], _: Mode) -> Result<(), Stopped> {
        let blocks = self.blocks();
        blocks.mark_dirty(&self.store, digests)?;
        blocks.put(Some(&self.store.locks), digests, new);
        Ok(())
    }

    #[inline(always)]
    fn put_digest(&self, digest: Digest, mode: Mode) -> Result<bool> {
        match self.store.locks.one(
            digest,
            #[inline(always)]
            || self.blocks().insert(digest),
        ) {
            Some(new) => Ok(new),
            None => self.put_as_batch(digest, mode),
        }
    }

    #[inline(always)]
    fn put_key(&self, key: impl Key, mode: Mode) -> Result<bool> {
        if let Some((vector, digest)) = self.fast_path(key.as_key()) {
            self.blocks().prefetch_first(digest);
            if let Some(new) = self.store.locks.one(
                digest,
                #[inline(always)]
                || self.blocks().insert_first(vector, digest),
            ) {
                return Ok(new);
            }
        }
        slow_path(move || self.put_digest(self.store.prepare_key(key)?, mode))
    }

    fn put_keys<K: Key>(&self, keys: &[K], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        let hasher = *self.store.hasher();
        let int = move |key: &K| hasher.digest_by(HashPath::Int64, key.as_key());
        let bytes = move |key: &K| hasher.digest_by(HashPath::Bytes64, key.as_key());
        // Marking chunks dirty needs the digests in advance.
        let path = (!self.store.must_mark_dirty(&self.layer)).then(|| self.path());
        match path {
            Some((HashPath::Int64, 1)) if is_int(keys) => self.put_directly::<_, 1>(keys, new, int),
            Some((HashPath::Int64, 2)) if is_int(keys) => self.put_directly::<_, 2>(keys, new, int),
            Some((HashPath::Bytes64, 1)) if is_bytes(keys) => {
                self.put_directly::<_, 1>(keys, new, bytes);
            }
            Some((HashPath::Bytes64, 2)) if is_bytes(keys) => {
                self.put_directly::<_, 2>(keys, new, bytes);
            }
            _ => {
                in_strips(&hasher, keys, new, |digests, new| self.put_digests(digests, new, mode))?
            }
        }
        Ok(())
    }
}
