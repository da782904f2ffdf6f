//! Carrying jobs through their steps on several threads, and handing them to the caller in order.
//!
//! Some steps are *turns*, which the jobs take one at a time and in order. The work between two turns runs on
//! any number of jobs at once. A thread carries one job as far as it can, so that the job stays in its cache.
//! If the job's turn has not come, the thread parks it and finds other work. So no thread ever blocks on
//! another, and the caller's thread can be one of the workers.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Scope;
use std::time::{Duration, Instant};

/// With one job for each thread, a thread that parks its job would have nothing else to do.
const JOBS_PER_THREAD: u64 = 2;

/// A turn that is next in line usually comes sooner than this, and a job that is parked may move to another
/// core's cache.
const SPIN: Duration = Duration::from_micros(40);

pub enum Supplied {
    Job,
    /// There is none until the [`Bell`] rings.
    NotYet,
    End,
}

/// What is done to each job.
pub trait Steps: Sync {
    type Job: Default + Send + 'static;

    /// Makes the next job out of an old one. One thread at a time calls it, and it must not wait for input.
    fn supply(&self, job: &mut Self::Job) -> Supplied;

    /// Does the work that comes before a turn, or with the number of turns that which follows the last.
    ///
    /// A break sends the job to the caller as it is. Later jobs then take the turns that it has missed only
    /// once the caller has released it.
    fn before_turn(&self, turn: usize, job: &mut Self::Job) -> ControlFlow<()>;

    fn in_turn(&self, turn: usize, job: &mut Self::Job);
}

/// Tells the threads that there may be input, and ends any wait of the caller.
pub type Bell = Arc<dyn Fn() + Send + Sync>;

struct Task<J> {
    number: u64,
    /// The turn that it takes next.
    turn: usize,
    job: Box<J>,
}

struct State<J> {
    /// The jobs that have been supplied, and those that the caller has released.
    begun: u64,
    released: u64,
    is_supplying: bool,
    may_have_input: bool,
    has_ended: bool,
    is_stopped: bool,
    parked: Vec<Task<J>>,
    finished: Vec<Task<J>>,
    spare: Vec<Box<J>>,
    idle_workers: usize,
    is_caller_idle: bool,
}

pub struct Schedule<J> {
    threads: usize,
    state: Mutex<State<J>>,
    /// For each turn, the job that takes it next. They change only under the lock.
    turns: Vec<AtomicU64>,
    for_workers: Condvar,
    for_caller: Condvar,
}

type Locked<'a, J> = MutexGuard<'a, State<J>>;

