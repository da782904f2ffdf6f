//! The base class of every filter. It has the calls of all kinds, under private names; each class in
//! Python makes public those that its kind has.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maybeset::Error;
use maybeset::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::batch::{self, Answer};
use crate::column::{Column, Columns, Keys, any_keys};
use crate::errors::OrRaise;
use crate::gil::between_forks;
use crate::key::with_key;
use crate::opening::Opened;
use crate::overfull::Overfull;
use crate::settings::duration;

#[allow(clippy::large_enum_variant)] // A box would cost each single call a load.
pub enum Held {
    Memory(Filter),
    /// Empty once it is closed. The lock is only taken with the GIL held.
    File(Mutex<Option<Arc<FilterFile>>>),
}

/// A filter for the length of one call.
enum InUse<'a> {
    Memory(&'a Filter),
    File(Arc<FilterFile>),
}

/// Evaluates an expression for the filter, wherever it is.
macro_rules! anywhere {
    ($in_use:expr, |$filter:ident| $body:expr) => {
        match &$in_use {
            InUse::Memory(filter) => {
                let $filter = *filter;
                $body
            }
            InUse::File(file) => {
                let $filter = &**file;
                $body
            }
        }
    };
}

impl InUse<'_> {
    /// Runs `work` without the GIL. A file's lock is not inherited, so a fork need not wait for it.
    fn detach<T: Send>(&self, py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
        match self {
            Self::Memory(_) => between_forks(py, work),
            Self::File(_) => py.detach(work),
        }
    }

    /// The same for a call on one key, which is worth it only if the call may wait for a file.
    fn briefly<T: Send>(&self, py: Python<'_>, work: impl Send + FnOnce() -> T) -> T {
        match self {
            Self::Memory(_) => work(),
            Self::File(_) => py.detach(work),
        }
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let mut bytes = Vec::new();
        self.detach(py, || anywhere!(self, |filter| filter.write_to(&mut bytes))).or_raise()?;
        Ok(bytes)
    }

    /// Answers for every row, and then calls `after`.
    fn batch<'py, A: Answer>(
        &self,
        keys: &Bound<'py, PyAny>,
        pass: Pass,
        ask: impl Fn(Keys<'_>) -> Result<Vec<A>, Error> + Sync,
        after: impl FnOnce() -> PyResult<()>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut columns, mut answers) = (keys.py(), Columns::new(keys)?, Vec::new());
        let as_array = columns.is_array;
        let mut run =
            |column| batch::run(py, &|work| self.detach(py, work), &column, &mut answers, &ask);
        let result = match pass {
            Pass::AsTheyCome => columns.try_for_each(|column| run(column?)),
            Pass::CheckedFirst => self.checked(py, columns).and_then(|columns| {
                // With no keys, a filter that cannot be changed must still say so.
                self.detach(py, || ask(Keys::Signed(&[]))).or_raise()?;
                columns.into_iter().try_for_each(run)
            }),
        };
        batch::conclude(py, result.and_then(|()| after()), answers, as_array)
    }

    /// Reads every key, and fails if the filter would refuse any.
    fn checked(&self, py: Python<'_>, columns: Columns<'_>) -> PyResult<Vec<Column>> {
        let info = anywhere!(self, |filter| filter.info()).or_raise()?;
        let hasher = anywhere!(self, |filter| filter.hasher()).or_raise()?;
        let check = |keys: Keys<'_>| any_keys!(keys, |keys| hasher.check(keys)).map(|()| vec![]);
        let checked = columns.map(|column| {
            let column = column?;
            py.check_signals()?;
            // Any other filter takes any key.
            if info.keys == KeyType::Int || info.match_rule.covers() {
                batch::run(py, &|work| py.detach(work), &column, &mut Vec::<bool>::new(), check)?;
            }
            Ok(column)
        });
        checked.collect()
    }
}

/// How a batch goes over its keys.
enum Pass {
    AsTheyCome,
    /// For a change, where a bad key would otherwise leave those before it stored.
    CheckedFirst,
}

#[pyclass(frozen, subclass, weakref, module = "maybeset._native")]
pub struct Handle {
    pub held: Held,
    pub overfull: Overfull,
}

