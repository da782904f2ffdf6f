//! Checking the chunks of a large file as they are first read, so that opening it reads almost nothing.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::chunks::Chunks;
use super::{CHUNK, FREE, Layer, Store};
use crate::types::Result;

/// For this many keys of a batch, one chunk is checked that none of them needed. That costs about as
/// much as finding the keys' chunks does, and it ends that cost even if some chunk is never read.
const KEYS_FOR_A_CHUNK: usize = 1024;

/// The chunks that one mapping has yet to check, in the layers that were in use when it was made.
#[derive(Default)]
pub(crate) struct Unchecked {
    /// The index of each such layer, and whether each of its chunks has been checked.
    layers: Vec<(usize, Box<[AtomicBool]>)>,
    left: AtomicUsize,
    /// The chunks so far, counted through all layers, that were checked without being needed.
    swept: AtomicUsize,
}

impl Unchecked {
    /// Checks the first chunk of each layer, which is the first to differ in a file that is being
    /// overwritten, and leaves the rest.
    pub(crate) fn of(store: &Store) -> Result<Self> {
        let mut unchecked = Self::default();
        if store.was_open_at_reboot() {
            return Ok(unchecked);
        }
        for index in 0..store.layer_count() {
            let layer = store.layer(index)?;
            if layer.role() != FREE {
                Chunks::of(layer).check_beside_writers(0, store)?;
                let chunks = layer.shape.chunks();
                unchecked
                    .layers
                    .push((index, (0..chunks).map(|chunk| (chunk == 0).into()).collect()));
                *unchecked.left.get_mut() += chunks - 1;
            }
        }
        Ok(unchecked)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.left.load(Relaxed) == 0
    }

    /// Has every chunk checked again when it is next read.
    pub(crate) fn forget(&self) {
        for checked in self.layers.iter().flat_map(|(_, checked)| checked) {
            // It is counted first, so that the count is never too low.
            self.left.fetch_add(1, Relaxed);
            if !checked.swap(false, Relaxed) {
                self.left.fetch_sub(1, Relaxed);
            }
        }
        self.swept.store(0, Relaxed);
    }

    pub(crate) fn check_all(&self, store: &Store) -> Result<()> {
        self.check(store, 0, |layer, visit| {
            (0..layer.data.len()).step_by(CHUNK / 8).for_each(visit)
        })
    }

    /// Checks the chunks that a batch of `keys` keys will read. `words` names their words in a layer.
    pub(crate) fn check(
        &self,
        store: &Store,
        keys: usize,
        words: impl Fn(&Layer, &mut dyn FnMut(usize)),
    ) -> Result<()> {
        let spare = keys / KEYS_FOR_A_CHUNK;
        let (sweep, mut earlier) = (self.swept.fetch_add(spare, Relaxed), 0);
        for (index, checked) in &self.layers {
            let layer = store.layer(*index)?;
            let [start, end] =
                [sweep, sweep + spare].map(|at| at.saturating_sub(earlier).min(checked.len()));
            earlier += checked.len();
            let mut needed: Vec<usize> = (start..end).collect();
            words(layer, &mut |word| {
                let chunk = word / (CHUNK / 8);
                if !checked[chunk].load(Relaxed) {
                    needed.push(chunk);
                }
            });
            // The disk and the system's read-ahead do best in order.
            needed.sort_unstable();
            let mut chunks = Chunks::of(layer);
            for chunk in needed {
                if !checked[chunk].load(Relaxed) {
                    chunks.check_beside_writers(chunk, store)?;
                    if !checked[chunk].swap(true, Relaxed) {
                        self.left.fetch_sub(1, Relaxed);
                    }
                }
            }
        }
        Ok(())
    }
}
