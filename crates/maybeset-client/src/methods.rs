//! The shared traits for a [`Remote`].

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use maybeset::prelude::*;
use maybeset::{Estimate, Hasher, Info, Key, Result};

use crate::http::NO_HASHER;
use crate::remote::{Backend, Remote, pass_on};

impl maybeset::Sealed for Remote {}

impl Query for Remote {
    fn contains(&self, key: impl Key) -> Result<bool> {
        pass_on!(self.contains(key))
    }

    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        pass_on!(self.contains_many(keys))
    }

    fn info(&self) -> Result<Info> {
        pass_on!(self.info())
    }

    /// The quick estimate, as the bits are on the server.
    fn estimate(&self) -> Result<Estimate> {
        pass_on!(self.estimate())
    }

    fn quick_estimate(&self) -> Result<Estimate> {
        pass_on!(self.quick_estimate())
    }

    fn hasher(&self) -> Result<Hasher> {
        Err(self.refused(NO_HASHER.into()))
    }

    fn empty_like(&self) -> Result<Filter> {
        pass_on!(self.empty_like())
    }

    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        pass_on!(self.save(path))
    }

    fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        pass_on!(self.save_new(path))
    }

    fn write_to(&self, writer: impl Write) -> Result<()> {
        pass_on!(self.write_to(writer))
    }
}

impl Insert for Remote {
    fn insert(&self, key: impl Key) -> Result<bool> {
        pass_on!(self.insert(key))
    }

    fn insert_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        pass_on!(self.insert_many(keys))
    }

    fn insert_if_absent(&self, key: impl Key) -> Result<bool> {
        pass_on!(self.insert_if_absent(key))
    }

    fn insert_many_if_absent<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        pass_on!(self.insert_many_if_absent(keys))
    }

    fn clear(&self) -> Result<()> {
        pass_on!(self.clear())
    }

    /// A server takes one batch at a time, so this uses one thread.
    fn insert_parallel<K: Key + Sync>(&self, keys: &[K]) -> Result<usize> {
        Ok(self.insert_many(keys)?.into_iter().filter(|&new| new).count())
    }
}

impl Remove for Remote {
    fn remove_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.http("remove keys")?.remove_many(keys)
    }
}

impl Count for Remote {
    fn count_many<K: Key>(&self, keys: &[K]) -> Result<Vec<u32>> {
        self.http("count a key")?.count_many(keys)
    }
}

impl Expire for Remote {
    fn advance_to(&self, time: SystemTime) -> Result<()> {
        self.http("be told the time")?.advance_to(time)
    }

    fn set_max_jump(&self, limit: Duration) -> Result<()> {
        self.http("be told the time")?.set_max_jump(limit)
    }
}
