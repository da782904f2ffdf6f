//! The shared traits for a [`FilterFile`]: each finds the current filter, locks it if it must, and
//! hands over to it.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::lock::{Access, Identity};
use super::{FilterFile, Replace, snapshot};
use crate::engine::Engine;
use crate::merge::{Combine, combine};
use crate::store::header::Live;
use crate::{Count, Error, Expire, Remove};
use crate::{Estimate, Filter, Hasher, Info, Insert, Key, Kind, Merge, Query, Result};

impl FilterFile {
    fn save_as(&self, path: &Path, replace: Replace) -> Result<()> {
        let (lock, mapped) = self.lock(Access::Shared)?;
        if replace == Replace::Yes && Identity::at(path).is_ok_and(|other| other == lock.identity) {
            // A copy renamed over the original would lose what others add meanwhile.
            drop(lock);
            return self.expect_writable().map_or(Ok(()), |()| self.flush());
        }
        let staged = snapshot::stage(mapped.filter.store(), path)?;
        drop(lock);
        staged.publish(replace)
    }

    fn combine(&self, other: &Filter, how: Combine) -> Result<()> {
        self.write(|filter| {
            let changed = combine(filter.store(), other.store(), how)?;
            count_repeat(filter);
            Ok(((), changed))
        })
    }
}

/// Tells the guards in every process that a false positive may now be a real key.
fn count_repeat(filter: &Filter) {
    let header = filter.store().header();
    header.set(Live::Repeats, header.get(Live::Repeats).wrapping_add(1));
}

fn changed_if_any(answers: Vec<bool>) -> (Vec<bool>, bool) {
    let changed = answers.contains(&true);
    (answers, changed)
}

impl Query for FilterFile {
    fn contains(&self, key: impl Key) -> Result<bool> {
        self.current()?.filter.contains(key)
    }

    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.current()?.filter.contains_many(keys)
    }

    fn info(&self) -> Result<Info> {
        self.current()?.filter.info()
    }

    fn estimate(&self) -> Result<Estimate> {
        self.current()?.filter.estimate()
    }

    fn quick_estimate(&self) -> Result<Estimate> {
        self.current()?.filter.quick_estimate()
    }

    fn hasher(&self) -> Result<Hasher> {
        self.current()?.filter.hasher()
    }

    fn empty_like(&self) -> Result<Filter> {
        self.current()?.filter.empty_like()
    }

    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(path.as_ref(), Replace::Yes)
    }

    fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(path.as_ref(), Replace::No)
    }

    fn write_to(&self, writer: impl Write) -> Result<()> {
        let (_lock, mapped) = self.lock(Access::Shared)?;
        mapped.filter.write_to(writer)
    }
}

impl Insert for FilterFile {
    fn insert(&self, key: impl Key) -> Result<bool> {
        Ok(self.insert_many(&[key])?[0])
    }

    fn insert_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.write(|filter| {
            let (spec, new) = (filter.store().spec(), filter.insert_many(keys));
            let all_news = |new: &Vec<bool>| {
                !(new.contains(&false) || spec.kind.forgets() || spec.hasher.rule.name.covers())
            };
            if !new.as_ref().map_or_else(Error::is_refusal, all_news) {
                count_repeat(filter);
            }
            let new = new?;
            let changed = new.contains(&true) || spec.kind.forgets() && !new.is_empty();
            Ok((new, changed))
        })
    }

    /// A key that is there already costs no lock.
    fn insert_if_absent(&self, key: impl Key) -> Result<bool> {
        self.expect_writable()?;
        let mapped = self.current()?;
        let spec = mapped.filter.store().spec();
        let lookup_tells = spec.kind != Kind::Static && !spec.hasher.rule.name.covers();
        if lookup_tells && mapped.filter.contains(&key)? && self.is_in_place(&mapped) {
            return Ok(false);
        }
        Ok(self.insert_many_if_absent(&[key])?[0])
    }

    fn insert_many_if_absent<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.write(|filter| filter.insert_many_if_absent(keys).map(changed_if_any))
    }

    fn clear(&self) -> Result<()> {
        self.write(|filter| Ok((filter.clear()?, true)))
    }
}

impl Remove for FilterFile {
    fn remove_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.write(|filter| filter.remove_many(keys).map(changed_if_any))
    }
}

impl Count for FilterFile {
    fn count_many<K: Key>(&self, keys: &[K]) -> Result<Vec<u32>> {
        self.current()?.filter.count_many(keys)
    }
}

impl Expire for FilterFile {
    fn advance_to(&self, time: SystemTime) -> Result<()> {
        self.write(|filter| {
            let before = filter.store().header().get(Live::Time);
            filter.advance_to(time)?;
            Ok(((), filter.store().header().get(Live::Time) != before))
        })
    }

    fn set_max_jump(&self, limit: Duration) -> Result<()> {
        self.write(|filter| Ok((filter.set_max_jump(limit)?, true)))
    }
}

impl Merge<Filter> for FilterFile {
    fn union_with(&self, other: &Filter) -> Result<()> {
        self.combine(other, Combine::Union)
    }

    fn intersect_with(&self, other: &Filter) -> Result<()> {
        self.combine(other, Combine::Intersection)
    }
}
