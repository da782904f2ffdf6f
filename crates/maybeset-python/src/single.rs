//! `add` and `in` as bare C functions. Through PyO3's wrappers they take a quarter longer.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::null_mut;

use maybeset::{Change, Filter, Insert, Query};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyType};

use crate::handle::Handle;
use crate::key;

struct Definition(ffi::PyMethodDef);

// SAFETY: it points only to code and constant strings, and Python never writes to it.
unsafe impl Sync for Definition {}

static ADD: Definition = Definition(ffi::PyMethodDef {
    ml_name: c"add".as_ptr(),
    ml_meth: ffi::PyMethodDefPointer { PyCFunction: add },
    ml_flags: ffi::METH_O,
    ml_doc: c"add($self, key, /)\n--\n\nStore a key, and return True if it was new.\n\n\
        Of the threads or processes that race to add a key, one is told True."
        .as_ptr(),
});

/// Makes the method for one class. Python has a faster way to call it on instances of just that class.
#[pyfunction(signature = (class, /))]
pub fn bind_add<'py>(class: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyAny>> {
    if !class.is_subclass_of::<Handle>()? {
        return Err(PyTypeError::new_err("not a class of filters"));
    }
    // SAFETY: the class is live and the definition is static. The call gives a new reference or sets
    // an exception.
    unsafe {
        let method = ffi::PyDescr_NewMethod(class.as_type_ptr(), (&raw const ADD.0).cast_mut());
        Bound::from_owned_ptr_or_err(class.py(), method)
    }
}

/// Makes the subclass of [`Handle`] that has `in`.
pub fn container(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    let slot = |slot, pfunc| ffi::PyType_Slot { slot, pfunc };
    let mut slots = [slot(ffi::Py_sq_contains, contains as *mut _), slot(0, null_mut())];
    let mut spec = ffi::PyType_Spec {
        name: c"maybeset._native.Container".as_ptr(),
        basicsize: 0,
        itemsize: 0,
        flags: ffi::Py_TPFLAGS_BASETYPE as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the name is static, the slots end in a zero, and `contains` has its slot's signature.
    // The call gives a new reference or sets an exception.
    unsafe {
        let class = ffi::PyType_FromSpecWithBases(&mut spec, py.get_type::<Handle>().as_ptr());
        Bound::from_owned_ptr_or_err(py, class)
    }
}

/// # Safety
///
/// The GIL is held, both objects are live, and `this` is a [`Handle`].
#[inline(always)]
unsafe fn arguments<'a>(
    this: *mut ffi::PyObject,
    key: *mut ffi::PyObject,
) -> (Borrowed<'a, 'a, Handle>, Borrowed<'a, 'a, PyAny>) {
    // SAFETY: the caller vouches for it.
    unsafe {
        let py = Python::assume_attached();
        (Borrowed::from_ptr(py, this).cast_unchecked(), Borrowed::from_ptr(py, key))
    }
}

unsafe extern "C" fn add(this: *mut ffi::PyObject, key: *mut ffi::PyObject) -> *mut ffi::PyObject {
    // SAFETY: Python holds the GIL and both objects, and has checked that `this` is of `bind_add`'s class.
    let (this, key) = unsafe { arguments(this, key) };
    let handle = this.get();
    let quick = match (handle.held.as_memory(), key::plain(&key)) {
        (Some(Filter::Bloom(bloom)), Some(key)) if handle.overfull.has_room() => {
            bloom.insert(key).ok()
        }
        (Some(filter), Some(key)) if handle.overfull.has_room() => filter.insert(key).ok(),
        _ => None,
    };
    // A refused key has changed nothing, so the general path can try it again and raise the error.
    let new = quick.or_else(|| general_path(|| handle.add(&key, Change::Insert, 0)));
    new.map_or(null_mut(), |new| PyBool::new(key.py(), new).to_owned().into_ptr())
}

unsafe extern "C" fn contains(this: *mut ffi::PyObject, key: *mut ffi::PyObject) -> c_int {
    // SAFETY: Python holds the GIL and both objects, and calls a slot only on an instance of its class.
    let (this, key) = unsafe { arguments(this, key) };
    let handle = this.get();
    let quick = match (handle.held.as_memory(), key::plain(&key)) {
        (Some(Filter::Bloom(bloom)), Some(key)) => bloom.contains(key).ok(),
        (Some(filter), Some(key)) => filter.contains(key).ok(),
        _ => None,
    };
    quick.or_else(|| general_path(|| handle.contains(&key))).map_or(-1, c_int::from)
}

/// Gives `None` with the exception set.
#[inline(never)]
fn general_path(call: impl FnOnce() -> PyResult<bool>) -> Option<bool> {
    // SAFETY: Python calls `add` and `contains` with this thread attached. It does so as it shuts down
    // too, when `attach` would panic.
    unsafe { Python::attach_unchecked(|py| call().map_err(|error| error.restore(py)).ok()) }
}
