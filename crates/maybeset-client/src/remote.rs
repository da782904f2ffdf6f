//! The handle, and the calls that only a filter on a server has.

use std::sync::atomic::Ordering::Relaxed;

use maybeset::prelude::*;
use maybeset::{Error, Key, Result};
use maybeset_valkey::ValkeyFilter;

use crate::http::Http;

/// A filter that a locator names: on a `maybeset serve` server, or on Valkey or Redis. Every call is a
/// request, so batches are far faster than single keys.
///
/// It takes the keys themselves, so it has no [`hasher`](Query::hasher). A large batch goes in several
/// requests; if a later one fails, the error is [`Error::Partial`]. If the connection breaks for good,
/// the request in flight may or may not have taken effect.
pub struct Remote(pub(crate) Backend);

pub(crate) enum Backend {
    Http(Http),
    Valkey(ValkeyFilter),
}

/// Calls the method of that name on either backend.
macro_rules! pass_on {
    ($remote:ident.$method:ident($($argument:ident),*)) => {
        match &$remote.0 {
            Backend::Http(http) => http.$method($($argument),*),
            Backend::Valkey(valkey) => valkey.$method($($argument),*),
        }
    };
}
pub(crate) use pass_on;

impl Remote {
    /// Whether text that names a filter is meant as a locator and not as a path.
    pub fn is_locator(name: &str) -> bool {
        Http::is_locator(name) || ValkeyFilter::is_locator(name)
    }

    /// The filter whose name ends the locator. This sends nothing.
    ///
    /// For `http://127.0.0.1:8080/seen`, the bearer token is that in the environment variable
    /// `MAYBESET_TOKEN`, if any. For `redis://127.0.0.1:6379/seen`, see [`ValkeyFilter::at`].
    pub fn at(locator: &str) -> Result<Self> {
        Ok(Self(match ValkeyFilter::is_locator(locator) {
            true => Backend::Valkey(ValkeyFilter::at(locator)?),
            false => Backend::Http(Http::at(locator)?),
        }))
    }

    /// Uses this bearer token, or on Valkey this password.
    #[must_use]
    pub fn token(self, token: impl Into<String>) -> Self {
        Self(match self.0 {
            Backend::Http(mut http) => {
                http.connection.token = Some(token.into());
                Backend::Http(http)
            }
            Backend::Valkey(valkey) => Backend::Valkey(valkey.password(token)),
        })
    }

    /// The locator that it was made with, without any password.
    pub fn locator(&self) -> &str {
        pass_on!(self.locator())
    }

    /// The filter, if it is on Valkey or Redis.
    pub fn as_valkey(&self) -> Option<&ValkeyFilter> {
        match &self.0 {
            Backend::Valkey(valkey) => Some(valkey),
            Backend::Http(_) => None,
        }
    }

    /// The filter, for what only one on a `maybeset serve` server can do.
    pub(crate) fn http(&self, action: &str) -> Result<&Http> {
        match &self.0 {
            Backend::Http(http) => Ok(http),
            Backend::Valkey(_) => {
                Err(self.refused(format!("a filter on Valkey or Redis cannot {action}")))
            }
        }
    }

    pub(crate) fn refused(&self, reason: String) -> Error {
        Error::refused(self.locator(), "unsupported", reason, None)
    }

    /// Makes the filter if there is none: by default a `scalable` one at rate 1e-9, which over HTTP is
    /// keyed. It never wipes one, and refuses one that differs from an option that is set.
    pub fn create(&self, options: &Options) -> Result<()> {
        pass_on!(self.create(options))
    }

    /// Puts a copy of `filter` there, in one step. Unless told to `replace` one that is there already,
    /// it fails with [`Error::Exists`].
    pub fn upload(&self, filter: &impl Query, replace: bool) -> Result<()> {
        pass_on!(self.upload(filter, replace))
    }

    /// A copy of it, in memory.
    pub fn download(&self) -> Result<Filter> {
        pass_on!(self.download())
    }

    /// Deletes it.
    pub fn delete(&self) -> Result<()> {
        pass_on!(self.delete())
    }

    /// Has the server put it on disk. Valkey and Redis go by their own settings.
    pub fn flush(&self) -> Result<()> {
        match &self.0 {
            Backend::Http(http) => http.flush(),
            Backend::Valkey(_) => Ok(()),
        }
    }

    /// Tells an HTTP server of keys that it reported and that are known to be absent.
    pub fn report_false_positives<K: Key>(&self, keys: &[K]) -> Result<()> {
        self.http("take reports")?.ask("/false-positives", keys, &mut Vec::new())
    }

    /// Whether the last answer was marked as degraded: reports show a rate well above the promise.
    pub fn is_degraded(&self) -> bool {
        matches!(&self.0, Backend::Http(http) if http.connection.degraded.load(Relaxed))
    }

    /// Inserts the absent keys only after `act` has dealt with them, as
    /// [`FilterFile::insert_after`] does, but without keeping others out: two clients may both act on
    /// one key. `info` is the filter's.
    #[doc(hidden)]
    pub fn insert_after<K: Key, E: From<Error>>(
        &self,
        info: &maybeset::Info,
        keys: &[K],
        act: impl FnOnce(&[bool]) -> Result<(), E>,
    ) -> Result<(), E> {
        if info.match_rule.covers() {
            let expected = "exact or url, as a lookup cannot tell an entry from one that covers it; claim the keys first";
            let value = info.match_rule.to_string();
            return Err(
                Error::Invalid { name: "match rule", value, expected: expected.into() }.into()
            );
        }
        // A small filter that compares keys the same way finds the repeats within the batch.
        let options = Options::new().keys(info.keys).match_rule(info.match_rule).keyed();
        let options =
            options.capacity(keys.len().max(1) as u64).rate((info.rate * 1e-3).max(1e-18));
        let first = Bloom::from_options(&options)?.insert_many(keys)?;
        let new: Vec<bool> = self
            .contains_many(keys)?
            .iter()
            .zip(first)
            .map(|(found, first)| first && !found)
            .collect();
        act(&new)?;
        let keys: Vec<&K> =
            keys.iter().zip(new).filter_map(|(key, new)| new.then_some(key)).collect();
        match self.insert_many_if_absent(&keys) {
            // The answers are for some of the keys only, and would be taken for the whole batch's.
            Err(Error::Partial { cause, .. }) => Err((*cause).into()),
            result => Ok(result.map(drop)?),
        }
    }
}

/// Whether the locators are spellings of one. Two names of one host are not known to be.
impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Backend::Http(a), Backend::Http(b)) => a.connection.has_route_of(&b.connection),
            (Backend::Valkey(a), Backend::Valkey(b)) => a == b,
            _ => false,
        }
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Remote").field(&self.locator()).finish()
    }
}
