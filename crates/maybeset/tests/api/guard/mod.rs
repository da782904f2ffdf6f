//! The guard, with its filter in memory and in a file. The Python tests add processes and servers.

mod lookups;
mod rebuilds;
mod trust;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use maybeset::prelude::*;
use maybeset::{Alarm, Error, Guard, Rebuild};
use tempfile::TempDir;

/// A table, the guard in front of it, and a copy of the filter that the guard started with.
struct Site {
    rows: Mutex<HashSet<u64>>,
    queries: AtomicU64,
    guard: Guard,
    first: Filter,
    folder: TempDir,
}

impl Site {
    fn new(in_file: bool, options: Options, rows: u64, tune: impl FnOnce(Guard) -> Guard) -> Self {
        let (folder, rows) = (tempfile::tempdir().unwrap(), Vec::from_iter(0..rows));
        let (path, first) = (folder.path().join("f"), Filter::from_options(&options).unwrap());
        rows.iter().for_each(|row| _ = first.insert(row).unwrap());
        first.save(&path).unwrap();
        let guard = match in_file {
            true => Guard::shared(FilterFile::open(path).unwrap()),
            false => Guard::new(Filter::load(path).unwrap()),
        };
        let (rows, guard) = (Mutex::new(rows.into_iter().collect()), tune(guard.unwrap()));
        Self { rows, queries: 0.into(), guard, first, folder }
    }

    /// With 1,000 rows at 1%, no audits, and the filter in memory and then in a file.
    fn both() -> [Self; 2] {
        let options = || Options::new().capacity(1000).rate(0.01);
        [false, true]
            .map(|file| Self::new(file, options(), 1000, |guard| guard.audit(0.0).unwrap()))
    }

    fn has(&self, key: u64) -> bool {
        let query = || {
            self.queries.fetch_add(1, SeqCst);
            Ok::<_, Error>(self.rows.lock().unwrap().get(&key).copied())
        };
        self.guard.get(key, query).unwrap().is_some()
    }

    fn write(&self, key: u64) {
        self.rows.lock().unwrap().insert(key);
        self.guard.add(key).unwrap();
    }

    fn keys(&self, rebuild: &mut Rebuild) -> maybeset::Result<()> {
        let keys = Vec::from_iter(self.rows.lock().unwrap().iter().copied());
        rebuild.add_many(&keys)
    }

    fn rebuild(&self) {
        self.guard.rebuild(|keys| self.keys(keys)).unwrap();
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("f")
    }

    fn file(&self) -> FilterFile {
        FilterFile::open(self.path()).unwrap()
    }

    fn alarm(&self) -> Option<Alarm> {
        self.guard.alarm().unwrap()
    }

    /// Runs the schedule until it has rebuilt.
    fn await_rebuild(&self) {
        let before = self.guard.stats().unwrap().rebuilds;
        while self.guard.stats().unwrap().rebuilds == before {
            self.guard.rebuild_if_due(|keys| self.keys(keys), || Ok(())).unwrap();
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn false_positives(&self) -> impl Iterator<Item = u64> {
        (1 << 40..).filter(|&key| self.first.contains(key).unwrap())
    }
}

/// Whether the guard would call the key absent without asking the database.
fn skips(guard: &Guard, key: impl maybeset::Key) -> bool {
    guard.check(key).unwrap().is_none()
}

fn without_audits(guard: maybeset::Result<Guard>) -> Guard {
    guard.unwrap().audit(0.0).unwrap()
}
