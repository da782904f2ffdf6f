//! Putting a new file in place in one step, without stranding the users of the old one.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::{Builder, TempPath};

use super::lock::{Access, FileLock};
use crate::store::header::{FIXED_BYTES, Header, Live, REPLACED};
use crate::{Error, Result};

/// Whether a file that is already at the path may be replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replace {
    Yes,
    No,
}

/// A file beside its destination, which is gone if it is dropped unpublished.
pub(crate) struct Staged {
    file: File,
    /// Where the system allows, the file has no name until it is whole, so a kill leaves no litter.
    name: Option<TempPath>,
    /// The destination as the caller wrote it, and with links followed.
    path: PathBuf,
    target: PathBuf,
    private: bool,
}

/// Has `write` fill a new file, and puts that at `path` in one step, as [`Query::save`] does. A `private`
/// one is readable by its owner alone.
///
/// [`Query::save`]: crate::Query::save
pub fn save_with<E: From<Error>>(
    path: &Path,
    private: bool,
    replace: bool,
    write: impl FnOnce(&File) -> Result<(), E>,
) -> Result<(), E> {
    let mut staged = Staged::beside(path, private)?;
    write(staged.file())?;
    Ok(staged.publish(if replace { Replace::Yes } else { Replace::No })?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

/// Has `make` put a file under an unused name in `folder`.
fn named<T>(folder: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(Builder::new().prefix(".maybeset-").suffix(".tmp").make_in(folder, make)?.into_parts())
}

/// Where Linux shows a file that has no name.
fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn create_in(folder: &Path, mode: u32) -> io::Result<(File, Option<TempPath>)> {
    let mut options = File::options();
    options.write(true).mode(mode);
    #[cfg(target_os = "linux")]
    if let Ok(file) =
        options.clone().custom_flags(rustix::fs::OFlags::TMPFILE.bits() as i32).open(folder)
        && link_to(&file).exists()
    {
        return Ok((file, None));
    }
    let (file, name) = named(folder, |name| options.create_new(true).open(name))?;
    Ok((file, Some(name)))
}

impl Staged {
    /// A `private` file is readable by its owner alone, from its first byte.
    pub(crate) fn beside(path: &Path, private: bool) -> Result<Self> {
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let created = create_in(folder_of(&target), if private { 0o600 } else { 0o666 });
        let (file, name) = created.map_err(Error::io("create a file in its folder", path))?;
        Ok(Self { file, name, path: path.into(), target, private })
    }

    pub(crate) fn file(&mut self) -> &mut File {
        &mut self.file
    }

    pub(crate) fn publish(self, replace: Replace) -> Result<()> {
        self.publish_under(None, replace)
    }

    /// The same, for a caller that may hold the old file's lock already.
    pub(crate) fn publish_under(self, held: Option<FileLock>, replace: Replace) -> Result<()> {
        let Self { file, name, path, target, private } = self;
        let (folder, failed) = (folder_of(&target), Error::io("write", &path));
        file.sync_all().map_err(&failed)?;
        // Under the writers' lock, so that no batch is acknowledged into the old file later.
        let lock_old = || FileLock::take(&target, Access::Exclusive);
        let must_lock = held.is_none() && replace == Replace::Yes && target.exists();
        let old = must_lock.then(lock_old).transpose()?.or(held);
        let link =
            |name: &Path| Ok(linkat(CWD, link_to(&file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let name = name.map_or_else(|| Ok(named(folder, link)?.1), Ok).map_err(&failed)?;
        match name.persist_noclobber(&target) {
            Ok(()) => {}
            Err(refusal) if refusal.error.kind() != ErrorKind::AlreadyExists => {
                return Err(failed(refusal.error));
            }
            Err(_) if replace == Replace::No => return Err(Error::Exists { path: path.clone() }),
            Err(refusal) => {
                let old = old.map_or_else(lock_old, Ok)?;
                let before = old.file.metadata().map_err(&failed)?;
                // So that its users keep their access, as far as this process may see to that.
                let _ = fchown(&file, Some(before.uid()), None);
                let _ = fchown(&file, None, Some(before.gid()));
                if !private {
                    file.set_permissions(before.permissions()).map_err(&failed)?;
                }
                mark_replaced(&old.file).map_err(&failed)?;
                refusal.path.persist(&target).map_err(|refusal| failed(refusal.error))?;
            }
        }
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(&failed)
    }
}

/// Tells those who have the file mapped to look at the path again. The mark goes before the rename,
/// so that a kill between the two leaves it on a file that is still in place, where it does no harm.
fn mark_replaced(old: &File) -> io::Result<()> {
    let mut start = [0; FIXED_BYTES + 64];
    if old.read_exact_at(&mut start, 0).is_ok() && Header::has_magic(&start) {
        old.write_all_at(&REPLACED.to_le_bytes(), 8 * Live::Replaced as u64)?;
    }
    Ok(())
}
