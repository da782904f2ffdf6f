//! One Python object as a key.
#![allow(unsafe_code)]

use maybeset::KeyRef;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyMemoryView, PyString, PyType};
use pyo3::{ffi, intern};

/// The key, if the object is exactly a `str`, `bytes` or 64-bit `int`. It leaves no exception set.
/// Python code runs only on the way to `None`, where making an exception can start the collector.
#[inline(always)]
pub fn plain<'a>(object: &'a Bound<'_, PyAny>) -> Option<KeyRef<'a>> {
    if let Ok(text) = object.cast_exact::<PyString>() {
        let mut len = 0;
        // SAFETY: the object is a live `str`. Its UTF-8 never changes and lives as long as it does.
        unsafe {
            let start = ffi::PyUnicode_AsUTF8AndSize(text.as_ptr(), &mut len);
            if start.is_null() {
                ffi::PyErr_Clear();
                return None;
            }
            Some(KeyRef::Bytes(std::slice::from_raw_parts(start.cast(), len as usize)))
        }
    } else if object.is_exact_instance_of::<PyInt>() {
        let mut overflow = 0;
        // SAFETY: the object is a live `int`, for which this call cannot fail.
        let int = unsafe { ffi::PyLong_AsLongLongAndOverflow(object.as_ptr(), &mut overflow) };
        match overflow {
            0 => Some(KeyRef::Signed(int)),
            1 => unsigned(object),
            _ => None,
        }
    } else {
        object.cast_exact::<PyBytes>().ok().map(|bytes| KeyRef::Bytes(bytes.as_bytes()))
    }
}

fn unsigned(int: &Bound<'_, PyAny>) -> Option<KeyRef<'static>> {
    // SAFETY: the object is a live `int`, and the exception for one that is too large is cleared.
    unsafe {
        let value = ffi::PyLong_AsUnsignedLongLong(int.as_ptr());
        if value == u64::MAX && !ffi::PyErr_Occurred().is_null() {
            ffi::PyErr_Clear();
            return None;
        }
        Some(KeyRef::Unsigned(value))
    }
}

/// The bytes of a `uuid.UUID`.
#[inline(always)]
pub fn uuid(object: &Bound<'_, PyAny>) -> PyResult<Option<[u8; 16]>> {
    let is_plain = object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyBytes>();
    if is_plain { Ok(None) } else { bytes_of_uuid(object) }
}

#[inline(never)]
fn bytes_of_uuid(object: &Bound<'_, PyAny>) -> PyResult<Option<[u8; 16]>> {
    static UUID: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    // Nothing can be imported once Python has begun to shut down.
    let Ok(class) = UUID.import(py, "uuid", "UUID") else { return Ok(None) };
    if !object.get_type().is_subclass(class)? {
        return Ok(None);
    }
    Ok(Some(object.getattr(intern!(py, "int"))?.extract::<u128>()?.to_be_bytes()))
}

/// A UUID's text, which is the key that it stands for: lower case, with four hyphens.
#[inline]
pub fn uuid_text(bytes: &[u8]) -> [u8; 36] {
    const OFFSETS: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
    let mut text = [b'-'; 36];
    for (byte, offset) in bytes.iter().zip(OFFSETS) {
        let digits = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
        text[offset..offset + 2].copy_from_slice(&digits);
    }
    text
}

/// Whether a NumPy type is plain bytes of one length, such as `V16`, and not a record.
pub fn is_raw_bytes(dtype: &Bound<'_, PyAny>) -> PyResult<bool> {
    let Some(scalar) = dtype.getattr_opt("type")? else { return Ok(false) };
    Ok(scalar.getattr("__name__")?.eq("void")? && dtype.getattr("names")?.is_none())
}

/// Copies bytes into an object. `PyBytes::new` would panic for lack of memory.
pub fn new_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, bytes.len(), |room| {
        room.copy_from_slice(bytes);
        Ok(())
    })
}

/// Passes on any object that is a key, and raises `TypeError` for the rest.
#[inline(always)]
pub fn with_key<T>(object: &Bound<'_, PyAny>, read: impl FnOnce(KeyRef<'_>) -> T) -> PyResult<T> {
    let converted;
    Ok(read(match plain(object) {
        Some(key) => key,
        None => {
            converted = convert(object)?;
            plain(&converted).ok_or_else(|| not_a_key(object))?
        }
    }))
}

/// A plain object that is the same key.
#[inline(never)]
fn convert<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    if let Ok(text) = object.cast::<PyString>() {
        return Ok(new_bytes(py, text.to_str()?.as_bytes())?.into_any());
    }
    // SAFETY: the object is live, and the call gives a new reference or sets an exception.
    match unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyNumber_Index(object.as_ptr())) } {
        // An integer of any size stands for its decimal text.
        Ok(int) => return Ok(if plain(&int).is_some() { int } else { int.str()?.into_any() }),
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {}
        Err(error) => return Err(error),
    }
    if let Some(uuid) = uuid(object)? {
        return Ok(new_bytes(py, &uuid_text(&uuid))?.into_any());
    }
    // NumPy's floats and dates have bytes too, but those are not what they stand for.
    if !object.is_instance_of::<PyBytes>()
        && let Some(dtype) = object.getattr_opt(intern!(py, "dtype"))?
        && !(is_raw_bytes(&dtype)? && object.getattr(intern!(py, "ndim"))?.eq(0)?)
    {
        return Err(not_a_key(object));
    }
    match PyMemoryView::from(object) {
        Ok(view) => view.call_method0(intern!(py, "tobytes")),
        Err(error) if error.is_instance_of::<PyTypeError>(py) => Err(not_a_key(object)),
        Err(error) => Err(error),
    }
}

fn not_a_key(object: &Bound<'_, PyAny>) -> PyErr {
    match object.get_type().fully_qualified_name() {
        Ok(name) => PyTypeError::new_err(format!(
            "a key must be a str, a bytes-like object, an integer or a UUID, not {name}"
        )),
        Err(error) => error,
    }
}

/// Whether this is how a column marks a missing value: `None`, NaN, pandas' NA and NaT, or NumPy's masked.
pub fn is_null(object: &Bound<'_, PyAny>) -> bool {
    const TYPES: [&str; 3] = ["NAType", "NaTType", "MaskedConstant"];
    let named = |name: Bound<'_, PyString>| TYPES.iter().any(|null| name == *null);
    object.is_none()
        || object.cast::<PyFloat>().is_ok_and(|float| float.value().is_nan())
        || object.get_type().name().is_ok_and(named)
}
