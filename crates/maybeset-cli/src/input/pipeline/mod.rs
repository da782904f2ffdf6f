//! From the sources to batches of hashed keys, on any number of threads.
//!
//! | Step | Runs |
//! | --- | --- |
//! | Taking a portion of the input | In order |
//! | Reading it, and finding its lines | At once |
//! | Joining it to the last, and numbering its lines | In order |
//! | Parsing and hashing | At once |
//! | The command's [`Work`] | At once, with any turns of its own |
//! | Whatever the caller does with the batch | In order, on the caller's thread |

mod feeder;
mod schedule;
mod sizing;
mod supply;

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use maybeset_records::{Batch, Hashing, Purpose, ReadOptions, Reader};

use super::source::Source;
use feeder::Pool;
pub use schedule::{Bell, Finished, Next};
use schedule::{Schedule, Steps, Supplied};
pub use sizing::Sizing;
use supply::{Portion, Supply};

/// What a command has done to each batch before it sees it.
pub trait Work: Sync {
    /// It is used again for later batches.
    type Result: Default + Send + 'static;

    /// The number of its steps that the batches take in order.
    fn turns(&self) -> usize {
        0
    }

    /// Says whether the workers may do this batch, which has at most one key for each of its records. It is
    /// asked in order. If not, later batches take no turn until the caller has finished with this one.
    fn admits(&self, _: &Batch, _: &mut Self::Result) -> bool {
        true
    }

    fn before_turns(&self, _: &Batch, _: &mut Self::Result) {}

    fn in_turn(&self, _turn: usize, _: &Batch, _: &mut Self::Result) {}

    fn after_turns(&self, batch: &Batch, result: &mut Self::Result);

    /// Does all of the work, for a batch that the workers have left to the caller.
    fn do_whole(&self, batch: &Batch, result: &mut Self::Result) {
        self.after_turns(batch, result);
    }
}

/// A batch on its way.
#[derive(Default)]
pub struct Job<T> {
    portion: Option<Portion>,
    /// Why the input ends here.
    pub failure: Option<anyhow::Error>,
    /// Unless it has lines, the batch counts only towards the progress.
    pub has_lines: bool,
    pub batch: Batch,
    /// Whether its keys have been hashed, and none is left that the hasher refused.
    pub is_hashed: bool,
    /// Whether the workers do the command's work on it.
    pub is_worked: bool,
    pub result: T,
}

/// What to read, and how.
pub struct Plan {
    pub sources: Vec<Source>,
    pub reading: (ReadOptions, Purpose),
    pub reader: Reader,
    pub hashing: Hashing,
    /// Whether the filter is sure to keep its hasher, so that a worker may take out the keys that it refuses.
    pub is_hashing_final: bool,
    /// Whether to leave all of the command's work to the caller.
    pub leaves_work: bool,
    pub sizing: Sizing,
    pub threads: usize,
}

pub struct Pipeline<'w, W: Work> {
    schedule: Arc<Schedule<Job<W::Result>>>,
    supply: Mutex<Supply>,
    pool: Pool,
    reader: Mutex<Reader>,
    hashing: Mutex<Hashing>,
    is_hashing_final: bool,
    leaves_work: bool,
    work: &'w W,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'w, W: Work> Pipeline<'w, W> {
    pub fn new(plan: Plan, work: &'w W) -> Self {
        let (schedule, pool) = (Schedule::new(plan.threads, 1 + work.turns()), Pool::default());
        let (sizes, links) = ((plan.sizing, plan.threads), (pool.clone(), schedule.bell()));
        Self {
            schedule,
            supply: Supply::new(plan.sources, plan.reading, sizes, links).into(),
            pool,
            reader: plan.reader.into(),
            hashing: plan.hashing.into(),
            is_hashing_final: plan.is_hashing_final,
            leaves_work: plan.leaves_work,
            work,
        }
    }

    pub fn bell(&self) -> Bell {
        self.schedule.bell()
    }

    /// Has later batches hashed in another way.
    pub fn set_hashing(&self, hashing: Hashing) {
        *lock(&self.hashing) = hashing;
    }

    /// Lends `consume` the jobs, in the order of the input.
    pub fn run<T>(&self, consume: impl FnOnce(&mut dyn Finished<Job<W::Result>>) -> T) -> T {
        self.schedule.run(self, consume)
    }

    fn parse_and_hash(&self, Job { batch, is_hashed, .. }: &mut Job<W::Result>) {
        let hashing = *lock(&self.hashing);
        batch.parse();
        *is_hashed = batch.try_hash(&hashing);
        if !*is_hashed && self.is_hashing_final {
            batch.hash(&hashing);
            *is_hashed = true;
        }
    }
}

impl<W: Work> Steps for Pipeline<'_, W> {
    type Job = Job<W::Result>;

    fn supply(&self, job: &mut Self::Job) -> Supplied {
        let mut supply = lock(&self.supply);
        (job.portion, job.failure, job.has_lines) = match supply.try_next() {
            Ok(None) if supply.has_ended() => return Supplied::End,
            Ok(None) => return Supplied::NotYet,
            Ok(portion) => (portion, None, false),
            Err(error) => (None, Some(error), false),
        };
        Supplied::Job
    }

    fn before_turn(&self, turn: usize, job: &mut Self::Job) -> ControlFlow<()> {
        if turn == 0 {
            let Some(portion) = job.portion.take() else { return Break(()) };
            let block = portion.read(job.batch.take_block(), &self.pool);
            job.batch.split(block);
            return Continue(());
        }
        if turn == 1 {
            if !job.has_lines {
                return Break(());
            }
            self.parse_and_hash(job);
            job.is_worked &= job.is_hashed;
            if !job.is_worked {
                return Break(());
            }
            self.work.before_turns(&job.batch, &mut job.result);
        }
        if turn == 1 + self.work.turns() {
            self.work.after_turns(&job.batch, &mut job.result);
        }
        Continue(())
    }

    fn in_turn(&self, turn: usize, job: &mut Self::Job) {
        if turn > 0 {
            return self.work.in_turn(turn - 1, &job.batch, &mut job.result);
        }
        match lock(&self.reader).admit(&mut job.batch) {
            Ok(has_lines) => job.has_lines = has_lines,
            Err(error) => job.failure = Some(error.into()),
        }
        job.is_worked =
            job.has_lines && !self.leaves_work && self.work.admits(&job.batch, &mut job.result);
    }
}
