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
    let has_values = !values.is_empty()? && size > 0;
    // A masked array's buffer has values where it has none.
    let is_masked = values.hasattr("mask")?;
    let has_buffer = has_values && !is_masked;
    let column = match dtype.getattr("kind")?.extract()? {
        'i' if has_buffer => Column::Signed(buffer(&values, "i8", "i8")?),
        'u' if has_buffer => Column::Unsigned(buffer(&values, "u8", "u8")?),
        kind @ ('S' | 'V') if has_values => {
            let bytes = buffer(&values, &format!("{kind}{size}"), "u1")?;
            let zeros = match kind {
                'V' => FinalZeros::Key,
                _ if is_text(items(&bytes)) => FinalZeros::Padding,
                _ => FinalZeros::Either,
            };
            let mask = || values.py().import("numpy.ma")?.call_method1("getmaskarray", (&values,));
            let mask = is_masked.then(|| buffer(&mask()?, "?", "u1")).transpose()?;
            Column::Binary(Binary { bytes, width: size, zeros, mask })
        }
        'U' if has_buffer => {
            let (points, width) = (buffer(&values, &format!("U{}", size / 4), "u4")?, size / 4);
            return Ok(Source::Objects(Reader::padded(Padded { values, points, width })));
        }
        _ => return Ok(Source::Objects(Reader::new(&values)?)),
    };
    Ok(Source::Whole(Some(column)))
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

/// What the zeros at the end of a row are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FinalZeros {
    Key,
    Padding,
    Either,
}

/// An array of bytes, in rows of one `width`.
pub struct Binary {
    bytes: PyBuffer<u8>,
    width: usize,
    zeros: FinalZeros,
    /// For each row of a masked array, whether it is a null.
    mask: Option<PyBuffer<u8>>,
}

impl Binary {
    pub fn len(&self) -> usize {
        self.bytes.item_count() / self.width
    }

    pub fn read<T>(&self, rows: Range<usize>, visit: impl FnOnce(Rows<'_>) -> T) -> T {
        let (bytes, mask) = (items(&self.bytes), self.mask.as_ref().map(items));
        let key = |row: usize| {
            let whole = &bytes[row * self.width..][..self.width];
            KeyRef::Bytes(if self.zeros == FinalZeros::Padding { unpadded(whole) } else { whole })
        };
        let keys = rows.map(|row| mask.is_none_or(|mask| mask[row] == 0).then(|| key(row)));
        let special =
            if self.zeros == FinalZeros::Either { Special::Padded } else { Special::None };
        visit(Sifted::from_iter(keys).rows(special))
    }
}

/// An array of strings that are each filled up with zeros to `width` code points.
pub struct Padded<'py> {
    values: Bound<'py, PyAny>,
    points: PyBuffer<u32>,
    width: usize,
}

impl<'py> Padded<'py> {
    pub fn len(&self) -> usize {
        self.points.item_count() / self.width
    }

    /// A row's UTF-8, if it has any and there is memory for it.
    pub fn key<'a>(&self, row: usize, scratch: &'a mut String) -> Option<&'a [u8]> {
        let points = unpadded(&items(&self.points)[row * self.width..][..self.width]);
        scratch.clear();
        scratch.try_reserve(4 * points.len()).ok()?;
        for &point in points {
            scratch.push(char::from_u32(point)?);
        }
        Some(scratch.as_bytes())
    }

    pub fn object(&self, row: usize) -> PyResult<Bound<'py, PyAny>> {
        self.values.get_item(row)
    }
}

/// A row without its final zeros.
pub fn unpadded<T: Copy + Into<u32>>(units: &[T]) -> &[T] {
    &units[..units.iter().rposition(|&unit| unit.into() != 0).map_or(0, |last| last + 1)]
}

pub fn items<T: Element>(buffer: &PyBuffer<T>) -> &[T] {
    assert!(buffer.is_c_contiguous());
    // SAFETY: the buffer holds this many aligned items side by side, and keeps them in place. As with
    // NumPy's own functions, the caller must not write to the array during the call.
    unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.item_count()) }
}
