//! Running a batch call: without the GIL, open to Ctrl-C, and with an answer for every row.

use std::time::{Duration, Instant};

use maybeset::{Error, Keys};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use pyo3::{IntoPyObjectExt, ffi};

use crate::column::{Column, Columns, Rows};
use crate::errors::OrRaise;
use crate::memory;
use crate::target::Target;

/// The rows in one call of the engine.
const STEP: usize = 8192;
/// How long to work before looking for signals. Taking the GIL back may cost 5 ms.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// Runs its argument without the GIL.
pub type Detach<'a> = &'a dyn Fn(&mut (dyn FnMut() + Send));

/// What a call answers for each key.
pub trait Answer: Copy + Send + Sync + for<'py> IntoPyObject<'py> {
    const DTYPE: &str;

    fn write(self, bytes: &mut [u8]);

    /// The answers that an error holds, for the keys before the one that failed.
    fn before(_: &mut Error) -> Vec<Self> {
        Vec::new()
    }
}

impl Answer for bool {
    const DTYPE: &str = "bool";

    fn write(self, bytes: &mut [u8]) {
        bytes[0] = self.into();
    }

    fn before(error: &mut Error) -> Vec<Self> {
        match error {
            Error::Partial { answers, .. } => std::mem::take(answers),
            _ => Vec::new(),
        }
    }
}

impl Answer for u32 {
    const DTYPE: &str = "<u4";

    fn write(self, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.to_le_bytes());
    }
}

/// Has `ask` answer for the column's keys, and appends those answers to `answers`, with `null` for each
/// null. After an error they are there for the rows that were done.
pub fn run<A: Answer>(
    py: Python<'_>,
    detach: Detach<'_>,
    column: &Column,
    (answers, null): (&mut Vec<A>, A),
    mut ask: impl FnMut(Rows<'_>) -> Result<Vec<A>, Error> + Send,
) -> PyResult<()> {
    memory::reserve(answers, column.len())?;
    each(py, detach, column, |rows| {
        let mut failure = None;
        let given = ask(rows).unwrap_or_else(|error| A::before(failure.insert(error)));
        interleave(&given, rows.nulls, null, answers);
        failure.map_or(Ok(()), Err)
    })
}

/// Passes on the column's rows, a step at a time.
pub fn each(
    py: Python<'_>,
    detach: Detach<'_>,
    column: &Column,
    mut take: impl FnMut(Rows<'_>) -> Result<(), Error> + Send,
) -> PyResult<()> {
    let (mut done, mut result) = (0, Ok(()));
    while done < column.len() {
        detach(&mut || {
            let started = Instant::now();
            while done < column.len() && result.is_ok() && started.elapsed() < SIGNAL_PERIOD {
                let rows = done..column.len().min(done + STEP);
                done = rows.end;
                result = memory::check().and_then(|()| column.read(rows, &mut take).or_raise());
            }
        });
        std::mem::replace(&mut result, Ok(()))?;
        py.check_signals()?;
    }
    Ok(())
}

/// [`each`] for all of a batch's keys as a new filter stores them, with other threads free to run meanwhile.
pub fn each_of(
    keys: &Bound<'_, PyAny>,
    target: Target<'_>,
    mut take: impl FnMut(Keys<'_>) -> Result<(), Error> + Send,
) -> PyResult<()> {
    Columns::new(keys, target)?.try_for_each(|column| each_in(keys.py(), &column?, &mut take))
}

/// [`each_of`] for one column.
pub fn each_in(
    py: Python<'_>,
    column: &Column,
    mut take: impl FnMut(Keys<'_>) -> Result<(), Error> + Send,
) -> PyResult<()> {
    each(py, &|work| py.detach(work), column, |rows| rows.with_keys(&mut take))
}

pub fn takes_one_call(column: &Column) -> bool {
    column.len() <= STEP
}

/// Appends the keys' answers with `null` at each null's index, as far as they go.
fn interleave<A: Answer>(given: &[A], nulls: &[usize], null: A, answers: &mut Vec<A>) {
    let mut used = 0;
    for (earlier, index) in nulls.iter().enumerate() {
        let Some(run) = given.get(used..index - earlier) else { break };
        answers.extend_from_slice(run);
        answers.push(null);
        used += run.len();
    }
    answers.extend_from_slice(&given[used..]);
}

/// The answers, or the exception with the answers so far as its `answers`.
pub fn conclude<'py, A: Answer>(
    py: Python<'py>,
    result: PyResult<()>,
    answers: Vec<A>,
    as_array: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let answers = deliver(py, answers, as_array)?;
    // A signal that Python handled after this call returned would lose the answers.
    match result.and_then(|()| py.check_signals()) {
        Ok(()) => Ok(answers),
        Err(error) => {
            // An exception from the caller's iterator may take no attributes.
            _ = error.value(py).setattr("answers", answers);
            Err(error)
        }
    }
}

/// Memory for the answers to a change. It is held until they are delivered, since a call that has stored
/// keys must be able to say which were new.
pub fn room_to_deliver(rows: usize, as_array: bool) -> PyResult<Vec<u8>> {
    let mut room = Vec::new();
    if rows > STEP {
        memory::reserve(&mut room, if as_array { rows } else { rows * size_of::<usize>() })?;
    }
    // An allocation that is never used could be optimised away.
    Ok(std::hint::black_box(room))
}

/// `PyList::new` would panic for lack of memory.
#[allow(unsafe_code)]
fn new_list<'py, A: Answer>(py: Python<'py>, answers: Vec<A>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the call gives a new reference or sets an exception. No Python code sees the list before
    // its slots are filled, and one with empty slots may be dropped.
    let list =
        unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyList_New(answers.len() as isize)) }?;
    for (index, answer) in (0..).zip(answers) {
        let item = answer.into_bound_py_any(py)?;
        // SAFETY: the object is a list, the index is in range, and the call takes over the reference.
        unsafe { ffi::PyList_SetItem(list.as_ptr(), index, item.into_ptr()) };
    }
    Ok(list)
}

/// A NumPy array if the keys were an array and NumPy is installed, and otherwise a list.
fn deliver<'py, A: Answer>(
    py: Python<'py>,
    answers: Vec<A>,
    as_array: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let numpy = match as_array.then(|| py.import("numpy")) {
        Some(Ok(numpy)) => numpy,
        Some(Err(error)) if !error.is_instance_of::<PyImportError>(py) => return Err(error),
        _ => return new_list(py, answers),
    };
    let bytes = PyByteArray::new_with(py, size_of_val(&answers[..]), |bytes| {
        let slots = bytes.chunks_exact_mut(size_of::<A>());
        answers.iter().zip(slots).for_each(|(answer, slot)| answer.write(slot));
        Ok(())
    })?;
    numpy.call_method1("frombuffer", (bytes, A::DTYPE))
}
