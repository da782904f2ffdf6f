//! `dedup --stats`

use std::time::Instant;

use anyhow::Result;
use indicatif::HumanBytes;
use maybeset::{Handle, Query};

use crate::messages::say;
use crate::values::brief;

pub struct Stats {
    lines: u64,
    kept: u64,
    wrongly_dropped: f64,
    rate: f64,
}

impl Stats {
    pub fn new(filter: &Handle) -> Result<Self> {
        Ok(Self { lines: 0, kept: 0, wrongly_dropped: 0.0, rate: filter.quick_estimate()?.rate })
    }

    /// Counts a batch's lines, given how many of all lines so far were kept. At rate p, each kept line
    /// stands for p / (1 - p) distinct ones that were dropped.
    pub fn count(&mut self, lines: usize, all_kept: u64, filter: &Handle) -> Result<()> {
        let (lines, kept) = (lines as u64, all_kept - std::mem::replace(&mut self.kept, all_kept));
        let before = std::mem::replace(&mut self.rate, filter.quick_estimate()?.rate);
        let rate = f64::midpoint(before, self.rate);
        let dropped = lines.saturating_sub(kept);
        self.wrongly_dropped += (kept as f64 * rate / (1.0 - rate)).min(dropped as f64);
        self.lines += lines;
        Ok(())
    }

    pub fn report(self, kept: u64, filter: &Handle, started: Instant) -> Result<()> {
        say(format_args!(
            "{} lines, {} kept, {} duplicates, {:.2} s, {} of filter memory, {} expected to be \
             wrongly dropped",
            self.lines,
            kept,
            self.lines - kept,
            started.elapsed().as_secs_f64(),
            HumanBytes(filter.info()?.bytes),
            brief(self.wrongly_dropped),
        ));
        Ok(())
    }
}