impl Handle {
    #[inline(always)]
    fn in_use(&self) -> PyResult<InUse<'_>> {
        match &self.held {
            Held::Memory(filter) => Ok(InUse::Memory(filter)),
            Held::File(file) => file
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone()
                .map(InUse::File)
                .ok_or_else(|| PyValueError::new_err("the filter's file has been closed")),
        }
    }

    fn file(&self) -> PyResult<Option<Arc<FilterFile>>> {
        Ok(match self.in_use()? {
            InUse::Memory(_) => None,
            InUse::File(file) => Some(file),
        })
    }

    fn warn_if_overfull(&self, it: &InUse<'_>, py: Python<'_>, depth: i32) -> PyResult<()> {
        anywhere!(it, |filter| self.overfull.look(py, filter, depth))
    }

    pub fn contains(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let it = self.in_use()?;
        if key.is_none() {
            return Ok(false);
        }
        with_key(key, |key| anywhere!(it, |filter| filter.contains(key)))?.or_raise()
    }

    pub fn add(&self, key: &Bound<'_, PyAny>, if_absent: bool, depth: i32) -> PyResult<bool> {
        let (py, it) = (key.py(), self.in_use()?);
        let new = with_key(key, |key| {
            it.briefly(py, || {
                anywhere!(it, |filter| if if_absent {
                    filter.insert_if_absent(key)
                } else {
                    filter.insert(key)
                })
            })
        })?;
        if new.is_ok() && !self.overfull.has_room() {
            self.warn_if_overfull(&it, py, depth)?;
        }
        new.or_raise()
    }
}

fn seconds(time: Option<Duration>) -> Option<f64> {
    time.as_ref().map(Duration::as_secs_f64)
}

#[pymethods]
impl Handle {
    #[new]
    fn new(opened: &mut Opened) -> PyResult<Self> {
        Ok(Self { held: opened.take()?, overfull: Overfull::default() })
    }

