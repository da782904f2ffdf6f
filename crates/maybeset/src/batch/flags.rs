//! Selecting items by a batch's answers without a branch for each, which would often be mispredicted.

/// Packs 64 flags into a word, with flag i in bit i.
#[inline(always)]
pub fn pack(flags: &[bool; 64]) -> u64 {
    flags.as_chunks::<8>().0.iter().rev().fold(0, |bits, eight| {
        // The product has the low bit of each byte in its top byte.
        bits << 8
            | u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

/// The indexes of the flags that equal `wanted`.
pub fn positions(flags: &[bool], wanted: bool) -> Vec<u32> {
    let mut positions = Vec::with_capacity(flags.len());
    let (blocks, rest) = flags.as_chunks();
    let mut last = [!wanted; 64];
    last[..rest.len()].copy_from_slice(rest);
    for (block, first) in blocks.iter().chain([&last]).zip((0u32..).step_by(64)) {
        let mut bits = if wanted { pack(block) } else { !pack(block) };
        positions.extend((0..bits.count_ones()).map(|_| {
            let position = first + bits.trailing_zeros();
            bits &= bits - 1;
            position
        }));
    }
    positions
}

/// Keeps the items whose flag equals `keep`.
#[inline]
pub(crate) fn retain_where<T: Copy>(items: &mut Vec<T>, flags: &[bool], keep: bool) {
    let mut kept = 0;
    for (index, &flag) in flags[..items.len()].iter().enumerate() {
        items[kept] = items[index];
        kept += usize::from(flag == keep);
    }
    items.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_those_of_the_wanted_flags() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in 0..300 {
            let flags: Vec<bool> = (0..len).map(|_| random.u32(..8) < len % 9).collect();
            for wanted in [true, false] {
                let expected = (0..len).filter(|&index| flags[index as usize] == wanted);
                assert_eq!(positions(&flags, wanted), expected.collect::<Vec<_>>());
            }
        }
    }
}
