//! Blocking jobs that run in order, on one thread for as long as any is waiting.
//!
//! Handing each job to the pool when the one before has ended would put two wake-ups between them, and
//! move the work to a thread whose caches are cold.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use maybeset::Code;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::error::{Error, Result};

#[derive(Clone, Default)]
pub(super) struct JobQueue(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The jobs that have not started, by their numbers.
    waiting: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
    last_number: u64,
    has_thread: bool,
}

/// Withdraws a job when it is dropped, unless that has started. Otherwise the bodies of clients that have
/// given up would pile up behind a file that is locked.
struct Ticket<'a> {
    queue: &'a JobQueue,
    number: u64,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let job = self.queue.state().waiting.remove(&self.number);
        drop(job);
    }
}

impl JobQueue {
    /// Runs a job after those before it. If the future is dropped before the job starts, it never does.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        let _ticket = self.push(Box::new(move || drop(sender.send(job()))));
        result.await.map_err(|_| Error::new(Code::Internal, "the work on the filter panicked"))?
    }

    fn push(&self, job: Box<dyn FnOnce() + Send>) -> Ticket<'_> {
        let mut state = self.state();
        state.last_number += 1;
        let (number, had_thread) = (state.last_number, state.has_thread);
        state.waiting.insert(number, job);
        state.has_thread = true;
        drop(state);
        if !had_thread {
            let queue = self.clone();
            spawn_blocking(move || {
                while let Some(job) = queue.next() {
                    // The job's caller learns of a panic, as its result never comes.
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            });
        }
        Ticket { queue: self, number }
    }

    /// The next job. If there is none, the thread that asked must leave.
    fn next(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut state = self.state();
        let job = state.waiting.pop_first().map(|(_, job)| job);
        state.has_thread = job.is_some();
        job
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::task::{Context, Waker};

    use super::*;

    #[test]
    fn jobs_run_in_order_past_one_that_panics_and_one_that_is_given_up() {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (queue, ran) = (JobQueue::default(), Arc::new(Mutex::new(Vec::new())));
            let (release, released) = mpsc::channel::<()>();
            let mut context = Context::from_waker(Waker::noop());
            let mut first = Box::pin(queue.run(move || Ok(released.recv().is_ok())));
            assert!(first.as_mut().poll(&mut context).is_pending());
            let [panics, given_up, second, third] = [0, 1, 2, 3].map(|number| {
                let ran = ran.clone();
                let mut job = Box::pin(queue.run(move || {
                    assert_ne!(number, 0);
                    ran.lock().unwrap().push(number);
                    Ok(number)
                }));
                assert!(job.as_mut().poll(&mut context).is_pending());
                job
            });
            drop(given_up);
            assert_eq!(Arc::strong_count(&ran), 4, "what the job held is freed at once");
            release.send(()).unwrap();
            assert_eq!(first.await.ok(), Some(true));
            assert!(panics.await.is_err_and(|error| error.code == Code::Internal));
            assert_eq!((third.await.ok(), second.await.ok()), (Some(3), Some(2)));
            assert_eq!(*ran.lock().unwrap(), [2, 3]);
            assert_eq!(queue.run(|| Ok(4)).await.ok(), Some(4));
        });
    }
}
