//! What the kinds that grow have in common: layers of blocks that are each filled to their capacity,
//! and no further.

use crate::blocks::{Blocks, model};
use crate::keys::Digest;
use crate::store::{Layer, Shape, Spec, Store};
use crate::types::{Error, Estimate, Result, Stopped};

/// Every layer costs an absent key one cache miss, so the first is not small: about 7 MB at 1e-9.
pub(super) const DEFAULT_CAPACITY: u64 = 1_000_000;

/// No layer is planned for more keys than this.
pub(super) const MAX_KEYS: u64 = 1 << 46;

pub(super) fn shape(spec: &Spec, capacity: u64, rate: f64) -> Shape {
    // The fill counter misses the keys that were false positives here, so allow for them.
    let keys = capacity + (capacity as f64 * rate) as u64;
    model::size_in_shards(keys, rate, spec.shard_bits().unwrap_or(0)).shape(capacity)
}

pub(super) fn room(layer: &Layer) -> usize {
    layer.shape.capacity.saturating_sub(layer.fill()) as usize
}

/// Answers for the `pending` keys in order, and takes them off that list. Those that are left are not
/// in the layer, and it is full. The caller excludes other writers.
pub(super) fn put_what_fits(
    store: &Store,
    layer: &Layer,
    digests: &[Digest],
    pending: &mut Vec<u32>,
    new: &mut [bool],
) -> Result<()> {
    let blocks = Blocks::of(layer);
    loop {
        if room(layer) < pending.len() {
            // Keys that are here already need no room, and must not make the filter grow.
            blocks.find_pending(digests, pending, &mut vec![false; digests.len()]);
        }
        let taken = &pending[..room(layer).min(pending.len())];
        if taken.is_empty() {
            return Ok(());
        }
        let batch: Vec<Digest> = taken.iter().map(|&index| digests[index as usize]).collect();
        let mut answers = vec![false; batch.len()];
        blocks.mark_dirty(store, &batch)?;
        blocks.put(None, &batch, &mut answers);
        for (index, answer) in pending.drain(..batch.len()).zip(answers) {
            new[index as usize] = answer;
        }
    }
}

/// A failure in a batch of `len` keys, of which all before the first `pending` one were answered.
pub(super) fn stopped(cause: Error, pending: &[u32], len: usize) -> Stopped {
    Stopped::from(cause).after(pending.first().map_or(len, |&index| index as usize))
}

pub(super) fn estimate_from_bits(layer: &Layer) -> Estimate {
    Blocks::of(layer).scan()
}

pub(super) fn estimate_from_fill(layer: &Layer) -> Estimate {
    model::estimate(Blocks::of(layer).geometry, layer.fill())
}

pub(super) fn fill_from_bits(_: &Spec, layer: &Layer) -> u64 {
    estimate_from_bits(layer).keys.round() as u64
}
