//! The AVX-512 kernel, for batches: a block is one register. Single keys keep to AVX2, whose
//! instructions can be inlined into any caller.

use std::arch::asm;
use std::arch::x86_64::{
    __m512i, _mm_cvtsi64_si128, _mm512_andnot_si512, _mm512_cvtepu8_epi64, _mm512_or_si512,
    _mm512_rorv_epi64, _mm512_set1_epi64, _mm512_setzero_si512, _mm512_test_epi64_mask,
};

use super::{KeyLock, Operation, Spot};

pub(super) const NAME: &str = "avx512";

/// VBMI2 is not used. It rules out the first CPUs with AVX-512, which slow their clock for it.
pub(super) fn supported() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vbmi2")
}

#[target_feature(enable = "avx512f,avx512dq,bmi2")]
pub(super) fn sweep<'a, O: Operation, I, const PROBES: usize, L: KeyLock>(
    inputs: &[I],
    answers: &mut [bool],
    locate: impl FnMut(&I) -> ([Spot<'a>; PROBES], L),
) {
    super::sweep(inputs, answers, locate, |spots| apply::<O, PROBES>(spots), |four| four);
}

#[inline]
#[target_feature(enable = "avx512f,avx512dq")]
fn apply<O: Operation, const PROBES: usize>(spots: &[Spot<'_>; PROBES]) -> bool {
    let mut missing = _mm512_setzero_si512();
    for spot in spots {
        // A rotation reads only the low six bits of its count.
        let counts = _mm512_cvtepu8_epi64(_mm_cvtsi64_si128(spot.pattern.cast_signed()));
        let mask = _mm512_rorv_epi64(_mm512_set1_epi64(i64::MIN), counts);
        let line = std::ptr::from_ref(spot.line);
        let block: __m512i;
        // SAFETY: `line` is 64 aligned, readable bytes; the parent module says why the load may race.
        unsafe {
            asm!(
                "vmovdqa64 {block}, [{line}]", line = in(reg) line, block = out(zmm_reg) block,
                options(nostack, readonly, preserves_flags),
            );
        }
        if O::INSERTS {
            // SAFETY: `line` is 64 aligned bytes of atomics, which may be written through a shared
            // reference; the parent module says why the store may race.
            unsafe {
                asm!(
                    "vmovdqa64 [{line}], {block}",
                    line = in(reg) line, block = in(zmm_reg) _mm512_or_si512(block, mask),
                    options(nostack, preserves_flags),
                );
            }
        }
        missing = _mm512_or_si512(missing, _mm512_andnot_si512(block, mask));
    }
    (_mm512_test_epi64_mask(missing, missing) != 0) == O::INSERTS
}
