//! The served folder: which filters it has, and making, replacing and deleting them.
//!
//! The files are the only record, so other programs may add, change and remove them.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwap;
use maybeset::integration::{self, Backend, Guarding, Holder, Replace};
use maybeset::prelude::*;
use maybeset::{Code, Info};
use serde_json::json;

use super::error::{Error, Result};
use super::name::Name;
use super::open_filter::OpenFilter;
use super::quota::Quota;
use crate::config::Limits;
use crate::{log, sys};

pub struct Folder {
    pub path: PathBuf,
    pub(super) limits: Limits,
    open: ArcSwap<HashMap<Name, Arc<OpenFilter>>>,
    /// Filters whose files are gone, but which a request still uses. Closing one can block, so the
    /// last reference must not be left to an async worker.
    closing: Mutex<Vec<Arc<OpenFilter>>>,
    /// The bytes that are promised to writes in progress, and that the files may not show yet.
    reserved: Mutex<u64>,
    /// Held while a filter is made or installed, so that the limit on their number holds.
    creating: Mutex<()>,
    rebuilding: Mutex<()>,
}

/// Bytes that count towards the total until this is dropped.
pub struct Reservation<'a> {
    folder: &'a Folder,
    bytes: u64,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *lock(&self.folder.reserved) -= self.bytes;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A snapshot that has been put in place.
pub struct Installed {
    /// Whether no filter had the name before.
    pub new: bool,
}

impl Folder {
    pub(super) fn new(path: PathBuf, limits: Limits) -> Self {
        let (open, closing, reserved, creating, rebuilding) = Default::default();
        Self { path, limits, open, closing, reserved, creating, rebuilding }
    }

    pub(super) fn path_of(&self, name: &Name) -> PathBuf {
        self.path.join(name.file())
    }

    /// The size of each filter's file.
    pub fn list(&self) -> Result<BTreeMap<Name, u64>> {
        let failed = Error::io("list the folder");
        let mut sizes = BTreeMap::new();
        for entry in fs::read_dir(&self.path).map_err(&failed)? {
            let entry = entry.map_err(&failed)?;
            if let Some(name) = entry.file_name().to_str().and_then(Name::of_file)
                && let Ok(metadata) = entry.path().metadata()
                && metadata.is_file()
            {
                sizes.insert(name, metadata.len());
            }
        }
        Ok(sizes)
    }

    /// Closes the filters whose files are gone, which frees their space on the disk.
    pub fn close_deleted(&self) {
        for name in self.open.load_full().keys() {
            self.forget_if_gone(name);
        }
        // They are dropped after the lock is released, as closing one may wait for another process.
        let is_unused = |filter: &mut Arc<OpenFilter>| Arc::strong_count(filter) == 1;
        let _unused: Vec<_> = lock(&self.closing).extract_if(.., is_unused).collect();
    }

    fn forget_if_gone(&self, name: &Name) -> bool {
        let gone = !self.path_of(name).is_file();
        if gone && self.already_open(name).is_some() {
            let earlier = self.open.rcu(|open| {
                let mut open = HashMap::clone(open);
                open.remove(name);
                open
            });
            lock(&self.closing).extend(earlier.get(name).cloned());
        }
        gone
    }

    /// The filter, if it is open. This never blocks.
    pub(super) fn already_open(&self, name: &Name) -> Option<Arc<OpenFilter>> {
        self.open.load().get(name).cloned()
    }

    /// The filter whose file is there now.
    pub(super) fn open(&self, name: &Name) -> Result<Arc<OpenFilter>> {
        if self.forget_if_gone(name) {
            return Err(Error::no_filter(name));
        }
        if let Some(filter) = self.already_open(name) {
            return Ok(filter);
        }
        let filter = Arc::new(OpenFilter::open(name.clone(), &self.path_of(name))?);
        let earlier = self.open.rcu(|open| {
            let mut open = HashMap::clone(open);
            open.entry(name.clone()).or_insert_with(|| filter.clone());
            open
        });
        Ok(earlier.get(name).cloned().unwrap_or(filter))
    }

    pub fn info(&self, name: &Name) -> Result<Info> {
        Ok(self.open(name)?.file.info()?)
    }

    /// The quota for a filter of this name, in place of any that is there, and the size of that one.
    fn quota(&self, name: &Name, reserved: u64) -> Result<(Quota, u64)> {
        let (mut sizes, limits) = (self.list()?, self.limits);
        let own = sizes.remove(name);
        if own.is_none() && sizes.len() >= limits.filters {
            let most = limits.filters;
            let message =
                format!("the limit of {most} filters (--max-filters) is reached; delete one");
            return Err(Error::new(Code::TooLarge, message));
        }
        let others = sizes.into_values().fold(reserved, u64::saturating_add);
        Ok((Quota { limits, others }, own.unwrap_or(0)))
    }

    /// The size that this filter may reach, as the others are now.
    pub(super) fn most_bytes(&self, name: &Name) -> Result<u64> {
        let (Quota { limits, others }, _) = self.quota(name, *lock(&self.reserved))?;
        Ok(limits.filter_bytes.min(limits.total_bytes.saturating_sub(others)))
    }

