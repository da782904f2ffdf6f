//! The default kind: one layer of [blocks](crate::blocks), sized in advance.

use crate::blocks::{Blocks, Kernel, Vector, model};
use crate::engine::{Engine, EngineMut, Mode, STRIP, Stopped, in_strips};
use crate::hash::Digest;
use crate::hasher::Route;
use crate::store::{Layer, Shape, Spec, Store};
use crate::{Estimate, Forecast, Key, KeyRef, Kind, Options, Result};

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
    shortcut: Shortcut,
}

/// The cases in which a single call is a few dozen instructions, inlined behind one test: one probe,
/// the cheapest hash, and the vector kernel.
#[derive(Clone, Copy, Debug)]
enum Shortcut {
    Int(Vector),
    Bytes(Vector),
    None,
}

/// The way without a shortcut, kept out of the caller's loop.
#[cold]
#[inline(never)]
fn in_full(call: impl FnOnce() -> Result<bool>) -> Result<bool> {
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
        let spec = options.spec(Kind::Bloom)?;
        Self::from_store(Store::new(spec, shape(&spec))?)
    }

    /// [`insert`](crate::Insert::insert) without the lock, for a filter that is not shared.
    #[inline(always)]
    pub fn insert_mut(&mut self, key: impl Key) -> Result<bool> {
        let new = match self.shortcut(key.as_key()) {
            Some((vector, digest)) => self.blocks().insert_first(vector, digest),
            None => in_full(|| Ok(self.blocks().insert(self.store.admit_one(key)?)))?,
        };
        self.store.locks.count_alone(new);
        Ok(new)
    }

    #[inline(always)]
    fn shortcut(&self, key: KeyRef<'_>) -> Option<(Vector, Digest)> {
        let (vector, route) = match (key, self.shortcut) {
            (KeyRef::Signed(_) | KeyRef::Unsigned(_), Shortcut::Int(vector)) => {
                (vector, Route::Int64)
            }
            (KeyRef::Bytes(_), Shortcut::Bytes(vector)) => (vector, Route::Bytes64),
            _ => return None,
        };
        Some((vector, self.store.hasher().digest_by(route, key)))
    }

    #[inline(always)]
    fn blocks(&self) -> Blocks<'_> {
        Blocks::of(&self.layer)
    }

    /// The hash and the probes. For the commonest, the batch loop itself hashes, so that hashing
    /// overlaps the cache misses.
    fn route(&self) -> (Route, u64) {
        (self.store.hasher().route, self.blocks().geometry.probes)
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
        let mut bloom = Self { layer: store.layer(0)?.clone(), store, shortcut: Shortcut::None };
        bloom.shortcut = match (bloom.route(), Kernel::current().0) {
            ((Route::Int64, 1), Some(vector)) => Shortcut::Int(vector),
            ((Route::Bytes64, 1), Some(vector)) => Shortcut::Bytes(vector),
            _ => Shortcut::None,
        };
        Ok(bloom)
    }

    #[inline(always)]
    fn store(&self) -> &Store {
        &self.store
    }

    fn find(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        self.blocks().find(digests, found);
        Ok(())
    }

    fn scan(&self) -> Result<Estimate> {
        Ok(self.blocks().scan())
    }

    fn tally(&self) -> Result<Estimate> {
        Ok(self.blocks().geometry.tally(self.store.fill()?))
    }

    #[inline(always)]
    fn find_one(&self, digest: Digest) -> Result<bool> {
        Ok(self.blocks().contains(digest))
    }

    #[inline(always)]
    fn find_key(&self, key: impl Key) -> Result<bool> {
        match self.shortcut(key.as_key()) {
            Some((vector, digest)) => Ok(self.blocks().contains_first(vector, digest)),
            None => Ok(in_full(move || self.hash_and_find(key))?),
        }
    }

    fn find_keys<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<(), Stopped> {
        let (hasher, blocks) = (*self.store.hasher(), self.blocks());
        match self.route() {
            (Route::Int64, _) if is_int(keys) => {
                for (keys, found) in keys.chunks(4 * STRIP).zip(found.chunks_mut(4 * STRIP)) {
                    blocks.find_by(keys, found, move |key| {
                        hasher.digest_by(Route::Int64, key.as_key())
                    });
                }
            }
            (Route::Bytes64, 1) if is_bytes(keys) => {
                blocks.find_first(keys, found, move |key| {
                    hasher.digest_by(Route::Bytes64, key.as_key())
                });
            }
            _ => {
                in_strips(&hasher, keys, found, |digests, found| Ok(self.find(digests, found)?))?;
            }
        }
        Ok(())
    }
}

impl EngineMut for Bloom {
    fn put(&self, digests: &[Digest], new: &mut [bool], _: Mode) -> Result<(), Stopped> {
        let blocks = self.blocks();
        blocks.announce(&self.store, digests)?;
        blocks.put(Some(&self.store.locks), digests, new);
        Ok(())
    }

    #[inline(always)]
    fn put_one(&self, digest: Digest, mode: Mode) -> Result<bool> {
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
        if let Some((vector, digest)) = self.shortcut(key.as_key()) {
            self.blocks().prefetch_first(digest);
            if let Some(new) = self.store.locks.one(
                digest,
                #[inline(always)]
                || self.blocks().insert_first(vector, digest),
            ) {
                return Ok(new);
            }
        }
        in_full(move || self.put_one(self.store.admit_one(key)?, mode))
    }

    fn put_keys<K: Key>(&self, keys: &[K], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        let hasher = *self.store.hasher();
        let int = move |key: &K| hasher.digest_by(Route::Int64, key.as_key());
        let bytes = move |key: &K| hasher.digest_by(Route::Bytes64, key.as_key());
        match Some(self.route()).filter(|_| !self.store.must_announce(&self.layer)) {
            Some((Route::Int64, 1)) if is_int(keys) => self.put_directly::<_, 1>(keys, new, int),
            Some((Route::Int64, 2)) if is_int(keys) => self.put_directly::<_, 2>(keys, new, int),
            Some((Route::Bytes64, 1)) if is_bytes(keys) => {
                self.put_directly::<_, 1>(keys, new, bytes);
            }
            Some((Route::Bytes64, 2)) if is_bytes(keys) => {
                self.put_directly::<_, 2>(keys, new, bytes);
            }
            _ => in_strips(&hasher, keys, new, |digests, new| self.put(digests, new, mode))?,
        }
        Ok(())
    }
}
