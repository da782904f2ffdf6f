//! Inserting the keys of each batch. The first copy of a key always wins.
//!
//! A filter in memory takes them from the workers. Each sorts its batch, stably, into *runs* of the filter's
//! independent parts, and inserts a run once the batch before has passed it. Any other filter outlives the
//! command, so it takes a batch only when the caller is ready for the answers.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use anyhow::Result;
use maybeset::integration::AsBackend;
use maybeset::prelude::*;
use maybeset::{Change, Handle, HashedKey, Keys, Stopped};

use super::pipeline::Work;
use super::{Batch, Input, Outcome};

/// A line costs about 70 bytes beside its text while it is in a batch. This many keep a batch in the
/// second-level cache, and give each of four runs enough keys for prefetching.
const LINES: usize = 4096;

const RUNS_PER_THREAD: usize = 2;
const MAX_RUNS: usize = 16;

/// What became of a batch's keys.
pub struct Inserted<'a, T> {
    pub outcome: Outcome,
    /// What was made of the answers.
    pub prepared: &'a T,
    /// Whether this is one of the batches after which the filter holds no key of a later one. There are enough
    /// of them to follow its rate, if the input is read [gradually](Input::gradually).
    pub is_checkpoint: bool,
}

struct Inserting<'a, F, T> {
    filter: &'a Handle,
    how: Change,
    prepare: F,
    /// Zero if the caller does every insert.
    runs: usize,
    /// The new keys that the filter can take beyond those in flight, well short of its capacity. What happens at
    /// the capacity depends on the order among all the parts.
    room: AtomicI64,
    stores_copies: bool,
    /// The records until the next checkpoint, and all of them so far.
    checkpoints: Option<(AtomicI64, AtomicU64)>,
    prepared: std::marker::PhantomData<fn() -> T>,
}

#[derive(Default)]
struct Insertion<T> {
    outcome: Outcome,
    prepared: T,
    is_checkpoint: bool,
    /// What the batch has taken from the room.
    reserved: usize,
    sorted: Sorted,
}

/// A batch's keys in the order of their runs.
#[derive(Default)]
struct Sorted {
    keys: Vec<HashedKey>,
    answers: Vec<bool>,
    /// The place among them of each key of the batch.
    places: Vec<u32>,
    /// Where each run ends.
    ends: [u32; MAX_RUNS],
}

impl Sorted {
    fn fill(&mut self, keys: &[HashedKey], runs: usize) {
        let mut next = [0; MAX_RUNS];
        keys.iter().for_each(|key| next[key.part(runs) % MAX_RUNS] += 1);
        let mut start = 0;
        next.iter_mut().for_each(|count| start += std::mem::replace(count, start));
        self.keys.extend_from_slice(keys.get(self.keys.len()..).unwrap_or_default());
        self.answers.resize(keys.len(), false);
        self.places.clear();
        let sorted = &mut self.keys[..];
        self.places.extend(keys.iter().map(|&key| {
            let next = &mut next[key.part(runs) % MAX_RUNS];
            sorted[*next as usize] = key;
            std::mem::replace(next, *next + 1)
        }));
        self.ends = next;
    }

    /// Inserts one run. A failure counts the sorted keys.
    fn insert(&mut self, run: usize, filter: &Handle, how: Change) -> Result<(), Stopped> {
        let start = run.checked_sub(1).map_or(0, |before| self.ends[before] as usize);
        let run = start..self.ends[run] as usize;
        let (keys, answers) = (Keys::Hashed(&self.keys[run.clone()]), &mut self.answers[run]);
        filter.change(how, keys, answers).map_err(|stopped| stopped.after(start))
    }

    /// Puts the answers in the order of the batch. After a failure, only those before the first key without
    /// one count.
    fn unsort(&self, Outcome { answers, stopped }: &mut Outcome) {
        answers.clear();
        answers.extend(self.places.iter().map(|&place| self.answers[place as usize]));
        if let Some(Stopped { done, .. }) = stopped {
            *done = self.places.iter().take_while(|&&place| (place as usize) < *done).count();
            answers[*done..].fill(false);
        }
    }
}