impl<J: Default + Send + 'static> Schedule<J> {
    /// The caller's thread is one of the `threads`.
    pub fn new(threads: usize, turns: usize) -> Arc<Self> {
        let state = State {
            begun: 0,
            released: 0,
            is_supplying: false,
            may_have_input: true,
            has_ended: false,
            is_stopped: false,
            parked: Vec::new(),
            finished: Vec::new(),
            spare: Vec::new(),
            idle_workers: 0,
            is_caller_idle: false,
        };
        Arc::new(Self {
            threads,
            state: Mutex::new(state),
            turns: (0..turns).map(|_| AtomicU64::new(0)).collect(),
            for_workers: Condvar::new(),
            for_caller: Condvar::new(),
        })
    }

    pub fn bell(self: &Arc<Self>) -> Bell {
        let schedule = Arc::downgrade(self);
        Arc::new(move || {
            let Some(schedule) = schedule.upgrade() else { return };
            let mut state = schedule.lock();
            state.may_have_input = true;
            if !schedule.wake_caller(&mut state) {
                schedule.share_work(&mut state);
            }
        })
    }

    /// Lends `consume` the finished jobs. When it returns, the jobs that are under way are dropped.
    pub fn run<S: Steps<Job = J>, T>(
        &self,
        steps: &S,
        consume: impl FnOnce(&mut dyn Finished<J>) -> T,
    ) -> T {
        std::thread::scope(|scope| {
            let _stop = Stop(self);
            consume(&mut Caller { schedule: self, steps, scope, workers: 0, lent: None })
        })
    }

    fn lock(&self) -> Locked<'_, J> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_its_turn(&self, task: &Task<J>) -> bool {
        self.turns[task.turn].load(Relaxed) == task.number
    }

    fn can_supply(&self, state: &State<J>) -> bool {
        let has_room = state.begun - state.released < JOBS_PER_THREAD * self.threads as u64;
        has_room && state.may_have_input && !state.is_supplying && !state.has_ended
    }

    fn wake_caller(&self, state: &mut State<J>) -> bool {
        let was_idle = std::mem::take(&mut state.is_caller_idle);
        if was_idle {
            self.for_caller.notify_one();
        }
        was_idle
    }

    /// Wakes one thread if there is work for it. That thread wakes the next.
    fn share_work(&self, state: &mut State<J>) {
        if (state.is_caller_idle || state.idle_workers > 0)
            && (self.can_supply(state) || state.parked.iter().any(|task| self.has_its_turn(task)))
            && !self.wake_caller(state)
        {
            self.for_workers.notify_one();
        }
    }

    /// Carries on the oldest job that can go on, or else a new one. It gives `Err` if there is no such work.
    fn work<'a>(
        &'a self,
        steps: &impl Steps<Job = J>,
        mut state: Locked<'a, J>,
    ) -> Result<Locked<'a, J>, Locked<'a, J>> {
        let ready = state.parked.iter().enumerate().filter(|(_, task)| self.has_its_turn(task));
        if let Some((index, _)) = ready.min_by_key(|(_, task)| task.number) {
            let task = state.parked.swap_remove(index);
            self.share_work(&mut state);
            drop(state);
            return Ok(self.carry(steps, self.take_turn(steps, task)));
        }
        if !self.can_supply(&state) {
            return Err(state);
        }
        (state.is_supplying, state.may_have_input) = (true, false);
        let mut job = state.spare.pop().unwrap_or_default();
        drop(state);
        let supplied = steps.supply(&mut job);
        let mut state = self.lock();
        state.is_supplying = false;
        if let Supplied::Job = supplied {
            let task = Task { number: state.begun, turn: 0, job };
            (state.begun, state.may_have_input) = (state.begun + 1, true);
            self.share_work(&mut state);
            drop(state);
            return Ok(self.carry(steps, task));
        }
        state.spare.push(job);
        if let Supplied::End = supplied {
            state.has_ended = true;
            self.wake_caller(&mut state);
        }
        Ok(state)
    }

    /// Takes a job on from the work before its next turn, until it is finished or has to wait.
    fn carry(&self, steps: &impl Steps<Job = J>, mut task: Task<J>) -> Locked<'_, J> {
        while steps.before_turn(task.turn, &mut task.job).is_continue()
            && task.turn < self.turns.len()
        {
            self.spin_for_turn(&task);
            let mut state = self.lock();
            if !self.has_its_turn(&task) {
                state.parked.push(task);
                return state;
            }
            drop(state);
            task = self.take_turn(steps, task);
        }
        let mut state = self.lock();
        if task.number == state.released {
            self.wake_caller(&mut state);
        }
        state.finished.push(task);
        state
    }

    fn spin_for_turn(&self, task: &Task<J>) {
        let mut deadline = None;
        while self.turns[task.turn].load(Relaxed) + 1 == task.number
            && Instant::now() < *deadline.get_or_insert_with(|| Instant::now() + SPIN)
        {
            std::hint::spin_loop();
        }
    }

    fn take_turn(&self, steps: &impl Steps<Job = J>, mut task: Task<J>) -> Task<J> {
        steps.in_turn(task.turn, &mut task.job);
        let mut state = self.lock();
        self.turns[task.turn].store(task.number + 1, Relaxed);
        self.share_work(&mut state);
        task.turn += 1;
        task
    }

    fn work_until_stopped(&self, steps: &impl Steps<Job = J>) {
        // After a panic here, the caller would wait for this thread's job for ever.
        let _stop = Stop(self);
        let mut state = self.lock();
        while !state.is_stopped {
            state = self.work(steps, state).unwrap_or_else(|mut state| {
                state.idle_workers += 1;
                state = self.for_workers.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.idle_workers -= 1;
                state
            });
        }
    }
}

/// Stops every thread when it is dropped.
struct Stop<'a, J>(&'a Schedule<J>);

impl<J> Drop for Stop<'_, J> {
    fn drop(&mut self) {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner).is_stopped = true;
        self.0.for_workers.notify_all();
        self.0.for_caller.notify_all();
    }
}

pub enum Next<'a, J> {
    Job(&'a mut J),
    /// The time is up, or the caller is to stop waiting.
    Nothing,
    End,
}

