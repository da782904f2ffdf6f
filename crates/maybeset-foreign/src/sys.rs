//! Everything that the crate asks of the operating system.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

pub(crate) use memmap2::MmapMut as Memory;

/// Changes when a file is replaced or written to.
#[derive(PartialEq, Eq)]
pub(crate) struct FileVersion(u64, u64, u64, i64, i64);

pub(crate) fn version_of(file: &File) -> io::Result<FileVersion> {
    let data = file.metadata()?;
    Ok(FileVersion(data.dev(), data.ino(), data.len(), data.mtime(), data.mtime_nsec()))
}

/// Reads the first bytes of a file without moving its position.
pub(crate) fn read_start(file: &File, buffer: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(buffer, 0)
}

/// Zeroed memory that is backed only as it is touched, by huge pages where the system offers them.
pub(crate) fn zeroed(bytes: usize) -> io::Result<Memory> {
    let memory = Memory::map_anon(bytes.max(1))?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}
