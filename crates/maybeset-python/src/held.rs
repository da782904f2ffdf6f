//! Where a handle's filter is, and what each place means for the GIL.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use maybeset::prelude::*;
use maybeset::{Error, Hasher, Info};
use maybeset_client::Remote;
use maybeset_foreign::ForeignFilter;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::{OrRaise, exception};
use crate::gil::{DroppedDetached, between_forks};

pub enum Held {
    Memory {
        filter: Arc<Filter>,
        /// A guard has it. The guard would not learn of a direct add, and leaves this filter behind
        /// at a rebuild, so any other use could end in a false negative.
        guarded: AtomicBool,
    },
    /// Empty once it is closed. The lock is only taken with the GIL held.
    Shared(Mutex<Option<InUse<'static>>>),
}

/// A filter for the length of one call.
#[derive(Clone)]
pub enum InUse<'a> {
    Memory(&'a Arc<Filter>),
    File(Arc<DroppedDetached<Arc<FilterFile>>>),
    Remote {
        remote: Arc<Remote>,
        readonly: bool,
    },
    /// With its path if it is for lookups only.
    Foreign {
        filter: Arc<DroppedDetached<ForeignFilter>>,
        readonly: Option<Arc<Path>>,
    },
}

/// Evaluates an expression for the filter, wherever it is.
macro_rules! anywhere {
    ($in_use:expr, |$filter:ident| $body:expr) => {
        match &$in_use {
            InUse::Memory(filter) => {
                let $filter: &maybeset::Filter = filter;
                $body
            }
            InUse::File(file) => {
                let $filter: &maybeset::FilterFile = file;
                $body
            }
            InUse::Foreign { filter, .. } => {
                let $filter: &maybeset_foreign::ForeignFilter = filter;
                $body
            }
            InUse::Remote { remote, .. } => {
                let $filter: &maybeset_client::Remote = remote;
                $body
            }
        }
    };
}
pub(crate) use anywhere;

impl Held {
    pub fn memory(filter: Filter) -> Self {
        Self::Memory { filter: Arc::new(filter), guarded: AtomicBool::new(false) }
    }

    pub fn file(file: FilterFile) -> Self {
        Self::Shared(Mutex::new(Some(InUse::File(Arc::new(DroppedDetached::new(Arc::new(file)))))))
    }

    pub fn remote(remote: Remote, readonly: bool) -> Self {
        Self::Shared(Mutex::new(Some(InUse::Remote { remote: Arc::new(remote), readonly })))
    }

    pub fn foreign(filter: ForeignFilter, readonly: Option<Arc<Path>>) -> Self {
        Self::Shared(Mutex::new(Some(InUse::Foreign {
            filter: Arc::new(DroppedDetached::new(filter)),
            readonly,
        })))
    }

    /// The filter, if it is in memory and may be used.
    #[inline(always)]
    pub fn at_hand(&self) -> Option<&Filter> {
        match self {
            Self::Memory { filter, guarded } if !guarded.load(Relaxed) => Some(filter),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn in_use(&self) -> PyResult<InUse<'_>> {
        match self {
            Self::Memory { guarded, .. } if guarded.load(Relaxed) => Err(PyValueError::new_err(
                "the filter now belongs to a Guard; add and look up keys through that",
            )),
            Self::Memory { filter, .. } => Ok(InUse::Memory(filter)),
            Self::Shared(shared) => (shared.lock().unwrap_or_else(PoisonError::into_inner).clone())
                .ok_or_else(|| PyValueError::new_err("the filter has been closed")),
        }
    }

    /// The same, for a change. A file refuses one by itself.
    pub fn to_change(&self) -> PyResult<InUse<'_>> {
        match self.in_use()? {
            InUse::Remote { remote, readonly: true } => {
                Err(exception(Error::ReadOnly { path: remote.locator().into() }))
            }
            InUse::Foreign { readonly: Some(path), .. } => {
                Err(exception(Error::ReadOnly { path: path.to_path_buf() }))
            }
            it => Ok(it),
        }
    }

    /// Refuses any more use of a filter in memory. Guards follow a file, which so stays in use.
    pub fn leave_to_guard(&self) {
        if let Self::Memory { guarded, .. } = self {
            guarded.store(true, Relaxed);
        }
    }

    /// Guards, and calls that other threads are in the middle of, keep the file until they end.
    pub fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Self::Shared(shared) = self else { return Ok(()) };
        // If this fails it stays open, and so keeps its keys.
        if let Ok(it @ InUse::Foreign { filter, .. }) = &self.in_use() {
            it.detach(py, || filter.flush()).or_raise()?;
        }
        let taken = shared.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(InUse::File(handles)) = taken else { return Ok(()) };
        let file = Arc::clone(&**handles);
        drop(handles);
        let close = || match Arc::try_unwrap(file) {
            Ok(file) => file.close(),
            Err(kept) => match kept.flush() {
                Err(Error::ReadOnly { .. }) => Ok(()),
                flushed => flushed,
            },
        };
        py.detach(close).or_raise()
    }
}

impl InUse<'_> {
    /// Runs `work` without the GIL. Only the locks of a filter that is held in memory are inherited, so
    /// a fork need not wait for the others.
    pub fn detach<T: Send>(&self, py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
        match self {
            Self::Memory(_) | Self::Foreign { .. } => between_forks(py, work),
            _ => py.detach(work),
        }
    }

    /// The same for a change of one key, which is worth it only if the call may have to wait.
    pub fn briefly<T: Send>(&self, py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
        match self {
            Self::Memory(_) => work(),
            _ => self.detach(py, work),
        }
    }

    /// The same for a short look, which waits only for a server or for the flush of another tool's file.
    pub fn glance<T: Send>(&self, py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
        match self {
            Self::Remote { .. } | Self::Foreign { .. } => self.detach(py, work),
            _ => work(),
        }
    }

    pub fn info(&self, py: Python<'_>) -> PyResult<Info> {
        self.glance(py, || anywhere!(self, |filter| filter.info())).or_raise()
    }

    pub fn estimate(&self, py: Python<'_>) -> PyResult<maybeset::Estimate> {
        self.glance(py, || anywhere!(self, |filter| filter.quick_estimate())).or_raise()
    }

    /// A hasher that refuses the same keys, or `None` if the filter takes any. A server keeps its own.
    pub fn key_checker(&self, py: Python<'_>) -> PyResult<Option<Hasher>> {
        self.info(py)?.key_checker().or_raise()
    }

    pub fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let mut bytes = Fallible(Vec::new());
        self.detach(py, || anywhere!(self, |filter| filter.write_to(&mut bytes))).or_raise()?;
        Ok(bytes.0)
    }

    /// A copy in memory.
    pub fn copy(&self, py: Python<'_>) -> PyResult<Filter> {
        let bytes = self.to_bytes(py)?;
        py.detach(|| Filter::from_bytes(&bytes)).or_raise()
    }
}

/// Fails for lack of memory, where a plain `Vec` would end the process.
struct Fallible(Vec<u8>);

impl Write for Fallible {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
