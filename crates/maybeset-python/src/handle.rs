//! The base class of every filter. It has the calls of all kinds, under private names; each class in
//! Python makes public those that its kind has.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use maybeset::integration::AsBackend;
use maybeset::prelude::*;
use maybeset::{Ability, Change, Error, Keys};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::batch::{self, Answer};
use crate::column::{Column, Columns};
use crate::errors::OrRaise;
use crate::held::{Held, InUse};
use crate::key::with_key;
use crate::opening::Opened;
use crate::overfull::Overfull;
use crate::settings::{duration, info_fields};

impl InUse<'_> {
    /// Has `ask` answer for every row, as the rows come.
    fn ask_batch<'py, A: Answer>(
        &self,
        keys: &Bound<'py, PyAny>,
        ask: impl Fn(Keys<'_>) -> Result<Vec<A>, Error> + Sync,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut columns, mut answers) = (keys.py(), Columns::new(keys)?, Vec::new());
        let result = columns.try_for_each(|column| {
            batch::run(py, &|work| self.detach(py, work), &column?, &mut answers, &ask)
        });
        batch::conclude(py, result, answers, columns.is_array)
    }

    /// Changes the filter by every row, and then tells `after` how many there were. All the keys are
    /// checked first, as a bad one would otherwise leave those before it stored.
    fn change_batch<'py>(
        &self,
        keys: &Bound<'py, PyAny>,
        how: Change,
        after: impl FnOnce(usize) -> PyResult<()>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, columns, mut answers) = (keys.py(), Columns::new(keys)?, Vec::new());
        let as_array = columns.is_array;
        let change = || {
            let columns = self.checked(py, columns)?;
            if columns.iter().all(|column| column.len() == 0) {
                self.detach(py, || self.require(how.ability())).or_raise()?;
            }
            for column in columns {
                batch::run(py, &|work| self.detach(py, work), &column, &mut answers, |keys| {
                    self.apply(how, keys)
                })?;
            }
            after(answers.len())
        };
        let result = change();
        batch::conclude(py, result, answers, as_array)
    }

    fn apply(&self, how: Change, keys: Keys<'_>) -> Result<Vec<bool>, Error> {
        let mut answers = vec![false; keys.len()];
        match self.change(how, keys, &mut answers) {
            Ok(()) => Ok(answers),
            Err(stopped) => Err(stopped.into_error(answers)),
        }
    }

    /// Reads every key, and fails if the filter would refuse any.
    fn checked(&self, py: Python<'_>, columns: Columns<'_>) -> PyResult<Vec<Column>> {
        let columns = columns.map(|column| py.check_signals().and(column));
        let columns = columns.collect::<PyResult<Vec<_>>>()?;
        // What takes one call is refused whole, and asking a server first would take another.
        let in_one_call = columns.len() <= 1 && columns.iter().all(batch::takes_one_call);
        if !in_one_call && let Some(hasher) = self.read_info(py)?.key_checker().or_raise()? {
            for column in &columns {
                batch::each(py, &|work| py.detach(work), column, |keys| hasher.check_keys(keys))?;
            }
        }
        Ok(columns)
    }
}

#[pyclass(frozen, subclass, weakref, module = "maybeset._native")]
pub struct Handle {
    pub held: Held,
    pub overfull: Overfull,
}

impl Handle {
    pub fn contains(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, filter) = (key.py(), self.held.in_use()?);
        if key.is_none() {
            return Ok(false);
        }
        with_key(key, |key| filter.small_read(py, || filter.contains(key)))?.or_raise()
    }

    pub fn add(&self, key: &Bound<'_, PyAny>, how: Change, depth: i32) -> PyResult<bool> {
        let (py, filter) = (key.py(), self.held.in_use()?);
        let new = with_key(key, |key| filter.small_change(py, || filter.change_typed(how, key)))?;
        if new.is_ok() && !self.overfull.has_room() {
            self.overfull.check(py, &filter, depth)?;
        }
        new.or_raise()
    }

    /// Runs `work` on the filter without the GIL.
    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl Send + FnOnce(&maybeset::Handle) -> Result<T, Error>,
    ) -> PyResult<T> {
        let filter = self.held.in_use()?;
        filter.detach(py, || work(&filter)).or_raise()
    }
}

#[pymethods]
impl Handle {
    #[new]
    fn new(opened: &mut Opened) -> PyResult<Self> {
        Ok(Self { held: opened.take()?, overfull: Overfull::default() })
    }

