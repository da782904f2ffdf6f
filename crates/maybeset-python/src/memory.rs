//! Running out of memory as a `MemoryError`, where Rust would end the process.
//!
//! What grows with the length of a batch is allocated by [`reserve`], which can fail. The rest is small,
//! but is allocated all over the engine. So some memory is kept in hand, and is given back when the system
//! refuses an allocation. That carries the batch to its next [`check`], which raises the error.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

/// Far more than one step of a batch takes. It is never touched, and so costs only addresses.
const SPARE: Layout = Layout::new::<[u8; 16 << 20]>();

static IN_HAND: AtomicPtr<u8> = AtomicPtr::new(null_mut());

#[global_allocator]
static ALLOCATOR: Retrying = Retrying;

struct Retrying;

#[inline(always)]
fn with_retry(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let memory = allocate();
    if !memory.is_null() || size > SPARE.size() / 4 {
        return memory;
    }
    replace_spare(null_mut());
    allocate()
}

#[cold]
fn replace_spare(spare: *mut u8) {
    let old = IN_HAND.swap(spare, SeqCst);
    if !old.is_null() {
        // SAFETY: `check` allocated it with this layout, and the swap made this thread its only owner.
        unsafe { System.dealloc(old, SPARE) };
    }
}

// SAFETY: every call goes to the system's allocator unchanged. One that failed has changed nothing, so it
// may be repeated.
unsafe impl GlobalAlloc for Retrying {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc`.
        with_retry(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `alloc_zeroed`.
        with_retry(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the contract of `realloc`.
        with_retry(size, || unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the contract of `dealloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[cold]
fn exhausted() -> PyErr {
    PyMemoryError::new_err("not enough memory for this batch; give fewer keys at a time")
}

/// Fails unless the spare memory is in hand, or can be had again.
#[inline]
pub fn check() -> PyResult<()> {
    if IN_HAND.load(SeqCst).is_null() {
        // SAFETY: the layout is not empty.
        let spare = unsafe { System.alloc(SPARE) };
        if spare.is_null() {
            return Err(exhausted());
        }
        replace_spare(spare);
    }
    Ok(())
}

/// Makes room for more items.
#[inline(always)]
pub fn reserve<T>(items: &mut Vec<T>, more: usize) -> PyResult<()> {
    items.try_reserve(more).map_err(|_| exhausted())
}
