//! A filter in memory as the place of one guard.
//!
//! Its writers and its rebuilder live and die together, so it has no use for leases.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;

use super::lock;
use crate::backend::{AsBackend, Backend, GuardStatus, Guarding, Handle, Holder, NextSecret};
use crate::backend::{Query, Trust, carry_over};
use crate::keys::{KeyRef, Keys};
use crate::kinds::{Engine, Filter};
use crate::places::trust;
use crate::types::{Change, Result};

pub(super) struct Memory {
    current: ArcSwap<Current>,
    /// It is held for each add, for each mark and for the swap.
    rebuild: Mutex<Option<RunningRebuild>>,
    writes: Mutex<HashSet<Holder>>,
}

struct Current {
    filter: Handle,
    identity: u64,
}

struct RunningRebuild {
    id: Holder,
    secret: NextSecret,
    records: Vec<u8>,
}

impl Current {
    fn new(filter: Handle, identity: u64, trust: Trust) -> Self {
        let current = Self { filter, identity };
        trust::set(current.engine().store(), trust);
        current
    }

    #[inline]
    fn engine(&self) -> &Filter {
        self.filter.backend().as_memory().expect("only a filter in memory is put here")
    }
}

impl Memory {
    /// Whatever was known of the filter is forgotten, as its owner may have filled it since.
    pub(super) fn new(filter: Handle) -> Self {
        let current = ArcSwap::from_pointee(Current::new(filter, 0, Trust::Unknown));
        Self { current, rebuild: Mutex::default(), writes: Mutex::default() }
    }

    pub(super) fn filter(&self) -> Handle {
        self.current.load().filter.clone()
    }

    pub(super) fn add(&self, how: Change, keys: Keys<'_>) -> Result<()> {
        let (mut rebuild, filter) = (lock(&self.rebuild), self.filter());
        if let Some(running) = &mut *rebuild {
            match running.secret.record(&filter.hasher()?, keys)? {
                Some(records) => running.records.extend(records),
                None => *rebuild = None,
            }
        }
        filter.change(how, keys, &mut vec![false; keys.len()]).map_err(|stopped| stopped.cause)
    }

    /// Does the work of [`Guarding::finish_rebuild`] without copying the filter.
    pub(super) fn swap_in(&self, id: Holder, filter: Filter) -> Result<bool> {
        let mut rebuild = lock(&self.rebuild);
        let Some(running) = rebuild.as_ref().filter(|running| running.id == id) else {
            return Ok(false);
        };
        carry_over(&filter, &NextSecret::recorded_keys(&running.records))?;
        *rebuild = None;
        let identity = self.current.load().identity + 1;
        self.current.store(Arc::new(Current::new(Handle::new(filter), identity, Trust::Filled)));
        Ok(true)
    }
}

impl Guarding for Memory {
    fn status(&self) -> Result<GuardStatus> {
        self.look_up(Keys::Any(&[]), &mut [])
    }

    fn look_up(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<GuardStatus> {
        let current = self.current.load();
        let filter = current.engine();
        filter.find(keys, found)?;
        Ok(GuardStatus { identity: current.identity, trust: trust::read(filter.store()) })
    }

    fn look_up_one(&self, key: KeyRef<'_>) -> Result<(bool, GuardStatus)> {
        let current = self.current.load();
        let filter = current.engine();
        let found = filter.contains(key)?;
        Ok((found, GuardStatus { identity: current.identity, trust: trust::read(filter.store()) }))
    }

    fn mark(&self, trust: Trust) -> Result<()> {
        let _no_swap = lock(&self.rebuild);
        trust::raise(self.current.load().engine().store(), trust);
        Ok(())
    }

    fn begin_write(&self, id: Holder, _: Duration) -> Result<bool> {
        lock(&self.writes).insert(id);
        Ok(lock(&self.rebuild).is_some())
    }

    fn end_write(&self, id: Holder) -> Result<bool> {
        Ok(lock(&self.writes).remove(&id))
    }

    fn open_writes(&self) -> Result<Vec<Holder>> {
        Ok(lock(&self.writes).iter().copied().collect())
    }

    fn start_rebuild(&self, id: Holder, secret: NextSecret, _: Duration) -> Result<bool> {
        let new = RunningRebuild { id, secret, records: Vec::new() };
        Ok(lock(&self.rebuild).get_or_insert(new).id == id)
    }

    fn renew_rebuild(&self, id: Holder, _: Duration) -> Result<bool> {
        Ok(lock(&self.rebuild).as_ref().is_some_and(|running| running.id == id))
    }

    fn records(&self, id: Holder, page: u32) -> Result<Vec<u8>> {
        let rebuild = lock(&self.rebuild);
        let own = rebuild.as_ref().filter(|running| running.id == id);
        let records = own.map_or(&[][..], |running| &running.records);
        let mut pages = records.chunks(NextSecret::PAGE_RECORDS * NextSecret::RECORD_BYTES);
        Ok(pages.nth(page as usize).unwrap_or_default().to_vec())
    }

    fn finish_rebuild(&self, id: Holder, filter: &Filter) -> Result<bool> {
        self.swap_in(id, filter.to_memory()?)
    }

    fn cancel_rebuild(&self, id: Option<Holder>) -> Result<()> {
        lock(&self.rebuild).take_if(|running| id.is_none_or(|id| id == running.id));
        Ok(())
    }
}
