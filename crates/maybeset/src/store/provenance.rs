//! Where a filter in memory was loaded from and saved to, so that a save can tell whether it would undo
//! another writer's work.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use crate::sys;
use crate::types::Result;

/// What a filter last knew a file or a locator to hold.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    /// Its [version](crate::Info::version) at the load, or after the last save.
    pub version: u64,
    /// The filter was loaded from there, and not only saved there.
    pub was_loaded: bool,
}

/// The places that a filter in memory has been loaded from or saved to.
#[derive(Debug)]
pub struct Provenance {
    /// When the filter was made or read.
    pub(crate) made: SystemTime,
    places: Mutex<HashMap<OsString, Known>>,
}

impl Provenance {
    pub(super) fn new() -> Self {
        Self { made: sys::now(), places: Mutex::default() }
    }

    fn places(&self) -> MutexGuard<'_, HashMap<OsString, Known>> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records that the filter holds all that `place` held at this version.
    pub fn loaded(&self, place: &OsStr, version: u64) {
        self.places().insert(place.into(), Known { version, was_loaded: true });
    }

    /// Runs `save`, which gives the place's new version. Saves of one filter take turns, so that an
    /// older copy never replaces a newer one.
    pub fn save(
        &self,
        place: &OsStr,
        save: impl FnOnce(Option<Known>) -> Result<u64>,
    ) -> Result<()> {
        let mut places = self.places();
        let known = places.get(place).copied();
        let was_loaded = known.is_some_and(|known| known.was_loaded);
        places.insert(place.into(), Known { version: save(known)?, was_loaded });
        Ok(())
    }

    /// What is known so far. Take it before the keys are copied to another filter, and then have that
    /// one [`inherit`](Self::inherit) it.
    pub fn known(&self) -> HashMap<OsString, Known> {
        self.places().clone()
    }

    /// Adds what is known of the filter that this one is a copy of.
    pub fn inherit(&self, known: HashMap<OsString, Known>) {
        self.places().extend(known);
    }
}
