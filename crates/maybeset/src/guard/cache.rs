//! The false positives that need no second lookup.
//!
//! Calling one absent after it has become a real key would be a false negative. So an add through the
//! guard forgets it. Where an add cannot name what it affects, because it came from another process
//! or covers other keys, it changes a *stamp*, and what was learnt under another stamp is not trusted.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::breaker::Breaker;
use super::lru::LruMap;
use crate::backend::{Insert, Query};
use crate::keys::{Key, KeyRef};
use crate::kinds::Window;
use crate::types::{KeyType, Options, Result};

/// For this long after a key is added, its row may be missing from what a lookup sees.
const VISIBILITY_LAG: Duration = Duration::from_secs(60);

pub(super) struct FalsePositiveCache {
    secret: RandomState,
    /// The keys that were added within [`VISIBILITY_LAG`], by the breaker's ids for them.
    lately_added: Window,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    absent: LruMap<Absence>,
    /// The adds so far, under a rule that covers.
    covering_adds: u64,
}

/// What an exact lookup showed to be absent, and when.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Absence {
    /// The database may tell apart spellings that are one key to the filter.
    spelling: u64,
    stamp: [u64; 2],
}

/// A reported key that is about to be looked up.
pub(super) struct PendingLookup {
    id: u64,
    absence: Absence,
    since: Instant,
}

impl FalsePositiveCache {
    pub(super) fn new() -> Result<Self> {
        let options = Options::new().capacity(10_000).keys(KeyType::Int).window(VISIBILITY_LAG);
        let lately_added = Window::from_options(&options)?;
        Ok(Self { secret: RandomState::new(), lately_added, state: Mutex::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that the exact lookup of a reported key begins. It gives `None` if the key is known to be a
    /// false positive, which needs no lookup.
    pub(super) fn begin_lookup(
        &self,
        breaker: &Breaker,
        key: KeyRef<'_>,
        stamp: u64,
    ) -> Result<Option<PendingLookup>> {
        let id = breaker.id_of(key)?;
        let spelling = match key {
            KeyRef::Bytes(bytes) => self.secret.hash_one(bytes),
            KeyRef::Signed(int) => self.secret.hash_one(i128::from(int)),
            KeyRef::Unsigned(int) => self.secret.hash_one(i128::from(int)),
            KeyRef::Hashed(_) => id,
        };
        let mut state = self.state();
        let absence = Absence { spelling, stamp: [stamp, state.covering_adds] };
        let known = state.absent.get(id) == Some(absence);
        Ok((!known).then(|| PendingLookup { id, absence, since: Instant::now() }))
    }

    /// Records that the exact lookup found nothing.
    pub(super) fn confirm_absent(&self, breaker: &Breaker, lookup: PendingLookup) -> Result<()> {
        let (mut state, now) = (self.state(), Instant::now());
        if now - lookup.since < VISIBILITY_LAG && !self.lately_added.contains(lookup.id)? {
            state.absent.insert(lookup.id, lookup.absence);
            breaker.count(lookup.id, now);
        }
        Ok(())
    }

    pub(super) fn forget<K: Key>(&self, breaker: &Breaker, keys: &[K]) -> Result<()> {
        if breaker.hasher.rule.name.covers() {
            self.state().covering_adds += 1;
        }
        // In parts, so that lookups do not wait for all of a large batch.
        for keys in keys.chunks(1024) {
            let ids: Result<Vec<_>> = keys.iter().map(|key| breaker.id_of(key.as_key())).collect();
            let ids = ids?;
            self.lately_added.insert_many(&ids)?;
            let mut state = self.state();
            for id in ids {
                state.absent.remove(id);
            }
        }
        Ok(())
    }
}
