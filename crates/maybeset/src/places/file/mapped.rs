//! One file's filter, mapped and checked.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::backend::Properties;
use crate::files::{Access, FileLock};
use crate::kinds::{Engine, Filter, definition};
use crate::store::Store;
use crate::store::header::HeaderWord;
use crate::sys::file::{self, FileId};
use crate::types::{Abilities, Error, Result};

pub(super) static PROPERTIES: Properties = Properties {
    description: "a filter in a file",
    abilities: Abilities::ALL,
    in_process: false,
    is_remote: false,
    has_checksums: true,
};

/// Files up to this size have every chunk checked when they are opened, at about 3 GB a second.
const VERIFY_ON_OPEN: u64 = 256 << 20;

const RECHECK: Duration = Duration::from_millis(100);

static MADE: AtomicU64 = AtomicU64::new(0);

pub(super) struct Mapped {
    pub(super) filter: Filter,
    pub(super) id: FileId,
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
            let (file, id) = file::open(path, writable).map_err(Error::io("open", path))?;
            Self::of(file, id, name, writable)
        })
    }

    /// For the holder of the lock. Messages call the file `name`.
    pub(super) fn of(file: File, id: FileId, name: &Path, writable: bool) -> Result<Self> {
        let store = Store::map(Box::new(file), writable, name, definition)?;
        let len = store.file_len()?;
        store.check_structure(len)?;
        if len <= VERIFY_ON_OPEN {
            store.verify(&mut |_| {})?;
        }
        Ok(Self {
            settings: store.header().settings_checksum(),
            filter: Filter::from_store(store)?,
            id,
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

    /// The period of [`RECHECK`] that it is now.
    #[inline]
    fn period(&self) -> u64 {
        (self.opened.elapsed().as_millis() / RECHECK.as_millis()) as u64
    }

    #[inline]
    fn is_marked_replaced(&self) -> bool {
        self.filter.store().header().get(HeaderWord::Replaced) != 0
    }

    /// Whether it can be taken for the filter at its path without a system call. A save leaves a mark,
    /// which is seen at once; for `mv` and the like, the path is looked at now and then.
    #[inline]
    pub(super) fn is_fresh(&self) -> bool {
        self.checked_in.load(Relaxed) == self.period()
            && !self.has_other_settings()
            && !self.is_marked_replaced()
    }

    /// Whether another filter has taken this one's place. A file that was merely deleted goes on
    /// answering.
    pub(super) fn is_replaced(&self, path: &Path) -> Result<bool> {
        let period = self.period();
        if self.is_overwritten()? {
            return Ok(true);
        }
        let replaced = match FileId::at(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.is_marked_replaced() => {
                false
            }
            id => id.map_err(Error::io("open", path))? != self.id,
        };
        if !replaced {
            self.checked_in.store(period, Relaxed);
        }
        Ok(replaced)
    }
}
