//! What a request can do with a filter: look keys up through a [`Reader`], or change it through a
//! [`Writer`].

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use maybeset::integration::{GuardStatus, Guarding};
use maybeset::prelude::*;
use maybeset::{
    Ability, Change, Code, Handle, Hasher, Key, Keys, Kind, Matches, Removal, Snapshot, Stopped,
};
use serde_json::json;

use super::edge::LastSync;
use super::error::{Error, Result};
use super::folder::{Folder, Reservation};
use super::open_filter::{CachedState, OpenFilter, WriteGuard};
use crate::log;

/// What comes with each answer, so that the client can judge how far to trust it.
#[derive(Clone)]
pub struct Metadata {
    pub state: Arc<CachedState>,
    /// On an edge copy, a sync that the filter is no older than.
    pub sync: Option<Arc<LastSync>>,
}

impl Metadata {
    /// An edge copy gives its origin's version.
    pub fn version(&self) -> &str {
        self.sync.as_ref().map_or(&self.state.version, |sync| &sync.version)
    }

    pub fn is_degraded(&self) -> bool {
        self.state.breaker.is_open() || self.sync.as_ref().is_some_and(|sync| sync.degraded)
    }

    /// On an edge copy, the seconds since the last sync.
    pub fn age(&self) -> Option<f64> {
        self.sync.as_ref().map(|sync| sync.age().as_millis() as f64 / 1000.0)
    }
}

/// A filter that is ready for lookups, which take no lock.
pub struct Reader<'a> {
    pub filter: &'a OpenFilter,
    pub snapshot: Snapshot,
    pub metadata: Metadata,
}

impl<'a> Reader<'a> {
    /// It may block, to reopen a file that was replaced.
    pub(super) fn new(filter: &'a Arc<OpenFilter>, sync: Option<Arc<LastSync>>) -> Result<Self> {
        let snapshot = filter.file.snapshot()?;
        Ok(Self { filter, snapshot, metadata: Metadata { state: filter.state()?, sync } })
    }

    pub fn check_one(&self, key: impl Key) -> Result<bool> {
        let found = self.snapshot.contains(key)?;
        self.count_lookups(&[found]);
        Ok(found)
    }

    pub fn check(&self, keys: &[impl Key]) -> Result<Vec<bool>> {
        let found = self.snapshot.contains_many(keys)?;
        self.count_lookups(&found);
        Ok(found)
    }

    pub fn matches(&self, texts: &[&[u8]]) -> Result<Matches> {
        let matches = self.snapshot.matches(texts)?;
        let has_match = |text| matches.overlapping(text).next().is_some();
        self.count_lookups(&Vec::from_iter((0..texts.len()).map(has_match)));
        Ok(matches)
    }

    /// What a guard must know of the filter that has just answered. An edge copy serves no guard.
    pub fn guard_status(&self) -> Result<GuardStatus> {
        if self.metadata.sync.is_some() {
            let message = "this is an edge copy, which may lack the newest keys and so cannot guard a \
                           database; use its origin";
            return Err(Error::new(Code::Unsupported, message));
        }
        Ok(self.snapshot.guard_status()?)
    }

    pub fn count(&self, keys: &[impl Key]) -> Result<Vec<u32>> {
        Ok(self.snapshot.count_many(keys)?)
    }

    fn count_lookups(&self, found: &[bool]) {
        self.filter.checked.fetch_add(found.len() as u64, Relaxed);
        self.metadata.state.breaker.absent(found.iter().filter(|found| !**found).count() as u64);
    }

    /// Tells the breaker of each key that the filter does report, and says which ones counted. It
    /// blocks, as it takes the breaker's lock and may log.
    pub fn report_false_positives(&self, keys: &[impl Key]) -> Result<Vec<bool>> {
        let CachedState { breaker, info, .. } = &*self.metadata.state;
        let was_open = breaker.is_open();
        let mut counted = self.snapshot.contains_many(keys)?;
        for (key, counted) in keys.iter().zip(&mut counted) {
            *counted = *counted && breaker.false_positive(key)?;
        }
        if breaker.is_open() && !was_open {
            let (name, observed) = (&*self.filter.name, breaker.observed().rate);
            let fields = json!({"filter": name, "observed_rate": observed, "rate": info.rate});
            log::warn("degraded", fields);
        }
        Ok(counted)
    }
}

/// A filter that no other request is changing.
pub struct Writer<'a> {
    pub(super) guard: WriteGuard,
    pub(super) folder: &'a Folder,
    pub(super) sync: Option<Arc<LastSync>>,
    pub(super) flush_each_change: bool,
}

