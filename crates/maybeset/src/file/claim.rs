//! Working out which keys of a batch would be new, without storing any.

use crate::engine::{Engine, STRIP};
use crate::hash::{Digest, fold, scale};
use crate::{Filter, Result};

/// For each digest, whether it is absent from the filter and from the digests before it.
pub(super) fn would_be_new(filter: &Filter, digests: &[Digest]) -> Result<Vec<bool>> {
    let mut new = vec![false; digests.len()];
    for (digests, found) in digests.chunks(STRIP).zip(new.chunks_mut(STRIP)) {
        filter.find(digests, found)?;
    }
    new.iter_mut().for_each(|found| *found = !*found);

    // Open addressing, a quarter full. A slot holds the index of a digest plus one.
    let absent = new.iter().filter(|&&new| new).count();
    let mut table = vec![0usize; (4 * absent).next_power_of_two()];
    for (index, (&digest, new)) in
        digests.iter().zip(&mut new).enumerate().filter(|(_, (_, new))| **new)
    {
        let mut slot = scale(fold(digest.place, digest.pattern), table.len() as u64) as usize;
        while table[slot] != 0 && digests[table[slot] - 1] != digest {
            slot = (slot + 1) & (table.len() - 1);
        }
        *new = table[slot] == 0;
        table[slot] = index + 1;
    }
    Ok(new)
}
