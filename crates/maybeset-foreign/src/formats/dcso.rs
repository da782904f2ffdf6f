//! DCSO bloom: six little-endian words, the bits, and a payload up to the end of the file.

use std::f64::consts::LN_2;
use std::io::{self, Read, Write};

use maybeset::{Info, Result};

use super::{Format, MAX_BITS, MAX_HASHES};
use crate::bits::{Bits, Modulus, Order};
use crate::formats::source::Source;
use crate::layout::{Plain, Scheme, Stage};

const MAX_PAYLOAD: u64 = 256 << 20;

const FNV_START: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;
/// The generator of a key's positions multiplies by `FACTOR`, keeps 64 bits, and reduces by `PRIME`.
const FACTOR: u64 = 1469u64.wrapping_neg();
const PRIME: u64 = 59u64.wrapping_neg();

/// The keys that are hashed in step. Each byte of one key must wait for a multiplication.
const LANES: usize = 4;

pub(super) struct Dcso {
    flags: u64,
    payload: Vec<u8>,
    modulus: Modulus,
}

fn bytes_for(positions: u64) -> u64 {
    positions.div_ceil(64) * 8
}

pub(super) fn create(capacity: u64, rate: f64) -> Result<Plain<Dcso>> {
    let positions = Format::Dcso.textbook_bits(capacity, rate)? as u64;
    let hashes = (LN_2 * positions as f64 / capacity as f64).ceil() as u64;
    let bits = Bits::zeroed(bytes_for(positions), Order::Plain)?;
    Ok(Plain {
        scheme: Dcso { flags: 1, payload: Vec::new(), modulus: Modulus::new(positions) },
        stage: Stage { bits, positions, hashes, capacity, rate, count: 0, is_implied: false },
    })
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Plain<Dcso>> {
    let header: [u8; 48] = source.take()?;
    let [flags, capacity, rate, hashes, positions, count] =
        std::array::from_fn(|word| u64::from_le_bytes(header.as_chunks().0[word]));
    let rate = f64::from_bits(rate);
    source.expect(flags as u8 == 1, "version", flags as u8)?;
    source.expect(rate > 0.0 && rate <= 1.0, "rate", format!("{rate:?}"))?;
    source.expect(hashes <= MAX_HASHES, "number of hashes", hashes)?;
    // The tool itself makes filters with no bits and no hashes, which report every key.
    source.expect(
        positions <= MAX_BITS && (positions == 0) == (hashes == 0),
        "number of bits",
        positions,
    )?;
    let bits = source.bits(bytes_for(positions), Order::Plain)?;
    let mut payload = Vec::new();
    let read = (&mut source.reader).take(MAX_PAYLOAD + 1).read_to_end(&mut payload);
    let read = read.map_err(|error| source.failed(error))?;
    source.expect(read as u64 <= MAX_PAYLOAD, "payload", "over the limit of 256 MiB")?;
    Ok(Plain {
        scheme: Dcso { flags, payload, modulus: Modulus::new(positions) },
        stage: Stage { bits, positions, hashes, capacity, rate, count, is_implied: false },
    })
}

/// A step of FNV-1. Published crates have FNV-1a, which does the XOR before the multiplication.
#[inline(always)]
fn step(state: u64, byte: &u8) -> u64 {
    state.wrapping_mul(FNV_PRIME) ^ u64::from(*byte)
}

#[inline(always)]
fn reduce(state: u64) -> u64 {
    state.min(state.wrapping_sub(PRIME))
}

impl Scheme for Dcso {
    type State = u64;

    fn start(&self, key: &[u8]) -> u64 {
        reduce(key.iter().fold(FNV_START, step))
    }

    fn start_all(&self, keys: &[&[u8]], states: &mut Vec<u64>) {
        let (groups, rest) = keys.as_chunks::<LANES>();
        for group in groups {
            let common = group.iter().map(|key| key.len()).min().unwrap_or(0);
            let (heads, mut lanes) = (group.map(|key| &key[..common]), [FNV_START; LANES]);
            for index in 0..common {
                lanes
                    .iter_mut()
                    .zip(heads)
                    .for_each(|(state, head)| *state = step(*state, &head[index]));
            }
            states.extend(
                lanes
                    .into_iter()
                    .zip(group)
                    .map(|(state, key)| reduce(key[common..].iter().fold(state, step))),
            );
        }
        states.extend(rest.iter().map(|key| self.start(key)));
    }

    #[inline(always)]
    fn position(&self, state: &mut u64, _: &[u8], _: u64) -> u64 {
        *state = reduce(state.wrapping_mul(FACTOR));
        self.modulus.reduce(*state)
    }

    fn write(&self, stage: &Stage, out: &mut dyn Write) -> io::Result<()> {
        let header = [
            self.flags,
            stage.capacity,
            stage.rate.to_bits(),
            stage.hashes,
            stage.positions,
            stage.count,
        ];
        out.write_all(header.map(u64::to_le_bytes).as_flattened())?;
        out.write_all(stage.bits.bytes())?;
        out.write_all(&self.payload)
    }

    fn describe(&self, info: &mut Info) {
        info.hash = "fnv1-64";
    }
}