    /// Sets aside what this filter needs in order to have `bytes` in all, if the limits allow it.
    pub(super) fn reserve(&self, name: &Name, bytes: u64) -> Result<Reservation<'_>> {
        let mut reserved = lock(&self.reserved);
        let (quota, size_now) = self.quota(name, *reserved)?;
        quota.check(bytes)?;
        let bytes = bytes.saturating_sub(size_now);
        *reserved += bytes;
        Ok(Reservation { folder: self, bytes })
    }

    /// Saves the filter from `make` unless the name is taken, and says whether it did.
    pub(super) fn create<'a>(
        &'a self,
        name: &Name,
        make: impl FnOnce() -> Result<(Filter, Reservation<'a>)>,
    ) -> Result<bool> {
        let path = self.path_of(name);
        // Test before the lock so that the usual case never waits, and again once it is held.
        if path.exists() {
            return Ok(false);
        }
        let _creating = lock(&self.creating);
        if path.exists() {
            return Ok(false);
        }
        let (filter, _reservation) = make()?;
        match filter.save_new(path) {
            Err(maybeset::Error::Exists { .. }) => return Ok(false),
            saved => saved?,
        }
        log::info("created", json!({"filter": **name}));
        Ok(true)
    }

    /// A file for a snapshot on its way in or out. It has no name, so a kill leaves nothing behind.
    pub(super) fn temporary_file(&self) -> Result<File> {
        match tempfile::tempfile_in(&self.path) {
            Err(error) if error.kind() != ErrorKind::StorageFull => tempfile::tempfile(),
            file => file,
        }
        .map_err(Error::io("make a temporary file"))
    }

    /// Copies a snapshot to a temporary file for [`install`](Self::install). What the name or the
    /// declared length rules out is refused before a piece is read.
    pub fn receive<E: From<Error>>(
        &self,
        name: &Name,
        replace: bool,
        declared_len: u64,
        pieces: impl Iterator<Item = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<File, E> {
        let path = self.path_of(name);
        if !replace && path.is_file() {
            return Err(Error::from(maybeset::Error::Exists { path }).into());
        }
        let (quota, _) = self.quota(name, 0)?;
        quota.check_snapshot(declared_len)?;
        let (mut received, mut len) = (self.temporary_file()?, 0);
        for piece in pieces {
            let piece = piece?;
            len += piece.as_ref().len() as u64;
            quota.check_snapshot(len)?;
            received.write_all(piece.as_ref()).map_err(Error::io("store the snapshot"))?;
        }
        Ok(received)
    }

    /// Verifies a snapshot, and puts it in place in one step.
    pub fn install(&self, name: &Name, received: &File, replace: Replace) -> Result<Installed> {
        let (snapshot, path) = (open_verified(received)?, self.path_of(name));
        let guard = self.already_open(name).map(OpenFilter::blocking_lock);
        let _creating = lock(&self.creating);
        let info = snapshot.info()?;
        let _reservation = self.reserve(name, info.bytes)?;
        let new = !path.exists();
        snapshot.save_as(&path, replace)?;
        if let Some(guard) = guard {
            guard.refresh(false)?;
        }
        log::info(if new { "created" } else { "replaced" }, json!({"filter": **name}));
        Ok(Installed { new })
    }

    /// Verifies the filter that a guard has built, and ends its rebuild as
    /// [`Guarding::finish_rebuild`] does.
    pub fn finish_rebuild(&self, name: &Name, id: Holder, received: &File) -> Result<bool> {
        // Each is read into memory, so they take turns. Adds go on meanwhile.
        let _rebuilding = lock(&self.rebuilding);
        let rebuilt = open_verified(received)?.to_memory()?;
        let _reservation = self.reserve(name, rebuilt.info()?.bytes)?;
        let guard = self.open(name)?.blocking_lock();
        let finished = guard.filter.file.finish_rebuild(id, &rebuilt)?;
        if finished {
            guard.refresh(false)?;
            log::info("rebuilt", json!({"filter": **name}));
        }
        Ok(finished)
    }

    /// Deletes the filter, if it is at any `expected` version.
    pub fn delete(&self, name: &Name, expected: Option<u64>) -> Result<()> {
        let remove = || match integration::delete(&self.path_of(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::no_filter(name)),
            removed => removed
                .and_then(|()| File::open(&self.path)?.sync_all())
                .map_err(Error::io("delete the filter")),
        };
        // Without a condition it is not opened, so that a damaged one can be deleted.
        let filter = match expected {
            Some(_) => Some(self.open(name)?),
            None => self.already_open(name),
        };
        let guard = filter.map(OpenFilter::blocking_lock);
        match guard.as_ref().filter(|_| expected.is_some()).map(|guard| &guard.filter.file) {
            Some(file) => file.while_unchanged(|| match file.info()?.version == expected {
                true => remove(),
                false => Err(Error::other_version()),
            })??,
            None => remove()?,
        }
        log::info("deleted", json!({"filter": **name}));
        drop(guard);
        self.close_deleted();
        Ok(())
    }

    /// The filters that the server has changed since it flushed them. It never blocks.
    pub(super) fn unflushed(&self) -> Vec<Arc<OpenFilter>> {
        self.open.load().values().filter(|filter| filter.unflushed.load(Relaxed)).cloned().collect()
    }
}

/// Opens a snapshot of which every byte has a checksum that holds.
fn open_verified(file: &File) -> Result<FilterFile> {
    let failed = |error| Error::about_file(error, "the snapshot");
    let snapshot = FilterFile::open_read_only(sys::path_of(file)).map_err(failed)?;
    if snapshot.verify(|_| {}).map_err(failed)?.dirty_chunks > 0 {
        return Err(Error::invalid(
            "the snapshot has changes without checksums, as it was read from a file in use; send it \
             with `maybeset copy`",
        ));
    }
    Ok(snapshot)
}
