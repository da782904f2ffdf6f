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
        let len = (4 * digests.len()).next_power_of_two();
        self.slots.clear();
        self.slots.try_reserve(len).map_err(|_| Error::OutOfMemory { bytes: 4 * len as u64 })?;
        self.slots.resize(len, 0);
        let slots = &mut self.slots[..];
        for ((number, &digest), flag) in (1..).zip(digests).zip(flags).filter(|(_, flag)| **flag) {
            let mut slot = scale(digest.pattern.wrapping_mul(GOLDEN), slots.len() as u64) as usize;
            while slots[slot] != 0 && digests[slots[slot] as usize - 1] != digest {
                slot = (slot + 1) & (slots.len() - 1);
            }
            *flag = slots[slot] == 0;
            slots[slot] = number;
        }
        Ok(())
    }
}
