//! Telling a writer's changes from another program writing over the file, as `cp` and `rsync --inplace` do.
//!
//! Such programs start at the header. So if the header is still ours after a lookup, the lookup read
//! nothing of theirs. It is ours while its version stays, or once a writer has put this file's inode in it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use crate::store::Store;
use crate::store::header::HeaderWord;
use crate::sys::file::ChangeTime;
use crate::types::{Error, Result};

/// What a file's header held when it was mapped or last checked.
pub(super) struct KnownHeader {
    settings: u64,
    version: u64,
    /// The epoch only rises, unless an older copy of this same file is put back.
    epoch: AtomicU64,
    /// The checksum of the last sealed header that was checked against its layers.
    seal: AtomicU64,
    /// The file's change time when it was last looked at.
    changed: AtomicU64,
}

impl KnownHeader {
    /// Call it before the file is checked, with its change time from before it was opened.
    pub(super) fn of(store: &Store, changed: ChangeTime) -> Self {
        let header = store.header();
        Self {
            settings: header.settings_checksum(),
            version: header.get(HeaderWord::Version),
            epoch: header.get(HeaderWord::Epoch).into(),
            seal: header.get(HeaderWord::Checksum).into(),
            changed: changed.nanos().into(),
        }
    }

    /// Has the seal checked again if the file has changed. Another filter may have been written over it
    /// meanwhile, and this one may be on its way back, header first.
    pub(super) fn note_change_time(&self, changed: ChangeTime) {
        if self.changed.load(Acquire) != changed.nanos() {
            self.seal.store(0, Relaxed);
            self.changed.store(changed.nanos(), Release);
        }
    }

    /// Whether all that was read from the mapping before this call was of the filter that was mapped.
    #[inline]
    pub(super) fn is_ours(&self, store: &Store) -> bool {
        fence(Acquire);
        let (header, Some(file)) = (store.header(), store.file()) else { return true };
        let was_changed_here = || match header.get(HeaderWord::Inode) {
            // The first release's writers record no inode.
            0 => header.is_open(),
            inode => inode == file.inode(),
        };
        header.settings_checksum() == self.settings
            && (self.has_same_version(store) || was_changed_here())
            && self.epoch.load(Acquire) <= header.get(HeaderWord::Epoch)
            && file.is_attached()
    }

    #[inline]
    pub(super) fn has_same_version(&self, store: &Store) -> bool {
        store.header().get(HeaderWord::Version) == self.version
    }

    /// Whether the file has been sealed again since it was checked. A flush does that, but so does
    /// putting back an older copy of it.
    #[inline]
    pub(super) fn has_new_seal(&self, store: &Store) -> bool {
        let header = store.header();
        !header.is_open() && header.get(HeaderWord::Checksum) != self.seal.load(Relaxed)
    }

    /// Whether the file must be mapped and checked afresh.
    pub(super) fn is_overwritten(&self, store: &Store) -> Result<bool> {
        if !store.fits_its_file()? || !self.is_ours(store) {
            return Ok(true);
        }
        let seal = || store.header().get(HeaderWord::Checksum);
        let before = seal();
        if self.has_new_seal(store) {
            match store.check_contents() {
                Ok(()) => self.seal.store(before, Relaxed),
                // A writer has opened it again meanwhile.
                Err(_) if store.header().is_open() || seal() != before => {}
                Err(Error::Damaged { .. }) => return Ok(true),
                Err(error) => return Err(error),
            }
        }
        self.epoch.fetch_max(store.header().get(HeaderWord::Epoch), Release);
        Ok(false)
    }
}
