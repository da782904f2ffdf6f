//! When a long run flushes its file, so that a power loss costs seconds of keys rather than days.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use maybeset::Handle;

/// A flush is due this long after the last change, or this long after the first.
const IDLE: Duration = Duration::from_secs(1);
const BUSY: Duration = Duration::from_secs(5);

/// A big filter on a slow disk is flushed less often: it works this many times as long as it flushes.
const WORK_PER_FLUSH: u32 = 20;

/// One flush that stalls behind other programs' writes must not put the next off for minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

fn pause_after(flush: Duration) -> Duration {
    (WORK_PER_FLUSH * flush).min(LONGEST_PAUSE)
}

pub struct Flusher<'a> {
    filter: &'a Handle,
    /// The times of the first and the last change since the last flush.
    changes: Cell<Option<(Instant, Instant)>>,
    not_before: Cell<Instant>,
}

impl<'a> Flusher<'a> {
    /// Runs `work`, and flushes at its end even if it failed.
    pub fn during(filter: &'a Handle, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let flusher = Self { filter, changes: Cell::new(None), not_before: Instant::now().into() };
        let result = work(&flusher);
        flusher.flush()?;
        result
    }

    /// A server flushes on a period of its own.
    fn flush(&self) -> maybeset::Result<()> {
        if self.filter.properties().is_remote { Ok(()) } else { self.filter.flush() }
    }

    pub fn note_change(&self) {
        let now = Instant::now();
        self.changes.set(Some((self.changes.get().map_or(now, |(first, _)| first), now)));
    }

    /// The time until the next flush, if there is anything to flush.
    pub fn due_in(&self) -> Option<Duration> {
        let (first, last) = self.changes.get()?;
        let due = (first + BUSY).min(last + IDLE).max(self.not_before.get());
        Some(due.saturating_duration_since(Instant::now()))
    }

    pub fn flush_if_due(&self) -> Result<()> {
        if self.due_in() == Some(Duration::ZERO) {
            let started = Instant::now();
            self.flush()?;
            self.changes.set(None);
            self.not_before.set(Instant::now() + pause_after(started.elapsed()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_flushes_are_spaced_out_within_a_limit() {
        assert_eq!(pause_after(Duration::from_millis(500)), Duration::from_secs(10));
        assert_eq!(pause_after(Duration::from_secs(60)), Duration::from_secs(30));
    }
}
