//! The claim behind Python's `Claim`.

use std::sync::{Mutex, PoisonError};

use maybeset::{Claimed, Error, KeyRef};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::gil::{DroppedDetached, between_forks};
use crate::handle::Handle;
use crate::key::{self, with_key};
use crate::record;
use crate::target::{Purpose, Target};

#[pyclass(frozen, module = "maybeset._native")]
pub struct Claim {
    /// It is taken out when it ends.
    claim: DroppedDetached<Mutex<Option<maybeset::Claim>>>,
    in_process: bool,
    #[pyo3(get)]
    statuses: Vec<&'static str>,
}

/// A key as the bytes that it stands for, which for an integer are its decimal text.
fn bytes_of(key: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    with_key(key, |key| match key {
        KeyRef::Signed(number) => number.to_string().into(),
        KeyRef::Unsigned(number) => number.to_string().into(),
        KeyRef::Bytes(bytes) => bytes.into(),
        _ => unreachable!("no Python object is a hashed key"),
    })
}

impl Claim {
    fn end<T: Send>(
        &self,
        py: Python<'_>,
        end: fn(maybeset::Claim) -> Result<T, Error>,
    ) -> PyResult<T> {
        let claim = self.claim.lock().unwrap_or_else(PoisonError::into_inner).take();
        let claim = claim.ok_or_else(|| PyValueError::new_err("the claim has ended already"))?;
        match self.in_process {
            true => between_forks(py, || end(claim)),
            false => py.detach(|| end(claim)),
        }
        .or_raise()
    }
}

#[pymethods]
impl Claim {
    #[new]
    fn new(py: Python<'_>, handle: &Handle, keys: Vec<Bound<'_, PyAny>>) -> PyResult<Self> {
        let filter = handle.held.in_use()?;
        let target = Target::new(&filter, Purpose::Entries);
        let keys = keys.iter().map(|key| record::expect_key(key, &target));
        let keys = keys.collect::<PyResult<Vec<_>>>()?;
        let mut are_stored = vec![false; keys.len()];
        let uuids = keys.iter().map(key::uuid).collect::<PyResult<Vec<_>>>()?;
        // An older filter may hold a UUID in its other form.
        if uuids.iter().any(Option::is_some) && filter.read_info(py)?.key_version < Some(2) {
            for (key, is_stored) in keys.iter().zip(&mut are_stored) {
                *is_stored = key::uuid(key)?.is_some() && handle.contains(key)?;
            }
        }
        let others = keys.iter().zip(&are_stored).filter(|(_, is_stored)| !**is_stored);
        let others = others.map(|(key, _)| bytes_of(key)).collect::<PyResult<Vec<_>>>()?;
        let claim = filter.detach(py, || filter.claim_many(&others)).or_raise()?;
        handle.lost_writes.check(py, &filter, 1)?;
        let mut answers = claim.answers().iter().copied();
        let status = |is_stored: bool| if is_stored { None } else { answers.next() };
        let statuses = are_stored.into_iter().map(status);
        Ok(Self {
            statuses: statuses.map(|answer| answer.unwrap_or(Claimed::Seen).name()).collect(),
            claim: DroppedDetached::new(Mutex::new(Some(claim))),
            in_process: filter.properties().in_process,
        })
    }

    #[getter]
    fn has_ended(&self) -> bool {
        self.claim.lock().unwrap_or_else(PoisonError::into_inner).is_none()
    }

    fn commit(&self, py: Python<'_>) -> PyResult<bool> {
        self.end(py, maybeset::Claim::commit)
    }

    fn release(&self, py: Python<'_>) -> PyResult<()> {
        self.end(py, maybeset::Claim::release)
    }
}
