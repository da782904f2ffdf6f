//! Keys copied out of the objects of any iterable, or out of NumPy's padded strings.
#![allow(unsafe_code)]

use std::ops::Range;

use maybeset::{HashedKey, Hasher, KeyRef, Keys};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList};

use super::numpy::Padded;
use super::{Column, Rows, Sifted, Special};
use crate::key::{self, is_null, plain, with_key};
use crate::{memory, record};

/// The most rows and bytes in a column. Other threads wait while one is filled, for about a
/// millisecond, and may hold the GIL for 5 ms each time that it is taken back.
const ROWS: usize = 32_768;
const BYTES: usize = 16 << 20;

enum Row {
    Null,
    Signed(i64),
    Unsigned(u64),
    Text(Range<usize>),
    Uuid(Range<usize>),
}

/// The rows are in `ints` as long as all are integers, and from then on in `rows`.
#[derive(Default)]
pub struct Objects {
    ints: Vec<i64>,
    rows: Vec<Row>,
    text: Vec<u8>,
    has_uuids: bool,
    pub(super) has_compound_keys: bool,
}

impl Objects {
    pub fn len(&self) -> usize {
        self.ints.len() + self.rows.len()
    }

    #[inline(always)]
    fn push(&mut self, key: Option<KeyRef<'_>>) -> PyResult<()> {
        let row = match key {
            Some(KeyRef::Signed(int)) if self.rows.is_empty() => {
                self.ints.push(int);
                return Ok(());
            }
            Some(KeyRef::Signed(int)) => Row::Signed(int),
            Some(KeyRef::Unsigned(int)) => Row::Unsigned(int),
            Some(KeyRef::Bytes(bytes)) => {
                memory::reserve(&mut self.text, bytes.len())?;
                self.text.extend_from_slice(bytes);
                Row::Text(self.text.len() - bytes.len()..self.text.len())
            }
            _ => Row::Null,
        };
        self.push_row(row);
        Ok(())
    }

    #[inline(always)]
    fn push_row(&mut self, row: Row) {
        if !self.ints.is_empty() {
            self.rows.extend(self.ints.drain(..).map(Row::Signed));
        }
        self.rows.push(row);
    }

    #[inline(never)]
    fn push_any(&mut self, object: &Bound<'_, PyAny>) -> PyResult<()> {
        match record::values(object)?.as_deref() {
            None => self.push_value(object),
            Some([value]) => self.push_value(value),
            Some(values) => {
                let start = self.text.len();
                let has_key = record::append(values, &mut self.text)?;
                self.push_row(if has_key { Row::Text(start..self.text.len()) } else { Row::Null });
                self.has_compound_keys = true;
                Ok(())
            }
        }
    }

    fn push_value(&mut self, object: &Bound<'_, PyAny>) -> PyResult<()> {
        if let Some(uuid) = key::uuid(object)? {
            self.has_uuids = true;
            self.text.extend(uuid);
            self.push_row(Row::Uuid(self.text.len() - uuid.len()..self.text.len()));
            return Ok(());
        }
        match with_key(object, |key| self.push(Some(key))) {
            Err(_) if is_null(object) => self.push(None),
            pushed => pushed?,
        }
    }

    fn is_full(&self) -> bool {
        self.len() == ROWS || self.text.len() > BYTES
    }

