//! Recording texts at fixed places in the input, under the `near` rule.
//!
//! A claimed band is known exactly, while a recorded one adds to the filter's false positives, and one of those can
//! decide a text on the slope. So the answers would depend on the moments at which the output was delivered. Instead
//! the input is cut into *stretches*, and each is recorded just before the next but one.

use std::time::{Duration, Instant};

/// The weight of a stretch. It is far above that of a batch, so a stretch has been written by the time that it is due.
const STRETCH: usize = 2 << 20;

/// A text weighs its bytes, up to this many.
const HEAVIEST: usize = 1024;

/// A stream that keeps a stretch waiting for so long is live, and others must learn of its lines as they come.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Pace {
    /// The number of the stretch in hand, and the weight of its texts so far.
    pub stretch: u64,
    weight: usize,
    /// For how long that stretch has waited for input, and since when that has not been counted. Files make no wait.
    waited: Option<(Duration, Instant)>,
    /// Another run has held some of the same texts, and may be waiting for these.
    is_contended: bool,
}

impl Pace {
    pub fn new(reads_files: bool) -> Self {
        let waited = (!reads_files).then(|| (Duration::ZERO, Instant::now()));
        Self { stretch: 0, weight: 0, waited, is_contended: false }
    }

    /// Adds as many of the texts as belong to the stretch in hand, and gives their number.
    pub fn take(&mut self, texts: &[&[u8]]) -> usize {
        let mut count = 0;
        while count < texts.len() && self.weight < STRETCH {
            self.weight += HEAVIEST.min(texts[count].len() + 1);
            count += 1;
        }
        count
    }

    pub fn begin_stretch(&mut self) {
        (self.stretch, self.weight) = (self.stretch + 1, 0);
        self.waited = self.waited.map(|_| (Duration::ZERO, Instant::now()));
    }

    /// Says whether the time since the last call `counts` as a wait for input.
    pub fn note_time(&mut self, counts: bool) {
        if let Some((waited, since)) = &mut self.waited {
            let elapsed = std::mem::replace(since, Instant::now()).elapsed();
            *waited += if counts { elapsed } else { Duration::ZERO };
        }
    }

    pub fn note_contention(&mut self) {
        self.is_contended = true;
    }

    /// The first stretch that is not yet to be recorded.
    pub fn held_back(&self) -> u64 {
        let is_live = self.waited.is_some_and(|(waited, _)| waited > PATIENCE);
        if is_live || self.is_contended { u64::MAX } else { self.stretch.saturating_sub(1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stream_that_waits_for_input_is_recorded_as_it_comes() {
        let mut pace = Pace::new(false);
        let mut after_a_long_time = |counts| {
            pace.waited = Some((PATIENCE, Instant::now() - Duration::from_millis(1)));
            pace.note_time(counts);
            pace.held_back()
        };
        assert_eq!([false, true].map(&mut after_a_long_time), [0, u64::MAX]);
        pace.begin_stretch();
        pace.begin_stretch();
        assert_eq!(pace.held_back(), 1);
    }
}
