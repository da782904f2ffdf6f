//! A new file that appears under its name in one step.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::{Builder, TempPath};

/// A file in the folder of its destination. It is deleted if it is dropped before it is renamed.
pub(crate) struct TempFile {
    pub(crate) file: File,
    /// The destination, with links followed.
    pub(crate) target: PathBuf,
    /// Where the system allows, the file has no name until it is whole, so a kill leaves no litter.
    name: Option<TempPath>,
    private: bool,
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

impl TempFile {
    /// A `private` file is readable by its owner alone, from its first byte.
    pub(crate) fn beside(path: &Path, private: bool) -> io::Result<Self> {
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let mut options = File::options();
        options.read(true).write(true).mode(if private { 0o600 } else { 0o666 });
        #[cfg(target_os = "linux")]
        if let Ok(file) = (options.clone())
            .custom_flags(rustix::fs::OFlags::TMPFILE.bits() as i32)
            .open(folder_of(&target))
            && link_to(&file).exists()
        {
            return Ok(Self { file, target, name: None, private });
        }
        let (file, name) = named(folder_of(&target), |name| options.create_new(true).open(name))?;
        Ok(Self { file, target, name: Some(name), private })
    }

    /// Gives it the owner of the file that it will replace, as far as this process may, and that
    /// file's permissions unless it is private.
    pub(crate) fn copy_access_from(&self, old: &File) -> io::Result<()> {
        let old = old.metadata()?;
        let _ = fchown(&self.file, Some(old.uid()), None);
        let _ = fchown(&self.file, None, Some(old.gid()));
        if self.private { Ok(()) } else { self.file.set_permissions(old.permissions()) }
    }

    /// Renames it to its target. Unless told to `replace` a file that is there, it fails with
    /// `AlreadyExists`, and can then be tried again.
    pub(crate) fn rename(&mut self, replace: bool) -> io::Result<()> {
        let folder = folder_of(&self.target);
        let link =
            |name: &Path| Ok(linkat(CWD, link_to(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let name = match self.name.take() {
            Some(name) => name,
            None => named(folder, link)?.1,
        };
        let renamed =
            if replace { name.persist(&self.target) } else { name.persist_noclobber(&self.target) };
        if let Err(failure) = renamed {
            self.name = Some(failure.path);
            return Err(failure.error);
        }
        File::open(folder)?.sync_all()
    }
}
