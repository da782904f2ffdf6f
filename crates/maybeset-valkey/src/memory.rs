//! Refusing a server that evicts keys, and layers that a node has no memory for.

use std::collections::BTreeMap;

use maybeset::Result;
use maybeset::integration::sharded::Layer;
use redis::{FromRedisValue, InfoDict};

use crate::request::Request;
use crate::session::Session;
use crate::version::Version;

/// What a server counts for a string: its key, and the size that jemalloc rounds it up to.
fn cost(length: u64) -> u64 {
    let length = length + 32;
    length.next_multiple_of(length.next_power_of_two() / 8) + 256
}

fn size(bytes: u64) -> String {
    let (unit, name) = if bytes < 1 << 30 { (1 << 20, "MiB") } else { (1 << 30, "GiB") };
    format!("{:.1} {name}", bytes as f64 / f64::from(unit))
}

impl Session {
    /// Fails if any primary may evict keys, unless the locator allows that.
    pub(crate) fn expect_no_eviction(&mut self) -> Result<()> {
        if self.locator.allows_eviction {
            return Ok(());
        }
        for slots in self.nodes.primaries()? {
            let info: InfoDict = self.nodes.ask_one(Request::at(slots[0], "INFO").arg("memory"))?;
            let policy = info.get::<String>("maxmemory_policy");
            if let Some(policy) = policy.filter(|policy| policy != "noeviction") {
                let (host, port) = self.nodes.owner(slots[0]);
                return Err(self.locator.refused(format!(
                    "{host}:{port} has maxmemory-policy {policy}, so it may evict the filter's keys; \
                     set noeviction, or add allow=eviction to the locator"
                )));
            }
        }
        Ok(())
    }

    /// Fails unless each node has room for its shards' parts of these layers. A node that does not
    /// tell is taken to have it.
    pub(crate) fn expect_room(
        &mut self,
        version: &Version,
        layers: &[(usize, Layer)],
    ) -> Result<()> {
        let mut nodes = BTreeMap::new();
        for (shard, layer) in layers {
            let slot = version.states[*shard].slot;
            let (_, need) = nodes.entry(self.nodes.owner(slot).clone()).or_insert((slot, 0));
            *need += version.lengths(layer).map(cost).sum::<u64>();
        }
        let requests: Vec<_> =
            nodes.values().map(|&(slot, _)| Request::at(slot, "INFO").arg("memory")).collect();
        for (((host, port), (_, need)), reply) in
            nodes.into_iter().zip(self.nodes.exchange(&requests)?)
        {
            let Ok(info) = InfoDict::from_redis_value(reply) else { continue };
            let number = |name| info.get::<u64>(name).filter(|&bytes| bytes > 0);
            let limit = number("maxmemory").map(|bytes| (bytes, "its maxmemory"));
            let Some((limit, name)) = limit
                .or(number("total_system_memory").map(|bytes| (bytes, "its machine's memory")))
            else {
                continue;
            };
            let free = limit.saturating_sub(number("used_memory").unwrap_or(0));
            if need > free {
                return Err(self.locator.refused(format!(
                    "the filter needs {} more on {host}:{port}, which has {} left of {name}; add memory or nodes, or make a smaller filter",
                    size(need),
                    size(free),
                )));
            }
        }
        Ok(())
    }
}
