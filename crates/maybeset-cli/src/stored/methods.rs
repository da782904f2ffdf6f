//! The shared traits for a [`Stored`] filter.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use maybeset::prelude::*;
use maybeset::{Estimate, Hasher, Info, Key, Result};

use super::Stored;

macro_rules! pass_on {
    ($stored:ident.$method:ident($($argument:ident)?)) => {
        match $stored {
            Stored::File(file) => file.$method($($argument)?),
            Stored::Server(remote) => remote.$method($($argument)?),
            Stored::Foreign(filter) => filter.$method($($argument)?),
            Stored::Copy(filter) => filter.$method($($argument)?),
        }
    };
}

impl maybeset::Sealed for Stored {}

impl Query for Stored {
    fn contains(&self, key: impl Key) -> Result<bool> {
        pass_on!(self.contains(key))
    }

    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        pass_on!(self.contains_many(keys))
    }

    fn info(&self) -> Result<Info> {
        pass_on!(self.info())
    }

    fn estimate(&self) -> Result<Estimate> {
        pass_on!(self.estimate())
    }

    fn quick_estimate(&self) -> Result<Estimate> {
        pass_on!(self.quick_estimate())
    }

    fn hasher(&self) -> Result<Hasher> {
        pass_on!(self.hasher())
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

impl Insert for Stored {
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
}

impl Remove for Stored {
    fn remove_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        pass_on!(self.remove_many(keys))
    }
}

impl Count for Stored {
    fn count_many<K: Key>(&self, keys: &[K]) -> Result<Vec<u32>> {
        pass_on!(self.count_many(keys))
    }
}

impl Expire for Stored {
    fn advance_to(&self, time: SystemTime) -> Result<()> {
        pass_on!(self.advance_to(time))
    }

    fn set_max_jump(&self, limit: Duration) -> Result<()> {
        pass_on!(self.set_max_jump(limit))
    }
}
