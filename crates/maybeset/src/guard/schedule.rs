//! Deciding when a guard rebuilds by itself.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use super::spool::Rebuild;
use super::watch::Watch;
use super::{Guard, lock};
use crate::backend::{Query, Trust};
use crate::types::{Code, Error, Result};

const POLL: Duration = Duration::from_millis(100);
/// A filter that was filled stays in service for a second, and for this long for each of its keys, so that
/// the database is not scanned without a break.
const REST_FOR_A_KEY: Duration = Duration::from_micros(10);
const LEAST_REST: Duration = Duration::from_secs(1);
/// The wait after a failure doubles up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// A scan that gives no key for this many leases is given up. The next has twice as long, in case the
/// query is only slow.
const LEASES_OF_PATIENCE: u32 = 4;
/// A rebuild is due once the guard has been told of this many deletes, if they are a third of the keys.
const FEWEST_DELETES: u64 = 100;

/// Rebuilds go on until this is dropped. See [`Guard::keep_filled`].
#[derive(Debug)]
#[must_use = "dropping it stops the rebuilds"]
pub struct Schedule {
    _until_dropped: Sender<()>,
}

#[derive(Default)]
pub(super) struct Timetable {
    period: Option<Duration>,
    not_before: Option<Instant>,
    failures: u32,
    stalls: u32,
}

impl Guard {
    /// Starts a thread that [rebuilds](Self::rebuild) whenever that is [due](Self::rebuild_if_due), and tells
    /// `failed` of each attempt that fails or panics.
    ///
    /// If `keys` gives no key for four [leases](Self::lease), the attempt [counts as
    /// failed](super::GuardStats::failed_rebuilds) and other guards may rebuild. This one goes on once `keys`
    /// has returned.
    pub fn keep_filled<E: From<Error>>(
        self: &Arc<Self>,
        keys: impl FnMut(&mut Rebuild) -> Result<(), E> + Send + 'static,
        failed: impl FnMut(E) + Send + 'static,
    ) -> Schedule {
        self.start_schedule(None, keys, failed)
    }

    /// Does what [`keep_filled`](Self::keep_filled) does, and also rebuilds a filter that has been in service
    /// for a `period`.
    pub fn rebuild_every<E: From<Error>>(
        self: &Arc<Self>,
        period: Duration,
        keys: impl FnMut(&mut Rebuild) -> Result<(), E> + Send + 'static,
        failed: impl FnMut(E) + Send + 'static,
    ) -> Schedule {
        self.start_schedule(Some(period), keys, failed)
    }

    fn start_schedule<E: From<Error>>(
        self: &Arc<Self>,
        period: Option<Duration>,
        mut keys: impl FnMut(&mut Rebuild) -> Result<(), E> + Send + 'static,
        mut failed: impl FnMut(E) + Send + 'static,
    ) -> Schedule {
        let (guard, (until_dropped, stop)) = (Arc::downgrade(self), channel());
        let poll = self.schedule_rebuilds(period);
        thread::spawn(move || {
            while stop.recv_timeout(poll) == Err(RecvTimeoutError::Timeout)
                && let Some(guard) = guard.upgrade()
            {
                let scan = |rebuild: &mut Rebuild| {
                    catch_unwind(AssertUnwindSafe(|| keys(rebuild))).unwrap_or_else(|_| {
                        let name = guard.state.place.filter().name().display().to_string();
                        Err(Error::refused(&name, Code::Internal, "`keys` panicked", None).into())
                    })
                };
                guard.rebuild_if_due(scan, || Ok(())).unwrap_or_else(&mut failed);
            }
        });
        Schedule { _until_dropped: until_dropped }
    }

    /// For a caller with a thread of its own, declares that [`rebuild_if_due`](Self::rebuild_if_due) will be
    /// called, and says how often to call it.
    pub fn schedule_rebuilds(&self, period: Option<Duration>) -> Duration {
        self.is_scheduled.store(true, Relaxed);
        lock(&self.timetable).period = period;
        period.map_or(POLL, |period| period.min(POLL))
    }

    /// [Rebuilds](Self::rebuild_while) a filter that is unfilled or may lack keys, lets too many absent keys
    /// through, or has had its period, unless another guard is doing so.
    ///
    /// A writer that an audit has exposed would get past a new filter too, so only the period counts then.
    pub fn rebuild_if_due<E: From<Error>>(
        &self,
        keys: impl FnOnce(&mut Rebuild) -> Result<(), E>,
        mut go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let Timetable { period, not_before, stalls, .. } = *lock(&self.timetable);
        if not_before.is_some_and(|time| Instant::now() < time) || self.state.place.is_down() {
            return Ok(());
        }
        let attempt = || -> Result<Duration, E> {
            let is_due = |watch: &Watch| self.is_due(watch, period);
            let is_due_now = || is_due(&self.state.watch_for(self.state.status()?));
            if !is_due(&self.state.watch.load())? || !is_due_now()? {
                return Ok(Duration::ZERO);
            }
            let Some(started) = self.try_to_start()? else { return Ok(LEAST_REST) };
            // Another guard may have finished just before this one started.
            if is_due_now()? {
                let patience = self.lease * (LEASES_OF_PATIENCE << stalls.min(10));
                started.run(keys, &mut go_on, Some(patience))?;
                lock(&self.timetable).failures = 0;
            }
            Ok(Duration::ZERO)
        };
        let result = attempt();
        // One that the caller stopped has not failed, and one that stalled is counted already.
        if result.is_err() && go_on().is_ok() && lock(&self.timetable).stalls == stalls {
            self.counts.failed_rebuilds.fetch_add(1, Relaxed);
        }
        let mut timetable = lock(&self.timetable);
        let wait = result.as_ref().copied().unwrap_or_else(|_| {
            timetable.failures += 1;
            let doubled = LEAST_REST * (1 << (timetable.failures - 1).min(10));
            doubled.min(LONGEST_RETRY).min(period.unwrap_or(LONGEST_RETRY))
        });
        timetable.not_before = Some(Instant::now() + wait);
        result.map(drop)
    }

    pub(super) fn note_stall(&self) {
        lock(&self.timetable).stalls += 1;
        self.counts.failed_rebuilds.fetch_add(1, Relaxed);
    }

    fn is_due(&self, watch: &Watch, period: Option<Duration>) -> Result<bool> {
        let (age, trust) = (watch.since.elapsed(), watch.trust());
        if period.is_some_and(|period| age >= period) {
            return Ok(true);
        }
        let is_distrusted = self.distrust(watch.identity, trust).is_some();
        if trust == Trust::Bypassed || trust < Trust::Filled && is_distrusted {
            return Ok(trust != Trust::Bypassed);
        }
        let is_poor = watch.is_wasteful.load(Relaxed) || watch.is_overfull.load(Relaxed);
        let deletes = watch.deletes.load(Relaxed);
        if age < LEAST_REST || !(is_distrusted || is_poor || deletes >= FEWEST_DELETES) {
            return Ok(false);
        }
        let keys = match watch.keys.get() {
            Some(&keys) => keys,
            None => {
                let estimate = self.state.place.filter().quick_estimate()?;
                let capacity = self.state.place.filter().info()?.capacity;
                // The estimate for a filter with every bit set has no bound.
                *watch.keys.get_or_init(|| estimate.keys.min(100.0 * capacity as f64).max(0.0))
            }
        };
        let has_rested = age.as_secs_f64() >= REST_FOR_A_KEY.as_secs_f64() * keys;
        Ok(has_rested && (is_distrusted || is_poor || 3.0 * deletes as f64 >= keys))
    }
}
