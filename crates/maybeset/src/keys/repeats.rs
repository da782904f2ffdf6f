//! Telling the first of equal digests from its repeats.

use super::digest::{Digest, GOLDEN, scale};
use crate::types::{Error, Result};

/// An open-addressing table, a quarter full, that is kept from one use to the next.
#[derive(Default)]
pub(crate) struct Repeats {
    /// The index of a digest plus one, or zero.
    slots: Vec<u32>,
}

impl Repeats {
    /// Clears the flag of each digest that equals an earlier one whose flag is set. There are fewer
    /// than 2^32 digests.
    pub(crate) fn unflag(&mut self, digests: &[Digest], flags: &mut [bool]) -> Result<()> {
        let slots = self.empty_slots(digests.len())?;
        for ((number, &digest), flag) in (1..).zip(digests).zip(flags).filter(|(_, flag)| **flag) {
            let slot = slot_of(digest, slots, digests);
            *flag = slots[slot] == 0;
            slots[slot] = number;
        }
        Ok(())
    }

    /// Drops the repeats, and gives the index that each of the original digests then has.
    pub(crate) fn number(&mut self, digests: &mut Vec<Digest>) -> Result<Vec<u32>> {
        let (slots, mut distinct) = (self.empty_slots(digests.len())?, 0);
        let indices = Vec::from_iter((0..digests.len()).map(|index| {
            let slot = slot_of(digests[index], slots, digests);
            if slots[slot] == 0 {
                digests[distinct as usize] = digests[index];
                distinct += 1;
                slots[slot] = distinct;
            }
            slots[slot] - 1
        }));
        digests.truncate(distinct as usize);
        Ok(indices)
    }

    fn empty_slots(&mut self, digests: usize) -> Result<&mut [u32]> {
        let len = (4 * digests).next_power_of_two();
        self.slots.clear();
        self.slots.try_reserve(len).map_err(|_| Error::OutOfMemory { bytes: 4 * len as u64 })?;
        self.slots.resize(len, 0);
        Ok(&mut self.slots)
    }
}

/// The slot that has the digest, or else the empty one where it belongs.
#[inline(always)]
fn slot_of(digest: Digest, slots: &[u32], digests: &[Digest]) -> usize {
    let mut slot = scale(digest.pattern.wrapping_mul(GOLDEN), slots.len() as u64) as usize;
    while slots[slot] != 0 && digests[slots[slot] as usize - 1] != digest {
        slot = (slot + 1) & (slots.len() - 1);
    }
    slot
}
