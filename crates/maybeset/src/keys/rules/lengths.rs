//! The lengths of entries, in words, labels or path segments. A filter records those that it holds, so
//! that a lookup tries no others.

/// A set of lengths from 1 to 48. Bit n - 1 stands for length n.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Lengths(pub(crate) u64);

impl Lengths {
    pub(crate) const ALL: Self = Self((1 << 48) - 1);

    /// Empty for length 0, which stands for none.
    #[inline(always)]
    pub(crate) fn of(length: u8) -> Self {
        Self(1 << length >> 1)
    }

    /// Added to the first length of an entry, it gives the entry the length `UNSPACED` too.
    pub(super) const UNSPACED_FLAG: u8 = 0x80;

    /// Those of an entry. Under `url-prefix` it has two: its host's and its path's.
    #[inline(always)]
    pub(crate) fn of_entry([first, second]: [u8; 2]) -> Self {
        let unspaced = if first & Self::UNSPACED_FLAG == 0 { 0 } else { super::UNSPACED };
        Self::of(first & !Self::UNSPACED_FLAG).with(Self::of(second)).with(Self::of(unspaced))
    }

    #[inline(always)]
    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub(super) fn has(self, length: u8) -> bool {
        self.0 & Self::of(length).0 != 0
    }

    /// How many are in the range.
    pub(super) fn count(self, range: std::ops::RangeInclusive<u8>) -> u32 {
        range.filter(|&length| self.has(length)).count() as u32
    }

    /// The greatest, or 0.
    pub(crate) fn longest(self) -> u32 {
        u64::BITS - self.0.leading_zeros()
    }

    /// Shortest first.
    #[inline]
    pub(super) fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let length = (self.0 != 0).then(|| self.0.trailing_zeros() as usize + 1);
            self.0 &= self.0.wrapping_sub(1);
            length
        })
    }
}