    fn _contains_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let it = self.in_use()?;
        let ask = |keys: Keys<'_>| {
            anywhere!(it, |filter| any_keys!(keys, |keys| filter.contains_many(keys)))
        };
        it.batch(keys, Pass::AsTheyCome, ask, || Ok(()))
    }

    fn _count_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let it = self.in_use()?;
        let ask = |keys: Keys<'_>| {
            anywhere!(it, |filter| any_keys!(keys, |keys| filter.count_many(keys)))
        };
        it.batch(keys, Pass::AsTheyCome, ask, || Ok(()))
    }

    fn _count(&self, key: &Bound<'_, PyAny>) -> PyResult<u32> {
        let it = self.in_use()?;
        with_key(key, |key| anywhere!(it, |filter| filter.count(key)))?.or_raise()
    }

    fn _add_if_absent(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.add(key, true, 1)
    }

    fn _add_many<'py>(
        &self,
        keys: &Bound<'py, PyAny>,
        if_absent: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let it = self.in_use()?;
        let add = |keys: Keys<'_>| {
            anywhere!(it, |filter| any_keys!(keys, |keys| if if_absent {
                filter.insert_many_if_absent(keys)
            } else {
                filter.insert_many(keys)
            }))
        };
        it.batch(keys, Pass::CheckedFirst, add, || self.warn_if_overfull(&it, keys.py(), 1))
    }

    /// Stores each column as it comes, so the keys need not fit in memory.
    fn _update(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, it, mut answers) = (keys.py(), self.in_use()?, Vec::new());
        for column in Columns::new(keys)? {
            batch::run(py, &|work| it.detach(py, work), &column?, &mut answers, |keys| {
                anywhere!(it, |filter| any_keys!(keys, |keys| filter.insert_many(keys)))
            })?;
            answers.clear();
        }
        self.warn_if_overfull(&it, py, 1)
    }

    fn _remove(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, it) = (key.py(), self.in_use()?);
        with_key(key, |key| it.briefly(py, || anywhere!(it, |filter| filter.remove(key))))?
            .or_raise()
    }

    fn _remove_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let it = self.in_use()?;
        let remove = |keys: Keys<'_>| {
            anywhere!(it, |filter| any_keys!(keys, |keys| filter.remove_many(keys)))
        };
        it.batch(keys, Pass::CheckedFirst, remove, || Ok(()))
    }

    fn _clear(&self, py: Python<'_>) -> PyResult<()> {
        let it = self.in_use()?;
        self.overfull.reset();
        it.detach(py, || anywhere!(it, |filter| filter.clear())).or_raise()
    }

    fn _merge(&self, py: Python<'_>, other: &Self, union: bool) -> PyResult<()> {
        let (it, copy);
        let other = match &other.held {
            Held::Memory(filter) => filter,
            Held::File(_) => {
                copy = Filter::from_bytes(&other.in_use()?.to_bytes(py)?).or_raise()?;
                &copy
            }
        };
        it = self.in_use()?;
        let merge = || {
            anywhere!(it, |filter| if union {
                filter.union_with(other)
            } else {
                filter.intersect_with(other)
            })
        };
        it.detach(py, merge).or_raise()?;
        self.warn_if_overfull(&it, py, 1)
    }

    fn _advance_to(&self, time: &Bound<'_, PyAny>) -> PyResult<()> {
        let (it, to) = (self.in_use()?, UNIX_EPOCH + duration("time", time)?);
        it.briefly(time.py(), || anywhere!(it, |filter| filter.advance_to(to))).or_raise()
    }

    fn _set_max_jump(&self, limit: &Bound<'_, PyAny>) -> PyResult<()> {
        let (it, jump) = (self.in_use()?, duration("jump", limit)?);
        it.briefly(limit.py(), || anywhere!(it, |filter| filter.set_max_jump(jump))).or_raise()
    }

    fn _info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let it = self.in_use()?;
        let info = anywhere!(it, |filter| filter.info()).or_raise()?;
        let estimate = anywhere!(it, |filter| filter.quick_estimate()).or_raise()?;
        let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).ok();
        let fields = PyDict::new(py);
        macro_rules! set {
            ($($name:literal: $value:expr),+) => { $(fields.set_item($name, $value)?;)+ };
        }
        set!(
            "kind": info.kind.name(), "keys": info.keys.to_string(),
            "match": info.match_rule.to_string(), "phrase_length": info.phrase_length,
            "capacity": info.capacity, "rate": info.rate, "bytes": info.bytes, "layers": info.layers,
            "estimated_keys": estimate.keys.round() as u64, "estimated_rate": estimate.rate,
            "hash": info.hash, "seed": info.seed, "format": info.format,
            "version": info.version.map(|version| format!("{version:016x}")),
            "overfull": info.overfull, "may_have_lost_writes": info.may_have_lost_writes,
            "counter_bits": info.counter_bits, "stuck_counters": info.stuck_counters,
            "fingerprint_bits": info.fingerprint_bits, "window": seconds(info.window),
            "time": seconds(info.time.and_then(since_epoch)), "max_jump": seconds(info.max_jump)
        );
        Ok(fields)
    }

    fn _empty_like(&self) -> PyResult<Opened> {
        Opened::in_memory(anywhere!(self.in_use()?, |filter| filter.empty_like()))
    }

    fn _copy(&self, py: Python<'_>) -> PyResult<Opened> {
        let bytes = self.in_use()?.to_bytes(py)?;
        Opened::in_memory(py.detach(|| Filter::from_bytes(&bytes)))
    }

    fn _to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.in_use()?.to_bytes(py)?))
    }

    fn _save(&self, py: Python<'_>, path: PathBuf, overwrite: bool) -> PyResult<()> {
        let it = self.in_use()?;
        let save = || {
            anywhere!(it, |filter| if overwrite {
                filter.save(path)
            } else {
                filter.save_new(path)
            })
        };
        it.detach(py, save).or_raise()
    }

    fn _flush(&self, py: Python<'_>) -> PyResult<()> {
        self.file()?.map_or(Ok(()), |file| py.detach(|| file.flush()).or_raise())
    }

    fn _verify(&self, py: Python<'_>) -> PyResult<()> {
        self.file()?.map_or(Ok(()), |file| py.detach(|| file.verify(|_| ()).map(drop)).or_raise())
    }

    fn _accept_lost_writes(&self, py: Python<'_>) -> PyResult<()> {
        self.file()?.map_or(Ok(()), |file| py.detach(|| file.accept_lost_writes()).or_raise())
    }

    /// Calls that other threads are in the middle of keep the file until they end.
    fn _close(&self, py: Python<'_>) -> PyResult<()> {
        let Held::File(file) = &self.held else { return Ok(()) };
        let file = file.lock().unwrap_or_else(PoisonError::into_inner).take();
        py.detach(|| file.and_then(Arc::into_inner).map_or(Ok(()), FilterFile::close)).or_raise()
    }
}
