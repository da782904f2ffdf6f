//! Numbered marks on a file, which show under any of its names and go with the process that set them.
//!
//! A mark is a lock on one byte far past the file's end. It belongs to an open file, as `flock` does. Only
//! Linux keeps the two kinds of lock apart, so elsewhere there are no marks.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use super::{Uninherited, open_uninherited};

pub(crate) const EXIST: bool = cfg!(target_os = "linux");

/// A mark's number is below this.
pub(crate) const IDS: u64 = 1 << 61;

/// A file's marks, of which one may be set through this value.
pub(crate) struct Marks {
    /// It comes first, so that it is dropped before `file`.
    _uninherited: Uninherited,
    file: File,
    is_set: bool,
}

enum Request {
    Set,
    Clear,
    Find,
}

impl Marks {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let (file, _, _uninherited) = open_uninherited(path, true)?;
        Ok(Self { _uninherited, file, is_set: false })
    }

    /// Says whether it could.
    pub(crate) fn set(&mut self, id: u64) -> bool {
        self.is_set = self.is_set || ask(&self.file, Request::Set, id..id + 1);
        self.is_set
    }

    pub(crate) fn clear(&mut self) {
        if std::mem::take(&mut self.is_set) {
            ask(&self.file, Request::Clear, 0..IDS);
        }
    }

    /// Whether others have set any marks but these.
    pub(crate) fn has_any_but(&self, mut known: Vec<u64>) -> bool {
        known.sort_unstable();
        let mut start = 0;
        known.into_iter().chain([IDS]).any(|end| {
            let gap = std::mem::replace(&mut start, end + 1)..end;
            !gap.is_empty() && ask(&self.file, Request::Find, gap)
        })
    }
}

/// Says whether the request succeeded, or found a mark.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask(file: &File, request: Request, ids: Range<u64>) -> bool {
    use std::os::fd::AsRawFd;

    const FIRST_BYTE: i64 = 1 << 62;
    let (command, kind) = match request {
        Request::Set => (libc::F_OFD_SETLK, libc::F_WRLCK),
        Request::Clear => (libc::F_OFD_SETLK, libc::F_UNLCK),
        Request::Find => (libc::F_OFD_GETLK, libc::F_WRLCK),
    };
    // SAFETY: a `flock` holds only integers, so all zeros are a valid one.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (kind as _, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (FIRST_BYTE + ids.start as i64, (ids.end - ids.start) as i64);
    // SAFETY: the descriptor is open, and these commands touch only the `flock` that they are lent.
    let succeeded = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0;
    // A network file system shows `flock` as a lock that starts at the first byte.
    let found = i32::from(lock.l_type) != libc::F_UNLCK && lock.l_start >= FIRST_BYTE;
    succeeded && (found || !matches!(request, Request::Find))
}

#[cfg(not(target_os = "linux"))]
fn ask(_: &File, _: Request, _: Range<u64>) -> bool {
    false
}