impl Writer<'_> {
    /// The filter's options, and the hasher that says whether it would take a key.
    pub fn rules(&self) -> Result<(Options, Hasher)> {
        Ok((self.guard.state()?.info.options(), self.guard.filter.file.hasher()?))
    }

    pub fn metadata(&self) -> Result<Metadata> {
        Ok(Metadata { state: self.guard.state()?, sync: self.sync.clone() })
    }

    /// The file, for calls that leave its contents and its header as they are.
    pub fn file(&self) -> &FilterFile {
        &self.guard.filter.file
    }

    /// The most digests that these keys can add. That is one each, unless the rule has features.
    pub(super) fn digests_of(&self, keys: impl IntoIterator<Item: Key>) -> Result<u64> {
        let hasher = self.file().hasher()?;
        Ok(keys.into_iter().map(|key| hasher.most_digests(key)).sum())
    }

    /// Sets aside the bytes by which this many new digests would make the filter grow, if the limits allow.
    pub(super) fn make_room(&self, keys: u64) -> Result<Option<Reservation<'_>>> {
        if keys == 0 {
            return Ok(None);
        }
        let (snapshot, name) = (self.file().snapshot()?, &self.guard.filter.name);
        if snapshot.info()?.kind == Kind::Elastic {
            snapshot.limit_growth(self.folder.most_bytes(name)?);
        }
        let reserve = |bytes| self.folder.reserve(name, bytes).map_err(no_room);
        snapshot.grown_bytes(keys)?.map(reserve).transpose()
    }

    /// Adds or removes keys. A batch that could make the filter outgrow a limit, were all its keys
    /// new, is refused whole.
    pub fn change(&self, how: Change, keys: &[impl Key]) -> Result<Vec<bool>> {
        let filter = &*self.guard.filter;
        let room = self.make_room(if how == Change::Remove { 0 } else { self.digests_of(keys)? });
        if room.as_ref().is_err_and(|error| error.code == Code::Full)
            && filter.file.snapshot()?.may_be_rebuilding()
        {
            // A guard counts on a rebuild to record even the keys that a full filter refuses.
            self.write(|file| file.cancel_rebuild(None))?;
        }
        let _reservation = room?;
        let answers = self.write(|file| match how {
            Change::Insert => file.insert_many(keys),
            Change::InsertIfAbsent => file.insert_many_if_absent(keys),
            Change::Remove => file.remove_many(keys),
        })?;
        let counter = if how == Change::Remove { &filter.removed } else { &filter.added };
        counter.fetch_add(keys.len() as u64, Relaxed);
        Ok(answers)
    }

    /// Removes keys, but stops if so many are absent that others may be false positives. See
    /// [`Removal`].
    pub fn remove_with_care(&self, keys: &[impl Key]) -> Result<Vec<bool>> {
        let filter = &*self.guard.filter;
        let (handle, mut answers) = (Handle::shared(filter.file.clone()), vec![false; keys.len()]);
        handle.require(Ability::Remove)?;
        let mut removal = Removal::new(&handle)?;
        let removed =
            self.write(|_| Ok(Keys::with(keys, |keys| removal.remove(keys, &mut answers))))?;
        if let Err(Stopped { done, cause, .. }) = removed {
            answers.truncate(done);
            return Err(Error { results: Some(answers), ..cause.into() });
        }
        filter.removed.fetch_add(keys.len() as u64, Relaxed);
        Ok(answers)
    }

    /// Forgets every key, if the filter is at any `expected` version.
    pub fn clear(&self, expected: Option<u64>) -> Result<()> {
        let cleared = self.write(|file| match expected {
            Some(version) => file.clear_if_unchanged(version),
            None => file.clear().map(|()| true),
        })?;
        if !cleared {
            return Err(Error::other_version());
        }
        log::info("cleared", json!({"filter": *self.guard.filter.name}));
        self.guard.refresh(false).map(drop)
    }

    /// Tells a window how far its time may jump, and then the time.
    pub fn set_time(&self, max_jump: Option<Duration>, time: Option<SystemTime>) -> Result<()> {
        self.write(|file| {
            if let Some(limit) = max_jump {
                file.set_max_jump(limit)?;
            }
            time.map_or(Ok(()), |time| file.advance_to(time))
        })
    }

    pub fn flush(&self) -> Result<()> {
        self.guard.flush()
    }

    /// Changes the file. A change that fails may have been made in part, so it is flushed like any other.
    pub fn write<T>(&self, change: impl FnOnce(&FilterFile) -> maybeset::Result<T>) -> Result<T> {
        let result = change(&self.guard.filter.file);
        if !result.as_ref().is_err_and(|error| error.code() == Code::ReadOnly) {
            self.guard.filter.unflushed.store(true, Relaxed);
            if self.flush_each_change {
                self.flush()?;
            }
        }
        self.guard.refresh(true)?;
        Ok(result?)
    }

    /// The metadata, with other processes' writers kept out. While one of them is at work the
    /// version is provisional, even if nothing comes to change.
    pub fn settled_metadata(&self) -> Result<Metadata> {
        self.guard.filter.file.while_unchanged(|| self.metadata())?
    }
}

/// A filter that may not grow is full, and has taken none of the batch.
fn no_room(error: Error) -> Error {
    if error.code != Code::TooLarge {
        return error;
    }
    let message = format!("no room to grow: {}", error.message);
    Error { results: Some(Vec::new()), ..Error::new(Code::Full, message) }
}
