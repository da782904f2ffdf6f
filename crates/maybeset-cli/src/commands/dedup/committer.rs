//! Committing claims on a server from a thread, so that the next batch need not wait for the answer.

use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};

use anyhow::{Result, anyhow};
use maybeset::integration::Commit;
use maybeset::{KeyRef, Keys};

use super::spool::{List, Spool};
use crate::messages::say;

/// With this many commits waiting for the server, the run waits too.
const MAX_QUEUED: usize = 2;

pub struct Committer {
    /// The keys of the claims that have not been handed to the thread, oldest first.
    keys: Spool,
    /// Each commit goes with its keys and the place of its first line.
    commits: SyncSender<(Commit, List, String)>,
    outcomes: Receiver<Result<bool>>,
    in_flight: usize,
    has_warned: bool,
}

/// The error for a batch whose keys could not be recorded. `place` is that of its first line.
pub fn unrecorded(cause: impl Into<anyhow::Error>, place: &str) -> anyhow::Error {
    let cause = cause.into();
    anyhow!(
        "{cause:#}; the new lines from {place} on were printed, and a later run may print them again"
    )
}

impl Committer {
    pub fn start() -> Self {
        let (commits, received) = sync_channel::<(Commit, List, String)>(MAX_QUEUED);
        let (report, outcomes) = channel();
        std::thread::spawn(move || {
            for (commit, texts, place) in received {
                let keys: Vec<_> = texts.items().into_iter().map(KeyRef::Bytes).collect();
                let outcome = commit.run(Some(Keys::Any(&keys)));
                let has_failed = outcome.is_err();
                let _ = report.send(outcome.map_err(|cause| unrecorded(cause, &place)));
                if has_failed {
                    break;
                }
            }
        });
        Self { keys: Spool::default(), commits, outcomes, in_flight: 0, has_warned: false }
    }

    /// Keeps the keys of the newest claim until its commit.
    pub fn keep(&mut self, keys: List) -> Result<()> {
        self.keys.push_back(keys)
    }

    /// Starts the commit of the oldest claim. A later call reports its failure.
    pub fn send(&mut self, commit: Commit, place: String) -> Result<()> {
        let keys = self.keys.pop_front().map_err(|cause| unrecorded(cause, &place))?;
        self.in_flight += 1;
        match self.commits.send((commit, keys.unwrap_or_default(), place)) {
            Ok(()) => Ok(()),
            Err(_) => self.collect(true).map(drop),
        }
    }

    /// Takes the outcomes that are known, or with `waits` all of them. It says whether any are to come.
    pub fn collect(&mut self, waits: bool) -> Result<bool> {
        while self.in_flight > 0 {
            let outcome =
                if waits { self.outcomes.recv().ok() } else { self.outcomes.try_recv().ok() };
            let Some(outcome) = outcome else { break };
            self.in_flight -= 1;
            // The thread commits no more after a failure.
            if !outcome.inspect_err(|_| self.in_flight = 0)? && !self.has_warned {
                self.has_warned = true;
                say(
                    "warning: the server lost this run's claims, as it does when it restarts or is out of \
                     reach, so another run may have printed some of the same lines",
                );
            }
        }
        Ok(self.in_flight > 0)
    }
}
