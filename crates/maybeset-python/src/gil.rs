//! Working without the GIL, in a process that may fork.
//!
//! A forked child has none of its parent's other threads, so a lock that one of them held on a filter
//! in memory would stay held for good. A fork therefore waits for such work to end. The thread that
//! forks has the GIL, so no more can start.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pyo3::marker::Ungil;
use pyo3::prelude::*;

static AT_WORK: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

struct AtWork;

impl Drop for AtWork {
    fn drop(&mut self) {
        AT_WORK.fetch_sub(1, SeqCst);
    }
}

/// Runs `work` without the GIL, and with no fork in between.
pub fn between_forks<T: Ungil + Send>(py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
    AT_WORK.fetch_add(1, SeqCst);
    py.detach(|| {
        let _until_done = AtWork;
        work()
    })
}

/// A number that differs in a forked child. It is cheaper to ask for than the process id.
pub fn forks() -> usize {
    FORKS.load(SeqCst)
}

pub fn watch_forks() -> PyResult<()> {
    extern "C" fn before_fork() {
        while AT_WORK.load(SeqCst) > 0 {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
    extern "C" fn in_child() {
        FORKS.fetch_add(1, SeqCst);
    }
    Ok(crate::sys::at_fork(before_fork, in_child)?)
}

/// Drops its contents without the GIL. Dropping a file flushes it, which waits for the disk and for
/// the file's lock, whose holder may be a thread that needs the GIL to finish.
pub struct DroppedDetached<T: Send>(Option<T>);

impl<T: Send> DroppedDetached<T> {
    pub fn new(contents: T) -> Self {
        Self(Some(contents))
    }
}

impl<T: Send> Deref for DroppedDetached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is emptied only as it is dropped")
    }
}

impl<T: Send> Drop for DroppedDetached<T> {
    fn drop(&mut self) {
        Python::try_attach(|py| py.detach(|| drop(self.0.take())));
    }
}
