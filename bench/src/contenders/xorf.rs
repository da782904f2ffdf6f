//! xorf's binary fuse filters. They take one 64-bit key a call and mix it themselves, so they get
//! the keys as they are.

use anyhow::{Error, Result};
use xorf::Filter;

use super::Lookup;
use crate::keys::Keys;

/// A filter `F` whose fingerprints have `WIDTH` bits.
pub struct Xorf<F, const WIDTH: u64>(F);

pub type Fuse8 = Xorf<xorf::BinaryFuse8, 8>;
pub type Fuse16 = Xorf<xorf::BinaryFuse16, 16>;

impl<F: for<'a> TryFrom<&'a [u64], Error = &'static str>, const WIDTH: u64> Xorf<F, WIDTH> {
    /// The keys must be distinct.
    pub fn build(keys: &[u64]) -> Result<Self> {
        F::try_from(keys).map(Self).map_err(Error::msg)
    }
}

impl<F: Filter<u64>, const WIDTH: u64> Lookup for Xorf<F, WIDTH> {
    fn name(&self) -> String {
        format!("xorf `BinaryFuse{WIDTH}`")
    }

    fn bits(&self) -> Result<u64> {
        Ok(self.0.len() as u64 * WIDTH)
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        Ok(keys.integers()?.iter().filter(|key| self.0.contains(key)).count() as u64)
    }
}
