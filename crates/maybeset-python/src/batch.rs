//! Running a batch call: without the GIL, open to Ctrl-C, and with an answer for every row.

use std::time::{Duration, Instant};

use maybeset::{Error, Keys};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList};

use crate::column::{Column, Columns};
use crate::errors::exception;

/// The rows in one call of the engine.
const STEP: usize = 8192;
/// How long to work before looking for signals. Taking the GIL back may cost 5 ms.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// Runs its argument without the GIL.
pub type Detach<'a> = &'a dyn Fn(&mut (dyn FnMut() + Send));

/// What a call answers for each key. The default is the answer for a null.
pub trait Answer: Copy + Default + Send + for<'py> IntoPyObject<'py> {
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

/// Has `ask` answer for the column's keys, and appends those and the nulls' answers to `answers`.
/// After an error they are there for the rows that were done.
pub fn run<A: Answer>(
    py: Python<'_>,
    detach: Detach<'_>,
    column: &Column,
    answers: &mut Vec<A>,
    mut ask: impl FnMut(Keys<'_>) -> Result<Vec<A>, Error> + Send,
) -> PyResult<()> {
    let (mut done, mut failure) = (0, None);
    while done < column.len() {
        detach(&mut || {
            let started = Instant::now();
            while done < column.len() && failure.is_none() && started.elapsed() < SIGNAL_PERIOD {
                let rows = done..column.len().min(done + STEP);
                done = rows.end;
                column.read(rows, |keys, nulls| {
                    let given = ask(keys).unwrap_or_else(|error| A::before(failure.insert(error)));
                    interleave(&given, nulls, answers);
                });
            }
        });
        failure.take().map_or(Ok(()), |error| Err(exception(error)))?;
        py.check_signals()?;
    }
    Ok(())
}

/// [`run`] for work that has no answers.
pub fn each(
    py: Python<'_>,
    detach: Detach<'_>,
    column: &Column,
    mut take: impl FnMut(Keys<'_>) -> Result<(), Error> + Send,
) -> PyResult<()> {
    run(py, detach, column, &mut Vec::<bool>::new(), |keys| take(keys).map(|()| Vec::new()))
}

/// [`each`] for all of a batch's keys, with other threads free to run meanwhile.
pub fn each_of(
    keys: &Bound<'_, PyAny>,
    mut take: impl FnMut(Keys<'_>) -> Result<(), Error> + Send,
) -> PyResult<()> {
    let py = keys.py();
    Columns::new(keys)?
        .try_for_each(|column| each(py, &|work| py.detach(work), &column?, &mut take))
}

pub fn takes_one_call(column: &Column) -> bool {
    column.len() <= STEP
}

/// Appends the keys' answers with a default at each null's place, as far as they go.
fn interleave<A: Answer>(given: &[A], nulls: &[usize], answers: &mut Vec<A>) {
    let mut used = 0;
    for (earlier, place) in nulls.iter().enumerate() {
        let Some(run) = given.get(used..place - earlier) else { break };
        answers.extend_from_slice(run);
        answers.push(A::default());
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
    // A signal that is left for later would take the answers with it.
    match result.and_then(|()| py.check_signals()) {
        Ok(()) => Ok(answers),
        Err(error) => {
            // An exception from the caller's iterator may take no attributes.
            _ = error.value(py).setattr("answers", answers);
            Err(error)
        }
    }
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
        _ => return Ok(PyList::new(py, answers)?.into_any()),
    };
    let bytes = PyByteArray::new_with(py, size_of_val(&answers[..]), |bytes| {
        let places = bytes.chunks_exact_mut(size_of::<A>());
        answers.iter().zip(places).for_each(|(answer, place)| answer.write(place));
        Ok(())
    })?;
    numpy.call_method1("frombuffer", (bytes, A::DTYPE))
}
