//! pybloom_live's plain filter: five little-endian words, and a slice of bits for each hash.

use std::f64::consts::LN_2;
use std::io::{self, Write};

use maybeset::{Info, Result};
use sha2::Digest;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Format, MAX_BITS, MAX_HASHES, is_rate};
use crate::bits::{Bits, Modulus, Order};
use crate::formats::source::Source;
use crate::layout::{Plain, Scheme, Stage};

pub(super) const HEADER_BYTES: u64 = 40;

/// A digest, at the start of room for the longest.
type Block = [u8; 64];

/// A digest's name and length, and the function that gives it for two pieces of input.
#[derive(Clone, Copy)]
struct Function(&'static str, usize, fn([&[u8]; 2]) -> Block);

fn block_of(digest: &[u8]) -> Block {
    let mut block = [0; 64];
    block[..digest.len()].copy_from_slice(digest);
    block
}

fn by<D: Digest>([salt, key]: [&[u8]; 2]) -> Block {
    block_of(&D::new().chain_update(salt).chain_update(key).finalize())
}

fn by_xxh3([salt, key]: [&[u8]; 2]) -> Block {
    let mut hash = Xxh3Default::new();
    hash.update(salt);
    hash.update(key);
    block_of(&hash.digest128().to_be_bytes())
}

pub(super) struct Pybloom {
    slice: Modulus,
    /// The bytes of digest that make one position.
    width: usize,
    function: Function,
    /// One for each digest that a key needs.
    salts: Vec<Block>,
}

fn assemble(format: Format, stage: Stage) -> Plain<Pybloom> {
    let slice = stage.positions / stage.hashes;
    let width = match slice {
        ..0x8000 => 2,
        0x8000..0x8000_0000 => 4,
        _ => 8,
    };
    let needed = stage.hashes as usize * width;
    let function = match needed {
        ..=16 if format == Format::Pybloom3 => Function("md5", 16, by::<md5::Md5>),
        ..=16 => Function("xxh3-128", 16, by_xxh3),
        17..=20 => Function("sha1", 20, by::<sha1::Sha1>),
        21..=32 => Function("sha256", 32, by::<sha2::Sha256>),
        33..=48 => Function("sha384", 48, by::<sha2::Sha384>),
        _ => Function("sha512", 64, by::<sha2::Sha512>),
    };
    let salts = (0..needed.div_ceil(function.1) as u32)
        .map(|number| function.2([&number.to_le_bytes(), &[]]));
    Plain {
        scheme: Pybloom { slice: Modulus::new(slice), width, function, salts: salts.collect() },
        stage,
    }
}

pub(super) fn create(format: Format, capacity: u64, rate: f64) -> Result<Plain<Pybloom>> {
    format.textbook_bits(capacity, rate)?;
    // In the tool's own steps, whose rounding shows at powers of two.
    let hashes = ((1.0 / rate).ln() / LN_2).ceil();
    if !(1.0..=MAX_HASHES as f64).contains(&hashes) {
        return Err(format.invalid(
            "rate",
            format!("{rate:?}"),
            "one that is not so near to 0 or 1",
        ));
    }
    let slice = (capacity as f64 * rate.ln().abs() / (hashes * (LN_2 * LN_2))).ceil();
    let (hashes, positions) = (hashes as u64, hashes as u64 * slice as u64);
    let bits = Bits::zeroed(positions.div_ceil(8), Order::Plain)?;
    Ok(assemble(
        format,
        Stage { bits, positions, hashes, capacity, rate, count: 0, is_implied: false },
    ))
}

/// Reads a filter of `bytes`, of which the rate has been read.
pub(super) fn read(source: &mut Source<'_>, rate: f64, bytes: u64) -> Result<Plain<Pybloom>> {
    source.expect(is_rate(rate), "rate", format!("{rate:?}"))?;
    let header: [u8; 32] = source.take()?;
    let [hashes, slice, capacity, count] =
        std::array::from_fn(|word| u64::from_le_bytes(header.as_chunks().0[word]));
    source.expect((1..=MAX_HASHES).contains(&hashes), "number of slices", hashes)?;
    source.expect((1..=MAX_BITS / hashes).contains(&slice), "bits in a slice", slice)?;
    let positions = hashes * slice;
    // Else a forged capacity would decide the size of a scalable filter's next stage.
    let fits = source
        .format
        .textbook_bits(capacity, rate)
        .is_ok_and(|bits| bits <= 2.0 * positions as f64);
    source.expect(capacity > 0 && fits, "capacity", capacity)?;
    let expected = HEADER_BYTES + positions.div_ceil(8);
    source.expect(bytes == expected, "length", format!("{expected} bytes, and not {bytes}"))?;
    let bits = source.bits(positions.div_ceil(8), Order::Plain)?;
    Ok(assemble(
        source.format,
        Stage { bits, positions, hashes, capacity, rate, count, is_implied: false },
    ))
}

impl Scheme for Pybloom {
    type State = Block;

    fn start(&self, _: &[u8]) -> Block {
        [0; 64]
    }

    #[inline]
    fn position(&self, block: &mut Block, key: &[u8], number: u64) -> u64 {
        let Function(_, length, digest) = self.function;
        // Only the longest digest is ever needed twice.
        let (salt, start) = (number as usize * self.width / 64, number as usize * self.width % 64);
        if start == 0 {
            *block = digest([&self.salts[salt][..length], key]);
        }
        let value = block[start..][..self.width]
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte));
        number * self.slice.value + self.slice.reduce(value)
    }

    fn write(&self, stage: &Stage, out: &mut dyn Write) -> io::Result<()> {
        let header =
            [stage.rate.to_bits(), stage.hashes, self.slice.value, stage.capacity, stage.count];
        out.write_all(header.map(u64::to_le_bytes).as_flattened())?;
        out.write_all(stage.bits.bytes())
    }

    fn describe(&self, info: &mut Info) {
        info.hash = self.function.0;
    }
}
