//! What a scan and the thread that renews its lease tell each other.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, atomic::AtomicBool};
use std::time::{Duration, Instant};

use super::lock;
use crate::types::{Code, Error, Result};

const CANCELLED: &str = "the rebuild was cancelled, as the filter was replaced or merged into, an add \
    failed, or the lease ran out; the old filter stays, so try again";

pub(super) struct Progress {
    filter_name: String,
    is_scanning: AtomicBool,
    /// When the scan began, or last gave keys.
    advanced: Mutex<Instant>,
    /// Why the rebuild cannot be finished any more.
    ending: OnceLock<String>,
}

impl Progress {
    pub(super) fn new(filter_name: String) -> Self {
        let advanced = Mutex::new(Instant::now());
        Self { filter_name, is_scanning: false.into(), advanced, ending: OnceLock::new() }
    }

    pub(super) fn scan<T>(&self, scan: impl FnOnce() -> T) -> T {
        *lock(&self.advanced) = Instant::now();
        self.is_scanning.store(true, Relaxed);
        let result = scan();
        self.is_scanning.store(false, Relaxed);
        result
    }

    /// Takes note of so many keys, and fails if the rebuild has ended.
    pub(super) fn advance(&self, keys: usize) -> Result<()> {
        if keys > 0 {
            *lock(&self.advanced) = Instant::now();
        }
        self.expect_running()
    }

    pub(super) fn expect_running(&self) -> Result<()> {
        let error = |reason| Error::refused(&self.filter_name, Code::Internal, reason, None);
        self.ending.get().map_or(Ok(()), |reason| Err(error(reason)))
    }

    pub(super) fn end_as_cancelled(&self) {
        self.ending.get_or_init(|| CANCELLED.into());
    }

    /// Ends the rebuild if its scan has given no key for this long, and says whether it did.
    pub(super) fn end_if_stalled(&self, patience: Duration) -> bool {
        let reason = || {
            format!(
                "the rebuild was given up, as `keys` gave no key for {patience:?}; the old filter stays"
            )
        };
        self.is_scanning.load(Relaxed)
            && lock(&self.advanced).elapsed() >= patience
            && self.ending.set(reason()).is_ok()
    }
}
