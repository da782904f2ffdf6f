//! Keys read in place from Arrow data, which comes through the PyCapsule interface.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::{Display, Write};

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::types::{
    Date32Type, Date64Type, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    DecimalType, Int64Type, UInt64Type,
};
use arrow_array::{
    Array, ArrayAccessor, ArrayRef, GenericStringArray, OffsetSizeTrait, downcast_integer_array,
    make_array,
};
use arrow_schema::{ArrowError, DataType};
use maybeset::{KeyRef, Keys};
use pyo3::exceptions::{PyException, PyImportError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{Column, Rows, Sifted, Special, Table};
use crate::text::{self, Texts};

const MILLISECONDS_A_DAY: i64 = 86_400_000;

fn holds_keys(data_type: &DataType) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary, LargeUtf8, Utf8, Utf8View};
    data_type.is_integer()
        || data_type.is_null()
        || matches!(data_type, Utf8 | LargeUtf8 | Utf8View)
        || matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
        || is_spelled_out(data_type)
}

/// Whether the keys are the [text](crate::text) of the values.
fn is_spelled_out(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Date64) || data_type.is_decimal()
}

pub fn not_keys(found: impl Display) -> PyErr {
    PyTypeError::new_err(format!(
        "keys must be strings, bytes, integers, dates or decimals, not {found}"
    ))
}

/// What an array's type does not say of its keys.
#[derive(Clone)]
enum Layout {
    Plain,
    Uuids,
    Struct(Vec<Layout>),
}

fn unknown(error: ArrowError) -> PyErr {
    PyTypeError::new_err(error.to_string())
}

/// Fails unless the schema is that of keys.
fn key_type(schema: &FFI_ArrowSchema) -> PyResult<(DataType, Layout)> {
    let mut layout = Layout::Plain;
    // An extension, such as pandas' periods, is stored as integers or bytes but does not mean them.
    for part in [Some(schema), schema.dictionary()].into_iter().flatten() {
        match part.metadata().map_err(unknown)?.get("ARROW:extension:name").map(String::as_str) {
            None | Some("arrow.json") => {}
            Some("arrow.uuid") if schema.dictionary().unwrap_or(schema).format() == "w:16" => {
                layout = Layout::Uuids
            }
            Some(name) => return Err(not_keys(name)),
        }
    }
    let found = DataType::try_from(schema).map_err(unknown)?;
    if matches!(found, DataType::Struct(_)) {
        let fields = schema.children().map(|field| Ok(key_type(field)?.1));
        return Ok((found, Layout::Struct(fields.collect::<PyResult<_>>()?)));
    }
    match if let DataType::Dictionary(_, values) = &found { &**values } else { &found } {
        values if holds_keys(values) => Ok((found, layout)),
        DataType::Timestamp(..) => Err(text::a_time()),
        _ => Err(not_keys(found)),
    }
}

/// # Safety
///
/// The array follows the C data interface, and has this type.
unsafe fn column(
    array: FFI_ArrowArray,
    (data_type, layout): (DataType, Layout),
) -> PyResult<Column> {
    // SAFETY: the caller vouches for it.
    let data = unsafe { from_ffi_and_data_type(array, data_type) };
    let data = data.map_err(|error| PyValueError::new_err(error.to_string()))?;
    laid_out(make_array(data), &layout)
}

fn laid_out(array: ArrayRef, layout: &Layout) -> PyResult<Column> {
    if let Layout::Struct(layouts) = layout {
        // A null row becomes a null in each field.
        let fields = array.as_struct().flatten().1.into_iter().zip(layouts);
        let columns = fields.map(|(field, layout)| laid_out(field, layout));
        return Table::join(columns.collect::<PyResult<_>>()?);
    }
    let values = array.as_any_dictionary_opt().map_or(&array, |dictionary| dictionary.values());
    if matches!(values.data_type(), DataType::Date32 | DataType::Date64) {
        for index in (0..values.len()).filter(|&index| values.is_valid(index)) {
            text::expect_day(days(values, index))?;
        }
    }
    Ok(Column::Arrow { array, is_uuid: matches!(layout, Layout::Uuids) })
}

