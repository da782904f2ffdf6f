//! Adding layers and freeing them. Callers exclude every other writer.
//!
//! Each step is on disk before the next refers to it, so neither a kill nor a power loss leaves the
//! table pointing at space that is not there.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

#[cfg(target_os = "linux")]
use rustix::fs::{FallocateFlags, fallocate};

use super::header::Live;
use super::seals::Chunks;
use super::{FREE, Layer, Shape, Store, words, write_state};
use crate::{Error, Result};

/// Has the file system set aside the blocks of `span`, and says whether it can do that. A write to
/// a mapped hole on a full disk raises SIGBUS.
#[cfg(target_os = "linux")]
pub(super) fn reserve(file: &File, span: Range<u64>) -> io::Result<bool> {
    use rustix::io::Errno;
    loop {
        return match fallocate(file, FallocateFlags::empty(), span.start, span.end - span.start) {
            Ok(()) => Ok(true),
            Err(Errno::INTR) => continue,
            Err(Errno::OPNOTSUPP) => Ok(false),
            Err(error) => Err(error.into()),
        };
    }
}

/// Only Linux's `fallocate` never shortens a file. On macOS, rustix ends it by setting the file's
/// length to the end of the span, which would cut off every later layer.
#[cfg(not(target_os = "linux"))]
pub(super) fn reserve(_: &File, _: Range<u64>) -> io::Result<bool> {
    Ok(false)
}

/// Reserves a span that holds nothing of value, by writing zeros where there is no better way.
fn reserve_blank(file: &File, span: Range<u64>) -> io::Result<()> {
    const STEP: usize = 1 << 20;
    if !reserve(file, span.clone())? {
        let zeros = vec![0; STEP];
        for start in span.clone().step_by(STEP) {
            file.write_all_at(&zeros[..STEP.min((span.end - start) as usize)], start)?;
        }
    }
    Ok(())
}

impl Store {
    /// Puts an empty layer to use: the first free one of this shape, or else a new one.
    pub(crate) fn add_layer(&self, shape: Shape, role: u64) -> Result<&Layer> {
        for index in 0..self.layer_count() {
            let layer = self.layer(index)?;
            if layer.role() == FREE && layer.shape == shape {
                return self.reuse(layer, role).map(|()| layer);
            }
        }
        self.append(shape, role, self.end()?)
    }

    fn reuse(&self, layer: &Layer, role: u64) -> Result<()> {
        if let Some(file) = self.file() {
            reserve_blank(file, layer.span()).map_err(Error::io("grow", &self.path))?;
        }
        words::zero(&layer.extent);
        self.seal_blank(layer)?;
        write_state(&layer.entry, role, 0, 0);
        Ok(())
    }

    fn append(&self, shape: Shape, role: u64, offset: u64) -> Result<&Layer> {
        let index = self.layer_count();
        let slot = self.layers.get(index).ok_or(Error::Full { capacity: self.spec.capacity })?;
        if let Some(file) = self.file() {
            // Cutting first drops whatever an interrupted attempt left there.
            let span = offset..offset + shape.extent() as u64;
            if let Err(error) = file.set_len(offset).and_then(|()| reserve_blank(file, span)) {
                let _ = file.set_len(offset);
                return Err(Error::io("grow", &self.path)(error));
            }
        }
        let layer = self.make_layer(index, shape, offset)?;
        shape.write_entry(&layer.entry, offset);
        write_state(&layer.entry, role, 0, 0);
        self.seal_blank(&layer)?;
        let layer = slot.get_or_init(|| layer);
        self.header.set_guarded(Live::Layers, index as u64 + 1);
        Ok(layer)
    }

    fn seal_blank(&self, layer: &Layer) -> Result<()> {
        if self.backing.is_some() {
            Chunks::of(layer).seal_zeros();
            self.sync_words(&layer.extent)?;
            self.sync_words(self.header.words())?;
        }
        Ok(())
    }

    /// Stops using a layer, and gives its memory or disk space back.
    pub(crate) fn free_layer(&self, layer: &Layer) -> Result<()> {
        layer.set_role(FREE);
        self.header.set(Live::Epoch, self.header.get(Live::Epoch).wrapping_add(1));
        self.sync_words(self.header.words())?;
        layer.extent.release();
        #[cfg(target_os = "linux")]
        if let Some(file) = self.file() {
            // Only an economy: a layer is zeroed again before it is reused.
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(file, hole, layer.offset, layer.shape.extent() as u64);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserving_the_start_of_a_file_keeps_its_length_and_its_bytes() {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(b"last layer", 1 << 20).unwrap();
        reserve(&file, 0..4096).unwrap();
        let mut end = [0; 10];
        file.read_exact_at(&mut end, 1 << 20).unwrap();
        assert_eq!(&end, b"last layer");
    }
}