    fn _contains_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let filter = self.held.in_use()?;
        filter.ask_batch(keys, |keys| filter.find(keys))
    }

    fn _count_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let filter = self.held.in_use()?;
        filter.ask_batch(keys, |keys| filter.counts(keys))
    }

    fn _count(&self, key: &Bound<'_, PyAny>) -> PyResult<u32> {
        let (py, filter) = (key.py(), self.held.in_use()?);
        with_key(key, |key| filter.small_read(py, || filter.count(key)))?.or_raise()
    }

    fn _add_if_absent(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.add(key, Change::InsertIfAbsent, 1)
    }

    fn _add_many<'py>(
        &self,
        keys: &Bound<'py, PyAny>,
        if_absent: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let filter = self.held.in_use()?;
        let how = if if_absent { Change::InsertIfAbsent } else { Change::Insert };
        filter.change_batch(keys, how, |rows| self.overfull.count(keys.py(), &filter, rows))
    }

    /// Stores each column as it comes, so the keys need not fit in memory.
    fn _update(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, filter, mut rows) = (keys.py(), self.held.in_use()?, 0);
        for column in Columns::new(keys)? {
            let column = column?;
            rows += column.len();
            batch::each(py, &|work| filter.detach(py, work), &column, |keys| {
                filter.apply(Change::Insert, keys).map(drop)
            })?;
        }
        self.overfull.count(py, &filter, rows)
    }

    fn _remove(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, filter) = (key.py(), self.held.in_use()?);
        with_key(key, |key| filter.small_change(py, || filter.remove(key)))?.or_raise()
    }

    fn _remove_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.held.in_use()?.change_batch(keys, Change::Remove, |_| Ok(()))
    }

    fn _clear(&self, py: Python<'_>) -> PyResult<()> {
        self.overfull.reset();
        self.detached(py, Insert::clear)
    }

    fn _merge(&self, py: Python<'_>, other: &Self, union: bool) -> PyResult<()> {
        self.detached(py, |filter| filter.require(Ability::Merge))?;
        let copy;
        let other = match other.held.as_memory() {
            Some(other) => other,
            None => {
                copy = other.detached(py, maybeset::Handle::to_memory)?;
                &copy
            }
        };
        self.detached(py, |filter| {
            if union { filter.union_with(other) } else { filter.intersect_with(other) }
        })?;
        self.overfull.check(py, &self.held.in_use()?, 1)
    }

    fn _advance_to(&self, time: &Bound<'_, PyAny>) -> PyResult<()> {
        let (filter, to) = (self.held.in_use()?, UNIX_EPOCH + duration("time", time)?);
        filter.small_change(time.py(), || filter.advance_to(to)).or_raise()
    }

    fn _set_max_jump(&self, limit: &Bound<'_, PyAny>) -> PyResult<()> {
        let (filter, jump) = (self.held.in_use()?, duration("jump", limit)?);
        filter.small_change(limit.py(), || filter.set_max_jump(jump)).or_raise()
    }

    fn _info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let filter = self.held.in_use()?;
        info_fields(py, (filter.read_info(py)?, filter.read_estimate(py)?))
    }

    fn _empty_like(&self, py: Python<'_>) -> PyResult<Opened> {
        let filter = self.held.in_use()?;
        Opened::in_memory(filter.small_read(py, || filter.empty_like()))
    }

    fn _copy(&self, py: Python<'_>) -> PyResult<Opened> {
        Opened::in_memory(Ok(self.detached(py, maybeset::Handle::to_memory)?))
    }

    fn _to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = self.detached(py, maybeset::Handle::to_bytes)?;
        // `PyBytes::new` would panic for lack of memory.
        PyBytes::new_with(py, bytes.len(), |room| {
            room.copy_from_slice(&bytes);
            Ok(())
        })
    }

    fn _save(
        &self,
        py: Python<'_>,
        path: PathBuf,
        overwrite: bool,
        token: Option<&str>,
    ) -> PyResult<()> {
        self.detached(py, |filter| maybeset_client::locate(path, token)?.put(filter, overwrite))
    }

    fn _flush(&self, py: Python<'_>) -> PyResult<()> {
        self.detached(py, maybeset::Handle::flush)
    }

    fn _verify(&self, py: Python<'_>) -> PyResult<()> {
        self.detached(py, |filter| filter.verify(|_| ()).map(drop))
    }

    fn _accept_lost_writes(&self, py: Python<'_>) -> PyResult<()> {
        self.detached(py, maybeset::Handle::accept_lost_writes)
    }

    fn _report_false_positives(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let filter = self.held.in_use()?;
        batch::each_of(keys, |keys| filter.backend().report_false_positives(keys))
    }

    fn _degraded(&self) -> PyResult<bool> {
        Ok(self.held.in_use()?.backend().is_degraded())
    }

    fn _close(&self, py: Python<'_>) -> PyResult<()> {
        self.held.close(py)
    }
}
