//! What all users of a file agree on: how they take turns, and how one file replaces another.

mod lock;
mod overwrite;
mod replace;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use lock::on_wait;
pub(crate) use lock::{Access, FileLock};
pub(crate) use overwrite::save;
pub use overwrite::{Replace, changed_meanwhile};
pub(crate) use replace::mark_replaced;
pub use replace::{Staged, rewrite, save_with};

use crate::store::header::HeaderWord;
use crate::store::{Definitions, Store, snapshot};
use crate::sys;
use crate::types::{Error, Result};

/// Opens a regular file to read it. A pipe or a device is refused rather than waited for.
pub fn open(path: &Path) -> Result<File> {
    Ok(sys::file::open(path, false).map_err(Error::io("open", path))?.0)
}

/// The path `.NAME` plus a suffix, beside the file that a filter's path leads to.
pub(crate) fn hidden_beside(filter: &Path, suffix: &str) -> io::Result<PathBuf> {
    let (filter, mut name) = (sys::file::resolve(filter)?, OsString::from("."));
    name.extend([filter.file_name().unwrap_or_default(), suffix.as_ref()]);
    Ok(filter.with_file_name(name))
}

/// Reads a whole filter into memory, while its writers wait.
pub(crate) fn load(path: &Path, kinds: Definitions) -> Result<Store> {
    let lock = FileLock::take(path, Access::Shared)?;
    let len = lock.file.metadata().map_err(Error::io("read", path))?.len();
    let store = Store::read(&mut &lock.file, len, path, kinds)?;
    let version = store.header().get(HeaderWord::Version);
    store.provenance.loaded(overwrite::full_name(path).as_ref(), version);
    Ok(store)
}

/// Writes a filter beside `path`, ready to take its place.
pub(crate) fn stage(store: &Store, path: &Path) -> Result<Staged> {
    let staged = Staged::beside(path, store.spec().seed().is_none())?;
    snapshot::write(store, &mut staged.file(), path)?;
    Ok(staged)
}
