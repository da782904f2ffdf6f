//! The false positives that need no second lookup.
//!
//! Calling one absent after it has become a real key would be a false negative. So an add through the
//! guard forgets it. Where an add cannot name what it affects, because it came from another process
//! or covers other keys, it changes a *stamp*, and what was learnt under another stamp is not trusted.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Breaker;
use super::recent::Recent;
use crate::{Insert, Key, KeyRef, KeyType, Options, Query, Result, Window};

/// For this long after a key is added, its row may be missing from what a lookup sees.
const SETTLING: Duration = Duration::from_secs(60);

pub(super) struct Remembered {
    secret: RandomState,
    /// By the breaker's names for them.
    lately_added: Window,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    absent: Recent<Proof>,
    /// The adds so far, under a rule that covers.
    covering_adds: u64,
}

/// What an exact lookup showed to be absent, and when.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Proof {
    /// The database may tell apart spellings that are one key to the filter.
    spelling: u64,
    stamp: [u64; 2],
}

/// A reported key that is about to be looked up.
pub(super) struct Doubt {
    name: u64,
    proof: Proof,
    since: Instant,
}

impl Remembered {
    pub(super) fn new() -> Result<Self> {
        let options = Options::new().capacity(10_000).keys(KeyType::Int).window(SETTLING);
        let lately_added = Window::from_options(&options)?;
        Ok(Self { secret: RandomState::new(), lately_added, state: Mutex::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if the key is known to be a false positive.
    pub(super) fn doubt(
        &self,
        breaker: &Breaker,
        key: KeyRef<'_>,
        stamp: u64,
    ) -> Result<Option<Doubt>> {
        let name = breaker.name_of(key)?;
        let spelling = match key {
            KeyRef::Bytes(bytes) => self.secret.hash_one(bytes),
            KeyRef::Signed(int) => self.secret.hash_one(i128::from(int)),
            KeyRef::Unsigned(int) => self.secret.hash_one(i128::from(int)),
            KeyRef::Hashed(_) => name,
        };
        let mut state = self.state();
        let proof = Proof { spelling, stamp: [stamp, state.covering_adds] };
        let known = state.absent.get(name) == Some(proof);
        Ok((!known).then(|| Doubt { name, proof, since: Instant::now() }))
    }

    /// The lookup found nothing.
    pub(super) fn settle(&self, breaker: &Breaker, doubt: Doubt) -> Result<()> {
        let (mut state, now) = (self.state(), Instant::now());
        if now - doubt.since < SETTLING && !self.lately_added.contains(doubt.name)? {
            state.absent.insert(doubt.name, doubt.proof);
            breaker.count(doubt.name, now);
        }
        Ok(())
    }

    pub(super) fn forget<K: Key>(&self, breaker: &Breaker, keys: &[K]) -> Result<()> {
        if breaker.hasher.rule.name.covers() {
            self.state().covering_adds += 1;
        }
        // In parts, so that lookups do not wait for all of a large batch.
        for keys in keys.chunks(1024) {
            let names: Result<Vec<_>> =
                keys.iter().map(|key| breaker.name_of(key.as_key())).collect();
            let names = names?;
            self.lately_added.insert_many(&names)?;
            let mut state = self.state();
            names.into_iter().for_each(|name| state.absent.remove(name));
        }
        Ok(())
    }
}
