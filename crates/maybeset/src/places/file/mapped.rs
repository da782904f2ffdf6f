//! One file's filter, mapped and checked.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::guarding::witness::Witness;
use super::overlay::Overlay;
use super::overwrite::{KnownHeader, Meanwhile, Stamp, VERIFY_AT_ONCE};
use crate::backend::{AsBackend, Backend, Properties, Trust};
use crate::files::{Access, FileLock};
use crate::keys::rules::Scratch;
use crate::keys::{Digest, Key, Keys, Match, with_slice};
use crate::kinds::engine::in_strips;
use crate::kinds::{Engine, Filter, definition};
use crate::places::trust;
use crate::store::header::{HeaderWord, REPLACED};
use crate::store::words::checksum;
use crate::store::{Store, Unchecked};
use crate::sys::file::{self, ChangeTime, FileId};
use crate::sys::{self, SharedFile};
use crate::types::{Abilities, Error, Estimate, Result};

pub(super) static PROPERTIES: Properties = Properties {
    description: "a filter in a file",
    abilities: Abilities::ALL,
    in_process: false,
    is_remote: false,
    has_checksums: true,
};

/// A lookup is made at most this often in a file that keeps changing, and is whole after each time.
const MAX_ATTEMPTS: u32 = 4;

/// The longest that a handle goes without looking at its path.
const RECHECK: Duration = Duration::from_millis(100);

/// It looks once in each period of this many milliseconds, which allows for a coarse clock's lag.
const PERIOD: u64 = 80;

static MADE: AtomicU64 = AtomicU64::new(0);

pub(super) struct Mapped {
    pub(super) filter: Filter,
    pub(super) id: FileId,
    /// Differs for each one that this process makes.
    pub(super) number: u64,
    /// Tells it from the filters that were or will be at its path.
    pub(super) guard_identity: u64,
    /// Another program wrote it over an earlier filter, as this handle saw, or its witness does not match.
    pub(super) follows_overwrite: bool,
    /// Only a filter that a rebuild has filled has one.
    pub(super) witness: Option<Witness>,
    known: KnownHeader,
    unchecked: Unchecked,
    overlay: Overlay,
    /// When it was mapped, by [`sys::coarse_millis`].
    opened: u64,
    /// The [`PERIOD`] in which the path was last looked at.
    checked_in: AtomicU64,
}

/// Runs a check of a file that others may be writing. It takes no lock at first, since a writer may
/// hold that for long; but a write at the wrong moment looks like damage, so damage is believed only
/// when it is found again with the writers kept out.
pub(super) fn check_at_rest<T>(path: &Path, mut check: impl FnMut() -> Result<T>) -> Result<T> {
    match check() {
        Err(Error::Damaged { .. }) => {
            let _lock = FileLock::take(path, Access::Shared)?;
            check()
        }
        result => result,
    }
}

/// It covers the secret of a keyed filter but does not show it, since a server gives it out.
pub(super) fn hash_of_settings(store: &Store) -> u64 {
    store.hasher().derived_secret(u64::MAX).unwrap_or(store.header().settings_checksum())
}

impl Mapped {
    pub(super) fn open(path: &Path, name: &Path, writable: bool) -> Result<Self> {
        let mapped = check_at_rest(path, || Self::of(path, name, writable))?;
        if !mapped.follows_overwrite {
            return Ok(mapped);
        }
        // A writer may have been changing the witness.
        let _lock = FileLock::take(path, Access::Shared)?;
        Self::of(path, name, writable)
    }

