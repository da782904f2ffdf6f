//! The handle, and the calls that only a filter on a server has.

use std::io::Seek;
use std::sync::atomic::Ordering::Relaxed;

use maybeset::prelude::*;
use maybeset::{Error, Key, Result};
use ureq::http::Method;

use crate::connection::Connection;

/// A filter on a server. Every call is a request, so batches are far faster than single keys.
///
/// The server hashes the keys, so it has no [`hasher`](Query::hasher). A large batch goes in several
/// requests; if a later one fails, the error is [`Error::Partial`]. If the connection breaks, the
/// request in flight may or may not have taken effect.
pub struct Remote {
    pub(crate) connection: Connection,
}

impl Remote {
    /// Whether text that names a filter is meant as a locator and not as a path.
    pub fn is_locator(name: &str) -> bool {
        let scheme = name.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https"))
    }

    /// The filter whose name ends the locator, as in `http://127.0.0.1:8080/seen`. This sends nothing.
    /// The bearer token is that in the environment variable `MAYBESET_TOKEN`, if any.
    pub fn at(locator: &str) -> Result<Self> {
        Ok(Self { connection: Connection::new(locator)? })
    }

    /// Uses this bearer token.
    #[must_use]
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.connection.token = Some(token.into());
        self
    }

    /// The locator that it was made with.
    pub fn locator(&self) -> &str {
        &self.connection.locator
    }

    /// Makes the filter if there is none: by default a keyed `scalable` one at rate 1e-9. It never
    /// wipes one, and refuses one that differs from an option that is set.
    pub fn create(&self, options: &Options) -> Result<()> {
        self.connection.json(Method::PUT, "", Some(options.to_json().into())).map(drop)
    }

    /// Puts a copy of `filter` there, in one step. Unless told to `replace` one that is there already,
    /// it fails with [`Error::Exists`].
    pub fn upload(&self, filter: &impl Query, replace: bool) -> Result<()> {
        let failed = |error| self.connection.failed("hold a copy to upload", error);
        let mut copy = tempfile::tempfile().map_err(failed)?;
        filter.write_to(&mut copy)?;
        copy.rewind().map_err(failed)?;
        // So that a refusal comes before the body is sent, and can be read.
        let request =
            self.connection.request(Method::PUT, "/snapshot").header("Expect", "100-continue");
        let request = if replace { request } else { request.header("If-None-Match", "*") };
        Ok(self.connection.send(request, copy).map(drop)?)
    }

    /// A verified copy of it, in memory.
    pub fn download(&self) -> Result<Filter> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes)?;
        Filter::from_bytes(&bytes)
    }

    /// Deletes it.
    pub fn delete(&self) -> Result<()> {
        self.connection.json(Method::DELETE, "", None).map(drop)
    }

    /// Has the server put it on disk.
    pub fn flush(&self) -> Result<()> {
        self.connection.json(Method::POST, "/flush", Some(serde_json::json!({}))).map(drop)
    }

    /// Tells the server of keys that it reported and that are known to be absent.
    pub fn report_false_positives<K: Key>(&self, keys: &[K]) -> Result<()> {
        self.ask("/false-positives", keys, &mut Vec::new())
    }

    /// Whether the last answer was marked as degraded: reports show a rate well above the promise.
    pub fn is_degraded(&self) -> bool {
        self.connection.degraded.load(Relaxed)
    }

    /// Inserts the absent keys only after `act` has dealt with them, as
    /// [`FilterFile::insert_after`] does, but without keeping others out: two clients may both act on
    /// one key. `info` is the filter's.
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
        self.connection.has_route_of(&other.connection)
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Remote").field(&self.locator()).finish()
    }
}
