//! The AVX2 kernel: a block is two registers.
//!
//! The shifts are in `asm!` too. Given the intrinsic, the compiler guards each against a count of 64
//! or more, with a compare and a blend.

use std::arch::asm;
use std::arch::x86_64::{__m256i, _mm256_and_si256, _mm256_set1_epi64x, _mm256_shuffle_epi8};

use super::{COUNTS, Operation, Spot};

pub(super) const NAME: &str = "avx2";

pub(super) fn supported() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
}

/// Two shuffles that widen four bytes each to lanes (an index with its top bit set gives zero), and
/// the top bit of each lane.
// SAFETY: both types are 96 bytes, and every bit pattern is valid in both.
const CONSTANTS: [__m256i; 3] = unsafe {
    const Z: i64 = !0xff;
    let widen = [[Z, Z | 1, Z | 2, Z | 3], [Z | 4, Z | 5, Z | 6, Z | 7]];
    std::mem::transmute([widen[0], widen[1], [i64::MIN; 4]])
};

/// From the bit numbers in ymm0 and ymm1, leaves 0b1111 in `out` if all are set.
macro_rules! test {
    () => {
        "vmovdqa ymm2, [{line}]
         vmovdqa ymm3, [{line} + 32]
         vpsllvq ymm2, ymm2, ymm0
         vpsllvq ymm3, ymm3, ymm1
         vpand ymm2, ymm2, ymm3
         vmovmskpd {out:e}, ymm2"
    };
}

/// From those and the top bits in ymm4, sets them, and leaves 1 in `out` if any was clear.
macro_rules! insert {
    () => {
        "vpsrlvq ymm0, ymm4, ymm0
         vpsrlvq ymm1, ymm4, ymm1
         vpor ymm0, ymm0, [{line}]
         vpor ymm1, ymm1, [{line} + 32]
         vpxor ymm2, ymm0, [{line}]
         vpxor ymm3, ymm1, [{line} + 32]
         vmovdqa [{line}], ymm0
         vmovdqa [{line} + 32], ymm1
         vpor ymm2, ymm2, ymm3
         vptest ymm2, ymm2
         setnz {out}"
    };
}

/// For the batch loop, which is compiled with AVX2.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn apply<O: Operation>(spot: Spot<'_>) -> bool {
    let pattern = _mm256_set1_epi64x(spot.pattern.cast_signed());
    let bits = _mm256_and_si256(pattern, _mm256_set1_epi64x(COUNTS.cast_signed()));
    let (low, high) =
        (_mm256_shuffle_epi8(bits, CONSTANTS[0]), _mm256_shuffle_epi8(bits, CONSTANTS[1]));
    let line = std::ptr::from_ref(spot.line);
    if O::INSERTS {
        let new: u8;
        // SAFETY: `line` is 64 aligned bytes of atomics, which may be written through a shared
        // reference; the parent module says why the accesses may race. `setnz` gives 0 or 1.
        unsafe {
            asm!(
                insert!(), line = in(reg) line, out = lateout(reg_byte) new,
                inout("ymm0") low => _, inout("ymm1") high => _, in("ymm4") CONSTANTS[2],
                out("ymm2") _, out("ymm3") _,
                options(nostack),
            );
            std::hint::assert_unchecked(new <= 1);
        }
        new != 0
    } else {
        let tops: u32;
        // SAFETY: `line` is 64 aligned, readable bytes; the parent module says why the loads may race.
        unsafe {
            asm!(
                test!(), line = in(reg) line, out = lateout(reg) tops,
                in("ymm0") low, in("ymm1") high, out("ymm2") _, out("ymm3") _,
                options(nostack, readonly, preserves_flags),
            );
        }
        tops == 0b1111
    }
}

/// One of the bodies above, for code that was not compiled with AVX2. `vzeroupper` spares that code
/// a penalty and touches all sixteen registers, so all are declared as clobbered.
macro_rules! alone {
    ($spot:expr, [$($body:tt)*], $class:ident, $out:ident, $($option:ident),*) => {
        asm!(
            "vmovq xmm1, {bits}",
            "vpbroadcastq ymm1, xmm1",
            "vpshufb ymm0, ymm1, [{constants}]",
            "vpshufb ymm1, ymm1, [{constants} + 32]",
            $($body)*,
            "vzeroupper",
            bits = in(reg) $spot.pattern & COUNTS,
            line = in(reg) std::ptr::from_ref($spot.line),
            constants = in(reg) const { &CONSTANTS },
            out = lateout($class) $out,
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
            out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
            out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
            out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
            options($($option),*),
        )
    };
}

/// For a single key. Unlike a function with `target_feature`, this is inlined into the caller's
/// loop, and the fewer instructions a call takes, the more calls overlap their cache misses.
///
/// # Safety
/// [`supported`] must be true.
#[inline(always)]
pub(super) unsafe fn apply_alone<O: Operation>(spot: Spot<'_>) -> bool {
    if O::INSERTS {
        let new: u8;
        // SAFETY: as in `apply`. The caller has checked for AVX2, and `CONSTANTS` is readable.
        unsafe {
            alone!(spot, ["vmovdqa ymm4, [{constants} + 64]", insert!()], reg_byte, new, nostack);
            std::hint::assert_unchecked(new <= 1);
        }
        new != 0
    } else {
        let tops: u32;
        // SAFETY: as in `apply`. The caller has checked for AVX2, and `CONSTANTS` is readable.
        unsafe { alone!(spot, [test!()], reg, tops, nostack, readonly, preserves_flags) };
        tops == 0b1111
    }
}
