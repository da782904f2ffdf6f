//! A filter in front of an exact lookup. `docs/design.md` says why its answers are right.

mod breaker;
mod cache;
mod keys;
mod lookup;
mod lru;
mod memory;
mod place;
mod progress;
mod rebuild;
mod remote;
mod schedule;
mod spool;
mod upkeep;
mod watch;
mod writes;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;

pub use breaker::{Breaker, Observed};
use cache::MissCache;
use keys::KeyIds;
pub use lookup::Lookup;
use place::Place;
pub use schedule::Schedule;
pub use spool::Rebuild;
use watch::Watch;
pub use writes::Write;

use crate::backend::{Handle, Query, Trust};
use crate::kinds::Filter;
use crate::places::file::FilterFile;
use crate::types::{Code, Error, Info, MatchRule, Result};

const DEFAULT_AUDIT: f64 = 0.001;
const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// Spares a database the lookups of keys that it does not hold.
///
/// "Absent" skips the exact lookup and "maybe" runs it. While the filter may lack keys, or cannot be
/// reached, every lookup is run. The filter may be in memory, in a file, on a server or on Valkey.
///
/// ```
/// # use maybeset::{Error, Guard, prelude::*};
/// # use std::collections::HashMap;
/// let mut table = HashMap::from([("ann", 42)]);
/// let guard = Guard::new(Filter::from_options(&Options::new().capacity(1000))?)?;
/// guard.rebuild(|keys| keys.add_many(&Vec::from_iter(table.keys())))?;
/// guard.adding(&["bob"], || Ok::<_, Error>(table.insert("bob", 7)))?;
/// let age = |name| guard.get(name, || Ok::<_, Error>(table.get(name)));
/// assert_eq!((age("ann")?, age("bob")?, age("eve")?), (Some(&42), Some(&7), None));
/// # Ok::<(), Error>(())
/// ```
pub struct Guard {
    state: Arc<State>,
    audit: f64,
    lease: Duration,
    key: Option<KeyFunction>,
    cache: Option<MissCache>,
    on_open: Option<Box<dyn Fn(Alarm) + Send + Sync>>,
    ids: KeyIds,
    rule: MatchRule,
    counts: Counts,
    /// The last alarm that a lookup met, as a number, or 0 for none.
    last_alarm: AtomicU8,
    /// The filter that it was given, if that is taken to hold every key though no rebuild made it.
    given: Option<Given>,
    /// Someone calls [`Self::rebuild_if_due`].
    is_scheduled: AtomicBool,
    timetable: Mutex<schedule::Timetable>,
    /// The thread that is running one of its rebuilds.
    rebuilder: Mutex<Option<std::thread::ThreadId>>,
}

type KeyFunction = Arc<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;

/// What a guard shares with its open writes and its upkeep thread.
struct State {
    place: Place,
    watch: ArcSwap<Watch>,
    writes: Mutex<writes::OpenWrites>,
    /// The failed adds that the place has not yet been told of.
    unreported: AtomicU64,
    upkeep: Mutex<upkeep::Upkeep>,
}

struct Given {
    identity: u64,
    /// It is in this process's memory. Any other may have been started by a writer before the first guard
    /// saw it, so a guard that can fill it does.
    is_deliberate: bool,
}

#[derive(Default)]
struct Counts {
    saved: AtomicU64,
    run: AtomicU64,
    audits: AtomicU64,
    missed: AtomicU64,
    rebuilds: AtomicU64,
    failed_rebuilds: AtomicU64,
}

/// What is wrong with a guard's filter. Under all but `Rate`, its breaker is open: every lookup is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alarm {
    /// The filter is overfull, and its false positives are significantly above the promise.
    Rate = 1,
    /// The filter may lack keys: an audit found one, an add failed, or it was cleared or lost writes.
    Bypassed,
    /// The filter has not been filled from the database, or another has taken its place.
    Unfilled,
    /// The filter cannot be read, as when its server is down.
    Unavailable,
}

impl Alarm {
    /// The word for it in Python.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rate => "rate",
            Self::Bypassed => "bypassed",
            Self::Unfilled => "unfilled",
            Self::Unavailable => "unavailable",
        }
    }
}

