//! The one storage type: cache-line-aligned atomic words, on the heap or in a mapping.
#![allow(unsafe_code)]

use std::io::{self, Read};
use std::marker::PhantomData;
use std::num::NonZero;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

use xxhash_rust::xxh3::Xxh3Default;

use super::step::step;
use crate::keys::digest::scale;
use crate::sys::{Mapping, Storage};
use crate::types::{Error, Result};

/// The words of one cache line.
pub(crate) const LINE_WORDS: usize = 8;
/// Headers and layers start on multiples of this.
pub(crate) const PAGE: usize = 4096;

/// One cache line.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Line(pub(crate) [AtomicU64; LINE_WORDS]);

impl Line {
    /// One bit for each of the 16 bytes in a quarter of the line, set where the byte has this value.
    #[inline(always)]
    pub(crate) fn bytes_equal_to(&self, quarter: usize, value: u8) -> u32 {
        let [low, high] = [0, 1].map(|word| self.0[2 * quarter + word].load(Relaxed));
        // SAFETY: every x86-64 CPU has SSE2, and these touch no memory.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{
                _mm_cmpeq_epi8, _mm_movemask_epi8, _mm_set_epi64x, _mm_set1_epi8,
            };
            let bytes = _mm_set_epi64x(high as i64, low as i64);
            _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(value as i8))) as u32
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            bytes_equal_to(low, value) | bytes_equal_to(high, value) << 8
        }
    }
}

/// One bit for each byte of a word, set where the byte has this value.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn bytes_equal_to(word: u64, value: u8) -> u32 {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let differing = word ^ u64::from_le_bytes([value; 8]);
    let top_bits = !(((differing & LOW_BITS) + LOW_BITS) | differing | LOW_BITS);
    // The product gathers the top bit of each byte in the last byte.
    (top_bits.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32
}

/// At least one line, borrowed from [`Words`].
#[derive(Clone, Copy)]
pub(crate) struct Lines<'a> {
    start: NonNull<Line>,
    len: NonZero<usize>,
    words: PhantomData<&'a Words>,
}

impl<'a> Lines<'a> {
    #[inline(always)]
    pub(crate) fn all(self) -> &'a [Line] {
        // SAFETY: `start` is aligned and points to `len` initialised bytes, which the borrowed
        // `Words` keep alive.
        unsafe {
            std::slice::from_raw_parts(self.start.as_ptr(), self.len.get() / size_of::<Line>())
        }
    }

    /// The line at `scale(place, lines)`. Scaling to bytes and rounding down gives the same line,
    /// without the double-width shift that is slow on AMD.
    #[inline(always)]
    pub(crate) fn scaled(self, place: u64) -> &'a Line {
        let offset = scale(place, self.len.get() as u64) as usize;
        // SAFETY: `scale` gives less than `len`, and rounding down to a whole line keeps the pointer
        // aligned and inside the memory that `all` describes.
        unsafe { self.start.byte_add(offset & !(size_of::<Line>() - 1)).as_ref() }
    }
}

/// Words that nothing changes any more, which may therefore be read across their boundaries.
#[derive(Clone, Copy)]
pub(crate) struct Frozen<'a> {
    start: *const u8,
    /// The last offset at which 8 bytes can be read.
    last: usize,
    words: PhantomData<&'a Words>,
}

impl Frozen<'_> {
    #[inline(always)]
    pub(crate) fn address(self, bit: u64) -> *const u8 {
        self.start.wrapping_add((bit / 8) as usize)
    }

    /// At least 57 bits, from the given one up.
    #[inline(always)]
    pub(crate) fn bits_from(self, bit: u64) -> u64 {
        assert!((bit / 8) as usize <= self.last);
        // SAFETY: the 8 bytes lie inside the borrowed words, as was just checked, and the caller of
        // `Words::frozen` vouched that no write races with this load.
        let bytes = unsafe { self.address(bit).cast::<[u8; 8]>().read() };
        u64::from_le_bytes(bytes) >> (bit % 8)
    }
}

enum Owner {
    Heap {
        _lines: Vec<Line>,
    },
    #[cfg(feature = "os")]
    Anonymous(Box<dyn Mapping>),
    File(Box<dyn Mapping>),
}

/// One or more whole cache lines. Clones and parts share the memory, which lives as long as any does.
///
/// Other threads and processes may change the words at any time, so they are only ever reached
/// through atomics. Mapped read-only, they allow nothing but relaxed loads.
#[derive(Clone)]
pub(crate) struct Words {
    start: NonNull<Line>,
    /// The length in bytes, which is what a probe scales its hash to.
    len: NonZero<usize>,
    owner: Arc<Owner>,
}

// SAFETY: the memory is kept alive by `owner`, which is `Send`, and is reached through atomics.
unsafe impl Send for Words {}
// SAFETY: as above.
unsafe impl Sync for Words {}

impl Words {
    /// Private zeroed memory. A large run is mapped, so that it is backed only as it is touched.
    pub(crate) fn zeroed(bytes: usize) -> Result<Self> {
        let out_of_memory = || Error::OutOfMemory { bytes: bytes as u64 };
        #[cfg(feature = "os")]
        if bytes >= 256 << 10 {
            let map = crate::sys::map_anonymous(bytes).map_err(|_| out_of_memory())?;
            return Ok(Self::mapped(map.start(), bytes, Owner::Anonymous(map)));
        }
        let (count, mut lines) = (bytes / size_of::<Line>(), Vec::new());
        lines.try_reserve_exact(count).map_err(|_| out_of_memory())?;
        lines.resize_with(count, Line::default);
        let start = NonNull::from(&lines[..]).cast();
        Ok(Self::new(start, count, Arc::new(Owner::Heap { _lines: lines })))
    }

