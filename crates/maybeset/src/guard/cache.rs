//! The misses that a guard was asked to remember.
//!
//! An add through the guard forgets its keys, and keeps them from being remembered for a while, since a
//! lookup may not see their rows yet. Any other add shows only once the entry expires.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::lock;
use super::lru::LruMap;
use crate::backend::{Insert, Query};
use crate::kinds::Window;
use crate::types::{KeyType, Options, Result};

/// For this long after a key is added, its row may be missing from what a lookup sees.
const VISIBILITY_LAG: Duration = Duration::from_secs(60);

pub(super) struct MissCache {
    expiry: Duration,
    /// The ids of the keys that were added within [`VISIBILITY_LAG`].
    lately_added: Window,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    misses: LruMap<Miss>,
    /// How often everything has been forgotten.
    epoch: u64,
}

/// A lookup, which is remembered if it finds nothing.
#[derive(Clone, Copy)]
pub(super) struct Miss {
    spelling: u64,
    began: Instant,
    epoch: u64,
}

impl MissCache {
    pub(super) fn new(expiry: Duration) -> Result<Self> {
        let options = Options::new().capacity(10_000).keys(KeyType::Int).window(VISIBILITY_LAG);
        Ok(Self { expiry, lately_added: Window::from_options(&options)?, state: Mutex::default() })
    }

    /// Begins the lookup of a key, or gives `None` if it has missed lately.
    pub(super) fn begin(&self, id: u64, spelling: u64) -> Option<Miss> {
        let mut state = lock(&self.state);
        let (epoch, now) = (state.epoch, Instant::now());
        let is_valid = |miss: Miss| {
            (miss.spelling, miss.epoch) == (spelling, epoch) && now - miss.began < self.expiry
        };
        let is_known = state.misses.get(id).is_some_and(is_valid);
        (!is_known).then_some(Miss { spelling, began: now, epoch })
    }

    pub(super) fn remember(&self, id: u64, miss: Miss) -> Result<()> {
        let mut state = lock(&self.state);
        if miss.began.elapsed() < VISIBILITY_LAG && !self.lately_added.contains(id)? {
            state.misses.insert(id, miss);
        }
        Ok(())
    }

    pub(super) fn forget(&self, ids: &[u64]) -> Result<()> {
        // In parts, so that lookups do not wait for all of a large batch.
        for ids in ids.chunks(1024) {
            self.lately_added.insert_many(ids)?;
            let mut state = lock(&self.state);
            for &id in ids {
                state.misses.remove(id);
            }
        }
        Ok(())
    }

    pub(super) fn forget_all(&self) {
        lock(&self.state).epoch += 1;
    }
}
