//! Following a file from an overlay's lower layer to its upper one, as in a container.
//!
//! The first process to open such a file for writing gets a copy, and the mappings of earlier readers
//! stay on the original. A reader notices when it next looks at the path. The writer holds back its
//! first change until every reader must have looked, so lookups need no system call of their own.

use std::fs::File;
use std::time::{Duration, Instant};

use crate::sys::mounts;

pub(super) enum Overlay {
    /// The file is in none, or is known to have been in the upper layer for long enough.
    Settled,
    /// The file may be in a lower layer. Copying it up moves its change time.
    Reader,
    /// The file may have been copied up as late as this.
    Writer(Instant),
}

impl Overlay {
    /// For a file that was just opened for lookups.
    pub(super) fn for_reader(file: &File) -> Self {
        if mounts::is_in_overlay(file) { Self::Reader } else { Self::Settled }
    }

    /// For a file that was just opened for changes.
    pub(super) fn for_writer(file: &File) -> Self {
        let is_new = mounts::is_in_overlay(file) && mounts::may_be_new_copy(file);
        if is_new { Self::Writer(Instant::now()) } else { Self::Settled }
    }

    pub(super) fn may_be_lower(&self) -> bool {
        matches!(self, Self::Reader)
    }

    /// Waits until readers that look at the path once in each `period` have seen the copy.
    pub(super) fn wait_for_readers(&self, period: Duration) {
        if let Self::Writer(copied) = self {
            std::thread::sleep(period.saturating_sub(copied.elapsed()));
        }
    }
}
