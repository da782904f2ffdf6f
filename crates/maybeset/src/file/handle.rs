//! A filter used in place in its file: opening it, taking turns to write, and flushing.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::{ArcSwap, Guard};

use super::lock::{self, Access, FileLock, Identity};
use super::mapped::{Mapped, check_at_rest};
use super::{Replace, snapshot};
use crate::engine::{Engine, EngineMut, Mode, STRIP};
use crate::hash::{self, Digest};
use crate::repeats::Repeats;
use crate::store::header::{Live, checksum};
use crate::{Error, Filter, Key, Options, Query, Result};

/// A filter of any kind, used in place in its file, which any number of threads and processes may
/// share.
///
/// The file is mapped, so opening takes milliseconds and a change costs in proportion to its size.
/// An insert is seen by the others at once, and survives `kill -9`; a [`flush`](Self::flush) makes
/// it survive power loss. Lookups take no lock. Writers take turns by batch, and each turn costs a
/// few system calls. If another filter is saved over the file, the handle moves on to that one.
///
/// Files of up to 256 MiB are verified when opened. In larger ones only the header and the length
/// are, until you call [`verify`](Self::verify). Never truncate or overwrite a file in use with other
/// tools. Replace it with [`save`](crate::Query::save), or rename another over it, which lookups
/// notice within a tenth of a second.
///
/// ```
/// # use maybeset::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("seen.mbs");
/// let seen = FilterFile::open_or_create(&path, &Options::new())?;
/// seen.insert("https://example.com/")?;
/// assert!(FilterFile::open_read_only(&path)?.contains("https://example.com/")?);
/// # Ok::<(), maybeset::Error>(())
/// ```
pub struct FilterFile {
    /// The path as it was given, for messages, and from the root. Links in it are followed at
    /// each use, as they may be pointed elsewhere.
    path: PathBuf,
    absolute: PathBuf,
    writable: bool,
    mapped: ArcSwap<Mapped>,
    /// Makes the versions that this handle gives the file differ from those of a copy elsewhere.
    nonce: u64,
    unflushed: AtomicBool,
}

/// What [`FilterFile::verify`] found in an undamaged file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The chunks in the file, of 16 KiB each.
    pub chunks: u64,
    /// Those that were changed after the last flush, and so have no checksum yet.
    pub dirty_chunks: u64,
}

