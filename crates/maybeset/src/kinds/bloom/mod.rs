//! The default kind: a layer of [blocks](crate::blocks) that is sized in advance, and more if it fills.

pub(crate) mod growth;

use std::sync::OnceLock;

use super::engine::{Engine, Mode, STRIP, in_strips};
use super::limit;
use super::series::{self, Growth, Series};
use crate::blocks::{Blocks, Geometry, Kernel, Vector, model};
use crate::keys::{Digest, HashPath, Hasher, Key, KeyRef};
use crate::store::{Definition, Layer, Locks, Shape, Spec, Store};
use crate::types::{Abilities, Estimate, Forecast, Info, Kind, Options, Result, Stopped, WhenFull};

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
    moves_keys: false,
    has_shards: true,
    when_full: &[WhenFull::Grow, WhenFull::Refuse, WhenFull::Overfill],
    max_layers: growth::MAX_LAYERS,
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
/// In memory it goes on taking keys past its capacity and loses none, but its rate rises;
/// [`Info::overfull`] and [`Query::quick_estimate`] tell. In a file it adds layers instead, and keeps its
/// rate. [`Options::when_full`] chooses either, or a refusal.
///
/// [`Info::overfull`]: crate::Info::overfull
/// [`Options::when_full`]: Options::when_full()
/// [`Query::quick_estimate`]: crate::Query::quick_estimate
#[derive(Debug)]
pub struct Bloom {
    store: Store,
    layer: Layer,
    fast_path: FastPath,
    /// See [`growth::first_limit`]. Only a filter that may grow works it out.
    first_limit: OnceLock<u64>,
}

/// The cases in which a single call is a few dozen instructions, inlined behind one test: one probe,
/// the cheapest hash, the vector kernel, and a filter that will never grow.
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

/// Hashes an integer in the batch loop. It has a copy of the hasher, which the loop's stores cannot change.
#[inline(always)]
fn int_digest<K: Key>(&hasher: &Hasher) -> impl Fn(&K) -> Digest + Copy {
    #[inline(always)]
    move |key| hasher.digest_by(HashPath::Int64, key.as_key())
}

/// Hashes text in the batch loop. Unless it is forced, the compiler leaves a call there.
#[inline(always)]
fn bytes_digest<K: Key>(&hasher: &Hasher) -> impl Fn(&K) -> Digest + Copy {
    #[inline(always)]
    move |key| hasher.digest_by(HashPath::Bytes64, key.as_key())
}

pub(crate) fn shape(spec: &Spec) -> Shape {
    let shard_bits = spec.shard_bits().unwrap_or(0);
    model::size_in_shards(spec.capacity, spec.probe_rate(), shard_bits).shape(spec.capacity)
}

/// The forecast for one that grows.
pub(crate) fn grown_forecast(spec: &Spec, keys: u64) -> Option<Forecast> {
    series::forecast(spec, shape(spec), growth::next_shape, keys)
}

/// The forecast for one that overfills.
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
            None if !self.store.overfills() || self.store.hasher().has_features() => {
                return slow_path(|| self.put_key(key, Mode::Always));
            }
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

    /// Whether it has had further layers.
    #[inline(always)]
    fn has_grown(&self) -> bool {
        !self.store.is_fixed() && self.store.layer_count() > 1
    }

    fn growth(&self) -> Growth {
        Growth {
            first_limit: *self.first_limit.get_or_init(|| growth::first_limit(&self.layer.shape)),
            next_shape: match self.store.when_full() {
                WhenFull::Refuse => |_, _, _| None,
                _ => growth::next_shape,
            },
        }
    }

    /// Inserts keys in the first layer with hashing inside the loop, if there is such a loop for them.
    /// It takes the stripes that it needs from `locks`, unless the caller holds them.
    #[inline(always)]
    fn try_put_directly<K: Key>(
        &self,
        locks: Option<&Locks>,
        keys: &[K],
        new: &mut [bool],
    ) -> bool {
        #[inline(always)]
        fn put<K, const PROBES: usize>(
            (blocks, locks): (Blocks<'_>, Option<&Locks>),
            keys: &[K],
            new: &mut [bool],
            digest: impl Fn(&K) -> Digest + Copy,
        ) {
            for (keys, new) in keys.chunks(4 * STRIP).zip(new.chunks_mut(4 * STRIP)) {
                blocks.put_probes::<_, PROBES>(locks, keys, new, digest);
            }
        }
        let (hasher, into) = (self.store.hasher(), (self.blocks(), locks));
        let (int, bytes) = (int_digest(hasher), bytes_digest(hasher));
        match self.path() {
            // Marking chunks dirty needs the digests in advance.
            _ if self.store.must_mark_dirty(&self.layer) => return false,
            _ if locks.is_some_and(|locks| locks.suit_single_keys(keys.len())) => return false,
            (HashPath::Int64, 1) if is_int(keys) => put::<_, 1>(into, keys, new, int),
            (HashPath::Int64, 2) if is_int(keys) => put::<_, 2>(into, keys, new, int),
            (HashPath::Bytes64, 1) if is_bytes(keys) => put::<_, 1>(into, keys, new, bytes),
            (HashPath::Bytes64, 2) if is_bytes(keys) => put::<_, 2>(into, keys, new, bytes),
            _ => return false,
        }
        true
    }

    /// Whether the first layer is the only one, and has room for this many new keys. The caller holds
    /// every lock.
    fn has_room_for(&self, keys: usize) -> bool {
        !self.has_grown()
            && self.layer.fill().saturating_add(keys as u64) <= self.growth().first_limit
    }

    fn put_in_first(
        &self,
        locks: Option<&Locks>,
        digests: &[Digest],
        new: &mut [bool],
    ) -> Result<()> {
        self.blocks().mark_dirty(&self.store, digests)?;
        self.blocks().put(locks, digests, new);
        Ok(())
    }
}

