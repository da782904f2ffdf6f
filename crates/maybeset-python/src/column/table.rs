//! Several columns side by side, whose rows are compound keys.

use std::ops::Range;
use std::sync::Arc;

use maybeset_records::compound;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::{Column, Rows, Sifted, Source, Special};
use crate::errors::OrRaise;
use crate::text::Texts;

/// A column, from one of its rows on.
#[derive(Clone)]
struct Part {
    column: Arc<Column>,
    start: usize,
}

impl Part {
    fn new(column: Column) -> PyResult<Self> {
        if column.has_compound_keys() {
            return Err(nested());
        }
        // This refuses a column that has no one form.
        column.read(0..0, |rows| rows.with_keys(|_| Ok(()))).or_raise()?;
        Ok(Self { column: column.into(), start: 0 })
    }

    fn len(&self) -> usize {
        self.column.len() - self.start
    }

    fn texts(&self, rows: &Range<usize>) -> Texts {
        let mut texts = Texts::default();
        let read = self.column.read(self.start + rows.start..self.start + rows.end, |read| {
            read.with_keys(|keys| {
                let (mut keys, mut nulls) = (keys.iter(), read.nulls.iter().peekable());
                for row in 0..rows.len() {
                    texts.push(if nulls.next_if_eq(&&row).is_some() { None } else { keys.next() });
                }
                Ok(())
            })
        });
        read.expect("its form was checked when it was made");
        texts
    }
}

fn nested() -> PyErr {
    PyTypeError::new_err("a value of a compound key cannot have several values itself")
}

pub struct Table {
    parts: Vec<Part>,
    pub(super) len: usize,
}

impl Table {
    fn of(parts: Vec<Part>) -> Self {
        Self { len: parts.iter().map(Part::len).min().unwrap_or(0), parts }
    }

    /// The keys of columns of one length. One column alone has its own keys.
    pub(super) fn join(mut columns: Vec<Column>) -> PyResult<Column> {
        match columns.len() {
            0 => Err(no_columns()),
            1 => Ok(columns.remove(0)),
            _ => Ok(Column::Table(Self::of(
                columns.into_iter().map(Part::new).collect::<PyResult<_>>()?,
            ))),
        }
    }

    pub(super) fn read<T>(&self, rows: Range<usize>, visit: impl FnOnce(Rows<'_>) -> T) -> T {
        let columns = Vec::from_iter(self.parts.iter().map(|part| part.texts(&rows)));
        let mut keys = Texts::default();
        for row in 0..rows.len() {
            let values = columns.iter().map(|column| column.or_empty(row));
            keys.push_with(|key| compound::append(key, values));
        }
        visit(Sifted::from_iter(keys.keys()).rows(Special::None))
    }
}

pub(super) fn no_columns() -> PyErr {
    PyTypeError::new_err("the table has no columns, and so no keys")
}

/// Reads the columns of a frame in step, though each may come in chunks of its own.
pub(super) struct Zipped<'py>(Vec<(Source<'py>, Option<Part>)>);

impl<'py> Zipped<'py> {
    pub(super) fn join(mut columns: Vec<Source<'py>>) -> PyResult<Source<'py>> {
        match columns.len() {
            0 => Err(no_columns()),
            1 => Ok(columns.remove(0)),
            _ => Ok(Source::Zipped(Self(columns.into_iter().map(|one| (one, None)).collect()))),
        }
    }

    pub(super) fn next(&mut self) -> PyResult<Option<Column>> {
        for (source, part) in &mut self.0 {
            while part.as_ref().is_none_or(|part| part.len() == 0) {
                *part = source.next()?.map(Part::new).transpose()?;
                if part.is_none() {
                    break;
                }
            }
        }
        let table = Table::of(self.0.iter().filter_map(|(_, part)| part.clone()).collect());
        if table.parts.is_empty() {
            return Ok(None);
        }
        if table.parts.len() < self.0.len() {
            return Err(PyValueError::new_err("the table's columns differ in length"));
        }
        for part in self.0.iter_mut().filter_map(|(_, part)| part.as_mut()) {
            part.start += table.len;
        }
        Ok(Some(Column::Table(table)))
    }
}
