//! Counters of what clients have asked.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use maybeset::Change;

/// The keys that clients have sent to one filter since it was opened.
#[derive(Default)]
pub struct Traffic {
    pub checked: AtomicU64,
    /// Those of the checked keys that were reported.
    pub hits: AtomicU64,
    pub added: AtomicU64,
    /// Those of the added keys that were not new.
    pub duplicates: AtomicU64,
    pub removed: AtomicU64,
    /// Those of the removed keys that were not there.
    pub not_removed: AtomicU64,
}

fn count(answers: &[bool]) -> u64 {
    answers.iter().filter(|&&answer| answer).count() as u64
}

impl Traffic {
    /// Gives the number of the keys that were absent.
    pub(super) fn count_lookups(&self, found: &[bool]) -> u64 {
        let (all, hits) = (found.len() as u64, count(found));
        self.checked.fetch_add(all, Relaxed);
        self.hits.fetch_add(hits, Relaxed);
        all - hits
    }

    pub(super) fn count_change(&self, how: Change, answers: &[bool]) {
        let (all, unchanged) = match how {
            Change::Remove => (&self.removed, &self.not_removed),
            _ => (&self.added, &self.duplicates),
        };
        all.fetch_add(answers.len() as u64, Relaxed);
        unchanged.fetch_add(answers.len() as u64 - count(answers), Relaxed);
    }
}

/// What Redis clients have sent since the server started.
pub struct CommandCounts {
    /// Each command's name and count.
    pub commands: Vec<(&'static str, AtomicU64)>,
    /// The replies that were errors.
    pub errors: AtomicU64,
    /// The clients that are connected now.
    pub connections: AtomicU64,
}

impl CommandCounts {
    pub fn new(names: impl Iterator<Item = &'static str>) -> Self {
        let commands = names.map(|name| (name, AtomicU64::new(0))).collect();
        Self { commands, errors: 0.into(), connections: 0.into() }
    }
}
