//! An array of bits, in the bytes that its file has.

use maybeset::integration::prefetch;
use maybeset::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::sys;

/// Where a format puts a position, as what to XOR it with to get that of [`Order::Plain`].
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// Position 0 is the lowest bit of the first byte.
    Plain = 0,
    /// The highest bit of the first byte.
    HighBitFirst = 7,
    /// The lowest bit of a big-endian word of 64 bits.
    BigEndianWords = 56,
}

pub(crate) struct Bits {
    map: sys::Memory,
    bytes: usize,
    order: Order,
    pub(crate) ones: u64,
    /// A hash of the bits as they were read from the file.
    pub(crate) checksum: u64,
}

impl Bits {
    pub(crate) fn zeroed(bytes: u64, order: Order) -> Result<Self> {
        let map = sys::zeroed(bytes as usize).map_err(|_| Error::OutOfMemory { bytes })?;
        Ok(Self { map, bytes: bytes as usize, order, ones: 0, checksum: 0 })
    }

    pub(crate) fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        read(&mut self.map[..self.bytes])?;
        let (words, rest) = self.bytes().as_chunks();
        let ones = words.iter().map(|&word| u64::from_le_bytes(word).count_ones());
        self.ones = ones.chain(rest.iter().map(|byte| byte.count_ones())).map(u64::from).sum();
        self.checksum = xxh3_64(self.bytes());
        Ok(())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.map[..self.bytes]
    }

    #[inline(always)]
    fn locate(&self, position: u64) -> (usize, u8) {
        let position = position ^ self.order as u64;
        ((position / 8) as usize, 1 << (position % 8))
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, position: u64) {
        prefetch(self.map.as_ptr().wrapping_add(self.locate(position).0));
    }

    #[inline(always)]
    pub(crate) fn get(&self, position: u64) -> bool {
        let (byte, mask) = self.locate(position);
        self.map[byte] & mask != 0
    }

    /// Sets a bit, and says whether it was clear.
    #[inline(always)]
    pub(crate) fn set(&mut self, position: u64) -> bool {
        let (byte, mask) = self.locate(position);
        let was_clear = self.map[byte] & mask == 0;
        self.map[byte] |= mask;
        self.ones += u64::from(was_clear);
        was_clear
    }
}

/// A divisor with its reciprocal, as a division of 64 bits costs more than the rest of a probe.
#[derive(Clone, Copy)]
pub(crate) struct Modulus {
    pub(crate) value: u64,
    reciprocal: u64,
}

impl Modulus {
    pub(crate) fn new(value: u64) -> Self {
        Self { value, reciprocal: u64::MAX.checked_div(value).unwrap_or(0) }
    }

    /// `number % value`. The quotient that the reciprocal gives is right, or one too low.
    #[inline(always)]
    pub(crate) fn reduce(self, number: u64) -> u64 {
        let quotient = ((u128::from(number) * u128::from(self.reciprocal)) >> 64) as u64;
        let rest = number - quotient * self.value;
        rest.min(rest.wrapping_sub(self.value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reducing_is_the_remainder() {
        let near = |center: u64| (0..5).map(move |step| center.wrapping_add(step).wrapping_sub(2));
        for value in (0..64)
            .flat_map(|power| near(1 << power))
            .chain([9_585_058_377])
            .filter(|&value| value > 0)
        {
            let last_multiple = u64::MAX / value * value;
            for number in [0, value, last_multiple, last_multiple / 3, 0x9e37_79b9_7f4a_7c15]
                .into_iter()
                .flat_map(near)
            {
                assert_eq!(
                    Modulus::new(value).reduce(number),
                    number % value,
                    "{number} % {value}"
                );
            }
        }
    }
}