impl FilterFile {
    /// Opens a filter for lookups and changes.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), true)
    }

    /// Opens a filter for lookups only. The file and its disk may be read-only.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), false)
    }

    /// Opens a filter, making it first if there is none: by default a `scalable` one at rate 1e-9.
    ///
    /// It never wipes a filter, even if several processes call it at once. One that differs from an
    /// option that is set is refused with [`Error::Mismatch`].
    pub fn open_or_create(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let file =
            Self::open_or_else(path, || Filter::from_options(&options.clone().or_growing()))?;
        file.expect(options)?;
        Ok(file)
    }

    /// Opens a filter, saving the one from `make` there first if there is none.
    #[doc(hidden)]
    pub fn open_or_else(
        path: impl AsRef<Path>,
        make: impl FnOnce() -> Result<Filter>,
    ) -> Result<Self> {
        match Self::open(&path) {
            Err(error) if error.is_io(ErrorKind::NotFound) => match make()?.save_new(&path) {
                Ok(()) | Err(Error::Exists { .. }) => Self::open(&path),
                Err(error) => Err(error),
            },
            result => result,
        }
    }

    fn open_with(name: &Path, writable: bool) -> Result<Self> {
        let path = std::path::absolute(name).map_err(Error::io("open", name))?;
        Ok(Self {
            mapped: ArcSwap::from_pointee(Mapped::open(&path, name, writable)?),
            nonce: if writable { hash::random()?[0] } else { 0 },
            path: name.into(),
            absolute: path,
            writable,
            unflushed: AtomicBool::new(false),
        })
    }

    /// The path that it was opened with.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A number that changes when another filter takes this one's place in the file. It means nothing
    /// outside this handle.
    #[doc(hidden)]
    pub fn identity(&self) -> Result<u64> {
        Ok(self.current()?.number)
    }

    /// Changes when anyone inserts a key that may have been reported already.
    pub(crate) fn repeats(&self) -> Result<u64> {
        Ok(self.current()?.filter.store().header().get(Live::Repeats))
    }

    /// Whether a guard in any process has failed to add keys.
    pub(crate) fn is_bypassed(&self) -> Result<bool> {
        Ok(self.current()?.filter.store().header().get(Live::Bypassed) != 0)
    }

    pub(crate) fn mark_bypassed(&self) -> Result<()> {
        self.write(|filter| {
            filter.store().header().set(Live::Bypassed, 1);
            Ok(((), false))
        })
    }

    /// Puts another filter in this one's place. Writers wait from before `make` starts.
    pub(crate) fn replace_with<E: From<Error>>(
        &self,
        make: impl FnOnce(&Filter) -> Result<Filter, E>,
    ) -> Result<(), E> {
        self.expect_writable()?;
        let (lock, mapped) = self.lock(Access::Exclusive)?;
        let staged = snapshot::stage(make(&mapped.filter)?.store(), &self.absolute)?;
        Ok(staged.publish_under(Some(lock), Replace::Yes)?)
    }

    /// Inserts the absent keys only after `act` has dealt with them, so that a crash may repeat the
    /// action for a key but never skips it.
    ///
    /// `act` is told which keys are new. If it fails, nothing is stored; if the insert then fails, as in
    /// a full cuckoo filter, only some may be. Other writers are kept out
    /// from the lookup to the insert, so no two act on one key; `act` itself must therefore do no more
    /// with this file, through any handle, than look keys up.
    pub fn insert_after<K: Key, E: From<Error>>(
        &self,
        keys: &[K],
        act: impl FnOnce(&[bool]) -> Result<(), E>,
    ) -> Result<(), E> {
        if u32::try_from(keys.len()).is_err() {
            return Err(Error::invalid("batch size", keys.len(), "fewer than 2^32 keys").into());
        }
        self.write(|filter| {
            filter.store().admit(keys)?;
            let hasher = filter.store().hasher();
            let mut digests: Vec<Digest> =
                keys.iter().map(|key| hasher.digest(key.as_key())).collect();
            // A filter that cannot take keys must say so before anything is done about them.
            filter.put(&[], &mut [], Mode::IfAbsent).map_err(|stopped| stopped.cause)?;
            let mut new = vec![false; digests.len()];
            for (digests, found) in digests.chunks(STRIP).zip(new.chunks_mut(STRIP)) {
                filter.find(digests, found)?;
            }
            new.iter_mut().for_each(|found| *found = !*found);
            Repeats::default().unflag(&digests, &mut new);
            if let Err(error) = act(&new) {
                return Ok((Err(error), false));
            }
            crate::flags::retain_where(&mut digests, &new, true);
            for digests in digests.chunks(STRIP) {
                let stored = filter.put(digests, &mut new[..digests.len()], Mode::Always);
                stored.map_err(|stopped| stopped.cause)?;
            }
            Ok((Ok(()), !digests.is_empty()))
        })?
    }

    /// Puts every change so far on disk, whoever made it, and gives it a checksum. Dropping a handle
    /// that has written does this too, but cannot report a failure.
    pub fn flush(&self) -> Result<()> {
        self.expect_writable()?;
        let (_lock, mapped) = self.lock(Access::Exclusive)?;
        self.unflushed.store(false, Relaxed);
        mapped.filter.store().flush()
    }

    /// Like dropping the handle, but reports a failure to flush.
    pub fn close(self) -> Result<()> {
        if self.unflushed.swap(false, Relaxed) { self.flush() } else { Ok(()) }
    }

    /// Reads the whole file and checks it. `progress` is told of the bytes as they are read.
    pub fn verify(&self, mut progress: impl FnMut(u64)) -> Result<Verified> {
        let mapped = self.current()?;
        let store = mapped.filter.store();
        check_at_rest(&self.absolute, || {
            store.check_settings()?;
            store.check_structure(store.file_len()?)?;
            let dirty_chunks = store.verify(&mut progress)?;
            let chunks =
                store.layers_in_use()?.iter().map(|layer| layer.shape.chunks() as u64).sum();
            Ok(Verified { chunks, dirty_chunks })
        })
    }

    /// Clears [`Info::may_have_lost_writes`](crate::Info::may_have_lost_writes), once the keys since
    /// the last flush have been added again, or can be done without. A `cuckoo` filter may have lost
    /// earlier keys too, and is better built again.
    pub fn accept_lost_writes(&self) -> Result<()> {
        self.write(|filter| {
            filter.store().header().set(Live::Lost, 0);
            Ok(((), false))
        })?;
        self.flush()
    }

    /// The filter that is at the path now.
    #[inline]
    pub(super) fn current(&self) -> Result<Guard<Arc<Mapped>>> {
        loop {
            let mapped = self.mapped.load();
            if !mapped.is_replaced(&self.absolute)? {
                return Ok(mapped);
            }
            let successor = Mapped::open(&self.absolute, &self.path, self.writable)?;
            self.mapped.compare_and_swap(&mapped, Arc::new(successor));
        }
    }

    pub(super) fn is_in_place(&self, mapped: &Mapped) -> bool {
        Identity::at(&self.absolute).is_ok_and(|identity| identity == mapped.identity)
    }

    /// Takes the lock, and gives the filter that it protects.
    pub(super) fn lock(&self, access: Access) -> Result<(FileLock, Arc<Mapped>)> {
        loop {
            let lock = FileLock::take(&self.absolute, access)?;
            let mapped = self.mapped.load_full();
            if mapped.identity == lock.identity && !mapped.is_overwritten()? {
                return Ok((lock, mapped));
            }
            // `mv` takes no lock, so the path may lead to yet another file by now.
            let (file, identity) = lock::open(&self.absolute, self.writable)?;
            if identity == lock.identity {
                let mapped = Arc::new(Mapped::of(file, identity, &self.path, self.writable)?);
                self.mapped.store(mapped.clone());
                return Ok((lock, mapped));
            }
        }
    }

    pub(super) fn expect_writable(&self) -> Result<()> {
        if self.writable { Ok(()) } else { Err(Error::ReadOnly { path: self.path.clone() }) }
    }

    /// Takes a turn at writing. `change` gives its result, and whether it changed the contents.
    pub(super) fn write<T>(&self, change: impl FnOnce(&Filter) -> Result<(T, bool)>) -> Result<T> {
        self.expect_writable()?;
        let (_lock, mapped) = self.lock(Access::Exclusive)?;
        let store = mapped.filter.store();
        self.unflushed.store(true, Relaxed);
        store.unseal()?;
        // The version moves first, and back if nothing changed, so that a kill cannot leave new
        // contents under the old version.
        let version = store.header().get(Live::Version);
        store.header().set(Live::Version, checksum([version, self.nonce]));
        let lengths = store.header().lengths();
        let result = change(&mapped.filter);
        let changed =
            result.as_ref().map_or_else(|error| !error.is_refusal(), |&(_, changed)| changed)
                || store.header().lengths() != lengths;
        let version = if changed { checksum([version, !self.nonce]) } else { version };
        store.header().set(Live::Version, version);
        result.map(|(result, _)| result)
    }
}

impl Drop for FilterFile {
    fn drop(&mut self) {
        if *self.unflushed.get_mut() {
            let _ = self.flush();
        }
    }
}

impl std::fmt::Debug for FilterFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("FilterFile").field(&self.path).field(&self.mapped.load().filter).finish()
    }
}
