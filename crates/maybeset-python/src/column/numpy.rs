//! Keys from NumPy's arrays. NumPy need not be installed.
#![allow(unsafe_code)]

use std::ops::Range;

use maybeset::KeyRef;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::{Column, Reader, Rows, Sifted, Source, Special};
use crate::key::is_raw_bytes;

/// The NumPy array that `keys` is, or that it keeps its values in, as a pandas column may.
pub fn values<'py>(keys: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some(dtype) = keys.getattr_opt("dtype")? else { return Ok(None) };
    let modules = keys.py().import("sys")?.getattr("modules")?;
    let numpy = modules.call_method1("get", ("numpy",))?;
    if numpy.is_none() || !dtype.is_instance(&numpy.getattr("dtype")?)? {
        return Ok(None);
    }
    let kind = dtype.getattr("kind")?.extract()?;
    // pandas reads a column with nothing in it as floats, as it may one chunk of a file.
    let all_null = || numpy.call_method1("isnan", (keys,))?.call_method0("all")?.is_truthy();
    let blank = kind == 'f' && dtype.eq("f8")? && all_null()?;
    if matches!(kind, 'f' | 'c' | 'b' | 'm' | 'M' | 'V')
        && !blank
        && !is_raw_bytes(&dtype)?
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

/// Reads integers and strings from the array's buffer, and anything else as objects.
pub(super) fn source<'py>(values: Bound<'py, PyAny>) -> PyResult<Source<'py>> {
    let dtype = values.getattr("dtype")?;
    let size: usize = dtype.getattr("itemsize")?.extract()?;
    // A masked array's buffer has values where it has none.
    let has_buffer = !values.hasattr("mask")? && !values.is_empty()? && size > 0;
    let (units, width) = match dtype.getattr("kind")?.extract()? {
        'i' if has_buffer => {
            return Ok(Source::Whole(Some(Column::Signed(buffer(&values, "i8", "i8")?))));
        }
        'u' if has_buffer => {
            return Ok(Source::Whole(Some(Column::Unsigned(buffer(&values, "u8", "u8")?))));
        }
        kind @ ('S' | 'V') if has_buffer => {
            let bytes = buffer(&values, &format!("{kind}{size}"), "u1")?;
            if kind == 'V' || !is_text(items(&bytes)) {
                let binary = Binary { bytes, width: size, is_padded: kind == 'S' };
                return Ok(Source::Whole(Some(Column::Binary(binary))));
            }
            (Units::Bytes(bytes), size)
        }
        'U' if has_buffer => {
            (Units::CodePoints(buffer(&values, &format!("U{}", size / 4), "u4")?), size / 4)
        }
        _ => return Ok(Source::Objects(Reader::new(&values)?)),
    };
    Ok(Source::Objects(Reader::padded(Padded { values, units, width })))
}

/// The values as `dtype`, seen as `unit`s. They are copied only if they are not already of that
/// type, aligned and side by side.
fn buffer<T: Element>(values: &Bound<'_, PyAny>, dtype: &str, unit: &str) -> PyResult<PyBuffer<T>> {
    let values = values.py().import("numpy")?.call_method1("require", (values, dtype, "CAE"))?;
    PyBuffer::get(&values.call_method1("view", (unit,))?)
}

/// Whether an `S` array holds UTF-8 without control characters, so that its zeros can only be padding.
fn is_text(bytes: &[u8]) -> bool {
    // Without an early exit, a piece is tested many bytes at a time.
    let is_control = |byte: u8| matches!(byte, 1..=8 | 14..=26 | 28..=31);
    let has_control = |piece: &[u8]| piece.iter().fold(false, |any, &byte| any | is_control(byte));
    !bytes.chunks(4096).any(has_control) && str::from_utf8(bytes).is_ok()
}

/// An array of binary keys, each `width` bytes long.
pub struct Binary {
    bytes: PyBuffer<u8>,
    width: usize,
    /// Its type is `S`, under which NumPy takes final zeros for padding.
    is_padded: bool,
}

impl Binary {
    pub fn len(&self) -> usize {
        self.bytes.item_count() / self.width
    }

    pub fn read<T>(&self, rows: Range<usize>, visit: impl FnOnce(Rows<'_>) -> T) -> T {
        let bytes = &items(&self.bytes)[rows.start * self.width..rows.end * self.width];
        let keys = bytes.chunks_exact(self.width).map(|key| Some(KeyRef::Bytes(key)));
        let special = if self.is_padded { Special::Padded } else { Special::None };
        visit(Sifted::from_iter(keys).rows(special))
    }
}

enum Units {
    Bytes(PyBuffer<u8>),
    CodePoints(PyBuffer<u32>),
}

/// An array of strings that are each filled up with zeros to `width` units.
pub struct Padded<'py> {
    values: Bound<'py, PyAny>,
    units: Units,
    width: usize,
}

impl<'py> Padded<'py> {
    pub fn len(&self) -> usize {
        match &self.units {
            Units::Bytes(buffer) => buffer.item_count() / self.width,
            Units::CodePoints(buffer) => buffer.item_count() / self.width,
        }
    }

    /// A row's bytes, unless it is text that has no UTF-8.
    pub fn key<'a>(&'a self, row: usize, scratch: &'a mut String) -> Option<&'a [u8]> {
        match &self.units {
            Units::Bytes(buffer) => Some(self.unpadded(buffer, row)),
            Units::CodePoints(buffer) => {
                scratch.clear();
                scratch.try_reserve(self.width).ok()?;
                for &point in self.unpadded(buffer, row) {
                    scratch.push(char::from_u32(point)?);
                }
                Some(scratch.as_bytes())
            }
        }
    }

    pub fn object(&self, row: usize) -> PyResult<Bound<'py, PyAny>> {
        self.values.get_item(row)
    }

    fn unpadded<'a, T: Element + Into<u32>>(&self, buffer: &'a PyBuffer<T>, row: usize) -> &'a [T] {
        let units = &items(buffer)[row * self.width..][..self.width];
        &units[..units.iter().rposition(|&unit| unit.into() != 0).map_or(0, |last| last + 1)]
    }
}

pub fn items<T: Element>(buffer: &PyBuffer<T>) -> &[T] {
    assert!(buffer.is_c_contiguous());
    // SAFETY: the buffer holds this many aligned items side by side, and keeps them in place. As with
    // NumPy's own functions, the caller must not write to the array during the call.
    unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.item_count()) }
}
