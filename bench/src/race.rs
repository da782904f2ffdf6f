//! Times the inserts and lookups of several filters on the same keys, and measures their rates.
//!
//! Inserts fill a cleared filter, whose pages are already faulted in, to its capacity. Lookups are
//! of absent keys in the full filter, and those that it reports give the rate. A round is one
//! slice of keys, which every contender takes in turn; a small filter is filled many times over.
//!
//! The turns evict each other's filters from the cache, so each starts with untimed lookups that
//! bring its own back. Keys are made before the turn and read from memory during it.

use anyhow::{Result, ensure};

use crate::contenders::Contender;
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
    pub rate: f64,
    pub bits_per_key: f64,
}

/// Returns the outcomes in the order of `contenders`.
pub fn race(
    contenders: &mut [Box<dyn Contender>],
    set: KeySet,
    capacity: u64,
) -> Result<Vec<Outcome>> {
    let slice = capacity.min((capacity / 50).max(500_000));
    assert!(capacity.is_multiple_of(slice), "the slices must add up to the capacity");
    let mut outcomes = Vec::new();
    for contender in contenders.iter_mut() {
        // About thirty keys for every page.
        set.with(0..capacity / 100, |keys| contender.insert(keys))?;
        outcomes.push(Outcome {
            name: contender.name(),
            insert: Series::default(),
            lookup: Series::default(),
            rate: 0.0,
            bits_per_key: contender.bits()? as f64 / capacity as f64,
        });
    }

    let warm_up = FIRST_ABSENT - WARM_UP_KEYS.min(capacity / 4)..FIRST_ABSENT;
    set.with(warm_up, |warm_up| {
        let mut race = Race { contenders, outcomes, set, capacity, slice, warm_up };
        race.time_inserts()?;
        race.check_members()?;
        race.time_lookups()?;
        Ok(race.outcomes)
    })
}

struct Race<'a> {
    contenders: &'a mut [Box<dyn Contender>],
    outcomes: Vec<Outcome>,
    set: KeySet,
    capacity: u64,
    /// Keys in a turn.
    slice: u64,
    warm_up: Keys<'a>,
}

impl Race<'_> {
    fn time_inserts(&mut self) -> Result<()> {
        let fills = KEYS_TIMED.div_ceil(self.capacity);
        for round in 0..fills * self.capacity / self.slice {
            let first = round * self.slice % self.capacity;
            self.set.with(first..first + self.slice, |keys| {
                for turn in turns(round, self.contenders.len()) {
                    let contender = &mut self.contenders[turn];
                    if first == 0 {
                        contender.clear()?;
                    }
                    contender.lookup(self.warm_up)?;
                    let ((), seconds) = timed(|| contender.insert(keys))?;
                    self.outcomes[turn].insert.push(seconds * 1e9 / self.slice as f64);
                }
                anyhow::Ok(())
            })?;
        }
        Ok(())
    }

    /// A filter that skipped its work would be fast and have a fine rate.
    fn check_members(&self) -> Result<()> {
        self.set.with(self.capacity - self.slice..self.capacity, |keys| {
            for contender in self.contenders.iter() {
                let lost = self.slice - contender.lookup(keys)?;
                ensure!(lost == 0, "{} lost {lost} keys", contender.name());
            }
            Ok(())
        })
    }

    fn time_lookups(&mut self) -> Result<()> {
        let rounds = (KEYS_TIMED / self.slice).max(10);
        for round in 0..rounds {
            let first = FIRST_ABSENT + round * self.slice;
            self.set.with(first..first + self.slice, |keys| {
                for turn in turns(round, self.contenders.len()) {
                    let (contender, outcome) = (&self.contenders[turn], &mut self.outcomes[turn]);
                    contender.lookup(self.warm_up)?;
                    let (found, seconds) = timed(|| contender.lookup(keys))?;
                    outcome.lookup.push(seconds * 1e9 / self.slice as f64);
                    outcome.rate += found as f64 / (rounds * self.slice) as f64;
                }
                anyhow::Ok(())
            })?;
        }
        Ok(())
    }
}
