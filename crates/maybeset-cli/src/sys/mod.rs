//! Every call that the command makes to the operating system beyond portable Rust.

pub mod pipe;
pub mod signal;

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::process::{Resource, getrlimit};

pub const NULL_DEVICE: &str = "/dev/null";

/// The bytes that the process may map, which `ulimit -v` limits.
pub fn address_space() -> u64 {
    getrlimit(Resource::As).current.unwrap_or(u64::MAX)
}

/// Standard input or output as a file, without the standard library's buffer.
pub fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// The numbers that identify a file under any of its names.
pub fn file_identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// When a file's data or attributes last changed, in seconds and nanoseconds. No program can set this back.
pub fn time_of_any_change(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Reads from an offset, whatever other threads read meanwhile.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub fn is_null_device(file: &File) -> bool {
    let identity = |metadata: io::Result<Metadata>| Some(file_identity(&metadata.ok()?));
    identity(file.metadata())
        .is_some_and(|id| Some(id) == identity(Path::new(NULL_DEVICE).metadata()))
}

fn link_to(file: &File) -> PathBuf {
    format!("/dev/fd/{}", file.as_raw_fd()).into()
}

/// Puts a file's data on disk, unless its file system has no way to.
pub fn sync_data(file: &File) -> io::Result<()> {
    file.sync_data().or_else(|error| match error.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    })
}

/// Puts an open file's name on disk, if its folder can be found and read. The common file systems have
/// done so already once a new file is synced.
pub fn sync_name(file: &File) -> io::Result<()> {
    let path = link_to(file).canonicalize().ok();
    let folder = path.as_deref().and_then(Path::parent).and_then(|folder| File::open(folder).ok());
    folder.map_or(Ok(()), |folder| sync_data(&folder))
}

/// The last byte of a regular file that is open for appending, if it has one that can be read.
pub fn last_byte_if_appending(file: &File) -> Option<u8> {
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || !fcntl_getfl(file).ok()?.contains(OFlags::APPEND) {
        return None;
    }
    let at = metadata.len().checked_sub(1)?;
    // The descriptor itself is only for writing.
    let readable = File::open(link_to(file)).ok()?;
    let mut byte = [0];
    readable.read_exact_at(&mut byte, at).ok()?;
    Some(byte[0])
}
