//! Keys from NumPy's arrays, and answers as one. NumPy need not be installed.
#![allow(unsafe_code)]

use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::Column;

/// The NumPy array that `keys` is, or that it keeps its values in, as a pandas column may.
pub fn values<'py>(keys: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some(dtype) = keys.getattr_opt("dtype")? else { return Ok(None) };
    let modules = keys.py().import("sys")?.getattr("modules")?;
    let numpy = modules.call_method1("get", ("numpy",))?;
    if numpy.is_none() || !dtype.is_instance(&numpy.getattr("dtype")?)? {
        return Ok(None);
    }
    if matches!(dtype.getattr("kind")?.extract()?, 'f' | 'c' | 'b' | 'm' | 'M' | 'V')
        && keys.getattr("size")?.is_truthy()?
    {
        return Err(PyTypeError::new_err(format!(
            "keys must be strings, bytes or integers, not {dtype}; in pandas, integers with gaps \
             stay integers as Int64"
        )));
    }
    let values = numpy.call_method1("asanyarray", (keys,))?;
    match values.getattr("ndim")?.extract::<usize>()? {
        1 => Ok(Some(values)),
        other => Err(PyValueError::new_err(format!("keys must have one dimension, not {other}"))),
    }
}

/// An array's integers, copied only if they are not already 64 bits wide and side by side.
pub fn integers(values: &Bound<'_, PyAny>) -> PyResult<Option<Column>> {
    fn buffer<T: Element>(values: &Bound<'_, PyAny>, dtype: &str) -> PyResult<PyBuffer<T>> {
        let numpy = values.py().import("numpy")?;
        PyBuffer::get(&numpy.call_method1("require", (values, dtype, "CA"))?)
    }
    // A masked array's buffer has values where it has none.
    if values.hasattr("mask")? || values.is_empty()? {
        return Ok(None);
    }
    Ok(match values.getattr("dtype")?.getattr("kind")?.extract()? {
        'i' => Some(Column::Signed(buffer(values, "int64")?)),
        'u' => Some(Column::Unsigned(buffer(values, "uint64")?)),
        _ => None,
    })
}

pub fn items<T: Element>(buffer: &PyBuffer<T>) -> &[T] {
    assert!(buffer.is_c_contiguous());
    // SAFETY: the buffer holds this many aligned items side by side, and keeps them in place. As with
    // NumPy's own functions, the caller must not write to the array during the call.
    unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.item_count()) }
}
