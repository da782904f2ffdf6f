//! Where a key's blocks lie in a layer.

use crate::keys::Digest;
use crate::keys::digest::scale;
use crate::store::words::{LINE_WORDS, Line};
use crate::store::{MAX_STRIPES, Shape};
use crate::types::Estimate;

pub(crate) const BLOCK_BYTES: u64 = size_of::<Line>() as u64;
pub(crate) const MAX_PROBES: u64 = 12;

/// The meaning of a [`Shape`]'s geometry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub(crate) blocks: u64,
    pub(crate) probes: u64,
    /// The base-2 logarithm of the number of segments.
    pub(crate) segment_bits: u64,
}

impl Geometry {
    #[inline(always)]
    pub(crate) fn of(shape: &Shape) -> Self {
        let [probes, segment_bits, ..] = shape.geometry;
        Self { blocks: shape.bytes / BLOCK_BYTES, probes, segment_bits }
    }

    pub(crate) fn shape(self, capacity: u64) -> Shape {
        let geometry = [self.probes, self.segment_bits, 0, 0];
        Shape { bytes: self.blocks * BLOCK_BYTES, capacity, geometry }
    }

    pub(crate) fn accepts(shape: &Shape) -> bool {
        let geometry = Self::of(shape);
        (1..=MAX_PROBES).contains(&geometry.probes)
            && geometry.segment_bits <= geometry.blocks.trailing_zeros().into()
            // Else a forged capacity would decide the size of the next layer.
            && shape.capacity / 64 <= shape.bytes
            && geometry.shape(shape.capacity) == *shape
    }

    /// A stripe is whole segments, so that keys in different stripes share no block.
    pub(crate) fn stripes(self) -> u64 {
        MAX_STRIPES.min(1 << self.segment_bits)
    }

    /// The bits that a key sets: one in each lane of each block that it probes.
    pub(crate) fn hashes(self) -> u32 {
        self.probes as u32 * 8
    }

    /// The keys that leave this many bits set.
    pub(crate) fn keys_for(self, ones: u64) -> f64 {
        Estimate::keys_from_bits(ones, self.blocks * BLOCK_BYTES * 8, self.hashes().into())
    }

    /// From the set bits of each lane, the key count and the exact chance that a random digest passes.
    pub(crate) fn scan(self, mut lanes: impl Iterator<Item = u64>) -> Estimate {
        let (segments, blocks) = (1u64 << self.segment_bits, self.blocks >> self.segment_bits);
        let (mut ones, mut rate) = (0, 0.0);
        for _ in 0..segments {
            let mut passes = 0u128;
            for _ in 0..blocks {
                let block: [u64; LINE_WORDS] = std::array::from_fn(|_| lanes.next().unwrap_or(0));
                ones += block.iter().sum::<u64>();
                passes += u128::from(block.iter().product::<u64>());
            }
            let one_probe = passes as f64 / blocks as f64 / (1u64 << 48) as f64;
            rate += libm::pow(one_probe, self.probes as f64) / segments as f64;
        }
        Estimate { keys: self.keys_for(ones), rate }
    }

    /// The block and the pattern of a key's probe number `probe`.
    #[inline(always)]
    pub(crate) fn locate(self, digest: Digest, probe: u64) -> (usize, u64) {
        let Digest { place, pattern } = self.of_probe(digest, probe);
        (scale(place, self.blocks) as usize, pattern)
    }

    /// The digest of one probe. Scaling keeps order, so every probe lands in
    /// the segment that the top bits of `place` name.
    #[inline(always)]
    pub(super) fn of_probe(self, digest: Digest, probe: u64) -> Digest {
        if probe == 0 { digest } else { digest.further(probe, self.within_segment()) }
    }

    /// The bits of `place` below those that name the segment.
    #[inline(always)]
    pub(super) fn within_segment(self) -> u64 {
        u64::MAX >> self.segment_bits
    }
}
