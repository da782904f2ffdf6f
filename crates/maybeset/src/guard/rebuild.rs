//! Making a guard's filter again from the database's keys, while lookups and adds go on.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use super::progress::Progress;
use super::spool::Rebuild;
use super::{Guard, lock};
use crate::backend::{Holder, NextSecret, Query, Trust};
use crate::types::{Code, Error, Result};

/// How often the new filter is made before the adds that outgrow it are given up on.
const BUILDS: u32 = 5;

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
    /// If the filter [may have lost writes](crate::Info::may_have_lost_writes), it also waits for a
    /// [lease](Self::lease).
    pub fn rebuild<E: From<Error>>(
        &self,
        keys: impl FnOnce(&mut Rebuild) -> Result<(), E>,
    ) -> Result<(), E> {
        self.rebuild_while(keys, || Ok(()))
    }

    /// [`rebuild`](Self::rebuild) for a caller that can be interrupted. It calls `go_on` while it waits and
    /// after the scan, and gives up if that fails.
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
                return started.run(keys, go_on, None);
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
    /// A scan that gives no key for the time of its `patience` is given up.
    pub(super) fn run<E: From<Error>>(
        mut self,
        keys: impl FnOnce(&mut Rebuild) -> Result<(), E>,
        mut go_on: impl FnMut() -> Result<(), E>,
        patience: Option<Duration>,
    ) -> Result<(), E> {
        let (guard, filter) = (self.guard, self.guard.state.place.filter());
        let progress = &Arc::new(Progress::new(filter.name().to_string_lossy().into_owned()));
        let started = &self;
        let is_finished = thread::scope(|scope| -> Result<bool, E> {
            let (_until_done, done) = channel::<()>();
            let renew = move || {
                while done.recv_timeout(guard.lease / 6) == Err(RecvTimeoutError::Timeout)
                    && started.renew(progress, patience)
                {}
            };
            let renewing = thread::Builder::new().spawn_scoped(scope, renew);
            renewing.map_err(Error::io("start a thread", filter.name()))?;
            let old = guard.info()?;
            started.wait_for_open_writes(old.may_have_lost_writes, || {
                progress.expect_running()?;
                go_on()
            })?;
            let mut rebuild =
                Rebuild::new(&old, started.secret, guard.key.clone(), progress.clone())?;
            progress.scan(|| keys(&mut rebuild))?;
            progress.expect_running()?;
            started.finish(rebuild, go_on)
        })?;
        self.is_finished = is_finished;
        if !is_finished {
            progress.end_as_cancelled();
            progress.expect_running()?;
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

    /// Starts the lease again, and says whether the rebuild is still running.
    fn renew(&self, progress: &Progress, patience: Option<Duration>) -> bool {
        let guarding = self.guard.state.place.guarding();
        if patience.is_some_and(|patience| progress.end_if_stalled(patience)) {
            self.guard.note_stall();
            // Another guard may do better. If this call fails, the lease ends the rebuild.
            let _ = guarding.cancel_rebuild(Some(self.id));
            return false;
        }
        // A request that fails is no reason to stop, as the next may be in time.
        let is_running = guarding.renew_rebuild(self.id, self.guard.lease).unwrap_or(true);
        if !is_running {
            progress.end_as_cancelled();
        }
        is_running
    }

    /// The keys of these writes were added before the rebuild began to record, so the scan must see their
    /// rows. A place that has lost writes may have lost some from its list too. Within a lease, each of
    /// those has either ended or added its keys again.
    fn wait_for_open_writes<E: From<Error>>(
        &self,
        may_have_lost_writes: bool,
        mut go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let (guarding, since) = (self.guard.state.place.guarding(), Instant::now());
        let mut awaited = guarding.open_writes()?;
        while !awaited.is_empty() || may_have_lost_writes && since.elapsed() < self.guard.lease {
            go_on()?;
            pause(since);
            let open: HashSet<Holder> = guarding.open_writes()?.into_iter().collect();
            awaited.retain(|id| open.contains(id));
        }
        Ok(())
    }

    /// Makes the filter and hands it over, again if more keys were added meanwhile than it has room for.
    /// It says `false` if the rebuild is no longer running.
    fn finish<E: From<Error>>(
        &self,
        mut rebuild: Rebuild,
        mut go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<bool, E> {
        let (place, mut attempt) = (&self.guard.state.place, 0);
        loop {
            go_on()?;
            let pages = (0..).map(|page| place.guarding().records(self.id, page));
            let recorded = pages
                .map(|records| Ok(NextSecret::recorded_keys(&records?)))
                .take_while(|keys| !keys.as_ref().is_ok_and(Vec::is_empty));
            // A window's time may have moved during the scan.
            let filter = rebuild.build(&place.filter().info()?, recorded, attempt)?;
            attempt += 1;
            match place.finish_rebuild(self.id, filter) {
                Err(error) if error.code() == Code::Full && attempt < BUILDS => {}
                finished => return Ok(finished?),
            }
        }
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
