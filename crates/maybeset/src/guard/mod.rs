//! A filter in front of an exact lookup, which keeps watch on the filter.

mod breaker;
mod rebuild;
mod recent;
mod remembered;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwap;

pub use breaker::{Breaker, Observed};
use rebuild::Underway;
pub use rebuild::{Rebuild, Schedule};
use remembered::Remembered;

use crate::hash::{GOLDEN, ROOT_3, fold};
use crate::{Error, Filter, FilterFile, Insert, Key, Query, Result};

const DEFAULT_AUDIT: f64 = 0.001;

/// Spares a database the lookups of keys that it does not hold.
///
/// "Absent" skips the exact lookup and "maybe" runs it. A false positive is remembered, so it costs one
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
    term: ArcSwap<Term>,
    /// Taken by each add to a filter in memory, and for the swap.
    underway: Mutex<Option<Underway>>,
    one_rebuild: Mutex<()>,
    audit: f64,
    on_open: Option<Box<dyn Fn(Alarm) + Send + Sync>>,
    counts: Counts,
}

/// One filter's time in service, and what has been learnt of it.
struct Term {
    place: Place,
    breaker: Breaker,
    remembered: Remembered,
    bypassed: AtomicBool,
    announced: AtomicBool,
}

enum Place {
    Memory(Arc<Filter>),
    /// With the identity of the filter that was in it.
    File(Arc<FilterFile>, u64),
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

impl Term {
    fn new(place: Place) -> Result<Self> {
        let (breaker, info) = match &place {
            Place::Memory(filter) => (Breaker::new(&**filter)?, filter.info()?),
            Place::File(file, _) => (Breaker::new(&**file)?, file.info()?),
        };
        let (bypassed, announced) = (info.may_have_lost_writes.into(), false.into());
        Ok(Self { place, breaker, remembered: Remembered::new()?, bypassed, announced })
    }

    fn contains(&self, key: impl Key) -> Result<bool> {
        match &self.place {
            Place::Memory(filter) => filter.contains(key),
            Place::File(file, _) => file.contains(key),
        }
    }

    fn add<K: Key>(&self, keys: &[K]) -> Result<()> {
        let stored = match &self.place {
            Place::Memory(filter) => filter.insert_many(keys),
            Place::File(file, _) => file.insert_many(keys),
        };
        // Even after a failure, as the keys are in the database all the same.
        let forgotten = self.remembered.forget(&self.breaker, keys);
        stored.and(forgotten)
    }

    fn stamp(&self) -> Result<u64> {
        match &self.place {
            Place::Memory(_) => Ok(0),
            Place::File(file, _) => file.repeats(),
        }
    }

    fn alarm(&self) -> Result<Option<Alarm>> {
        let bypassed = self.bypassed.load(Relaxed)
            || matches!(&self.place, Place::File(file, _) if file.is_bypassed()?);
        Ok(bypassed.then_some(Alarm::Bypassed).or(self.breaker.is_open().then_some(Alarm::Rate)))
    }

    /// Opens the breaker of every guard of the filter. With a file, it waits for a turn to write.
    fn mark_bypassed(&self) {
        self.bypassed.store(true, Relaxed);
        if let Place::File(file, _) = &self.place {
            // The caller is already being told of a failure, which may have the same cause.
            let _ = file.mark_bypassed();
        }
    }
}

impl Guard {
    /// Guards with a filter in memory, which holds every key of the database. Only this process may
    /// write to the database, and from now on it adds keys through the guard.
    pub fn new(filter: impl Into<Arc<Filter>>) -> Result<Self> {
        Self::around(Place::Memory(filter.into()))
    }

    /// Guards with a filter in a file, which all the processes that write to the database add to.
    pub fn shared(file: impl Into<Arc<FilterFile>>) -> Result<Self> {
        let file = file.into();
        let identity = file.identity()?;
        Self::around(Place::File(file, identity))
    }

