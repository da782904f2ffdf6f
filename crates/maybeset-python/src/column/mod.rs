//! Many keys, in a form that can be read without the GIL.

mod arrow;
mod numpy;
mod objects;
mod rows;

use std::ops::Range;

use arrow_array::ArrayRef;
use maybeset::Keys;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};

pub use numpy::unpadded;
use objects::{Objects, Reader};
use rows::Sifted;
pub use rows::{Rows, Special};

/// A run of keys and nulls.
pub enum Column {
    Objects(Objects),
    Arrow { array: ArrayRef, is_uuid: bool },
    Signed(PyBuffer<i64>),
    Unsigned(PyBuffer<u64>),
    Binary(numpy::Binary),
}

impl Column {
    pub fn len(&self) -> usize {
        match self {
            Self::Objects(objects) => objects.len(),
            Self::Arrow { array, .. } => array.len(),
            Self::Binary(binary) => binary.len(),
            Self::Signed(buffer) => buffer.item_count(),
            Self::Unsigned(buffer) => buffer.item_count(),
        }
    }

    /// Passes on some rows.
    pub fn read<T>(&self, rows: Range<usize>, visit: impl FnOnce(Rows<'_>) -> T) -> T {
        match self {
            Self::Objects(objects) => objects.read(rows, visit),
            Self::Arrow { array, is_uuid } => {
                arrow::read(&array.slice(rows.start, rows.len()), *is_uuid, visit)
            }
            Self::Signed(buffer) => visit(Rows::of(Keys::Signed(&numpy::items(buffer)[rows]))),
            Self::Unsigned(buffer) => visit(Rows::of(Keys::Unsigned(&numpy::items(buffer)[rows]))),
            Self::Binary(binary) => binary.read(rows, visit),
        }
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
        if let Err(error) = crate::memory::check() {
            return Some(Err(error));
        }
        match &mut self.source {
            Source::Whole(column) => column.take().map(Ok),
            Source::Stream(stream) => stream.next().transpose(),
            Source::Objects(reader) => reader.next().transpose(),
        }
    }
}
