//! cuckoofilter with foldhash. It takes one key a call, and no rate: its fingerprints have 8 bits.

use std::hash::{BuildHasher, Hasher};

use anyhow::Result;
use cuckoofilter::CuckooFilter;
use foldhash::fast::{FixedState, FoldHasher};

use super::{Contender, Lookup};
use crate::keys::Keys;

/// The crate makes its hashers with `Default`, which foldhash's lack.
struct Fold(FoldHasher<'static>);

impl Default for Fold {
    fn default() -> Self {
        Self(FixedState::default().build_hasher())
    }
}

impl Hasher for Fold {
    fn finish(&self) -> u64 {
        self.0.finish()
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    fn write_u64(&mut self, word: u64) {
        self.0.write_u64(word);
    }

    fn write_usize(&mut self, word: usize) {
        self.0.write_usize(word);
    }
}

pub struct Cuckoofilter {
    filter: CuckooFilter<Fold>,
    capacity: u64,
}

impl Cuckoofilter {
    pub fn new(capacity: u64) -> Self {
        Self { filter: CuckooFilter::with_capacity(capacity as usize), capacity }
    }
}

impl Lookup for Cuckoofilter {
    fn name(&self) -> String {
        "cuckoofilter".into()
    }

    fn bits(&self) -> Result<u64> {
        Ok(self.filter.memory_usage() as u64 * 8)
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        Ok(keys.integers()?.iter().filter(|key| self.filter.contains(key)).count() as u64)
    }
}

impl Contender for Cuckoofilter {
    /// The crate cannot clear a filter, but writes to every page of a new one.
    fn clear(&mut self) -> Result<()> {
        *self = Self::new(self.capacity);
        Ok(())
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        Ok(keys.integers()?.iter().try_for_each(|key| self.filter.add(key))?)
    }
}
