//! The file that exposes a backup of a rebuilt filter, which would pass for filled once it is copied back.
//!
//! It names the filter and repeats its count of changes, so an older filter does not match it. It also
//! holds its own change time, which no copy can keep, in case it is put back together with the filter.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::files;
use crate::store::Store;
use crate::store::header::HeaderWord;
use crate::sys::file::{self, ChangeTime};

const SUFFIX: &str = ".changes";

/// Writing the change time down moves it on by less than this.
const SLACK: Duration = Duration::from_secs(1);

pub(crate) struct Witness {
    path: PathBuf,
    filter: PathBuf,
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
    pub(crate) fn beside(filter: &Path, settings: u64) -> io::Result<Self> {
        Ok(Self { path: files::hidden_beside(filter, SUFFIX)?, filter: filter.into(), settings })
    }

    /// Whether the filter is not as its last writer left it. A witness that cannot be read says nothing.
    pub(crate) fn shows_restore(&self, store: &Store) -> bool {
        // A writer sets the count in the header first, so that is read last.
        let read = || -> io::Result<bool> {
            let (changed, mut bytes) = (ChangeTime::at(&self.path)?, [0; 24]);
            file::read_at(&file::open(&self.path, false)?.0, &mut bytes, 0)?;
            let [settings, changes, written] =
                [0, 1, 2].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
            Ok(settings != self.settings
                || changes > store.header().get(HeaderWord::Changes)
                || Duration::from_nanos(changed.nanos().saturating_sub(written)) > SLACK)
        };
        read().unwrap_or(false)
    }

    /// Call it under the filter's lock, after a change has been counted.
    pub(super) fn update(&self, store: &Store) -> io::Result<()> {
        let witness = match file::open(&self.path, true) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                file::create_like(&self.path, &file::open(&self.filter, false)?.0, false)?
            }
            opened => opened?.0,
        };
        // Only this filter's own witness is written to, or one that is still empty.
        let (settings, mut found) = (self.settings.to_le_bytes(), Vec::new());
        (&witness).take(8).read_to_end(&mut found)?;
        if !settings.starts_with(&found) {
            return Ok(());
        }
        let changes = store.header().get(HeaderWord::Changes).to_le_bytes();
        file::write_at(&witness, &[settings, changes].concat(), 0)?;
        // The file system's clock may not be this machine's.
        file::write_at(&witness, &ChangeTime::at(&self.path)?.nanos().to_le_bytes(), 16)
    }
}
