//! The methods that users call, written once over [`Backend`].

use std::io::Write;
use std::ops::Range;
#[cfg(feature = "os")]
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::interface::{AsBackend, Backend};
use super::matches::{Matches, masked};
#[cfg(feature = "os")]
use crate::files::Replace;
use crate::keys::{Hasher, Key, KeyRef, Keys};
use crate::kinds::Filter;
use crate::kinds::engine::STRIP;
use crate::types::{Change, Estimate, Info, Options, Result};

/// The keys that are stored at a time, where the caller wants no answers.
const PIECE: usize = 16 * STRIP;

/// Stores keys that have been checked, and shows `see` the answers for each piece of them.
fn insert_in_pieces<K: Key>(
    filter: &(impl AsBackend + ?Sized),
    keys: &[K],
    mut see: impl FnMut(&[bool]),
) -> Result<()> {
    let mut new = Vec::new();
    for keys in keys.chunks(PIECE) {
        new.clear();
        new.resize(keys.len(), false);
        filter.change_slice(Change::Insert, keys, &mut new).map_err(|stopped| stopped.cause)?;
        see(&new);
    }
    Ok(())
}

fn change_many<K: Key>(
    filter: &(impl AsBackend + ?Sized),
    how: Change,
    keys: &[K],
) -> Result<Vec<bool>> {
    let mut answers = vec![false; keys.len()];
    match filter.change_slice(how, keys, &mut answers) {
        Ok(()) => Ok(answers),
        Err(stopped) => Err(stopped.into_error(answers)),
    }
}

/// What every filter can do.
pub trait Query: AsBackend {
    /// Whether the key may have been stored. `false` is certain; `true` is wrong at the rate.
    #[inline(always)]
    fn contains(&self, key: impl Key) -> Result<bool> {
        self.find_typed(key)
    }

    /// [`contains`](Self::contains) for each key. Several times faster from about 100 keys up.
    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        let mut found = vec![false; keys.len()];
        self.find_slice(keys, &mut found)?;
        Ok(found)
    }

    /// Where the entries match in each of the texts.
    fn matches<T: AsRef<[u8]>>(&self, texts: &[T]) -> Result<Matches> {
        let keys = Vec::from_iter(texts.iter().map(|text| KeyRef::Bytes(text.as_ref())));
        self.backend().find_matches(Keys::Any(&keys)).map(Matches)
    }

    /// The bytes of each match in a text, as [`Matches::spans`] chooses them.
    fn spans(&self, text: impl AsRef<[u8]>) -> Result<Vec<Range<usize>>> {
        Ok(self.matches(&[text])?.spans(0).collect())
    }

    /// The text with a star for each character of any match. Tabs and line endings stay.
    fn mask(&self, text: &str) -> Result<String> {
        Ok(masked(text, self.matches(&[text])?.overlapping(0)))
    }

    /// The filter's settings and state. This reads none of its bits. On Valkey it fails if any
    /// part of the filter is missing.
    fn info(&self) -> Result<Info> {
        self.backend().report()
    }

    /// The key count and the current rate, from reading every bit. On a server it is the
    /// [`quick_estimate`](Self::quick_estimate).
    fn estimate(&self) -> Result<Estimate> {
        self.backend().fullness(true)
    }

    /// The key count and the current rate, from a counter and the error model. It takes
    /// microseconds at any size.
    fn quick_estimate(&self) -> Result<Estimate> {
        self.backend().fullness(false)
    }

    /// The filter's way of hashing, to hash keys in advance. An HTTP server keeps its own, and
    /// another tool's file has that tool's.
    fn hasher(&self) -> Result<Hasher> {
        self.backend().key_hasher()?.ok_or_else(|| self.backend().unsupported("give out its hash"))
    }

    /// Fails with [`Error::Mismatch`](crate::Error::Mismatch) if the filter differs from any option that is set.
    fn expect(&self, options: &Options) -> Result<()> {
        options.expect(&self.info()?)
    }

    /// An empty filter in memory with the same settings and secret, so the two can be merged.
    fn empty_like(&self) -> Result<Filter> {
        self.backend().empty_copy()
    }

    /// Writes the filter to a file, replacing any filter that is there. After a failure or a crash the
    /// path holds the whole old file or the whole new one. Inserts wait meanwhile; lookups go on.
    ///
    /// It fails with [`Code::Exists`](crate::Code::Exists) if the file holds something else. A filter in
    /// memory also refuses a file that another writer has changed since this one was made, or was last
    /// loaded from there or saved there, as that writer's keys would be lost.
    #[cfg(feature = "os")]
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.backend().save_as(path.as_ref(), Replace::Filter)
    }

    /// Writes the filter to a file in one step, whatever that file holds.
    #[cfg(feature = "os")]
    fn force_save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.backend().save_as(path.as_ref(), Replace::Anything)
    }

    /// Like [`save`](Self::save), but fails with [`Error::Exists`](crate::Error::Exists) rather than replace a file.
    #[cfg(feature = "os")]
    fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        self.backend().save_as(path.as_ref(), Replace::Nothing)
    }

    /// Writes the bytes of the filter's file, which hold its secret if it is keyed.
    fn write_to(&self, mut writer: impl Write) -> Result<()> {
        self.backend().write_file(&mut writer)
    }
}

