//! The filters that are shared, and the folder that holds one.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use maybeset::WhenFull;
use maybeset::prelude::*;
use tempfile::TempDir;

pub const WINDOW: Duration = Duration::from_millis(400);

/// Low enough that no test meets a false positive.
const EXACT: f64 = 1e-9;
const CAPACITY: u64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    Bloom,
    Classic,
    Scalable,
    /// Told the time, so that it rotates as fast as it is written.
    Window,
    ClockWindow,
    Counting,
    Cuckoo,
    /// Its buckets fit a word, which is another path for lookups.
    NarrowCuckoo,
    Elastic,
}

impl Case {
    pub const ALL: [Self; 9] = [
        Self::Bloom,
        Self::Classic,
        Self::Scalable,
        Self::Window,
        Self::ClockWindow,
        Self::Counting,
        Self::Cuckoo,
        Self::NarrowCuckoo,
        Self::Elastic,
    ];

    pub const EACH_KIND: [Self; 7] = [
        Self::Bloom,
        Self::Classic,
        Self::Scalable,
        Self::Window,
        Self::Counting,
        Self::Cuckoo,
        Self::Elastic,
    ];

    pub fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|case| format!("{case:?}") == name).unwrap()
    }

    /// Those that grow start far too small.
    pub fn options(self) -> Options {
        let options = Options::new().keys(KeyType::Int).rate(EXACT).capacity(CAPACITY);
        match self {
            Self::Bloom => options.kind(Kind::Bloom).capacity(1000),
            Self::Classic => options.kind(Kind::Classic).when_full(WhenFull::Overfill),
            Self::Scalable => options.kind(Kind::Scalable).capacity(10),
            Self::Window => options.capacity(1000).window(WINDOW).caller_time(),
            Self::ClockWindow => options.capacity(1000).window(WINDOW).keyed(),
            Self::Counting => options.kind(Kind::Counting).when_full(WhenFull::Overfill),
            Self::Cuckoo => options.kind(Kind::Cuckoo),
            Self::NarrowCuckoo => options.kind(Kind::Cuckoo).rate(1e-3),
            Self::Elastic => options.kind(Kind::Elastic).capacity(10),
        }
    }

    pub fn removes(self) -> bool {
        matches!(self, Self::Counting | Self::Cuckoo | Self::NarrowCuckoo | Self::Elastic)
    }

    /// The keys that are there from the start, for removals to spare. They fill a cuckoo filter so
    /// far that most inserts move some of them.
    pub fn residents(self) -> Vec<u64> {
        keys(match self {
            Self::Elastic => 0..100,
            _ if self.removes() => 0..CAPACITY / 100 * 97,
            _ => 0..0,
        })
    }
}

pub fn keys(range: Range<u64>) -> Vec<u64> {
    range.collect()
}

#[track_caller]
pub fn assert_holds(filter: &impl Query, keys: &[u64]) {
    let missed = filter.contains_many(keys).unwrap().into_iter().filter(|found| !found).count();
    assert_eq!(missed, 0, "keys are missing from {:?}", filter.info());
}

/// A temporary folder, for one filter and what its users tell each other.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With a filter that holds its residents.
    pub fn with(case: Case) -> Self {
        let (folder, filter) = (Self::new(), Filter::from_options(&case.options()).unwrap());
        if case == Case::Window {
            filter.advance_to(std::time::UNIX_EPOCH).unwrap();
        }
        filter.insert_many(&case.residents()).unwrap();
        filter.save(folder.filter()).unwrap();
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn filter(&self) -> PathBuf {
        self.path().join("filter.mbs")
    }
}
