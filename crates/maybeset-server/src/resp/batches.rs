//! Applying the keys of many commands to one filter as one batch.

use std::ops::Range;
use std::sync::Arc;

use maybeset::{Change, Code, Query};

use super::fill::{fixed_capacity, items, layers};
use super::recipe::{Family, Profile};
use super::reply::{Refusal, Result};
use crate::model::{self, Error, Name, Reader, Service, Writer};

/// A batch up to this size takes about a millisecond, and so may run on the thread that serves all clients.
pub const QUICK_KEYS: usize = 8192;
pub const QUICK_BYTES: usize = 512 << 10;

pub const FIXED_IS_FULL: &str = "non scaling filter is full";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Check,
    Add,
    AddIfAbsent,
    Remove,
}

/// What is done to each key, by which family of commands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Job {
    pub family: Family,
    pub operation: Operation,
}

impl Job {
    pub fn change(self) -> Option<Change> {
        match self.operation {
            Operation::Check => None,
            Operation::Add => Some(Change::Insert),
            Operation::AddIfAbsent => Some(Change::InsertIfAbsent),
            Operation::Remove => Some(Change::Remove),
        }
    }
}

/// Keys that are copied, for another task or thread.
#[derive(Default)]
pub struct OwnedKeys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl OwnedKeys {
    pub fn of(keys: &[&[u8]]) -> Self {
        let mut owned = Self::default();
        owned.extend(keys);
        owned
    }

    pub fn extend(&mut self, keys: &[&[u8]]) {
        for key in keys {
            self.bytes.extend_from_slice(key);
            self.ends.push(self.bytes.len());
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn borrowed(&self) -> Vec<&[u8]> {
        ranges(&self.ends).map(|range| &self.bytes[range]).collect()
    }
}

/// The parts that end at these places.
pub fn ranges(ends: &[usize]) -> impl Iterator<Item = Range<usize>> {
    ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
}

/// A command that failed after `done` of its keys.
pub struct Failure {
    pub command: usize,
    pub done: usize,
    pub refusal: Refusal,
}

pub struct Outcome {
    /// One for each key. Those that a failure left out are false.
    pub answers: Vec<bool>,
    /// In the order of the commands.
    pub failures: Vec<Failure>,
}

/// One filter, and what is to be done to it.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub service: &'a Arc<Service>,
    pub name: &'a Name,
    pub job: Job,
}

impl Batch<'_> {
    /// Applies the keys of the commands that end at `ends`. Each command gets what it would have got alone.
    pub async fn run(&self, keys: &[&[u8]], ends: &[usize]) -> Outcome {
        let refusal = match self.attempt(keys).await {
            Ok(answers) => return Outcome { answers, failures: Vec::new() },
            Err(refusal) => refusal,
        };
        let (mut answers, refusal) = take_answers(refusal);
        let (done, mut failures) = (answers.len(), Vec::new());
        answers.resize(keys.len(), false);
        // After any other failure later keys may have been stored, and a second try would call them seen. So it is
        // with a full filter on Valkey, whose shards do not stop at the same key.
        let is_clean = refusal.is(Code::BadKey)
            || refusal.is(Code::Full) && self.service.catalog.folder.is_some();
        for (command, range) in ranges(ends).enumerate().filter(|(_, range)| range.end > done) {
            if range.start < done || !is_clean || ends.len() == 1 {
                failures.push(Failure {
                    command,
                    done: done.saturating_sub(range.start),
                    refusal: refusal.clone(),
                });
                continue;
            }
            let own = self.attempt(&keys[range.clone()]).await.unwrap_or_else(|refusal| {
                let (own, refusal) = take_answers(refusal);
                failures.push(Failure { command, done: own.len(), refusal });
                own
            });
            answers[range][..own.len()].copy_from_slice(&own);
        }
        Outcome { answers, failures }
    }

    /// Applies keys on this thread, if nothing has to wait.
    pub fn try_now(&self, keys: &[&[u8]]) -> Option<Result<Vec<bool>>> {
        let Self { service, name, job } = *self;
        if keys.len() > QUICK_KEYS || keys.iter().map(|key| key.len()).sum::<usize>() > QUICK_BYTES
        {
            return None;
        }
        let Some(how) = job.change() else {
            return service.try_read(name, |reader| check(reader, job, keys));
        };
        let suits = |reader: &Reader| {
            Profile::of(reader, Some(job.family)).is_ok_and(|profile| {
                !profile.is_fixed() || room(reader).is_ok_and(|room| room >= keys.len())
            })
        };
        service.try_change(name, (how, keys), suits).map(|changed| Ok(changed?))
    }

    async fn attempt(&self, keys: &[&[u8]]) -> Result<Vec<bool>> {
        if let Some(result) = self.try_now(keys) {
            return result;
        }
        let (Self { service, name, job }, keys) = (*self, OwnedKeys::of(keys));
        match job.change() {
            None => {
                service
                    .read(name, false, move |reader| Ok(check(reader, job, &keys.borrowed())))
                    .await?
            }
            Some(how) => {
                service
                    .write(name, move |writer| Ok(change(&writer, job, how, &keys.borrowed())))
                    .await?
            }
        }
    }
}

fn take_answers(mut refusal: Refusal) -> (Vec<bool>, Refusal) {
    let answers =
        if let Refusal::Model(error) = &mut refusal { error.results.take() } else { None };
    (answers.unwrap_or_default(), refusal)
}

fn check(reader: &Reader, job: Job, keys: &[&[u8]]) -> Result<Vec<bool>> {
    Profile::of(reader, Some(job.family))?;
    Ok(reader.check(keys)?)
}

/// The new keys that a fixed filter can take before it holds its capacity.
fn room(reader: &Reader) -> model::Result<usize> {
    let layers = layers(reader)?;
    let room = fixed_capacity(reader, &layers).saturating_sub(items(&layers));
    Ok(room.try_into().unwrap_or(usize::MAX))
}

fn change(writer: &Writer, job: Job, how: Change, keys: &[&[u8]]) -> Result<Vec<bool>> {
    let is_fixed = || Profile::of(&writer.reader()?, Some(job.family)).map(Profile::is_fixed);
    if is_fixed()? {
        // Another front may have made the filter again, without a limit.
        writer.refresh_if_remote()?;
    }
    if !is_fixed()? {
        return Ok(writer.change(how, keys)?);
    }
    let mut answers = Vec::new();
    match add_within_capacity(writer, how, keys, &mut answers) {
        Ok(()) => Ok(answers),
        Err(error) => {
            answers.extend(error.results.iter().flatten());
            Err(Error { results: Some(answers), ..error }.into())
        }
    }
}

/// RedisBloom refuses the first new key past the capacity, where the filter itself would take a few more.
fn add_within_capacity(
    writer: &Writer,
    how: Change,
    keys: &[&[u8]],
    answers: &mut Vec<bool>,
) -> model::Result<()> {
    while answers.len() < keys.len() {
        let (rest, reader) = (&keys[answers.len()..], writer.reader()?);
        let (mut count, room) = (rest.len(), room(&reader)?);
        if room < count {
            let found = reader.source.contains_many(rest)?;
            count = (0..count).filter(|&key| !found[key]).nth(room).unwrap_or(count);
        }
        if count == 0 {
            writer.cancel_any_rebuild()?;
            return Err(Error::new(Code::Full, FIXED_IS_FULL));
        }
        answers.extend(writer.change(how, &rest[..count])?);
    }
    Ok(())
}
