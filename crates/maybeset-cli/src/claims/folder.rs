//! The hidden folder beside a state, with one log for each run that has claims.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::log::{Log, LogReader};

const PREFIX: &str = "run-";

pub struct Folder {
    state: PathBuf,
    path: PathBuf,
}

impl Folder {
    pub fn beside(state: &Path) -> Result<Self> {
        let state =
            state.canonicalize().with_context(|| format!("{}: cannot open", state.display()))?;
        let mut name = OsString::from(".");
        name.extend([state.file_name().unwrap_or_default(), ".claims".as_ref()]);
        Ok(Self { path: state.with_file_name(name), state })
    }

    /// Call it under the state's lock, so that no other run sees the log before it is locked.
    pub fn create_log(&self) -> Result<Log> {
        // A run that ends removes the folder if it is empty.
        let mut attempts = (0..10).map(|_| self.try_create_log());
        let log = attempts.find(|log| !log.as_ref().is_err_and(is_missing));
        log.unwrap_or(Err(ErrorKind::NotFound.into()))
            .with_context(|| format!("{}: cannot create a file", self.path.display()))
    }

    /// Whoever may use the state may use its claims. Nobody else may, as they show a keyed hash.
    fn try_create_log(&self) -> io::Result<Log> {
        if let Some(parent) = self.path.parent() {
            match fs::create_dir(&self.path) {
                Ok(()) => _ = fs::set_permissions(&self.path, parent.metadata()?.permissions()),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
        let file = tempfile::Builder::new().prefix(PREFIX).tempfile_in(&self.path)?;
        let _ = file.as_file().set_permissions(self.state.metadata()?.permissions());
        Log::shared(file)
    }

    /// The names of the logs.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let entries = fs::read_dir(&self.path);
        let names =
            entries.and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<OsString> = unless_missing(names)?.unwrap_or_default();
        names.retain(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        Ok(names)
    }

    /// It gives `None` if the log's run has just ended.
    pub fn open_log(&self, name: &OsStr) -> io::Result<Option<LogReader>> {
        unless_missing(File::open(self.path.join(name)).map(LogReader::new))
    }

    /// A log that cannot be removed does no harm.
    pub fn remove(&self, name: &OsStr) {
        let _ = fs::remove_file(self.path.join(name));
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // This fails while other runs have logs in it.
        let _ = fs::remove_dir(&self.path);
    }
}

/// A state's name may be too long to take the folder's suffix.
fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if is_missing(&error) { Ok(None) } else { Err(error) })
}
