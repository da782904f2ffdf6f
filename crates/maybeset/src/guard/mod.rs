//! A filter in front of an exact lookup, which keeps watch on the filter.

mod breaker;
mod cache;
mod lru;
mod rebuild;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwap;

pub use breaker::{Breaker, Observed};
use cache::FalsePositiveCache;
use rebuild::RunningRebuild;
pub use rebuild::{Rebuild, Schedule};

use crate::backend::{AsBackend, GuardState, Handle, Insert, Query};
use crate::keys::Key;
use crate::keys::digest::{GOLDEN, ROOT_3, fold};
use crate::kinds::Filter;
use crate::places::file::FilterFile;
use crate::types::{Error, Result};

const DEFAULT_AUDIT: f64 = 0.001;

/// Spares a database the lookups of keys that it does not hold.
///
/// "Absent" skips the exact lookup and "maybe" runs it. A false positive is cached, so it costs one
/// lookup however often it is asked for. If there are too many, or an audit finds a key that the filter
/// lacks, the breaker opens and every lookup is run, until a [`rebuild`](Self::rebuild).
///
/// ```
/// # use maybeset::{Guard, prelude::*};
/// # use std::collections::HashMap;
/// let mut table = HashMap::new();
/// let guard = Guard::new(Filter::from_options(&Options::new().capacity(1000).keyed())?)?;
/// table.insert("ann", 42);
/// guard.add("ann")?;
/// let age = |name| guard.get(name, || Ok::<_, maybeset::Error>(table.get(name)));
/// assert_eq!(age("ann")?, Some(&42));
/// assert_eq!(age("bob")?, None);
/// # Ok::<(), maybeset::Error>(())
/// ```
pub struct Guard {
    active: ArcSwap<ActiveFilter>,
    /// Taken by each add to a filter in memory, and for the swap.
    running: Mutex<Option<RunningRebuild>>,
    one_rebuild: Mutex<()>,
    audit: f64,
    on_open: Option<Box<dyn Fn(Alarm) + Send + Sync>>,
    counts: Counts,
}

/// The filter that is in service, and what has been learnt of it.
struct ActiveFilter {
    filter: Handle,
    /// For a shared filter, its [identity](GuardState::identity) when it came into service.
    identity: Option<u64>,
    breaker: Breaker,
    cache: FalsePositiveCache,
    bypassed: AtomicBool,
    notified: AtomicBool,
}

#[derive(Default)]
struct Counts {
    saved: AtomicU64,
    run: AtomicU64,
    absent: AtomicU64,
    audits: AtomicU64,
    missed: AtomicU64,
    rebuilds: AtomicU64,
}

/// Why a guard's breaker is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alarm {
    /// The observed rate is significantly above the promise.
    Rate,
    /// The filter lacks keys: an audit found one, an add failed, or its file may have lost writes.
    Bypassed,
}

impl std::fmt::Display for Alarm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Rate => "the filter's false positives are significantly above its rate",
            Self::Bypassed => "the database has keys that the filter lacks",
        })
    }
}

/// What a guard has done.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct GuardStats {
    /// The exact lookups that it skipped.
    pub saved: u64,
    /// Those that it ran, audits included.
    pub run: u64,
    /// The "absent" answers that it checked.
    pub audits: u64,
    /// Those that were wrong.
    pub missed: u64,
    /// The rebuilds that it finished.
    pub rebuilds: u64,
    /// The rate of the filter that is in service.
    pub observed: Observed,
    /// Why the breaker is open, if it is.
    pub alarm: Option<Alarm>,
}

impl ActiveFilter {
    fn new(filter: Handle) -> Result<Self> {
        Ok(Self {
            identity: filter.backend().guard_state().map(GuardState::identity).transpose()?,
            breaker: Breaker::new(&filter)?,
            cache: FalsePositiveCache::new()?,
            bypassed: filter.info()?.may_have_lost_writes.into(),
            notified: false.into(),
            filter,
        })
    }

    /// What the guards in all processes share, unless the filter is in memory.
    fn shared(&self) -> Option<&dyn GuardState> {
        self.filter.backend().guard_state()
    }

    fn add<K: Key>(&self, keys: &[K]) -> Result<()> {
        let stored = self.filter.insert_many(keys);
        // Even after a failure, as the keys are in the database all the same.
        let forgotten = self.cache.forget(&self.breaker, keys);
        stored.and(forgotten)
    }

    fn stamp(&self) -> Result<u64> {
        self.shared().map_or(Ok(0), GuardState::repeats)
    }

    fn alarm(&self) -> Result<Option<Alarm>> {
        if self.bypassed.load(Relaxed)
            || self.shared().map_or(Ok(false), GuardState::is_bypassed)?
        {
            return Ok(Some(Alarm::Bypassed));
        }
        Ok(self.breaker.is_open().then_some(Alarm::Rate))
    }

    /// Opens the breaker of every guard of the filter. With a file, it waits for a turn to write.
    fn mark_bypassed(&self) {
        self.bypassed.store(true, Relaxed);
        if let Some(shared) = self.shared() {
            // The caller is already being told of a failure, which may have the same cause.
            let _ = shared.mark_bypassed();
        }
    }
}

impl Guard {
    /// Guards with a filter in memory, which holds every key of the database. Only this process may
    /// write to the database, and from now on it adds keys through the guard.
    pub fn new(filter: impl Into<Arc<Filter>>) -> Result<Self> {
        Self::over(Handle::shared(filter.into()))
    }

    /// Guards with a filter in a file, which all the processes that write to the database add to.
    pub fn shared(file: impl Into<Arc<FilterFile>>) -> Result<Self> {
        Self::over(Handle::shared(file.into()))
    }

