//! What Guava and Spark share: their sizing, their array of longs, and their 32-bit positions.

use std::f64::consts::LN_2;
use std::io::{self, Write};

use maybeset::Result;

use super::Format;
use crate::bits::{Bits, Modulus, Order};
use crate::formats::source::Source;
use crate::layout::Stage;

/// An empty stage, with at most `most_hashes` positions for a key.
pub(super) fn create(format: Format, capacity: u64, rate: f64, most_hashes: u64) -> Result<Stage> {
    let unrounded = format.textbook_bits(capacity, rate)? as u64;
    let words = unrounded.div_ceil(64);
    if !(1..=i32::MAX as u64).contains(&words) {
        return Err(format.invalid(
            "capacity",
            capacity,
            "one that gives from 1 bit to 16 GiB at this rate",
        ));
    }
    let hashes = ((unrounded as f64 / capacity as f64 * LN_2 + 0.5) as u64).max(1);
    if hashes > most_hashes {
        return Err(format.invalid(
            "rate",
            format!("{rate:?}"),
            "one that needs at most 255 hashes",
        ));
    }
    let bits = Bits::zeroed(8 * words, Order::BigEndianWords)?;
    Ok(Stage { bits, positions: 64 * words, hashes, capacity, rate, count: 0, is_implied: false })
}

/// Reads the count of words, and the words.
pub(super) fn read(source: &mut Source<'_>, hashes: u64) -> Result<Stage> {
    let words = i32::from_be_bytes(source.take()?);
    source.expect(words > 0, "number of words", words)?;
    let positions = 64 * words as u64;
    let bits = source.last_bits(positions / 8, Order::BigEndianWords)?;
    let capacity = ((positions as f64 * LN_2 / hashes as f64) as u64).max(1);
    Ok(Stage {
        bits,
        positions,
        hashes,
        capacity,
        rate: 0.5f64.powf(hashes as f64),
        count: 0,
        is_implied: true,
    })
}

pub(super) fn write(stage: &Stage, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&((stage.positions / 64) as u32).to_be_bytes())?;
    out.write_all(stage.bits.bytes())
}

/// The position of this number, from two hashes of 32 bits.
#[inline(always)]
pub(super) fn narrow_position(modulus: Modulus, [first, step]: [i32; 2], number: u64) -> u64 {
    let sum = first.wrapping_add(step.wrapping_mul(number as i32 + 1));
    modulus.reduce((sum ^ sum >> 31) as u64)
}
