//! The engine's guard, with Python callables for the lookup and the keys.
//!
//! A rebuild holds its locks while it runs Python code, so whatever may wait for one of those (an add,
//! another rebuild, a drop) lets go of the GIL first. A lookup keeps the GIL: it takes only locks
//! whose holders never ask for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use maybeset::{Alarm, Error, Rebuild};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};

use crate::batch;
use crate::errors::{OrRaise, exception};
use crate::gil::{DroppedDetached, forks};
use crate::handle::Handle;
use crate::key::{self, with_key};

/// What may go wrong in a call that runs both the engine and Python.
struct Raised(PyErr);

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        Self(exception(error))
    }
}

#[pyclass(frozen, module = "maybeset._native")]
pub struct Guard {
    guard: DroppedDetached<maybeset::Guard>,
    /// An alarm that Python has not been told of yet.
    pending_alarm: Arc<Mutex<Option<Alarm>>>,
    made_at_fork: usize,
    /// Its filter is one that may hold a UUID in either of two forms, and the engine asks for one.
    has_old_uuids: AtomicBool,
}

fn name(alarm: Alarm) -> &'static str {
    if alarm == Alarm::Rate { "rate" } else { "bypassed" }
}

impl Guard {
    /// A child's copy would miss its parent's adds, and has the locks of threads that are gone.
    fn here(&self) -> PyResult<&maybeset::Guard> {
        if self.made_at_fork != forks() {
            return Err(PyRuntimeError::new_err(
                "the guard was made before a fork; make one in each process, over a filter in a file",
            ));
        }
        Ok(&self.guard)
    }
}

#[pymethods]
impl Guard {
    #[new]
    fn new(py: Python<'_>, filter: &Handle, audit: f64) -> PyResult<Self> {
        let has_old_uuids = (filter.held.in_use()?.read_info(py)?.key_version == Some(1)).into();
        let guard = maybeset::Guard::over(filter.held.in_use()?.clone());
        let pending_alarm = Arc::<Mutex<_>>::default();
        let note = {
            let pending_alarm = pending_alarm.clone();
            move |alarm| *pending_alarm.lock().unwrap_or_else(PoisonError::into_inner) = Some(alarm)
        };
        let guard = guard.and_then(|guard| guard.audit(audit)).or_raise()?.on_open(note);
        filter.held.leave_to_guard();
        Ok(Self {
            guard: DroppedDetached::new(guard),
            pending_alarm,
            made_at_fork: forks(),
            has_old_uuids,
        })
    }

    fn get<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        lookup: &Bound<'py, PyAny>,
        on_open: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let guard = self.here()?;
        let is_found =
            |row: &Bound<'_, PyAny>| !row.is_none() && !row.is(PyBool::new(row.py(), false));
        let exact = || lookup.call1((key,)).map(|row| Some(row).filter(is_found)).map_err(Raised);
        if self.has_old_uuids.load(Relaxed) && key::uuid(key)?.is_some() {
            return exact().map_err(|raised| raised.0);
        }
        let found = with_key(key, |key| guard.get(key, exact))?.map_err(|raised| raised.0)?;
        let pending_alarm =
            self.pending_alarm.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(alarm) = pending_alarm {
            on_open.call1((name(alarm), alarm.to_string()))?;
        }
        Ok(found)
    }

    fn add(&self, key: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, guard) = (key.py(), self.here()?);
        with_key(key, |key| py.detach(|| guard.add(key)))?.or_raise()
    }

    fn add_many(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, guard) = (keys.py(), self.here()?);
        let added = batch::each_of(keys, |keys| guard.add_many(&keys.to_vec()));
        // A bad key, a failing iterator or Ctrl-C keeps the other keys from the engine.
        added.inspect_err(|_| _ = py.detach(|| guard.add_failed()))
    }

    fn rebuild(&self, py: Python<'_>, source: &Bound<'_, PyAny>) -> PyResult<()> {
        let (guard, source) = (self.here()?, source.as_unbound());
        let read = |py: Python<'_>, rebuild: &mut Rebuild| {
            let keys = source.bind(py).call0()?;
            batch::each_of(&keys, |keys| rebuild.add_many(&keys.to_vec()))
        };
        let read = |rebuild: &mut Rebuild| Python::attach(|py| read(py, rebuild)).map_err(Raised);
        py.detach(|| guard.rebuild(read)).map_err(|raised| raised.0)?;
        self.has_old_uuids.store(false, Relaxed);
        Ok(())
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (stats, fields) = (self.here()?.stats().or_raise()?, PyDict::new(py));
        let counts = [
            ("saved", stats.saved),
            ("run", stats.run),
            ("audits", stats.audits),
            ("missed", stats.missed),
            ("rebuilds", stats.rebuilds),
            ("false_positives", stats.observed.false_positives),
        ];
        for (name, count) in counts {
            fields.set_item(name, count)?;
        }
        fields.set_item("observed_rate", stats.observed.rate)?;
        fields.set_item("alarm", stats.alarm.map(name))?;
        Ok(fields)
    }
}
