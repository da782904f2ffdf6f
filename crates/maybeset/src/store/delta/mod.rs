//! Copying a filter that is in use, and sending only the chunks that the receiver lacks.
//!
//! The receiver describes its file in a [`Summary`]. The sender makes a [`Capture`] of what differs, and
//! writes that as a *delta*, which the receiver reads into a [`Delta`]. A whole copy is the delta from an
//! empty summary. `docs/format.md` has the bytes of both messages.

mod capture;
mod receive;
mod summary;

use std::collections::HashMap;

pub use capture::Capture;
pub(crate) use capture::{Draft, Moment};
pub(crate) use receive::Delta;
pub use summary::Summary;

use super::words::checksum;
use super::{Layer, Shape, Store};
use crate::types::Result;

/// Where the receiver gets a chunk from.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Source {
    /// The chunk of the same index, in its own layer of the same id.
    Kept = 0,
    Zeros = 1,
    Sent = 2,
}

/// An id for each layer in use, from its shape and role. A copy leaves out the free layers, so a place in
/// the table would not do. Ids only pair up the layers whose chunks are worth comparing.
fn layer_ids(layers: impl Iterator<Item = (Shape, u64)>) -> Vec<u64> {
    let mut seen = HashMap::new();
    let id = |(shape, role): (Shape, u64)| {
        let number = seen.entry((shape.bytes, role)).or_insert(0);
        *number += 1;
        checksum([shape.bytes, role, *number])
    };
    layers.map(id).collect()
}

impl Store {
    /// The layers in use, each with its id.
    fn identified_layers(&self) -> Result<Vec<(u64, &Layer)>> {
        let layers = self.layers_in_use()?;
        let ids = layer_ids(layers.iter().map(|layer| (layer.shape, layer.role())));
        Ok(ids.into_iter().zip(layers).collect())
    }

    /// Whether its kind only sets bits for as long as the epoch stays. Chunks from different moments then
    /// make a filter that has every key of the earliest.
    fn only_sets_bits(&self) -> bool {
        let abilities = self.spec.definition.abilities;
        abilities.insert && !abilities.remove
    }
}
