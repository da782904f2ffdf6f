//! Deciding that a filter's false positives are too many to be chance.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::lru::LruMap;
use crate::backend::Query;
use crate::keys::{Hasher, Key, KeyRef};
use crate::types::Result;

/// A rate up to this multiple of the promise is never held against a filter.
const TOLERANCE: f64 = 1.25;
/// -ln of the chance that a filter within that rate shows this many false positives.
const EVIDENCE: f64 = 20.7;
/// The fewest false positives that open it, however low the rate. A few may be rows that were deleted.
const FEWEST: u64 = 10;
/// Evidence is weighed over this period and the last, so that a long good record cannot hide a bad
/// turn. A period lasts this long, so that reports may lag their lookups, and has this many false
/// positives, so that it can be judged.
const PERIOD: Duration = Duration::from_secs(300);
const PERIOD_FALSE_POSITIVES: u64 = 100;

/// Watches the false-positive rate that a filter's users observe, and opens when it is significantly
/// above the promise. It stays open; make a new one for a new filter.
///
/// That takes ten distinct false positives or more, in numbers that a filter at 1.25 times its rate
/// would show with a chance under one in a billion.
pub struct Breaker {
    hasher: Hasher,
    secret: RandomState,
    test: RateTest,
}

/// The statistics of a [`Breaker`], for keys that the caller has numbered.
pub(super) struct RateTest {
    limit: f64,
    absent: AtomicU64,
    failed: AtomicBool,
    record: Mutex<Record>,
}

struct Record {
    counted: LruMap<()>,
    false_positives: u64,
    /// The totals when the last period began, and this one.
    marks: [Observed; 2],
    period_began: Instant,
}

/// What a [`Breaker`] has been told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Observed {
    /// The "absent" answers.
    pub absent: u64,
    /// The distinct keys that were confirmed to be false positives.
    pub false_positives: u64,
    /// Their share of the two together, or 0 if there are none yet.
    pub rate: f64,
}

impl Observed {
    fn new(absent: u64, false_positives: u64) -> Self {
        let rate = false_positives as f64 / absent.saturating_add(false_positives).max(1) as f64;
        Self { absent, false_positives, rate }
    }

    /// Tests the rate against `limit`, by the Chernoff bound on the binomial distribution.
    fn is_significantly_above(self, limit: f64) -> bool {
        let absent = match self.absent {
            0 => 0.0,
            absent => absent as f64 * (libm::log1p(-self.rate) - libm::log1p(-limit)),
        };
        self.false_positives >= FEWEST
            && self.rate > limit
            && self.false_positives as f64 * libm::log(self.rate / limit) + absent > EVIDENCE
    }
}

impl Breaker {
    /// A closed breaker for this filter.
    pub fn new(filter: &impl Query) -> Result<Self> {
        let test = RateTest::new(filter.info()?.rate);
        Ok(Self { hasher: filter.hasher()?, secret: RandomState::new(), test })
    }

    /// Counts "absent" answers.
    #[inline]
    pub fn absent(&self, count: u64) {
        self.test.absent(count);
    }

    /// Counts a key that the filter reports and that is known to be absent, and says whether it was
    /// counted. The last 50,000 keys or more are remembered, and are not counted again.
    pub fn false_positive(&self, key: impl Key) -> Result<bool> {
        Ok(self.test.count(self.id_of(key.as_key())?, Instant::now()))
    }

    /// Whether the rate has been significantly above the promise.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.test.has_failed()
    }

    /// The counts since it was made.
    pub fn observed(&self) -> Observed {
        self.test.observed()
    }

    /// A number for the key, which is the same for all its spellings and which nobody can foresee.
    fn id_of(&self, key: KeyRef<'_>) -> Result<u64> {
        if self.hasher.rule.name.covers() || self.hasher.has_features() {
            return self.hasher.as_text(0, key, |text| self.secret.hash_one(text));
        }
        let digest = self.hasher.hash(key)?.digest();
        Ok(self.secret.hash_one([digest.place, digest.pattern]))
    }
}

impl RateTest {
    pub(super) fn new(rate: f64) -> Self {
        let record = Record {
            counted: LruMap::default(),
            false_positives: 0,
            marks: Default::default(),
            period_began: Instant::now(),
        };
        Self {
            limit: (TOLERANCE * rate).min(f64::midpoint(rate, 1.0)),
            absent: AtomicU64::new(0),
            failed: AtomicBool::new(false),
            record: Mutex::new(record),
        }
    }

    /// The highest rate that passes.
    pub(super) fn limit(&self) -> f64 {
        self.limit
    }

    #[inline]
    pub(super) fn absent(&self, count: u64) {
        self.absent.fetch_add(count, Relaxed);
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    pub(super) fn observed(&self) -> Observed {
        let record = self.record.lock().unwrap_or_else(PoisonError::into_inner);
        Observed::new(self.absent.load(Relaxed), record.false_positives)
    }

    /// Counts a false positive, unless it has been counted lately, and says whether it did.
    pub(super) fn count(&self, id: u64, now: Instant) -> bool {
        let mut record = self.record.lock().unwrap_or_else(PoisonError::into_inner);
        if record.counted.get(id).is_some() {
            return false;
        }
        record.counted.insert(id, ());
        record.false_positives += 1;
        let total = Observed::new(self.absent.load(Relaxed), record.false_positives);
        let [both, this] = record.marks.map(|mark| {
            Observed::new(total.absent - mark.absent, total.false_positives - mark.false_positives)
        });
        if both.is_significantly_above(self.limit) {
            self.failed.store(true, Relaxed);
        }
        if now - record.period_began >= PERIOD && this.false_positives >= PERIOD_FALSE_POSITIVES {
            (record.marks, record.period_began) = ([record.marks[1], total], now);
        }
        true
    }
}

impl std::fmt::Debug for Breaker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Breaker")
            .field("open", &self.is_open())
            .field("observed", &self.observed())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_good_record_does_not_hide_a_bad_turn() {
        let test = RateTest::new(0.01);
        let (start, mut ids) = (Instant::now(), 0..);
        let mut minute = |minute: u64, false_positives: usize| {
            test.absent(10_000);
            let now = start + Duration::from_secs(60 * minute);
            ids.by_ref().take(false_positives).for_each(|id| _ = test.count(id, now));
            test.has_failed()
        };
        assert!(!(0..1000).any(|at| minute(at, 100)));
        assert!((1000..1010).any(|at| minute(at, 250)));
        assert!(test.observed().rate < 0.0102);
    }
}
