//! The base class of every filter. It has the calls of all kinds, under private names; each class in
//! Python makes public those that its kind has.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maybeset::Error;
use maybeset::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::batch::{self, Answer};
use crate::column::{Column, Columns, Keys, any_keys};
use crate::errors::{OrRaise, UnsupportedOperation};
use crate::held::{Held, InUse, anywhere};
use crate::key::with_key;
use crate::opening::{Opened, remote_at};
use crate::overfull::Overfull;
use crate::settings::duration;

impl InUse<'_> {
    /// Answers for every row, and then tells `after` how many there were.
    fn batch<'py, A: Answer>(
        &self,
        keys: &Bound<'py, PyAny>,
        pass: Pass,
        ask: impl Fn(Keys<'_>) -> Result<Vec<A>, Error> + Sync,
        after: impl FnOnce(usize) -> PyResult<()>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut columns, mut answers) = (keys.py(), Columns::new(keys)?, Vec::new());
        let as_array = columns.is_array;
        let mut run =
            |column| batch::run(py, &|work| self.detach(py, work), &column, &mut answers, &ask);
        let result = match pass {
            Pass::AsTheyCome => columns.try_for_each(|column| run(column?)),
            Pass::CheckedFirst => self.checked(py, columns).and_then(|columns| {
                // With no keys, a filter that cannot be changed must still say so.
                if columns.iter().all(|column| column.len() == 0) {
                    self.detach(py, || ask(Keys::Signed(&[]))).or_raise()?;
                }
                columns.into_iter().try_for_each(run)
            }),
        };
        let result = result.and_then(|()| after(answers.len()));
        batch::conclude(py, result, answers, as_array)
    }

    /// Reads every key, and fails if the filter would refuse any.
    fn checked(&self, py: Python<'_>, columns: Columns<'_>) -> PyResult<Vec<Column>> {
        let columns = columns.map(|column| py.check_signals().and(column));
        let columns = columns.collect::<PyResult<Vec<_>>>()?;
        // What takes one call is refused whole, and asking a server first would take another.
        let in_one_call = columns.len() <= 1 && columns.iter().all(batch::takes_one_call);
        if !in_one_call && let Some(hasher) = self.key_checker(py)? {
            for column in &columns {
                batch::each(py, &|work| py.detach(work), column, |keys| {
                    any_keys!(keys, |keys| hasher.check(keys))
                })?;
            }
        }
        Ok(columns)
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
    pub fn contains(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, it) = (key.py(), self.held.in_use()?);
        if key.is_none() {
            return Ok(false);
        }
        with_key(key, |key| it.glance(py, || anywhere!(it, |filter| filter.contains(key))))?
            .or_raise()
    }

    pub fn add(&self, key: &Bound<'_, PyAny>, if_absent: bool, depth: i32) -> PyResult<bool> {
        let (py, it) = (key.py(), self.held.to_change()?);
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
            self.overfull.look(py, &it, depth)?;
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
        let it = self.held.in_use()?;
        let ask = |keys: Keys<'_>| {
            anywhere!(it, |filter| any_keys!(keys, |keys| filter.contains_many(keys)))
        };
        it.batch(keys, Pass::AsTheyCome, ask, |_| Ok(()))
    }

    fn _count_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let it = self.held.in_use()?;
        let ask = |keys: Keys<'_>| {
            anywhere!(it, |filter| any_keys!(keys, |keys| filter.count_many(keys)))
        };
        it.batch(keys, Pass::AsTheyCome, ask, |_| Ok(()))
    }

    fn _count(&self, key: &Bound<'_, PyAny>) -> PyResult<u32> {
        let (py, it) = (key.py(), self.held.in_use()?);
        with_key(key, |key| it.glance(py, || anywhere!(it, |filter| filter.count(key))))?.or_raise()
    }

    fn _add_if_absent(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.add(key, true, 1)
    }

    fn _add_many<'py>(
        &self,
        keys: &Bound<'py, PyAny>,
        if_absent: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let it = self.held.to_change()?;
        let add = |keys: Keys<'_>| {
            anywhere!(it, |filter| any_keys!(keys, |keys| if if_absent {
                filter.insert_many_if_absent(keys)
            } else {
                filter.insert_many(keys)
            }))
        };
        it.batch(keys, Pass::CheckedFirst, add, |rows| self.overfull.count(keys.py(), &it, rows))
    }

    /// Stores each column as it comes, so the keys need not fit in memory.
    fn _update(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, it, mut rows) = (keys.py(), self.held.to_change()?, 0);
        for column in Columns::new(keys)? {
            let column = column?;
            rows += column.len();
            batch::each(py, &|work| it.detach(py, work), &column, |keys| {
                anywhere!(it, |filter| any_keys!(keys, |keys| filter.insert_many(keys))).map(drop)
            })?;
        }
        self.overfull.count(py, &it, rows)
    }

    fn _remove(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, it) = (key.py(), self.held.to_change()?);
        with_key(key, |key| it.briefly(py, || anywhere!(it, |filter| filter.remove(key))))?
            .or_raise()
    }

    fn _remove_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let it = self.held.to_change()?;
        let remove = |keys: Keys<'_>| {
            anywhere!(it, |filter| any_keys!(keys, |keys| filter.remove_many(keys)))
        };
        it.batch(keys, Pass::CheckedFirst, remove, |_| Ok(()))
    }

    fn _clear(&self, py: Python<'_>) -> PyResult<()> {
        let it = self.held.to_change()?;
        self.overfull.reset();
        it.detach(py, || anywhere!(it, |filter| filter.clear())).or_raise()
    }

    fn _merge(&self, py: Python<'_>, other: &Self, union: bool) -> PyResult<()> {
        fn merge(into: &impl Merge<Filter>, other: &Filter, union: bool) -> Result<(), Error> {
            if union { into.union_with(other) } else { into.intersect_with(other) }
        }
        let it = self.held.to_change()?;
        let other = || match other.held.in_use()? {
            InUse::Memory(filter) => Ok(filter.clone()),
            shared => shared.copy(py).map(Arc::new),
        };
        match &it {
            InUse::Memory(filter) => {
                other().map(|other| it.detach(py, || merge(&***filter, &other, union)))
            }
            InUse::File(file) => {
                other().map(|other| it.detach(py, || merge(&****file, &other, union)))
            }
            InUse::Foreign { .. } => Err(UnsupportedOperation::new_err(
                "a filter in another tool's format cannot be merged",
            )),
            InUse::Remote { .. } => Err(UnsupportedOperation::new_err(
                "a server cannot merge filters; add the keys, or save a merged copy to the locator",
            )),
        }?
        .or_raise()?;
        self.overfull.look(py, &it, 1)
    }

    fn _advance_to(&self, time: &Bound<'_, PyAny>) -> PyResult<()> {
        let (it, to) = (self.held.to_change()?, UNIX_EPOCH + duration("time", time)?);
        it.briefly(time.py(), || anywhere!(it, |filter| filter.advance_to(to))).or_raise()
    }

    fn _set_max_jump(&self, limit: &Bound<'_, PyAny>) -> PyResult<()> {
        let (it, jump) = (self.held.to_change()?, duration("jump", limit)?);
        it.briefly(limit.py(), || anywhere!(it, |filter| filter.set_max_jump(jump))).or_raise()
    }

    fn _info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let it = self.held.in_use()?;
        let (info, estimate) = (it.info(py)?, it.estimate(py)?);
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
            "shards": info.shards, "hash": info.hash, "seed": info.seed, "format": info.format,
            "foreign_format": info.foreign_format,
            "version": info.version.map(|version| format!("{version:016x}")),
            "overfull": info.overfull, "may_have_lost_writes": info.may_have_lost_writes,
            "counter_bits": info.counter_bits, "stuck_counters": info.stuck_counters,
            "fingerprint_bits": info.fingerprint_bits, "window": seconds(info.window),
            "time": seconds(info.time.and_then(since_epoch)), "max_jump": seconds(info.max_jump)
        );
        Ok(fields)
    }

    fn _empty_like(&self, py: Python<'_>) -> PyResult<Opened> {
        let it = self.held.in_use()?;
        Opened::in_memory(it.glance(py, || anywhere!(it, |filter| filter.empty_like())))
    }

    fn _copy(&self, py: Python<'_>) -> PyResult<Opened> {
        Opened::in_memory(Ok(self.held.in_use()?.copy(py)?))
    }

    fn _to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = self.held.in_use()?.to_bytes(py)?;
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
        let it = self.held.in_use()?;
        let save = || match (remote_at(&path, token)?, &it) {
            // A copy that was put over the original would lose what others add meanwhile.
            (Some(to), InUse::Remote { remote, readonly }) if overwrite && to == **remote => {
                if *readonly {
                    Ok(())
                } else {
                    remote.flush()
                }
            }
            (Some(to), _) => anywhere!(it, |filter| to.upload(filter, overwrite)),
            (None, _) if overwrite => anywhere!(it, |filter| filter.save(&path)),
            (None, _) => anywhere!(it, |filter| filter.save_new(&path)),
        };
        it.detach(py, save).or_raise()
    }

    fn _flush(&self, py: Python<'_>) -> PyResult<()> {
        match &self.held.to_change()? {
            InUse::Memory(_) => Ok(()),
            it @ InUse::Foreign { filter, .. } => it.detach(py, || filter.flush()).or_raise(),
            InUse::File(file) => py.detach(|| file.flush()).or_raise(),
            InUse::Remote { remote, .. } => py.detach(|| remote.flush()).or_raise(),
        }
    }

    fn _verify(&self, py: Python<'_>) -> PyResult<()> {
        match self.held.in_use()? {
            InUse::Memory(_) | InUse::Foreign { .. } => Ok(()),
            InUse::File(file) => py.detach(|| file.verify(|_| ()).map(drop)).or_raise(),
            remote @ InUse::Remote { .. } => remote.copy(py).map(drop),
        }
    }

    fn _accept_lost_writes(&self, py: Python<'_>) -> PyResult<()> {
        match self.held.in_use()? {
            InUse::Memory(_) | InUse::Foreign { .. } => Ok(()),
            InUse::File(file) => py.detach(|| file.accept_lost_writes()).or_raise(),
            InUse::Remote { .. } => Err(UnsupportedOperation::new_err(
                "lost writes can be accepted only in the file; open it on the server's machine",
            )),
        }
    }

    fn _report_false_positives(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let InUse::Remote { remote, .. } = self.held.in_use()? else {
            return Err(UnsupportedOperation::new_err(
                "only a server takes reports; to watch a filter in memory or a file, use a Guard",
            ));
        };
        batch::each_of(keys, |keys| any_keys!(keys, |keys| remote.report_false_positives(keys)))
    }

    fn _degraded(&self) -> PyResult<bool> {
        Ok(matches!(self.held.in_use()?, InUse::Remote { remote, .. } if remote.is_degraded()))
    }

    fn _close(&self, py: Python<'_>) -> PyResult<()> {
        self.held.close(py)
    }
}