impl std::fmt::Display for Alarm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Rate => "the filter is overfull, and its false positives are above its rate",
            Self::Bypassed => "the database may have keys that the filter lacks",
            Self::Unfilled => "the filter has not been filled from the database",
            Self::Unavailable => "the filter cannot be read, or its server does not answer",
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
    /// The rebuilds in the background that failed or stalled.
    pub failed_rebuilds: u64,
    /// The rate of the filter that is in service.
    pub observed: Observed,
    /// What is wrong with the filter, if anything is.
    pub alarm: Option<Alarm>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Guard {
    /// Guards with a filter in memory. Only this process may write to the database, and from now on it
    /// adds keys through the guard.
    pub fn new(filter: impl Into<Arc<Filter>>) -> Result<Self> {
        Self::over(Handle::shared(filter.into()))
    }

    /// Guards with a filter in a file, which all the processes that write to the database add to.
    pub fn shared(file: impl Into<Arc<FilterFile>>) -> Result<Self> {
        Self::over(Handle::shared(file.into()))
    }

    /// Guards with a filter in memory, in a file, on a server or on Valkey.
    ///
    /// An empty filter is not used until a [rebuild](Self::rebuild) has filled it. One that the caller has
    /// filled must hold every key of the database.
    pub fn over(filter: Handle) -> Result<Self> {
        let (place, status) = Place::new(filter)?;
        let (filter, guarding) = (place.filter(), place.guarding());
        let info = filter.info()?;
        info.match_rule.expect_whole_keys("serve a guard")?;
        if info.awaits_time() {
            return Err(Error::invalid("window", "with no time", "one that can take keys"));
        }
        if let Some(count) = info.exceptions {
            let expected = "none, as a guard would call those keys absent even if they exist";
            return Err(Error::invalid("number of exceptions", count, expected));
        }
        let mut given = None;
        if status.trust == Trust::Unknown && filter.quick_estimate()?.keys < 0.5 {
            // Other guards must not take the keys that are added from now on for all there are.
            match place.to_change().and_then(|guarding| guarding.mark(Trust::Unfilled)) {
                Err(error) if matches!(error.code(), Code::ReadOnly | Code::Forbidden) => {}
                marked => marked?,
            }
        } else if place.is_in_memory() || info.rebuilt.is_none() {
            // A shared filter that was rebuilt and is not marked as filled is a copy, and so out of date.
            given = Some(Given { identity: status.identity, is_deliberate: place.is_in_memory() });
        }
        let watch = Watch::new(guarding.status()?, info.rate);
        let state = State {
            place,
            watch: ArcSwap::from_pointee(watch),
            writes: Mutex::default(),
            unreported: 0.into(),
            upkeep: Mutex::default(),
        };
        Ok(Self {
            state: Arc::new(state),
            audit: DEFAULT_AUDIT,
            lease: DEFAULT_LEASE,
            key: None,
            cache: None,
            on_open: None,
            ids: KeyIds::default(),
            rule: info.match_rule,
            counts: Counts::default(),
            last_alarm: 0.into(),
            given,
            is_scheduled: false.into(),
            timetable: Mutex::default(),
            rebuilder: Mutex::default(),
        })
    }

    /// Sets the share of "absent" answers that are checked by the exact lookup. Default: 0.001. Unless it
    /// is 0, the first few thousand answers are checked more often.
    pub fn audit(self, share: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::invalid("audit", share, "a share from 0 to 1"));
        }
        Ok(Self { audit: share, ..self })
    }

    /// Sets how long a process that has died can hold up a rebuild. It must be longer than the database
    /// can take to carry out a commit that it has been sent, and the same for all the filter's guards.
    /// Default: 30 seconds.
    pub fn lease(self, lease: Duration) -> Result<Self> {
        if !(Duration::from_secs(1)..=Duration::from_secs(3600)).contains(&lease) {
            return Err(Error::invalid("lease", format!("{lease:?}"), "1 second to 1 hour"));
        }
        Ok(Self { lease, ..self })
    }

    /// Makes it wait for a rebuild even if it was given a filter with keys in it, as when those did not pass
    /// through the caller's key function. A filter that a rebuild has filled is used at once.
    #[must_use]
    pub fn unfilled(self) -> Self {
        Self { given: None, ..self }
    }

    /// Has the filter take `key(bytes)` in place of each key that is text or bytes, for a database that
    /// takes several spellings for one. All guards and writers of a filter must use the same function, and
    /// the filter is not used until a rebuild has filled it.
    ///
    /// ```
    /// # use maybeset::{Error, Guard, prelude::*};
    /// let filter = Filter::from_options(&Options::new().capacity(1000))?;
    /// let guard = Guard::new(filter)?.key(<[u8]>::to_ascii_lowercase);
    /// guard.rebuild(|keys| keys.add_many(&["Ann"]))?;
    /// assert!(guard.check("ANN")?.is_some());
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn key(self, key: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self { key: Some(Arc::new(key)), ..self.unfilled() }
    }

    /// Remembers for this long that a "maybe" had no row, so that asking again costs no lookup. A row that
    /// is added by anyone but this guard, or that the lookup could not yet see, is called absent meanwhile.
    pub fn cache_misses(self, expiry: Duration) -> Result<Self> {
        Ok(Self { cache: Some(MissCache::new(expiry)?), ..self })
    }

    /// Has `notify` called with each new alarm, by the lookup that finds it out.
    #[must_use]
    pub fn on_open(self, notify: impl Fn(Alarm) + Send + Sync + 'static) -> Self {
        Self { on_open: Some(Box::new(notify)), ..self }
    }

    /// What is wrong with the filter, if anything is.
    pub fn alarm(&self) -> Result<Option<Alarm>> {
        Ok(match self.state.status() {
            Ok(status) => self.alarm_of(&self.state.watch_for(status)),
            Err(_) => Some(Alarm::Unavailable),
        })
    }

    /// The settings and state of the filter that is in service.
    pub fn info(&self) -> Result<Info> {
        self.state.place.filter().info()
    }

    /// What it has done so far.
    pub fn stats(&self) -> Result<GuardStats> {
        let Counts { saved, run, audits, missed, rebuilds, failed_rebuilds } = &self.counts;
        let [saved, run, audits, missed, rebuilds, failed_rebuilds] =
            [saved, run, audits, missed, rebuilds, failed_rebuilds]
                .map(|count| count.load(Relaxed));
        let (alarm, observed) = (self.alarm()?, self.state.watch.load().test.observed());
        Ok(GuardStats { saved, run, audits, missed, rebuilds, failed_rebuilds, observed, alarm })
    }

    /// Why the "absent" answers of a filter that has this status cannot be used, if they cannot.
    #[inline]
    fn distrust(&self, identity: u64, trust: Trust) -> Option<Alarm> {
        let is_given = |given: &Given| {
            given.identity == identity && (given.is_deliberate || !self.is_scheduled.load(Relaxed))
        };
        match trust {
            _ if self.state.has_failed_adds() => Some(Alarm::Bypassed),
            Trust::Filled => None,
            Trust::Unknown if self.given.as_ref().is_some_and(is_given) => None,
            Trust::Unknown | Trust::Unfilled => Some(Alarm::Unfilled),
            Trust::Incomplete | Trust::Bypassed => Some(Alarm::Bypassed),
        }
    }

    #[inline]
    fn alarm_of(&self, watch: &Watch) -> Option<Alarm> {
        let distrust = self.distrust(watch.identity, watch.trust());
        distrust.or(watch.is_overfull.load(Relaxed).then_some(Alarm::Rate))
    }

    /// Calls `on_open` if this alarm is new. A filter that is about to be filled is no cause for one.
    #[inline]
    fn notify(&self, alarm: Option<Alarm>) {
        let number = alarm.map_or(0, |alarm| alarm as u8);
        if self.last_alarm.load(Relaxed) != number
            && self.last_alarm.swap(number, Relaxed) != number
            && let (Some(alarm), Some(notify)) = (alarm, &self.on_open)
            && !(alarm == Alarm::Unfilled && self.is_scheduled.load(Relaxed))
        {
            notify(alarm);
        }
    }
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Guard").field(&self.stats()).finish()
    }
}
