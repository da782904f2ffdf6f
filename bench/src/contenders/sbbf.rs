//! sbbf-rs-safe, Parquet's split-block filter, fed with foldhash. It takes one key a call.

use std::hash::BuildHasher;
use std::hint::black_box;

use anyhow::Result;
use foldhash::fast::FixedState;
use sbbf_rs_safe::Filter;

use super::{Contender, Lookup};
use crate::keys::{Keys, with_slice};

/// The crate has no sizing model. This many bits give a rate just above 1%.
const BITS_PER_KEY: f64 = 10.5;

pub struct Sbbf {
    filter: Filter,
    hasher: FixedState,
}

impl Sbbf {
    pub fn new(capacity: u64) -> Self {
        Self {
            // The constructor multiplies its arguments and would otherwise take only whole bits.
            filter: Filter::new(1, (capacity as f64 * BITS_PER_KEY) as usize),
            hasher: FixedState::default(),
        }
    }
}

impl Lookup for Sbbf {
    fn name(&self) -> String {
        "sbbf-rs".into()
    }

    fn bits(&self) -> Result<u64> {
        Ok(self.filter.as_bytes().len() as u64 * 8)
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        Ok(with_slice!(keys => {
            let hashes = keys.iter().map(|key| self.hasher.hash_one(key));
            hashes.filter(|&hash| self.filter.contains_hash(hash)).count() as u64
        }))
    }
}

impl Contender for Sbbf {
    fn clear(&mut self) -> Result<()> {
        self.filter.reset();
        Ok(())
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        black_box(with_slice!(keys => {
            let hashes = keys.iter().map(|key| self.hasher.hash_one(key));
            hashes.filter(|&hash| self.filter.insert_hash(hash)).count()
        }));
        Ok(())
    }
}