impl<F, T> Work for Inserting<'_, F, T>
where
    F: Fn(&Batch, &Outcome, &mut T) + Sync,
    T: Default + Send + 'static,
{
    type Result = Insertion<T>;

    fn turns(&self) -> usize {
        self.runs
    }

    fn admits(&self, batch: &Batch, insertion: &mut Insertion<T>) -> bool {
        let count = batch.record_count() as i64;
        insertion.is_checkpoint = self.checkpoints.as_ref().is_some_and(|(left, all)| {
            let all = all.fetch_add(count as u64, Relaxed);
            let is_due = left.fetch_sub(count, Relaxed) <= count;
            if is_due {
                left.store(all as i64 / 16, Relaxed);
            }
            is_due
        });
        insertion.reserved = batch.record_count();
        self.room.fetch_sub(count, Relaxed) >= count && !insertion.is_checkpoint
    }

    fn before_turns(&self, batch: &Batch, insertion: &mut Insertion<T>) {
        insertion.outcome.stopped = None;
        if self.runs > 1 {
            insertion.sorted.fill(batch.hashed().unwrap_or_default(), self.runs);
        }
    }

    fn in_turn(
        &self,
        run: usize,
        batch: &Batch,
        Insertion { outcome, sorted, .. }: &mut Insertion<T>,
    ) {
        if self.runs == 1 {
            *outcome = Outcome::of(self.filter, self.how, batch);
        } else if outcome.stopped.is_none() {
            outcome.stopped = sorted.insert(run, self.filter, self.how).err();
        }
    }

    fn after_turns(&self, batch: &Batch, insertion: &mut Insertion<T>) {
        if self.runs > 1 {
            insertion.sorted.unsort(&mut insertion.outcome);
        }
        self.conclude(batch, insertion);
    }

    fn do_whole(&self, batch: &Batch, insertion: &mut Insertion<T>) {
        insertion.outcome = Outcome::of(self.filter, self.how, batch);
        self.conclude(batch, insertion);
    }
}

impl<F: Fn(&Batch, &Outcome, &mut T), T> Inserting<'_, F, T> {
    fn conclude(&self, batch: &Batch, insertion: &mut Insertion<T>) {
        // A kind that removes keys stores each copy.
        if self.how == Change::InsertIfAbsent || !self.stores_copies {
            let repeats = std::mem::take(&mut insertion.reserved)
                .saturating_sub(insertion.outcome.new_count());
            self.room.fetch_add(repeats as i64, Relaxed);
        }
        (self.prepare)(batch, &insertion.outcome, &mut insertion.prepared);
    }
}

impl Input<'_> {
    /// Inserts the keys of each batch, has `prepare` look at the answers on any thread, and then calls `visit` in
    /// order. It gives the number of keys.
    pub fn insert_each<T: Default + Send + 'static>(
        mut self,
        (filter, how): (&Handle, Change),
        prepare: impl Fn(&Batch, &Outcome, &mut T) + Sync,
        mut visit: impl FnMut(&Batch, Inserted<'_, T>) -> Result<()>,
    ) -> Result<u64> {
        let (info, backend) = (filter.info()?, filter.backend());
        self.leaves_work |= backend.as_memory().is_none();
        // A batch has more units than records, so it is not known in time whether the filter has room for them.
        self.leaves_work |= self.options.units.is_some() && !info.kind.grows();
        let runs = match self.threads {
            _ if self.leaves_work => 0,
            1 => 1,
            // The answers of this kind do not depend on the order among its parts, but its bytes do.
            _ if info.kind == Kind::Elastic && how == Change::Insert => 1,
            threads => {
                (RUNS_PER_THREAD * threads).next_power_of_two().min(MAX_RUNS).min(backend.parts())
            }
        };
        if runs > 0 {
            self.sizing.limit_lines(LINES);
        }
        // The false positives use up the capacity too, though they are not new.
        let room =
            if info.kind.grows() { 1e18 } else { 0.95 * (1.0 - info.rate) * info.capacity as f64 };
        let work = Inserting {
            filter,
            how,
            prepare,
            runs,
            stores_copies: info.kind.removes(),
            room: AtomicI64::new(room as i64),
            checkpoints: self.sizing.is_gradual.then(Default::default),
            prepared: std::marker::PhantomData,
        };
        let summary = self.deliver(filter, &work, |batch, insertion| {
            let is_checkpoint = insertion.is_checkpoint || runs == 0;
            let (outcome, prepared) = (std::mem::take(&mut insertion.outcome), &insertion.prepared);
            visit(batch, Inserted { outcome, prepared, is_checkpoint }).map(ControlFlow::Continue)
        })?;
        Ok(summary.keys())
    }
}
