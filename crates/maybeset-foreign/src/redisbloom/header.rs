//! The header of a dump, which `BF.SCANDUMP` returns first.

use maybeset::integration::Array;
use maybeset::{Code, Error, Result};

/// The bytes before the layers, and those of each layer.
pub(super) const START_BYTES: usize = 20;
const LAYER_BYTES: usize = 53;
const CUCKOO_BYTES: usize = 38;

/// The flags of the options word.
const KNOWN_OPTIONS: u32 = 15;
const WIDE_HASH: u32 = 4;
const FIXED_SIZE: u32 = 8;

/// RedisBloom's constant, which is not the nearest double to the logarithm.
#[allow(clippy::approx_constant)]
const LN_2: f64 = 0.693147180559945;

#[derive(Clone, PartialEq)]
pub(crate) struct Header {
    /// Its layers, oldest first. There is at least one.
    pub(crate) arrays: Vec<Array>,
    /// The rate that was asked of RedisBloom.
    pub(crate) rate: f64,
    pub(crate) expansion: Option<u32>,
}

/// Reads packed fields from bytes that are known to be long enough.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (field, rest) = self.0.split_first_chunk().expect("the length has been checked");
        self.0 = rest;
        *field
    }

    fn u32(&mut self) -> u32 {
        u32::from_le_bytes(self.take())
    }

    fn u64(&mut self) -> u64 {
        u64::from_le_bytes(self.take())
    }
}

fn wrong(detail: impl std::fmt::Display) -> Error {
    Error::refused(
        "the dump",
        Code::Damaged,
        format!("its header is not RedisBloom's: {detail}"),
        None,
    )
}

fn unsupported(reason: &str) -> Error {
    Error::refused("the dump", Code::Unsupported, reason, None)
}

impl Header {
    /// The length of the header that starts with these bytes.
    pub(super) fn length(start: &[u8; START_BYTES]) -> u64 {
        START_BYTES as u64 + LAYER_BYTES as u64 * u64::from(Fields(&start[8..]).u32())
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() == CUCKOO_BYTES {
            return Err(unsupported(
                "it is of a RedisBloom cuckoo filter (CF), which cannot be moved; add its keys again",
            ));
        }
        let length = bytes.first_chunk().map(Self::length);
        if length != Some(bytes.len() as u64) || bytes.len() == START_BYTES {
            return Err(wrong(format!("no header that starts so has {} bytes", bytes.len())));
        }
        let mut fields = Fields(bytes);
        let (keys, layers, options, expansion) =
            (fields.u64(), fields.u32(), fields.u32(), fields.u32());
        if options & !KNOWN_OPTIONS != 0 {
            return Err(wrong(format!("it has the unknown options {options}")));
        }
        let (mut arrays, mut first_rate, mut is_rounded) = (Vec::new(), None, false);
        for layer in 0..layers {
            let (bytes, bits, keys) = (fields.u64(), fields.u64(), fields.u64());
            let [rate, bits_per_key] = [fields.u64(), fields.u64()].map(f64::from_bits);
            let (hashes, capacity, [exponent]) = (fields.u32(), fields.u64(), fields.take());
            let is_possible = bytes > 0
                && bytes.checked_mul(8) == Some(bits)
                && rate > 0.0
                && rate < 1.0
                && f64::from(hashes) == (LN_2 * bits_per_key).ceil()
                && u32::from(exponent) <= bits.ilog2();
            if !is_possible {
                return Err(wrong(format!("layer {layer} is impossible")));
            }
            first_rate = first_rate.or(Some(rate));
            is_rounded |= exponent != 0;
            arrays.push(Array { bytes, hashes, capacity, keys });
        }
        if arrays.iter().try_fold(0, |sum, array| array.keys.checked_add(sum)) != Some(keys) {
            return Err(wrong("the keys of its layers do not add up"));
        }
        // A wrong guess at how these place their bits would miss every key.
        if options & WIDE_HASH == 0 {
            return Err(unsupported(
                "it is of an old RedisBloom filter with a 32-bit hash, which cannot be moved; add its \
                 keys again",
            ));
        }
        if is_rounded {
            return Err(unsupported(
                "it is of an old RedisBloom filter whose size was rounded to a power of two, which \
                 cannot be moved; add its keys again",
            ));
        }
        let (first_rate, grows) = (first_rate.unwrap_or_default(), options & FIXED_SIZE == 0);
        let rate = if grows && first_rate < 0.5 { 2.0 * first_rate } else { first_rate };
        Ok(Self { arrays, rate, expansion: grows.then_some(expansion) })
    }

    /// The bytes of all layers.
    pub(crate) fn bytes(&self) -> u64 {
        self.arrays.iter().map(|array| array.bytes).fold(0, u64::saturating_add)
    }

    pub(crate) fn keys(&self) -> u64 {
        self.arrays.iter().map(|array| array.keys).sum()
    }

    /// Whether adds alone can have made `later` of this.
    pub(super) fn leads_to(&self, later: &Self) -> bool {
        let last = self.arrays.len() - 1;
        let has_grown = |now: &Array| {
            now.keys >= self.arrays[last].keys
                && Array { keys: now.keys, ..self.arrays[last] } == *now
        };
        (self.rate, self.expansion) == (later.rate, later.expansion)
            && later.arrays.starts_with(&self.arrays[..last])
            && later.arrays.get(last).is_some_and(has_grown)
    }
}
