//! The AVX2 kernel: a block is two registers.
//!
//! The shifts are in `asm!` too. Given the intrinsic, the compiler guards each against a count of 64
//! or more, with a compare and a blend.

use std::arch::asm;
use std::arch::x86_64::{
    __m256i, _mm_and_si128, _mm_cvtsi32_si128, _mm_cvtsi128_si32, _mm_min_epu8, _mm_or_si128,
    _mm_packs_epi16, _mm_set1_epi8, _mm_shuffle_epi8, _mm_srli_epi32, _mm256_and_si256,
    _mm256_castps_si256, _mm256_castsi256_ps, _mm256_castsi256_si128, _mm256_extracti128_si256,
    _mm256_or_si256, _mm256_packs_epi16, _mm256_set1_epi64x, _mm256_setzero_si256,
    _mm256_shuffle_epi8, _mm256_shuffle_ps,
};

use super::{COUNTS, KeyLock, Operation, Spot};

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

/// The batch loop, compiled with AVX2 so that the kernel is inlined into it.
#[target_feature(enable = "avx2,bmi2")]
pub(super) fn sweep<'a, O: Operation, I, const PROBES: usize, L: KeyLock>(
    inputs: &[I],
    answers: &mut [bool],
    locate: impl FnMut(&I) -> ([Spot<'a>; PROBES], L),
) {
    if O::INSERTS {
        super::sweep(inputs, answers, locate, |spots| set(spots), |four| are_not_zero(four));
    } else {
        super::sweep(inputs, answers, locate, |spots| test(spots), |four| have_all_tops(four));
    }
}

/// The number of the spot's bit in each lane.
#[inline]
#[target_feature(enable = "avx2")]
fn bit_numbers(spot: Spot<'_>) -> [__m256i; 2] {
    let mut bits = _mm256_set1_epi64x(spot.pattern.cast_signed());
    // Given the intrinsic, the compiler masks the pattern before it broadcasts it, in two more instructions.
    // SAFETY: it touches only these registers.
    unsafe {
        asm!(
            "vpand {bits}, {bits}, {counts}",
            bits = inout(ymm_reg) bits, counts = in(ymm_reg) _mm256_set1_epi64x(COUNTS.cast_signed()),
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    [_mm256_shuffle_epi8(bits, CONSTANTS[0]), _mm256_shuffle_epi8(bits, CONSTANTS[1])]
}

/// Gives a vector that has the top bit of every lane set if all of a key's bits are.
#[inline]
#[target_feature(enable = "avx2")]
fn test<const PROBES: usize>(spots: &[Spot<'_>; PROBES]) -> __m256i {
    let mut tops = _mm256_set1_epi64x(-1);
    for &spot in spots {
        let [mut low, mut high] = bit_numbers(spot);
        // SAFETY: `line` is 64 aligned, readable bytes; the parent module says why the loads may race.
        unsafe {
            asm!(
                "vmovdqa {lanes}, [{line}]",
                "vpsllvq {low}, {lanes}, {low}",
                "vmovdqa {lanes}, [{line} + 32]",
                "vpsllvq {high}, {lanes}, {high}",
                line = in(reg) std::ptr::from_ref(spot.line), lanes = out(ymm_reg) _,
                low = inout(ymm_reg) low, high = inout(ymm_reg) high,
                options(nostack, readonly, preserves_flags),
            );
        }
        tops = _mm256_and_si256(tops, _mm256_and_si256(low, high));
    }
    tops
}

/// Whether each of four vectors has the top bit of every lane set.
#[inline]
#[target_feature(enable = "avx2")]
fn have_all_tops([a, b, c, d]: [__m256i; 4]) -> [bool; 4] {
    let (ab, cd) = (pick::<ODD>(a, b), pick::<ODD>(c, d));
    let all = _mm256_and_si256(pick::<EVEN>(ab, cd), pick::<ODD>(ab, cd));
    let fours = _mm_and_si128(_mm256_castsi256_si128(all), _mm256_extracti128_si256::<1>(all));
    let low_bytes = _mm_cvtsi32_si128(i32::from_le_bytes([0, 4, 8, 12]));
    let bytes = _mm_shuffle_epi8(_mm_srli_epi32::<31>(fours), low_bytes);
    // SAFETY: each byte is 0 or 1.
    unsafe { std::mem::transmute::<i32, [bool; 4]>(_mm_cvtsi128_si32(bytes)) }
}

const EVEN: i32 = 0b10_00_10_00;
const ODD: i32 = 0b11_01_11_01;

/// In each half of the register, the [`EVEN`] or the [`ODD`] 32-bit words of `a`, and then those of `b`.
#[inline]
#[target_feature(enable = "avx2")]
fn pick<const WHICH: i32>(a: __m256i, b: __m256i) -> __m256i {
    _mm256_castps_si256(_mm256_shuffle_ps::<WHICH>(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b)))
}

/// Sets a key's bits, and gives a vector that is zero unless one of them was clear.
#[inline]
#[target_feature(enable = "avx2")]
fn set<const PROBES: usize>(spots: &[Spot<'_>; PROBES]) -> __m256i {
    let mut changes = _mm256_setzero_si256();
    for &spot in spots {
        let [mut low, mut high] = bit_numbers(spot);
        // SAFETY: `line` is 64 aligned bytes of atomics, which may be written through a shared
        // reference; the parent module says why the accesses may race.
        unsafe {
            asm!(
                "vpsrlvq {low}, {tops}, {low}",
                "vpsrlvq {high}, {tops}, {high}",
                "vpor {new_low}, {low}, [{line}]",
                "vpor {new_high}, {high}, [{line} + 32]",
                "vpxor {low}, {new_low}, [{line}]",
                "vpxor {high}, {new_high}, [{line} + 32]",
                "vmovdqa [{line}], {new_low}",
                "vmovdqa [{line} + 32], {new_high}",
                line = in(reg) std::ptr::from_ref(spot.line), tops = in(ymm_reg) CONSTANTS[2],
                low = inout(ymm_reg) low, high = inout(ymm_reg) high,
                new_low = out(ymm_reg) _, new_high = out(ymm_reg) _,
                options(nostack, preserves_flags),
            );
        }
        changes = _mm256_or_si256(changes, _mm256_or_si256(low, high));
    }
    changes
}

/// Tests four vectors in half the instructions that testing each would take. A saturating pack halves
/// the size of a value, and never makes it zero.
#[inline]
#[target_feature(enable = "avx2")]
fn are_not_zero([a, b, c, d]: [__m256i; 4]) -> [bool; 4] {
    let all = _mm256_packs_epi16(_mm256_packs_epi16(a, b), _mm256_packs_epi16(c, d));
    let fours = _mm_or_si128(_mm256_castsi256_si128(all), _mm256_extracti128_si256::<1>(all));
    let twos = _mm_packs_epi16(fours, fours);
    let bytes = _mm_min_epu8(_mm_packs_epi16(twos, twos), _mm_set1_epi8(1));
    // SAFETY: each byte is 0 or 1.
    unsafe { std::mem::transmute::<i32, [bool; 4]>(_mm_cvtsi128_si32(bytes)) }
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
        // SAFETY: as in `set`, and `setnz` gives 0 or 1. The caller has checked for AVX2, and
        // `CONSTANTS` is readable.
        unsafe {
            alone!(spot, ["vmovdqa ymm4, [{constants} + 64]", insert!()], reg_byte, new, nostack);
            std::hint::assert_unchecked(new <= 1);
        }
        new != 0
    } else {
        let tops: u32;
        // SAFETY: as in `test`. The caller has checked for AVX2, and `CONSTANTS` is readable.
        unsafe { alone!(spot, [test!()], reg, tops, nostack, readonly, preserves_flags) };
        tops == 0b1111
    }
}
