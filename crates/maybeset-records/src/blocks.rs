//! Finding bytes sixteen at a time. Most cells and JSON strings are too short to repay a call of `memchr`.

pub const LEN: usize = 16;

/// The bytes of a text from some offset on. Past its end they match nothing.
#[derive(Clone, Copy)]
pub struct Block {
    bytes: [u8; LEN],
    /// The first bytes come before the offset, as the end of the text is near.
    skipped: usize,
}

impl Block {
    /// `at` is at most the text's length.
    #[inline(always)]
    pub fn at(text: &[u8], at: usize) -> Self {
        let rest = &text[at..];
        if let Some(&bytes) = rest.first_chunk() {
            return Self { bytes, skipped: 0 };
        }
        let skipped = LEN - rest.len();
        let bytes = text.last_chunk().copied().unwrap_or_else(|| {
            let mut bytes = [0; LEN];
            bytes[skipped..].copy_from_slice(rest);
            bytes
        });
        Self { bytes, skipped }
    }

    /// Bit i says whether the byte at the offset plus i passes the test, which must have no branch.
    #[inline(always)]
    pub fn matching(self, test: impl Fn(u8) -> bool) -> u32 {
        let mut flags = self.bytes;
        for flag in &mut flags {
            *flag = if test(*flag) { 0xff } else { 0 };
        }
        top_bits(flags) >> self.skipped
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code)]
fn top_bits(bytes: [u8; LEN]) -> u32 {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};

    // SAFETY: every x86-64 CPU has SSE2, and the load is of the 16 bytes of the array.
    unsafe { _mm_movemask_epi8(_mm_loadu_si128(bytes.as_ptr().cast())) }.cast_unsigned()
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn top_bits(bytes: [u8; LEN]) -> u32 {
    // The product gathers the top bit of each byte in the highest byte.
    let gather = |half: u64| (half & 0x8080_8080_8080_8080).wrapping_mul(0x2_0408_1020_4081) >> 56;
    let whole = u128::from_le_bytes(bytes);
    (gather(whole as u64) | gather((whole >> 64) as u64) << 8) as u32
}
