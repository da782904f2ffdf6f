//! What a client last saw of a shard: its layers, and its node's time.
//!
//! Each shard grows and rotates by itself. Only its last layer takes keys, and only from a client that
//! has seen all its layers. The others never change, so they are asked outside of any script.

use maybeset::integration::sharded::{Layer, ShardedSpec};

use crate::version::IndexedLayer;

/// The field of a shard's state that lists its layers.
pub(crate) const LAYERS: &str = "layers";

#[derive(Clone)]
pub(crate) struct Shard {
    /// The list as it is stored, which a script compares with the one that it finds.
    pub(crate) listed: Vec<u8>,
    /// In the order in which they were added.
    pub(crate) layers: Vec<IndexedLayer>,
    /// The role of the layers that take keys now. It never goes back, though a clock may.
    pub(crate) role: u64,
    /// In milliseconds since 1970. Only a window's is read.
    pub(crate) time: u64,
}

pub(crate) fn list(layers: impl Iterator<Item = Layer>) -> Vec<u8> {
    layers.flat_map(|layer| layer.to_words()).flat_map(u64::to_le_bytes).collect()
}

impl Shard {
    /// Gives nothing if the list makes no sense.
    pub(crate) fn read(spec: &ShardedSpec, listed: Vec<u8>, time: u64) -> Option<Self> {
        let words: Vec<u64> =
            listed.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let layers: Vec<Layer> = words
            .as_chunks()
            .0
            .iter()
            .map(|&words| Layer::from_words(words))
            .collect::<Option<_>>()?;
        let role = spec.role_at(time).max(layers.last().map_or(0, |last| last.role));
        let valid = list(layers.iter().copied()) == listed && spec.accepts(&layers);
        valid.then(|| Self { listed, layers: IndexedLayer::all(&layers), role, time })
    }

    pub(crate) fn live(&self, spec: &ShardedSpec) -> impl Iterator<Item = IndexedLayer> {
        self.layers.iter().copied().filter(|indexed| spec.is_live(&indexed.layer, self.role))
    }

    /// The layer that takes keys, unless a generation has begun that has none yet.
    pub(crate) fn last(&self) -> Option<IndexedLayer> {
        self.layers.last().copied().filter(|last| last.layer.role == self.role)
    }
}
