//! What a kind implements: operations on digests. The public traits are built on these, once.
//!
//! The traits are `pub` only so that public impls may name them; the module is private.

use crate::hash::Digest;
use crate::rules::{Lengths, Scratch};
use crate::store::Store;
use crate::{Error, Estimate, Hasher, Info, Key, Result};

/// Keys hashed and probed at a time: their digests stay in the second-level cache, and a lock is
/// held for tens of microseconds.
pub(crate) const STRIP: usize = 4096;

/// A batch that failed after its first `done` keys took effect.
pub struct Stopped {
    pub(crate) done: usize,
    pub(crate) cause: Error,
}

impl From<Error> for Stopped {
    fn from(cause: Error) -> Self {
        Self { done: 0, cause }
    }
}

impl Stopped {
    /// The same failure, in a batch that had `earlier` keys before this one's.
    pub(crate) fn after(self, earlier: usize) -> Self {
        Self { done: earlier + self.done, ..self }
    }
}

/// What an insert does with a key that is already reported. It matters only where keys can be
/// removed or can expire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Always,
    IfAbsent,
}

/// The read side of a kind.
pub trait Engine: Sized {
    /// Wraps a store of this kind whose layers have passed `Kind::accepts`.
    fn from_store(store: Store) -> Result<Self>;

    fn store(&self) -> &Store;

    /// An empty store in memory with the same settings.
    fn blank(&self) -> Result<Store> {
        Store::new(*self.store().spec(), self.store().layer(0)?.shape)
    }

    /// Adds what is particular to the kind. The default suits one whose fill counts its new keys.
    fn describe(&self, info: &mut Info) -> Result<()> {
        let store = self.store();
        info.overfull = store.spec().is_overfull(store.fill()?, || Ok(self.tally()?.rate))?;
        Ok(())
    }

    /// Sets `found[i]` to whether `digests[i]` is reported.
    fn find(&self, digests: &[Digest], found: &mut [bool]) -> Result<()>;

    /// The estimate from reading every bit.
    fn scan(&self) -> Result<Estimate>;

    /// The estimate from the fill counters and the error model.
    fn tally(&self) -> Result<Estimate>;

    #[inline]
    fn find_one(&self, digest: Digest) -> Result<bool> {
        let mut found = [false];
        self.find(&[digest], &mut found)?;
        Ok(found[0])
    }

    #[inline(always)]
    fn find_key(&self, key: impl Key) -> Result<bool> {
        self.hash_and_find(key)
    }

    #[inline(always)]
    fn hash_and_find(&self, key: impl Key) -> Result<bool> {
        let hasher = self.store().hasher();
        if hasher.rule.name.covers() {
            return Ok(by_candidates(self.store(), &[key], |digests, found| {
                self.find(digests, found)
            })?[0]);
        }
        self.find_one(hasher.hash(key)?.digest())
    }

    fn find_keys<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<(), Stopped> {
        in_strips(self.store().hasher(), keys, found, |digests, found| {
            Ok(self.find(digests, found)?)
        })
    }
}

/// The write side of a kind.
pub trait EngineMut: Engine {
    /// Stores the digests in order, and sets `new[i]` to whether `digests[i]` was absent.
    fn put(&self, digests: &[Digest], new: &mut [bool], mode: Mode) -> Result<(), Stopped>;

    /// Forgets every key.
    fn wipe(&self) -> Result<()> {
        let _held = self.store().exclusive()?;
        self.store().wipe(self.store().layer(0)?);
        Ok(())
    }

    #[inline]
    fn put_one(&self, digest: Digest, mode: Mode) -> Result<bool> {
        self.put_as_batch(digest, mode)
    }

    #[inline(never)]
    fn put_as_batch(&self, digest: Digest, mode: Mode) -> Result<bool> {
        let mut new = [false];
        self.put(&[digest], &mut new, mode).map_err(|stopped| stopped.cause)?;
        Ok(new[0])
    }