    fn around(place: Place) -> Result<Self> {
        Ok(Self {
            term: ArcSwap::from_pointee(Term::new(place)?),
            underway: Mutex::default(),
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
        let (term, key) = (self.term()?, key.as_key());
        let run = || {
            self.counts.run.fetch_add(1, Relaxed);
            exact()
        };
        let skip = || {
            self.counts.saved.fetch_add(1, Relaxed);
            Ok(None)
        };
        let found = if term.alarm()?.is_some() {
            run()?
        } else if term.contains(key)? {
            let Some(doubt) = term.remembered.doubt(&term.breaker, key, term.stamp()?)? else {
                return skip();
            };
            let found = run()?;
            if found.is_none() {
                term.remembered.settle(&term.breaker, doubt)?;
            }
            found
        } else {
            term.breaker.absent(1);
            let draw = fold(self.counts.absent.fetch_add(1, Relaxed) ^ ROOT_3, GOLDEN);
            if (draw.wrapping_mul(GOLDEN) >> 11) as f64 >= self.audit * (1u64 << 53) as f64 {
                return skip();
            }
            self.counts.audits.fetch_add(1, Relaxed);
            let found = run()?;
            // It may have been written and added during the lookup.
            if found.is_some() && !self.term()?.contains(key)? {
                self.counts.missed.fetch_add(1, Relaxed);
                term.bypassed.store(true, Relaxed);
            }
            found
        };
        if let (Some(alarm), Some(notify)) = (term.alarm()?, &self.on_open)
            && !term.announced.swap(true, Relaxed)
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
        let mut underway = self.underway.lock().unwrap_or_else(PoisonError::into_inner);
        let term = self.term()?;
        let noted = underway.as_mut().map_or(Ok(()), |rebuild| rebuild.note(keys));
        if noted.is_err() {
            drop(underway);
            return self.add_failed().and(noted);
        }
        if matches!(term.place, Place::File(..)) {
            // The file's own lock makes this wait for a rebuild, which needs ours to finish.
            drop(underway);
        }
        term.add(keys).inspect_err(|_| term.mark_bypassed())
    }

    /// Opens the breaker, for a caller that has committed keys and cannot give them to
    /// [`add`](Self::add). A rebuild that is under way does not close it.
    #[doc(hidden)]
    pub fn add_failed(&self) -> Result<()> {
        let mut underway = self.underway.lock().unwrap_or_else(PoisonError::into_inner);
        let term = self.term()?;
        let must_not_wait = underway.as_mut().is_some_and(Underway::spoil);
        drop(underway);
        if must_not_wait {
            term.bypassed.store(true, Relaxed)
        } else {
            term.mark_bypassed()
        }
        Ok(())
    }

    /// Why the breaker is open, if it is.
    pub fn alarm(&self) -> Result<Option<Alarm>> {
        self.term()?.alarm()
    }

    /// What it has done so far.
    pub fn stats(&self) -> Result<GuardStats> {
        let (term, Counts { saved, run, audits, missed, rebuilds, .. }) =
            (self.term()?, &self.counts);
        let [saved, run, audits, missed, rebuilds] =
            [saved, run, audits, missed, rebuilds].map(|count| count.load(Relaxed));
        let (observed, alarm) = (term.breaker.observed(), term.alarm()?);
        Ok(GuardStats { saved, run, audits, missed, rebuilds, observed, alarm })
    }

    /// A new term begins when anyone replaces the file.
    fn term(&self) -> Result<arc_swap::Guard<Arc<Term>>> {
        loop {
            let term = self.term.load();
            let Place::File(file, known) = &term.place else { return Ok(term) };
            let identity = file.identity()?;
            if identity == *known {
                return Ok(term);
            }
            let next = Term::new(Place::File(file.clone(), identity))?;
            self.term.compare_and_swap(&term, Arc::new(next));
        }
    }
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Guard").field(&self.stats()).finish()
    }
}
