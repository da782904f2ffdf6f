//! Planning a new version, and putting it in place.

use std::io::Read;

use maybeset::integration::sharded::{
    Contents, Layer, MAX_SHARDS, ShardedSpec, StreamReader, random_id,
};
use maybeset::{Kind, Options, Result};

use crate::session::Session;
use crate::slots::spread;
use crate::staging::{Purpose, Staging};
use crate::version::Version;

/// With this many shards for each primary, none has more than an eighth over its share.
const SHARDS_FOR_A_PRIMARY: u64 = 8;
/// A slot moves as a whole, so no shard starts out larger than this.
const SHARD_BYTES: u64 = 64 << 20;

impl Session {
    /// The shards for a filter whose options name no count. One that grows keeps its count for life,
    /// so it has several even on a single server.
    fn default_shards(&mut self, kind: Kind, layers: &[Layer]) -> Result<u64> {
        let primaries = self.nodes.primaries()?.len() as u64;
        let for_nodes = if self.nodes.is_cluster || kind.grows() {
            SHARDS_FOR_A_PRIMARY * primaries
        } else {
            1
        };
        let for_size = layers.iter().map(Layer::bytes).sum::<u64>().div_ceil(SHARD_BYTES);
        Ok(for_nodes.max(for_size).next_power_of_two().min(MAX_SHARDS))
    }

    /// The layers that a filter with these contents will have at once.
    fn planned(spec: &ShardedSpec, contents: &Contents) -> Result<Vec<Layer>> {
        let mut layers: Vec<Layer> = contents.layers.iter().map(|&(layer, _)| layer).collect();
        if spec.kind() == Kind::Window {
            // Five live generations, and one that is about to be freed.
            let head = spec.next_layer(1, &[])?;
            layers.resize(layers.len().max(6), head);
        }
        Ok(layers)
    }

    /// The options with a count of shards that suits the servers, unless they name one.
    pub(crate) fn with_default_shards(&mut self, options: &Options) -> Result<Options> {
        let spec = ShardedSpec::new(options)?;
        let planned = Self::planned(&spec, &spec.blank()?)?;
        let shards =
            spec.shards_asked().map_or_else(|| self.default_shards(spec.kind(), &planned), Ok)?;
        Ok(options.clone().shards(shards as u32))
    }

    /// A version for these contents, if the servers have room for it.
    pub(crate) fn plan(
        &mut self,
        spec: ShardedSpec,
        shards: Option<u64>,
        contents: &Contents,
    ) -> Result<Version> {
        if self.current()?.is_none() {
            self.expect_no_eviction()?;
        }
        let planned = Self::planned(&spec, contents)?;
        let wanted = shards.map_or_else(|| self.default_shards(spec.kind(), &planned), Ok)?;
        let shards =
            contents.layers.iter().map(|(layer, _)| layer.most_shards()).fold(wanted, u64::min);
        let id = random_id()?[..16].to_owned();
        let start = usize::from_str_radix(&id[..4], 16).unwrap_or(0);
        let tags = spread(&self.nodes.primaries()?, shards as usize, start);
        let version = Version::new(&self.locator, id, spec, contents.may_have_lost_writes, tags);
        let needs =
            (0..shards as usize).flat_map(|shard| planned.iter().map(move |&layer| (shard, layer)));
        self.expect_room(&version, &needs.collect::<Vec<_>>())?;
        Ok(version)
    }

    /// Publishes a filter with these contents, and with the `bits` or else none set.
    pub(crate) fn publish(
        &mut self,
        spec: ShardedSpec,
        shards: Option<u64>,
        contents: &Contents,
        bits: Option<StreamReader<'_, &mut dyn Read>>,
        purpose: Purpose,
    ) -> Result<()> {
        let replace = purpose != Purpose::Create;
        let refuse_if_there = |session: &mut Self| match !replace && session.current()?.is_some() {
            true => Err(session.locator.exists()),
            false => Ok(()),
        };
        refuse_if_there(self)?;
        // A client that was stopped may have left an old version in the room that this one needs.
        self.sweep()?;
        if self.current()?.is_none() {
            self.deal_with_remains(replace)?;
        }
        let published = self.plan(spec, shards, contents).and_then(|version| {
            let mut staging = Staging::new(self, &version);
            let result =
                staging.write(contents, bits).and_then(|()| staging.commit(contents, purpose));
            // What cannot be cleared up now is left to the lease.
            if result.is_err() && staging.abandon().is_ok_and(|was_published| was_published) {
                return Ok(());
            }
            result
        });
        match published {
            Ok(()) => self.sweep(),
            Err(error @ maybeset::Error::Io { .. }) => Err(error),
            // The winner of a race takes the losers' keys, and maybe their room.
            Err(error) => refuse_if_there(self).and(Err(error)),
        }
    }
}
