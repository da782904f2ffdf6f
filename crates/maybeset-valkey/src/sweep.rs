//! Deleting the versions that are no longer in use.

use std::collections::HashMap;

use maybeset::Result;

use crate::request::{KeyName, Request};
use crate::scripts;
use crate::session::Session;
use crate::shard::{LAYERS, Shard};
use crate::staging::LEASE_MILLIS;
use crate::version::{NOTES, RETIRED, VERSION, Version};

impl Session {
    /// Deletes the filter, and whatever an interrupted copy or an eviction has left of one.
    pub(crate) fn delete(&mut self) -> Result<()> {
        let current = self.current()?;
        // If another is published in between, that counts as coming after the delete.
        self.retire(current.as_deref().unwrap_or(""))?;
        self.unlink(&[self.beside_meta("writes")])?;
        match self.delete_orphans()? || current.is_some() {
            true => Ok(()),
            false => Err(self.locator.not_found()),
        }
    }

    /// Deletes the version with this id, if it is still the current one.
    pub(crate) fn retire(&mut self, id: &str) -> Result<()> {
        let switch = Request::script(scripts::SWITCH, &self.meta, &[self.records_key()]).arg("");
        self.nodes.ask_one::<()>(switch.arg(id).arg(0))?;
        self.sweep()
    }

    /// For when there is no filter. If one has lost its metadata, this refuses to start afresh, unless
    /// told to `replace` it.
    pub(crate) fn deal_with_remains(&mut self, replace: bool) -> Result<()> {
        if replace {
            return self.delete_orphans().map(drop);
        }
        let orphans = self.orphans()?;
        let requests: Vec<_> = orphans.iter().map(|key| Request::read("PTTL", key)).collect();
        // A key that is on a lease was never part of a filter, and one that is gone was being deleted.
        let lasts = |&life: &i64| life == -1 || life > LEASE_MILLIS as i64;
        let Some(index) = self.nodes.ask::<i64>(&requests)?.iter().position(lasts) else {
            return Ok(());
        };
        if self.current()?.is_some() {
            return Err(self.locator.exists());
        }
        Err(self.locator.damaged(format!(
            "the key {} is missing, as if it was evicted or deleted, while {} remains; delete the \
             filter first",
            self.meta.text, orphans[index].text
        )))
    }

    /// Deletes every retired version.
    pub(crate) fn sweep(&mut self) -> Result<()> {
        let fields: HashMap<String, Vec<u8>> =
            self.nodes.ask_one(Request::read("HGETALL", &self.meta))?;
        for (field, record) in fields {
            let Some(id) = field.strip_prefix(RETIRED) else { continue };
            let version = Version::from_record(&self.locator, id, &record).ok();
            if !version.map_or(Ok(false), |version| self.drop_shards(&version))? {
                let mut keys = self.all_keys()?;
                keys.retain(|key| Version::id_in(&key.text) == Some(id));
                self.unlink(&keys)?;
            }
            let forget = Request::write("HDEL", &self.meta).arg(format!("{NOTES}{id}")).arg(&field);
            self.nodes.ask_one::<()>(forget)?;
        }
        Ok(())
    }

    /// Says whether every shard still had the state that lists its strings.
    pub(crate) fn drop_shards(&mut self, version: &Version) -> Result<bool> {
        let (mut shards, mut whole): (Vec<usize>, _) = ((0..version.states.len()).collect(), true);
        while !shards.is_empty() {
            let requests: Vec<_> = shards
                .iter()
                .map(|&shard| Request::read("HGET", &version.states[shard]).arg(LAYERS))
                .collect();
            let lists = self
                .nodes
                .exchange(&requests)?
                .into_iter()
                .map(|reply| self.nodes.read::<Option<Vec<u8>>>(reply).ok().flatten());
            let seen = lists.map(|listed| Shard::read(&version.spec, listed?, 0));
            let seen: Vec<(usize, Shard)> =
                shards.iter().zip(seen).filter_map(|(&shard, seen)| Some((shard, seen?))).collect();
            whole &= seen.len() == shards.len();
            let drop = |(shard, seen): &(usize, Shard)| {
                let strings =
                    seen.layers.iter().flat_map(|indexed| version.strings(*shard, indexed));
                let strings: Vec<KeyName> =
                    strings.map(|(name, _)| name).chain(version.claim_keys(*shard)).collect();
                Request::script(scripts::DROP, &version.states[*shard], &strings).arg(&seen.listed)
            };
            let dropped = self.nodes.ask::<bool>(&seen.iter().map(drop).collect::<Vec<_>>())?;
            shards = seen
                .iter()
                .zip(dropped)
                .filter(|(_, dropped)| !dropped)
                .map(|(seen, _)| seen.0)
                .collect();
        }
        Ok(whole)
    }

    fn unlink(&mut self, keys: &[KeyName]) -> Result<()> {
        let requests: Vec<_> = keys.iter().map(|key| Request::write("UNLINK", key)).collect();
        self.nodes.ask::<()>(&requests).map(drop)
    }

    /// Says whether there were any.
    fn delete_orphans(&mut self) -> Result<bool> {
        let orphans = self.orphans()?;
        self.unlink(&orphans).map(|()| !orphans.is_empty())
    }

    /// The keys of versions that the metadata does not list. A version is entered there before its keys
    /// are made, so a new one is safe.
    fn orphans(&mut self) -> Result<Vec<KeyName>> {
        let mut keys = self.all_keys()?;
        let fields: Vec<String> = self.nodes.ask_one(Request::read("HKEYS", &self.meta))?;
        let listed: Vec<&str> = fields
            .iter()
            .filter_map(|field| field.strip_prefix(VERSION).or(field.strip_prefix(RETIRED)))
            .collect();
        keys.retain(|key| Version::id_in(&key.text).is_some_and(|id| !listed.contains(&id)));
        Ok(keys)
    }

    /// Finds the keys of all versions by reading every key's name, which is slow on a large database.
    fn all_keys(&mut self) -> Result<Vec<KeyName>> {
        self.scan(&format!("{}:{{*", self.meta.text))
    }

    /// The keys that match a pattern, on all primaries.
    pub(crate) fn scan(&mut self, pattern: &str) -> Result<Vec<KeyName>> {
        let mut keys = Vec::new();
        for slots in self.nodes.primaries()? {
            let mut cursor = 0;
            loop {
                let scan = Request::at(slots[0], "SCAN").arg(cursor).arg("COUNT").arg(10_000);
                let (next, found): (u64, Vec<Vec<u8>>) =
                    self.nodes.ask_one(scan.arg("MATCH").arg(pattern))?;
                keys.extend(found.into_iter().filter_map(|key| String::from_utf8(key).ok()));
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(keys.into_iter().map(KeyName::new).collect())
    }
}
