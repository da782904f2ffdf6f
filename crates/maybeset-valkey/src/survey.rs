//! The whole filter, put together from the states of its shards.

use maybeset::Kind;
use maybeset::integration::sharded::Contents;

use crate::request::Request;
use crate::session::{Abort, Session};
use crate::version::{IndexedLayer, Version};

/// A live layer, and the shards that have it.
pub(crate) struct SurveyedLayer {
    pub(crate) indexed: IndexedLayer,
    pub(crate) shards: Vec<usize>,
    pub(crate) fills: Vec<u64>,
}

impl SurveyedLayer {
    pub(crate) fn fill(&self) -> u64 {
        self.fills.iter().fold(0, |sum, fill| sum.saturating_add(*fill))
    }
}

impl Session {
    /// The live layers, oldest first, without their fills.
    pub(crate) fn survey(&mut self, version: &Version) -> Result<Vec<SurveyedLayer>, Abort> {
        self.read_shards(version, 0..version.states.len(), version.spec.may_grow())?;
        let mut layers: Vec<SurveyedLayer> = Vec::new();
        for shard in 0..version.states.len() {
            for indexed in self.shard(shard).live(&version.spec) {
                match layers.iter_mut().find(|surveyed| surveyed.indexed == indexed) {
                    Some(surveyed) => surveyed.shards.push(shard),
                    None => layers.push(SurveyedLayer {
                        indexed,
                        shards: vec![shard],
                        fills: Vec::new(),
                    }),
                }
            }
        }
        layers.sort_by_key(|surveyed| (surveyed.indexed.layer.role, surveyed.indexed.index));
        Ok(layers)
    }

    /// Reads the layers' fills as they are now.
    pub(crate) fn contents(
        &mut self,
        version: &Version,
        layers: &mut [SurveyedLayer],
    ) -> Result<Contents, Abort> {
        let requests = layers.iter().flat_map(|SurveyedLayer { indexed, shards, .. }| {
            shards.iter().map(|&shard| {
                Request::read("HGET", &version.states[shard]).arg(indexed.fill_field())
            })
        });
        let mut replies = self.round(requests.collect())?.into_iter();
        for surveyed in layers.iter_mut() {
            let fills = replies.by_ref().take(surveyed.shards.len());
            let fill = |reply| Ok(self.nodes.read::<Option<u64>>(reply)?.unwrap_or(0));
            surveyed.fills = fills.map(fill).collect::<Result<_, Abort>>()?;
        }
        let time = (0..version.states.len()).map(|shard| self.shard(shard).time).min();
        Ok(Contents {
            layers: layers
                .iter()
                .map(|surveyed| (surveyed.indexed.layer, surveyed.fill()))
                .collect(),
            lengths: self.lengths,
            may_have_lost_writes: self.may_have_lost_writes(version)?,
            time: time.filter(|_| version.spec.kind() == Kind::Window),
        })
    }

    /// Fails if any key of these layers is missing.
    pub(crate) fn expect_whole(
        &mut self,
        version: &Version,
        layers: &[SurveyedLayer],
    ) -> Result<(), Abort> {
        let (mut requests, mut expected) = (Vec::new(), Vec::new());
        for SurveyedLayer { indexed, shards, .. } in layers {
            for &shard in shards {
                for (name, length) in version.strings(shard, indexed) {
                    requests.push(Request::read("STRLEN", &name));
                    expected.push((shard, *indexed, length));
                }
            }
        }
        for (reply, (shard, indexed, length)) in self.round(requests)?.into_iter().zip(expected) {
            if self.nodes.read::<u64>(reply)? != length {
                self.expect_expired(version, shard, indexed)?;
            }
        }
        Ok(())
    }
}