/// What filters that take more keys can do.
///
/// Each insert answers `true` if the key was new, as [`HashSet::insert`] does. A batch with an
/// invalid key is refused whole; one that fails part-way returns [`Error::Partial`](crate::Error::Partial).
///
/// [`HashSet::insert`]: std::collections::HashSet::insert
pub trait Insert: Query {
    /// Stores the key. Of the callers that race to store it, exactly one is told `true` (none, if
    /// it was a false positive).
    #[inline(always)]
    fn insert(&self, key: impl Key) -> Result<bool> {
        self.change_typed(Change::Insert, key)
    }

    /// [`insert`](Self::insert) for each key, in order.
    fn insert_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        change_many(self, Change::Insert, keys)
    }

    /// Stores the keys, and gives no answers. A filter that has a [`hasher`](Query::hasher) then needs no
    /// memory for each key. It still counts its new keys exactly, so repeats do not make it full.
    fn insert_all<K: Key>(&self, keys: &[K]) -> Result<()> {
        if keys.len() > PIECE
            && let Some(hasher) = self.backend().key_hasher()?
        {
            hasher.check_all(keys)?;
            return insert_in_pieces(self, keys, |_| ());
        }
        self.change_slice(Change::Insert, keys, &mut vec![false; keys.len()])
            .map_err(|stopped| stopped.cause)
    }

    /// Stores the key only if it is not reported already. Where keys are never removed and never
    /// expire, this is the same as [`insert`](Self::insert).
    ///
    /// On `elastic`, `counting`, `cuckoo` and `window` filters it differs: a key that is a false positive is not
    /// stored, so it vanishes when the keys that it collided with do, and must not be removed.
    #[inline(always)]
    fn insert_if_absent(&self, key: impl Key) -> Result<bool> {
        self.change_typed(Change::InsertIfAbsent, key)
    }

    /// [`insert_if_absent`](Self::insert_if_absent) for each key, in order.
    fn insert_many_if_absent<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        change_many(self, Change::InsertIfAbsent, keys)
    }

    /// Forgets every key.
    fn clear(&self) -> Result<()> {
        self.backend_to_change()?.remove_all()
    }

    /// Stores the keys, and counts the new ones. It uses every core if the filter has a
    /// [`hasher`](Query::hasher), and otherwise one.
    #[cfg(feature = "os")]
    fn insert_parallel<K: Key + Sync>(&self, keys: &[K]) -> Result<usize>
    where
        Self: Sync,
    {
        let count = |new: &[bool]| new.iter().filter(|&&new| new).count();
        let Some(hasher) = self.backend().key_hasher()? else {
            return Ok(count(&self.insert_many(keys)?));
        };
        hasher.check_all(keys)?;
        let insert_share = |share: &[K]| {
            let mut sum = 0;
            insert_in_pieces(self, share, |new| sum += count(new)).map(|()| sum)
        };
        crate::sys::on_every_core(keys, 4 * STRIP, insert_share).into_iter().sum()
    }
}

/// What `elastic`, `counting` and `cuckoo` filters can do.
///
/// **Remove only what you inserted.** A key that was never inserted may be a false positive, and
/// removing it then removes another key, or part of one.
pub trait Remove: Insert {
    /// Undoes one [`insert`](Insert::insert) of the key. If the key is not reported, it changes
    /// nothing and answers `false`.
    fn remove(&self, key: impl Key) -> Result<bool> {
        self.change_typed(Change::Remove, key)
    }

    /// [`remove`](Self::remove) for each key, in order.
    fn remove_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        change_many(self, Change::Remove, keys)
    }
}

/// What `elastic` and `counting` filters can do.
pub trait Count: Query {
    /// The key's inserts less its removals. Other keys can make that too high, at about the filter's
    /// rate, but never too low, except that it stops at the counters' top of 15 or 255.
    fn count(&self, key: impl Key) -> Result<u32> {
        Ok(self.count_many(&[key])?[0])
    }

    /// [`count`](Self::count) for each key.
    fn count_many<K: Key>(&self, keys: &[K]) -> Result<Vec<u32>> {
        let mut counts = vec![0; keys.len()];
        Keys::with(keys, |keys| self.backend().counts(keys, &mut counts))?;
        Ok(counts)
    }
}

/// What a `window` filter can do, if it was made with [`Options::caller_time()`].
pub trait Expire: Insert {
    /// Tells it the time, to the millisecond, and forgets the keys whose window has ended. Its time
    /// is the greatest that it was told, so a late event counts as now.
    ///
    /// So that one wild timestamp cannot wipe it, a jump past a limit fails with
    /// [`Error::TimeJump`](crate::Error::TimeJump). The first time, and the first after a [`clear`](Insert::clear), may be any.
    fn advance_to(&self, time: SystemTime) -> Result<()> {
        self.backend_to_change()?.set_time(Some(time), None)
    }

    /// Sets that limit, which is saved with the filter. At first it is ten windows.
    fn set_max_jump(&self, limit: Duration) -> Result<()> {
        self.backend_to_change()?.set_time(None, Some(limit))
    }
}

/// Combining filters that have the same kind, size and hash, such as one made by
/// [`Query::empty_like`]. Any difference is refused with [`Error::Mismatch`](crate::Error::Mismatch), which names it.
///
/// Both calls act on every key that `other` held when they began; keys inserted into it meanwhile
/// may or may not count.
pub trait Merge<Other = Self>: AsBackend {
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
pub trait Load: AsBackend + Sized {
    /// Reads a file written by [`Query::save`] or by the `maybeset` command.
    #[cfg(feature = "os")]
    fn load(path: impl AsRef<Path>) -> Result<Self>;

    /// Reads the bytes written by [`Query::write_to`].
    fn from_bytes(bytes: &[u8]) -> Result<Self>;
}
