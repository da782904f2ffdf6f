//! What matched in a text, whole or in pieces. Offsets count a `str`'s characters, and otherwise bytes.

use std::ops::Range;

use maybeset::integration::{mask, masked};
use maybeset::{Matches, Query, Scanned, Unit};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::errors::OrRaise;
use crate::gil::DroppedDetached;
use crate::handle::Handle;
use crate::key::new_bytes;

/// Up to this many bytes are searched in about the time that it takes to let go of the GIL and get it back.
const SMALL: usize = 2048;
/// The texts that are searched at a time.
const PART: usize = 1024;

#[derive(Clone, Copy)]
enum Text<'a> {
    Str(&'a str),
    Bytes(&'a [u8]),
}

impl<'a> Text<'a> {
    /// `None` has no matches.
    fn of(object: &'a Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        if let Ok(text) = object.cast::<PyString>() {
            return Ok(Some(Self::Str(text.to_str()?)));
        }
        match object.cast::<PyBytes>() {
            Ok(bytes) => Ok(Some(Self::Bytes(bytes.as_bytes()))),
            Err(_) if object.is_none() => Ok(None),
            Err(_) => {
                let found = object.get_type().name()?;
                Err(PyTypeError::new_err(format!("a text is a str or bytes, not {found}")))
            }
        }
    }

    fn bytes(self) -> &'a [u8] {
        match self {
            Self::Str(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// Has `answer` make an object of each text, given the matches and the text's index in them.
fn answer_each<'py>(
    filter: &Handle,
    objects: &[Bound<'py, PyAny>],
    mut answer: impl FnMut(Option<Text<'_>>, &Matches, usize) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (handle, mut answers) = (filter.held.in_use()?, Vec::with_capacity(objects.len()));
    for part in objects.chunks(PART) {
        let py = part[0].py();
        let texts = part.iter().map(Text::of).collect::<PyResult<Vec<_>>>()?;
        let bytes = Vec::from_iter(texts.iter().flatten().map(|text| text.bytes()));
        let find = || handle.matches(&bytes);
        let is_small = bytes.iter().map(|bytes| bytes.len()).sum::<usize>() <= SMALL;
        let matches = if is_small { handle.small_read(py, find) } else { handle.detach(py, find) };
        let (matches, mut index) = (matches.or_raise()?, 0);
        for text in texts {
            answers.push(answer(text, &matches, index)?);
            index += usize::from(text.is_some());
        }
        filter.lost_writes.check(py, &handle, 1)?;
        py.check_signals()?;
    }
    Ok(answers)
}

fn pairs(spans: impl Iterator<Item = Range<usize>>) -> Vec<(usize, usize)> {
    spans.map(|span| (span.start, span.end)).collect()
}

#[pyfunction]
pub fn spans<'py>(
    py: Python<'py>,
    filter: &Handle,
    texts: Vec<Bound<'py, PyAny>>,
    overlapping: bool,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    answer_each(filter, &texts, |text, matches, index| {
        let Some(text) = text else { return Ok(PyList::empty(py).into_any()) };
        let unit = if let Text::Str(_) = text { Unit::Chars } else { Unit::Bytes };
        let spans = match overlapping {
            true => pairs(unit.convert(text.bytes(), matches.overlapping(index))),
            false => pairs(unit.convert(text.bytes(), matches.spans(index))),
        };
        Ok(PyList::new(py, spans)?.into_any())
    })
}

#[pyfunction]
pub fn masks<'py>(
    py: Python<'py>,
    filter: &Handle,
    texts: Vec<Bound<'py, PyAny>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    answer_each(filter, &texts, |text, matches, index| match text {
        None => Ok(py.None().into_bound(py)),
        Some(Text::Str(text)) => {
            Ok(PyString::new(py, &masked(text, matches.overlapping(index))).into_any())
        }
        Some(Text::Bytes(bytes)) => {
            let mut starred = Vec::with_capacity(bytes.len());
            mask(bytes, matches.overlapping(index), &mut starred);
            Ok(new_bytes(py, &starred)?.into_any())
        }
    })
}

type Step = (Vec<(usize, usize)>, usize, String);

#[pyclass(module = "maybeset._native")]
pub struct Scanner {
    filter: Py<Handle>,
    scanner: maybeset::Scanner<DroppedDetached<maybeset::Handle>>,
}

#[pymethods]
impl Scanner {
    #[new]
    fn new(filter: Bound<'_, Handle>) -> PyResult<Self> {
        let in_use = filter.get().held.in_use()?;
        let handle = DroppedDetached::new(maybeset::Handle::clone(&in_use));
        let scanner =
            in_use.small_read(filter.py(), || maybeset::Scanner::new(handle)).or_raise()?;
        Ok(Self { filter: filter.clone().unbind(), scanner: scanner.counting(Unit::Chars) })
    }

    /// `None` ends the text.
    fn feed(&mut self, py: Python<'_>, piece: Option<&str>) -> PyResult<Step> {
        let (filter, scanner) = (self.filter.get().held.in_use()?, &mut self.scanner);
        let scanned = filter.small_read(py, || match piece {
            Some(piece) => scanner.feed(piece),
            None => scanner.finish(),
        });
        let Scanned { spans, safe, text, .. } = scanned.or_raise()?;
        Ok((pairs(spans.into_iter()), safe, text))
    }
}
