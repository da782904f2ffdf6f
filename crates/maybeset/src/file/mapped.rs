//! One file's filter, mapped and checked.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::lock::{self, Access, FileLock, Identity};
use crate::engine::Engine;
use crate::store::Store;
use crate::store::header::Live;
use crate::{Error, Filter, Result};

/// Files up to this size have every chunk checked when they are opened, at about 3 GB a second.
const VERIFY_ON_OPEN: u64 = 256 << 20;

const RECHECK: Duration = Duration::from_millis(100);

static MADE: AtomicU64 = AtomicU64::new(0);

pub(super) struct Mapped {
    pub(super) filter: Filter,
    pub(super) identity: Identity,
    /// Differs for each one that this process makes.
    pub(super) number: u64,
    settings: u64,
    opened: Instant,
    /// The period of [`RECHECK`] in which the path was last looked at.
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

impl Mapped {
    pub(super) fn open(path: &Path, name: &Path, writable: bool) -> Result<Self> {
        check_at_rest(path, || {
            let (file, identity) = lock::open(path, writable)?;
            Self::of(file, identity, name, writable)
        })
    }

    /// For the holder of the lock. Messages call the file `name`.
    pub(super) fn of(file: File, identity: Identity, name: &Path, writable: bool) -> Result<Self> {
        let store = Store::map(file, writable, name)?;
        let len = store.file_len()?;
        store.check_structure(len)?;
        if len <= VERIFY_ON_OPEN {
            store.verify(&mut |_| {})?;
        }
        Ok(Self {
            settings: store.header().settings_checksum(),
            filter: Filter::from_store(store)?,
            identity,
            number: MADE.fetch_add(1, Relaxed),
            opened: Instant::now(),
            checked_in: AtomicU64::new(0),
        })
    }

    /// Whether another filter has been written into the same file, as `cp` does.
    pub(super) fn is_overwritten(&self) -> Result<bool> {
        Ok(!self.filter.store().fits_its_file()? || self.has_other_settings())
    }

    #[inline]
    fn has_other_settings(&self) -> bool {
        self.filter.store().header().settings_checksum() != self.settings
    }

    /// Whether another file has taken this one's place. A save leaves a mark, which is seen at once;
    /// for `mv` and the like, the path is looked at now and then. A file that was merely deleted
    /// goes on answering.
    #[inline]
    pub(super) fn is_replaced(&self, path: &Path) -> Result<bool> {
        let period = (self.opened.elapsed().as_millis() / RECHECK.as_millis()) as u64;
        let is_due = self.checked_in.load(Relaxed) != period;
        if is_due && self.is_overwritten()? || self.has_other_settings() {
            return Ok(true);
        }
        let marked = self.filter.store().header().get(Live::Replaced) != 0;
        if !marked && !is_due {
            return Ok(false);
        }
        let replaced = match Identity::at(path) {
            Err(error) if !marked && error.is_io(ErrorKind::NotFound) => false,
            identity => identity? != self.identity,
        };
        if !replaced {
            self.checked_in.store(period, Relaxed);
        }
        Ok(replaced)
    }
}
