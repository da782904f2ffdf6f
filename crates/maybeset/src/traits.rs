//! The methods that filters share, and their one implementation for every kind.

use std::io::Write;
use std::num::NonZero;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::engine::{
    Engine, EngineMut, EngineRemove, Mode, STRIP, answer, by_candidates, in_strips,
};
use crate::file::{Replace, snapshot};
use crate::store::Store;
use crate::{Error, Estimate, Filter, Hasher, Info, Key, Options, Result};

/// Keeps the traits to maybeset's own types, so that they can gain methods.
pub trait Sealed {}

impl<E: Engine> Sealed for E {}
impl Sealed for crate::FilterFile {}

/// What every filter can do.
pub trait Query: Sealed {
    /// Whether the key may have been stored. `false` is certain; `true` is wrong at the rate.
    fn contains(&self, key: impl Key) -> Result<bool>;

    /// [`contains`](Self::contains) for each key. Several times faster from about 100 keys up.
    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>>;

    /// The filter's settings and state. This reads none of its bits.
    fn info(&self) -> Result<Info>;

    /// The key count and the current rate, from reading every bit.
    fn estimate(&self) -> Result<Estimate>;

    /// The key count and the current rate, from a counter and the error model. It takes
    /// microseconds at any size.
    fn quick_estimate(&self) -> Result<Estimate>;

    /// The filter's way of hashing, to hash keys in advance.
    fn hasher(&self) -> Result<Hasher>;

    /// Fails with [`Error::Mismatch`] if the filter differs from any option that is set.
    fn expect(&self, options: &Options) -> Result<()> {
        options.expect(&self.info()?)
    }

    /// An empty filter in memory with the same settings and secret, so the two can be merged.
    fn empty_like(&self) -> Result<Filter>;

    /// Writes the filter to a file, replacing any that is there. After a failure or a crash the
    /// path holds the whole old file or the whole new one. Inserts wait meanwhile; lookups go on.
    fn save(&self, path: impl AsRef<Path>) -> Result<()>;

    /// Like [`save`](Self::save), but fails with [`Error::Exists`] rather than replace a file.
    fn save_new(&self, path: impl AsRef<Path>) -> Result<()>;

    /// Writes the bytes of the filter's file, which hold its secret if it is keyed.
    fn write_to(&self, writer: impl Write) -> Result<()>;
}

/// What filters that take more keys can do.
///
/// Each insert answers `true` if the key was new, as [`HashSet::insert`] does. A batch with an
/// invalid key is refused whole; one that fails part-way returns [`Error::Partial`].
///
/// [`HashSet::insert`]: std::collections::HashSet::insert
pub trait Insert: Query {
    /// Stores the key. Of the callers that race to store it, exactly one is told `true` (none, if
    /// it was a false positive).
    fn insert(&self, key: impl Key) -> Result<bool>;

    /// [`insert`](Self::insert) for each key, in order.
    fn insert_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>>;

    /// Stores the key only if it is not reported already. Where keys are never removed and never
    /// expire, this is the same as [`insert`](Self::insert).
    ///
    /// On `counting`, `cuckoo` and `window` filters it differs: a key that is a false positive is not
    /// stored, so it vanishes when the keys that it collided with do, and must not be removed.
    fn insert_if_absent(&self, key: impl Key) -> Result<bool>;

    /// [`insert_if_absent`](Self::insert_if_absent) for each key, in order.
    fn insert_many_if_absent<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>>;

    /// Forgets every key.
    fn clear(&self) -> Result<()>;

    /// Stores the keys using every core, and counts the new ones.
    fn insert_parallel<K: Key + Sync>(&self, keys: &[K]) -> Result<usize>
    where
        Self: Sync,
    {
        self.hasher()?.check_all(keys)?;
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        let insert_share = |share: &[K]| {
            share.chunks(16 * STRIP).try_fold(0, |count, keys| match self.insert_many(keys) {
                Ok(new) => Ok(count + new.iter().filter(|&&new| new).count()),
                Err(Error::Partial { cause, .. }) => Err(*cause),
                Err(error) => Err(error),
            })
        };
        std::thread::scope(|scope| {
            let mut shares = keys.chunks(keys.len().div_ceil(threads).max(4 * STRIP));
            let own = shares.next().unwrap_or_default();
            let workers: Vec<_> =
                shares.map(|keys| scope.spawn(move || insert_share(keys))).collect();
            workers.into_iter().try_fold(insert_share(own)?, |count, worker| {
                Ok(count
                    + worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
            })
        })
    }
}

/// What `counting` and `cuckoo` filters can do.
///
/// **Remove only what you inserted.** A key that was never inserted may be a false positive, and
/// removing it then removes another key, or part of one.
pub trait Remove: Insert {
    /// Undoes one [`insert`](Insert::insert) of the key. If the key is not reported, it changes
    /// nothing and answers `false`.
    fn remove(&self, key: impl Key) -> Result<bool> {
        Ok(self.remove_many(&[key])?[0])
    }

