//! fastbloom with foldhash, sized by its own model. It takes one key a call: its `insert_all` is
//! a plain loop, and it has no batch lookup.

use std::hint::black_box;

use anyhow::Result;
use fastbloom::BloomFilter;
use foldhash::fast::FixedState;

use super::{Contender, Lookup};
use crate::keys::{Keys, with_slice};

pub struct Fastbloom(BloomFilter<FixedState>);

impl Fastbloom {
    pub fn new(capacity: u64, rate: f64) -> Self {
        let builder = BloomFilter::with_false_pos(rate).hasher(FixedState::default());
        Self(builder.expected_items(capacity as usize))
    }
}

impl Lookup for Fastbloom {
    fn name(&self) -> String {
        "fastbloom".into()
    }

    fn bits(&self) -> Result<u64> {
        Ok(self.0.num_bits() as u64)
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        Ok(with_slice!(keys => keys.iter().filter(|key| self.0.contains(key)).count()) as u64)
    }
}

impl Contender for Fastbloom {
    fn clear(&mut self) -> Result<()> {
        self.0.clear();
        Ok(())
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        black_box(with_slice!(keys => keys.iter().filter(|key| self.0.insert(key)).count()));
        Ok(())
    }
}
