//! Keys read in place from Arrow data, which comes through the PyCapsule interface.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{Array, ArrayAccessor, downcast_integer_array, make_array};
use arrow_schema::{ArrowError, DataType};
use maybeset::{KeyRef, Keys};
use pyo3::exceptions::{PyException, PyImportError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{Column, Rows, Sifted, Special};

pub fn a_table() -> PyErr {
    PyTypeError::new_err("expected one column of keys, not a table; pick it, as in df[\"url\"]")
}

fn holds_keys(data_type: &DataType) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary, LargeUtf8, Utf8, Utf8View};
    data_type.is_integer()
        || data_type.is_null()
        || matches!(data_type, Utf8 | LargeUtf8 | Utf8View)
        || matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

fn not_keys(found: impl Display) -> PyErr {
    PyTypeError::new_err(format!("keys must be strings, bytes or integers, not {found}"))
}

/// The type of a column of keys, and whether they are UUIDs.
fn key_type(schema: &FFI_ArrowSchema) -> PyResult<(DataType, bool)> {
    let mut is_uuid = false;
    let unknown = |error: ArrowError| PyTypeError::new_err(error.to_string());
    // An extension, such as pandas' periods, is stored as integers or bytes but does not mean them.
    for part in [Some(schema), schema.dictionary()].into_iter().flatten() {
        match part.metadata().map_err(unknown)?.get("ARROW:extension:name").map(String::as_str) {
            None | Some("arrow.json") => {}
            Some("arrow.uuid") if schema.dictionary().unwrap_or(schema).format() == "w:16" => {
                is_uuid = true
            }
            Some(name) => return Err(not_keys(name)),
        }
    }
    match DataType::try_from(schema).map_err(unknown)? {
        DataType::Struct(_) => Err(a_table()),
        found => match &found {
            DataType::Dictionary(_, values) if holds_keys(values) => Ok((found, is_uuid)),
            _ if holds_keys(&found) => Ok((found, is_uuid)),
            _ => Err(not_keys(found)),
        },
    }
}

/// # Safety
///
/// The array follows the C data interface, and has this type.
unsafe fn column(
    array: FFI_ArrowArray,
    (data_type, is_uuid): (DataType, bool),
) -> PyResult<Column> {
    // SAFETY: the caller vouches for it.
    let data = unsafe { from_ffi_and_data_type(array, data_type) };
    let data = data.map_err(|error| PyValueError::new_err(error.to_string()))?;
    Ok(Column::Arrow { array: make_array(data), is_uuid })
}

pub fn import(keys: &Bound<'_, PyAny>) -> PyResult<Column> {
    let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
        keys.call_method0("__arrow_c_array__")?.extract()?;
    let schema = schema.pointer_checked(Some(c"arrow_schema"))?;
    let array = array.pointer_checked(Some(c"arrow_array"))?.cast::<FFI_ArrowArray>();
    // SAFETY: capsules of these names hold these structures, and the schema describes the array.
    // Moving the array out leaves the capsule's copy marked as released.
    unsafe {
        if array.as_ref().is_released() {
            return Err(PyValueError::new_err("the Arrow array has been used up"));
        }
        let key_type = key_type(schema.cast().as_ref())?;
        column(FFI_ArrowArray::from_raw(array.as_ptr()), key_type)
    }
}

/// `ArrowArrayStream`. The arrow crate reads only streams of tables.
#[repr(C)]
struct RawStream {
    get_schema: unsafe extern "C" fn(*mut Self, *mut FFI_ArrowSchema) -> c_int,
    get_next: unsafe extern "C" fn(*mut Self, *mut FFI_ArrowArray) -> c_int,
    get_last_error: unsafe extern "C" fn(*mut Self) -> *const c_char,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

/// The chunks of a column. The stream stays in its capsule, which releases it.
pub struct Stream<'py> {
    _capsule: Bound<'py, PyCapsule>,
    raw: *mut RawStream,
    key_type: (DataType, bool),
}

