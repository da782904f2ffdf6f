//! The NEON kernel: a block is four registers.

use std::arch::aarch64::{
    uint64x2_t, vbicq_u64, vcreate_s8, vdupq_n_u64, vget_high_s16, vget_high_s32, vget_low_s16,
    vget_low_s32, vmaxvq_u32, vmovl_s8, vmovl_s16, vmovl_s32, vneg_s8, vorrq_u64,
    vreinterpretq_u32_u64, vshlq_u64,
};
use std::arch::asm;

use super::{COUNTS, KeyLock, Operation, Spot};

pub(super) const NAME: &str = "neon";

pub(super) fn supported() -> bool {
    std::arch::is_aarch64_feature_detected!("neon")
}

/// The batch loop.
#[target_feature(enable = "neon")]
pub(super) fn sweep<'a, O: Operation, I, const PROBES: usize, L: KeyLock>(
    inputs: &[I],
    answers: &mut [bool],
    locate: impl FnMut(&I) -> ([Spot<'a>; PROBES], L),
) {
    let apply = |spots: &[Spot<'a>; PROBES]| super::each::<O>(spots, |spot| apply::<O>(spot));
    super::sweep(inputs, answers, locate, apply, |four| four);
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn apply<O: Operation>(spot: Spot<'_>) -> bool {
    // Widen each byte to a lane. A negative count shifts right.
    let counts = vmovl_s8(vneg_s8(vcreate_s8(spot.pattern & COUNTS)));
    let (low, high) = (vmovl_s16(vget_low_s16(counts)), vmovl_s16(vget_high_s16(counts)));
    let mask = |pair| vshlq_u64(vdupq_n_u64(1 << 63), vmovl_s32(pair));
    let (mask_a, mask_b) = (mask(vget_low_s32(low)), mask(vget_high_s32(low)));
    let (mask_c, mask_d) = (mask(vget_low_s32(high)), mask(vget_high_s32(high)));

    let line = std::ptr::from_ref(spot.line);
    let (a, b, c, d): (uint64x2_t, uint64x2_t, uint64x2_t, uint64x2_t);
    // SAFETY: `line` is 64 aligned, readable bytes. The parent module says why these loads may race.
    unsafe {
        asm!(
            "ldp {a:q}, {b:q}, [{line}]",
            "ldp {c:q}, {d:q}, [{line}, #32]",
            line = in(reg) line,
            a = out(vreg) a, b = out(vreg) b, c = out(vreg) c, d = out(vreg) d,
            options(nostack, readonly, preserves_flags),
        );
    }
    if O::INSERTS {
        // SAFETY: `line` is 64 aligned bytes of atomics, which may be written through a shared
        // reference. The parent module says why these stores may race.
        unsafe {
            asm!(
                "stp {a:q}, {b:q}, [{line}]",
                "stp {c:q}, {d:q}, [{line}, #32]",
                line = in(reg) line,
                a = in(vreg) vorrq_u64(a, mask_a), b = in(vreg) vorrq_u64(b, mask_b),
                c = in(vreg) vorrq_u64(c, mask_c), d = in(vreg) vorrq_u64(d, mask_d),
                options(nostack, preserves_flags),
            );
        }
    }
    let missing = vorrq_u64(
        vorrq_u64(vbicq_u64(mask_a, a), vbicq_u64(mask_b, b)),
        vorrq_u64(vbicq_u64(mask_c, c), vbicq_u64(mask_d, d)),
    );
    (vmaxvq_u32(vreinterpretq_u32_u64(missing)) != 0) == O::INSERTS
}

/// NEON is part of the baseline, so the same code is inlined for a single key.
pub(super) use apply as apply_alone;
