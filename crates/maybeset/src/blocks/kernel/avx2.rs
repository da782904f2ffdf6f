//! The AVX2 kernel: a block is two registers.
//!
//! The shifts are in `asm!` too. Given the intrinsic, the compiler guards each against a count of 64
//! or more with a compare and a blend, which made lookups in cache a fifth slower.

use std::arch::asm;
use std::arch::x86_64::{_mm256_set1_epi64x, _mm256_setr_epi64x, _mm256_shuffle_epi8};

use super::{Operation, Spot};

pub(super) const NAME: &str = "avx2";

pub(super) fn supported() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2")
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn apply<O: Operation>(spot: Spot<'_>) -> bool {
    // Widen each byte to a lane. A shuffle index with its top bit set gives zero.
    let byte = |index: i64| !0xff | index;
    let bits = _mm256_set1_epi64x(spot.bits.cast_signed());
    let low = _mm256_shuffle_epi8(bits, _mm256_setr_epi64x(byte(0), byte(1), byte(2), byte(3)));
    let high = _mm256_shuffle_epi8(bits, _mm256_setr_epi64x(byte(4), byte(5), byte(6), byte(7)));
    let line = std::ptr::from_ref(spot.line);
    if O::INSERTS {
        let new: u8;
        // SAFETY: `line` is 64 aligned bytes of atomics, which may be written through a shared
        // reference. The parent module says why these loads and stores may race.
        unsafe {
            asm!(
                "vpsrlvq {low}, {top}, {low}",
                "vpsrlvq {high}, {top}, {high}",
                "vmovdqa {a}, [{line}]",
                "vmovdqa {b}, [{line} + 32]",
                "vpandn {low}, {a}, {low}",
                "vpandn {high}, {b}, {high}",
                "vpor {a}, {a}, {low}",
                "vpor {b}, {b}, {high}",
                "vmovdqa [{line}], {a}",
                "vmovdqa [{line} + 32], {b}",
                "vpor {low}, {low}, {high}",
                "vptest {low}, {low}",
                "setnz {new}",
                line = in(reg) line,
                top = in(ymm_reg) _mm256_set1_epi64x(i64::MIN),
                low = inout(ymm_reg) low => _,
                high = inout(ymm_reg) high => _,
                a = out(ymm_reg) _,
                b = out(ymm_reg) _,
                new = lateout(reg_byte) new,
                options(nostack),
            );
            std::hint::assert_unchecked(new <= 1);
        }
        new != 0
    } else {
        let tops: u32;
        // SAFETY: `line` is 64 aligned, readable bytes. The parent module says why these loads may
        // race.
        unsafe {
            asm!(
                "vmovdqa {a}, [{line}]",
                "vmovdqa {b}, [{line} + 32]",
                "vpsllvq {a}, {a}, {low}",
                "vpsllvq {b}, {b}, {high}",
                "vpand {a}, {a}, {b}",
                "vmovmskpd {tops:e}, {a}",
                line = in(reg) line,
                low = in(ymm_reg) low,
                high = in(ymm_reg) high,
                a = out(ymm_reg) _,
                b = out(ymm_reg) _,
                tops = lateout(reg) tops,
                options(nostack, readonly, preserves_flags),
            );
        }
        tops == 0b1111
    }
}
