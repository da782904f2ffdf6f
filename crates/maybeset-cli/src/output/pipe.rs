//! Knowing that a write to a pipe will not block.
//!
//! Whoever reads the pipe may be waiting for a filter's lock, so its holder must not wait for them.

use std::fs::File;
use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Enough for batches of a thousand URLs. No more, as what is in a pipe when its reader leaves has
/// been recorded and is never read.
#[cfg(target_os = "linux")]
const WANTED_SIZE: usize = 256 << 10;

/// The bytes that it holds, after an attempt to enlarge it. `None` unless it is a pipe.
#[cfg(target_os = "linux")]
pub fn enlarged_size(file: &File) -> Option<usize> {
    if rustix::pipe::fcntl_getpipe_size(file).ok()? < WANTED_SIZE {
        let _ = rustix::pipe::fcntl_setpipe_size(file, WANTED_SIZE);
    }
    rustix::pipe::fcntl_getpipe_size(file).ok()
}

/// Only Linux tells the size of a pipe.
#[cfg(not(target_os = "linux"))]
pub fn enlarged_size(_: &File) -> Option<usize> {
    None
}

/// Whether a pipe of `size` has room for `bytes`, is as empty as it can be, or has lost its reader.
/// If not, this takes `pause` to say so, since no event tells of more room than one page.
pub fn is_ready(pipe: &File, size: usize, bytes: usize, pause: Duration) -> io::Result<bool> {
    let queued = rustix::io::ioctl_fionread(pipe)? as usize;
    // A pipe fills by pages. Any two neighbours hold over a page of data, apart from those at the ends.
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
