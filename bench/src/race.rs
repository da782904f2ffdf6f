//! Times the inserts and lookups of several filters on the same keys, and measures their rates.
//!
//! Inserts fill a cleared filter, whose pages are already faulted in, to its capacity. Lookups are
//! of absent keys in the full filter, and those that it reports give the rate. A round is one
//! slice of keys, which every contender takes in turn; a small filter is filled many times over.
//!
//! The turns evict each other's filters from the cache, so each starts with untimed lookups that
//! bring its own back. Keys are made before the turn and read from memory during it.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::contenders::{Contender, Lookup};
use crate::keys::{FIRST_ABSENT, KeySet, Keys};
use crate::rounds::{Series, timed, turns};

/// Keys inserted or looked up by each contender, unless one fill takes more.
const KEYS_TIMED: u64 = 10_000_000;

/// Enough lookups to touch nine tenths of the cache lines of a filter of 10M keys.
const WARM_UP_KEYS: u64 = 500_000;

pub struct Outcome {
    pub name: String,
    /// Nanoseconds a key.
    pub insert: Series,
    /// Nanoseconds a key.
    pub lookup: Series,
    /// The absent keys looked up, and the share of them that was reported.
    pub absent_keys: u64,
    pub rate: f64,
    pub bits_per_key: f64,
}

/// Returns the outcomes in the order of `contenders`.
pub fn race(
    contenders: &mut [Box<dyn Contender>],
    set: KeySet,
    capacity: u64,
) -> Result<Vec<Outcome>> {
    let race = Race::new(set, capacity);
    for contender in contenders.iter_mut() {
        // About thirty keys for every page.
        set.with(0..capacity / 100, |keys| contender.insert(keys))?;
    }
    let inserts = set.with(race.warm_up(), |warm_up| race.time_inserts(contenders, warm_up))?;
    race_filled(contenders.iter().map(|contender| &**contender as _).zip(inserts), set, capacity)
}

/// The lookups alone, for filters that hold the first `capacity` keys. Each comes with the
/// nanoseconds a key that it took to fill.
pub fn race_filled<'a>(
    filled: impl IntoIterator<Item = (&'a dyn Lookup, Series)>,
    set: KeySet,
    capacity: u64,
) -> Result<Vec<Outcome>> {
    let race = Race::new(set, capacity);
    let (mut filters, mut outcomes) = (Vec::new(), Vec::new());
    for (filter, insert) in filled {
        race.check_members(filter)?;
        filters.push(filter);
        outcomes.push(Outcome {
            name: filter.name(),
            insert,
            lookup: Series::default(),
            absent_keys: race.lookup_rounds() * race.slice,
            rate: 0.0,
            bits_per_key: filter.bits()? as f64 / capacity as f64,
        });
    }
    set.with(race.warm_up(), |warm_up| race.time_lookups(&filters, &mut outcomes, warm_up))?;
    Ok(outcomes)
}

struct Race {
    set: KeySet,
    capacity: u64,
    /// Keys in a turn.
    slice: u64,
}

impl Race {
    fn new(set: KeySet, capacity: u64) -> Self {
        let slice = capacity.min((capacity / 50).max(500_000));
        assert!(capacity.is_multiple_of(slice), "the slices must add up to the capacity");
        Self { set, capacity, slice }
    }

    fn warm_up(&self) -> Range<u64> {
        FIRST_ABSENT - WARM_UP_KEYS.min(self.capacity / 4)..FIRST_ABSENT
    }

    fn lookup_rounds(&self) -> u64 {
        (KEYS_TIMED / self.slice).max(10)
    }

    fn time_inserts(
        &self,
        contenders: &mut [Box<dyn Contender>],
        warm_up: Keys,
    ) -> Result<Vec<Series>> {
        let mut times = vec![Series::default(); contenders.len()];
        let fills = KEYS_TIMED.div_ceil(self.capacity);
        for round in 0..fills * self.capacity / self.slice {
            let first = round * self.slice % self.capacity;
            self.set.with(first..first + self.slice, |keys| {
                for turn in turns(round, contenders.len()) {
                    let contender = &mut contenders[turn];
                    if first == 0 {
                        contender.clear()?;
                    }
                    contender.lookup(warm_up)?;
                    let ((), seconds) = timed(|| contender.insert(keys))?;
                    times[turn].push(seconds * 1e9 / self.slice as f64);
                }
                anyhow::Ok(())
            })?;
        }
        Ok(times)
    }

    /// A filter that skipped its work would be fast and have a fine rate.
    fn check_members(&self, filter: &dyn Lookup) -> Result<()> {
        let members = self.capacity - self.slice..self.capacity;
        let lost = self.slice - self.set.with(members, |keys| filter.lookup(keys))?;
        ensure!(lost == 0, "{} lost {lost} keys", filter.name());
        Ok(())
    }

    fn time_lookups(
        &self,
        filters: &[&dyn Lookup],
        outcomes: &mut [Outcome],
        warm_up: Keys,
    ) -> Result<()> {
        for round in 0..self.lookup_rounds() {
            let first = FIRST_ABSENT + round * self.slice;
            self.set.with(first..first + self.slice, |keys| {
                for turn in turns(round, filters.len()) {
                    let (filter, outcome) = (filters[turn], &mut outcomes[turn]);
                    filter.lookup(warm_up)?;
                    let (found, seconds) = timed(|| filter.lookup(keys))?;
                    outcome.lookup.push(seconds * 1e9 / self.slice as f64);
                    outcome.rate += found as f64 / outcome.absent_keys as f64;
                }
                anyhow::Ok(())
            })?;
        }
        Ok(())
    }
}
