//! Checksums by chunk, so that a small change to a big file costs a small flush.
//!
//! A writer checks a chunk and marks it dirty before its first change, and a flush gives it a new checksum.
//! Without that check the flush would put a good checksum on bits that were already damaged.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::Store;
use super::layer::{CHUNK, FREE, Layer, Shape};
use super::words::{acquire, copy_out};
use crate::types::{Error, Result};

/// The checksum of a chunk that has changed since the last flush. Not zero, which damage often is.
pub(crate) const DIRTY: u64 = u64::from_le_bytes(*b"dirty!!!");

/// A chunk's checksum, from the hash of its bytes. Adding the index exposes chunks that changed places.
pub(crate) fn chunk_checksum(hash: u64, index: usize) -> u64 {
    match hash.wrapping_add(index as u64) {
        DIRTY => !DIRTY,
        checksum => checksum,
    }
}

/// The bytes of a chunk, counted from the start of its layer.
pub(super) fn chunk_range(shape: &Shape, index: usize) -> Range<usize> {
    index * CHUNK..(shape.bytes as usize).min((index + 1) * CHUNK)
}

/// The checksum of a chunk that is all zeros.
pub(super) fn zero_checksum(shape: &Shape, index: usize) -> u64 {
    static ZEROS: [u8; CHUNK] = [0; CHUNK];
    static WHOLE: LazyLock<u64> = LazyLock::new(|| xxh3_64(&ZEROS));
    let len = chunk_range(shape, index).len();
    chunk_checksum(if len == CHUNK { *WHOLE } else { xxh3_64(&ZEROS[..len]) }, index)
}

/// The checksum of the stored checksums of these layers.
pub(super) fn contents(layers: &[&Layer]) -> u64 {
    let (mut hash, mut buffer) = (Xxh3Default::new(), [0; 4096]);
    for layer in layers {
        for checksums in Chunks::of(layer).checksums().chunks(buffer.len() / 8) {
            hash.update(copy_out(checksums, &mut buffer));
        }
    }
    hash.digest()
}

/// A layer's chunks, with room to copy one out: bytes that others may write cannot be borrowed.
pub(crate) struct Chunks<'a> {
    layer: &'a Layer,
    buffer: Vec<u8>,
}

impl<'a> Chunks<'a> {
    pub(crate) fn of(layer: &'a Layer) -> Self {
        Self { layer, buffer: Vec::new() }
    }