/// A value of an array of dates, in days since 1970.
fn days(dates: &dyn Array, index: usize) -> i64 {
    match dates.as_primitive_opt::<Date32Type>() {
        Some(dates) => dates.value(index).into(),
        None => dates.as_primitive::<Date64Type>().value(index).div_euclid(MILLISECONDS_A_DAY),
    }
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
    key_type: (DataType, Layout),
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
        let mut stream = Self { _capsule: capsule, raw, key_type: (DataType::Null, Layout::Plain) };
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
    match array.data_type() {
        DataType::Int64 if array.null_count() == 0 => {
            visit(Rows::of(Keys::Signed(array.as_primitive::<Int64Type>().values())))
        }
        DataType::UInt64 if array.null_count() == 0 => {
            visit(Rows::of(Keys::Unsigned(array.as_primitive::<UInt64Type>().values())))
        }
        DataType::Utf8 if array.null_count() == 0 => read_texts(array.as_string::<i32>(), visit),
        DataType::LargeUtf8 if array.null_count() == 0 => {
            read_texts(array.as_string::<i64>(), visit)
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let (indices, values) = (dictionary.keys(), dictionary.values());
            if values.is_empty() {
                return read_at(values, std::iter::repeat_n(None, array.len()), is_uuid, visit);
            }
            let rows = dictionary.normalized_keys().into_iter().enumerate();
            let rows = rows.map(|(row, index)| indices.is_valid(row).then_some(index));
            read_at(values, rows, is_uuid, visit)
        }
        _ => read_at(array, (0..array.len()).map(Some), is_uuid, visit),
    }
}

/// Reads strings among which there is no null.
fn read_texts<T, O: OffsetSizeTrait>(
    array: &GenericStringArray<O>,
    visit: impl FnOnce(Rows<'_>) -> T,
) -> T {
    let (text, offsets) = (array.value_data(), array.value_offsets());
    let key = |ends: &[O]| KeyRef::Bytes(&text[ends[0].as_usize()..ends[1].as_usize()]);
    visit(Rows::of(Keys::Any(&Vec::from_iter(offsets.windows(2).map(key)))))
}

fn read_at<T>(
    array: &dyn Array,
    indices: impl Iterator<Item = Option<usize>>,
    is_uuid: bool,
    visit: impl FnOnce(Rows<'_>) -> T,
) -> T {
    if is_spelled_out(array.data_type()) {
        return visit(Sifted::from_iter(spell_out(array, indices).keys()).rows(Special::None));
    }
    let sifted = sift(array, indices);
    if is_uuid {
        return visit(sifted.rows(Special::Uuids(&Vec::from_iter(0..sifted.key_count()))));
    }
    visit(sifted.rows(Special::None))
}

/// The text of the dates or decimals at these indices.
fn spell_out(array: &dyn Array, indices: impl Iterator<Item = Option<usize>>) -> Texts {
    fn decimal<T: DecimalType<Native: Display>>(
        (array, index): (&dyn Array, usize),
        integer: &mut String,
        key: &mut Vec<u8>,
    ) {
        let array = array.as_primitive::<T>();
        integer.clear();
        write!(integer, "{}", array.value(index)).expect("a string takes any write");
        text::decimal(key, integer, -i64::from(array.scale()));
    }
    let (mut texts, integer) = (Texts::default(), &mut String::new());
    for index in indices {
        texts.push_with(|key| {
            let Some(index) = index.filter(|&index| array.is_valid(index)) else { return false };
            match array.data_type() {
                DataType::Decimal32(..) => decimal::<Decimal32Type>((array, index), integer, key),
                DataType::Decimal64(..) => decimal::<Decimal64Type>((array, index), integer, key),
                DataType::Decimal128(..) => decimal::<Decimal128Type>((array, index), integer, key),
                DataType::Decimal256(..) => decimal::<Decimal256Type>((array, index), integer, key),
                _ => text::date(key, days(array, index) as i32),
            }
            true
        });
    }
    texts
}

/// The values at these indices, of any other array that [`holds_keys`].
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
