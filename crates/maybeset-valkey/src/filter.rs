//! The handle, and the calls that only a filter on Valkey has.

use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};

use maybeset::prelude::*;
use maybeset::sharding::{Blueprint, Unpacker};
use maybeset::{Error, PerProcess, Result};

use crate::locator::{self, Locator};
use crate::nodes::Known;
use crate::session::Session;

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
    known: Known,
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
    /// | `wait=N` | A change is acknowledged only once N replicas have it |
    /// | `timeout=30s` | How long a call goes on retrying, from 1 s to 10 minutes |
    /// | `cacert=FILE` | For `rediss://`, the certificates to trust in place of the system's |
    /// | `cert=FILE&key=FILE` | For `rediss://`, the client's certificate and key |
    ///
    /// Without a password, that in the environment variable `MAYBESET_PASSWORD` is used, if any.
    pub fn at(locator: &str) -> Result<Self> {
        let locator = Arc::new(Locator::parse(locator)?);
        Ok(Self { locator, known: Known::default(), idle: PerProcess::default() })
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

    pub(crate) fn session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let pool = self.idle.get_or(Mutex::default);
        let idle = || pool.lock().unwrap_or_else(PoisonError::into_inner);
        let session = idle().pop();
        let mut session = session.map_or_else(|| Session::new(&self.locator, &self.known), Ok)?;
        let result = work(&mut session);
        idle().push(session);
        result
    }

    /// Makes the filter if there is none: by default a `scalable` one at rate 1e-9, with shards for
    /// every primary. It never wipes one, and refuses one that differs from an option that is set.
    pub fn create(&self, options: &Options) -> Result<()> {
        let made = self.session(|session| {
            if session.current()?.is_some() {
                return Err(self.locator.exists());
            }
            let blueprint = Blueprint::new(&session.suited(&options.clone().or_growing())?)?;
            session.publish((blueprint, blueprint.shards_asked()), &blueprint.blank()?, None, false)
        });
        match made {
            Err(Error::Exists { .. }) => self.expect(options),
            made => made,
        }
    }

    /// The options for a filter that is to be built elsewhere and [uploaded](Self::upload) here: with
    /// shards for every primary, unless they name a count. It fails if the filter would be refused.
    pub fn prepare(&self, options: &Options) -> Result<Options> {
        self.session(|session| {
            let options = session.suited(options)?;
            let blueprint = Blueprint::new(&options)?;
            session.plan(blueprint, blueprint.shards_asked(), &blueprint.blank()?).map(|_| options)
        })
    }

    /// Puts a copy of `filter` there, a few strings at a time. Readers see the old filter or the whole
    /// new one. Unless told to `replace` one that is there already, it fails with [`Error::Exists`].
    ///
    /// A shard is at least one of the filter's segments of up to 1 MiB, so a small filter spreads over
    /// a cluster only if it was made with [`Options::shards`].
    pub fn upload(&self, filter: &impl Query, replace: bool) -> Result<()> {
        let (mut reader, writer) =
            std::io::pipe().map_err(|error| self.locator.failed("upload", error))?;
        let publish = move |session: &mut Session| {
            let reader: &mut dyn Read = &mut reader;
            let (bits, blueprint, contents) = Unpacker::new(reader, self.locator.path())?;
            session.publish((blueprint, blueprint.shards_asked()), &contents, Some(bits), replace)
        };
        std::thread::scope(|scope| {
            let publisher = scope.spawn(|| self.session(publish));
            let written = filter.write_to(writer);
            match publisher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                // The source failed, and it knows why.
                Err(Error::Io { action: "read", .. }) if written.is_err() => written,
                published => published,
            }
        })
    }

    /// A copy of it in memory, with every key that was stored when the call began.
    pub fn download(&self) -> Result<Filter> {
        let file = self.spool()?;
        Filter::load(file.path())
    }

    /// Deletes it whole, with whatever an interrupted copy has left.
    pub fn delete(&self) -> Result<()> {
        self.session(Session::delete)
    }

    /// Its file, under a temporary name. The header depends on all that follows it, so a file cannot
    /// be written in order.
    pub(crate) fn spool(&self) -> Result<tempfile::NamedTempFile> {
        let file = tempfile::NamedTempFile::new()
            .map_err(|error| self.locator.failed("hold a copy", error))?;
        self.session(|session| {
            session.on_current(|session, version| {
                session.download(version, file.as_file(), file.path())
            })
        })?;
        Ok(file)
    }
}

/// Whether the locators are spellings of one. Two nodes of one cluster are not known to be.
impl PartialEq for ValkeyFilter {
    fn eq(&self, other: &Self) -> bool {
        let place = |Self { locator, .. }: &Self| {
            let (host, port) = &locator.address;
            (host.replace("localhost", "127.0.0.1"), *port, locator.database, locator.name.clone())
        };
        place(self) == place(other)
    }
}

impl std::fmt::Debug for ValkeyFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ValkeyFilter").field(&self.locator()).finish()
    }
}
