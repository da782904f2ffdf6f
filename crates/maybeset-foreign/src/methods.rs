//! The shared traits for a [`ForeignFilter`].

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use maybeset::prelude::*;
use maybeset::{Error, Estimate, Hasher, Info, Key, Result, foreign};
use xxhash_rust::xxh3::xxh3_64;

use crate::ForeignFilter;
use crate::filter::write;
use crate::keys::spelled;
use crate::layout::Stage;

fn estimate(stages: &[&Stage]) -> Estimate {
    foreign::estimate(stages.iter().map(|stage| [stage.bits.ones, stage.positions, stage.hashes]))
}

/// The count in a file is no guide alone: two formats have none, and a union in pybloom starts at 0.
fn is_overfull(stage: &Stage) -> bool {
    // The number of hashes was rounded, so the true capacity may be larger than the one it implies.
    let hashes = stage.hashes as f64;
    let capacity =
        stage.capacity as f64 * if stage.is_implied { hashes / (hashes - 0.5) } else { 1.0 };
    // With no hashes, which a rate near 1 can give, it reports every key from the start.
    stage.hashes == 0
        || stage.count > stage.capacity
        || estimate(&[stage]).keys > capacity + 3.0 * capacity.sqrt()
}

impl ForeignFilter {
    fn cannot<T>(&self, action: &'static str) -> Result<T> {
        Err(Error::Unsupported {
            kind: self.info()?.kind,
            action,
            advice: "it is in another tool's format",
        })
    }
}

impl maybeset::Sealed for ForeignFilter {}

impl Query for ForeignFilter {
    fn contains(&self, key: impl Key) -> Result<bool> {
        Ok(self.contains_many(&[key])?[0])
    }

    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        spelled(self.format, self.asked.keys, keys, |keys| {
            let mut found = vec![false; keys.len()];
            self.state().layout.find(keys, &mut found);
            Ok(found)
        })
    }

    /// A Guava or Spark file records no capacity and no rate. It reports those that its size suits best.
    fn info(&self) -> Result<Info> {
        let (state, mut info) = (self.state(), self.asked.info(self.format.name()));
        let stages = state.layout.stages();
        if let [first, ..] = stages[..] {
            (info.capacity, info.rate) = (first.capacity, first.rate);
        }
        state.layout.describe(&mut info);
        info.bytes = stages.iter().map(|stage| stage.bits.bytes().len() as u64).sum();
        info.layers = stages.len();
        info.overfull = !info.kind.grows() && stages.iter().any(|stage| is_overfull(stage));
        let contents = stages.iter().flat_map(|stage| [stage.bits.checksum, stage.bits.ones]);
        info.version = Some(xxh3_64(&contents.flat_map(u64::to_le_bytes).collect::<Vec<_>>()));
        Ok(info)
    }

    fn estimate(&self) -> Result<Estimate> {
        self.quick_estimate()
    }

    fn quick_estimate(&self) -> Result<Estimate> {
        Ok(estimate(&self.state().layout.stages()))
    }

    fn hasher(&self) -> Result<Hasher> {
        self.cannot("lend its hash")
    }

    fn empty_like(&self) -> Result<Filter> {
        self.cannot("be the model for another")
    }

    /// It is written in its own format, and for DCSO in gzip if the name ends in `.gz`.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(path.as_ref(), true)
    }

    fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(path.as_ref(), false)
    }

    fn write_to(&self, writer: impl Write) -> Result<()> {
        write(&*self.state().layout, writer, false, "(stream)".as_ref())
    }
}

impl Insert for ForeignFilter {
    fn insert(&self, key: impl Key) -> Result<bool> {
        Ok(self.insert_many(&[key])?[0])
    }

    fn insert_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        spelled(self.format, self.asked.keys, keys, |keys| self.put(keys))
    }

    fn insert_if_absent(&self, key: impl Key) -> Result<bool> {
        self.insert(key)
    }

    fn insert_many_if_absent<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.insert_many(keys)
    }

    fn clear(&self) -> Result<()> {
        self.cannot("be cleared")
    }

    /// It takes one batch at a time, so this uses one thread.
    fn insert_parallel<K: Key + Sync>(&self, keys: &[K]) -> Result<usize> {
        Ok(self.insert_many(keys)?.into_iter().filter(|&new| new).count())
    }
}

/// This and the next two always fail. They let it stand in for a [`Filter`].
impl Remove for ForeignFilter {
    fn remove_many<K: Key>(&self, _: &[K]) -> Result<Vec<bool>> {
        self.cannot("remove keys")
    }
}

impl Count for ForeignFilter {
    fn count_many<K: Key>(&self, _: &[K]) -> Result<Vec<u32>> {
        self.cannot("count a key")
    }
}

impl Expire for ForeignFilter {
    fn advance_to(&self, _: SystemTime) -> Result<()> {
        self.cannot("be told the time")
    }

    fn set_max_jump(&self, _: Duration) -> Result<()> {
        self.cannot("be told the time")
    }
}
