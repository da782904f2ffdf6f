//! Making a guard's filter again from the database's keys, while lookups go on.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::{ActiveFilter, Guard};
use crate::backend::{Handle, Insert, Query};
use crate::keys::digest::random;
use crate::keys::{HashedKey, HashedKeyBytes, Hasher, Key};
use crate::kinds::engine::STRIP;
use crate::kinds::{Filter, Static};
use crate::sys;
use crate::types::options::Secret;
use crate::types::{Error, Info, Kind, Options, Result};

/// Takes the database's keys during [`Guard::rebuild`].
///
/// The filter can be sized only once they are counted, so their hashes wait in a temporary file, at
/// 24 bytes each.
#[derive(Debug)]
pub struct Rebuild {
    hasher: Hasher,
    spool: BufWriter<File>,
    count: u64,
}

/// What an add needs to know of a rebuild that is under way.
pub(super) struct RunningRebuild {
    hasher: Hasher,
    thread: ThreadId,
    /// The keys added meanwhile. `None` for a file, whose lock holds adds back instead.
    added: Option<Vec<HashedKey>>,
    /// Some keys could not be noted, so the new filter lacks them.
    is_invalid: bool,
}

/// Rebuilds go on until this is dropped. See [`Guard::rebuild_every`].
#[derive(Debug)]
#[must_use = "dropping it stops the rebuilds"]
pub struct Schedule {
    _until_dropped: Sender<()>,
}

fn spool_failed(error: std::io::Error) -> Error {
    Error::io("hold the keys of a rebuild", &std::env::temp_dir())(error)
}

impl RunningRebuild {
    /// Notes that keys are missing, and says whether this thread is the one that rebuilds.
    pub(super) fn invalidate(&mut self) -> bool {
        self.is_invalid = true;
        self.thread == thread::current().id()
    }

    pub(super) fn note<K: Key>(&mut self, keys: &[K]) -> Result<()> {
        match &mut self.added {
            Some(added) => {
                self.hasher.check_all(keys)?;
                for key in keys {
                    added.push(self.hasher.hash(key)?);
                }
                Ok(())
            }
            None if self.thread == thread::current().id() => Err(from_inside("add")),
            None => Ok(()),
        }
    }
}

fn from_inside(call: &str) -> Error {
    Error::invalid("call of", call, "none from inside a rebuild, which it would wait for")
}

impl Rebuild {
    /// Takes some of the keys. Repeats are fine, except that each takes room in a `cuckoo` filter.
    pub fn add_many<K: Key>(&mut self, keys: &[K]) -> Result<()> {
        for (index, key) in keys.iter().enumerate() {
            let hashed = self.hasher.hash(key).map_err(|error| error.at(index))?;
            self.spool.write_all(hashed.to_bytes().as_flattened()).map_err(spool_failed)?;
        }
        self.count += keys.len() as u64;
        Ok(())
    }

    /// A filter with these options, with room for a fifth more than these keys if that is larger.
    fn finish(self, mut options: Options) -> Result<Filter> {
        let mut spool =
            self.spool.into_inner().map_err(|error| spool_failed(error.into_error()))?;
        spool.rewind().map_err(spool_failed)?;
        let mut spool = BufReader::new(spool);
        let mut replay = |take: &mut dyn FnMut(&[HashedKey]) -> Result<()>| {
            (0..self.count).step_by(STRIP).try_for_each(|done| {
                let mut bytes = vec![[[0; 8]; 3]; STRIP.min((self.count - done) as usize)];
                spool
                    .read_exact(bytes.as_flattened_mut().as_flattened_mut())
                    .map_err(spool_failed)?;
                take(&bytes.into_iter().map(HashedKey::from_bytes).collect::<Vec<_>>())
            })
        };
        if options.kind == Some(Kind::Static) {
            let mut builder = Static::from_options([""; 0], &options)?.builder();
            replay(&mut |keys| builder.extend(keys))?;
            return builder.finish().map(Filter::Static);
        }
        let needed = Options::new().sized_for(self.count).planned_capacity();
        options.capacity = options.capacity.max(needed);
        let filter = Filter::from_options(&options)?;
        replay(&mut |keys| filter.insert_many(keys).map(drop))?;
        Ok(filter)
    }
}

/// Ends the noting of adds, however the rebuild ends.
struct EndOfRebuild<'a>(&'a Guard);

impl Drop for EndOfRebuild<'_> {
    fn drop(&mut self) {
        *self.0.running.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

impl Guard {
    /// Makes a new filter under a fresh secret, large enough for the keys, swaps it in and closes the
    /// breaker. If anything fails, the old one stays.
    ///
    /// `keys` must give every key of the database, from a query that it starts itself. Lookups never
    /// wait, and keys that are added meanwhile are kept. With a file, those adds wait until the end, in
    /// every process; the new file is readable by its owner alone.
    pub fn rebuild<E: From<Error>>(
        &self,
        keys: impl FnOnce(&mut Rebuild) -> Result<(), E>,
    ) -> Result<(), E> {
        let running = || self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let thread = thread::current().id();
        if running().as_ref().is_some_and(|running| running.thread == thread) {
            return Err(from_inside("rebuild").into());
        }
        let _alone = self.one_rebuild.lock().unwrap_or_else(PoisonError::into_inner);
        let _ending = EndOfRebuild(self);
        let build = |old: &Info, added: Option<Vec<HashedKey>>| -> Result<Filter, E> {
            let options =
                Options { seed: None, secret: Some(Secret(random()?)), ..old.options().keyed() };
            let hasher = options.definition().spec(&options)?.hasher;
            *running() = Some(RunningRebuild { hasher, thread, added, is_invalid: false });
            let spool = BufWriter::new(sys::file::scratch().map_err(spool_failed)?);
            let mut rebuild = Rebuild { hasher, spool, count: 0 };
            keys(&mut rebuild)?;
            Ok(rebuild.finish(options)?)
        };
        let old = self.active.load_full();
        if let Some(shared) = old.shared() {
            let (mut build, mut failure) = (Some(build), None);
            shared.replace_with(&mut |old| {
                build.take()?(old, None).map_err(|error| failure = Some(error)).ok()
            })?;
            if let Some(error) = failure {
                return Err(error);
            }
        } else {
            let new =
                ActiveFilter::new(Handle::new(build(&old.filter.info()?, Some(Vec::new()))?))?;
            // Adds wait from here until the swap.
            let mut running = running();
            if let Some(RunningRebuild { added, is_invalid, .. }) = running.take() {
                new.bypassed.store(is_invalid, Relaxed);
                if let Some(added) = added.filter(|added| !added.is_empty()) {
                    new.filter.insert_many(&added)?;
                }
            }
            self.active.store(Arc::new(new));
        }
        self.counts.rebuilds.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Starts a thread that [rebuilds](Self::rebuild) after each `period`, and tells `failed` of each
    /// attempt that fails.
    pub fn rebuild_every<E: From<Error>>(
        self: &Arc<Self>,
        period: Duration,
        mut keys: impl FnMut(&mut Rebuild) -> Result<(), E> + Send + 'static,
        mut failed: impl FnMut(E) + Send + 'static,
    ) -> Schedule {
        let (guard, (until_dropped, stop)) = (Arc::downgrade(self), channel());
        thread::spawn(move || {
            while stop.recv_timeout(period) == Err(RecvTimeoutError::Timeout)
                && let Some(guard) = guard.upgrade()
            {
                guard.rebuild(&mut keys).unwrap_or_else(&mut failed);
            }
        });
        Schedule { _until_dropped: until_dropped }
    }
}