    /// Opens the file without ever taking its lock. Messages call it `name`.
    pub(super) fn of(path: &Path, name: &Path, writable: bool) -> Result<Self> {
        let (opened, failed) = (sys::coarse_millis(), Error::io("open", path));
        let stamp = Stamp::of(ChangeTime::at(path).map_err(&failed)?);
        let (file, id) = file::open(path, writable).map_err(&failed)?;
        let overlay =
            if writable { Overlay::for_writer(&file) } else { Overlay::for_reader(&file) };
        let made = [file::inode(&file).map_err(&failed)?, file::birth(&file)];
        let file = SharedFile::new(file, id).map_err(Error::io("map", name))?;
        let store = Store::map(Box::new(file), writable, name, definition)?;
        let known = KnownHeader::of(&store, stamp);
        let len = store.file_len()?;
        store.check_settings(definition)?;
        store.check_structure(len)?;
        store.expect_flushed_keys(store.read_trailer()?)?;
        let unchecked = if len <= VERIFY_AT_ONCE {
            store.verify(&mut |_| {})?;
            Unchecked::default()
        } else {
            store.check_contents()?;
            Unchecked::of(&store)?
        };
        let settings = hash_of_settings(&store);
        let is_filled = trust::read(&store) == Trust::Filled;
        let witness =
            is_filled.then(|| Witness::beside(path, &store)).transpose().map_err(&failed)?;
        let follows_overwrite =
            witness.as_ref().is_some_and(|witness| !witness.vouches_for(&store));
        let mapped = Self {
            filter: Filter::from_store(store)?,
            id,
            number: MADE.fetch_add(1, Relaxed),
            guard_identity: checksum(made.into_iter().chain([settings])),
            follows_overwrite,
            witness,
            known,
            unchecked,
            overlay,
            opened,
            checked_in: AtomicU64::new(0),
        };
        mapped.expect_same_filter()?;
        Ok(mapped)
    }

    /// Takes the place of `old`, and notes whether it was written over that.
    pub(super) fn following(self, old: &Self, writable: bool) -> Self {
        let store = old.filter.store();
        if self.id != old.id && writable && trust::read(store) == Trust::Filled {
            // `mv` leaves no mark, and guards must not go on believing a filter that gets no more keys.
            store.header().set(HeaderWord::Replaced, REPLACED);
        }
        let was_overwritten = || old.known.is_overwritten(store, &old.unchecked).unwrap_or(true);
        let follows_overwrite = self.follows_overwrite
            || self.id == old.id && (old.follows_overwrite || was_overwritten());
        Self { follows_overwrite, ..self }
    }

    /// Fails if the file has been overwritten since it was mapped. Nothing that was read from it may be
    /// believed until this has passed.
    #[inline]
    pub(super) fn expect_same_filter(&self) -> Result<()> {
        if self.known.is_ours(self.filter.store()) { Ok(()) } else { Err(self.overwritten()) }
    }

    #[cold]
    fn overwritten(&self) -> Error {
        Error::io("use", self.filter.store().path())(sys::overwritten())
    }

    /// Runs `work`, and discards its result if the file was overwritten meanwhile.
    #[inline]
    pub(super) fn with<T>(&self, work: impl FnOnce(&Filter) -> Result<T>) -> Result<T> {
        let result = work(&self.filter);
        self.expect_same_filter().and(result)
    }

    /// [`Self::with`] for a lookup, which holds no lock and may follow a long pause. It is repeated if the
    /// file may have been overwritten and restored meanwhile.
    #[inline]
    fn look_up<T>(&self, mut work: impl FnMut(&Filter) -> Result<T>) -> Result<T> {
        let (store, mut attempts) = (self.filter.store(), 0);
        loop {
            let stamp = self.known.stamp();
            let result = work(&self.filter);
            if self.known.has_stayed_ours(store, self.number) {
                return result;
            }
            attempts += 1;
            match self.known.since(stamp, (store, &self.unchecked), self.number)? {
                Meanwhile::Overwritten => return Err(self.overwritten()),
                Meanwhile::Unknown if attempts == 1 => {}
                Meanwhile::Changed if attempts < MAX_ATTEMPTS => {}
                _ => return result,
            }
        }
    }

    #[inline]
    pub(super) fn find_one(&self, key: impl Key) -> Result<bool> {
        self.look_up(|filter| {
            self.check_for_lookup(&[key.as_key()])?;
            filter.find_typed(&key)
        })
    }

    pub(super) fn find<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<()> {
        self.look_up(|filter| {
            self.check_for_lookup(keys)?;
            filter.find_slice(keys, found)
        })
    }

    pub(super) fn find_matches(&self, keys: Keys<'_>) -> Result<Vec<Match>> {
        self.look_up(|filter| {
            filter.store().matcher().matches(&keys.to_vec(), |digests, found| {
                self.check_digests(digests)?;
                filter.find_digests(digests, found)
            })
        })
    }