    #[inline(always)]
    fn put_key(&self, key: impl Key, mode: Mode) -> Result<bool> {
        self.put_one(self.store().admit_one(key)?, mode)
    }

    fn put_keys<K: Key>(&self, keys: &[K], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        in_strips(self.store().hasher(), keys, new, |digests, new| self.put(digests, new, mode))
    }
}

/// A kind that removes keys.
pub trait EngineRemove: EngineMut {
    /// Undoes one insert of each digest, in order, and sets `removed[i]` to whether it was reported.
    fn take(&self, digests: &[Digest], removed: &mut [bool]) -> Result<(), Stopped>;
}

/// Hashes checked `keys` a strip at a time, and has `apply` answer for each strip. With no keys it is
/// called once all the same, so that what would be refused is.
pub(crate) fn in_strips<K: Key, A>(
    hasher: &Hasher,
    keys: &[K],
    answers: &mut [A],
    mut apply: impl FnMut(&[Digest], &mut [A]) -> Result<(), Stopped>,
) -> Result<(), Stopped> {
    if keys.is_empty() {
        return apply(&[], answers);
    }
    let mut digests = Vec::with_capacity(keys.len().min(STRIP));
    for (index, (keys, answers)) in keys.chunks(STRIP).zip(answers.chunks_mut(STRIP)).enumerate() {
        digests.clear();
        digests.extend(keys.iter().map(|key| hasher.digest(key.as_key())));
        apply(&digests, answers).map_err(|stopped| stopped.after(index * STRIP))?;
    }
    Ok(())
}

/// For each key, the greatest answer that `ask` gives for any of its candidates.
pub(crate) fn by_candidates<K: Key, A: Copy + Default + Ord>(
    store: &Store,
    keys: &[K],
    ask: impl FnMut(&[Digest], &mut [A]) -> Result<()>,
) -> Result<Vec<A>> {
    by_candidates_of(store.hasher(), store.header().lengths(), keys, ask)
}

/// The same, for a filter whose entries have the `held` lengths.
#[inline(never)]
pub(crate) fn by_candidates_of<K: Key, A: Copy + Default + Ord, E: From<Error>>(
    hasher: &Hasher,
    held: Lengths,
    keys: &[K],
    mut ask: impl FnMut(&[Digest], &mut [A]) -> Result<(), E>,
) -> Result<Vec<A>, E> {
    let mut answers = vec![A::default(); keys.len()];
    let (mut digests, mut owners, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    let mut settle = |digests: &[Digest], owners: &[usize]| {
        theirs.resize(digests.len(), A::default());
        let asked = ask(digests, &mut theirs);
        for (&owner, &answer) in owners.iter().zip(&theirs) {
            answers[owner] = answers[owner].max(answer);
        }
        asked
    };
    let (mut scratch, mut result) = (Scratch::default(), Ok(()));
    for (index, key) in keys.iter().enumerate() {
        hasher.candidates((index, key.as_key()), held, &mut scratch, |digest| {
            digests.push(digest);
            owners.push(index);
            if digests.len() == STRIP {
                if result.is_ok() {
                    result = settle(&digests, &owners);
                }
                digests.clear();
                owners.clear();
            }
        })?;
    }
    result.and_then(|()| settle(&digests, &owners)).map(|()| answers)
}

/// Runs a batch of checked keys that changes the filter, and keeps the answers that were given before
/// any failure.
pub(crate) fn answer<K: Key>(
    keys: &[K],
    run: impl FnOnce(&mut [bool]) -> Result<(), Stopped>,
) -> Result<Vec<bool>> {
    let mut answers = vec![false; keys.len()];
    match run(&mut answers) {
        Ok(()) => Ok(answers),
        Err(Stopped { done: 0, cause }) => Err(cause),
        Err(Stopped { done, cause }) => {
            answers.truncate(done);
            Err(Error::Partial { answers, cause: Box::new(cause) })
        }
    }
}
