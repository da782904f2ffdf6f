//! Spark: the version, the hashes, in V2 a seed, and [an array of longs](super::java).

use std::io::{self, Write};

use maybeset::{Info, Result};

use super::{Format, MAX_HASHES, java};
use crate::bits::Modulus;
use crate::formats::source::Source;
use crate::layout::{Plain, Scheme, Stage};

pub(super) struct Spark {
    version: i32,
    seed: u32,
    modulus: Modulus,
}

fn assemble(stage: Stage, version: i32, seed: u32) -> Plain<Spark> {
    Plain { scheme: Spark { version, seed, modulus: Modulus::new(stage.positions) }, stage }
}

pub(super) fn create(format: Format, capacity: u64, rate: f64) -> Result<Plain<Spark>> {
    let version = if format == Format::SparkV1 { 1 } else { 2 };
    Ok(assemble(java::create(format, capacity, rate, MAX_HASHES)?, version, 0))
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Plain<Spark>> {
    let version = i32::from_be_bytes(source.take()?);
    source.expect(matches!(version, 1 | 2), "version", version)?;
    let hashes = u32::from_be_bytes(source.take()?).into();
    source.expect((1..=MAX_HASHES).contains(&hashes), "number of hashes", hashes)?;
    let seed = if version == 2 { u32::from_be_bytes(source.take()?) } else { 0 };
    Ok(assemble(java::read(source, hashes)?, version, seed))
}

/// Not the standard MurmurHash3 of 32 bits: each of the last one to three bytes is sign-extended, and
/// gets a whole round.
#[inline]
fn murmur(key: &[u8], seed: u32) -> u32 {
    let (words, rest) = key.as_chunks();
    let words = words.iter().map(|&word| u32::from_le_bytes(word));
    let round = |state: u32, word: u32| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (state ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    };
    let state = words.chain(rest.iter().map(|&byte| byte as i8 as u32)).fold(seed, round);
    // The standard hash of no bytes is the finaliser alone.
    mur3::murmurhash3_x86_32(&[], state ^ key.len() as u32)
}

impl Scheme for Spark {
    type State = [i32; 2];

    #[inline]
    fn start(&self, key: &[u8]) -> [i32; 2] {
        let first = murmur(key, self.seed);
        [first, murmur(key, first)].map(u32::cast_signed)
    }

    #[inline(always)]
    fn position(&self, hashes: &mut [i32; 2], _: &[u8], number: u64) -> u64 {
        if self.version == 1 {
            return java::narrow_position(self.modulus, *hashes, number);
        }
        let [first, step] = hashes.map(i64::from);
        let sum = first * i64::from(i32::MAX) + step * (number as i64 + 1);
        self.modulus.reduce((sum ^ sum >> 63) as u64)
    }

    fn write(&self, stage: &Stage, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.version.to_be_bytes())?;
        out.write_all(&(stage.hashes as u32).to_be_bytes())?;
        if self.version == 2 {
            out.write_all(&self.seed.to_be_bytes())?;
        }
        java::write(stage, out)
    }

    fn describe(&self, info: &mut Info) {
        (info.hash, info.format, info.seed) =
            ("murmur3-32", self.version as u32, Some(self.seed.into()));
    }
}
