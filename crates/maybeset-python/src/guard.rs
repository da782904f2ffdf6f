//! The engine's guard, with Python callables for the lookup and the keys.
//!
//! Whatever may wait, for a server, a file's lock or a rebuild, lets go of the GIL first. A lookup in memory
//! or in a file keeps the GIL: it takes only locks whose holders never ask for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use maybeset::integration::AsBackend;
use maybeset::{Alarm, Error, Info, Key, KeyRef, Rebuild};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyTuple};

use crate::batch;
use crate::column::Columns;
use crate::errors::{OrRaise, exception};
use crate::gil::{DroppedDetached, forks};
use crate::handle::Handle;
use crate::key::{self, with_key};
use crate::record;
use crate::target::{Purpose, Target};

/// What may go wrong in a call that runs both the engine and Python.
struct Raised(PyErr);

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        Self(exception(error))
    }
}

/// A key that outlives its object.
enum Copied {
    Bytes(Vec<u8>),
    Signed(i64),
    Unsigned(u64),
}

impl Copied {
    fn new(key: KeyRef<'_>) -> Self {
        match key {
            KeyRef::Bytes(bytes) => Self::Bytes(bytes.into()),
            KeyRef::Signed(int) => Self::Signed(int),
            KeyRef::Unsigned(int) => Self::Unsigned(int),
            _ => unreachable!("Python has no keys that are hashed in advance"),
        }
    }

    fn all(keys: &Bound<'_, PyAny>, target: Target<'_>) -> PyResult<Vec<Self>> {
        let mut all = Vec::new();
        batch::each_of(keys, target, |keys| {
            all.extend(keys.iter().map(Self::new));
            Ok(())
        })?;
        Ok(all)
    }
}

impl Key for Copied {
    fn as_key(&self) -> KeyRef<'_> {
        match self {
            Self::Bytes(bytes) => KeyRef::Bytes(bytes),
            Self::Signed(int) => KeyRef::Signed(*int),
            Self::Unsigned(int) => KeyRef::Unsigned(*int),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn duration(name: &str, seconds: f64) -> PyResult<Duration> {
    let duration = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
    let invalid = || format!("invalid {name} {seconds}: expected seconds, above 0");
    duration.ok_or_else(|| PyValueError::new_err(invalid()))
}

/// A lookup that the database must answer. It is empty once it is recorded, or if the filter was not asked.
#[pyclass(frozen, module = "maybeset._native")]
pub struct Lookup(Mutex<Option<maybeset::Lookup>>);

#[pyclass(frozen, module = "maybeset._native")]
pub struct Write(DroppedDetached<Mutex<Option<maybeset::Write>>>);

#[pymethods]
impl Write {
    fn end(&self, py: Python<'_>, committed: bool) {
        let write = lock(&self.0).take();
        py.detach(|| match write {
            Some(write) if committed => write.committed(),
            in_doubt => drop(in_doubt),
        });
    }
}

#[pyclass(frozen, module = "maybeset._native")]
pub struct Guard {
    guard: DroppedDetached<maybeset::Guard>,
    /// The first filter's. A rebuild keeps its way of reading keys.
    info: Info,
    #[pyo3(get)]
    is_remote: bool,
    /// An alarm that Python has not been told of yet.
    pending_alarm: Arc<Mutex<Option<Alarm>>>,
    made_at_fork: usize,
    /// Its filter is one that may hold a UUID in either of two forms, and the engine asks for one.
    has_old_uuids: AtomicBool,
    /// A UUID has gone to the database for that reason, since the filter was last looked at.
    has_passed_uuid: AtomicBool,
}

impl Guard {
    /// A child's copy would miss its parent's adds, and has the locks of threads that are gone.
    fn here(&self) -> PyResult<&maybeset::Guard> {
        if self.made_at_fork != forks() {
            return Err(PyRuntimeError::new_err(
                "the guard was made before a fork; make one in each process, over a filter in a file \
                 or on a server",
            ));
        }
        Ok(&self.guard)
    }

    fn target(&self) -> Target<'_> {
        Target::like(&self.info, Purpose::Entries)
    }

    /// A key's spelling and what the key function made of it, as objects that are no records. It gives `None` if the
    /// filter cannot say whether the key has a row.
    fn for_filter<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        stored: &Bound<'py, PyAny>,
    ) -> PyResult<Option<[Bound<'py, PyAny>; 2]>> {
        if stored.is_none() {
            return Err(key::not_a_key(stored));
        }
        let Some(flat) = record::flatten(stored, &self.target())? else { return Ok(None) };
        if self.has_old_uuids.load(Relaxed) && key::uuid(&flat)?.is_some() {
            self.has_passed_uuid.store(true, Relaxed);
            return Ok(None);
        }
        let spelling = match record::values(key)? {
            // To the database, a null in a record is not an empty string.
            Some(_) => key.repr()?.into_any(),
            None => key.clone(),
        };
        Ok(Some([spelling, flat]))
    }

