//! Where a key's three cells lie, and how many cells a number of keys needs.
//!
//! The cells are cut into segments, and a key has one cell in each of three neighbouring segments. It
//! is reported if those XOR to its fingerprint, which for an absent key happens with chance 2^-f.
//! The sizes are those measured by Graf and Lemire in "Binary Fuse Filters" (2022).

use libm::{exp2, log};

use crate::keys::digest::{Digest, scale};
use crate::store::{Packed, Shape, Spec};
use crate::types::Forecast;

/// Cells are numbered in 32 bits while building.
pub(crate) const MAX_KEYS: u64 = 3_000_000_000;
const MAX_SEGMENT_BITS: u64 = 18;
/// What a digest has left once the cells are chosen. It is enough for the lowest rate.
const MAX_WIDTH: u64 = 60;

#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    /// The segments that a key's first cell may be in; two more follow. Zero if there are no keys.
    pub(super) segments: u64,
    pub(super) segment_bits: u64,
    /// The bits of a cell, f.
    pub(super) width: u64,
    /// The attempt that succeeded. After the first, digests are remixed with it.
    salt: u64,
}

impl Layout {
    /// Later attempts get more room, so that one of them must succeed.
    pub(super) fn for_keys(keys: u64, rate: f64, attempt: u64) -> Self {
        let width =
            (1..MAX_WIDTH).find(|&width| exp2(-(width as f64)) <= rate).unwrap_or(MAX_WIDTH);
        // A cell is read in one load of 8 bytes, which one of 59 bits does not always fit.
        let width = if width == 59 { MAX_WIDTH } else { width };
        let size = log(keys.max(2) as f64);
        let segment_bits = MAX_SEGMENT_BITS.min((size / log(3.33) + 2.25) as u64);
        let cells = keys as f64 * (0.875 + 0.25 * log(1e6) / size).max(1.125);
        let planned = (cells as u64).div_ceil(1 << segment_bits).saturating_sub(2).max(1);
        let segments = if keys == 0 { 0 } else { planned + attempt / 4 * (1 + planned / 200) };
        Self { segments, segment_bits, width, salt: attempt }
    }

    #[inline(always)]
    pub(super) fn of(shape: &Shape) -> Self {
        let [segments, segment_bits, width, salt] = shape.geometry;
        Self { segments, segment_bits, width, salt }
    }

    pub(super) fn shape(self, capacity: u64) -> Shape {
        let geometry = [self.segments, self.segment_bits, self.width, self.salt];
        // That load may pass the last cell's end.
        let bytes = Packed::bytes(self.cells() * self.width + 64, 1);
        Shape { bytes, capacity, geometry }
    }

    pub(super) fn rate(self) -> f64 {
        if self.segments == 0 { 0.0 } else { exp2(-(self.width as f64)) }
    }

    pub(super) fn cells(self) -> u64 {
        (self.segments + 2) << self.segment_bits
    }

    #[inline(always)]
    pub(super) fn salted(self, digest: Digest) -> Digest {
        if self.salt == 0 { digest } else { digest.remix(self.salt) }
    }

    /// The cells of a salted digest. The first rises with `place`.
    #[inline(always)]
    pub(super) fn cells_of(self, digest: Digest) -> [u64; 3] {
        let first = scale(digest.place, self.segments << self.segment_bits);
        self.cells_from(first, self.offsets_of(digest))
    }

    /// How the second and third cell differ from the first, within their segments.
    #[inline(always)]
    pub(super) fn offsets_of(self, digest: Digest) -> [u64; 2] {
        [28, 46].map(|shift| digest.pattern >> shift & ((1 << self.segment_bits) - 1))
    }

    #[inline(always)]
    pub(super) fn cells_from(self, first: u64, [second, third]: [u64; 2]) -> [u64; 3] {
        let length = 1 << self.segment_bits;
        [first, (first + length) ^ second, (first + 2 * length) ^ third]
    }

    #[inline(always)]
    pub(super) fn fingerprint(self, digest: Digest) -> u64 {
        (digest.place ^ digest.pattern << 32) & self.mask()
    }

    #[inline(always)]
    pub(super) fn mask(self) -> u64 {
        (1 << self.width) - 1
    }
}

pub(crate) fn forecast(spec: &Spec, keys: u64) -> Option<Forecast> {
    let layout = (keys <= MAX_KEYS).then(|| Layout::for_keys(keys, spec.probe_rate(), 0))?;
    Some(Forecast { bytes: layout.shape(keys).bytes, rate: layout.rate() })
}

pub(crate) fn accepts(shape: &Shape) -> bool {
    let layout = Layout::of(shape);
    layout.segments <= 1 << 32
        && layout.segment_bits <= MAX_SEGMENT_BITS
        && matches!(layout.width, 1..=58 | MAX_WIDTH)
        && layout.shape(shape.capacity) == *shape
}