impl Engine for Bloom {
    fn from_store(store: Store) -> Result<Self> {
        store.expect_kind(Kind::Bloom)?;
        let layer = store.layer(0)?.clone();
        let vector = Kernel::current().0.filter(|_| store.is_fixed());
        let fast_path = match (store.hasher().path, Blocks::of(&layer).geometry.probes, vector) {
            (HashPath::Int64, 1, Some(vector)) => FastPath::Int(vector),
            (HashPath::Bytes64, 1, Some(vector)) => FastPath::Bytes(vector),
            _ => FastPath::None,
        };
        Ok(Self { store, layer, fast_path, first_limit: OnceLock::new() })
    }

    #[inline(always)]
    fn describe(&self, info: &mut Info) -> Result<()> {
        (info.bits, info.hashes) = (Some(8 * info.bytes), Some(self.blocks().geometry.hashes()));
        self.describe_fill(info)
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn into_store(self) -> Store {
        self.store
    }

    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        if self.has_grown() {
            return Series::of(&self.store).find(digests, found);
        }
        self.blocks().find(digests, found);
        Ok(())
    }

    fn words_read(&self, layer: &Layer, digests: &[Digest], visit: &mut dyn FnMut(usize)) {
        Blocks::of(layer).words(digests).for_each(visit);
    }

    fn estimate_from_bits(&self) -> Result<Estimate> {
        Series::of(&self.store).sum(series::estimate_from_bits)
    }

    fn estimate_from_fill(&self) -> Result<Estimate> {
        match self.has_grown() {
            true => Series::of(&self.store).sum(series::estimate_from_fill),
            false => Ok(model::estimate(self.blocks().geometry, self.store.fill()?)),
        }
    }

    fn grown_bytes(&self, keys: u64) -> Result<Option<u64>> {
        if self.store.overfills() {
            return Ok(None);
        }
        Series::of(&self.store).grown_bytes(self.growth(), keys)
    }

    /// One that may grow or refuse has a single stripe, as the order of all its keys decides when it does.
    fn part_count(&self) -> usize {
        self.store.locks.count().max(1)
    }

    fn clear_layers(&self) -> Result<()> {
        Series::of(&self.store).clear()
    }

    #[inline(always)]
    fn find_digest(&self, digest: Digest) -> Result<bool> {
        match self.has_grown() {
            true => Series::of(&self.store).contains(digest),
            false => Ok(self.blocks().contains(digest)),
        }
    }

    #[inline(always)]
    fn find_key(&self, key: impl Key) -> Result<bool> {
        match self.fast_path(key.as_key()) {
            Some((vector, digest)) => Ok(self.blocks().contains_first(vector, digest)),
            None => Ok(slow_path(move || self.hash_and_find(key))?),
        }
    }

    fn find_keys<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<(), Stopped> {
        let (hasher, blocks) = (self.store.hasher(), self.blocks());
        match (!self.has_grown()).then(|| self.path()) {
            Some((HashPath::Int64, _)) if is_int(keys) => {
                for (keys, found) in keys.chunks(4 * STRIP).zip(found.chunks_mut(4 * STRIP)) {
                    blocks.find_by(keys, found, int_digest(hasher));
                }
            }
            Some((HashPath::Bytes64, 1)) if is_bytes(keys) => {
                blocks.find_first(keys, found, bytes_digest(hasher));
            }
            _ => {
                in_strips(hasher, keys, found, |digests, found| {
                    Ok(self.find_digests(digests, found)?)
                })?;
            }
        }
        Ok(())
    }

    fn put_digests(&self, digests: &[Digest], new: &mut [bool], _: Mode) -> Result<(), Stopped> {
        if self.store.overfills() {
            return Ok(self.put_in_first(Some(&self.store.locks), digests, new)?);
        }
        let held = self.store.locks.all();
        if self.has_room_for(digests.len()) {
            return Ok(self.put_in_first(None, digests, new)?);
        }
        if !self.has_grown() && self.store.when_full() == WhenFull::Refuse {
            let rate_at = |keys| model::rate(self.blocks().geometry, keys);
            let put = |digests: &[Digest], new: &mut [bool]| self.put_in_first(None, digests, new);
            return limit::put_or_refuse(self, rate_at, digests, new, put);
        }
        if !self.has_grown() {
            limit::expect_near_its_rate(self)?;
        }
        drop(held);
        Series::of(&self.store).put(self.growth(), digests, new)
    }

    #[inline(always)]
    fn put_digest(&self, digest: Digest, mode: Mode) -> Result<bool> {
        if !self.store.overfills() {
            let new = Series::of(&self.store).try_put_one(self.growth(), digest)?;
            return new.map_or_else(|| self.put_as_batch(digest, mode), Ok);
        }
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
        slow_path(move || self.hash_and_put(key, mode))
    }

    fn put_keys<K: Key>(&self, keys: &[K], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        let held = (!self.store.overfills()).then(|| self.store.locks.all());
        let locks = held.is_none().then_some(&self.store.locks);
        if (held.is_none() || self.has_room_for(keys.len()))
            && self.try_put_directly(locks, keys, new)
        {
            return Ok(());
        }
        drop(held);
        in_strips(self.store.hasher(), keys, new, |digests, new| {
            self.put_digests(digests, new, mode)
        })
    }
}
