//! What a writer has acknowledged, kept where other processes can read it and a kill cannot undo it.
//!
//! A writer's number and a step decide the keys, so an entry is just the filter's time before the
//! step, which for a window says how long they must stay.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use maybeset::prelude::*;

use crate::case::{Case, WINDOW, keys};

/// A writer stops after this many steps, so that it cannot overfill a filter.
pub const STEPS: usize = 400;

pub struct Journal {
    path: PathBuf,
    case: Case,
    writer: u64,
}

/// In milliseconds. It stands still for a kind that has none.
pub fn time_of(filter: &impl Query) -> u64 {
    let time = filter.info().unwrap().time.unwrap_or(UNIX_EPOCH);
    time.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

impl Journal {
    pub fn of(filter: &Path, case: Case, writer: u64) -> Self {
        let path = filter.with_extension(format!("journal-{writer}"));
        File::options().append(true).create(true).open(&path).unwrap();
        Self { path, case, writer }
    }

    fn first_key(&self, step: usize) -> u64 {
        (self.writer + 1) << 40 | (step as u64) << 20
    }

    /// The keys that a step adds for good.
    pub fn kept(&self, step: usize) -> Vec<u64> {
        let first = self.first_key(step);
        keys(first..first + if self.case.removes() { 1 } else { 250 })
    }

    /// The keys that a step adds and removes again.
    pub fn passing(&self, step: usize) -> Vec<u64> {
        let first = self.first_key(step) + 1000;
        keys(first..first + 400)
    }

    pub fn acknowledge(&self, time: u64) {
        let mut file = File::options().append(true).open(&self.path).unwrap();
        file.write_all(&time.to_le_bytes()).unwrap();
    }

    pub fn steps(&self) -> usize {
        self.path.metadata().unwrap().len() as usize / 8
    }

    /// Looks up the keys of the `last` steps, and counts those that had to be there.
    pub fn assert_kept(&self, filter: &impl Query, last: usize) -> usize {
        let entries = std::fs::read(&self.path).unwrap();
        let times = entries.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let mut checked = 0;
        for (step, time) in times.enumerate().rev().take(last) {
            let keys = self.kept(step);
            let mut found = filter.contains_many(&keys).unwrap();
            found.push(filter.contains(keys[0]).unwrap());
            if time_of(filter) <= time + WINDOW.as_millis() as u64 {
                let Self { case, writer, .. } = self;
                assert!(!found.contains(&false), "{case:?} lost step {step} of writer {writer}");
                checked += keys.len();
            }
        }
        checked
    }
}
