//! Looking up batches in one table.

use super::table::{Probe, Table};
use crate::batch::pipeline::{ahead, prefetch};
use crate::keys::Digest;

/// The keys that go through the passes of a batch together. Their buckets and the translations of their
/// addresses stay in the nearest caches meanwhile.
pub(super) const RUN: usize = 256;

/// The buckets that are prefetched in a row. In a large table each prefetch waits for a page walk, and
/// with a lookup between every two, the CPU would see too few of them at once to overlap the walks.
const BURST: usize = 8;
/// The keys between a prefetch and its lookup.
const DISTANCE: usize = 32;

/// Locates a run of keys in `keys`, and sets `outputs[i]` to `look(&keys[i])`.
#[inline(always)]
pub(super) fn look_at_each<'a, O>(
    table: &Table<'a>,
    digests: &[Digest],
    keys: &mut Vec<Probe<'a>>,
    outputs: &mut [O],
    look: impl Fn(&Probe<'a>) -> O,
) {
    keys.resize(digests.len(), table.at(0, 0));
    for (key, &digest) in keys.iter_mut().zip(digests) {
        *key = table.probe(digest);
    }
    let (first, later) = keys.split_at(keys.len().min(DISTANCE));
    first.iter().for_each(|key| prefetch(key.bucket));
    let ((bursts, rest), mut done) = (later.as_chunks::<BURST>(), 0);
    for burst in bursts {
        burst.iter().for_each(|key| prefetch(key.bucket));
        for (key, output) in keys[done..][..BURST].iter().zip(&mut outputs[done..][..BURST]) {
            *output = look(key);
        }
        done += BURST;
    }
    rest.iter().for_each(|key| prefetch(key.bucket));
    for (key, output) in keys[done..].iter().zip(&mut outputs[done..]) {
        *output = look(key);
    }
}

/// Gathers the indices of the `items` of a run that are wanted, without a branch.
#[inline(always)]
pub(super) fn choose<'a, T>(
    items: &[T],
    indices: &'a mut [u16; RUN],
    is_wanted: impl Fn(&T) -> bool,
) -> &'a [u16] {
    let mut len = 0;
    for (index, item) in (0..).zip(items) {
        indices[len % RUN] = index;
        len += usize::from(is_wanted(item));
    }
    &indices[..len]
}

/// Sets `found[i]` to whether `digests[i]` matches an entry. About one key in twenty needs the overflow
/// area, and those keys get a pass of their own.
pub(super) fn find(table: Table, digests: &[Digest], found: &mut [bool]) {
    let (mut keys, mut looks, mut indices) = (Vec::new(), [(false, false); RUN], [0; RUN]);
    table.tuned(
        #[inline(always)]
        |table| {
            for (digests, found) in digests.chunks(RUN).zip(found.chunks_mut(RUN)) {
                let looks = &mut looks[..digests.len()];
                look_at_each(
                    &table,
                    digests,
                    &mut keys,
                    looks,
                    #[inline(always)]
                    |key| table.first_look(key),
                );
                let unsure = choose(looks, &mut indices, |&(found, has_more)| !found & has_more);
                for &index in unsure {
                    table.prefetch_cell(&keys[usize::from(index)]);
                }
                for (found, look) in found.iter_mut().zip(&*looks) {
                    *found = look.0;
                }
                for &index in unsure {
                    found[usize::from(index)] = table.has_any_hit(&keys[usize::from(index)]);
                }
            }
        },
    );
}

/// Sets `counts[i]` to the copies of the entries that `digests[i]` matches.
pub(super) fn count(table: Table, digests: &[Digest], counts: &mut [u32]) {
    let locate = |&digest: &Digest| {
        let key = table.probe(digest);
        prefetch(key.bucket);
        key
    };
    ahead(digests, counts, locate, |key| {
        let mut copies = 0u64;
        table.for_each_hit(key, |hit| copies = copies.saturating_add(hit.copies));
        u32::try_from(copies).unwrap_or(u32::MAX)
    });
}
