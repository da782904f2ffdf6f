//! [`ValkeyFilter`], and the calls that only a filter on Valkey has.

use std::io::{ErrorKind, Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use maybeset::integration::sharded::{ShardedSpec, StreamReader};
use maybeset::integration::{Backend, PerProcess};
use maybeset::{Error, Filter, Options, Query, Result};

use crate::ended_claims::EndedClaims;
use crate::history::History;
use crate::locator::{self, Locator};
use crate::nodes::KnownNodes;
use crate::session::Session;
use crate::staging::Purpose;

/// A filter on a Valkey or Redis server or cluster: a `bloom`, a `scalable` or a `window`.
///
/// Every call takes a round trip or a few, so batches are far faster than single keys. Threads may
/// share a handle, and each gets connections of its own, as does a forked child.
///
/// A call follows moving slots and failovers until the locator's timeout. If it then fails, the keys in
/// flight may or may not have been stored. After any other failure, [`Error::Partial`] and
/// [`Error::Scattered`] name every key that was stored as new.
pub struct ValkeyFilter {
    pub(crate) locator: Arc<Locator>,
    pub(crate) known: Arc<KnownNodes>,
    pub(crate) claims_ended: EndedClaims,
    /// The sessions that no call is using.
    idle: PerProcess<Mutex<Vec<Session>>>,
}

impl ValkeyFilter {
    /// Whether text that names a filter starts with `redis://`, `rediss://`, `valkey://` or `valkeys://`.
    pub fn is_locator(name: &str) -> bool {
        locator::uses_tls(name).is_some()
    }

    /// The filter at `redis://[user:password@]host[:port]/[database/]name[?options]`, where the host is
    /// a single server or any node of a cluster. This sends nothing.
    ///
    /// | Option | Meaning |
    /// | --- | --- |
    /// | `wait=N` | A change is acknowledged only once N replicas have it. Default: all that are connected |
    /// | `timeout=30s` | How long a call goes on retrying, from 10 ms to 10 minutes |
    /// | `allow=replica` | The host may be a replica, whose lookups lag behind its primary |
    /// | `allow=eviction` | A filter may be made on a server that evicts keys |
    /// | `cacert=FILE` | For `rediss://`, the certificates to trust in place of the system's |
    /// | `cert=FILE&key=FILE` | For `rediss://`, the client's certificate and key |
    ///
    /// Without a password, that in the environment variable `MAYBESET_PASSWORD` is used, if any.
    pub fn at(locator: &str) -> Result<Self> {
        Ok(Self::new(Locator::parse(locator)?, KnownNodes::default()))
    }

    pub(crate) fn new(locator: Locator, known: KnownNodes) -> Self {
        let (claims_ended, idle) = Default::default();
        Self { locator: Arc::new(locator), known: Arc::new(known), claims_ended, idle }
    }

    /// Uses this password.
    #[must_use]
    pub fn password(mut self, password: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.locator).password = Some(password.into());
        Self { idle: PerProcess::default(), ..self }
    }

    /// The locator that it was made with, without its password.
    pub fn locator(&self) -> &str {
        &self.locator.shown
    }

    pub(crate) fn session<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T, E>,
    ) -> Result<T, E> {
        let pool = self.idle.get_or(Mutex::default);
        let idle = || pool.lock().unwrap_or_else(PoisonError::into_inner);
        let session = idle().pop();
        let mut session = session.map_or_else(|| Session::new(&self.locator, &self.known), Ok)?;
        let result = work(&mut session);
        let was_lost_whole = result.is_ok() && self.has_started_afresh(&session.history);
        self.known.was_lost_whole.fetch_or(was_lost_whole, Relaxed);
        if let Some(lost) = session.saw_lost_writes() {
            self.known.has_seen_lost_writes.store(lost, Relaxed);
        }
        idle().push(session);
        self.known.has_served.fetch_or(result.is_ok(), Relaxed);
        result
    }

    /// Notes the history that a call has found, and compares it with the one before.
    fn has_started_afresh(&self, history: &str) -> bool {
        if history.is_empty() || **self.known.history.load() == history {
            return false;
        }
        let earlier = History::read(&self.known.history.swap(history.to_owned().into()));
        History::read(history).zip(earlier).is_some_and(|(new, old)| new.starts_afresh_after(&old))
    }

    /// Makes the filter if there is none: by default a `scalable` one at rate 1e-9, with shards for
    /// every primary. It never wipes one, and refuses one that differs from an option that is set.
    pub fn create(&self, options: &Options) -> Result<()> {
        match self.create_new(options) {
            Err(Error::Exists { .. }) => self.expect(options),
            made => made,
        }
    }

    /// Does what [`create`](Self::create) does, but fails with [`Error::Exists`] if there is a filter.
    pub fn create_new(&self, options: &Options) -> Result<()> {
        self.session(|session| {
            if session.current()?.is_some() {
                return Err(self.locator.exists());
            }
            let spec =
                ShardedSpec::new(&session.with_default_shards(&options.clone().or_growing())?)?;
            session.publish(
                spec.clone(),
                spec.shards_asked(),
                &spec.blank()?,
                None,
                Purpose::Create,
            )
        })
    }

    /// The options for a filter that is to be built elsewhere and [uploaded](Self::upload) here: with
    /// shards for every primary, unless they name a count. It fails if the filter would be refused.
    pub fn prepare(&self, options: &Options) -> Result<Options> {
        self.session(|session| {
            let options = session.with_default_shards(options)?;
            let spec = ShardedSpec::new(&options)?;
            session.plan(spec.clone(), spec.shards_asked(), &spec.blank()?).map(|_| options)
        })
    }

    /// Puts a copy of `filter` there, a few strings at a time. Readers see the old filter or the whole
    /// new one. Unless told to `replace` one that is there already, it fails with [`Error::Exists`].
    ///
    /// A shard is at least one of the filter's segments of up to 1 MiB, so a small filter spreads over
    /// a cluster only if it was made with [`Options::shards()`].
    pub fn upload(&self, filter: &impl Query, replace: bool) -> Result<()> {
        self.upload_file(|writer| filter.write_to(writer), replace)
    }

    /// [`upload`](Self::upload) for the filter whose file `write` writes.
    pub fn upload_file(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
        replace: bool,
    ) -> Result<()> {
        self.publish_file(write, if replace { Purpose::Replace } else { Purpose::Create })
    }

    pub(crate) fn publish_file(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
        purpose: Purpose,
    ) -> Result<()> {
        let (mut reader, mut writer) =
            std::io::pipe().map_err(|error| self.locator.failed("upload", error))?;
        let publish = move |session: &mut Session| {
            let reader: &mut dyn Read = &mut reader;
            let (bits, spec, contents) = StreamReader::new(reader, self.locator.path())?;
            session.publish(spec.clone(), spec.shards_asked(), &contents, Some(bits), purpose)
        };
        std::thread::scope(|scope| {
            let publisher = scope.spawn(|| self.session(publish));
            let written = write(&mut writer);
            drop(writer);
            let published =
                publisher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            match published {
                // The stream ended early because the source failed, and the source knows why.
                Err(Error::Io { source, .. })
                    if source.kind() == ErrorKind::UnexpectedEof && written.is_err() =>
                {
                    written
                }
                published => published,
            }
        })
    }

    /// A copy of it in memory, with every key that was stored when the call began.
    pub fn download(&self) -> Result<Filter> {
        self.to_memory()
    }

    /// Deletes it whole, with whatever an interrupted copy has left.
    pub fn delete(&self) -> Result<()> {
        self.session(Session::delete)
    }

    /// Deletes it if a server has noted an expiry that has passed. A filter that has just taken its place stays.
    pub fn delete_if_expired(&self) -> Result<()> {
        self.session(|session| match session.current()? {
            Some(id) if session.has_expired(&id)? => session.retire(&id),
            _ => Ok(()),
        })
    }
}

/// A clone makes connections of its own.
impl Clone for ValkeyFilter {
    fn clone(&self) -> Self {
        Self {
            locator: self.locator.clone(),
            known: self.known.clone(),
            claims_ended: EndedClaims::default(),
            idle: PerProcess::default(),
        }
    }
}

/// Whether the locators are spellings of one. Two nodes of one cluster are not known to be.
impl PartialEq for ValkeyFilter {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl std::fmt::Debug for ValkeyFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ValkeyFilter").field(&self.locator()).finish()
    }
}
