//! Adding a layer to a shard, when its last is full or its window has moved on.

use maybeset::Error;
use maybeset::integration::sharded::{Layer, STRING_BYTES};

use crate::request::Request;
use crate::scripts;
use crate::session::{Abort, Session};
use crate::shard::list;
use crate::version::{IndexedLayer, Version};

impl Session {
    /// Gives a new last layer to each shard that needs one, unless another client is quicker. Each
    /// shard comes with any layer that was found to be full.
    pub(crate) fn grow(
        &mut self,
        version: &Version,
        shards: impl Iterator<Item = (usize, Option<IndexedLayer>)>,
    ) -> Result<(), Abort> {
        let (mut requests, mut needs, mut before) = (Vec::new(), Vec::new(), Vec::new());
        for (number, full) in shards {
            let (shard, spec) = (self.shard(number), &version.spec);
            if shard.last().is_some() && shard.last() != full {
                continue;
            }
            let live = || shard.live(spec).map(|indexed| indexed.layer);
            let own: Vec<Layer> = live().filter(|layer| layer.role == shard.role).collect();
            let indexed =
                IndexedLayer { layer: spec.next_layer(shard.role, &own)?, index: own.len() };
            let (strings, lengths): (Vec<_>, Vec<_>) = version.strings(number, &indexed).unzip();
            let expired = shard.layers.iter().filter(|old| !spec.is_live(&old.layer, shard.role));
            let request = Request::script(scripts::GROW, &version.states[number], &strings)
                .arg(&shard.listed)
                .arg(list(live().chain([indexed.layer])))
                .arg(STRING_BYTES)
                .arg(lengths.last())
                .arg(
                    version
                        .expiry(&indexed.layer)
                        .map_or_else(String::new, |time| time.to_string()),
                );
            requests.push(expired.fold(request, |request, old| request.arg(old.fill_field())));
            needs.push((number, indexed.layer));
            before.push(shard.listed.clone());
        }
        if needs.is_empty() {
            return Ok(());
        }
        let grown =
            self.expect_room(version, &needs).and_then(|()| self.nodes.ask::<()>(&requests));
        if let Err(error @ Error::Io { .. }) = grown {
            return Err(error.into());
        }
        self.read_shards(version, needs.iter().map(|&(shard, _)| shard), true)?;
        // A lack of memory is no failure if another client has used it to make these same layers.
        if needs.iter().zip(before).all(|(&(shard, _), before)| self.shard(shard).listed == before)
        {
            grown?;
        }
        Ok(())
    }
}