    /// Guards with a filter in memory, as [`new`](Self::new) does, or in a file, as
    /// [`shared`](Self::shared) does. A filter in any other place is refused.
    pub fn over(filter: Handle) -> Result<Self> {
        let backend = filter.backend();
        if backend.as_memory().is_none() && backend.guard_state().is_none() {
            return Err(backend
                .unsupported("serve a Guard, which needs one in memory or in a maybeset file"));
        }
        Ok(Self {
            active: ArcSwap::from_pointee(ActiveFilter::new(filter)?),
            running: Mutex::default(),
            one_rebuild: Mutex::default(),
            audit: DEFAULT_AUDIT,
            on_open: None,
            counts: Counts::default(),
        })
    }

    /// Sets the share of "absent" answers that are checked by the exact lookup. Default: 0.001.
    pub fn audit(self, share: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::invalid("audit", share, "a share from 0 to 1"));
        }
        Ok(Self { audit: share, ..self })
    }

    /// Has `notify` called, by the lookup that finds it out, each time that the breaker opens.
    #[must_use]
    pub fn on_open(self, notify: impl Fn(Alarm) + Send + Sync + 'static) -> Self {
        Self { on_open: Some(Box::new(notify)), ..self }
    }

    /// The result of `exact`, or `None` without calling it if the key is known to be absent. No lock
    /// is held while it runs.
    pub fn get<V, E: From<Error>>(
        &self,
        key: impl Key,
        exact: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<V>, E> {
        let (active, key) = (self.active()?, key.as_key());
        let run = || {
            self.counts.run.fetch_add(1, Relaxed);
            exact()
        };
        let skip = || {
            self.counts.saved.fetch_add(1, Relaxed);
            Ok(None)
        };
        let found = if active.alarm()?.is_some() {
            run()?
        } else if active.filter.contains(key)? {
            let Some(lookup) = active.cache.begin_lookup(&active.breaker, key, active.stamp()?)?
            else {
                return skip();
            };
            let found = run()?;
            if found.is_none() {
                active.cache.confirm_absent(&active.breaker, lookup)?;
            }
            found
        } else {
            active.breaker.absent(1);
            let draw = fold(self.counts.absent.fetch_add(1, Relaxed) ^ ROOT_3, GOLDEN);
            if (draw.wrapping_mul(GOLDEN) >> 11) as f64 >= self.audit * (1u64 << 53) as f64 {
                return skip();
            }
            self.counts.audits.fetch_add(1, Relaxed);
            let found = run()?;
            // It may have been written and added during the lookup.
            if found.is_some() && !self.active()?.filter.contains(key)? {
                self.counts.missed.fetch_add(1, Relaxed);
                active.bypassed.store(true, Relaxed);
            }
            found
        };
        if let (Some(alarm), Some(notify)) = (active.alarm()?, &self.on_open)
            && !active.notified.swap(true, Relaxed)
        {
            notify(alarm);
        }
        Ok(found)
    }

    /// [`add_many`](Self::add_many) for one key.
    pub fn add(&self, key: impl Key) -> Result<()> {
        self.add_many(&[key])
    }

    /// Adds keys that have been committed to the database. Until this returns, they may be called
    /// absent.
    ///
    /// To close that gap, call it before the commit as well. Calling it *only* before is not enough,
    /// since a rebuild that starts between the two would miss the keys. If it fails, the breaker opens.
    pub fn add_many<K: Key>(&self, keys: &[K]) -> Result<()> {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let active = self.active()?;
        let noted = running.as_mut().map_or(Ok(()), |rebuild| rebuild.note(keys));
        if noted.is_err() {
            drop(running);
            return self.add_failed().and(noted);
        }
        if active.shared().is_some() {
            // The file's own lock makes this wait for a rebuild, which needs ours to finish.
            drop(running);
        }
        active.add(keys).inspect_err(|_| active.mark_bypassed())
    }

    /// Opens the breaker, for a caller that has committed keys and cannot give them to
    /// [`add`](Self::add). A rebuild that is under way does not close it.
    pub fn add_failed(&self) -> Result<()> {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let active = self.active()?;
        let must_not_wait = running.as_mut().is_some_and(RunningRebuild::invalidate);
        drop(running);
        if must_not_wait {
            active.bypassed.store(true, Relaxed)
        } else {
            active.mark_bypassed()
        }
        Ok(())
    }

    /// Why the breaker is open, if it is.
    pub fn alarm(&self) -> Result<Option<Alarm>> {
        self.active()?.alarm()
    }

    /// What it has done so far.
    pub fn stats(&self) -> Result<GuardStats> {
        let (active, Counts { saved, run, audits, missed, rebuilds, .. }) =
            (self.active()?, &self.counts);
        let [saved, run, audits, missed, rebuilds] =
            [saved, run, audits, missed, rebuilds].map(|count| count.load(Relaxed));
        let (observed, alarm) = (active.breaker.observed(), active.alarm()?);
        Ok(GuardStats { saved, run, audits, missed, rebuilds, observed, alarm })
    }

    /// The filter in service, which changes when anyone replaces a shared one.
    fn active(&self) -> Result<arc_swap::Guard<Arc<ActiveFilter>>> {
        loop {
            let active = self.active.load();
            if active.shared().map(GuardState::identity).transpose()? == active.identity {
                return Ok(active);
            }
            let next = ActiveFilter::new(active.filter.clone())?;
            self.active.compare_and_swap(&active, Arc::new(next));
        }
    }
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Guard").field(&self.stats()).finish()
    }
}
