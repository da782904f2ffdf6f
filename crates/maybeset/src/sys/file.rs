//! Opening, identifying, locking and resizing files.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags};

use super::mounts;

/// Tells a file from another that is later renamed over it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId {
    device: u64,
    pub(super) inode: u64,
}

impl FileId {
    /// Refuses a file that only a mount still leads to. It is out of date, and changes to it are lost.
    fn of(metadata: &Metadata, path: &Path) -> io::Result<Self> {
        if metadata.nlink() == 0 && mounts::is_mount_point(path) {
            return Err(io::Error::other(
                "it is mounted as a single file, and has been replaced or deleted outside the \
                 mount; mount its folder instead",
            ));
        }
        Ok(Self { device: metadata.dev(), inode: metadata.ino() })
    }

    pub(crate) fn at(path: &Path) -> io::Result<Self> {
        Self::of(&path.metadata()?, path)
    }
}

/// When a file's contents or attributes last changed.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChangeTime(i64, i64);

impl ChangeTime {
    pub(crate) fn at(path: &Path) -> io::Result<Self> {
        path.metadata().map(|metadata| Self(metadata.ctime(), metadata.ctime_nsec()))
    }

    pub(super) fn of(file: &File) -> io::Result<Self> {
        let status = rustix::fs::fstat(file)?;
        Ok(Self(status.st_ctime, status.st_ctime_nsec as _))
    }

    /// How long before or after a time it is.
    pub(crate) fn distance_to(self, time: SystemTime) -> Duration {
        time.duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .abs_diff(Duration::from_nanos(self.nanos()))
    }

    /// It as one word, to be compared with another.
    pub(crate) fn nanos(self) -> u64 {
        self.0.wrapping_mul(1_000_000_000).wrapping_add(self.1) as u64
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
    Ok((file, FileId::of(&metadata, path)?))
}

/// Makes an empty file that only its owner may use.
pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(0o600).open(path).map(drop)
}

/// Makes an empty file with the owner of another, as far as this process may. It has that file's
/// permissions too, unless it is `private`.
pub(crate) fn create_like(path: &Path, model: &Metadata, private: bool) -> io::Result<File> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let _ = fchown(&file, Some(model.uid()), None);
    let _ = fchown(&file, None, Some(model.gid()));
    if !private {
        file.set_permissions(model.permissions())?;
    }
    Ok(file)
}

pub(crate) fn inode(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.ino())
}

/// The nanoseconds from 1970 to when it was made, or 0 if the file system does not say. That tells it
/// from an earlier file with the same inode.
pub(crate) fn birth(file: &File) -> u64 {
    let made = file.metadata().and_then(|metadata| metadata.created()).ok();
    let since = made.and_then(|made| made.duration_since(UNIX_EPOCH).ok());
    since.map_or(0, |since| since.as_nanos() as u64)
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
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

/// Renames a file, or fails with `AlreadyExists` if another has the new name.
pub(crate) fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
}

/// A file with no name in the folder for temporary files.
pub(crate) fn scratch() -> io::Result<File> {
    tempfile::tempfile()
}
