//! What the guards of a file share. The trust is in its header, and the rest is in hidden files beside it,
//! which exist only while they are needed and change only under the filter's lock.

mod journal;
mod lease;
pub(super) mod witness;
mod writes;

use std::path::PathBuf;
use std::time::Duration;

use journal::Journal;
use witness::Witness;
use writes::OpenWrites;

use super::filter_file::FilterFile;
use super::mapped::Mapped;
use crate::backend::{GuardStatus, Guarding, Holder, NextSecret, Trust, carry_over};
use crate::files::{self, Access, Staged};
use crate::keys::{Key, KeyRef, Keys, with_slice};
use crate::kinds::{Engine, Filter};
use crate::places::trust;
use crate::store::header::HeaderWord;
use crate::store::snapshot;
use crate::sys::file;
use crate::types::{Error, Result};

impl Mapped {
    #[inline]
    pub(super) fn status(&self) -> Result<GuardStatus> {
        let trust = self.with(|filter| Ok(trust::read(filter.store())))?;
        let least = if self.follows_overwrite { Trust::Incomplete } else { Trust::Unknown };
        Ok(GuardStatus { identity: self.guard_identity, trust: trust.max(least) })
    }

    /// Tells the guards that open the file later what this handle has seen. A backup that is copied back
    /// into the same file would pass for filled. Call it during a turn.
    #[inline]
    pub(super) fn mark_if_overwritten(&self) {
        if self.follows_overwrite && trust::read(self.filter.store()) == Trust::Filled {
            trust::raise(self.filter.store(), Trust::Incomplete);
        }
    }

    /// Call it under the lock. A witness that cannot be written does not fail the change.
    #[inline]
    pub(super) fn update_witness(&self) {
        if let Some(witness) = self.witness.as_ref().filter(|_| !self.follows_overwrite) {
            let _ = witness.update(self.filter.store());
        }
    }

    /// Whether a rebuild may be running. Only its journal can tell for certain.
    #[inline]
    pub(super) fn may_be_rebuilding(&self) -> bool {
        self.filter.store().header().get(HeaderWord::Rebuild) != 0
    }
}

impl FilterFile {
    fn hidden_file(&self, suffix: &str) -> Result<PathBuf> {
        files::hidden_beside(&self.absolute, suffix).map_err(Error::io("open", self.path()))
    }

    /// The journal of the rebuild that is running, if one is. Call it under the lock.
    fn journal(&self, mapped: &Mapped) -> Result<Option<Journal>> {
        if !mapped.may_be_rebuilding() {
            return Ok(None);
        }
        let tag = mapped.filter.store().header().get(HeaderWord::Rebuild);
        let journal = Journal::open(self.hidden_file(journal::SUFFIX)?)?;
        Ok(journal.filter(|journal| journal.is_running() && journal.tag() == tag))
    }

    /// Ends any rebuild. Call it during a turn.
    pub(super) fn end_rebuild(&self, mapped: &Mapped) {
        if mapped.may_be_rebuilding() {
            mapped.filter.store().header().set(HeaderWord::Rebuild, 0);
            // A journal that stays is never used again, and the next rebuild replaces it.
            let _ = self.hidden_file(journal::SUFFIX).map(|path| file::remove(&path));
        }
    }

    /// Records keys for the rebuild, if one is running. It answers `false` if they were hashed in advance,
    /// and so cannot be recorded. Call it during the turn in which they are added.
    #[inline]
    pub(super) fn record_for_rebuild<K: Key>(&self, mapped: &Mapped, keys: &[K]) -> Result<bool> {
        match mapped.may_be_rebuilding() {
            true => Keys::with(keys, |keys| self.record(mapped, keys)),
            false => Ok(true),
        }
    }

    /// A journal that cannot be read or written costs the rebuild, and not the add.
    #[cold]
    fn record(&self, mapped: &Mapped, keys: Keys<'_>) -> Result<bool> {
        if let Ok(Some(journal)) = self.journal(mapped) {
            let records = journal.secret.record(mapped.filter.store().hasher(), keys)?;
            let Some(records) = records else { return Ok(false) };
            if journal.append(&records).is_ok() {
                return Ok(true);
            }
        }
        self.end_rebuild(mapped);
        Ok(true)
    }

