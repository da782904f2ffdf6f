//! The Python class that is built on mmh3 and bitarray: the bytes of `tobytes()`, and nothing else.

use std::f64::consts::LN_2;
use std::io::{self, Write};

use crate::settings::Settings;
use maybeset::{Info, Result};

use super::Format;
use crate::bits::{Bits, Order};
use crate::formats::source::Source;
use crate::layout::{Plain, Scheme, Stage};

pub(super) struct Mmh3 {
    positions: i64,
}

/// The capacity and the rate, which must both be given. The file records neither, so a default or a count
/// of the input would make it unreadable.
pub(super) fn settings(settings: &Settings) -> Result<(u64, f64)> {
    let missing = |name| {
        Format::Mmh3.invalid(
            name,
            "(none)",
            "the exact capacity and rate, with no headroom, as the file records neither",
        )
    };
    Ok((
        settings.given_capacity.ok_or_else(|| missing("capacity"))?,
        settings.given_rate.ok_or_else(|| missing("rate"))?,
    ))
}

fn assemble(
    (capacity, rate): (u64, f64),
    bits: impl FnOnce(u64) -> Result<Bits>,
) -> Result<Plain<Mmh3>> {
    let positions = Format::Mmh3.textbook_bits(capacity, rate)? as u64;
    let hashes = (positions as f64 / capacity as f64 * LN_2) as u64;
    let bits = bits(positions.div_ceil(8))?;
    Ok(Plain {
        scheme: Mmh3 { positions: positions as i64 },
        stage: Stage { bits, positions, hashes, capacity, rate, count: 0, is_implied: false },
    })
}

pub(super) fn create(capacity: u64, rate: f64) -> Result<Plain<Mmh3>> {
    assemble((capacity, rate), |bytes| Bits::zeroed(bytes, Order::HighBitFirst))
}

pub(super) fn read(source: &mut Source<'_>, settings: (u64, f64)) -> Result<Plain<Mmh3>> {
    assemble(settings, |bytes| match source.left {
        left if left == bytes => source.bits(bytes, Order::HighBitFirst),
        left => {
            Err(source
                .wrong(format!("it has {left} bytes, and that capacity and rate give {bytes}")))
        }
    })
}

impl Scheme for Mmh3 {
    type State = ();

    fn start(&self, _: &[u8]) {}

    #[inline]
    fn position(&self, (): &mut (), key: &[u8], number: u64) -> u64 {
        i64::from(mur3::murmurhash3_x86_32(key, number as u32).cast_signed())
            .rem_euclid(self.positions) as u64
    }

    fn write(&self, stage: &Stage, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(stage.bits.bytes())
    }

    fn describe(&self, info: &mut Info) {
        info.hash = "murmur3-32";
    }
}
