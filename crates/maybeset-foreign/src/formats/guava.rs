//! Guava: a byte for the strategy, a byte for the hashes, and [an array of longs](super::java).

use std::io::{self, Write};

use maybeset::{Info, Result};

use super::{Format, java};
use crate::bits::Modulus;
use crate::formats::source::Source;
use crate::layout::{Plain, Scheme, Stage};

/// The strategy of old files, which uses half of the hash.
const MITZ_32: u8 = 0;
const MITZ_64: u8 = 1;

pub(super) struct Guava {
    strategy: u8,
    modulus: Modulus,
}

fn assemble(stage: Stage, strategy: u8) -> Plain<Guava> {
    Plain { scheme: Guava { strategy, modulus: Modulus::new(stage.positions) }, stage }
}

pub(super) fn create(capacity: u64, rate: f64) -> Result<Plain<Guava>> {
    Ok(assemble(java::create(Format::Guava, capacity, rate, u8::MAX.into())?, MITZ_64))
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Plain<Guava>> {
    let [strategy, hashes] = source.take()?;
    source.expect(matches!(strategy, MITZ_32 | MITZ_64), "strategy", strategy)?;
    source.expect(hashes > 0, "number of hashes", hashes)?;
    Ok(assemble(java::read(source, hashes.into())?, strategy))
}

impl Scheme for Guava {
    type State = (u64, u64);

    #[inline]
    fn start(&self, key: &[u8]) -> (u64, u64) {
        mur3::murmurhash3_x64_128(key, 0)
    }

    #[inline(always)]
    fn position(&self, &mut (first, step): &mut (u64, u64), _: &[u8], number: u64) -> u64 {
        if self.strategy == MITZ_32 {
            return java::narrow_position(
                self.modulus,
                [first as i32, (first >> 32) as i32],
                number,
            );
        }
        self.modulus.reduce(first.wrapping_add(step.wrapping_mul(number)) & u64::MAX >> 1)
    }

    fn write(&self, stage: &Stage, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&[self.strategy, stage.hashes as u8])?;
        java::write(stage, out)
    }

    fn describe(&self, info: &mut Info) {
        (info.hash, info.format) = ("murmur3-128", self.strategy.into());
    }
}