    pub(super) fn counts(&self, keys: Keys<'_>, counts: &mut [u32]) -> Result<()> {
        self.look_up(|filter| {
            with_slice!(keys, |keys| self.check_for_lookup(keys))?;
            filter.counts(keys, counts)
        })
    }

    pub(super) fn fullness(&self, scan: bool) -> Result<Estimate> {
        self.with(|filter| {
            if scan {
                self.unchecked.check_all(filter.store())?;
            }
            filter.fullness(scan)
        })
    }

    /// Checks the chunks that a lookup of these keys is the first to read.
    #[inline]
    fn check_for_lookup<K: Key>(&self, keys: &[K]) -> Result<()> {
        if self.unchecked.is_empty() {
            return Ok(());
        }
        let store = self.filter.store();
        if !store.hasher().rule.needs_text() {
            return self.check_for_change(keys);
        }
        store
            .matcher()
            .answer(keys, &mut vec![(); keys.len()], |digests, _| self.check_digests(digests))
    }

    /// Checks the chunks that an insert or a removal of these keys is the first to read.
    #[inline(never)]
    pub(super) fn check_for_change<K: Key>(&self, keys: &[K]) -> Result<()> {
        let hasher = self.filter.store().hasher();
        // A batch with a bad key is about to be refused.
        if self.unchecked.is_empty() || hasher.check_all(keys).is_err() {
            return Ok(());
        }
        if hasher.has_features() {
            let (mut scratch, mut features, mut digests) =
                (Scratch::default(), Vec::new(), Vec::new());
            return keys.iter().try_for_each(|key| {
                features.clear();
                digests.clear();
                hasher.feature_digests(key.as_key(), &mut scratch, &mut features)?;
                hasher.rule.tagged(&features, &mut digests);
                self.check_digests(&digests)
            });
        }
        in_strips(hasher, keys, &mut vec![(); keys.len()], |digests, _| {
            Ok(self.check_digests(digests)?)
        })
        .map_err(|stopped| stopped.cause)
    }

    pub(super) fn check_digests(&self, digests: &[Digest]) -> Result<()> {
        if self.unchecked.is_empty() {
            return Ok(());
        }
        self.unchecked.check(self.filter.store(), digests.len(), |layer, visit| {
            self.filter.words_read(layer, digests, visit);
        })
    }

    /// Call it before a change.
    pub(super) fn wait_for_readers(&self) {
        self.overlay.wait_for_readers(RECHECK);
    }

    /// Call it after a change, in the same turn.
    pub(super) fn count_change(&self) {
        self.known.count_change(self.filter.store());
        self.update_witness();
    }

    /// Whether the file must be opened again, though it is still the one at its path.
    pub(super) fn is_outdated(&self) -> Result<bool> {
        let store = self.filter.store();
        // A mapping that has shown a change is not of a lower layer.
        Ok(self.known.is_overwritten(store, &self.unchecked)?
            || store.may_have_lost_moves()
            || self.overlay.may_be_lower() && self.known.was_only_touched(store))
    }

    /// The [`PERIOD`] that it is now.
    #[inline]
    fn period(&self) -> u64 {
        sys::coarse_millis().saturating_sub(self.opened) / PERIOD
    }

    #[inline]
    fn is_marked_replaced(&self) -> bool {
        self.filter.store().header().get(HeaderWord::Replaced) != 0
    }

    /// Whether it can be taken for the filter at its path without a system call. A save leaves a mark,
    /// which is seen at once; for `mv` and the like, the path is looked at now and then.
    #[inline]
    pub(super) fn is_fresh(&self) -> bool {
        let store = self.filter.store();
        self.checked_in.load(Relaxed) == self.period()
            && self.known.is_ours(store)
            && !self.known.has_new_seal(store)
            && !self.is_marked_replaced()
    }

    /// Whether another filter has taken this one's place. A file that was merely deleted goes on
    /// answering.
    pub(super) fn is_replaced(&self, path: &Path) -> Result<bool> {
        let period = self.period();
        let replaced = match FileId::at(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.is_marked_replaced() => {
                false
            }
            id => id.map_err(Error::io("open", path))? != self.id,
        };
        if replaced || self.is_outdated()? {
            return Ok(true);
        }
        self.checked_in.store(period, Relaxed);
        Ok(false)
    }
}
