//! Collecting keys, and solving for cells that XOR to every key's fingerprint.

use super::Static;
use super::layout::{Layout, MAX_KEYS};
use crate::engine::Engine;
use crate::hash::Digest;
use crate::pipeline::retain_where;
use crate::repeats::Repeats;
use crate::store::{Packed, Spec, Store};
use crate::{Error, Key, Result};

/// Digests are kept in this many groups by their top bits. Taken group by group, they then touch
/// cells that are close together, and each group is small enough to search for repeats in the cache.
const GROUPS: usize = 256;

/// Collects the keys of a [`Static`] filter, from [`Static::builder`].
///
/// It holds 16 bytes for each distinct key, and about 32 while it finishes.
pub struct StaticBuilder {
    spec: Spec,
    groups: Vec<Vec<Digest>>,
    /// The digests held, and the number at which repeats are next weeded out.
    held: usize,
    weed_at: usize,
}

impl StaticBuilder {
    pub(super) fn new(spec: Spec) -> Self {
        Self { spec, groups: vec![Vec::new(); GROUPS], held: 0, weed_at: 1 << 24 }
    }

    /// Adds keys. Repeats are fine. After an error, the keys before the refused one have been added.
    pub fn extend(&mut self, keys: impl IntoIterator<Item: Key>) -> Result<()> {
        for (index, key) in keys.into_iter().enumerate() {
            self.spec.hasher.check(index, key.as_key())?;
            self.push(self.spec.hasher.digest(key.as_key()));
            if self.held == self.weed_at {
                self.weed()?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, digest: Digest) {
        self.groups[(digest.place >> 56) as usize].push(digest);
        self.held += 1;
    }

    fn weed(&mut self) -> Result<()> {
        let mut repeats = Repeats::default();
        for group in &mut self.groups {
            let mut first = vec![true; group.len()];
            repeats.unflag(group, &mut first);
            if first.contains(&false) {
                retain_where(group, &first, true);
            }
        }
        self.held = self.groups.iter().map(Vec::len).sum();
        self.weed_at = self.weed_at.max(2 * self.held);
        if self.held as u64 > MAX_KEYS { Err(Error::Full { capacity: MAX_KEYS }) } else { Ok(()) }
    }

    /// Makes the filter.
    pub fn finish(mut self) -> Result<Static> {
        self.weed()?;
        let keys = self.held as u64;
        let spec = Spec { capacity: keys.max(1), ..self.spec };
        let mut digests = Vec::with_capacity(self.held);
        self.groups.into_iter().for_each(|group| digests.extend(group));
        for attempt in 0.. {
            let layout = Layout::for_keys(keys, spec.rate, attempt);
            // Large builds nearly always succeed at once, so a retry does without the grouping.
            let Some(order) = peel(layout, &digests) else { continue };
            let store = Store::new(spec, layout.shape(spec.capacity))?;
            let layer = store.layer(0)?;
            assign(layout, &digests, &order, Packed::new(&layer.data, layout.width));
            layer.set_fill(keys);
            return Static::from_store(store);
        }
        unreachable!("the attempts do not end")
    }
}

/// Orders the keys so that each has a cell that no later one uses, as `(key, cell)`, if that can be
/// done. A cell that one key alone uses is given to that key, which may leave other cells so.
fn peel(layout: Layout, digests: &[Digest]) -> Option<Vec<(u32, u32)>> {
    // For each cell, the count of its keys in the high half and the XOR of their indices in the low.
    const ONE: u64 = 1 << 32;
    let mut users = vec![0u64; layout.cells() as usize];
    for (key, &digest) in digests.iter().enumerate() {
        for cell in layout.cells_of(layout.salted(digest)) {
            users[cell as usize] = (users[cell as usize] ^ key as u64) + ONE;
        }
    }
    // `order` is also the queue. Taking cells a few thousand at a time, in order, keeps the work in
    // the cache, and taking them first in, first out lets the steps overlap.
    let mut order = Vec::with_capacity(digests.len());
    let mut queue = Vec::new();
    for start in (0..users.len()).step_by(4096) {
        let end = users.len().min(start + 4096);
        queue.clear();
        queue.extend((start..end).filter(|&cell| users[cell] / ONE == 1).map(|cell| cell as u32));
        let mut next = 0;
        while let Some(&cell) = queue.get(next) {
            next += 1;
            if users[cell as usize] / ONE != 1 {
                continue;
            }
            let key = users[cell as usize] as u32;
            order.push((key, cell));
            for other in layout.cells_of(layout.salted(digests[key as usize])) {
                let left = (users[other as usize] ^ u64::from(key)) - ONE;
                users[other as usize] = left;
                if left / ONE == 1 && (other as usize) < end {
                    queue.push(other as u32);
                }
            }
        }
    }
    (order.len() == digests.len()).then_some(order)
}

/// Last key first, sets each key's own cell so that its three give its fingerprint.
fn assign(layout: Layout, digests: &[Digest], order: &[(u32, u32)], cells: Packed<'_>) {
    for &(key, own) in order.iter().rev() {
        let digest = layout.salted(digests[key as usize]);
        let [a, b, c] = layout.cells_of(digest).map(|cell| cells.get(cell));
        cells.set(own.into(), layout.fingerprint(digest) ^ a ^ b ^ c);
    }
}

impl std::fmt::Debug for StaticBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StaticBuilder").field("held", &self.held).finish_non_exhaustive()
    }
}