impl<'py> Stream<'py> {
    /// Gives `None` for a frame's column that has to be read as objects.
    pub fn import(keys: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        let dtype = keys.getattr_opt("dtype")?;
        // polars exports objects as their addresses, and the others in forms of its own.
        if let Some(dtype) = &dtype
            && matches!(dtype.str()?.to_str()?, "Object" | "Null" | "Int128" | "UInt128")
        {
            return Ok(None);
        }
        let py = keys.py();
        let capsule = match keys.call_method0("__arrow_c_stream__") {
            // pandas needs pyarrow for this, and fails on sparse columns and mixed categories.
            Err(error) if error.is_instance_of::<PyImportError>(py) => return Ok(None),
            Err(error) if dtype.is_some() && error.is_instance_of::<PyException>(py) => {
                return Ok(None);
            }
            capsule => capsule?.cast_into::<PyCapsule>()?,
        };
        let raw = capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast().as_ptr();
        let mut stream = Self { _capsule: capsule, raw, key_type: (DataType::Null, false) };
        let mut schema = FFI_ArrowSchema::empty();
        // SAFETY: a capsule of this name holds a stream, whose callbacks are valid until it is released.
        stream.check(unsafe {
            if (*raw).release.is_none() {
                return Err(PyValueError::new_err("the Arrow stream has been used up"));
            }
            ((*raw).get_schema)(raw, &mut schema)
        })?;
        stream.key_type = key_type(&schema)?;
        Ok(Some(stream))
    }

    pub fn next(&mut self) -> PyResult<Option<Column>> {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: `self` keeps the stream alive, and each array that it gives has its schema's type.
        unsafe {
            self.check(((*self.raw).get_next)(self.raw, &mut array))?;
            (!array.is_released()).then(|| column(array, self.key_type.clone())).transpose()
        }
    }

    fn check(&self, status: c_int) -> PyResult<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the last call on the stream failed, and its message, if any, lives until the next.
        let message = unsafe {
            ((*self.raw).get_last_error)(self.raw).as_ref().map(|text| CStr::from_ptr(text))
        };
        let message = message.unwrap_or(c"no reason given").to_string_lossy();
        Err(PyValueError::new_err(format!("cannot read the Arrow stream: {message}")))
    }
}

pub fn read<T>(array: &dyn Array, is_uuid: bool, visit: impl FnOnce(Rows<'_>) -> T) -> T {
    let sifted = match array.data_type() {
        DataType::Int64 if array.null_count() == 0 => {
            return visit(Rows::of(Keys::Signed(array.as_primitive::<Int64Type>().values())));
        }
        DataType::UInt64 if array.null_count() == 0 => {
            return visit(Rows::of(Keys::Unsigned(array.as_primitive::<UInt64Type>().values())));
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let (indices, values) = (dictionary.keys(), dictionary.values());
            if values.is_empty() {
                sift(values, std::iter::repeat_n(None, array.len()))
            } else {
                let rows = dictionary.normalized_keys().into_iter().enumerate();
                sift(values, rows.map(|(row, index)| indices.is_valid(row).then_some(index)))
            }
        }
        _ => sift(array, (0..array.len()).map(Some)),
    };
    if is_uuid {
        return visit(sifted.rows(Special::Uuids(&Vec::from_iter(0..sifted.key_count()))));
    }
    visit(sifted.rows(Special::None))
}

/// The values at these indices, of an array that [`holds_keys`].
fn sift(array: &dyn Array, indices: impl Iterator<Item = Option<usize>>) -> Sifted<'_> {
    #[inline(always)]
    fn by<'a, A: ArrayAccessor>(
        array: A,
        indices: impl Iterator<Item = Option<usize>>,
        key: impl Fn(A::Item) -> KeyRef<'a>,
    ) -> Sifted<'a> {
        let nulls = array.nulls();
        let valid = |&index: &usize| nulls.is_none_or(|nulls| nulls.is_valid(index));
        indices.map(|index| index.filter(valid).map(|index| key(array.value(index)))).collect()
    }
    fn text(text: &str) -> KeyRef<'_> {
        KeyRef::Bytes(text.as_bytes())
    }
    fn int<'a>(int: impl Into<i128>) -> KeyRef<'a> {
        let int = int.into();
        u64::try_from(int).map_or(KeyRef::Signed(int as i64), KeyRef::Unsigned)
    }
    downcast_integer_array!(
        array => by(array, indices, int),
        DataType::Utf8 => by(array.as_string::<i32>(), indices, text),
        DataType::LargeUtf8 => by(array.as_string::<i64>(), indices, text),
        DataType::Utf8View => by(array.as_string_view(), indices, text),
        DataType::Binary => by(array.as_binary::<i32>(), indices, KeyRef::Bytes),
        DataType::LargeBinary => by(array.as_binary::<i64>(), indices, KeyRef::Bytes),
        DataType::BinaryView => by(array.as_binary_view(), indices, KeyRef::Bytes),
        DataType::FixedSizeBinary(_) => by(array.as_fixed_size_binary(), indices, KeyRef::Bytes),
        _ => indices.map(|_| None).collect(),
    )
}
