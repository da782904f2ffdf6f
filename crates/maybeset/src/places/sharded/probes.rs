//! Probes packed for a server, and the kernel's loop over them.
//!
//! One shard of a layer is kept in *strings* of [`STRING_BYTES`], the last of which is shorter. A call
//! names some strings and packs each probe into 12 bytes, little-endian: 32 bits that hold the string's
//! index in the call times 2^17 plus the block's index in the string, and then the pattern.

use crate::batch::pipeline::prefetch;
use crate::blocks::{BLOCK_BYTES, Bytes, MAX_PROBES, insert_bytes, test_bytes};

const BLOCK_BITS: u32 = 17;
/// One block short of 8 MiB, so that with the server's own header it takes no more than that.
const STRING_BLOCKS: u64 = (1 << BLOCK_BITS) - 1;
/// The length of a whole string.
pub const STRING_BYTES: u64 = STRING_BLOCKS * BLOCK_BYTES;

/// The probes that are prefetched before their turn.
const AHEAD: usize = 24;

/// The size of a packed probe.
pub const PROBE_BYTES: usize = 12;

type Packed = [u8; PROBE_BYTES];

/// The probes of one call, which may name at most 2^15 strings.
#[derive(Default)]
pub struct Probes {
    /// The strings that it names, by their numbers in the shard's layer.
    pub strings: Vec<u64>,
    /// What is sent.
    pub packed: Vec<u8>,
}

impl Probes {
    pub(super) fn push(&mut self, block: u64, pattern: u64) {
        let string = block / STRING_BLOCKS;
        let index = self.strings.iter().position(|&named| named == string).unwrap_or_else(|| {
            self.strings.push(string);
            self.strings.len() - 1
        });
        let address = (index as u32) << BLOCK_BITS | (block % STRING_BLOCKS) as u32;
        self.packed.extend(address.to_le_bytes());
        self.packed.extend(pattern.to_le_bytes());
    }

    /// Each probe, unpacked.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Probe> {
        self.packed.as_chunks().0.iter().map(Probe::unpack)
    }
}

/// One block, and the bits to test or set there.
#[derive(Clone, Copy)]
pub struct Probe {
    /// The string's index in the call.
    pub string: usize,
    /// The block's first byte in the string.
    pub offset: usize,
    pattern: u64,
}

impl Probe {
    #[inline(always)]
    fn unpack(packed: &Packed) -> Self {
        let [a, b, c, d, pattern @ ..] = *packed;
        let address = u32::from_le_bytes([a, b, c, d]) as usize;
        Self {
            string: address >> BLOCK_BITS,
            offset: address % (1 << BLOCK_BITS) * size_of::<Bytes>(),
            pattern: u64::from_le_bytes(pattern),
        }
    }

    /// The block's last byte in the string.
    pub fn end(self) -> usize {
        self.offset + size_of::<Bytes>() - 1
    }

    /// Whether its bits are set in `block`, unless that is not a whole block.
    pub fn is_in(self, block: &[u8]) -> Option<bool> {
        Some(test_bytes(block.try_into().ok()?, self.pattern))
    }

    #[inline(always)]
    fn block(self, strings: &[impl AsRef<[u8]>]) -> Option<&Bytes> {
        strings.get(self.string)?.as_ref().get(self.offset..)?.first_chunk()
    }
}

/// The probes, if they are whole and every one lies inside its string.
fn checked<'a>(strings: &[impl AsRef<[u8]>], packed: &'a [u8]) -> Option<&'a [Packed]> {
    let (probes, rest) = packed.as_chunks();
    let is_inside = |probe| Probe::unpack(probe).block(strings).is_some();
    (rest.is_empty() && probes.iter().all(is_inside)).then_some(probes)
}

/// A string starts anywhere, so most blocks lie in two cache lines.
#[inline(always)]
fn fetch(strings: &[impl AsRef<[u8]>], probes: &[Packed]) {
    for block in probes.iter().filter_map(|probe| Probe::unpack(probe).block(strings)) {
        prefetch(&block[0]);
        prefetch(&block[block.len() - 1]);
    }
}

/// Answers `1` or `0` for each probe, by whether its bits are set. Gives nothing for a bad call.
pub fn test(strings: &[&[u8]], packed: &[u8]) -> Option<Vec<u8>> {
    let probes = checked(strings, packed)?;
    fetch(strings, &probes[..AHEAD.min(probes.len())]);
    let mut answers = Vec::with_capacity(probes.len());
    for (index, probe) in probes.iter().map(Probe::unpack).enumerate() {
        fetch(strings, probes.get(index + AHEAD..=index + AHEAD).unwrap_or_default());
        answers.push(b'0' + u8::from(test_bytes(probe.block(strings)?, probe.pattern)));
    }
    Some(answers)
}

/// Stores keys of `per_key` probes in order, and answers `1` or `0` for each by whether it was new.
/// Once `room` have been, it stops before the next that would be. A bad call changes nothing.
pub fn put(
    strings: &mut [&mut [u8]],
    packed: &[u8],
    per_key: usize,
    mut room: u64,
) -> Option<Vec<u8>> {
    let probes = checked(strings, packed)?;
    if !(1..=MAX_PROBES as usize).contains(&per_key) || !probes.len().is_multiple_of(per_key) {
        return None;
    }
    fetch(strings, &probes[..AHEAD.min(probes.len())]);
    let mut answers = Vec::with_capacity(probes.len() / per_key);
    for (index, key) in probes.chunks_exact(per_key).enumerate() {
        let later = probes.get(index * per_key + AHEAD..).unwrap_or_default();
        fetch(strings, &later[..per_key.min(later.len())]);
        let mut new = false;
        for probe in key.iter().map(Probe::unpack) {
            let block = strings[probe.string][probe.offset..].first_chunk_mut()?;
            if room > 0 {
                new |= insert_bytes(block, probe.pattern);
            } else if !test_bytes(block, probe.pattern) {
                return Some(answers);
            }
        }
        room -= u64::from(new);
        answers.push(b'0' + u8::from(new));
    }
    Some(answers)
}