    /// [`remove`](Self::remove) for each key, in order.
    fn remove_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>>;
}

/// What a `counting` filter can do.
pub trait Count: Query {
    /// The key's inserts less its removals. Other keys can make that too high, at about the filter's
    /// rate, but never too low, except that it stops at the counters' top of 15 or 255.
    fn count(&self, key: impl Key) -> Result<u32> {
        Ok(self.count_many(&[key])?[0])
    }

    /// [`count`](Self::count) for each key.
    fn count_many<K: Key>(&self, keys: &[K]) -> Result<Vec<u32>>;
}

/// What a `window` filter can do, if it was made with [`Options::caller_time`].
pub trait Expire: Insert {
    /// Tells it the time, to the millisecond, and forgets the keys whose window has ended. Its time
    /// is the greatest that it was told, so a late event counts as now.
    ///
    /// So that one wild timestamp cannot wipe it, a jump past a limit fails with
    /// [`Error::TimeJump`]. The first time, and the first after a [`clear`](Insert::clear), may be any.
    fn advance_to(&self, time: SystemTime) -> Result<()>;

    /// Sets that limit, which is saved with the filter. At first it is ten windows.
    fn set_max_jump(&self, limit: Duration) -> Result<()>;
}

/// Combining filters that have the same kind, size and hash, such as one made by
/// [`Query::empty_like`]. Any difference is refused with [`Error::Mismatch`], which names it.
///
/// Both calls act on every key that `other` held when they began; keys inserted into it meanwhile
/// may or may not count.
pub trait Merge<Other = Self>: Sealed {
    /// Adds the keys of `other`. The bits are those of one filter given both sets of keys.
    fn union_with(&self, other: &Other) -> Result<()>;

    /// Keeps the keys that `other` holds too. The rate is no worse than in either filter, but the
    /// estimated key count is too high, as some bits of other keys remain.
    fn intersect_with(&self, other: &Other) -> Result<()>;
}

/// Reading a saved filter into memory. Every checksum is verified.
///
/// To use a big file without reading it, or to change one in place, see
/// [`FilterFile`](crate::FilterFile).
pub trait Load: Sealed + Sized {
    /// Reads a file written by [`Query::save`] or by the `maybeset` command.
    fn load(path: impl AsRef<Path>) -> Result<Self>;

    /// Reads the bytes written by [`Query::write_to`].
    fn from_bytes(bytes: &[u8]) -> Result<Self>;
}

impl<E: Engine> Query for E {
    #[inline(always)]
    fn contains(&self, key: impl Key) -> Result<bool> {
        self.find_key(key)
    }

    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        if self.store().hasher().rule.name.covers() {
            return by_candidates(self.store(), keys, |digests, found| self.find(digests, found));
        }
        self.store().hasher().check_all(keys)?;
        let mut found = vec![false; keys.len()];
        self.find_keys(keys, &mut found).map_err(|stopped| stopped.cause)?;
        Ok(found)
    }

    fn info(&self) -> Result<Info> {
        let mut info = self.store().info()?;
        self.describe(&mut info)?;
        Ok(info)
    }

    fn estimate(&self) -> Result<Estimate> {
        Ok(self.store().for_a_key(self.scan()?))
    }

    fn quick_estimate(&self) -> Result<Estimate> {
        Ok(self.store().for_a_key(self.tally()?))
    }

    fn hasher(&self) -> Result<Hasher> {
        Ok(*self.store().hasher())
    }

    fn empty_like(&self) -> Result<Filter> {
        Filter::from_store(self.blank()?)
    }

    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        snapshot::stage(self.store(), path.as_ref())?.publish(Replace::Yes)
    }

    fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        snapshot::stage(self.store(), path.as_ref())?.publish(Replace::No)
    }

    fn write_to(&self, mut writer: impl Write) -> Result<()> {
        snapshot::write(self.store(), &mut writer, "(stream)".as_ref())
    }
}

impl<E: EngineMut> Insert for E {
    #[inline(always)]
    fn insert(&self, key: impl Key) -> Result<bool> {
        self.put_key(key, Mode::Always)
    }

    fn insert_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.store().admit(keys)?;
        answer(keys, |new| self.put_keys(keys, new, Mode::Always))
    }

    #[inline(always)]
    fn insert_if_absent(&self, key: impl Key) -> Result<bool> {
        self.put_key(key, Mode::IfAbsent)
    }

    fn insert_many_if_absent<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.store().admit(keys)?;
        answer(keys, |new| self.put_keys(keys, new, Mode::IfAbsent))
    }

    fn clear(&self) -> Result<()> {
        self.wipe()
    }
}

impl<E: EngineRemove> Remove for E {
    fn remove_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        let hasher = self.store().hasher();
        hasher.check_all(keys)?;
        answer(keys, |removed| {
            in_strips(hasher, keys, removed, |digests, removed| self.take(digests, removed))
        })
    }
}

impl<E: Engine> Load for E {
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_store(snapshot::load(path.as_ref())?)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_store(Store::read(&mut &*bytes, bytes.len() as u64, "(bytes)".as_ref())?)
    }
}
