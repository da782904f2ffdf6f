//! One open filter, with what each of its answers says about it.
//!
//! Lookups take no lock. Whatever needs the file's lock first waits for a [`Turn`], so that a queue
//! of writers holds no threads.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, Guard};
use axum::http::HeaderValue;
use maybeset::prelude::*;
use maybeset::{Breaker, Error, Estimate, Info};
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::log;
use crate::metrics::Usage;
use crate::name::Name;
use crate::refusal::{Refusal, Result};

/// A file can vanish, and a window's keys expire, under an unchanged version.
const RECHECK: Duration = Duration::from_millis(100);

pub struct Served {
    pub name: Name,
    pub file: FilterFile,
    pub usage: Usage,
    standing: ArcSwap<Standing>,
    turn: Arc<Mutex<()>>,
    unflushed: AtomicBool,
}

/// A filter's state at one version. It is kept, as an estimate takes as long as a thousand lookups.
pub struct Standing {
    pub info: Info,
    pub estimate: Estimate,
    /// The version and the estimated rate, as they are sent.
    pub version: HeaderValue,
    pub rate: HeaderValue,
    /// It lasts until the filter is replaced or cleared.
    pub breaker: Arc<Breaker>,
    identity: u64,
    taken: Instant,
}

/// Text that the server made itself, as a header's value.
pub fn header(text: String) -> HeaderValue {
    HeaderValue::try_from(text).expect("numbers are printable")
}

fn version_of(info: &Info) -> HeaderValue {
    header(format!("{:016x}", info.version.unwrap_or_default()))
}

impl Standing {
    fn of(file: &FilterFile, earlier: Option<&Self>) -> Result<Self> {
        let (identity, info, estimate) =
            (file.snapshot()?.identity(), file.info()?, file.quick_estimate()?);
        let breaker = match earlier.filter(|earlier| earlier.identity == identity) {
            Some(earlier) => earlier.breaker.clone(),
            None => Arc::new(Breaker::new(file)?),
        };
        let version = version_of(&info);
        let rate = header(json!(estimate.rate).to_string());
        Ok(Self { info, estimate, version, rate, breaker, identity, taken: Instant::now() })
    }

    /// Logs each fault that it has and that the `earlier` one had not.
    fn warn(&self, name: &Name, earlier: Option<&Self>) {
        let is_new = |has: fn(&Info) -> bool| {
            has(&self.info) && !earlier.is_some_and(|earlier| has(&earlier.info))
        };
        if is_new(|info| info.overfull) {
            log::warn("overfull", json!({"filter": **name, "capacity": self.info.capacity}));
        }
        if is_new(|info| info.may_have_lost_writes) {
            let advice =
                "add the recent keys again, then run `maybeset verify --accept-lost-writes`";
            log::warn("may_have_lost_writes", json!({"filter": **name, "advice": advice}));
        }
    }

    fn holds_for(&self, file: &FilterFile) -> Result<bool> {
        Ok(self.taken.elapsed() < RECHECK && file.info()?.version == self.info.version)
    }
}

impl Served {
    /// A file that the server may not write to is opened for lookups.
    pub fn open(name: Name, path: &Path) -> Result<Self> {
        use ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        let file = match FilterFile::open(path) {
            Err(Error::Io { source, .. })
                if matches!(source.kind(), PermissionDenied | ReadOnlyFilesystem) =>
            {
                FilterFile::open_read_only(path)
            }
            opened => opened,
        }?;
        let standing = Standing::of(&file, None)?;
        standing.warn(&name, None);
        Ok(Self {
            standing: ArcSwap::from_pointee(standing),
            name,
            file,
            usage: Usage::default(),
            turn: Arc::default(),
            unflushed: AtomicBool::new(false),
        })
    }

    /// The state as of the last change that was acknowledged, or a later one.
    pub fn standing(&self) -> Result<Guard<Arc<Standing>>> {
        let standing = self.standing.load();
        if standing.holds_for(&self.file)? {
            return Ok(standing);
        }
        // During a turn the version is provisional, and whoever has the turn renews the standing.
        let Ok(_turn) = self.turn.try_lock() else { return Ok(standing) };
        self.renew(true)?;
        Ok(self.standing.load())
    }

    /// For the holder of the turn.
    fn renew(&self, keep_breaker: bool) -> Result<()> {
        if !self.file.path().exists() {
            return Err(Refusal::no_filter(&self.name));
        }
        let earlier = self.standing.load();
        let standing = Standing::of(&self.file, keep_breaker.then_some(&**earlier))?;
        standing.warn(&self.name, Some(&earlier));
        self.standing.store(Arc::new(standing));
        Ok(())
    }

    pub async fn turn(self: &Arc<Self>) -> Turn {
        Turn { served: self.clone(), _held: self.turn.clone().lock_owned().await }
    }

    pub fn blocking_turn(self: &Arc<Self>) -> Turn {
        Turn { served: self.clone(), _held: self.turn.clone().blocking_lock_owned() }
    }

    pub fn is_unflushed(&self) -> bool {
        self.unflushed.load(Relaxed)
    }
}

/// The right to use a filter's lock. Its methods block, as another process may hold that.
pub struct Turn {
    pub served: Arc<Served>,
    _held: OwnedMutexGuard<()>,
}

impl Turn {
    pub fn standing(&self) -> Result<Arc<Standing>> {
        if !self.served.standing.load().holds_for(&self.served.file)? {
            self.served.renew(true)?;
        }
        Ok(self.served.standing.load_full())
    }

    /// Makes a change, and with `flush` puts it on disk. One that fails may have been made in part.
    pub fn change<T>(
        &self,
        flush: bool,
        change: impl FnOnce(&FilterFile) -> maybeset::Result<T>,
    ) -> Result<T> {
        let result = change(&self.served.file);
        if !matches!(result, Err(Error::ReadOnly { .. })) {
            self.served.unflushed.store(true, Relaxed);
            if flush {
                self.flush()?;
            }
        }
        self.served.renew(true)?;
        Ok(result?)
    }

    /// Starts afresh after the filter was replaced or cleared.
    pub fn restart(&self) -> Result<()> {
        self.served.renew(false)
    }

    pub fn flush(&self) -> Result<()> {
        self.served.file.flush()?;
        self.served.unflushed.store(false, Relaxed);
        Ok(())
    }

    /// Does `work` with other processes' writers kept out, and tells it the version. While one of
    /// them has its turn the version differs, even if nothing comes to change.
    pub fn at_rest<T>(&self, work: impl FnOnce(HeaderValue) -> Result<T>) -> Result<T> {
        let Served { name, file, .. } = &*self.served;
        let lock = File::open(file.path()).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Refusal::no_filter(name),
            _ => Refusal::io("open the filter")(error),
        })?;
        lock.lock_shared().map_err(Refusal::io("lock the filter"))?;
        work(version_of(&file.info()?))
    }
}
