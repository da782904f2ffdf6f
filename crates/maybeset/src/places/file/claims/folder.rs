//! The hidden folder beside a filter's file, with one log for each claimant.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::log::{ClaimLog, LogReader};
use crate::files;
use crate::places::file::guarding::witness;
use crate::sys::{file, marks};

const PREFIX: &str = "run-";

/// Deletes a filter's file, and what guards and killed claimants have left beside it.
pub fn delete(path: &Path) -> io::Result<()> {
    let folder = Folder::beside(path);
    let _ = witness::delete(path);
    file::remove(path)?;
    if let Ok(folder) = folder {
        for id in folder.ids().unwrap_or_default() {
            if folder.open_log(id).ok().flatten().is_some_and(|log| log.is_abandoned()) {
                folder.remove(id);
            }
        }
        let _ = fs::remove_dir(&folder.path);
    }
    Ok(())
}

pub(super) struct Folder {
    filter: PathBuf,
    pub(super) path: PathBuf,
}

impl Folder {
    pub(super) fn beside(filter: &Path) -> io::Result<Self> {
        Ok(Self { path: files::hidden_beside(filter, ".claims")?, filter: filter.into() })
    }

    fn path_of(&self, id: u64) -> PathBuf {
        self.path.join(format!("{PREFIX}{id}"))
    }

    /// Call it under the filter's lock, so that nobody sees the log before it is locked.
    pub(super) fn create_log(&self, id: u64) -> io::Result<ClaimLog> {
        let (filter, _) = file::open(&self.filter, false)?;
        // A claimant that ends removes the folder if it is empty.
        let mut attempts = (0..10).map(|_| self.try_create_log(id, &filter));
        let log = attempts.find(|log| !log.as_ref().is_err_and(is_missing));
        log.unwrap_or(Err(ErrorKind::NotFound.into()))
    }

    /// Whoever may use the filter may use its claims. Nobody else may, as they show a keyed hash.
    fn try_create_log(&self, id: u64, filter: &File) -> io::Result<ClaimLog> {
        match file::create_folder(&self.path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => ClaimLog::shared(self.path_of(id), filter),
        }
    }

    /// The ids of the logs.
    pub(super) fn ids(&self) -> io::Result<Vec<u64>> {
        let mut ids = Vec::new();
        for entry in unless_out_of_reach(fs::read_dir(&self.path))?.into_iter().flatten() {
            let name = entry?.file_name();
            let id = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse::<u64>().ok());
            ids.extend(id.filter(|&id| id < marks::IDS));
        }
        Ok(ids)
    }

    pub(super) fn open_log(&self, id: u64) -> io::Result<Option<LogReader>> {
        unless_out_of_reach(LogReader::open(&self.path_of(id)))
    }

    /// A log that cannot be removed does no harm, and the folder stays while it has others.
    pub(super) fn remove(&self, id: u64) {
        let _ = file::remove(&self.path_of(id));
        let _ = fs::remove_dir(&self.path);
    }
}

/// A filter's name may be too long to take the folder's suffix.
fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename)
}

/// A log that is out of reach still shows by its mark, if it has claims.
fn unless_out_of_reach<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| {
        let is_closed =
            matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotADirectory);
        if is_missing(&error) || is_closed { Ok(None) } else { Err(error) }
    })
}
