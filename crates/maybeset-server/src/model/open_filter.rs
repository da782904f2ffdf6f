//! One open filter, with the state that each of its answers reports.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use maybeset::{Breaker, Code, Estimate, FilterFile, Info, Query, Snapshot};
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::error::{Error, Result};
use super::job_queue::JobQueue;
use super::ledger::Ledger;
use super::name::Name;
use crate::log;

/// How long a cached state is used. A file can vanish, and a window's keys can expire, without a
/// change of version.
const CACHE_LIFE: Duration = Duration::from_millis(100);

pub struct OpenFilter {
    pub name: Name,
    pub file: Arc<FilterFile>,
    /// The keys that clients have sent since it was opened.
    pub checked: AtomicU64,
    pub added: AtomicU64,
    pub removed: AtomicU64,
    /// The requests that change it. However many wait, they hold one thread.
    pub(super) writes: JobQueue,
    /// Taken before the file's own lock, by those requests and by flushes, in the order that they come.
    pub(super) write_queue: Arc<Mutex<()>>,
    /// Taken by a lookup that may have to reopen the file, so that the others wait without threads.
    pub(super) reopen_queue: Arc<Mutex<()>>,
    state: ArcSwap<CachedState>,
    pub(super) ledger: std::sync::Mutex<Ledger>,
    pub(super) is_writable: bool,
    /// Whether the server has changed it since it flushed it.
    pub(super) unflushed: AtomicBool,
}

/// A filter's state at one version. It is cached because an estimate costs a thousand lookups.
pub struct CachedState {
    pub info: Info,
    pub estimate: Estimate,
    /// The version and the estimated rate, formatted for answers.
    pub version: String,
    pub rate: String,
    /// It is passed on from state to state until the filter is replaced or cleared.
    pub breaker: Arc<Breaker>,
    identity: u64,
    taken: Instant,
}

impl CachedState {
    fn new(filter: &Snapshot, earlier: Option<&Self>) -> Result<Arc<Self>> {
        let (identity, info) = (filter.identity(), filter.info()?);
        let estimate = filter.quick_estimate()?;
        let breaker = match earlier {
            Some(earlier) if earlier.identity == identity => earlier.breaker.clone(),
            _ => Arc::new(Breaker::new(filter)?),
        };
        let version = format!("{:016x}", info.version.unwrap_or_default());
        let rate = json!(estimate.rate).to_string();
        let taken = Instant::now();
        Ok(Arc::new(Self { info, estimate, version, rate, breaker, identity, taken }))
    }

    fn is_current(&self, filter: &Snapshot) -> Result<bool> {
        Ok(self.taken.elapsed() < CACHE_LIFE
            && self.identity == filter.identity()
            && self.info.version == filter.info()?.version)
    }

    fn log_new_faults(&self, name: &Name, earlier: &Info) {
        if self.info.overfull && !earlier.overfull {
            log::warn("overfull", json!({"filter": **name, "capacity": self.info.capacity}));
        }
        if self.info.may_have_lost_writes && !earlier.may_have_lost_writes {
            let advice =
                "add the recent keys again, then run `maybeset verify --accept-lost-writes`";
            log::warn("may_have_lost_writes", json!({"filter": **name, "advice": advice}));
        }
    }
}

impl OpenFilter {
    /// A file that the server may not write to is opened for lookups.
    pub(super) fn open(name: Name, path: &Path) -> Result<Self> {
        let (file, is_writable) = match FilterFile::open(path) {
            Err(error) if error.code() == Code::ReadOnly => {
                (FilterFile::open_read_only(path)?, false)
            }
            opened => (opened?, true),
        };
        let state = CachedState::new(&file.snapshot()?, None)?;
        state.log_new_faults(&name, &Info::default());
        Ok(Self {
            name,
            file: Arc::new(file),
            checked: AtomicU64::new(0),
            added: AtomicU64::new(0),
            removed: AtomicU64::new(0),
            writes: JobQueue::default(),
            write_queue: Arc::default(),
            reopen_queue: Arc::default(),
            state: ArcSwap::new(state),
            ledger: Default::default(),
            is_writable,
            unflushed: AtomicBool::new(false),
        })
    }

    /// The cached state, if it is current or a write is in progress. The file's version is provisional
    /// during a write, and the writer refreshes the state before it answers. This never blocks.
    pub(super) fn cached_state(&self, filter: &Snapshot) -> Result<Option<Arc<CachedState>>> {
        let cached = self.state.load_full();
        Ok((cached.is_current(filter)? || self.write_queue.try_lock().is_err()).then_some(cached))
    }

    /// The state for a lookup, refreshed if need be. During a write it is the cached one.
    pub(super) fn state(self: &Arc<Self>) -> Result<Arc<CachedState>> {
        match self.write_queue.clone().try_lock_owned() {
            Ok(_turn) => WriteGuard { _turn, filter: self.clone() }.state(),
            Err(_) => Ok(self.state.load_full()),
        }
    }

    /// Whether the breaker of the cached state is open. This never blocks.
    pub(super) fn is_degraded(&self) -> bool {
        self.state.load().breaker.is_open()
    }

    pub(super) fn blocking_lock(self: Arc<Self>) -> WriteGuard {
        WriteGuard { _turn: self.write_queue.clone().blocking_lock_owned(), filter: self }
    }
}

/// Keeps out this server's other writers. Its methods may still wait for another process.
pub struct WriteGuard {
    pub filter: Arc<OpenFilter>,
    _turn: OwnedMutexGuard<()>,
}

impl WriteGuard {
    pub fn state(&self) -> Result<Arc<CachedState>> {
        let cached = self.filter.state.load_full();
        if cached.is_current(&self.filter.file.snapshot()?)? {
            return Ok(cached);
        }
        self.refresh(true)
    }

    /// Reads the state again. A filter that was replaced or cleared needs a new breaker.
    pub fn refresh(&self, keep_breaker: bool) -> Result<Arc<CachedState>> {
        let OpenFilter { name, file, state: cached, .. } = &*self.filter;
        if !file.path().exists() {
            return Err(Error::no_filter(name));
        }
        let earlier = cached.load_full();
        let state = CachedState::new(&file.snapshot()?, keep_breaker.then_some(&earlier))?;
        state.log_new_faults(name, &earlier.info);
        cached.store(state.clone());
        Ok(state)
    }

    pub fn flush(&self) -> Result<()> {
        self.filter.file.flush()?;
        self.filter.unflushed.store(false, Relaxed);
        Ok(())
    }
}