    #[inline]
    fn checksums(&self) -> &'a [AtomicU64] {
        &self.layer.extent[self.layer.data.len()..][..self.layer.shape.chunks()]
    }

    pub(super) fn words(&self, index: usize) -> &'a [AtomicU64] {
        let rest = &self.layer.data[index * CHUNK / 8..];
        &rest[..rest.len().min(CHUNK / 8)]
    }

    pub(crate) fn bytes(&mut self, index: usize) -> &[u8] {
        self.buffer.resize(CHUNK, 0);
        copy_out(self.words(index), &mut self.buffer)
    }

    /// The checksum that the chunk should have as it is now.
    pub(crate) fn compute(&mut self, index: usize) -> u64 {
        chunk_checksum(xxh3_64(self.bytes(index)), index)
    }

    /// The checksum that the chunk should have, after checking it against the stored one, if any.
    pub(crate) fn checked(&mut self, index: usize, path: &Path) -> Result<u64> {
        let computed = self.compute(index);
        let stored = acquire(&self.checksums()[index]);
        if stored == computed || stored == DIRTY {
            Ok(computed)
        } else {
            Err(self.bad(index, path))
        }
    }

    /// Checks a chunk without the file's lock, which the caller may hold itself. A writer marks a chunk
    /// dirty, or frees its layer, before changing it. So a mismatch is believed only if none of that
    /// happened meanwhile, three times running: an insert and its removal restore a checksum.
    pub(super) fn check_beside_writers(&mut self, index: usize, store: &Store) -> Result<()> {
        let (layer, stored, header) = (self.layer, &self.checksums()[index], store.header());
        let observe = || {
            fence(Acquire);
            (layer.role(), acquire(stored), header.is_open())
        };
        let mut mismatches = 0;
        while mismatches < 3 {
            let before @ (role, checksum, open) = observe();
            if role == FREE || checksum == DIRTY && open || checksum == self.compute(index) {
                return Ok(());
            }
            mismatches = if observe() == before { mismatches + 1 } else { 0 };
        }
        Err(self.bad(index, store.path()))
    }

    fn bad(&self, index: usize, path: &Path) -> Error {
        let start = self.layer.offset + (index * CHUNK) as u64;
        Error::damaged(path, format!("the chunk at byte {start} fails its checksum"))
    }

    /// Checks every chunk and the padding, and counts the dirty chunks, which only an `open` file
    /// may have. `progress` is told of the bytes read.
    pub(crate) fn verify(
        &mut self,
        open: bool,
        path: &Path,
        progress: &mut dyn FnMut(u64),
    ) -> Result<u64> {
        let mut dirty = 0;
        for (index, checksum) in self.checksums().iter().enumerate() {
            match acquire(checksum) {
                DIRTY if open => dirty += 1,
                DIRTY => return Err(self.bad(index, path)),
                _ => _ = self.checked(index, path)?,
            }
            progress(size_of_val(self.words(index)) as u64);
        }
        let padding = &self.layer.extent[self.layer.data.len() + self.checksums().len()..];
        if padding.iter().any(|word| word.load(Relaxed) != 0) {
            return Err(Error::damaged(path, "its padding is not zero"));
        }
        Ok(dirty)
    }

    /// Marks the chunks of the given words dirty, after checking those that were not.
    #[inline]
    pub(crate) fn mark(&mut self, words: impl Iterator<Item = usize>, path: &Path) -> Result<()> {
        let checksums = self.checksums();
        for index in words.map(|word| word / (CHUNK / 8)) {
            if checksums[index].load(Relaxed) != DIRTY {
                self.checked(index, path)?;
                // Once much is dirty, large writes are the cheaper way to the disk.
                if self.layer.dirty_chunks().load(Relaxed) < checksums.len() as u64 / 8 {
                    let start = index * CHUNK;
                    self.layer
                        .extent
                        .expect_small_change(start..start + size_of_val(self.words(index)));
                }
                checksums[index].store(DIRTY, Relaxed);
                self.layer.dirty_chunks().fetch_add(1, Release);
            }
        }
        // The marks come before the changes.
        fence(Release);
        Ok(())
    }

    /// Marks every chunk dirty, unchecked.
    pub(crate) fn mark_all(&self) {
        for checksum in self.checksums() {
            checksum.store(DIRTY, Relaxed);
        }
        self.layer.dirty_chunks().store(self.checksums().len() as u64, Release);
        fence(Release);
    }

    pub(crate) fn all_dirty(&self) -> bool {
        self.layer.dirty_chunks().load(Relaxed) == self.checksums().len() as u64
    }

    /// Gives the dirty chunks checksums.
    pub(crate) fn update_checksums(&mut self) {
        self.layer.dirty_chunks().store(0, Relaxed);
        for (index, checksum) in self.checksums().iter().enumerate() {
            if checksum.load(Relaxed) == DIRTY {
                checksum.store(self.compute(index), Release);
            }
        }
    }

    /// Gives checksums to a layer that is known to be all zeros, without reading it.
    pub(crate) fn checksum_zeros(&mut self) {
        for (index, checksum) in self.checksums().iter().enumerate() {
            checksum.store(zero_checksum(&self.layer.shape, index), Relaxed);
        }
    }
}

/// For copies, which take no lock.
#[cfg(feature = "os")]
impl Chunks<'_> {
    /// The stored checksum, or where that says nothing, the one that the chunk should have.
    pub(super) fn present_checksum(&mut self, index: usize, store: &Store) -> u64 {
        match acquire(&self.checksums()[index]) {
            stored if stored == DIRTY || store.was_open_at_reboot() => self.compute(index),
            stored => stored,
        }
    }

    pub(super) fn present_checksums(&mut self, store: &Store) -> Vec<u64> {
        (0..self.checksums().len()).map(|index| self.present_checksum(index, store)).collect()
    }

    /// The chunks that are dirty or have other checksums than these.
    pub(super) fn count_other_than(&self, checksums: &[u64]) -> usize {
        let pairs = self.checksums().iter().zip(checksums);
        pairs.filter(|&(stored, &other)| stored.load(Relaxed) != other || other == DIRTY).count()
    }

    /// A chunk's bytes with their checksum. It is checked, so that damage does not get a good one.
    pub(super) fn read_beside_writers(
        &mut self,
        index: usize,
        store: &Store,
    ) -> Result<(&[u8], u64)> {
        let computed = self.compute(index);
        if computed != acquire(&self.checksums()[index]) && !store.was_open_at_reboot() {
            Chunks::of(self.layer).check_beside_writers(index, store)?;
        }
        Ok((&self.buffer[..size_of_val(self.words(index))], computed))
    }
}
