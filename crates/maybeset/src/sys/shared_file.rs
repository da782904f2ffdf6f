//! A file that is mapped while other programs may cut it short or write over it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::file::{ChangeTime, FileId};
use super::{Mapping, Storage, mapping, overwritten};

/// No filter starts with these bytes, and neither do the zeros of a detached file.
const CANARY: u64 = u64::from_le_bytes(*b"attached");

static OPENED: AtomicU64 = AtomicU64::new(0);

pub(crate) struct SharedFile {
    file: File,
    id: FileId,
    /// The number that its mappings share.
    group: u64,
    /// A private copy of the first page, which starts with [`CANARY`]. Linux drops even private copies
    /// when it truncates a file, so this shows a `cp` that is already over, without a system call.
    first_page: Box<dyn Mapping>,
    /// Held with `file`'s lock, which does not tell this process's threads apart.
    turn: Mutex<()>,
}

struct Locked<'a>(&'a File);

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        super::file::unlock(self.0);
    }
}

impl SharedFile {
    pub(crate) fn new(file: File, id: FileId) -> io::Result<Self> {
        let group = OPENED.fetch_add(1, Relaxed);
        let first_page = mapping::copy_first_page(&file, group)?;
        let shared = Self { first_page, file, id, group, turn: Mutex::default() };
        if shared.len()? > 0 {
            shared.canary().store(CANARY, Relaxed);
        }
        Ok(shared)
    }

    fn canary(&self) -> &AtomicU64 {
        // SAFETY: the mapping is aligned and writable, lives as long as `self`, and is reached only
        // through this atomic.
        unsafe { AtomicU64::from_ptr(self.first_page.start().cast()) }
    }

    /// The file, for a change. What was read from a detached file is no ground for one.
    fn attached(&self) -> io::Result<&File> {
        if self.is_attached() { Ok(&self.file) } else { Err(overwritten()) }
    }
}

impl Storage for SharedFile {
    fn is_attached(&self) -> bool {
        self.canary().load(Relaxed) == CANARY
    }

    fn inode(&self) -> u64 {
        self.id.inode
    }

    fn change_time(&self) -> io::Result<ChangeTime> {
        ChangeTime::of(&self.file)
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.attached()?.set_len(len)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.attached()?.write_all_at(bytes, offset)
    }

    fn map(&self, span: Range<u64>, writable: bool) -> io::Result<Box<dyn Mapping>> {
        let mapping = mapping::map_file(&self.file, self.group, span, writable)?;
        self.attached().map(|_| mapping)
    }

    #[cfg(target_os = "linux")]
    fn reserve(&self, span: Range<u64>) -> io::Result<bool> {
        use rustix::fs::{FallocateFlags, fallocate};
        use rustix::io::{Errno, retry_on_intr};
        let (file, len) = (self.attached()?, span.end - span.start);
        match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), span.start, len)) {
            Ok(()) => Ok(true),
            Err(Errno::OPNOTSUPP) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Only Linux's `fallocate` never shortens a file. On macOS, rustix ends it by setting the file's
    /// length to the end of the span, which would cut off every later layer.
    #[cfg(not(target_os = "linux"))]
    fn reserve(&self, _: Range<u64>) -> io::Result<bool> {
        self.attached().map(|_| false)
    }

    fn punch_hole(&self, span: Range<u64>) {
        #[cfg(target_os = "linux")]
        if let Ok(file) = self.attached() {
            use rustix::fs::{FallocateFlags, fallocate};
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(file, flags, span.start, span.end - span.start);
        }
        let _ = span;
    }

    fn has_holes(&self) -> io::Result<bool> {
        self.file.metadata().map(|metadata| metadata.blocks() * 512 < metadata.len())
    }

    fn try_locked(&self, work: &mut dyn FnMut()) {
        if let Ok(_turn) = self.turn.try_lock()
            && self.file.try_lock().is_ok()
        {
            let _locked = Locked(&self.file);
            work();
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserving_the_start_of_a_file_keeps_its_length_and_its_bytes() {
        let named = tempfile::NamedTempFile::new().unwrap();
        named.as_file().write_all_at(b"last layer", 1 << 20).unwrap();
        let (file, id) = crate::sys::file::open(named.path(), true).unwrap();
        let file = SharedFile::new(file, id).unwrap();
        file.reserve(0..4096).unwrap();
        let mut end = [0; 10];
        file.read_at(&mut end, 1 << 20).unwrap();
        assert_eq!(&end, b"last layer");
    }
}