    fn record_one(&self, py: Python<'_>, lookup: maybeset::Lookup, found: bool) -> PyResult<()> {
        let (guard, may_wait) =
            (self.here()?, if found { lookup.is_audit() } else { self.is_remote });
        let record = || guard.record(lookup, found);
        if may_wait { py.detach(record) } else { record() }.or_raise()
    }
}

/// The row that a lookup returned, if it is one.
fn as_row(result: Bound<'_, PyAny>) -> PyResult<Option<Bound<'_, PyAny>>> {
    let py = result.py();
    if result.is_none() || result.is(PyBool::new(py, false)) {
        return Ok(None);
    }
    let is_plain = result.is_exact_instance_of::<PyTuple>()
        || result.is_exact_instance_of::<PyDict>()
        || result.is_exact_instance_of::<PyBool>();
    if !is_plain && result.get_type().hasattr(intern!(py, "__await__"))? {
        // This spares a coroutine the warning that it was never awaited.
        let _ = result.call_method0("close");
        return Err(PyTypeError::new_err("the lookup is async, so it needs an AsyncGuard"));
    }
    Ok(Some(result))
}

#[pymethods]
impl Guard {
    #[new]
    fn new(
        py: Python<'_>,
        filter: &Handle,
        audit: f64,
        lease: f64,
        cache_misses: Option<f64>,
        has_key: bool,
        has_keys: bool,
    ) -> PyResult<Self> {
        let (handle, lease) = (filter.held.in_use()?.clone(), duration("lease", lease)?);
        let expiry = cache_misses.map(|seconds| duration("cache_misses", seconds)).transpose()?;
        let (is_remote, pending_alarm) =
            (handle.properties().is_remote, Arc::<Mutex<_>>::default());
        let note = {
            let pending_alarm = pending_alarm.clone();
            move |alarm| *lock(&pending_alarm) = Some(alarm)
        };
        let make = || {
            if has_keys {
                // It could never rebuild.
                handle.backend_to_change()?.expect_writable()?;
            }
            let mut guard = maybeset::Guard::over(handle)?.audit(audit)?.lease(lease)?;
            if let Some(expiry) = expiry {
                guard = guard.cache_misses(expiry)?;
            }
            if has_key {
                guard = guard.unfilled();
            }
            Ok((guard.info()?, guard.on_open(note)))
        };
        let (info, guard) = py.detach(make).or_raise()?;
        filter.held.leave_to_guard();
        Ok(Self {
            guard: DroppedDetached::new(guard),
            is_remote,
            pending_alarm,
            made_at_fork: forks(),
            has_old_uuids: (info.key_version == Some(1)).into(),
            info,
            has_passed_uuid: false.into(),
        })
    }

    /// Does all of a lookup. `stored` is what the key function made of `key`.
    fn get<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        stored: &Bound<'py, PyAny>,
        lookup: &Bound<'py, PyAny>,
        on_open: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, guard) = (key.py(), self.here()?);
        let Some([spelling, stored]) = &self.for_filter(key, stored)? else {
            return as_row(lookup.call1((key,))?);
        };
        let check = |key: KeyRef<'_>, stored: KeyRef<'_>| match self.is_remote {
            true => py.detach(|| guard.check_as(key, stored)),
            false => guard.check_as(key, stored),
        };
        let checked = match spelling.is(stored) {
            true => with_key(stored, |key| check(key, key))?,
            false => with_key(spelling, |key| with_key(stored, |stored| check(key, stored)))??,
        };
        let mut row = None;
        if let Some(needed) = checked.or_raise()? {
            row = as_row(lookup.call1((key,))?)?;
            self.record_one(py, needed, row.is_some())?;
        }
        self.notify(on_open)?;
        Ok(row)
    }

    /// Gives a lookup for each key that the database must be asked about.
    fn check(
        &self,
        py: Python<'_>,
        keys: Vec<Bound<'_, PyAny>>,
        stored: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<Vec<Option<Lookup>>> {
        let guard = self.here()?;
        let mut lookups = Vec::from_iter(keys.iter().map(|_| Some(Lookup(Mutex::default()))));
        let (mut indices, mut copies) = (Vec::new(), Vec::new());
        for (index, (key, stored)) in keys.iter().zip(&stored).enumerate() {
            if key::is_null(key) {
                lookups[index] = None;
            } else if let Some([key, stored]) = &self.for_filter(key, stored)? {
                indices.push(index);
                copies.push((with_key(key, Copied::new)?, with_key(stored, Copied::new)?));
            }
        }
        let (keys, stored): (Vec<_>, Vec<_>) =
            copies.iter().map(|(key, stored)| (key.as_key(), stored.as_key())).unzip();
        let check = || guard.check_many_as(&keys, &stored);
        let checked = if self.is_remote || keys.len() > 1000 { py.detach(check) } else { check() };
        for (index, needed) in indices.into_iter().zip(checked.or_raise()?) {
            lookups[index] = needed.map(|needed| Lookup(Mutex::new(Some(needed))));
        }
        Ok(lookups)
    }

    fn record(&self, lookups: Vec<Bound<'_, Lookup>>, found: Vec<bool>) -> PyResult<()> {
        for (lookup, found) in lookups.iter().zip(found) {
            let needed = lock(&lookup.get().0).take();
            if let Some(needed) = needed {
                self.record_one(lookup.py(), needed, found)?;
            }
        }
        Ok(())
    }

    /// Tells `on_open` of any alarm that a lookup has met.
    fn notify(&self, on_open: &Bound<'_, PyAny>) -> PyResult<()> {
        let pending_alarm = lock(&self.pending_alarm).take();
        if let Some(alarm) = pending_alarm {
            on_open.call1((alarm.name(), alarm.to_string()))?;
        }
        Ok(())
    }

    fn add(&self, key: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, guard) = (key.py(), self.here()?);
        // A record that has no key needs no add, as its lookups always reach the database.
        let add = || match record::flatten(key, &self.target())? {
            None if !key.is_none() => Ok(Ok(())),
            flat => with_key(flat.as_ref().unwrap_or(key), |key| py.detach(|| guard.add(key))),
        };
        add().inspect_err(|_| _ = py.detach(|| guard.add_failed()))?.or_raise()
    }

    fn add_failed(&self, py: Python<'_>) -> PyResult<()> {
        let guard = self.here()?;
        py.detach(|| guard.add_failed()).or_raise()
    }

    /// After a fork, they are the parent's to report.
    fn has_failed_adds(&self) -> bool {
        self.here().is_ok_and(maybeset::Guard::has_failed_adds)
    }

    fn report_failed_adds(&self, py: Python<'_>) -> PyResult<()> {
        let guard = self.here()?;
        py.detach(|| guard.report_failed_adds()).or_raise()
    }

    fn add_many(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, guard) = (keys.py(), self.here()?);
        let added = batch::each_of(keys, self.target(), |keys| guard.add_many(&keys.to_vec()));
        // A bad key, a failing iterator or Ctrl-C keeps the other keys from the engine.
        added.inspect_err(|_| _ = py.detach(|| guard.add_failed()))
    }

    fn begin_write(&self, keys: &Bound<'_, PyAny>) -> PyResult<Write> {
        let (py, guard, keys) = (keys.py(), self.here()?, Copied::all(keys, self.target())?);
        let write = py.detach(|| guard.begin_write(&keys)).or_raise()?;
        Ok(Write(DroppedDetached::new(Mutex::new(Some(write)))))
    }

    fn deleted(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let guard = self.here()?;
        batch::each_of(keys, self.target(), |keys| {
            guard.deleted(&keys.to_vec());
            Ok(())
        })
    }

    fn schedule_rebuilds(&self, period: Option<f64>) -> PyResult<f64> {
        let period = period.map(|seconds| duration("rebuild_every", seconds)).transpose()?;
        Ok(self.here()?.schedule_rebuilds(period).as_secs_f64())
    }

    /// `source` gives the keys in batches, which may be empty. `go_on` is called after each of them and during
    /// each wait, and may raise.
    fn rebuild(
        &self,
        py: Python<'_>,
        source: Py<PyAny>,
        go_on: Py<PyAny>,
        if_due: bool,
    ) -> PyResult<()> {
        let guard = self.here()?;
        let go_on = |py: Python<'_>| py.check_signals().and_then(|()| go_on.call0(py).map(drop));
        let read = |py: Python<'_>, rebuild: &mut Rebuild| {
            for keys in source.bind(py).call0()?.try_iter()? {
                for column in Columns::new(&keys?, self.target())? {
                    go_on(py)?;
                    batch::each_in(py, &column?, |keys| rebuild.add_many(&keys.to_vec()))?;
                }
                go_on(py)?;
                // This finds out that the rebuild has ended even while no keys come.
                rebuild.add_many::<&str>(&[]).or_raise()?;
            }
            Ok(())
        };
        let read = |rebuild: &mut Rebuild| Python::attach(|py| read(py, rebuild)).map_err(Raised);
        let go_on = || Python::attach(go_on).map_err(Raised);
        let rebuild = || -> Result<(), Raised> {
            if if_due {
                guard.rebuild_if_due(read, go_on)
            } else {
                guard.rebuild_while(read, go_on)
            }?;
            if !if_due || self.has_passed_uuid.swap(false, Relaxed) {
                let is_new = guard.info().is_ok_and(|info| info.key_version != Some(1));
                self.has_old_uuids.fetch_and(!is_new, Relaxed);
            }
            Ok(())
        };
        py.detach(rebuild).map_err(|raised| raised.0)
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let guard = self.here()?;
        let (stats, fields) = (py.detach(|| guard.stats()).or_raise()?, PyDict::new(py));
        let counts = [
            ("saved", stats.saved),
            ("run", stats.run),
            ("audits", stats.audits),
            ("missed", stats.missed),
            ("rebuilds", stats.rebuilds),
            ("failed_rebuilds", stats.failed_rebuilds),
            ("false_positives", stats.observed.false_positives),
        ];
        for (name, count) in counts {
            fields.set_item(name, count)?;
        }
        fields.set_item("observed_rate", stats.observed.rate)?;
        fields.set_item("alarm", stats.alarm.map(Alarm::name))?;
        Ok(fields)
    }
}
