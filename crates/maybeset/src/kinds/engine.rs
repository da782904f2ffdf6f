//! What a kind implements: operations on digests.

use std::time::{Duration, SystemTime};

use super::merge::{self, Combine};
use super::texts;
use crate::keys::{Digest, Hasher, Key};
use crate::store::{Layer, Store};
use crate::types::{Ability, Change, Estimate, Info, Result, Stopped};

/// Keys hashed and probed at a time: their digests stay in the second-level cache, and a lock is
/// held for tens of microseconds.
pub(crate) const STRIP: usize = 4096;

/// What an insert does with a key that is already reported. It matters only where keys can be
/// removed or can expire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Always,
    IfAbsent,
}

impl Mode {
    #[inline(always)]
    pub(crate) fn of(insert: Change) -> Self {
        if insert == Change::Insert { Self::Always } else { Self::IfAbsent }
    }
}

/// A kind's operations. Those of an ability that the kind lacks keep their defaults, which refuse.
/// The methods for keys and for single digests are there to be overridden by faster ones.
///
/// It is `pub` only so that public impls may name it. Its module is private.
pub trait Engine: Sized + Send + Sync + 'static {
    /// Wraps a store of this kind whose layers its definition accepts.
    fn from_store(store: Store) -> Result<Self>;

    fn store(&self) -> &Store;

    fn into_store(self) -> Store;

    /// An empty store in memory with the same settings.
    fn empty_store(&self) -> Result<Store> {
        self.empty_store_from(0)
    }

    /// An empty store in memory with the same settings, which starts with a layer like the one at this index.
    fn empty_store_from(&self, first: usize) -> Result<Store> {
        let mut store =
            Store::new(self.store().spec().clone(), Some(self.store().layer(first)?.shape))?;
        store.limit(self.store().header().when_full(), false)?;
        Ok(store)
    }

    /// Adds what is particular to the kind. The default suits one whose fill counts its new keys.
    fn describe(&self, info: &mut Info) -> Result<()> {
        self.describe_fill(info)
    }

    /// Sets `overfull` for a kind whose fill counts its new keys.
    fn describe_fill(&self, info: &mut Info) -> Result<()> {
        let (store, rate) = (self.store(), || Ok(self.estimate_from_fill()?.rate));
        info.overfull = store.spec().is_overfull(info.layers, store.fill()?, rate)?;
        Ok(())
    }

    /// The estimate from reading every bit.
    fn estimate_from_bits(&self) -> Result<Estimate>;

    /// The inserts that it holds and that its fill counters leave out.
    fn uncounted_copies(&self) -> Result<u64> {
        Ok(0)
    }

    /// The estimate from the fill counters and the error model.
    fn estimate_from_fill(&self) -> Result<Estimate>;

    /// Sets `found[i]` to whether `digests[i]` is reported.
    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()>;

    /// Names each word of a layer that a lookup of these digests may read, or one in the same chunk.
    fn words_read(&self, layer: &Layer, digests: &[Digest], visit: &mut dyn FnMut(usize));

    /// Sets `counts[i]` to the inserts of `digests[i]`.
    fn count_digests(&self, _digests: &[Digest], _counts: &mut [u32]) -> Result<()> {
        Err(Ability::Count.missing_in(self.store().spec().kind()))
    }

    /// Stores the digests in order, and sets `new[i]` to whether `digests[i]` was absent.
    fn put_digests(&self, _digests: &[Digest], _new: &mut [bool], _: Mode) -> Result<(), Stopped> {
        Err(Ability::Insert.missing_in(self.store().spec().kind()).into())
    }

    /// Stores digests that were absent at an earlier lookup, even if they have since become false positives.
    fn put_absent(&self, digests: &[Digest]) -> Result<()> {
        let stored = self.put_digests(digests, &mut vec![false; digests.len()], Mode::Always);
        stored.map_err(|stopped| stopped.cause)
    }

    /// Undoes one insert of each digest, in order, and sets `removed[i]` to whether it was reported.
    fn remove_digests(&self, _digests: &[Digest], _removed: &mut [bool]) -> Result<(), Stopped> {
        Err(Ability::Remove.missing_in(self.store().spec().kind()).into())
    }

    /// Sets a window's limit on jumps, and then its time.
    fn tell_time(&self, _time: Option<SystemTime>, _max_jump: Option<Duration>) -> Result<()> {
        Err(Ability::SetTime.missing_in(self.store().spec().kind()))
    }

    /// The size that it would grow to with this many more new keys, or `None` if it would not grow.
    fn grown_bytes(&self, _keys: u64) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Merges another filter into it, and says whether that changed it. `before_loss` is called before an
    /// intersection takes any key out.
    fn combine(&self, other: &Store, how: Combine, before_loss: &mut dyn FnMut()) -> Result<bool> {
        merge::combine_words(self.store(), other, how, before_loss)
    }

    /// The number of parts, by the top bits of a digest, that writers can change independently.
    fn part_count(&self) -> usize {
        1
    }

    /// Forgets every key.
    fn clear_layers(&self) -> Result<()> {
        let _held = self.store().exclusive()?;
        self.store().clear_layer(self.store().layer(0)?);
        Ok(())
    }

    #[inline]
    fn find_digest(&self, digest: Digest) -> Result<bool> {
        let mut found = [false];
        self.find_digests(&[digest], &mut found)?;
        Ok(found[0])
    }

    #[inline(always)]
    fn find_key(&self, key: impl Key) -> Result<bool> {
        self.hash_and_find(key)
    }

    #[inline(always)]
    fn hash_and_find(&self, key: impl Key) -> Result<bool> {
        let (store, mut found) = (self.store(), [false]);
        if store.hasher().rule.needs_text() {
            let find = |digests: &[Digest], found: &mut [bool]| self.find_digests(digests, found);
            store.matcher().answer(&[key], &mut found, find)?;
            return Ok(found[0]);
        }
        self.find_digest(store.hasher().hash(key)?.digest())
    }

    /// Looks up keys that have been checked, under a rule that does not cover.
    fn find_keys<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<(), Stopped> {
        in_strips(self.store().hasher(), keys, found, |digests, found| {
            Ok(self.find_digests(digests, found)?)
        })
    }

    #[inline]
    fn put_digest(&self, digest: Digest, mode: Mode) -> Result<bool> {
        self.put_as_batch(digest, mode)
    }

    #[inline(never)]
    fn put_as_batch(&self, digest: Digest, mode: Mode) -> Result<bool> {
        let mut new = [false];
        self.put_digests(&[digest], &mut new, mode).map_err(|stopped| stopped.cause)?;
        Ok(new[0])
    }

    #[inline(always)]
    fn put_key(&self, key: impl Key, mode: Mode) -> Result<bool> {
        self.hash_and_put(key, mode)
    }

    #[inline(always)]
    fn hash_and_put(&self, key: impl Key, mode: Mode) -> Result<bool> {
        if self.store().hasher().has_features() {
            return texts::put_one(self, key.as_key(), mode);
        }
        self.put_digest(self.store().prepare_key(key)?, mode)
    }

    /// Stores keys that have passed [`Store::prepare_keys`].
    fn put_keys<K: Key>(&self, keys: &[K], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        in_strips(self.store().hasher(), keys, new, |digests, new| {
            self.put_digests(digests, new, mode)
        })
    }
}

/// Hashes keys that have been checked, a strip at a time, and has `apply` answer for each strip.
pub(crate) fn in_strips<K: Key, A>(
    hasher: &Hasher,
    keys: &[K],
    answers: &mut [A],
    mut apply: impl FnMut(&[Digest], &mut [A]) -> Result<(), Stopped>,
) -> Result<(), Stopped> {
    let mut digests = Vec::with_capacity(keys.len().min(STRIP));
    for (index, (keys, answers)) in keys.chunks(STRIP).zip(answers.chunks_mut(STRIP)).enumerate() {
        hasher.digest_all(keys, &mut digests);
        apply(&digests, answers).map_err(|stopped| stopped.after(index * STRIP))?;
    }
    Ok(())
}
