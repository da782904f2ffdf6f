//! Locks among the threads that write to one filter in memory. Lookups take none.
//!
//! "I changed a bit" would let two racers both win, each on another word, so a key is tested and
//! set under the lock of its stripe. That also allows plain vector stores, which are three times
//! as fast as eight atomic ORs. A lone writer takes every stripe once for thousands of keys.
//! Writers in company sort their keys by stripe and take each in turn.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::hash::{Digest, scale};

/// More stripes mean fewer collisions, but shorter runs of keys to prefetch over.
pub(crate) const MAX_STRIPES: u64 = 16;

/// The batches that still go by stripe after two writers last met. Without this memory, writers
/// that pause between batches would keep putting each other to sleep.
const WARINESS: u32 = 256;

#[derive(Default)]
#[repr(align(128))]
struct Stripe {
    lock: Mutex<()>,
    /// New keys from single inserts that are not yet in the layer's fill counter, which all
    /// threads would otherwise fight over.
    unsettled: AtomicU64,
}

impl Stripe {
    /// A panic cannot leave bits in a state that loses a key, so poison is ignored.
    #[inline]
    fn lock(&self) -> MutexGuard<'_, ()> {
        self.lock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A file has no stripes. Its lock already excludes every other writer, and unlike a mutex is not
/// inherited in the locked state across `fork`.
pub(crate) struct Locks {
    stripes: Box<[Stripe]>,
    wary: AtomicU32,
    /// The unsettled keys of inserts that took no lock.
    alone: AtomicU64,
}

/// Keeps out every other writer.
pub(crate) type Exclusive<'a> = Vec<MutexGuard<'a, ()>>;

impl Locks {
    pub(crate) fn new(stripes: u64) -> Self {
        Self {
            stripes: (0..stripes).map(|_| Stripe::default()).collect(),
            wary: AtomicU32::new(0),
            alone: AtomicU64::new(0),
        }
    }

    #[inline]
    fn stripe_of(&self, digest: Digest) -> usize {
        scale(digest.place, self.stripes.len() as u64) as usize
    }

    pub(crate) fn all(&self) -> Exclusive<'_> {
        self.stripes.iter().map(Stripe::lock).collect()
    }

    /// Every stripe, unless other writers are about.
    pub(crate) fn all_if_alone(&self) -> Option<Exclusive<'_>> {
        if let Some(less) = self.wary.load(Relaxed).checked_sub(1) {
            self.wary.store(less, Relaxed);
            return None;
        }
        self.stripes.iter().map(|stripe| self.try_lock(stripe)).collect()
    }

    #[inline]
    fn try_lock<'a>(&self, stripe: &'a Stripe) -> Option<MutexGuard<'a, ()>> {
        let guard = stripe.lock.try_lock().ok();
        if guard.is_none() {
            self.wary.store(WARINESS, Relaxed);
        }
        guard
    }

    /// Runs the insert of one key under its stripe and counts it if new. `None` in a file.
    #[inline(always)]
    pub(crate) fn one(&self, digest: Digest, insert: impl FnOnce() -> bool) -> Option<bool> {
        let stripe = self.stripes.get(self.stripe_of(digest))?;
        let _guard = self.try_lock(stripe).unwrap_or_else(|| stripe.lock());
        let new = insert();
        stripe.unsettled.store(stripe.unsettled.load(Relaxed) + u64::from(new), Relaxed);
        Some(new)
    }

    /// Counts a new key for a caller that no other thread can reach.
    #[inline(always)]
    pub(crate) fn count_alone(&mut self, new: bool) {
        *self.alone.get_mut() += u64::from(new);
    }

    fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        self.stripes.iter().map(|stripe| &stripe.unsettled).chain([&self.alone])
    }

    pub(crate) fn unsettled(&self) -> u64 {
        self.counters().map(|counter| counter.load(Relaxed)).sum()
    }

    /// Takes the unsettled count, for a holder of every stripe.
    pub(crate) fn settle(&self) -> u64 {
        self.counters().map(|counter| counter.swap(0, Relaxed)).sum()
    }

    /// Has `apply` answer for every digest while its stripe is held. Equal digests keep their order.
    pub(crate) fn batch(
        &self,
        digests: &[Digest],
        answers: &mut [bool],
        apply: impl Fn(&[Digest], &mut [bool]),
    ) {
        if self.stripes.len() <= 1 {
            let _guard = self.all();
            return apply(digests, answers);
        }
        if let &[digest] = digests {
            let _guard = self.stripes[self.stripe_of(digest)].lock();
            return apply(digests, answers);
        }
        match self.all_if_alone() {
            Some(_guards) => apply(digests, answers),
            None => self.by_stripe(digests, answers, apply),
        }
    }

    fn by_stripe(
        &self,
        digests: &[Digest],
        answers: &mut [bool],
        apply: impl Fn(&[Digest], &mut [bool]),
    ) {
        // A counting sort, after which `starts[s]..ends[s]` are the keys of stripe `s`.
        let mut starts = [0; MAX_STRIPES as usize + 1];
        digests.iter().for_each(|&digest| starts[self.stripe_of(digest) + 1] += 1);
        (1..starts.len()).for_each(|stripe| starts[stripe] += starts[stripe - 1]);
        let mut ends = starts;
        let mut sorted = vec![Digest::default(); digests.len()];
        let places: Vec<usize> = (digests.iter())
            .map(|&digest| {
                let end = &mut ends[self.stripe_of(digest)];
                sorted[*end] = digest;
                std::mem::replace(end, *end + 1)
            })
            .collect();

        let mut results = vec![false; digests.len()];
        let mut run = |stripe: usize| {
            let keys = starts[stripe]..ends[stripe];
            apply(&sorted[keys.clone()], &mut results[keys]);
        };
        let mut busy = Vec::new();
        for (index, stripe) in self.stripes.iter().enumerate() {
            match self.try_lock(stripe) {
                Some(_guard) => run(index),
                None => busy.push(index),
            }
        }
        for index in busy {
            let _guard = self.stripes[index].lock();
            run(index);
        }
        answers.iter_mut().zip(places).for_each(|(answer, place)| *answer = results[place]);
    }
}
