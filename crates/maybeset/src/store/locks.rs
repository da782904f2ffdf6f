//! Locks among the threads that write to one filter in memory. Lookups take none.
//!
//! "I changed a bit" would let two racers both win, each on another word, so a key is tested and
//! set under the lock of its stripe. That also allows plain vector stores, which are three times
//! as fast as eight atomic ORs.
//!
//! A lone writer takes every stripe once for thousands of keys. Writers in company take a stripe for
//! each key, in the shadow of its cache miss. Sorting a batch by stripe, or taking the misses first
//! and then one lock, each cost about as much as a second thread gained.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::step;
use crate::hash::{Digest, scale};
use crate::pipeline::prefetch_to_write;

/// More stripes mean fewer collisions, and more for a lone writer to take.
pub(crate) const MAX_STRIPES: u64 = 256;

/// With fewer stripes than this, writers in company do better to take turns by batch.
const FEW_STRIPES: usize = 64;

/// The batches that still lock by key after two writers last met.
const WARINESS: u64 = 4;

/// A spin lock, which takes one atomic operation where a `Mutex` takes two.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Stripe {
    locked: AtomicBool,
    /// Someone had to wait for it. It tells the next batch that it has company.
    contended: AtomicBool,
    /// New keys from single inserts that are not yet in the layer's fill counter, which all
    /// threads would otherwise fight over.
    unsettled: AtomicU64,
}

impl Stripe {
    #[inline(always)]
    fn acquire(&self) {
        step();
        if self.locked.swap(true, Acquire) {
            self.wait();
        }
    }

    /// Spins for a key's insert, yields for a batch, and sleeps for a save.
    #[cold]
    fn wait(&self) {
        self.contended.store(true, Relaxed);
        for attempt in 0u64.. {
            match attempt {
                _ if !self.locked.load(Relaxed) && !self.locked.swap(true, Acquire) => return,
                #[cfg(all(test, target_arch = "x86_64"))]
                _ if step() => shuttle::thread::yield_now(),
                0..100 => std::hint::spin_loop(),
                100..1000 => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_micros(100)),
            }
        }
    }
}

/// Holds some stripes until it is dropped.
#[must_use]
pub(crate) struct Held<'a>(&'a [Stripe]);

impl Drop for Held<'_> {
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
        Held(std::slice::from_ref(self))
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
    wary: AtomicU64,
    /// The unsettled keys of inserts that took no lock.
    alone: AtomicU64,
}

impl Locks {
    pub(crate) fn new(stripes: u64) -> Self {
        Self { stripes: (0..stripes).map(|_| Stripe::default()).collect(), ..Self::default() }
    }

    /// Keeps out every other writer.
    #[inline]
    pub(crate) fn all(&self) -> Held<'_> {
        self.stripes.iter().for_each(Stripe::acquire);
        Held(&self.stripes)
    }

    /// Every stripe, held; or the stripes to lock key by key, if that suits this batch better.
    pub(crate) fn all_for(&self, keys: usize) -> Result<Held<'_>, Stripes<'_>> {
        let count = self.stripes.len();
        let by_key = keys < 2 * count || count >= FEW_STRIPES && self.in_company();
        if by_key { Err(Stripes(&self.stripes)) } else { Ok(self.all()) }
    }

    fn in_company(&self) -> bool {
        let mut wary = self.wary.load(Relaxed).saturating_sub(1);
        for stripe in self.stripes.iter().filter(|stripe| stripe.contended.load(Relaxed)) {
            stripe.contended.store(false, Relaxed);
            wary = WARINESS;
        }
        self.wary.store(wary, Relaxed);
        wary > 0
    }

    /// Runs the insert of one key under its stripe and counts it if new. `None` in a file.
    #[inline(always)]
    pub(crate) fn one(&self, digest: Digest, insert: impl FnOnce() -> bool) -> Option<bool> {
        let stripe = self.stripes.get(scale(digest.place, self.stripes.len() as u64) as usize)?;
        let _held = stripe.hold();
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
}
