//! The file that exposes a backup of a rebuilt filter, which would pass for filled once it is copied back.
//!
//! It names the filter and repeats its count of changes, so an older filter does not match it. It also
//! holds its own change time, which no copy can keep, in case it is put back together with the filter.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::files;
use crate::places::file::mapped::hash_of_settings;
use crate::store::Store;
use crate::store::header::HeaderWord;
use crate::sys::file::{self, ChangeTime};

const SUFFIX: &str = ".changes";

/// Writing the change time down moves it on by less than this.
const SLACK: Duration = Duration::from_secs(1);

pub(crate) struct Witness {
    path: PathBuf,
    /// Differs for each rebuild.
    settings: u64,
}

/// Deletes the witness of the filter at a path, if it has one.
pub(crate) fn delete(filter: &Path) -> io::Result<()> {
    match files::hidden_beside(filter, SUFFIX).and_then(|path| file::remove(&path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

impl Witness {
    pub(crate) fn beside(filter: &Path, store: &Store) -> io::Result<Self> {
        Ok(Self { path: files::hidden_beside(filter, SUFFIX)?, settings: hash_of_settings(store) })
    }

    /// Makes one for the `staged` file of a rebuilt filter, which is about to take the place of `filter`.
    pub(super) fn create(filter: &Path, store: &Store, staged: &File) -> io::Result<()> {
        let witness = Self::beside(filter, store)?;
        delete(filter)?;
        let file = file::create_like(&witness.path, staged, false)?;
        witness.write(&file, 0)?;
        file::sync_file(&file)
    }

    /// Whether the filter is as its last writer left it. A change that is under way may make it fail.
    pub(crate) fn vouches_for(&self, store: &Store) -> bool {
        let read = || -> io::Result<bool> {
            let (changed, mut bytes) = (ChangeTime::at(&self.path)?, [0; 24]);
            file::read_at(&file::open(&self.path, false)?.0, &mut bytes, 0)?;
            let [settings, changes, written] =
                [0, 1, 2].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
            Ok(settings == self.settings
                && changes <= store.header().get(HeaderWord::Changes)
                && Duration::from_nanos(changed.nanos().saturating_sub(written)) <= SLACK)
        };
        read().unwrap_or(false)
    }

    /// Call it under the filter's lock, after a change has been counted.
    pub(super) fn update(&self, store: &Store) -> io::Result<()> {
        let ((file, _), mut settings) = (file::open(&self.path, true)?, [0; 8]);
        file::read_at(&file, &mut settings, 0)?;
        // It may be the witness of a rebuild that failed at its last step.
        if u64::from_le_bytes(settings) != self.settings {
            return Ok(());
        }
        self.write(&file, store.header().get(HeaderWord::Changes))
    }

    fn write(&self, file: &File, changes: u64) -> io::Result<()> {
        // Until the time is known it is the latest possible, so that a kill raises no alarm.
        let words = [self.settings, changes, u64::MAX].map(u64::to_le_bytes);
        file::write_at(file, words.as_flattened(), 0)?;
        // The file system's clock may not be this machine's.
        file::write_at(file, &ChangeTime::at(&self.path)?.nanos().to_le_bytes(), 16)
    }
}
