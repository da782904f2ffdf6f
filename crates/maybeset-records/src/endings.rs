//! Finding every line's end in a buffer.
//!
//! Searching for one end at a time takes a branch that is mispredicted on most lines of uneven length,
//! which costs a quarter of the reader's time. This compares 64 bytes at once and reads the bit mask.

/// This many ends are written for each 64 bytes without a branch, whether or not they are there.
const UNROLLED: usize = 2;

/// Gives the offset after each `terminator` in `bytes`. The offsets are kept in `space`.
pub fn find<'a>(terminator: u8, bytes: &[u8], space: &'a mut Vec<u32>) -> &'a [u32] {
    let (blocks, rest) = bytes.as_chunks();
    let mut last = [!terminator; 64];
    last[..rest.len()].copy_from_slice(rest);
    let (mut count, mut first) = (0, 1);
    for blocks in blocks.chunks(64).chain([&[last][..]]) {
        space.resize(space.len().max(count + 64 * blocks.len() + UNROLLED), 0);
        let space = &mut space[..];
        for block in blocks {
            let mut bits = matches(terminator, block);
            for _ in 0..UNROLLED {
                space[count] = first + bits.trailing_zeros();
                count += usize::from(bits != 0);
                bits &= bits.wrapping_sub(1);
            }
            while bits != 0 {
                space[count] = first + bits.trailing_zeros();
                count += 1;
                bits &= bits - 1;
            }
            first += 64;
        }
    }
    &space[..count]
}

/// Bit i says whether byte i is `wanted`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code)]
fn matches(wanted: u8, block: &[u8; 64]) -> u64 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8};

    block.as_chunks::<16>().0.iter().rev().fold(0, |bits, bytes| {
        // SAFETY: every x86-64 CPU has SSE2, and the load is of the 16 bytes that are borrowed.
        let mask = unsafe {
            let bytes = _mm_loadu_si128(bytes.as_ptr().cast());
            _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted.cast_signed())))
        };
        bits << 16 | u64::from(mask.cast_unsigned())
    })
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn matches(wanted: u8, block: &[u8; 64]) -> u64 {
    maybeset::integration::pack(&block.map(|byte| byte == wanted))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_ending_is_found_however_dense() {
        let mut space = Vec::new();
        for len in (0..200).chain([4095, 4096, 4097, 9000]) {
            for gap in [1, 2, 7, 31, 64, 65, 1000] {
                let bytes: Vec<u8> = (1..=len).map(|end| u8::from(end % gap != 0)).collect();
                let expected: Vec<u32> = (1..=len).filter(|end| end % gap == 0).collect();
                assert_eq!(super::find(0, &bytes, &mut space), expected);
            }
        }
    }
}
