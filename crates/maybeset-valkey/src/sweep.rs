//! Deleting the versions that are no longer in use.

use std::collections::HashMap;

use maybeset::Result;

use crate::request::{KeyName, Request};
use crate::scripts;
use crate::session::Session;
use crate::shard::{LAYERS, Shard};
use crate::version::{RETIRED, VERSION, Version};

impl Session {
    /// Deletes the filter, and whatever an interrupted copy or an eviction has left of one.
    pub(crate) fn delete(&mut self) -> Result<()> {
        let current = self.current()?;
        // If another is published in between, that counts as coming after the delete.
        let switch = Request::script(scripts::SWITCH, &self.meta, &[]).arg("");
        self.nodes.ask_one::<()>(switch.arg(current.as_deref().unwrap_or("")).arg(0))?;
        self.sweep()?;
        self.delete_orphans()?;
        current.map(drop).ok_or_else(|| self.locator.not_found())
    }

    /// Deletes every retired version.
    pub(crate) fn sweep(&mut self) -> Result<()> {
        let fields: HashMap<String, Vec<u8>> =
            self.nodes.ask_one(Request::read("HGETALL", &self.meta))?;
        for (field, record) in fields {
            let Some(id) = field.strip_prefix(RETIRED) else { continue };
            let version = Version::from_record(&self.locator, id, &record).ok();
            if !version.map_or(Ok(false), |version| self.drop_shards(&version))? {
                self.delete_orphans()?;
            }
            self.nodes.ask_one::<()>(Request::write("HDEL", &self.meta).arg(field))?;
        }
        Ok(())
    }

    /// Says whether every shard still had the state that lists its strings.
    fn drop_shards(&mut self, version: &Version) -> Result<bool> {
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
                let strings: Vec<KeyName> = strings.map(|(name, _)| name).collect();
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

    /// Finds the keys of versions that are gone by reading every key's name, which is slow on a large
    /// database. A version is entered in the metadata before its keys are made, so a new one is safe.
    fn delete_orphans(&mut self) -> Result<()> {
        let mut keys = Vec::new();
        for slots in self.nodes.primaries()? {
            let mut cursor = 0;
            loop {
                let scan = Request::at(slots[0], "SCAN").arg(cursor).arg("COUNT").arg(10_000);
                let (next, found): (u64, Vec<String>) =
                    self.nodes.ask_one(scan.arg("MATCH").arg(format!("{}:{{*", self.meta.text)))?;
                keys.extend(found);
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        let fields: Vec<String> = self.nodes.ask_one(Request::read("HKEYS", &self.meta))?;
        keys.retain(|key| {
            Version::id_in(key).is_some_and(|id| !fields.contains(&format!("{VERSION}{id}")))
        });
        let requests: Vec<_> =
            keys.into_iter().map(|key| Request::write("UNLINK", &KeyName::new(key))).collect();
        self.nodes.ask::<()>(&requests).map(drop)
    }
}
