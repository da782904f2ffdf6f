//! What all of a process's claimants on one filter share: the thread that renews their leases on a server,
//! or the claims themselves for a filter in memory.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use crate::backend::{Backend, Claims, Holder};
use crate::places::MemoryClaims;
use crate::sys::PerProcess;
use crate::types::{Error, Result};

/// How long a server keeps the claims of a process that has died. One that lives renews them.
pub const LEASE: Duration = Duration::from_secs(10);

/// Three renewals in a row may fail before a lease runs out.
const RENEWAL_PERIOD: Duration = Duration::from_secs(2);

/// By the address of the backend, which each value keeps in place.
static ALL: PerProcess<Mutex<HashMap<usize, Weak<Shared>>>> = PerProcess::new();

pub(super) struct Shared {
    filter: Arc<dyn Backend>,
    in_memory: Option<MemoryClaims>,
    /// The holders that have claims on a server.
    to_renew: Mutex<HashSet<Holder>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub(super) fn of(filter: &Arc<dyn Backend>) -> Result<Arc<Self>> {
        let all = ALL.get_or(Mutex::default);
        let (mut all, address) = (lock(&all), Arc::as_ptr(filter).addr());
        if let Some(shared) = all.get(&address).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        let in_memory = filter.as_memory().map(|_| MemoryClaims::new(filter.clone()));
        let shared =
            Arc::new(Self { filter: filter.clone(), in_memory, to_renew: Mutex::default() });
        shared.claims()?;
        if filter.properties().is_remote {
            let renewer = shared.clone();
            let thread = std::thread::Builder::new().name("maybeset leases".into());
            let started = thread.spawn(move || renewer.renew_while_in_use());
            started.map_err(Error::io("start a thread to renew claims", filter.name()))?;
        }
        all.retain(|_, shared| shared.strong_count() > 0);
        all.insert(address, Arc::downgrade(&shared));
        Ok(shared)
    }

    pub(super) fn claims(&self) -> Result<&dyn Claims> {
        match &self.in_memory {
            Some(claims) => Ok(claims),
            None => self.filter.claims(),
        }
    }

    /// On this machine a claim ends with its process, and so needs no lease.
    pub(super) fn lease(&self) -> Duration {
        if self.filter.properties().is_remote { LEASE } else { Duration::MAX }
    }

    pub(super) fn keep_renewing(&self, holder: Holder) {
        lock(&self.to_renew).insert(holder);
    }

    pub(super) fn stop_renewing(&self, holder: Holder) {
        lock(&self.to_renew).remove(&holder);
    }

    fn renew_while_in_use(mut self: Arc<Self>) {
        loop {
            std::thread::sleep(RENEWAL_PERIOD);
            // This is one step, so nobody gets hold of it once the thread has decided to end.
            let Err(still_shared) = Arc::try_unwrap(self) else { return };
            self = still_shared;
            let holders: Vec<_> = lock(&self.to_renew).iter().copied().collect();
            if !holders.is_empty() {
                // A holder learns at its commit that its lease has run out.
                let _ = self.claims().and_then(|claims| claims.renew(&holders, LEASE));
            }
        }
    }
}
