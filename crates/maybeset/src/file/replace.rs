//! Putting a new file in place in one step, without stranding the users of the old one.

use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::lock::{Access, FileLock};
use crate::store::header::{FIXED_BYTES, Header, Live, REPLACED};
use crate::{Error, Result};

/// Whether a file that is already at the path may be replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replace {
    Yes,
    No,
}

/// A temporary file beside its destination. It is removed if it is dropped unpublished.
pub(crate) struct Staged {
    temporary: NamedTempFile,
    /// The destination as the caller wrote it, and with links followed.
    path: PathBuf,
    target: PathBuf,
    private: bool,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

impl Staged {
    /// A `private` file is readable by its owner alone, from its first byte.
    pub(crate) fn beside(path: &Path, private: bool) -> Result<Self> {
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let temporary = tempfile::Builder::new()
            .prefix(".maybeset-")
            .suffix(".tmp")
            .permissions(Permissions::from_mode(if private { 0o600 } else { 0o666 }))
            .tempfile_in(folder_of(&target))
            .map_err(|error| Error::io("create", path)(error.kind()))?;
        Ok(Self { temporary, path: path.into(), target, private })
    }

    pub(crate) fn file(&mut self) -> &mut File {
        self.temporary.as_file_mut()
    }

    pub(crate) fn publish(self, replace: Replace) -> Result<()> {
        let Self { temporary, path, target, private } = self;
        let failed = Error::io("write", &path);
        temporary.as_file().sync_all().map_err(&failed)?;
        match temporary.persist_noclobber(&target) {
            Ok(_) => {}
            Err(refusal) if refusal.error.kind() != ErrorKind::AlreadyExists => {
                return Err(failed(refusal.error));
            }
            Err(_) if replace == Replace::No => return Err(Error::Exists { path: path.clone() }),
            Err(refusal) => {
                // Under the writers' lock, so that no batch is acknowledged into the old file later.
                let old = FileLock::take(&target, Access::Exclusive, &|| {})?;
                if !private {
                    let permissions = old.file.metadata().map_err(&failed)?.permissions();
                    refusal.file.as_file().set_permissions(permissions).map_err(&failed)?;
                }
                mark_replaced(&old.file).map_err(&failed)?;
                refusal.file.persist(&target).map_err(|refusal| failed(refusal.error))?;
            }
        }
        File::open(folder_of(&target)).and_then(|folder| folder.sync_all()).map_err(&failed)
    }
}

/// Tells those who have the file mapped to look at the path again. The mark goes before the rename,
/// so that a kill between the two leaves it on a file that is still in place, where it does no harm.
fn mark_replaced(old: &File) -> std::io::Result<()> {
    let mut start = [0; FIXED_BYTES + 64];
    if old.read_exact_at(&mut start, 0).is_ok() && Header::has_magic(&start) {
        old.write_all_at(&REPLACED.to_le_bytes(), 8 * Live::Replaced as u64)?;
    }
    Ok(())
}
