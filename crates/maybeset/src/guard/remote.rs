//! Keeping a server that is slow or down from holding up lookups.
//!
//! A client may go on retrying for many seconds, and the database can answer sooner than that. So each
//! request runs on a thread of its own, and its caller gives up on it.

use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use super::lock;
use crate::backend::Handle;
use crate::types::{Code, Error, Result};

const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_FOR_A_KEY: Duration = Duration::from_micros(100);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Remote {
    /// The threads that wait for a job. Each ends when its sender is dropped.
    idle: Mutex<Vec<Sender<Job>>>,
    /// A request has failed, so none is sent until the upkeep thread has had an answer.
    pub(super) is_down: AtomicBool,
}

impl Remote {
    /// Runs a request about so many keys.
    pub(super) fn ask<T: Send + 'static>(
        &self,
        filter: &Handle,
        keys: usize,
        request: impl FnOnce(&Handle) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let failed = Error::io::<io::Error>("get an answer", filter.name());
        if self.is_down.load(Relaxed) {
            return Err(failed(ErrorKind::NotConnected.into()));
        }
        let idle = lock(&self.idle).pop();
        let worker = idle.map_or_else(start_worker, Ok).map_err(&failed)?;
        let ((reply, replies), filter) = (channel(), filter.clone());
        let _ = worker.send(Box::new(move || _ = reply.send(request(&filter))));
        let result = match replies.recv_timeout(PATIENCE + PATIENCE_FOR_A_KEY.mul_f64(keys as f64))
        {
            Ok(result) => {
                lock(&self.idle).push(worker);
                result
            }
            Err(_) => Err(failed(ErrorKind::TimedOut.into())),
        };
        if result.as_ref().is_err_and(|error| error.code() != Code::BadKey) {
            self.is_down.store(true, Relaxed);
        }
        result
    }
}

fn start_worker() -> io::Result<Sender<Job>> {
    let (sender, jobs) = channel::<Job>();
    let thread = std::thread::Builder::new().name("maybeset-lookup".into());
    thread.spawn(move || jobs.into_iter().for_each(|job| job()))?;
    Ok(sender)
}
