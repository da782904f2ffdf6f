//! The size of a pipe, and whether a write to it would block.

use std::fs::File;
use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Tries to make a pipe hold at least `wanted` bytes, and gives its size. Other files give `None`.
#[cfg(target_os = "linux")]
pub fn enlarge(file: &File, wanted: usize) -> Option<usize> {
    if rustix::pipe::fcntl_getpipe_size(file).ok()? < wanted {
        let _ = rustix::pipe::fcntl_setpipe_size(file, wanted);
    }
    rustix::pipe::fcntl_getpipe_size(file).ok()
}

/// Only Linux tells the size of a pipe.
#[cfg(not(target_os = "linux"))]
pub fn enlarge(_: &File, _: usize) -> Option<usize> {
    None
}

/// Whether a pipe of `size` has room for `bytes`, is as empty as it can be, or has lost its reader.
/// If not, it waits for `pause` first. The caller must poll, as no event reports room beyond a page.
pub fn is_ready(pipe: &File, size: usize, bytes: usize, pause: Duration) -> io::Result<bool> {
    let queued = rustix::io::ioctl_fionread(pipe)? as usize;
    // A pipe fills by pages. Two adjacent pages always hold over a page of data, so the queued bytes
    // take at most twice their size, plus the partly filled pages at the ends.
    if queued == 0 || 2 * queued + bytes + 3 * rustix::param::page_size() <= size {
        return Ok(true);
    }
    let pause = Timespec::try_from(pause).map_err(io::Error::other)?;
    match poll(&mut [PollFd::new(pipe, PollFlags::empty())], Some(&pause)) {
        Ok(0) | Err(Errno::INTR) => Ok(false),
        Ok(_) => Ok(true),
        Err(error) => Err(error.into()),
    }
}
