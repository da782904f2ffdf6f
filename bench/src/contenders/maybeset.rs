//! maybeset: any filter through its batch calls, and the `bloom` kind also one key a call.

use std::hint::black_box;

use anyhow::Result;
use maybeset::prelude::*;

use super::{BATCH, Contender, Lookup, RATE, count_true};
use crate::keys::{KeySet, Keys, with_slice};

#[derive(Clone, Copy, PartialEq)]
pub enum Calls {
    /// `insert_all` and `contains_many`: like Boost's, the insert gives no answers.
    Batch,
    /// `insert_many` and `contains_many`: like those of the Rust peers, the insert answers for each key.
    Answers,
    /// `insert_mut` and `contains`: like the peers' calls, the insert borrows exclusively.
    Exclusive,
    /// `insert` and `contains`: the insert is safe among threads, and locks.
    Shared,
}

/// Any filter, through `insert_many` and `contains_many`.
pub struct Batches<F> {
    name: String,
    filter: F,
}

impl<F> Batches<F> {
    pub fn new(name: &str, filter: F) -> Self {
        Self { name: format!("maybeset, {name}"), filter }
    }
}

impl<F: Query> Lookup for Batches<F> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn bits(&self) -> Result<u64> {
        Ok(self.filter.info()?.bytes * 8)
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        let mut found = 0;
        with_slice!(keys => for batch in keys.chunks(BATCH) {
            found += count_true(&self.filter.contains_many(batch)?);
        });
        Ok(found)
    }
}

impl<F: Query + Insert> Contender for Batches<F> {
    fn clear(&mut self) -> Result<()> {
        Ok(self.filter.clear()?)
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        let mut new = 0;
        with_slice!(keys => for batch in keys.chunks(BATCH) {
            new += count_true(&self.filter.insert_many(batch)?);
        });
        black_box(new);
        Ok(())
    }
}

/// The `bloom` kind with its default options, called in each of four ways.
pub struct Maybeset {
    batches: Batches<Bloom>,
    calls: Calls,
}

/// Options for integer keys at this rate.
pub fn integers_at(rate: f64) -> Options {
    Options::new().keys(KeyType::Int).rate(rate)
}

pub fn bloom(keys: KeySet, capacity: u64) -> Result<Bloom> {
    bloom_at(keys, capacity, RATE)
}

fn bloom_at(keys: KeySet, capacity: u64, rate: f64) -> Result<Bloom> {
    let options = Options::new().capacity(capacity).rate(rate);
    Ok(Bloom::from_options(&match keys {
        KeySet::Int => options.keys(KeyType::Int),
        KeySet::Url => options,
    })?)
}

impl Maybeset {
    pub fn new(keys: KeySet, capacity: u64, rate: f64, calls: Calls) -> Result<Self> {
        let name = match calls {
            Calls::Batch => "`insert_all`",
            Calls::Answers => "`insert_many`",
            Calls::Exclusive => "`insert_mut`",
            Calls::Shared => "`insert`",
        };
        Ok(Self { batches: Batches::new(name, bloom_at(keys, capacity, rate)?), calls })
    }
}

impl Lookup for Maybeset {
    fn name(&self) -> String {
        self.batches.name()
    }

    fn bits(&self) -> Result<u64> {
        self.batches.bits()
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        if matches!(self.calls, Calls::Batch | Calls::Answers) {
            return self.batches.lookup(keys);
        }
        let mut found = 0;
        with_slice!(keys => for &key in keys {
            found += u64::from(self.batches.filter.contains(key)?);
        });
        Ok(found)
    }
}

impl Contender for Maybeset {
    fn clear(&mut self) -> Result<()> {
        self.batches.clear()
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        let mut new = 0;
        match self.calls {
            Calls::Batch => with_slice!(keys => for batch in keys.chunks(BATCH) {
                self.batches.filter.insert_all(batch)?;
            }),
            Calls::Answers => self.batches.insert(keys)?,
            Calls::Exclusive => with_slice!(keys => for &key in keys {
                new += u64::from(self.batches.filter.insert_mut(key)?);
            }),
            Calls::Shared => with_slice!(keys => for &key in keys {
                new += u64::from(self.batches.filter.insert(key)?);
            }),
        }
        black_box(new);
        Ok(())
    }
}
