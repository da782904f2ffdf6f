//! qfilter, a quotient filter that can remove keys, with foldhash. It takes one key a call.

use anyhow::Result;
use foldhash::fast::FixedState;
use qfilter::Filter;

use super::{Contender, Lookup, RATE};
use crate::keys::Keys;

pub struct Qfilter(Filter<Box<[u8]>, FixedState>);

impl Qfilter {
    pub fn new(capacity: u64) -> Result<Self> {
        Ok(Self(Filter::new_with_hasher(capacity, RATE, FixedState::default())?))
    }
}

impl Lookup for Qfilter {
    fn name(&self) -> String {
        "qfilter".into()
    }

    fn bits(&self) -> Result<u64> {
        Ok(self.0.memory_usage() as u64 * 8)
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        Ok(keys.integers()?.iter().filter(|key| self.0.contains(key)).count() as u64)
    }
}

impl Contender for Qfilter {
    fn clear(&mut self) -> Result<()> {
        self.0.clear();
        Ok(())
    }

    /// Stores every key, as a filter must if keys are to be removed from it.
    fn insert(&mut self, keys: Keys) -> Result<()> {
        Ok(keys.integers()?.iter().try_for_each(|key| self.0.insert_duplicated(key))?)
    }
}
