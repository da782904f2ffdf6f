//! Opening, identifying, locking and resizing files.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use super::{Mapping, Storage, mapping};

/// Tells a file from another that is later renamed over it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId(u64, u64);

impl FileId {
    fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }

    pub(crate) fn at(path: &Path) -> io::Result<Self> {
        Ok(Self::of(&path.metadata()?))
    }
}

/// Opens a regular file. A pipe or a device is refused rather than waited for.
pub(crate) fn open(path: &Path, writable: bool) -> io::Result<(File, FileId)> {
    let access = if writable { OFlags::RDWR } else { OFlags::RDONLY };
    let flags = access | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok((file, FileId::of(&metadata)))
}

/// Takes the file's `flock`, which the kernel frees if its owner dies. `on_wait` is called first if
/// someone else holds it.
pub(crate) fn lock(file: &File, exclusive: bool, on_wait: impl FnOnce()) -> io::Result<()> {
    match if exclusive { file.try_lock() } else { file.try_lock_shared() } {
        Ok(()) => return Ok(()),
        Err(TryLockError::Error(error)) => return Err(error),
        Err(TryLockError::WouldBlock) => on_wait(),
    }
    loop {
        match if exclusive { file.lock() } else { file.lock_shared() } {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub(crate) fn unlock(file: &File) {
    let _ = file.unlock();
}

/// A file with no name in the folder for temporary files.
pub(crate) fn scratch() -> io::Result<File> {
    tempfile::tempfile()
}

impl Storage for File {
    fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn map(&self, span: Range<u64>, writable: bool) -> io::Result<Box<dyn Mapping>> {
        mapping::map_file(self, span, writable)
    }

    #[cfg(target_os = "linux")]
    fn reserve(&self, span: Range<u64>) -> io::Result<bool> {
        use rustix::fs::{FallocateFlags, fallocate};
        use rustix::io::{Errno, retry_on_intr};
        let len = span.end - span.start;
        match retry_on_intr(|| fallocate(self, FallocateFlags::empty(), span.start, len)) {
            Ok(()) => Ok(true),
            Err(Errno::OPNOTSUPP) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Only Linux's `fallocate` never shortens a file. On macOS, rustix ends it by setting the file's
    /// length to the end of the span, which would cut off every later layer.
    #[cfg(not(target_os = "linux"))]
    fn reserve(&self, _: Range<u64>) -> io::Result<bool> {
        Ok(false)
    }

    fn punch_hole(&self, span: Range<u64>) {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(self, flags, span.start, span.end - span.start);
        }
        let _ = span;
    }

    fn has_holes(&self) -> io::Result<bool> {
        self.metadata().map(|metadata| metadata.blocks() * 512 < metadata.len())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserving_the_start_of_a_file_keeps_its_length_and_its_bytes() {
        let file = scratch().unwrap();
        file.write_all_at(b"last layer", 1 << 20).unwrap();
        file.reserve(0..4096).unwrap();
        let mut end = [0; 10];
        file.read_exact_at(&mut end, 1 << 20).unwrap();
        assert_eq!(&end, b"last layer");
    }
}
