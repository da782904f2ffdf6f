//! The shared traits for a [`ValkeyFilter`].

use std::io::Write;
use std::path::Path;

use maybeset::prelude::*;
use maybeset::sharding;
use maybeset::{Error, Estimate, Hasher, Info, Key, Result};

use crate::ValkeyFilter;
use crate::session::{Fault, Session};
use crate::version::Version;

/// The keys that are in flight at once. One version of the filter answers for them all.
const STRIP: usize = 4096;
/// With the module, a command costs more than its keys unless each shard gets hundreds of them.
const LONG_STRIP: usize = 8 * STRIP;

impl ValkeyFilter {
    fn on_current<T>(
        &self,
        work: impl FnMut(&mut Session, &Version) -> Result<T, Fault>,
    ) -> Result<T> {
        self.session(|session| session.on_current(work))
    }

    fn report(&self, expect_whole: bool) -> Result<(Info, Estimate)> {
        self.on_current(|session, version| {
            let mut layers = session.survey(version)?;
            if expect_whole {
                session.expect_whole(version, &layers)?;
            }
            Ok(version.blueprint.report(&session.contents(version, &mut layers)?, &version.id)?)
        })
    }

    /// Has `answer` deal with the keys a strip at a time. With no keys it is called once all the same,
    /// so that a filter that is not there is an error.
    fn in_strips<K: Key>(
        &self,
        keys: &[K],
        mut answer: impl FnMut(&mut Session, &[K]) -> Result<()>,
    ) -> Result<()> {
        self.session(|session| {
            let size = if keys.len() > STRIP && session.has_module()? { LONG_STRIP } else { STRIP };
            let mut strips = keys.chunks(size).chain(keys.is_empty().then_some(keys)).enumerate();
            strips.try_for_each(|(index, strip)| {
                answer(session, strip).map_err(|error| sharding::moved(error, index * size))
            })
        })
    }

    fn put<K: Key>(&self, keys: &[K], renew: bool) -> Result<Vec<bool>> {
        if keys.len() > STRIP {
            self.hasher()?.check(keys)?;
        }
        let (mut all, mut strip) = (Vec::with_capacity(keys.len()), Vec::new());
        let result = self.in_strips(keys, |session, keys| {
            let result = session
                .on_current(|session, version| session.put(version, keys, renew, &mut strip));
            all.append(&mut strip);
            result
        });
        let answers: Vec<bool> = all.iter().map_while(|&answer| answer).collect();
        let Err(cause) = result else { return Ok(answers) };
        // The shards do not stop at the same key.
        let new: Vec<usize> =
            (answers.len()..all.len()).filter(|&key| all[key] == Some(true)).collect();
        let cause = match (new.is_empty(), answers.is_empty()) {
            (true, true) => return Err(cause),
            (true, false) => cause,
            (false, _) => Error::Scattered { new, cause: cause.into() },
        };
        Err(Error::Partial { answers, cause: cause.into() })
    }

    fn save_as(&self, path: &Path, replace: bool) -> Result<()> {
        self.on_current(|session, version| {
            maybeset::save_with(path, version.blueprint.is_keyed(), replace, |file| {
                session.download(version, file, path)
            })
        })
    }
}

impl maybeset::Sealed for ValkeyFilter {}

impl Query for ValkeyFilter {
    fn contains(&self, key: impl Key) -> Result<bool> {
        Ok(self.contains_many(&[key])?[0])
    }

    fn contains_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        let mut found = Vec::with_capacity(keys.len());
        self.in_strips(keys, |session, keys| {
            found.extend(session.on_current(|session, version| {
                if version.blueprint.covers() {
                    session.check()?;
                }
                version.blueprint.look_up(keys, session.lengths, |digests, found| {
                    session.find(version, digests, found)
                })
            })?);
            Ok(())
        })?;
        Ok(found)
    }

    /// This also fails if any of the filter's keys is missing.
    fn info(&self) -> Result<Info> {
        Ok(self.report(true)?.0)
    }

    /// The quick estimate, as the bits are on the servers.
    fn estimate(&self) -> Result<Estimate> {
        self.quick_estimate()
    }

    fn quick_estimate(&self) -> Result<Estimate> {
        Ok(self.report(false)?.1)
    }

    fn hasher(&self) -> Result<Hasher> {
        self.on_current(|_, version| Ok(*version.blueprint.hasher()))
    }

    fn empty_like(&self) -> Result<Filter> {
        self.on_current(|session, version| {
            let first = session.survey(version)?.first().map(|spread| spread.placed.layer);
            Ok(version.blueprint.empty_like(first)?)
        })
    }

    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(path.as_ref(), true)
    }

    fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(path.as_ref(), false)
    }

    fn write_to(&self, mut writer: impl Write) -> Result<()> {
        let copied =
            self.spool()?.reopen().and_then(|mut file| std::io::copy(&mut file, &mut writer));
        copied.map(drop).map_err(|error| self.locator.failed("download", error))
    }
}

impl Insert for ValkeyFilter {
    fn insert(&self, key: impl Key) -> Result<bool> {
        Ok(self.insert_many(&[key])?[0])
    }

    fn insert_many<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.put(keys, true)
    }

    fn insert_if_absent(&self, key: impl Key) -> Result<bool> {
        Ok(self.insert_many_if_absent(&[key])?[0])
    }

    fn insert_many_if_absent<K: Key>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.put(keys, false)
    }

    /// Puts an empty filter in its place, so the servers need room for both for a moment.
    fn clear(&self) -> Result<()> {
        let blueprint = self.on_current(|_, version| Ok(version.blueprint))?;
        self.session(|session| {
            session.publish((blueprint, Some(blueprint.shards())), &blueprint.blank()?, None, true)
        })
    }
}
