//! Warning once that a filter is past its capacity, at next to no cost for each insert.

use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pyo3::prelude::*;

use crate::held::InUse;

const WARNED: u64 = u64::MAX;

/// The keys that may be stored before the next check. Only threads that hold the GIL use it.
#[derive(Default)]
pub struct Overfull(AtomicU64);

impl Overfull {
    /// Counts a key, and says whether the next [`check`](Self::check) can wait.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        let left = self.0.load(Relaxed);
        self.0.store(left.saturating_sub(1), Relaxed);
        left > 0
    }

    /// Checks after a batch, unless that would take a request and can wait.
    pub fn count(&self, py: Python<'_>, filter: &InUse<'_>, keys: usize) -> PyResult<()> {
        let left = self.0.load(Relaxed).saturating_sub(keys as u64);
        self.0.store(left, Relaxed);
        let can_wait = left > 0 && filter.properties().is_remote;
        if can_wait { Ok(()) } else { self.check(py, filter, 1) }
    }

    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }

    /// `depth` is the number of Python frames of this package that the warning should skip.
    pub fn check(&self, py: Python<'_>, filter: &InUse<'_>, depth: i32) -> PyResult<()> {
        if self.0.load(Relaxed) > WARNED / 2 {
            return Ok(());
        }
        let info = filter.read_info(py)?;
        if info.kind.grows() || info.layers > 1 && !info.overfull {
            self.0.store(WARNED, Relaxed);
            return Ok(());
        }
        let estimate = filter.read_estimate(py)?;
        // Another thread may have warned while this one waited for a server.
        if self.0.load(Relaxed) > WARNED / 2 {
            return Ok(());
        }
        if !info.overfull {
            // A filter that is just full may be given repeats for ever, and a check takes microseconds.
            let room = ((info.capacity as f64 - estimate.keys) as u64).max(info.capacity / 256);
            // Other processes may fill a file meanwhile.
            let wait = if info.version.is_some() { room.min(4096) } else { room };
            self.0.store(wait, Relaxed);
            return Ok(());
        }
        self.0.store(WARNED, Relaxed);
        let message = CString::new(format!(
            "the filter is past its capacity of {} keys, so its false-positive rate, now {:.2e}, is \
             rising beyond the {:?} it was made for; make a larger one, or a ScalableFilter",
            info.capacity, estimate.rate, info.rate
        ))?;
        let category = py.import("maybeset._errors")?.getattr("OverfullWarning")?;
        PyErr::warn(py, &category, &message, 1 + depth)
    }
}
