//! What a guard has learnt of one filter. It starts afresh when another filter takes that one's place.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::breaker::RateTest;
use super::lru::LruMap;
use super::{State, lock};
use crate::backend::{GuardStatus, Trust};
use crate::types::Result;

/// Waste is judged each time that this many more lookups have found nothing.
const WASTE_STEP: u64 = 100;
/// A rebuild is not worth its scan while a smaller share of the absent keys reaches the database.
const LEAST_WASTE: f64 = 0.02;

pub(super) struct Watch {
    pub(super) identity: u64,
    pub(super) since: Instant,
    /// The highest that has been seen. A filter's trust only rises.
    trust: AtomicU8,
    rate: f64,
    pub(super) test: RateTest,
    pub(super) is_overfull: AtomicBool,
    /// Too many of the absent keys have reached the database, whatever the cause.
    pub(super) is_wasteful: AtomicBool,
    /// The deletes that the guard was told of.
    pub(super) deletes: AtomicU64,
    /// About how many keys the filter had when that was first asked.
    pub(super) keys: OnceLock<f64>,
    waste: Mutex<Waste>,
}

#[derive(Default)]
struct Waste {
    deleted: LruMap<()>,
    lookups: u64,
    absent_at_last_step: u64,
}

impl Watch {
    pub(super) fn new(status: GuardStatus, rate: f64) -> Self {
        Self {
            identity: status.identity,
            since: Instant::now(),
            trust: (status.trust as u8).into(),
            rate,
            test: RateTest::new(rate),
            is_overfull: false.into(),
            is_wasteful: false.into(),
            deletes: 0.into(),
            keys: OnceLock::new(),
            waste: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn trust(&self) -> Trust {
        Trust::ALL[usize::from(self.trust.load(Relaxed))]
    }

    #[inline]
    pub(super) fn raise(&self, trust: Trust) {
        if trust > self.trust() {
            self.trust.fetch_max(trust as u8, Relaxed);
        }
    }

    pub(super) fn note_deleted(&self, id: u64) {
        lock(&self.waste).deleted.insert(id, ());
        self.deletes.fetch_add(1, Relaxed);
    }

    /// Counts a "maybe" that had no row, and says whether it is time to ask if the filter is overfull.
    pub(super) fn note_miss(&self, id: u64) -> bool {
        let mut waste = lock(&self.waste);
        let had_failed = self.test.has_failed();
        if waste.deleted.get(id).is_none() {
            self.test.count(id, Instant::now());
        }
        waste.lookups += 1;
        let ends_step = waste.lookups.is_multiple_of(WASTE_STEP);
        if ends_step {
            let absent = self.test.observed().absent;
            let in_step = absent - std::mem::replace(&mut waste.absent_at_last_step, absent);
            let limit = (2.0 * self.rate).max(LEAST_WASTE).min(f64::midpoint(self.rate, 1.0));
            if WASTE_STEP as f64 > limit * (WASTE_STEP + in_step) as f64 {
                self.is_wasteful.store(true, Relaxed);
            }
        }
        self.test.has_failed() && (ends_step || !had_failed) && !self.is_overfull.load(Relaxed)
    }
}

impl State {
    /// The watch on the filter that has this status, which it takes note of.
    #[inline]
    pub(super) fn watch_for(&self, status: GuardStatus) -> arc_swap::Guard<Arc<Watch>> {
        let watch = self.watch.load();
        if watch.identity == status.identity {
            watch.raise(status.trust);
            return watch;
        }
        let next = Arc::new(Watch::new(status, watch.rate));
        self.watch.compare_and_swap(&watch, next.clone());
        arc_swap::Guard::from_inner(next)
    }

    pub(super) fn status(self: &Arc<Self>) -> Result<GuardStatus> {
        self.place.status().inspect_err(|_| self.start_upkeep())
    }
}
