//! maybeset's `bloom` kind with its default options, called in each of three ways.

use std::hint::black_box;

use anyhow::Result;
use maybeset::prelude::*;

use super::{BATCH, Contender, RATE, count_true};
use crate::keys::{KeySet, Keys, with_slice};

#[derive(Clone, Copy, PartialEq)]
pub enum Calls {
    /// `insert_many` and `contains_many`.
    Batch,
    /// `insert_mut` and `contains`: like the peers' calls, the insert borrows exclusively.
    Exclusive,
    /// `insert` and `contains`: the insert is safe among threads, and locks.
    Shared,
}

pub struct Maybeset {
    filter: Bloom,
    calls: Calls,
}

pub fn bloom(keys: KeySet, capacity: u64) -> Result<Bloom> {
    let options = Options::new().capacity(capacity).rate(RATE);
    Ok(Bloom::from_options(&match keys {
        KeySet::Int => options.keys(KeyType::Int),
        KeySet::Url => options,
    })?)
}

impl Maybeset {
    pub fn new(keys: KeySet, capacity: u64, calls: Calls) -> Result<Self> {
        let filter = bloom(keys, capacity)?;
        Ok(Self { filter, calls })
    }
}

impl Contender for Maybeset {
    fn name(&self) -> String {
        match self.calls {
            Calls::Batch => "maybeset, batch",
            Calls::Exclusive => "maybeset, `insert_mut`",
            Calls::Shared => "maybeset, `insert`",
        }
        .into()
    }

    fn bits(&self) -> Result<u64> {
        Ok(self.filter.info()?.bytes * 8)
    }

    fn clear(&mut self) -> Result<()> {
        Ok(self.filter.clear()?)
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        let mut new = 0;
        with_slice!(keys => match self.calls {
            Calls::Batch => {
                for batch in keys.chunks(BATCH) {
                    new += count_true(&self.filter.insert_many(batch)?);
                }
            }
            Calls::Exclusive => {
                for &key in keys {
                    new += u64::from(self.filter.insert_mut(key)?);
                }
            }
            Calls::Shared => {
                for &key in keys {
                    new += u64::from(self.filter.insert(key)?);
                }
            }
        });
        black_box(new);
        Ok(())
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        let mut found = 0;
        with_slice!(keys => match self.calls {
            Calls::Batch => {
                for batch in keys.chunks(BATCH) {
                    found += count_true(&self.filter.contains_many(batch)?);
                }
            }
            Calls::Exclusive | Calls::Shared => {
                for &key in keys {
                    found += u64::from(self.filter.contains(key)?);
                }
            }
        });
        Ok(found)
    }
}