    /// Private memory filled from `reader`. The outer error is the allocation's.
    pub(crate) fn read(bytes: usize, reader: &mut dyn Read) -> Result<io::Result<Self>> {
        let words = Self::zeroed(bytes)?;
        // SAFETY: the memory is initialised, `size_of_val` bytes long, mutable through its atomics,
        // and was allocated just above, so nothing else refers to it.
        let buffer = unsafe {
            std::slice::from_raw_parts_mut(words.start.as_ptr().cast(), size_of_val(&*words))
        };
        Ok(reader.read_exact(buffer).map(|()| words))
    }

    /// Part of a file, shared with every process that maps it. The caller has checked that the
    /// file is long enough.
    pub(crate) fn map(
        file: &dyn Storage,
        offset: u64,
        bytes: usize,
        writable: bool,
    ) -> io::Result<Self> {
        let map = file.map(offset..offset + bytes as u64, writable)?;
        Ok(Self::mapped(map.start(), bytes, Owner::File(map)))
    }

    fn mapped(start: *mut u8, bytes: usize, owner: Owner) -> Self {
        let start = NonNull::new(start.cast::<Line>()).filter(|start| start.is_aligned());
        let start = start.expect("mappings start on a page");
        Self::new(start, bytes / size_of::<Line>(), Arc::new(owner))
    }

    fn new(start: NonNull<Line>, lines: usize, owner: Arc<Owner>) -> Self {
        Self {
            start,
            len: NonZero::new(lines * size_of::<Line>())
                .expect("headers and layers are never empty"),
            owner,
        }
    }

    #[inline(always)]
    pub(crate) fn lines(&self) -> Lines<'_> {
        Lines { start: self.start, len: self.len, words: PhantomData }
    }

    /// # Safety
    ///
    /// No thread or process writes to the words while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn frozen(&self) -> Frozen<'_> {
        Frozen { start: self.start.as_ptr().cast(), last: self.len.get() - 8, words: PhantomData }
    }

    /// The given range of lines.
    pub(crate) fn part(&self, lines: Range<usize>) -> Self {
        let part = &self.lines().all()[lines];
        Self::new(NonNull::from(part).cast(), part.len(), self.owner.clone())
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(*self.owner, Owner::File(_))
    }

    /// Waits until a file's mapping is on disk.
    pub(crate) fn sync(&self) -> io::Result<()> {
        match &*self.owner {
            Owner::File(map) => map.sync(),
            _ => Ok(()),
        }
    }

    /// Offers the words back to the system, if they are part of a large private allocation. They stay
    /// readable, and each then holds zero or its old value.
    pub(crate) fn release(&self) {
        #[cfg(feature = "os")]
        if let Owner::Anonymous(map) = &*self.owner {
            let start = self.start.as_ptr().addr() - map.start().addr();
            map.release(start..start + self.len.get());
        }
    }

    /// Hints that these bytes of a file's whole mapping are about to get a small change.
    pub(crate) fn expect_small_change(&self, bytes: Range<usize>) {
        if let Owner::File(map) = &*self.owner {
            map.expect_small_change(bytes);
        }
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: as for `Lines::all`, and a `Line` is `LINE_WORDS` words with no padding.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr().cast(), self.len.get() / 8) }
    }
}

/// Copies words into the front of `buffer`, as they stand in a file.
pub(crate) fn copy_out<'a>(words: &[AtomicU64], buffer: &'a mut [u8]) -> &'a [u8] {
    let buffer = &mut buffer[..size_of_val(words)];
    for (word, bytes) in words.iter().zip(buffer.as_chunks_mut().0) {
        *bytes = word.load(Relaxed).to_le_bytes();
    }
    buffer
}

/// Sets the words to zero. Those that are zero already are not written, so untouched pages stay so.
pub(crate) fn zero(words: &[AtomicU64]) {
    for word in words.iter().filter(|word| word.load(Relaxed) != 0) {
        word.store(0, Relaxed);
    }
}

/// An acquiring load that is also allowed on a read-only mapping.
#[inline]
pub(crate) fn acquire(word: &AtomicU64) -> u64 {
    step();
    let value = word.load(Relaxed);
    fence(Acquire);
    value
}

/// The checksum of a few words.
pub(crate) fn checksum(words: impl IntoIterator<Item = u64>) -> u64 {
    let mut hash = Xxh3Default::new();
    for word in words {
        hash.update(&word.to_le_bytes());
    }
    hash.digest()
}

/// Writes to each page of the words, which start on one, and changes nothing.
pub(crate) fn touch(words: &[AtomicU64]) {
    for word in words.iter().step_by(PAGE / 8) {
        let _ = word.fetch_update(Relaxed, Relaxed, Some);
    }
}

/// Counts the set bits.
pub(crate) fn ones(words: &[AtomicU64]) -> u64 {
    words.iter().map(|word| u64::from(word.load(Relaxed).count_ones())).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_bytes_are_found_alike_on_every_cpu() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let values = [0, 1, 0x7f, 0x80, 0xff, random.u8(..)];
            let bytes: [u8; 64] = std::array::from_fn(|_| values[random.usize(..6)]);
            let words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            let words: Vec<u64> = words.collect();
            let line = Line(std::array::from_fn(|index| words[index].into()));
            let (quarter, value) = (random.usize(..4), values[random.usize(..6)]);
            let expected: u32 =
                (0..16).map(|index| u32::from(bytes[16 * quarter + index] == value) << index).sum();
            assert_eq!(line.bytes_equal_to(quarter, value), expected);
            assert_eq!(bytes_equal_to(words[2 * quarter], value), expected & 0xff);
        }
    }
}
