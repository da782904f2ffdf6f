//! The shared traits for a [`Remote`].

use std::time::{Duration, SystemTime};

use maybeset::prelude::*;
use maybeset::{Hasher, Key, Result};

use crate::http::NO_HASHER;
use crate::remote::{Backend, Remote, pass_on};

impl maybeset::Sealed for Remote {}

/// `estimate` is the quick one, as the bits are on the server.
impl Query for Remote {
    crate::forward!(pass_on: Query);

    fn hasher(&self) -> Result<Hasher> {
        Err(self.refused(NO_HASHER.into()))
    }
}

impl Insert for Remote {
    crate::forward!(pass_on: Insert);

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