    pub fn read<T>(&self, rows: Range<usize>, visit: impl FnOnce(Rows<'_>) -> T) -> T {
        if self.rows.is_empty() {
            return visit(Rows::of(Keys::Signed(&self.ints[rows])));
        }
        let rows = &self.rows[rows];
        let sifted = Sifted::from_iter(rows.iter().map(|row| match row {
            Row::Null => None,
            Row::Signed(int) => Some(KeyRef::Signed(*int)),
            Row::Unsigned(int) => Some(KeyRef::Unsigned(*int)),
            Row::Text(bytes) | Row::Uuid(bytes) => Some(KeyRef::Bytes(&self.text[bytes.clone()])),
        }));
        if !self.has_uuids {
            return visit(sifted.rows(Special::None));
        }
        let keys = rows.iter().filter(|row| !matches!(row, Row::Null)).enumerate();
        let uuids = keys.filter(|(_, row)| matches!(row, Row::Uuid(_))).map(|(index, _)| index);
        visit(sifted.rows(Special::Uuids(&Vec::from_iter(uuids))))
    }
}

enum Source<'py> {
    /// With the index of the next item. Indexing spares three calls for each key.
    List(Bound<'py, PyList>, usize),
    Padded(Padded<'py>, usize),
    Iterator(std::iter::Fuse<Bound<'py, PyIterator>>),
}

pub struct Reader<'py> {
    source: Source<'py>,
    /// The room that the last column took. The next will be much the same.
    room: [usize; 3],
    /// What cut the last column short. An iterator cannot give those keys again, so they go first.
    failure: Option<PyErr>,
    pub(super) hasher: Option<Box<Hasher>>,
}

impl<'py> Reader<'py> {
    pub fn new(keys: &Bound<'py, PyAny>) -> PyResult<Self> {
        let source = match keys.cast_exact::<PyList>() {
            Ok(list) => Source::List(list.clone(), 0),
            Err(_) => Source::Iterator(keys.try_iter()?.fuse()),
        };
        Ok(Self { source, room: [0; 3], failure: None, hasher: None })
    }

    pub fn padded(strings: Padded<'py>) -> Self {
        Self { source: Source::Padded(strings, 0), room: [0; 3], failure: None, hasher: None }
    }

    pub fn next(&mut self) -> PyResult<Option<Column>> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        if let (Source::List(list, next), Some(hasher)) = (&mut self.source, &self.hasher) {
            let hashed = hash_list(list, *next, hasher);
            if !hashed.is_empty() {
                *next += hashed.len();
                return Ok(Some(Column::Hashed(hashed)));
            }
        }
        let [ints, rows, text] = self.room;
        let mut column = Objects {
            ints: Vec::with_capacity(ints),
            rows: Vec::with_capacity(rows),
            ..Objects::default()
        };
        memory::reserve(&mut column.text, text.min(BYTES) + text / 16)?;
        let read = match &mut self.source {
            Source::List(list, next) => read_list(list, next, &mut column),
            Source::Padded(strings, next) => read_padded(strings, next, &mut column),
            Source::Iterator(objects) => read_iterator(objects, &mut column),
        };
        if column.len() == 0 {
            return read.map(|()| None);
        }
        self.failure = read.err();
        self.room = [column.ints.len(), column.rows.len(), column.text.len()];
        Ok(Some(Column::Objects(column)))
    }
}

fn read_iterator<'py>(
    objects: &mut impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
    column: &mut Objects,
) -> PyResult<()> {
    while !column.is_full()
        && let Some(object) = objects.next()
    {
        column.push_any(&object?)?;
    }
    Ok(())
}

fn read_padded(strings: &Padded<'_>, next: &mut usize, column: &mut Objects) -> PyResult<()> {
    let mut scratch = String::new();
    while *next < strings.len() && !column.is_full() {
        match strings.key(*next, &mut scratch) {
            Some(key) => column.push(Some(KeyRef::Bytes(key)))?,
            None => column.push_any(&strings.object(*next)?)?,
        }
        *next += 1;
    }
    Ok(())
}

/// Hashes a column's worth of items from `start` on, as far as they are plain text that the hasher takes.
fn hash_list(list: &Bound<'_, PyList>, start: usize, hasher: &Hasher) -> Vec<HashedKey> {
    let indices = start..list.len().min(start + ROWS);
    let (mut hashed, mut bytes) = (Vec::with_capacity(indices.len()), 0);
    for index in indices {
        // SAFETY: the index is in range, and the list keeps the item alive until Python code next
        // runs. That is only when the item is not plain, which ends the loop.
        let object = unsafe {
            Borrowed::from_ptr(list.py(), ffi::PyList_GetItem(list.as_ptr(), index as isize))
        };
        let Some(KeyRef::Bytes(text)) = plain(&object) else { break };
        let Ok(key) = hasher.hash(text) else { break };
        hashed.push(key);
        bytes += text.len();
        if bytes > BYTES {
            break;
        }
    }
    hashed
}

fn read_list(list: &Bound<'_, PyList>, next: &mut usize, column: &mut Objects) -> PyResult<()> {
    let mut len = list.len();
    while *next < len && !column.is_full() {
        // SAFETY: the index is in range, and the list keeps the item alive until Python code next
        // runs. That is only when the item is not plain, and then this pointer is not used again.
        let object = unsafe {
            Borrowed::from_ptr(list.py(), ffi::PyList_GetItem(list.as_ptr(), *next as isize))
        };
        match plain(&object) {
            Some(key) => column.push(Some(key))?,
            None => {
                column.push_any(&list.get_item(*next)?)?;
                len = list.len();
            }
        }
        *next += 1;
    }
    Ok(())
}
