//! Looking keys up, and what comes with the answers.

use std::sync::Arc;

use maybeset::integration::{AsBackend, GuardStatus, Notes};
use maybeset::prelude::*;
use maybeset::{Code, Key, Keys, Matches};
use serde_json::json;

use super::edge::LastSync;
use super::error::{Error, Result};
use super::open_filter::{CachedState, OpenFilter};
use super::source::Source;
use crate::log;

/// What comes with each answer, so that the client can judge how far to trust it.
#[derive(Clone)]
pub struct Metadata {
    pub state: Arc<CachedState>,
    /// On an edge copy, a sync that the filter is no older than.
    pub sync: Option<Arc<LastSync>>,
}

impl Metadata {
    /// An edge copy gives its origin's version.
    pub fn version(&self) -> &str {
        self.sync.as_ref().map_or(&self.state.version, |sync| &sync.version)
    }

    pub fn is_degraded(&self) -> bool {
        self.state.breaker.is_open() || self.sync.as_ref().is_some_and(|sync| sync.degraded)
    }

    /// On an edge copy, the seconds since the last sync.
    pub fn age(&self) -> Option<f64> {
        self.sync.as_ref().map(|sync| sync.age().as_millis() as f64 / 1000.0)
    }
}

/// A filter that is ready for lookups, which take no lock.
pub struct Reader<'a> {
    pub filter: &'a OpenFilter,
    pub source: Source,
    pub metadata: Metadata,
}

impl<'a> Reader<'a> {
    /// It may block, to reopen a file that was replaced.
    pub(super) fn new(filter: &'a Arc<OpenFilter>, sync: Option<Arc<LastSync>>) -> Result<Self> {
        let source = filter.source()?;
        Ok(Self { filter, source, metadata: Metadata { state: filter.state()?, sync } })
    }

    /// Its kind and its notes. For a file they are those of the very filter that answers.
    pub fn kind_and_notes(&self) -> Result<(Kind, Notes)> {
        Ok(match &self.source {
            Source::File(snapshot) => (snapshot.kind(), self.source.backend().notes()?),
            Source::Remote(_) => (self.metadata.state.info.kind, self.metadata.state.notes),
        })
    }

    /// On an edge copy, this waits the few milliseconds for which a sync sets bits.
    fn between_syncs<T>(&self, look_up: impl FnOnce(&Source) -> T) -> T {
        let _held = self.metadata.sync.as_ref().map(|_| self.filter.updating.read());
        look_up(&self.source)
    }

    pub fn check_one(&self, key: impl Key) -> Result<bool> {
        let found = self.between_syncs(|source| source.contains(key))?;
        self.count_lookups(&[found]);
        Ok(found)
    }

    pub fn check(&self, keys: &[impl Key]) -> Result<Vec<bool>> {
        let found = self.between_syncs(|source| source.contains_many(keys))?;
        self.count_lookups(&found);
        Ok(found)
    }

    pub fn matches(&self, texts: &[&[u8]]) -> Result<Matches> {
        let matches = self.between_syncs(|source| source.matches(texts))?;
        let has_match = |text| matches.overlapping(text).next().is_some();
        self.count_lookups(&Vec::from_iter((0..texts.len()).map(has_match)));
        Ok(matches)
    }

    /// Checks keys, and gives what a guard must know of the filter that answered. An edge copy serves no guard.
    pub fn check_for_guard(&self, keys: &[impl Key]) -> Result<(Vec<bool>, GuardStatus)> {
        if self.metadata.sync.is_some() {
            let message = "this is an edge copy, which may lack the newest keys and so cannot guard a \
                           database; use its origin";
            return Err(Error::new(Code::Unsupported, message));
        }
        if let Source::File(snapshot) = &self.source {
            return Ok((self.check(keys)?, snapshot.guard_status()?));
        }
        let (guarding, mut found) = (self.filter.guarding()?, vec![false; keys.len()]);
        let status = Keys::with(keys, |keys| guarding.look_up(keys, &mut found))?;
        self.count_lookups(&found);
        Ok((found, status))
    }

    pub fn count(&self, keys: &[impl Key]) -> Result<Vec<u32>> {
        Ok(self.source.count_many(keys)?)
    }

    fn count_lookups(&self, found: &[bool]) {
        self.metadata.state.breaker.absent(self.filter.traffic.count_lookups(found));
    }

    /// Tells the breaker of each key that the filter does report, and says which ones counted. It
    /// blocks, as it takes the breaker's lock and may log.
    pub fn report_false_positives(&self, keys: &[impl Key]) -> Result<Vec<bool>> {
        let CachedState { breaker, info, .. } = &*self.metadata.state;
        let was_open = breaker.is_open();
        let mut counted = self.source.contains_many(keys)?;
        for (key, counted) in keys.iter().zip(&mut counted) {
            *counted = *counted && breaker.false_positive(key)?;
        }
        if breaker.is_open() && !was_open {
            let (name, observed) = (&*self.filter.name, breaker.observed().rate);
            let fields = json!({"filter": name, "observed_rate": observed, "rate": info.rate});
            log::warn("degraded", fields);
        }
        Ok(counted)
    }
}
