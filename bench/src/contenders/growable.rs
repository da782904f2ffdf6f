//! growable-bloom-filter, whose layers double as ours do. It takes one key a call, and no hasher:
//! it always uses XXH3.

use std::hint::black_box;

use anyhow::Result;
use growable_bloom_filter::GrowableBloom;
use postcard::ser_flavors::Size;

use super::{Contender, Lookup, RATE};
use crate::keys::Keys;

pub struct Growable(GrowableBloom);

impl Growable {
    pub fn new(first_capacity: u64) -> Self {
        Self(GrowableBloom::new(RATE, first_capacity as usize))
    }
}

impl Lookup for Growable {
    fn name(&self) -> String {
        "growable-bloom-filter".into()
    }

    /// The crate shows its size only to a serialiser.
    fn bits(&self) -> Result<u64> {
        Ok(postcard::serialize_with_flavor(&self.0, Size::default())? as u64 * 8)
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        Ok(keys.integers()?.iter().filter(|key| self.0.contains(key)).count() as u64)
    }
}

impl Contender for Growable {
    fn clear(&mut self) -> Result<()> {
        self.0.clear();
        Ok(())
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        black_box(keys.integers()?.iter().filter(|key| self.0.insert(key)).count());
        Ok(())
    }
}
