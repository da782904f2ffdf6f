//! Many keys, in a form that can be read without the GIL.

mod arrow;
mod numpy;
mod objects;

use std::ops::Range;

use arrow_array::ArrayRef;
use maybeset::{KeyRef, Keys};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};

use objects::{Objects, Reader};

/// A run of keys and nulls.
pub enum Column {
    Objects(Objects),
    Arrow(ArrayRef),
    Signed(PyBuffer<i64>),
    Unsigned(PyBuffer<u64>),
}

impl Column {
    pub fn len(&self) -> usize {
        match self {
            Self::Objects(objects) => objects.len(),
            Self::Arrow(array) => array.len(),
            Self::Signed(buffer) => buffer.item_count(),
            Self::Unsigned(buffer) => buffer.item_count(),
        }
    }

    /// Passes on the keys in some rows, and the places among those rows of the nulls that it left out.
    pub fn read<T>(&self, rows: Range<usize>, visit: impl FnOnce(Keys<'_>, &[usize]) -> T) -> T {
        match self {
            Self::Objects(objects) => objects.read(rows, visit),
            Self::Arrow(array) => arrow::read(&array.slice(rows.start, rows.len()), visit),
            Self::Signed(buffer) => visit(Keys::Signed(&numpy::items(buffer)[rows]), &[]),
            Self::Unsigned(buffer) => visit(Keys::Unsigned(&numpy::items(buffer)[rows]), &[]),
        }
    }
}

/// Keys and nulls, told apart.
#[derive(Default)]
struct Sifted<'a> {
    keys: Vec<KeyRef<'a>>,
    nulls: Vec<usize>,
}

impl<'a> FromIterator<Option<KeyRef<'a>>> for Sifted<'a> {
    #[inline(always)]
    fn from_iter<I: IntoIterator<Item = Option<KeyRef<'a>>>>(rows: I) -> Self {
        let rows = rows.into_iter();
        let mut sifted = Self { keys: Vec::with_capacity(rows.size_hint().0), nulls: Vec::new() };
        rows.enumerate().for_each(|(place, row)| match row {
            Some(key) => sifted.keys.push(key),
            None => sifted.nulls.push(place),
        });
        sifted
    }
}

/// The argument of a batch call, a column at a time.
pub struct Columns<'py> {
    source: Source<'py>,
    /// It is an array or a frame's column, so its answers should be an array too.
    pub is_array: bool,
}

enum Source<'py> {
    Whole(Option<Column>),
    Stream(arrow::Stream<'py>),
    Objects(Reader<'py>),
}

impl<'py> Columns<'py> {
    pub fn new(keys: &Bound<'py, PyAny>) -> PyResult<Self> {
        if keys.is_instance_of::<PyString>()
            || keys.is_instance_of::<PyBytes>()
            || keys.is_instance_of::<PyByteArray>()
            || keys.is_instance_of::<PyMemoryView>()
        {
            return Err(PyTypeError::new_err("expected many keys, not one; put it in a list"));
        }
        let array = |source| Ok(Self { source, is_array: true });
        if let Some(values) = numpy::values(keys)? {
            return array(numpy::source(values)?);
        }
        if keys.hasattr("__arrow_c_array__")? {
            return array(Source::Whole(Some(arrow::import(keys)?)));
        }
        let is_stream = keys.hasattr("__arrow_c_stream__")?;
        if is_stream && let Some(stream) = arrow::Stream::import(keys)? {
            return array(Source::Stream(stream));
        }
        if keys.get_type().hasattr("columns")? {
            return Err(arrow::a_table());
        }
        let is_array = is_stream || keys.hasattr("dtype")?;
        Ok(Self { source: Source::Objects(Reader::new(keys)?), is_array })
    }
}

impl Iterator for Columns<'_> {
    type Item = PyResult<Column>;

    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.source {
            Source::Whole(column) => column.take().map(Ok),
            Source::Stream(stream) => stream.next().transpose(),
            Source::Objects(reader) => reader.next().transpose(),
        }
    }
}
