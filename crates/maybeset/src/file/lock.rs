//! The lock among the processes that write to a file: `flock`, which the kernel frees when its
//! owner dies.
//!
//! Each lock opens the file afresh. A descriptor that was kept would be shared with every forked
//! child, and with it the lock: parent and child would not exclude each other, and a child would keep
//! a dead parent's lock held. Fresh descriptors also make threads exclude each other.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use rustix::fs::{Mode, OFlags};

use crate::{Error, Result};

static ON_WAIT: OnceLock<fn(&Path)> = OnceLock::new();

/// Has `notify` called with a file's path whenever this process is about to wait for another user of
/// that file to finish its turn. Only the first call has any effect.
pub fn on_wait(notify: fn(&Path)) {
    ON_WAIT.get_or_init(|| notify);
}

/// Tells a file from another that is later renamed over it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity(u64, u64);

impl Identity {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }

    pub(crate) fn at(path: &Path) -> Result<Self> {
        Ok(Self::of(&path.metadata().map_err(Error::io("open", path))?))
    }
}

/// Opens a regular file. A pipe or a device is refused rather than waited for.
pub(crate) fn open(path: &Path, writable: bool) -> Result<(File, Identity)> {
    let access = if writable { OFlags::RDWR } else { OFlags::RDONLY };
    let opened = rustix::fs::open(path, access | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty());
    let file = File::from(opened.map_err(Error::io("open", path))?);
    let metadata = file.metadata().map_err(Error::io("open", path))?;
    if !metadata.is_file() {
        return Err(Error::io("open", path)(io::Error::other("not a regular file")));
    }
    Ok((file, Identity::of(&metadata)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Keeps writers out, to see the file at rest.
    Shared,
    Exclusive,
}

pub(crate) struct FileLock {
    pub(crate) file: File,
    pub(crate) identity: Identity,
}

impl FileLock {
    /// Locks the file that is at `path` once the lock is held.
    pub(crate) fn take(path: &Path, access: Access) -> Result<Self> {
        loop {
            let (file, identity) = open(path, access == Access::Exclusive)?;
            let lock = Self { file, identity };
            lock.acquire(access, path).map_err(Error::io("lock", path))?;
            if Identity::at(path)? == identity {
                return Ok(lock);
            }
        }
    }

    fn acquire(&self, access: Access, path: &Path) -> io::Result<()> {
        let shared = access == Access::Shared;
        match if shared { self.file.try_lock_shared() } else { self.file.try_lock() } {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {
                ON_WAIT.get().into_iter().for_each(|notify| notify(path))
            }
        }
        loop {
            match if shared { self.file.lock_shared() } else { self.file.lock() } {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }
}

impl Drop for FileLock {
    /// Closing is not enough if another thread forked meanwhile.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