/// The caller's side of a schedule.
pub trait Finished<J> {
    /// Releases the last job, and works or waits until the next is finished. It gives up at the `deadline`, or
    /// once `is_called_off` says so. Whoever makes that true must then ring the bell.
    fn next(&mut self, deadline: Option<Instant>, is_called_off: fn() -> bool) -> Next<'_, J>;
}

struct Caller<'scope, 'env, S: Steps> {
    schedule: &'env Schedule<S::Job>,
    steps: &'env S,
    scope: &'scope Scope<'scope, 'env>,
    workers: usize,
    lent: Option<Task<S::Job>>,
}

impl<S: Steps> Caller<'_, '_, S> {
    /// Starts a thread for each job after the first, so that a short input starts few. If the system refuses
    /// one, the others do its share.
    fn add_workers(&mut self) {
        let (schedule, steps) = (self.schedule, self.steps);
        while self.workers + 1 < schedule.threads
            && self.workers + 1 < schedule.lock().begun as usize
        {
            self.workers += 1;
            let work = move || schedule.work_until_stopped(steps);
            let _ = std::thread::Builder::new().spawn_scoped(self.scope, work);
        }
    }
}

impl<S: Steps> Finished<S::Job> for Caller<'_, '_, S> {
    fn next(&mut self, deadline: Option<Instant>, is_called_off: fn() -> bool) -> Next<'_, S::Job> {
        self.add_workers();
        let schedule = self.schedule;
        let mut state = schedule.lock();
        if let Some(Task { number, turn, job }) = self.lent.take() {
            schedule.turns[turn..].iter().for_each(|missed| missed.store(number + 1, Relaxed));
            state.released += 1;
            state.spare.push(job);
        }
        loop {
            assert!(!state.is_stopped, "a worker has panicked");
            if is_called_off() {
                return Next::Nothing;
            }
            let next = state.finished.iter().position(|task| task.number == state.released);
            if let Some(index) = next {
                let task = state.finished.swap_remove(index);
                schedule.share_work(&mut state);
                return Next::Job(&mut self.lent.insert(task).job);
            }
            if state.has_ended && state.released == state.begun {
                return Next::End;
            }
            state = match schedule.work(self.steps, state) {
                Ok(state) => state,
                Err(mut state) => {
                    let left = deadline.map(|time| time.saturating_duration_since(Instant::now()));
                    if left == Some(Duration::ZERO) {
                        return Next::Nothing;
                    }
                    state.is_caller_idle = true;
                    let woken =
                        schedule.for_caller.wait_timeout(state, left.unwrap_or(Duration::MAX));
                    state = woken.unwrap_or_else(PoisonError::into_inner).0;
                    state.is_caller_idle = false;
                    state
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOBS: u64 = 3000;
    const TURNS: usize = 3;

    /// Notes the order in which the turns are taken. Every seventh job leaves after its first.
    #[derive(Default)]
    struct Noting {
        supplied: AtomicU64,
        taken: [Mutex<Vec<u64>>; TURNS],
    }

    impl Steps for Noting {
        type Job = u64;

        fn supply(&self, job: &mut u64) -> Supplied {
            *job = self.supplied.fetch_add(1, Relaxed);
            if *job < JOBS { Supplied::Job } else { Supplied::End }
        }

        fn before_turn(&self, turn: usize, job: &mut u64) -> ControlFlow<()> {
            if *job % 5 == turn as u64 {
                std::thread::yield_now();
            }
            if turn == 1 && job.is_multiple_of(7) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }

        fn in_turn(&self, turn: usize, job: &mut u64) {
            self.taken[turn].lock().unwrap().push(*job);
        }
    }

    #[test]
    fn jobs_take_each_turn_in_order_and_none_overtakes_one_that_is_left_to_the_caller() {
        for threads in [1, 2, 16] {
            let (steps, mut finished) = (Noting::default(), Vec::new());
            Schedule::new(threads, TURNS).run(&steps, |jobs| {
                while let Next::Job(job) = jobs.next(None, || false) {
                    if job.is_multiple_of(7) {
                        (1..TURNS).for_each(|turn| steps.in_turn(turn, job));
                    }
                    finished.push(*job);
                }
            });
            assert_eq!(finished, Vec::from_iter(0..JOBS));
            steps.taken.iter().for_each(|taken| assert_eq!(*taken.lock().unwrap(), finished));
        }
    }
}
