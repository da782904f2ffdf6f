//! The floor: no filter, only what every filter must do. For each key it makes one hash and one
//! prefetched random access, in memory of our filter's size and with its huge pages.

#![allow(unsafe_code)]

use std::hint::black_box;

use anyhow::Result;
use memmap2::{Advice, MmapMut};
use xxhash_rust::xxh3::xxh3_64;

use super::{BATCH, Contender, Lookup};
use crate::keys::Keys;

/// Keys between a prefetch and its access.
const DEPTH: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

pub struct Floor {
    memory: MmapMut,
    bytes: usize,
}

impl Floor {
    pub fn new(bits: u64) -> Result<Self> {
        let bytes = bits as usize / 8;
        let mut memory = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE))?;
        memory.advise(Advice::HugePage)?;
        memory.fill(0);
        Ok(Self { memory, bytes })
    }
}

/// Visits the offset of each key's cache line, of `bytes` that start at `start`.
fn sweep(start: *const u8, bytes: usize, keys: Keys, mut visit: impl FnMut(usize)) {
    match keys {
        Keys::Int(keys) => keys.chunks(BATCH).for_each(|keys| {
            ahead(start, bytes, keys, |key| key.wrapping_mul(0x9e37_79b9_7f4a_7c15), &mut visit);
        }),
        Keys::Url(keys) => keys.chunks(BATCH).for_each(|keys| {
            ahead(start, bytes, keys, |key| xxh3_64(key.as_bytes()), &mut visit);
        }),
    }
}

fn ahead<K>(
    start: *const u8,
    bytes: usize,
    keys: &[K],
    hash: impl Fn(&K) -> u64,
    mut visit: impl FnMut(usize),
) {
    let locate = |key| {
        let offset = ((u128::from(hash(key)) * bytes as u128) >> 64) as usize & !63;
        prefetch(start.wrapping_add(offset));
        offset
    };
    let (first, rest) = keys.split_at(keys.len().min(DEPTH));
    let mut ring = [0; DEPTH];
    ring.iter_mut().zip(first).for_each(|(slot, key)| *slot = locate(key));
    for lap in rest.chunks(DEPTH) {
        for (slot, key) in ring.iter_mut().zip(lap) {
            visit(std::mem::replace(slot, locate(key)));
        }
    }
    ring[..first.len()].iter().for_each(|&offset| visit(offset));
}

fn prefetch(address: *const u8) {
    // SAFETY: a prefetch neither faults nor changes memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

impl Lookup for Floor {
    fn name(&self) -> String {
        "the floor".into()
    }

    fn bits(&self) -> Result<u64> {
        Ok(self.bytes as u64 * 8)
    }

    /// It reports every key whose cache line has been written.
    fn lookup(&self, keys: Keys) -> Result<u64> {
        let (memory, mut found) = (&self.memory[..], 0);
        sweep(memory.as_ptr(), self.bytes, keys, |offset| found += u64::from(memory[offset]));
        Ok(found)
    }
}

impl Contender for Floor {
    fn clear(&mut self) -> Result<()> {
        self.memory.fill(0);
        Ok(())
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        let memory = &mut self.memory[..];
        sweep(memory.as_ptr(), self.bytes, keys, |offset| memory[offset] = 1);
        black_box(memory);
        Ok(())
    }
}
