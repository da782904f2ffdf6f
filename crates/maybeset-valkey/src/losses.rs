//! Holding the filter's history against its servers, and keeping it up to date.

use std::collections::HashMap;

use maybeset::Result;
use maybeset::integration::Trust;
use redis::FromRedisValue;

use crate::history::{History, Primaries, SERVERS, Server, Verdict};
use crate::request::Request;
use crate::session::{Abort, Session};
use crate::version::Version;

impl Session {
    /// The primaries now. A replica stands for its primary, and gives nothing if that does not answer.
    fn primaries(&mut self, version: &Version) -> Result<Option<Primaries>> {
        let keys = || [&self.meta].into_iter().chain(&version.states);
        let mut slots: Vec<u16> = keys().map(|key| key.slot).collect();
        let held = slots.len();
        if self.nodes.is_cluster {
            // Only a request for a key finds out for certain who has it.
            let mut requests: Vec<_> = keys().map(|key| Request::read("EXISTS", key)).collect();
            self.nodes.forget_owners();
            slots.extend(self.nodes.primaries()?.iter().map(|slots| slots[0]));
            requests.extend(slots[held..].iter().map(|&slot| Request::at(slot, "PING")));
            self.nodes.exchange(&requests)?;
        }
        let mut primaries = Primaries { holders: Vec::new(), others: Vec::new() };
        let mut seen = Vec::new();
        for (index, slot) in slots.into_iter().enumerate() {
            let owner = self.nodes.owner(slot);
            if seen.contains(&owner) {
                continue;
            }
            seen.push(owner);
            let status = self.nodes.status(slot).and_then(|own| match &own.replication.primary {
                Some(primary) => self.nodes.status_at(primary),
                None => Some(own.clone()),
            });
            match status {
                Some(status) if index < held => primaries.holders.push((slot, status)),
                Some(status) => primaries.others.push(status),
                None if index < held => return Ok(None),
                None => {}
            }
        }
        Ok(Some(primaries))
    }

    /// The version's history as of the last check. A filter from the first release starts without one.
    fn history(&self, version: &Version) -> History {
        let read = History::read(&self.history);
        let is_garbled = read.is_none() && !self.history.is_empty();
        read.filter(|history| history.version == version.id).unwrap_or_else(|| History {
            version: version.id.clone(),
            may_have_lost_writes: version.may_have_lost_writes || is_garbled,
            trust: Trust::Unknown,
            servers: Vec::new(),
        })
    }

    /// The entries for the primaries that hold a version.
    fn entries(&mut self, primaries: &Primaries, earlier: Option<&History>) -> Result<Vec<Server>> {
        let mut servers = Vec::new();
        for (slot, status) in &primaries.holders {
            let syncs_writes =
                if status.has_append_only_file { self.syncs_writes(*slot)? } else { Some(false) };
            let earlier = earlier.and_then(|history| history.entry(status));
            servers.push(Server::new(status, earlier, syncs_writes));
        }
        Ok(servers)
    }

    /// Whether a node syncs its append-only file before each answer, if it will tell.
    fn syncs_writes(&mut self, slot: u16) -> Result<Option<bool>> {
        let request = Request::at(slot, "CONFIG").arg("GET").arg("*append*");
        let reply = self.nodes.exchange(&[request])?.pop().unwrap_or_default();
        Ok(HashMap::<String, String>::from_redis_value(reply).ok().map(|settings| {
            let needs = [
                ("appendonly", "yes"),
                ("appendfsync", "always"),
                ("no-appendfsync-on-rewrite", "no"),
            ];
            needs.iter().all(|&(name, value)| settings.get(name).is_some_and(|set| set == value))
        }))
    }

    /// A history that starts now.
    pub(crate) fn new_history(
        &mut self,
        version: &Version,
        lost: bool,
        trust: Trust,
    ) -> Result<History> {
        let servers = match self.primaries(version)? {
            Some(primaries) => self.entries(&primaries, None)?,
            None => Vec::new(),
        };
        Ok(History { version: version.id.clone(), may_have_lost_writes: lost, trust, servers })
    }

    fn verdict(&self) -> Option<&Verdict> {
        self.verdict.as_ref().filter(|verdict| verdict.changes == self.nodes.changes)
    }

    /// What the last call found, unless it failed.
    pub(crate) fn saw_lost_writes(&self) -> Option<bool> {
        self.verdict.as_ref().map(|verdict| verdict.may_have_lost_writes)
    }

    /// Whether the version may have lost writes on any of the nodes that have answered so far.
    pub(crate) fn may_have_lost_writes(&mut self, version: &Version) -> Result<bool, Abort> {
        self.check()?;
        if let Some(verdict) = self.verdict() {
            return Ok(verdict.may_have_lost_writes);
        }
        let primaries = self.primaries(version)?;
        let history = self.history(version);
        let may_have_lost_writes = primaries.is_none_or(|primaries| history.shows_loss(&primaries));
        let (changes, trust) = (self.nodes.changes, history.trust);
        self.verdict = Some(Verdict { changes, may_have_lost_writes, trust, is_recorded: false });
        Ok(may_have_lost_writes)
    }

    /// The version's trust, given what [`Self::may_have_lost_writes`] finds.
    pub(crate) fn trust(&mut self, version: &Version) -> Result<Trust, Abort> {
        let least =
            if self.may_have_lost_writes(version)? { Trust::Incomplete } else { Trust::Unknown };
        Ok(self.verdict.as_ref().map_or(Trust::Incomplete, |verdict| verdict.trust).max(least))
    }

    pub(crate) fn raise_trust(&mut self, version: &Version, trust: Trust) -> Result<(), Abort> {
        self.check()?;
        loop {
            let old = self.history(version);
            if self.store_history(version, &History { trust: old.trust.max(trust), ..old })? {
                return Ok(());
            }
        }
    }

    /// Must come between a write and its acknowledgement, so that the history names the server that took
    /// it.
    pub(crate) fn record_servers(&mut self, version: &Version) -> Result<(), Abort> {
        while !self.verdict().is_some_and(|verdict| verdict.is_recorded) {
            let primaries = self.primaries(version)?;
            let primaries =
                primaries.ok_or_else(|| self.locator.refused("its host is a replica"))?;
            let (old, changes) = (self.history(version), self.nodes.changes);
            let may_have_lost_writes = old.shows_loss(&primaries);
            let servers = self.entries(&primaries, Some(&old))?;
            let new = History { may_have_lost_writes, servers, ..old };
            if self.store_history(version, &new)? {
                self.verdict = Some(Verdict {
                    changes,
                    may_have_lost_writes,
                    trust: new.trust,
                    is_recorded: true,
                });
            }
        }
        Ok(())
    }

    pub(crate) fn accept_lost_writes(&mut self, version: &Version) -> Result<(), Abort> {
        self.check()?;
        loop {
            let new = self.new_history(version, false, self.history(version).trust)?;
            if self.store_history(version, &new)? {
                return Ok(());
            }
        }
    }

    /// Says `false` if another client has changed the history meanwhile.
    fn store_history(&mut self, version: &Version, history: &History) -> Result<bool, Abort> {
        let new = history.to_string();
        if new != self.history {
            let stored = self.swap_field(version, SERVERS, self.history.clone(), &new)?;
            self.take_history(stored);
        }
        Ok(new == self.history)
    }

    /// Notes the history that the metadata holds now.
    pub(crate) fn take_history(&mut self, text: String) {
        if text != self.history {
            self.nodes.expect_replicas(History::read(&text));
            (self.history, self.verdict) = (text, None);
        }
    }
}