    fn change_writes<T>(&self, change: impl FnOnce(&mut OpenWrites, &Mapped) -> T) -> Result<T> {
        self.expect_writable()?;
        let (lock, mapped) = self.lock(Access::Exclusive)?;
        let mut writes = OpenWrites::read(self.hidden_file(writes::SUFFIX)?)?;
        let result = change(&mut writes, &mapped);
        writes.save(&lock.file)?;
        Ok(result)
    }
}

impl Guarding for FilterFile {
    fn status(&self) -> Result<GuardStatus> {
        self.current()?.status()
    }

    fn look_up(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<GuardStatus> {
        let mapped = self.current()?;
        with_slice!(keys, |keys| mapped.find(keys, found))?;
        mapped.status()
    }

    fn look_up_one(&self, key: KeyRef<'_>) -> Result<(bool, GuardStatus)> {
        let mapped = self.current()?;
        Ok((mapped.find_one(key)?, mapped.status()?))
    }

    fn mark(&self, trust: Trust) -> Result<()> {
        self.write(|filter| {
            trust::raise(filter.store(), trust);
            Ok(((), false))
        })
    }

    fn begin_write(&self, id: Holder, lease: Duration) -> Result<bool> {
        self.change_writes(|writes, mapped| {
            writes.insert(id, lease);
            mapped.may_be_rebuilding()
        })
    }

    fn end_write(&self, id: Holder) -> Result<bool> {
        self.change_writes(|writes, _| writes.remove(id))
    }

    fn open_writes(&self) -> Result<Vec<Holder>> {
        self.change_writes(|writes, _| writes.ids())
    }

    fn start_rebuild(&self, id: Holder, secret: NextSecret, lease: Duration) -> Result<bool> {
        self.take_turn(|mapped| {
            if let Some(mut journal) = self.journal(mapped)? {
                return Ok((journal.renew(id, lease)?, false));
            }
            let path = self.hidden_file(journal::SUFFIX)?;
            let journal = Journal::create(path, &self.absolute, id, secret, lease)?;
            mapped.filter.store().header().set(HeaderWord::Rebuild, journal.tag());
            Ok((true, false))
        })
    }

    fn renew_rebuild(&self, id: Holder, lease: Duration) -> Result<bool> {
        self.expect_writable()?;
        let (_lock, mapped) = self.lock(Access::Exclusive)?;
        self.journal(&mapped)?.map_or(Ok(false), |mut journal| journal.renew(id, lease))
    }

    fn records(&self, id: Holder, page: u32) -> Result<Vec<u8>> {
        self.expect_writable()?;
        let (_lock, mapped) = self.lock(Access::Exclusive)?;
        let journal = self.journal(&mapped)?.filter(|journal| journal.id() == id);
        journal.map_or(Ok(Vec::new()), |journal| journal.page(page))
    }

    fn finish_rebuild(&self, id: Holder, filter: &Filter) -> Result<bool> {
        self.expect_writable()?;
        let (lock, mapped) = self.lock(Access::Exclusive)?;
        let journal = self.journal(&mapped)?;
        let Some(journal) = journal.filter(|journal| journal.id() == id && journal.is_whole())
        else {
            return Ok(false);
        };
        if journal.secret.hasher(mapped.filter.store().hasher()) != *filter.store().hasher() {
            let (found, wanted) = ("another".into(), "the rebuild's".into());
            return Err(Error::Mismatch { name: "hash", found, wanted });
        }
        for page in 0.. {
            match NextSecret::recorded_keys(&journal.page(page)?) {
                keys if keys.is_empty() => break,
                keys => carry_over(filter, &keys)?,
            }
        }
        let staged = Staged::beside(&self.absolute, true)?;
        let inode = file::inode(staged.file()).map_err(Error::io("write", self.path()))?;
        let filled = trust::word(Trust::Filled, inode);
        snapshot::write_with_trust(filter.store(), &mut staged.file(), self.path(), filled)?;
        // Once the lock is gone, a journal of this name may be the next rebuild's.
        journal.delete()?;
        Witness::create(&self.absolute, filter.store(), staged.file())
            .map_err(Error::io("write beside", self.path()))?;
        staged.publish(Some(lock), true)?;
        Ok(true)
    }

    fn cancel_rebuild(&self, id: Option<Holder>) -> Result<()> {
        self.take_turn(|mapped| {
            if id.is_none() || self.journal(mapped)?.is_none_or(|own| Some(own.id()) == id) {
                self.end_rebuild(mapped);
            }
            Ok(((), false))
        })
    }
}
