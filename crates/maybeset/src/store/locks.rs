//! Locks among the threads that write to one filter in memory. Lookups take none.
//!
//! A key is tested and set under the lock of its stripe. Without that, two threads that race for one
//! key could each set a different bit of it, and both would answer "new". The lock also allows plain
//! vector stores, which are three times as fast as eight atomic ORs.
//!
//! A writer that is alone locks every stripe once for thousands of keys. Under contention it locks one
//! stripe for each key, and the lock's cost overlaps the key's cache miss. Sorting a batch by stripe, or
//! taking the misses first and then one lock, each cost about as much as a second thread gained.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::step::step;
use crate::batch::pipeline::prefetch_to_write;
use crate::keys::digest::{Digest, scale};
use crate::sys;

/// More stripes mean fewer collisions, and more for a lone writer to take.
pub(crate) const MAX_STRIPES: u64 = 256;

/// With fewer stripes than this, contending writers do better to take turns by batch.
const FEW_STRIPES: usize = 64;

/// The batches that still lock by key after contention was last seen.
const CONTENDED_BATCHES: u64 = 4;

/// A spin lock, which takes one atomic operation where a `Mutex` takes two.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Stripe {
    locked: AtomicBool,
    /// Someone had to wait for it. It tells the next batch that there is contention.
    contended: AtomicBool,
    /// New keys from single inserts that are not yet in the layer's fill counter, which all
    /// threads would otherwise fight over.
    pending_fill: AtomicU64,
}

impl Stripe {
    #[inline(always)]
    fn acquire(&self) {
        step();
        if self.locked.swap(true, Acquire) {
            self.wait();
        }
    }

    #[cold]
    fn wait(&self) {
        self.contended.store(true, Relaxed);
        for attempt in 0u64.. {
            if !self.locked.load(Relaxed) && !self.locked.swap(true, Acquire) {
                return;
            }
            #[cfg(all(test, target_arch = "x86_64"))]
            if step() {
                shuttle::thread::yield_now();
                continue;
            }
            sys::back_off(attempt);
        }
    }
}

/// Holds some stripes until it is dropped.
#[must_use]
pub(crate) struct HeldLocks<'a>(&'a [Stripe]);

impl Drop for HeldLocks<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        step();
        self.0.iter().for_each(|stripe| stripe.locked.store(false, Release));
    }
}

/// What the batch loop holds for each key: its stripe, or nothing.
pub(crate) trait KeyLock: Copy {
    fn prefetch(self);
    fn hold(self) -> impl Sized;
}

impl KeyLock for () {
    #[inline(always)]
    fn prefetch(self) {}

    #[inline(always)]
    fn hold(self) -> impl Sized {}
}

impl KeyLock for &Stripe {
    #[inline(always)]
    fn prefetch(self) {
        prefetch_to_write(self);
    }

    #[inline(always)]
    fn hold(self) -> impl Sized {
        self.acquire();
        HeldLocks(std::slice::from_ref(self))
    }
}

/// One or more stripes.
#[derive(Clone, Copy)]
pub(crate) struct Stripes<'a>(&'a [Stripe]);

impl<'a> Stripes<'a> {
    #[inline(always)]
    pub(crate) fn of(self, digest: Digest) -> &'a Stripe {
        &self.0[scale(digest.place, self.0.len() as u64) as usize]
    }
}

/// A file has no stripes. Its lock already excludes every other writer, and unlike these is not
/// inherited in the locked state across `fork`.
#[derive(Default)]
pub(crate) struct Locks {
    stripes: Box<[Stripe]>,
    /// The coming batches that will lock by key.
    contended_batches: AtomicU64,
    /// The pending fill of inserts that took no lock.
    alone: AtomicU64,
}

impl Locks {
    pub(crate) fn new(stripes: u64) -> Self {
        Self { stripes: (0..stripes).map(|_| Stripe::default()).collect(), ..Self::default() }
    }

    /// Keeps out every other writer.
    #[inline]
    pub(crate) fn all(&self) -> HeldLocks<'_> {
        self.stripes.iter().for_each(Stripe::acquire);
        HeldLocks(&self.stripes)
    }

    /// Keeps other writers out of a run of stripes. In a file it does nothing.
    #[inline]
    pub(crate) fn run(&self, stripes: Range<usize>) -> HeldLocks<'_> {
        let stripes = self.stripes.get(stripes).unwrap_or_default();
        stripes.iter().for_each(Stripe::acquire);
        HeldLocks(stripes)
    }

    /// Holds a run of stripes, unless another writer has one of them.
    pub(crate) fn try_run(&self, stripes: Range<usize>) -> Option<HeldLocks<'_>> {
        let stripes = self.stripes.get(stripes).unwrap_or_default();
        step();
        let is_taken = |stripe: &&Stripe| !stripe.locked.swap(true, Acquire);
        let held = HeldLocks(&stripes[..stripes.iter().take_while(is_taken).count()]);
        (held.0.len() == stripes.len()).then_some(held)
    }

    /// The stripes to lock key by key, if that suits a batch of this size better than locking them all.
    pub(crate) fn by_key(&self, keys: usize) -> Option<Stripes<'_>> {
        let count = self.stripes.len();
        let by_key = keys < 2 * count || count >= FEW_STRIPES && self.is_contended();
        by_key.then_some(Stripes(&self.stripes))
    }

    fn is_contended(&self) -> bool {
        let mut batches = self.contended_batches.load(Relaxed).saturating_sub(1);
        for stripe in self.stripes.iter().filter(|stripe| stripe.contended.load(Relaxed)) {
            stripe.contended.store(false, Relaxed);
            batches = CONTENDED_BATCHES;
        }
        self.contended_batches.store(batches, Relaxed);
        batches > 0
    }

    /// Runs the insert of one key under its stripe and counts it if new. In a file it does nothing.
    #[inline(always)]
    pub(crate) fn one(&self, digest: Digest, insert: impl FnOnce() -> bool) -> Option<bool> {
        let stripe = self.stripes.get(scale(digest.place, self.stripes.len() as u64) as usize)?;
        let _held = stripe.hold();
        let new = insert();
        stripe.pending_fill.store(stripe.pending_fill.load(Relaxed) + u64::from(new), Relaxed);
        Some(new)
    }

    /// Counts a new key for a caller that no other thread can reach.
    #[inline(always)]
    pub(crate) fn count_alone(&mut self, new: bool) {
        *self.alone.get_mut() += u64::from(new);
    }

    fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        self.stripes.iter().map(|stripe| &stripe.pending_fill).chain([&self.alone])
    }

    pub(crate) fn pending_fill(&self) -> u64 {
        self.counters().map(|counter| counter.load(Relaxed)).sum()
    }

    /// Takes the pending fill, leaving zero. The caller holds every stripe.
    pub(crate) fn take_pending_fill(&self) -> u64 {
        self.counters().map(|counter| counter.swap(0, Relaxed)).sum()
    }
}
