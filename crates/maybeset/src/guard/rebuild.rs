//! Making a guard's filter again from the database's keys, while lookups and adds go on.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use super::spool::Rebuild;
use super::{Guard, lock};
use crate::backend::{Holder, NextSecret, Query, Trust};
use crate::types::{Code, Error, Result};

const CANCELLED: &str = "the rebuild was cancelled, as the filter was replaced or merged into, an add \
    failed, or the lease ran out; the old filter stays, so try again";

/// A rebuild that the place has started. Dropping it cancels that, unless it was finished.
pub(super) struct Started<'a> {
    guard: &'a Guard,
    id: Holder,
    secret: NextSecret,
    is_finished: bool,
}

/// Sleeps a little longer each time that it is called.
fn pause(since: Instant) {
    thread::sleep((Duration::from_millis(1) + since.elapsed() / 8).min(Duration::from_millis(200)));
}

impl Guard {
    /// Makes a new filter under a fresh secret, large enough for the keys, swaps it in and closes the
    /// breaker. If anything fails, the old one stays.
    ///
    /// `keys` must give every key that is committed when it is called, so its query must not run in an older
    /// snapshot or on a lagging replica. Lookups and adds go on meanwhile, on every host, and those adds
    /// are kept. It waits for a rebuild that is running, and needs none of its own if another then runs.
    pub fn rebuild<E: From<Error>>(
        &self,
        keys: impl FnOnce(&mut Rebuild) -> Result<(), E>,
    ) -> Result<(), E> {
        self.rebuild_while(keys, || Ok(()))
    }

    /// [`rebuild`](Self::rebuild) for a caller that can be interrupted. It calls `go_on` while it waits, and
    /// gives up if that fails.
    pub fn rebuild_while<E: From<Error>>(
        &self,
        keys: impl FnOnce(&mut Rebuild) -> Result<(), E>,
        mut go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        if *lock(&self.rebuilder) == Some(thread::current().id()) {
            let expected = "none from inside a rebuild, which it would wait for";
            return Err(Error::invalid("call of", "rebuild", expected).into());
        }
        let (guarding, since) = (self.state.place.to_change()?, Instant::now());
        let mut identities = HashSet::from([guarding.status()?.identity]);
        loop {
            if let Some(started) = self.try_to_start()? {
                return started.run(keys, go_on);
            }
            go_on()?;
            pause(since);
            // The first rebuild to finish may have begun its scan before this call, but not the second.
            let status = guarding.status()?;
            identities.insert(status.identity);
            if identities.len() > 2 && status.trust == Trust::Filled {
                return Ok(());
            }
        }
    }

    /// Starts a rebuild, unless one is running.
    pub(super) fn try_to_start(&self) -> Result<Option<Started<'_>>> {
        self.state.report_failed_adds()?;
        let (id, secret) = (Holder::random()?, NextSecret::random()?);
        if !self.state.place.to_change()?.start_rebuild(id, secret, self.lease)? {
            return Ok(None);
        }
        *lock(&self.rebuilder) = Some(thread::current().id());
        Ok(Some(Started { guard: self, id, secret, is_finished: false }))
    }
}

impl Started<'_> {
    pub(super) fn run<E: From<Error>>(
        mut self,
        keys: impl FnOnce(&mut Rebuild) -> Result<(), E>,
        go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let (guard, id) = (self.guard, self.id);
        let place = &guard.state.place;
        self.is_finished = thread::scope(|scope| -> Result<bool, E> {
            let (_until_done, done) = channel::<()>();
            let renew = move || {
                // A request that fails is no reason to stop, as the next may be in time.
                while done.recv_timeout(guard.lease / 6) == Err(RecvTimeoutError::Timeout)
                    && place.guarding().renew_rebuild(id, guard.lease).unwrap_or(true)
                {
                }
            };
            let renewing = thread::Builder::new().spawn_scoped(scope, renew);
            renewing.map_err(Error::io("start a thread", place.filter().name()))?;
            self.wait_for_open_writes(go_on)?;
            let mut rebuild =
                Rebuild::new(&place.filter().info()?, self.secret, guard.key.clone())?;
            keys(&mut rebuild)?;
            // A window's time may have moved during the scan.
            let filter = rebuild.finish(&place.filter().info()?)?;
            Ok(place.finish_rebuild(id, filter)?)
        })?;
        if !self.is_finished {
            let name = place.filter().name().to_string_lossy().into_owned();
            return Err(Error::refused(&name, Code::Internal, CANCELLED, None).into());
        }
        guard.counts.rebuilds.fetch_add(1, Relaxed);
        if let Some(cache) = &guard.cache {
            cache.forget_all();
        }
        // The next lookup would do this too, but a schedule must not wait for one.
        if let Ok(status) = guard.state.status() {
            guard.state.watch_for(status);
        }
        Ok(())
    }

    /// The keys of these writes were added before the rebuild began to record, so the scan must see their
    /// rows.
    fn wait_for_open_writes<E: From<Error>>(
        &self,
        mut go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let (guarding, since) = (self.guard.state.place.guarding(), Instant::now());
        let mut awaited = guarding.open_writes()?;
        while !awaited.is_empty() {
            go_on()?;
            pause(since);
            let open: HashSet<Holder> = guarding.open_writes()?.into_iter().collect();
            awaited.retain(|id| open.contains(id));
        }
        Ok(())
    }
}

impl Drop for Started<'_> {
    fn drop(&mut self) {
        lock(&self.guard.rebuilder).take_if(|rebuilder| *rebuilder == thread::current().id());
        if !self.is_finished {
            // Otherwise its lease ends it.
            let _ = self.guard.state.place.guarding().cancel_rebuild(Some(self.id));
        }
    }
}
