//! The whole filter, put together from the states of its shards.

use maybeset::Kind;
use maybeset::sharding::Contents;

use crate::request::Request;
use crate::session::{Fault, Session};
use crate::version::{Placed, Version};

/// A live layer, and the shards that have it.
pub(crate) struct Spread {
    pub(crate) placed: Placed,
    pub(crate) shards: Vec<usize>,
    pub(crate) fills: Vec<u64>,
}

impl Spread {
    pub(crate) fn fill(&self) -> u64 {
        self.fills.iter().fold(0, |sum, fill| sum.saturating_add(*fill))
    }
}

impl Session {
    /// The live layers, oldest first, without their fills.
    pub(crate) fn survey(&mut self, version: &Version) -> Result<Vec<Spread>, Fault> {
        self.look_at(version, 0..version.states.len(), version.blueprint.kind().grows())?;
        let mut layers: Vec<Spread> = Vec::new();
        for shard in 0..version.states.len() {
            for placed in self.shard(shard).live(&version.blueprint) {
                match layers.iter_mut().find(|spread| spread.placed == placed) {
                    Some(spread) => spread.shards.push(shard),
                    None => layers.push(Spread { placed, shards: vec![shard], fills: Vec::new() }),
                }
            }
        }
        layers.sort_by_key(|spread| (spread.placed.layer.role, spread.placed.index));
        Ok(layers)
    }

    /// Reads the layers' fills as they are now.
    pub(crate) fn contents(
        &mut self,
        version: &Version,
        layers: &mut [Spread],
    ) -> Result<Contents, Fault> {
        let requests = layers.iter().flat_map(|Spread { placed, shards, .. }| {
            shards.iter().map(|&shard| {
                Request::read("HGET", &version.states[shard]).arg(placed.fill_field())
            })
        });
        let mut replies = self.round(requests.collect())?.into_iter();
        for spread in layers.iter_mut() {
            let fills = replies.by_ref().take(spread.shards.len());
            let fill = |reply| Ok(self.nodes.read::<Option<u64>>(reply)?.unwrap_or(0));
            spread.fills = fills.map(fill).collect::<Result<_, Fault>>()?;
        }
        let time = (0..version.states.len()).map(|shard| self.shard(shard).time).min();
        Ok(Contents {
            layers: layers.iter().map(|spread| (spread.placed.layer, spread.fill())).collect(),
            lengths: self.lengths,
            may_have_lost_writes: version.may_have_lost_writes,
            time: time.filter(|_| version.blueprint.kind() == Kind::Window),
        })
    }

    /// Fails if any key of these layers is missing.
    pub(crate) fn expect_whole(
        &mut self,
        version: &Version,
        layers: &[Spread],
    ) -> Result<(), Fault> {
        let (mut requests, mut expected) = (Vec::new(), Vec::new());
        for Spread { placed, shards, .. } in layers {
            for &shard in shards {
                for (name, length) in version.strings(shard, placed) {
                    requests.push(Request::read("STRLEN", &name));
                    expected.push((shard, *placed, length));
                }
            }
        }
        for (reply, (shard, placed, length)) in self.round(requests)?.into_iter().zip(expected) {
            if self.nodes.read::<u64>(reply)? != length {
                self.excuse(version, shard, placed)?;
            }
        }
        Ok(())
    }
}
