//! A Python object's hold on its filter, and what each place means for the GIL.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use maybeset::integration::AsBackend;
use maybeset::{Estimate, Filter, Handle, Info, Query};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::gil::{DroppedDetached, between_forks};

pub enum Held {
    /// A filter in memory, which cannot be closed, so that a call reaches it without a lock.
    Always {
        filter: Arc<Filter>,
        handle: Handle,
        /// A guard has it. The guard would not learn of a direct add, and leaves this filter behind
        /// at a rebuild, so any other use could end in a false negative.
        guarded: AtomicBool,
    },
    /// A filter in any other place. The lock is only taken with the GIL held.
    UntilClosed(Mutex<Option<Arc<DroppedDetached<Handle>>>>),
}

/// The filter for the length of one call.
pub enum InUse<'a> {
    Borrowed(&'a Handle),
    Kept(Arc<DroppedDetached<Handle>>),
}

impl Held {
    pub fn in_memory(filter: Filter) -> Self {
        let filter = Arc::new(filter);
        Self::Always { handle: Handle::shared(filter.clone()), filter, guarded: false.into() }
    }

    pub fn until_closed(handle: Handle) -> Self {
        Self::UntilClosed(Mutex::new(Some(Arc::new(DroppedDetached::new(handle)))))
    }

    /// The filter, if it is in memory and may be used.
    #[inline(always)]
    pub fn as_memory(&self) -> Option<&Filter> {
        match self {
            Self::Always { filter, guarded, .. } if !guarded.load(Relaxed) => Some(filter),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn in_use(&self) -> PyResult<InUse<'_>> {
        match self {
            Self::Always { guarded, .. } if guarded.load(Relaxed) => Err(PyValueError::new_err(
                "the filter now belongs to a Guard; add and look up keys through that",
            )),
            Self::Always { handle, .. } => Ok(InUse::Borrowed(handle)),
            Self::UntilClosed(open) => {
                let handle = open.lock().unwrap_or_else(PoisonError::into_inner).clone();
                handle
                    .map(InUse::Kept)
                    .ok_or_else(|| PyValueError::new_err("the filter has been closed"))
            }
        }
    }

    /// Refuses any more use of a filter in memory. A file stays usable, as its guards see every add to it.
    pub fn leave_to_guard(&self) {
        if let Self::Always { guarded, .. } = self {
            guarded.store(true, Relaxed);
        }
    }

    /// Guards, and calls that other threads are in the middle of, keep the filter until they end.
    pub fn close(&self, py: Python<'_>) -> PyResult<()> {
        let (Self::UntilClosed(open), Ok(filter)) = (self, self.in_use()) else { return Ok(()) };
        // If this fails it stays open, and so keeps its keys.
        filter.detach(py, || filter.backend().flush_own_changes()).or_raise()?;
        // `filter` outlives the lock, as the last owner lets go of the GIL when it is dropped.
        open.lock().unwrap_or_else(PoisonError::into_inner).take();
        Ok(())
    }
}

impl Deref for InUse<'_> {
    type Target = Handle;

    #[inline(always)]
    fn deref(&self) -> &Handle {
        match self {
            Self::Borrowed(handle) => handle,
            Self::Kept(handle) => handle,
        }
    }
}

impl InUse<'_> {
    /// Runs `work` without the GIL. A fork waits for it if the child would inherit the filter's locks.
    pub fn detach<T: Send>(&self, py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
        if self.properties().in_process { between_forks(py, work) } else { py.detach(work) }
    }

    /// Runs a change of one key. It keeps the GIL only in memory, where it never waits for long.
    #[inline(always)]
    pub fn small_change<T: Send>(&self, py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
        if matches!(self, Self::Borrowed(_)) { work() } else { self.detach(py, work) }
    }

    /// Runs a short read. It lets go of the GIL only if it may wait: for a server, or for a lock that
    /// is held while the filter is written to its file.
    #[inline(always)]
    pub fn small_read<T: Send>(&self, py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
        let may_wait = matches!(self, Self::Kept(_))
            && (self.properties().is_remote || self.properties().in_process);
        if may_wait { self.detach(py, work) } else { work() }
    }

    pub fn read_info(&self, py: Python<'_>) -> PyResult<Info> {
        self.small_read(py, || self.info()).or_raise()
    }

    pub fn read_estimate(&self, py: Python<'_>) -> PyResult<Estimate> {
        self.small_read(py, || self.quick_estimate()).or_raise()
    }
}
